"""The rules for what a published message holds."""

import hashlib
import re
from typing import NamedTuple

import msgspec

from quorumq.node.front.base import content
from quorumq.node.front.base.parameters import AttributeValue
from quorumq.node.front.errors import ApiError, Kind, shown
from quorumq.node.front.sns import parameters
from quorumq.node.front.sns.errors import InvalidParameter
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.rows import TopicRow
from quorumq.node.sealing.keyring import Attributes

_SUBJECT = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,100}")  # AWS's reference says "less than 100"
_NAME = re.compile(r"(?!(?i:aws|amazon)\.)[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*")
_DATA_TYPE = re.compile(r"(String|Number|Binary)(\..+)?")
_NAME_LENGTH_MAX = 256
# These leave the members unread, as a hostile document would take long to build.
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Checked(NamedTuple):
    body: str  # as queues get it
    body_md5: str
    subject: str
    attributes: Attributes  # filters see these, but a structured message's queues do not
    is_structured: bool
    size: int  # as it was published
    group: str
    deduplication_id: str
    trace_header: str


def checked(given: parameters.Message, topic: TopicRow) -> Checked:
    if not given.message:
        raise InvalidParameter("Empty message")
    published = _bytes_of(given.message)
    subject = given.subject
    if subject is not None and not (_SUBJECT.fullmatch(subject) and content.allowed_bytes(subject)):
        raise InvalidParameter.because(
            "Subject", "It has 1 to 100 characters, and no control characters"
        )
    group, deduplication_id = _ids(given, topic, published)
    is_structured = given.message_structure is not None
    body = _for_queues(given.message, given.message_structure) if is_structured else given.message
    values = (given.message_attributes or {}).items()
    attributes = {name: _attribute(name, value) for name, value in values}
    return Checked(
        body,
        content.md5(_bytes_of(body) if is_structured else published),
        subject or "",
        attributes,
        is_structured,
        len(published) + content.attributes_size(attributes),
        group,
        deduplication_id,
        _trace_header(given.trace_header),
    )


def _trace_header(given: str | None) -> str:
    if given and (len(given) > content.TRACE_BYTES_MAX or not content.allowed_bytes(given)):
        reason = f"It must be text of at most {content.TRACE_BYTES_MAX} characters"
        raise InvalidParameter.because("QuorumQTraceHeader", reason)
    return given or ""


def _bytes_of(message: str) -> bytes:
    if (encoded := content.allowed_bytes(message)) is None:
        raise InvalidParameter.because("Message", content.why_not_allowed(message))
    return encoded


def _ids(given: parameters.Message, topic: TopicRow, published: bytes) -> tuple[str, str]:
    group, deduplication_id = given.message_group_id, given.message_deduplication_id
    if is_fifo(topic.name):
        if not group:
            raise InvalidParameter("The MessageGroupId parameter is required for FIFO topics")
        if deduplication_id is None and "ContentBasedDeduplication" not in topic.attributes:
            raise InvalidParameter(
                "The topic should either have ContentBasedDeduplication enabled or "
                "MessageDeduplicationId provided explicitly"
            )
        if deduplication_id is None:
            deduplication_id = hashlib.sha256(published).hexdigest()
    elif deduplication_id is not None:
        raise InvalidParameter.because(
            "MessageDeduplicationId",
            "The request includes MessageDeduplicationId parameter "
            "that is not valid for this topic type",
        )
    for name, value in ("MessageGroupId", group), ("MessageDeduplicationId", deduplication_id):
        if value is not None and not content.FIFO_ID.fullmatch(value):
            raise InvalidParameter.because(
                name, "It has 1 to 128 ASCII letters, digits and punctuation"
            )
    return group or "", deduplication_id or ""


def _for_queues(message: str, structure: str | None) -> str:
    def text_of(member: str) -> str | None:
        raw = bytes(members.get(member, b""))
        return msgspec.json.decode(raw, type=str) if raw.startswith(b'"') else None

    if structure != "json":
        raise InvalidParameter.because(
            "MessageStructure", f"It must be json, not {shown(structure)}"
        )
    try:
        members = _decode_object(message)
        default, for_sqs = text_of("default"), text_of("sqs")
    except (msgspec.MsgspecError, RecursionError):
        raise InvalidParameter("Message Structure - JSON message body failed to parse") from None
    if default is None:
        raise InvalidParameter("Message Structure - No default entry in JSON message body")
    if not (body := default if for_sqs is None else for_sqs):
        raise InvalidParameter("Empty message")
    return body


def _attribute(name: str, given: AttributeValue) -> tuple[str, bytes]:
    def refusal(problem: str) -> ApiError:
        """It never quotes the value, which is part of the message."""
        return ApiError(Kind.SNS_VALUE, f"The message attribute '{shown(name)}' {problem}.")

    if (data_type := given.data_type) is None:
        raise ApiError(
            Kind.VALIDATION,
            f"1 validation error detected: Value null at 'messageAttributes.{shown(name)}.member."
            "dataType' failed to satisfy constraint: Member must not be null",
        )
    if len(name) > _NAME_LENGTH_MAX or not _NAME.fullmatch(name):
        raise refusal(
            f"must be named with 1 to {_NAME_LENGTH_MAX} letters, digits, hyphens, underscores and "
            "single inner periods, and not start with 'AWS.' or 'Amazon.'"
        )
    match = _DATA_TYPE.fullmatch(data_type)
    if not match or len(data_type) > _NAME_LENGTH_MAX or not content.allowed_bytes(data_type):
        raise refusal(
            "has an invalid message attribute type, the set of supported type prefixes is Binary, "
            "Number, and String"
        )
    text = given.string_value or ""
    value = given.binary_value if match[1] == "Binary" else content.allowed_bytes(text)
    if value is None and text and match[1] != "Binary":
        raise refusal("contains a character that is not allowed in a message")
    if not value or (text and given.binary_value):
        field = "Binary" if match[1] == "Binary" else "String"
        raise refusal(
            f"with type '{match[1]}' must have a non-empty value, in field '{field}' only"
        )
    if match[1] == "Number" and not content.is_number(text):
        raise refusal("could not be cast to a number")
    if data_type == "String.Array":
        try:
            _decode_array(value)
        except (msgspec.MsgspecError, RecursionError):
            raise refusal("must hold a JSON array") from None
    return data_type, value

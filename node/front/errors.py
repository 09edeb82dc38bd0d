"""AWS's errors, with the names and statuses from which SDKs decide what to raise and retry."""

import re
from enum import Enum
from typing import NamedTuple

from quorumq.node.queues import replies
from quorumq.node.queues.replies import Error, Refused
from quorumq.node.seam import Answer, Failed

_MODELLED, _GENERIC = "com.amazonaws.sqs#", "com.amazon.coral.service#"
_LEGACY = "AWS.SimpleQueueService."
_SHOWN_CHARACTERS_MAX = 200

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _modelled(name: str, prefix: str = "", status: int = 400) -> tuple[str, str, int]:
    return _MODELLED + name, prefix + name, status


def _of_sns(code: str, status: int = 400) -> tuple[str, str, int]:
    return f"com.amazonaws.sns#{code}", code, status


class Kind(Enum):
    """The `__type` in JSON, the code in the Query protocol, and the HTTP status."""

    NO_QUEUE = _MODELLED + "QueueDoesNotExist", _LEGACY + "NonExistentQueue", 400
    NAME_EXISTS = _MODELLED + "QueueNameExists", "QueueAlreadyExists", 400
    ATTRIBUTE_NAME = _modelled("InvalidAttributeName")
    ATTRIBUTE_VALUE = _modelled("InvalidAttributeValue")
    MESSAGE_CONTENTS = _modelled("InvalidMessageContents")
    BAD_RECEIPT = _modelled("ReceiptHandleIsInvalid", status=404)
    EMPTY_BATCH = _modelled("EmptyBatchRequest", _LEGACY)
    TOO_MANY_ENTRIES = _modelled("TooManyEntriesInBatchRequest", _LEGACY)
    IDS_NOT_DISTINCT = _modelled("BatchEntryIdsNotDistinct", _LEGACY)
    BAD_ENTRY_ID = _modelled("InvalidBatchEntryId", _LEGACY)
    BATCH_TOO_LONG = _modelled("BatchRequestTooLong", _LEGACY)
    OVER_LIMIT = _modelled("OverLimit", status=403)
    THROTTLED = _modelled("RequestThrottled", status=403)
    UNSUPPORTED = _modelled("UnsupportedOperation", _LEGACY)
    NOT_FOUND = _modelled("ResourceNotFoundException", status=404)
    INVALID_ADDRESS = _modelled("InvalidAddress", status=404)

    SNS_PARAMETER = _of_sns("InvalidParameter")
    SNS_VALUE = _of_sns("ParameterValueInvalid")
    VALIDATION = _of_sns("ValidationError")
    SNS_NOT_FOUND = _of_sns("NotFound", 404)
    SNS_NO_RESOURCE = _of_sns("ResourceNotFound", 404)
    SNS_DENIED = _of_sns("AuthorizationError", 403)
    SNS_EMPTY_BATCH = _of_sns("EmptyBatchRequest")
    SNS_TOO_MANY_ENTRIES = _of_sns("TooManyEntriesInBatchRequest")
    SNS_IDS_NOT_DISTINCT = _of_sns("BatchEntryIdsNotDistinct")
    SNS_BAD_ENTRY_ID = _of_sns("InvalidBatchEntryId")
    SNS_BATCH_TOO_LONG = _of_sns("BatchRequestTooLong")
    TAG_LIMIT = _of_sns("TagLimitExceeded")
    TOPIC_LIMIT = _of_sns("TopicLimitExceeded", 403)
    SUBSCRIPTION_LIMIT = _of_sns("SubscriptionLimitExceeded", 403)
    FILTER_LIMIT = _of_sns("FilterPolicyLimitExceeded", 403)

    PARAMETER_VALUE = _GENERIC + "InvalidParameterValueException", "InvalidParameterValue", 400
    MISSING_PARAMETER = _GENERIC + "MissingRequiredParameterException", "MissingParameter", 400
    UNKNOWN_ACTION = _GENERIC + "UnknownOperationException", "InvalidAction", 400
    MALFORMED = _GENERIC + "SerializationException", "MalformedInput", 400
    TOO_LARGE = _GENERIC + "RequestEntityTooLargeException", "RequestEntityTooLarge", 413
    TOO_SLOW = _GENERIC + "RequestTimeoutException", "RequestTimeout", 408
    UNSIGNED = _GENERIC + "MissingAuthenticationTokenException", "MissingAuthenticationToken", 403
    UNKNOWN_KEY = _GENERIC + "UnrecognizedClientException", "InvalidClientTokenId", 403
    BAD_SIGNATURE = _GENERIC + "InvalidSignatureException", "SignatureDoesNotMatch", 403
    INCOMPLETE_SIGNATURE = _GENERIC + "IncompleteSignatureException", "IncompleteSignature", 400
    ACCESS_DENIED = _GENERIC + "AccessDeniedException", "AccessDenied", 403
    INTERNAL = _GENERIC + "InternalFailure", "InternalFailure", 500
    UNAVAILABLE = _GENERIC + "ServiceUnavailable", "ServiceUnavailable", 503

    def __init__(self, json_type: str, code: str, status: int) -> None:
        self.json_type, self.code, self.status = json_type, code, status
        self.fault = "Sender" if status < 500 else "Receiver"


class Cause(NamedTuple):
    """What was wrong, free of AWS's wording, so that a form can name its own field."""

    parameter: str
    reason: str
    value: str = ""


class ApiError(Exception):
    def __init__(self, kind: Kind, message: str, cause: Cause | None = None) -> None:
        self.kind, self.cause = kind, cause
        self.message = printable(message)
        super().__init__(self.message)


def from_refusal(refusal: Refused, in_batch: bool = False) -> ApiError:
    if refusal.error is Error.EXPIRED_RECEIPT:
        return ApiError(Kind.BAD_RECEIPT if in_batch else Kind.PARAMETER_VALUE, refusal.message)
    parts = replies.parts_of(refusal)
    return ApiError(Kind[refusal.error.name], refusal.message, Cause(*parts) if parts else None)


def from_answer(answer: Answer) -> ApiError:
    """For an answer of the core that is not the one hoped for."""
    if isinstance(answer, Refused):
        return from_refusal(answer)
    assert isinstance(answer, Failed)
    if answer.cause == "unavailable":
        return ApiError(Kind.UNAVAILABLE, f"{answer.reason}. Try again.")
    return ApiError(Kind.UNSUPPORTED if answer.cause == "upgrade" else Kind.INTERNAL, answer.reason)


def printable(text: str) -> str:
    """An error may quote the caller, in characters that XML or UTF-8 cannot carry."""
    return _NOT_XML.sub("\ufffd", text)


def shown(value: object) -> str:
    """The caller's value, short enough to quote."""
    text = str(value)
    return text if len(text) <= _SHOWN_CHARACTERS_MAX else text[:_SHOWN_CHARACTERS_MAX] + "..."


def invalid(parameter: str, value: object, reason: str) -> ApiError:
    refusal = replies.invalid(parameter, shown(value), reason)
    return ApiError(Kind.PARAMETER_VALUE, refusal.message, Cause(parameter, reason, shown(value)))


def missing(parameter: str) -> ApiError:
    return ApiError(Kind.MISSING_PARAMETER, f"The request must contain the parameter {parameter}.")


def required(parameter: str, value: str | None) -> str:
    if not value:
        raise missing(parameter)
    return value


def check_range(parameter: str, value: int | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        raise from_refusal(replies.out_of_range(parameter, shown(value), low, high))

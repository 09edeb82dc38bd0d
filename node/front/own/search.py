"""Which messages a peek asks for."""

import json
import re
from collections.abc import Iterator
from itertools import chain

from quorumq.node.front.errors import ApiError, Kind, invalid
from quorumq.node.front.own import parameters
from quorumq.node.queues.rows import Message, State
from quorumq.node.sealing.keyring import Content, Keyring

MATCH_CHARACTERS_MAX = 1000
IDS_MAX = 1000
STATES = {
    State.READY: "visible",
    State.DELAYED: "delayed",
    State.IN_FLIGHT: "in flight",
    State.BACKING_OFF: "delayed",
}

_ESCAPE_LEVELS_MAX = 3  # JSON in a string of JSON, in a topic's envelope
_PART_OF_AN_ID_MIN = 8  # in a large queue, some random id has any shorter order number in it
_EXCERPT_BEFORE, _EXCERPT_AFTER = 20, 180
_NO_ESCAPE = re.compile(r"\\(?![bfnrt/]|u[0-9a-fA-F]{4})")
_decode = json.JSONDecoder(strict=False).decode


class Search:
    def __init__(self, request: parameters.PeekMessages, keyring: Keyring) -> None:
        if len(match := request.match or "") > MATCH_CHARACTERS_MAX:
            raise invalid("Match", match, f"It can have {MATCH_CHARACTERS_MAX} characters")
        if len(ids := request.message_ids or []) > IDS_MAX:
            raise invalid("MessageIds", ids[0], f"At most {IDS_MAX} can be given")
        if request.state and request.state not in STATES.values():
            names = " or ".join(dict.fromkeys(STATES.values()))
            raise invalid("State", request.state, f"It must be {names}")
        times = after, before = request.sent_after, request.sent_before
        if after is not None and before is not None and after >= before:
            raise ApiError(Kind.PARAMETER_VALUE, "The span of time ends before it begins.")
        self._request, self._keyring = request, keyring
        # Writers of JSON differ in their white space, and the console lays it out anew.
        self._ignores_spaces = '":' in match
        self._text, self._ids = self._spaced(match).casefold(), {each.lower() for each in ids}
        self.is_narrow = bool(
            match or ids or request.state or request.source or times != (None, None)
        )

    def may_want(self, message: Message) -> bool:
        """As far as can be told without its payload."""
        request, sent_ms = self._request, message.sent_wall_ms
        return (
            (not request.state or request.state == STATES[message.state])
            and (not request.source or request.source == message.source)
            and (request.sent_after is None or sent_ms >= request.sent_after)
            and (request.sent_before is None or sent_ms < request.sent_before)
            and (not self._ids or self._keyring.uuid(message.identity) in self._ids)
        )

    def excerpt(self, plain: Content, message_id: str, group: str) -> str | None:
        """The text around the first match, which is empty if none is asked for, or else None."""
        if not self._text:
            return ""
        ids = [message_id, plain.deduplication_id, plain.trace]
        if len(self._text) < _PART_OF_AN_ID_MIN:
            ids = [each for each in ids if each.casefold() == self._text]
        for text in map(self._spaced, chain(_readings(plain), [group], ids)):
            if (at := text.casefold().find(self._text)) >= 0:
                start = max(at - _EXCERPT_BEFORE, 0)
                excerpt = text[start : at + _EXCERPT_AFTER].encode(errors="replace").decode()
                return f"…{excerpt}" if start else excerpt
        return None

    def _spaced(self, text: str) -> str:
        return "".join(text.split()) if self._ignores_spaces else text


def _readings(plain: Content) -> Iterator[str]:
    attributes = [
        f"{name}={value.decode(errors='replace')}" for name, (_, value) in plain.attributes.items()
    ]
    for text in plain.body, *attributes:
        yield text
        for _ in range(_ESCAPE_LEVELS_MAX):
            if "\\" not in text:
                break
            yield (text := _unescaped(text))


def _unescaped(text: str) -> str:
    """Any text is made into one JSON string, so that its escapes are read at the speed of C."""
    text = text.replace("\\\\", r"\u005c").replace(r"\"", '"')
    text = _NO_ESCAPE.sub(r"\\\\", text).replace('"', r"\"")
    return str(_decode(f'"{text}"'))

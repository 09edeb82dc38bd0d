"""One log line for each change that an operator may later have to explain: who, whence and what."""

import json
import logging
from typing import Literal

from quorumq.node.queues import commands as c
from quorumq.node.queues.replies import ALREADY_THERE, NOT_PAUSED, Done, Results
from quorumq.node.seam import Actor, Answer, Failed

CALLS_REMEMBERED = 1000
_SHORT_POLICIES = ("RedrivePolicy", "RedriveAllowPolicy")

# "unknown" means that the change may or may not have been made.
Outcome = Literal["done", "unknown"]

logger = logging.getLogger(__name__)


class AuditLog:
    def __init__(self) -> None:
        self._logged: dict[bytes, None] = {}  # calls, so that an SDK's retry adds no line

    def note(
        self, actor: Actor, target: str, outcome: Outcome, detail: str = "", call_id: bytes = b""
    ) -> None:
        if call_id in self._logged:
            return
        if call_id and outcome == "done":
            self._logged[call_id] = None
            if len(self._logged) > CALLS_REMEMBERED:
                del self._logged[next(iter(self._logged))]
        fields = {"key": actor.key_id, "client": actor.address, "action": actor.action}
        fields |= {"target": target, "outcome": outcome}
        line = " ".join(f"{name}={value or '-'}" for name, value in fields.items())
        if detail:  # only this can hold a caller's own text, so it is quoted and comes last
            fields["detail"] = detail
            line += f" detail={json.dumps(detail, ensure_ascii=False)}"
        logger.info("Audit: %s", line, extra={"fields": {"audit": fields}})

    def note_call(self, actor: Actor, call: c.Call, answer: Answer) -> None:
        """A refusal has changed nothing, so it gets no line."""
        command = call.command
        target = c.subject_of(command)
        if isinstance(answer, Failed):
            self.note(actor, target, "unknown", _detail(command, actor.action), call.id)
        elif isinstance(answer, Results):
            if count := sum(isinstance(item, int) for item in answer.items):
                detail = f"{count} {_detail(command, actor.action)}".strip()
                self.note(actor, target, "done", detail, call.id)
        elif isinstance(answer, Done) and not _changed_nothing(command, answer):
            self.note(actor, target, "done", _detail(command, actor.action), call.id)


def _changed_nothing(command: c.Command, answer: Done) -> bool:
    if isinstance(command, c.CreateQueue):
        return answer == ALREADY_THERE
    return isinstance(command, c.ResumeQueue) and answer == NOT_PAUSED


def _settings(attributes: dict[str, str]) -> str:
    return ", ".join(
        name if name.endswith("Policy") and name not in _SHORT_POLICIES else f"{name}={value}"
        for name, value in attributes.items()
    )


def _of_saving(command: c.SaveQueue) -> str:
    parts = ["created"] if command.is_new else []
    if command.attributes:
        parts.append(_settings(command.attributes))
    if command.dead_letter_attributes:
        parts.append("created its dead-letter queue")
    parts += [f"tag {name}" for name in command.tags]
    return ", ".join(parts)


def _detail(command: c.Command, action: str) -> str:
    match command:
        case c.PutTopic() if action in ("TagResource", "UntagResource"):
            return ", ".join(command.tags)
        case c.CreateQueue() | c.SetAttributes() | c.PutTopic():
            return _settings(command.attributes)
        case c.PutSubscription():
            return ", ".join(
                filter(None, [f"queue {command.target}", _settings(command.attributes)])
            )
        case c.Unsubscribe():
            return f"queue {command.target}"
        case c.SaveQueue():
            return _of_saving(command)
        case c.PauseQueue():
            return f"for {command.duration_s} s" if command.duration_s else "until resumed"
        case c.SetTags():
            return ", ".join(command.tags)
        case c.AddPermission():
            return str(command.statement["Sid"])
        case c.RemovePermission():
            return command.label
        case c.StartMove() | c.MoveMessages():
            return f"to {command.destination or 'their sources'}"
    return ""

"""Creates the queues, topics and subscriptions of the config file, and says when one differs."""

import asyncio
import logging

from msgspec.structs import replace

from quorumq.node import seam
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.definitions.differences import Definition, Definitions, Differences, name_of
from quorumq.node.queues.commands import Call, CreateQueue, PutSubscription, PutTopic
from quorumq.node.queues.replies import Refused

LOOK_S = 1.0
_CATCH_UP_S = 0.05
_ACTIONS = {CreateQueue: "CreateQueue", PutTopic: "CreateTopic", PutSubscription: "Subscribe"}

logger = logging.getLogger(__name__)


class Declarations:
    def __init__(self, core: Core, declared: Definitions, origin: str) -> None:
        """The links in a declared subscription's envelopes start with `origin`."""
        self._core, self._origin = core, origin
        self.declare(declared)

    def declare(self, declared: Definitions) -> None:
        """Dead-letter queues come before their sources."""
        queues, topics, subscriptions = declared
        self._wanted: list[Definition] = [*(each for each, _ in queues), *topics, *subscriptions]
        self._only_named = {each.queue for each, has_table in queues if not has_table}
        self._compared: dict[str, Definition] = {}
        self._is_creation_due = True

    async def create_missing(self) -> None:
        self._is_creation_due = False
        for wanted in self._wanted:
            if problem := await self._create(wanted):
                logger.error("Cannot create the %s: %s", _title(wanted), problem)

    async def watch(self) -> None:
        while True:
            if self._is_creation_due:
                await self.create_missing()
            if self._core.host.ready:
                self._compare()
            await asyncio.sleep(LOOK_S)

    async def _create(self, wanted: Definition) -> str | None:
        """Unless it exists. Return the reason if it cannot be created."""
        core = self._core
        while self._present(wanted) is None:
            command = wanted
            if isinstance(wanted, PutSubscription):
                if (topic := core.queues.state.topics.by_name.get(wanted.topic)) is None:
                    return "The topic does not exist."
                command = replace(wanted, revision=topic.row.settings_revision, origin=self._origin)
            try:
                await core.prepare_for(command)
                answer = await core.calls.apply(call := Call(command))
            except Unavailable as error:
                if error.failure.cause == "upgrade":  # waiting would keep this node unready
                    return str(error)
                await asyncio.sleep(1)
                continue
            core.audit.note_call(seam.Actor("", "config", _ACTIONS[type(wanted)]), call, answer)
            if isinstance(answer, Refused) and self._present(wanted) is None:
                return answer.message
            if isinstance(answer, seam.TopicOutdated):  # another node was first
                await asyncio.sleep(_CATCH_UP_S)
        return None

    def _present(self, wanted: Definition) -> Definition | None:
        """The same definition, with the settings that it has now."""
        state = self._core.queues.state
        if isinstance(wanted, PutSubscription):
            topic = state.topics.by_name.get(wanted.topic)
            row = topic.subscriptions.get(wanted.target) if topic else None
            return replace(wanted, attributes=row.attributes) if row else None
        found = (
            state.topics.by_name.get(wanted.topic)
            if isinstance(wanted, PutTopic)
            else state.queues.get(wanted.queue)
        )
        if found is None:
            return None
        return replace(wanted, attributes=found.row.attributes, tags=found.row.tags)

    def _compare(self) -> None:
        for wanted in self._wanted:
            name, present = name_of(wanted), self._present(wanted)
            if name in self._only_named or present is None or present == self._compared.get(name):
                continue
            self._compared[name] = present
            if found := Differences.between(present, wanted).in_words():
                logger.warning(
                    "The %s differs from its table in the config file. `quorumq apply` "
                    "would change: %s.",
                    _title(wanted),
                    "; ".join(found),
                )


def _title(definition: Definition) -> str:
    return "queue " * isinstance(definition, CreateQueue) + name_of(definition)

"""Creates the queues, topics and subscriptions of the config file, and says when one differs.

It runs beside the core, as a node has no access key with which it could call its own front.
"""

import asyncio
import logging
from dataclasses import replace

from quorumq.node import seam
from quorumq.node.core.calls import Unavailable
from quorumq.node.core.core import Core
from quorumq.node.definitions.differences import Differences
from quorumq.node.definitions.model import (
    Definition,
    Definitions,
    QueueDefinition,
    SubscriptionDefinition,
    TopicDefinition,
)
from quorumq.node.front.base.names import Account
from quorumq.node.queues.commands import Call, Command, CreateQueue, PutSubscription, PutTopic
from quorumq.node.queues.replies import Refused

LOOK_S = 1.0
_CATCH_UP_S = 0.05
_ACTIONS = {
    QueueDefinition: "CreateQueue",
    TopicDefinition: "CreateTopic",
    SubscriptionDefinition: "Subscribe",
}

logger = logging.getLogger(__name__)


class DeclaredInConfig:
    def __init__(self, core: Core, declared: Definitions, account: Account, origin: str) -> None:
        """The links in a declared subscription's envelopes start with `origin`."""
        self._core, self._account, self._origin = core, account, origin
        self.declare(declared)

    def declare(self, declared: Definitions) -> None:
        """Dead-letter queues come before their sources."""
        self._wanted: list[Definition] = [
            *declared.queues,
            *declared.topics,
            *declared.subscriptions,
        ]
        self._only_named = {each.title for each in declared.queues if each.is_only_named}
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
            if (command := self._command_for(wanted)) is None:
                return "The topic does not exist."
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

    def _command_for(self, wanted: Definition) -> Command | None:
        """None for a subscription whose topic is missing."""
        if isinstance(wanted, QueueDefinition):
            return CreateQueue(wanted.name, wanted.attributes, wanted.tags)
        if isinstance(wanted, TopicDefinition):
            return PutTopic(
                topic=wanted.name, revision=0, attributes=wanted.attributes, tags=wanted.tags
            )
        if (topic := self._core.queues.state.topics.by_name.get(wanted.topic)) is None:
            return None
        return PutSubscription(
            topic=wanted.topic,
            revision=topic.row.settings_revision,
            target=wanted.queue,
            replaces=0,
            dead_letter_queue=wanted.dead_letter_queue,
            endpoint=self._account.arn(wanted.queue),
            attributes=wanted.attributes,
            principal=f"arn:aws:iam::{self._account.id}:root",
            origin=self._origin,
        )

    def _present(self, wanted: Definition) -> Definition | None:
        """The same definition, with the settings that it has now."""
        state = self._core.queues.state
        if isinstance(wanted, SubscriptionDefinition):
            topic = state.topics.by_name.get(wanted.topic)
            row = topic.subscriptions.get(wanted.queue) if topic else None
            return replace(wanted, attributes=row.attributes) if row else None
        by_name = state.topics.by_name if isinstance(wanted, TopicDefinition) else state.queues
        if (found := by_name.get(wanted.name)) is None:
            return None
        return replace(wanted, attributes=found.row.attributes, tags=found.row.tags)

    def _compare(self) -> None:
        for wanted in self._wanted:
            name, present = wanted.title, self._present(wanted)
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
    if isinstance(definition, QueueDefinition):
        return f"queue {definition.name}"
    return definition.title

"""How a queue's settings differ from those that someone has written down for it."""

import json
from typing import NamedTuple, Self

from quorumq.node.queues import attributes
from quorumq.node.queues.attributes import dead_letter_target
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.replies import Refused

_SHOWN_CHARACTERS_MAX = 300


class Declared(NamedTuple):
    definition: CreateQueue
    has_table: bool = True  # a dead-letter queue that is only named must exist, with any settings


class Differences(NamedTuple):
    """Each has the present value and the wanted one. An empty attribute is not set."""

    attributes: dict[str, tuple[str, str]]
    tags: dict[str, tuple[str | None, str | None]]

    @classmethod
    def between(cls, present: CreateQueue, wanted: CreateQueue) -> Self:
        """An attribute that is left out has its default."""
        now, then = complete(present), complete(wanted)
        pairs = {name: (now.get(name, ""), then.get(name, "")) for name in sorted(now | then)}
        keys = sorted(present.tags | wanted.tags)
        tags = {key: (present.tags.get(key), wanted.tags.get(key)) for key in keys}
        return cls(
            {name: pair for name, pair in pairs.items() if not mean_the_same(name, *pair)},
            {key: pair for key, pair in tags.items() if pair[0] != pair[1]},
        )

    def in_words(self) -> list[str]:
        return [
            *(f"{n}: {_shown(n, a)} -> {_shown(n, b)}" for n, (a, b) in self.attributes.items()),
            *(f"tag {key}: {_tag(a)} -> {_tag(b)}" for key, (a, b) in self.tags.items()),
        ]


def complete(definition: CreateQueue) -> dict[str, str]:
    merged = attributes.merge(attributes.defaults(definition.queue), definition.attributes)
    assert not isinstance(merged, Refused), "a definition is checked when it is read"
    if "KmsMasterKeyId" not in merged:  # without a key, SQS does not show it
        del merged["KmsDataKeyReusePeriodSeconds"]
    return merged


def without_defaults(definition: CreateQueue) -> dict[str, str]:
    defaults = attributes.defaults(definition.queue)
    return {name: to for name, to in complete(definition).items() if to != defaults.get(name)}


def mean_the_same(name: str, one: str, other: str) -> bool:
    if one == other or not (one and other):
        return one == other
    if name == "RedrivePolicy":  # the region of an ARN does not count
        return _link_in(one) == _link_in(other)
    return name.endswith("Policy") and json.loads(one) == json.loads(other)


def _link_in(redrive_policy: str) -> dict[str, object]:
    link: dict[str, object] = json.loads(redrive_policy)
    return link | {"deadLetterTargetArn": attributes.name_in(str(link["deadLetterTargetArn"]))}


def _shown(name: str, value: str) -> str:
    if name == "RedrivePolicy" and value:
        return "{} after {} receives".format(*dead_letter_target({name: value}))
    if name.endswith("Policy") and value:
        value = attributes.compact(json.loads(value))
    return value[:_SHOWN_CHARACTERS_MAX] + "..." * (len(value) > _SHOWN_CHARACTERS_MAX) or "none"


def _tag(value: str | None) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)

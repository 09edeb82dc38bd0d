"""How the settings of a queue, topic or subscription differ from those written down for it."""

import json
from decimal import Decimal
from itertools import takewhile
from typing import NamedTuple, Self

from quorumq.node.queues import attributes
from quorumq.node.queues.commands import CreateQueue, PutSubscription, PutTopic
from quorumq.node.queues.replies import Refused

_SHOWN_CHARACTERS_MAX = 300

# The command that would create it. That of a topic or a subscription names no revision yet.
Definition = CreateQueue | PutTopic | PutSubscription


class Declared(NamedTuple):
    definition: CreateQueue
    has_table: bool = True  # a dead-letter queue that is only named must exist, with any settings


class Definitions(NamedTuple):
    queues: list[Declared]
    topics: list[PutTopic]
    subscriptions: list[PutSubscription]


class Differences(NamedTuple):
    """Each has the present value and the wanted one. An empty attribute is not set."""

    attributes: dict[str, tuple[str, str]]
    tags: dict[str, tuple[str | None, str | None]]

    @classmethod
    def between(cls, present: Definition | None, wanted: Definition) -> Self:
        """An attribute that is left out has its default. So has all of what is not present."""
        now, then = complete(present) if present else _defaults(wanted), complete(wanted)
        pairs = {name: (now.get(name, ""), then.get(name, "")) for name in sorted(now | then)}
        old, new = _tags(present), _tags(wanted)
        tags = {key: (old.get(key), new.get(key)) for key in sorted(old | new)}
        return cls(
            {name: pair for name, pair in pairs.items() if not mean_the_same(name, *pair)},
            {key: pair for key, pair in tags.items() if pair[0] != pair[1]},
        )

    def in_words(self) -> list[str]:
        return [
            *(f"{name}: {_change(name, *pair)}" for name, pair in self.attributes.items()),
            *(f"tag {key}: {_tag(a)} -> {_tag(b)}" for key, (a, b) in self.tags.items()),
        ]


def name_of(definition: Definition) -> str:
    if isinstance(definition, PutSubscription):
        return f"subscription of {definition.target} to {definition.topic}"
    return f"topic {definition.topic}" if isinstance(definition, PutTopic) else definition.queue


def complete(definition: Definition) -> dict[str, str]:
    if not isinstance(definition, CreateQueue):  # the others store no defaults
        return definition.attributes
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
    return name.endswith("Policy") and _exactly(one) == _exactly(other)


def _exactly(document: str) -> object:
    """Python would take true for 1, which a filter does not, and refuse a very long integer."""
    return json.loads(
        document, parse_int=lambda n: (Decimal(n),), parse_float=lambda n: (float(n),)
    )


def _defaults(definition: Definition) -> dict[str, str]:
    is_queue = isinstance(definition, CreateQueue)
    return complete(CreateQueue(definition.queue, {}, {})) if is_queue else {}


def _tags(definition: Definition | None) -> dict[str, str]:
    return definition.tags if isinstance(definition, CreateQueue | PutTopic) else {}


def _link_in(redrive_policy: str) -> dict[str, object]:
    link: dict[str, object] = json.loads(redrive_policy)
    return link | {"deadLetterTargetArn": attributes.name_in(str(link["deadLetterTargetArn"]))}


def _change(name: str, before: str, after: str) -> str:
    """Long values are cut, and so they begin shortly before they differ."""
    texts = _shown(name, before), _shown(name, after)
    start = 0
    if max(map(len, texts)) > _SHOWN_CHARACTERS_MAX:
        same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False)))
        start = max(same - _SHOWN_CHARACTERS_MAX // 3, 0)
    end = start + _SHOWN_CHARACTERS_MAX
    parts = [
        f"{'...' if start else ''}{text[start:end]}{'...' if text[end:] else ''}" for text in texts
    ]
    return " -> ".join(parts)


def _shown(name: str, value: str) -> str:
    if name == "RedrivePolicy" and value:
        link = _link_in(value)
        count = link.get("maxReceiveCount")  # a subscription's link has none
        return f"{link['deadLetterTargetArn']}" + f" after {count} receives" * bool(count)
    if name.endswith("Policy") and value:
        value = attributes.compact(json.loads(value))
    return value or "none"


def _tag(value: str | None) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)

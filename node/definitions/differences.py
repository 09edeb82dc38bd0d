"""How two definitions of one queue, topic or subscription differ, as data and in words."""

import json
from itertools import takewhile
from typing import NamedTuple, Self

from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.node.definitions.model import Definition, QueueDefinition
from quorumq.node.front.base.documents import mean_the_same
from quorumq.node.queues.attributes import Attributes, compact

_SHOWN_CHARACTERS_MAX = 300


class Differences(NamedTuple):
    """Each has the present value and the wanted one. An empty attribute is not set."""

    attributes: dict[str, tuple[str, str]]
    tags: dict[str, tuple[str | None, str | None]]

    @classmethod
    def between(cls, present: Definition | None, wanted: Definition) -> Self:
        """If nothing is present, it compares with the defaults."""
        now = present.attributes_in_force if present else _defaults(wanted)
        then = wanted.attributes_in_force
        pairs = {name: (now.get(name, ""), then.get(name, "")) for name in sorted(now | then)}
        old, new = present.tags if present else {}, wanted.tags
        tags = {name: (old.get(name), new.get(name)) for name in sorted(old | new)}
        return cls(
            {name: pair for name, pair in pairs.items() if not mean_the_same(name, *pair)},
            {name: pair for name, pair in tags.items() if pair[0] != pair[1]},
        )

    def in_words(self) -> list[str]:
        lines = [f"{name}: {_change(name, *pair)}" for name, pair in self.attributes.items()]
        lines += [f"tag {name}: {_tag(a)} -> {_tag(b)}" for name, (a, b) in self.tags.items()]
        return lines


def _defaults(definition: Definition) -> Attributes:
    if isinstance(definition, QueueDefinition):
        return QueueDefinition(definition.name).attributes_in_force
    return {}


def _change(name: str, before: str, after: str) -> str:
    """Long values are cut, and so they begin shortly before they differ."""
    texts = _shown(name, before), _shown(name, after)
    start = 0
    if max(map(len, texts)) > _SHOWN_CHARACTERS_MAX:
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False))
        start = max(len(list(alike)) - _SHOWN_CHARACTERS_MAX // 3, 0)
    end = start + _SHOWN_CHARACTERS_MAX
    parts = [
        f"{'...' if start else ''}{text[start:end]}{'...' if text[end:] else ''}" for text in texts
    ]
    return " -> ".join(parts)


def _shown(name: str, value: str) -> str:
    if not value:
        return "none"
    if name == LINK:
        link = DeadLetterLink.from_text(value)
        if link.max_receives:
            return f"{link.queue} after {link.max_receives} receives"
        return link.queue
    return compact(json.loads(value)) if name.endswith("Policy") else value


def _tag(value: str | None) -> str:
    return "none" if value is None else json.dumps(value, ensure_ascii=False)

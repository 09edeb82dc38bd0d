"""Counts what the state holds, so that its memory can be estimated without looking at it.

The counts are not stored, and depend only on the rows: every replica has the same.
"""

from quorumq.node.queues.rows import QueueRow, SubscriptionRow, TopicRow

Definition = QueueRow | TopicRow | SubscriptionRow


class Census:
    def __init__(self) -> None:
        self.messages = 0  # with those of purged backlogs that are still being emptied
        self.groups = self.group_characters = 0
        self.texts = self.text_characters = 0  # the attributes and tags of definitions
        self._texts_by_key: dict[int, tuple[int, int]] = {}

    def define(self, row: Definition) -> None:
        """Call it for a new row, and after each change to its attributes or tags."""
        self.forget(row)
        pairs = list(row.attributes.items())
        if not isinstance(row, SubscriptionRow):
            pairs += row.tags.items()
        characters = sum(len(name) + len(value) for name, value in pairs)
        self._texts_by_key[row.key] = len(pairs), characters
        self.texts += len(pairs)
        self.text_characters += characters

    def forget(self, row: Definition) -> None:
        texts, characters = self._texts_by_key.pop(row.key, (0, 0))
        self.texts -= texts
        self.text_characters -= characters

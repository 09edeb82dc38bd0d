"""One queue: its settings in usable form, and its messages."""

from quorumq.node.queues.attributes import dead_letter_target, is_fifo
from quorumq.node.queues.backlog import Backlog
from quorumq.node.queues.rows import MoveTask, QueueRow, TaskStatus, Time


class Queue:
    def __init__(self, row: QueueRow, backlog: Backlog) -> None:
        self.row, self.backlog = row, backlog
        self.id, self.name, self.fifo = row.key, row.name, is_fifo(row.name)
        self.read_settings()

    def read_settings(self) -> None:
        attributes = self.row.attributes
        self.delay_ms = int(attributes["DelaySeconds"]) * 1000
        self.message_bytes_max = int(attributes["MaximumMessageSize"])
        self.retention_ms = int(attributes["MessageRetentionPeriod"]) * 1000
        self.wait_ms = int(attributes["ReceiveMessageWaitTimeSeconds"]) * 1000
        self.visibility_ms = int(attributes["VisibilityTimeout"]) * 1000
        self.deduplicates_by_content = attributes.get("ContentBasedDeduplication") == "true"
        self.dead_letter_queue, self.receive_count_max = dead_letter_target(attributes)

    @property
    def running_task(self) -> MoveTask | None:
        tasks = self.row.tasks
        return tasks[0] if tasks and tasks[0].status is TaskStatus.RUNNING else None

    def deduplicates_by_group(self, now_ms: int) -> bool:
        by_group = self.row.attributes["DeduplicationScope"] == "messageGroup"
        return by_group != (now_ms < self.row.old_scope_until_ms)

    def next_due_ms(self, time: Time) -> int | None:
        """When the next message is revealed or expires, in cluster time."""
        if (born_ms := self.backlog.oldest_born_ms()) is None:
            return None
        expiry_ms = time.now_ms + born_ms + self.retention_ms - time.uptime_ms
        reveal_ms = self.backlog.next_reveal_ms(self.delay_ms * self.fifo)
        return expiry_ms if reveal_ms is None else min(expiry_ms, reveal_ms)

    def catch_up(self, time: Time, steps: int) -> int:
        """Expire and reveal what is due. Return the steps left: with none, more may be due."""
        born_until_ms, delay_ms = time.uptime_ms - self.retention_ms, self.delay_ms * self.fifo
        if self.backlog.may_have_due(time.now_ms, delay_ms, born_until_ms):
            steps = self.backlog.expire(born_until_ms, steps)
            steps = self.backlog.reveal(time.now_ms, delay_ms, steps)
        return steps

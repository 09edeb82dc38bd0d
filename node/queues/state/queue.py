"""One queue: its settings in usable form, and its messages."""

from quorumq.client.dead_letters import DeadLetterLink
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import LONG_DELAYS
from quorumq.node.queues.rows import MoveTask, QueueRow, TaskStatus, Time
from quorumq.node.queues.state.backlog import Backlog


class Queue:
    def __init__(self, row: QueueRow, backlog: Backlog) -> None:
        self.row, self.backlog = row, backlog
        self.id, self.name, self.fifo = row.key, row.name, is_fifo(row.name)
        self.read_settings()

    def read_settings(self) -> None:
        attributes = self.row.attributes
        self.delay_ms = int(attributes["DelaySeconds"]) * 1000
        self.long_delay_s_max = int(attributes.get(LONG_DELAYS, 0))
        self.fifo_delay_ms = self.delay_ms if self.fifo else 0
        self.message_bytes_max = int(attributes["MaximumMessageSize"])
        self.retention_ms = int(attributes["MessageRetentionPeriod"]) * 1000
        self.wait_ms = int(attributes["ReceiveMessageWaitTimeSeconds"]) * 1000
        self.visibility_ms = int(attributes["VisibilityTimeout"]) * 1000
        self.deduplicates_by_content = attributes.get("ContentBasedDeduplication") == "true"
        link = DeadLetterLink.of(attributes) or DeadLetterLink(arn="")
        self.dead_letter_queue, self.receive_count_max = link.queue, link.max_receives or 0

    @property
    def running_task(self) -> MoveTask | None:
        tasks = self.row.tasks
        return tasks[0] if tasks and tasks[0].status is TaskStatus.RUNNING else None

    def deduplicates_by_group(self, now_ms: int) -> bool:
        by_group = self.row.attributes["DeduplicationScope"] == "messageGroup"
        return by_group != (now_ms < self.row.old_scope_until_ms)

    def next_due_ms(self, time: Time) -> int | None:
        """No message is revealed or expires before this cluster time. It may be too early."""
        expiry_after_birth_ms = self.retention_ms + time.now_ms - time.uptime_ms
        return self.backlog.next_due_ms(self.fifo_delay_ms, expiry_after_birth_ms)

    def has_expired_messages(self, time: Time) -> bool:
        born_ms = self.backlog.oldest_born_ms()
        return born_ms is not None and born_ms <= time.uptime_ms - self.retention_ms

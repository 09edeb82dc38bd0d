"""One queue: its settings in usable form, and its messages."""

from quorumq.client import controls
from quorumq.client.dead_letters import DeadLetterLink
from quorumq.node.queues import limits
from quorumq.node.queues.attributes import is_fifo
from quorumq.node.queues.commands import LONG_DELAYS
from quorumq.node.queues.rows import Message, MoveTask, QueueRow, TaskStatus, Time
from quorumq.node.queues.state import pauses
from quorumq.node.queues.state.backlog import Backlog
from quorumq.node.queues.state.message_table import NEVER
from quorumq.node.queues.state.rate import Rate

_NO_CONTROLS = controls.Controls.of({})
_DOUBLINGS_MAX = 16  # enough to take one second past the longest back-off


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
        given = controls.Controls.of(attributes)
        self.controls = given if any(given) else _NO_CONTROLS  # most queues share one object
        self.rate = Rate(given.receives_per_s, self.row.bucket) if given.receives_per_s else None
        self.has_limits = bool(given.messages_max or given.bytes_max)
        self.backs_off = bool(given.back_off_s_min)

    @property
    def running_task(self) -> MoveTask | None:
        tasks = self.row.tasks
        return tasks[0] if tasks and tasks[0].status is TaskStatus.RUNNING else None

    @property
    def limit_used(self) -> float:
        """The share of whichever limit it is nearer to."""
        held = self.backlog.size, self.backlog.bytes
        pairs = zip(held, (self.controls.messages_max, self.controls.bytes_max), strict=True)
        return max((used / limit for used, limit in pairs if limit), default=0)

    def deduplicates_by_group(self, now_ms: int) -> bool:
        by_group = self.row.attributes["DeduplicationScope"] == "messageGroup"
        return by_group != (now_ms < self.row.old_scope_until_ms)

    def next_due_ms(self, time: Time) -> int | None:
        """No message is revealed or expires, and no pause ends, before this cluster time.

        It may be too early.
        """
        pause, due_ms = self.row.pause, NEVER
        if self.backlog.size:
            due_ms = self.backlog.next_reveal_ms(self.fifo_delay_ms)
            if self.backlog.backing_off and not self.backs_off:
                due_ms = min(due_ms, time.now_ms)
            left_ms = self.retention_ms - self.counted_age_ms(self.backlog.born_floor_ms, time)
            if left_ms <= 0 or not pause:
                due_ms = min(due_ms, time.now_ms + left_ms)
        if pause and pause.until_ms is not None:
            due_ms = min(due_ms, pause.until_ms)
        return None if due_ms >= NEVER else due_ms

    def counted_age_ms(self, born_ms: int, time: Time) -> int:
        if self.row.pause or self.row.past_pauses:
            return pauses.counted_age_ms(self.row, born_ms, time.uptime_ms)
        return time.uptime_ms - born_ms

    def last_birth_ms(self, counted_age_ms: int, time: Time) -> int:
        if self.row.pause or self.row.past_pauses:
            return pauses.last_birth_ms(self.row, counted_age_ms, time.uptime_ms)
        return time.uptime_ms - counted_age_ms

    def has_expired_messages(self, time: Time) -> bool:
        born_ms = self.backlog.oldest_born_ms()
        return born_ms is not None and self.counted_age_ms(born_ms, time) >= self.retention_ms

    def allowance(self, now_ms: int) -> tuple[int, str]:
        """How many messages it may hand out now, and what sets that bound, if a control does."""
        if self.row.pause:
            return 0, controls.PAUSED
        bound = limits.IN_FLIGHT_MAX - self.backlog.in_flight, ""
        if cap := self.controls.in_flight_max:
            bound = max(cap - self.backlog.in_flight, 0), controls.IN_FLIGHT_MAX
        if self.rate:
            bound = min(bound, (self.rate.allowance(now_ms), controls.RATE_MAX))
        return bound

    def limit_passed_by(self, count: int, size: int) -> str:
        """The attribute that so many more messages, of this size together, would pass."""
        messages_max, bytes_max = self.controls.messages_max, self.controls.bytes_max
        if messages_max and self.backlog.size + count > messages_max:
            return controls.MESSAGES_MAX
        if bytes_max and self.backlog.bytes + size > bytes_max:
            return controls.BYTES_MAX
        return ""

    def back_off_end_ms(self, message: Message, now_ms: int) -> int:
        """For a message that is received, or has its visibility changed, now. 0 if it has none."""
        if not self.backs_off:
            return 0
        doublings = min(max(message.receive_count - 1, 0), _DOUBLINGS_MAX)
        longest_s = self.controls.back_off_s_max or limits.VISIBILITY_S_MAX
        back_off_s = min(self.controls.back_off_s_min << doublings, longest_s)
        return min(now_ms + back_off_s * 1000, message.received_ms + limits.VISIBILITY_S_MAX * 1000)

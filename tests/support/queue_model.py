"""SQS's queues in plain lists, with no indexes, budgets or storage: a second opinion.

It takes the machine's commands, but with its own objects where those have numbers and receipts.
"""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count, takewhile
from math import inf

from quorumq.node.queues import commands as c

HANDLE_LIFE_MS = 43_200_000
DEFAULTS = {
    "DelaySeconds": "0",
    "MessageRetentionPeriod": "345600",
    "VisibilityTimeout": "30",
    "DeduplicationScope": "queue",
    "RedrivePolicy": "",
    "MaximumDelaySeconds": "",
    "MaximumMessages": "",
    "MaximumBytes": "",
    "MaximumReceivesPerSecond": "",
    "MaximumMessagesInFlight": "",
    "MinimumBackoffSeconds": "",
    "MaximumBackoffSeconds": "",
}


@dataclass(eq=False)
class Message:
    place: int
    identity: int
    body: bytes
    group: str
    size: int
    sent_ms: int
    visible_ms: int
    age_ms: int | None = 0  # toward its retention; None during a long delay
    back_off_end_ms: int = 0
    state: str = "ready"
    receives: int = 0
    received_ms: int = 0
    first_received_ms: int = 0
    repeated: bool = False
    changed: bool = False
    source: str = ""

    def uncount_receive(self, now_ms):
        if self.state == "backing off":
            self.state, self.visible_ms = "ready", now_ms
        self.back_off_end_ms = 0
        self.receives -= 1
        self.first_received_ms *= bool(self.receives)


@dataclass(eq=False)
class Task:
    destination: str
    rate: int | None
    to_move: int
    due_ms: int
    moved: int = 0
    status: str = "RUNNING"


@dataclass(eq=False)
class Queue:
    name: str
    settings: dict
    messages: list = field(default_factory=list)
    turns: list = field(default_factory=list)  # groups, the next to be served first
    sent_ids: dict = field(default_factory=dict)
    attempts: dict = field(default_factory=dict)
    tasks: list = field(default_factory=list)
    scope: str = "queue"
    scope_changed_ms: int = 0
    expired: int = 0
    arrived: int = 0
    over_limit: int = 0
    tags: dict = field(default_factory=dict)
    paused_until_ms: float | None = None
    spent: Fraction = Fraction(0)  # of its burst

    @property
    def fifo(self):
        return self.name.endswith(".fifo")

    def ms(self, setting):
        return int(self.settings[setting]) * 1000

    def number(self, setting, unset=inf):
        return Fraction(self.settings[setting]) if self.settings[setting] else unset

    @property
    def burst(self):
        return max(self.number("MaximumReceivesPerSecond"), 1)

    def back_off_end_ms(self, message):
        return message.back_off_end_ms if self.settings["MinimumBackoffSeconds"] else 0

    def may_hand_out(self):
        in_flight = len(self.those("in flight"))
        bounds = self.burst - self.spent, self.number("MaximumMessagesInFlight") - in_flight
        return 0 if self.paused_until_ms else min(bounds)

    def those(self, state):
        return [message for message in self.messages if message.state == state]

    def add(self, message):
        self.arrived += 1
        self.messages.append(message)
        if message.group not in self.turns:
            self.turns.append(message.group)

    def remove(self, message):
        self.messages.remove(message)
        if all(other.group != message.group for other in self.messages):
            self.turns.remove(message.group)

    def fifo_run(self):
        groups = [[each for each in self.messages if each.group == group] for group in self.turns]
        runs = [list(takewhile(lambda each: each.state == "ready", group)) for group in groups]
        return min(
            filter(None, runs), key=lambda run: (run[0].visible_ms, run[0].place), default=[]
        )

    def fair_run(self):
        in_flight = Counter(message.group for message in self.those("in flight") if message.group)
        ready = self.those("ready")
        for group in sorted(self.turns, key=lambda each: in_flight[each] * (in_flight[each] >= 30)):
            if run := [message for message in ready if message.group == group][:1]:
                self.turns.remove(group)
                self.turns.append(group)
                return run
        return []


@dataclass(frozen=True)
class Handle:
    queue: Queue
    message: Message
    receives: int
    received_ms: int

    @property
    def is_latest(self):
        message = self.message
        same = (message.receives, message.received_ms) == (self.receives, self.received_ms)
        return same and message in self.queue.messages


@dataclass(eq=False)
class KeyTable:
    sealed: bytes


@dataclass(eq=False)
class Topic:
    subscriptions: dict = field(default_factory=dict)
    published_ids: dict = field(default_factory=dict)
    undeliverable: int = 0


class Model:
    """A refusal is the name of its error."""

    def __init__(self):
        self.queues, self.answers, self.places = {}, {}, count()
        self.now_ms = self.uptime_ms = self.version = 0
        self.topics = {}
        self.access_keys, self.last_used = KeyTable(b""), {}

    def move_clocks(self, now_ms, uptime_ms):
        for queue in self.queues.values():
            refill = queue.number("MaximumReceivesPerSecond", 0) * (now_ms - self.now_ms) / 1000
            queue.spent = max(queue.spent - refill, 0)
            for message in queue.messages:
                if message.age_ms is not None and not queue.paused_until_ms:
                    message.age_ms += uptime_ms - self.uptime_ms
        self.now_ms, self.uptime_ms = now_ms, uptime_ms

    def apply(self, command, call_id=b"", attempt=0, allowed_by=None):
        """`allowed_by` is the table of keys under which the caller was let in."""
        if allowed_by not in (None, self.access_keys):
            return "AGAIN"
        earlier_attempt, answer = self.answers.get(call_id, (None, None))
        if answer is not None and (attempt != earlier_attempt or not attempt):
            if not isinstance(command, c.Receive):
                return answer
            if handles := [handle for handle in answer if self._is_held(handle)]:
                for handle in handles:
                    handle.message.repeated = True
                    if self.version >= 2:
                        self._renew(handle, command)
                return handles
        answer = self._carry_out(command)
        found_nothing = isinstance(command, c.Receive) and not answer
        if call_id and not found_nothing and not isinstance(answer, str):
            self.answers[call_id] = attempt, answer
        return answer

    def _carry_out(self, command):
        if isinstance(command, c.SetAccessKeys):
            self.access_keys = KeyTable(command.sealed)
            return self.access_keys
        if isinstance(command, c.NoteAccessKeysUsed):
            self.last_used |= dict.fromkeys(command.fingerprints, self.now_ms)
            return 0
        if isinstance(command, c.TopicCommand):
            return self._on_topic(command)
        queue = self.queues.get(command.queue)
        if isinstance(command, c.CreateQueue):
            return self._create(queue, command)
        if isinstance(command, c.SaveQueue):
            return self._save(queue, command)
        if queue is None:
            is_move = isinstance(command, c.StartMove | c.CancelMove)
            return "NOT_FOUND" if is_move else "NO_QUEUE"
        if isinstance(
            command, c.Refresh | c.Receive | c.Delete | c.ChangeVisibility | c.PauseQueue
        ):
            self._settle(queue)
        if isinstance(command, c.Send) and self._would_overfill(queue, command.messages):
            return "THROTTLED"
        match command:
            case c.PauseQueue():
                queue.paused_until_ms = self.now_ms + (command.duration_s or inf) * 1000
            case c.ResumeQueue():
                was_paused, queue.paused_until_ms = queue.paused_until_ms, None
                return int(not was_paused)
            case c.SendUnlessDuplicate():
                arrived, sent = queue.arrived, self._send(queue, command.messages[0])
                is_duplicate = queue.arrived == arrived and isinstance(sent, Message)
                return "PARAMETER_VALUE" if is_duplicate else [sent]
            case c.RemoveMessages():
                return [self._remove(queue, message) for message in command.addresses]
            case c.MoveMessages():
                self._settle(queue)
                return [
                    self._move_one(queue, each, command.destination) for each in command.addresses
                ]
            case c.Send():
                return [self._send(queue, new) for new in command.messages]
            case c.Receive():
                return self._receive(queue, command)
            case c.Delete():
                return [self._use(queue, handle, None) for handle in command.receipts]
            case c.ChangeVisibility():
                results = [self._use(queue, *change) for change in command.changes]
                for handle in command.unstarted:
                    if self.version >= 2 and handle.queue is queue and handle.is_latest:
                        handle.message.uncount_receive(self.now_ms)
                return results
            case c.StartMove():
                return self._start_move(queue, command)
            case c.CancelMove():
                if command.task not in queue.tasks[-10:]:
                    return "NOT_FOUND"
                if command.task.status != "RUNNING":
                    return "PARAMETER_VALUE"
                command.task.status = "CANCELLED"
                return command.task.moved
            case c.SetAttributes():
                return self._configure(queue, command.attributes)
            case c.Unreceive():
                for handle in command.receipts:
                    self._unreceive(queue, handle)
            case c.Refresh() if queue.tasks:
                self._move(queue, queue.tasks[-1])
            case c.PurgeQueue() | c.DeleteQueue():
                for table in queue.messages, queue.turns, queue.sent_ids, queue.attempts:
                    table.clear()
                if isinstance(command, c.DeleteQueue):
                    del self.queues[queue.name]
        return 0

    def _on_topic(self, command):
        """The machine has found that the command is of the topic's present revision."""
        topic = self.topics.setdefault(command.topic, Topic())
        match command:
            case c.Publish():
                return [self._publish(topic, new) for new in command.messages]
            case c.DeleteTopic():
                del self.topics[command.topic]
            case c.PutSubscription():
                topic.subscriptions[command.target] = command.attributes
            case c.Unsubscribe():
                topic.subscriptions.pop(command.target, None)
        return 0

    def _publish(self, topic, new):
        first_id, published_ms = topic.published_ids.get(new.deduplication, (None, 0))
        if new.deduplication and first_id and self.now_ms < published_ms + 300_000:
            return first_id
        topic.published_ids[new.deduplication] = new.id, self.now_ms
        for target in new.targets:
            copy = c.NewMessage(new.payload, new.size, None, new.group, new.deduplication)
            queue = None if target.is_barred else self.queues.get(target.queue)
            dead_letters = self.queues.get(target.dead_letter_queue)
            if queue and self._would_overfill(queue, [copy]):
                if dead_letters in (None, queue):
                    queue.over_limit += 1
                else:
                    queue = None
            if queue := queue or dead_letters:
                copy.group = new.group if queue.fifo or not new.deduplication else ""
                self._send(queue, copy)
            else:
                topic.undeliverable += 1
        return new.id

    def _create(self, existing, command):
        if existing:
            is_same = command.attributes.items() <= existing.settings.items()
            return int(self.version >= 2) if is_same else "NAME_EXISTS"
        queue = Queue(command.queue, DEFAULTS)
        if refusal := self._configure(queue, command.attributes):
            return refusal
        queue.scope = queue.settings["DeduplicationScope"]
        self.queues[queue.name] = queue
        return 0

    def _save(self, existing, command):
        if command.is_new == bool(existing):
            return "NAME_EXISTS" if existing else "NO_QUEUE"
        if command.dead_letter_attributes is not None:
            if _is_contradictory(
                (existing.settings if existing else DEFAULTS) | command.attributes
            ):
                return "ATTRIBUTE_VALUE"
            if (target := _redrive(command.attributes)[0]) in self.queues:
                return "NAME_EXISTS"
            self._create(None, c.CreateQueue(target, command.dead_letter_attributes, {}))
        if existing:
            refusal = self._configure(existing, command.attributes)
        else:
            refusal = self._create(None, command)
        if not refusal:
            tags = self.queues[command.queue].tags | command.tags
            self.queues[command.queue].tags = {key: tags[key] for key in tags if tags[key]}
        return refusal

    def _remove(self, queue, message):
        if message not in queue.messages:
            return "NOT_FOUND"
        queue.remove(message)
        return 0

    def _move_one(self, queue, message, name):
        if message not in queue.messages:
            return "NOT_FOUND"
        if message.state == "in flight" or not (name := name or message.source):
            return "PARAMETER_VALUE"
        if name not in self.queues:
            return "NO_QUEUE"
        if self.queues[name].fifo != queue.fifo:
            return "PARAMETER_VALUE"
        queue.remove(message)
        return self._enqueue(self.queues[name], message.body, message.group, message.size)

    def _configure(self, queue, changes):
        name, _ = _redrive(changes)
        target = queue if name in ("", queue.name) else self.queues.get(name)
        if target is None or target.fifo != queue.fifo:
            return "PARAMETER_VALUE"
        if _is_contradictory(queue.settings | changes):
            return "ATTRIBUTE_VALUE"
        self._settle(queue)
        scope = self._scope(queue)
        if (
            changes.get("DeduplicationScope", scope)
            != scope
            == queue.settings["DeduplicationScope"]
        ):
            queue.scope_changed_ms = self.now_ms
        queue.settings = queue.settings | changes
        queue.spent = min(queue.spent, queue.number("MaximumReceivesPerSecond", 0) and queue.burst)
        return 0

    def _scope(self, queue):
        if self.now_ms >= queue.scope_changed_ms + 60_000:
            queue.scope = queue.settings["DeduplicationScope"]
        return queue.scope

    def _settle(self, queue):
        if queue.paused_until_ms and queue.paused_until_ms <= self.now_ms:
            queue.paused_until_ms = None
        for message in list(queue.messages):
            waits_ms = queue.ms("DelaySeconds") if queue.fifo and message.state == "delayed" else 0
            if (message.age_ms or 0) >= queue.ms("MessageRetentionPeriod"):
                queue.remove(message)
                queue.expired += self.version >= 2
            elif message.state == "backing off" and not queue.back_off_end_ms(message):
                message.state, message.visible_ms = "ready", min(message.visible_ms, self.now_ms)
            elif message.state != "ready" and self.now_ms >= message.visible_ms + waits_ms:
                due_ms = message.visible_ms + waits_ms
                message.visible_ms = max(due_ms, queue.back_off_end_ms(message))
                message.state = "ready" if message.visible_ms <= self.now_ms else "backing off"
                message.age_ms = message.age_ms or 0

    def _enqueue(self, queue, body, group, size):
        place = next(self.places)
        message = Message(place, place, body, group, size, self.now_ms, self.now_ms)
        queue.add(message)
        return message

    def _would_overfill(self, queue, messages):
        """Try it on a copy."""
        trial = replace(queue, messages=[], turns=[], sent_ids=dict(queue.sent_ids))
        for new in messages:
            self._send(trial, new)
        together = queue.messages + trial.messages
        return trial.messages and (
            len(together) > queue.number("MaximumMessages")
            or sum(each.size for each in together) > queue.number("MaximumBytes")
        )

    def _send(self, queue, new):
        if (new.delay_s or 0) > int(queue.settings["MaximumDelaySeconds"] or 900):
            return "PARAMETER_VALUE"
        key = new.deduplication, new.group if self._scope(queue) == "messageGroup" else None
        first, sent_ms = queue.sent_ids.get(key, (None, 0))
        if queue.fifo and first and self.now_ms < sent_ms + 300_000:
            return first
        size = new.size if self.version >= 3 else 1024
        message = self._enqueue(queue, new.payload, new.group, size)
        queue.sent_ids[key] = message, self.now_ms
        if delay_ms := queue.ms("DelaySeconds") if new.delay_s is None else new.delay_s * 1000:
            message.state = "delayed"
            if queue.settings["MaximumDelaySeconds"]:
                message.age_ms = None
            message.visible_ms += 0 if queue.fifo else delay_ms
        return message

    def _deadline_ms(self, queue, receive):
        seconds = receive.visibility_s
        return self.now_ms + (queue.ms("VisibilityTimeout") if seconds is None else seconds * 1000)

    def _hide(self, queue, message, until_ms):
        message.state, message.visible_ms, message.back_off_end_ms = "in flight", until_ms, 0
        if back_off_s := queue.number("MinimumBackoffSeconds", 0) * 2 ** max(
            message.receives - 1, 0
        ):
            end_ms = self.now_ms + min(back_off_s, queue.number("MaximumBackoffSeconds")) * 1000
            message.back_off_end_ms = min(end_ms, message.received_ms + HANDLE_LIFE_MS)

    def _renew(self, handle, receive):
        whole_ms = self._deadline_ms(handle.queue, receive)
        allowed_ms = min(whole_ms, handle.received_ms + HANDLE_LIFE_MS)
        self._hide(handle.queue, handle.message, max(handle.message.visible_ms, allowed_ms))

    def _receive(self, queue, command):
        until_ms = self._deadline_ms(queue, command)
        earlier = queue.attempts.get(command.attempt_id, [])
        if earlier and all(map(self._is_repeatable, earlier)):
            for handle in earlier:
                self._hide(
                    queue, handle.message, min(until_ms, handle.received_ms + HANDLE_LIFE_MS)
                )
                handle.message.repeated = True
            return earlier

        name, receives_max = _redrive(queue.settings)
        target, handles = self.queues.get(name, queue), []
        next_run = queue.fifo_run if queue.fifo else queue.fair_run
        wanted = int(min(command.count, queue.may_hand_out()))
        while len(handles) < wanted and (run := next_run()):
            for message in run[: wanted - len(handles)]:
                if target is not queue and message.receives >= receives_max:
                    self._dead_letter(queue, message, target)
                    continue
                message.first_received_ms = message.first_received_ms or self.now_ms
                message.receives, message.received_ms = message.receives + 1, self.now_ms
                self._hide(queue, message, until_ms)
                queue.spent += bool(queue.settings["MaximumReceivesPerSecond"])
                message.repeated = message.changed = False
                handles.append(Handle(queue, message, message.receives, self.now_ms))
        if handles and queue.fifo and command.attempt_id:
            queue.attempts[command.attempt_id] = handles
        return handles

    def _dead_letter(self, queue, message, target):
        queue.remove(message)
        moved = replace(message, place=next(self.places), visible_ms=self.now_ms, source=queue.name)
        if queue.fifo:
            moved.age_ms, moved.sent_ms = 0, self.now_ms
        target.add(moved)

    def _is_held(self, handle):
        message = handle.message
        return (
            handle.is_latest and message.state == "in flight" and message.visible_ms > self.now_ms
        )

    def _is_repeatable(self, handle):
        recent = self.now_ms < handle.received_ms + 300_000
        return recent and self._is_held(handle) and not handle.message.changed

    def _unreceive(self, queue, handle):
        message = handle.message
        if handle.queue is queue and handle.is_latest and not (message.repeated or message.changed):
            message.uncount_receive(self.now_ms)
            if message.state != "ready":
                message.state, message.visible_ms = "ready", self.now_ms

    def _use(self, queue, handle, seconds):
        """Delete the message, or with `seconds` hide it."""
        message = handle.message
        if handle.queue is not queue:
            return "BAD_RECEIPT"
        if message not in queue.messages:
            return 0 if seconds is None else "PARAMETER_VALUE"
        if self.now_ms > handle.received_ms + HANDLE_LIFE_MS:
            return "EXPIRED_RECEIPT"
        is_back = max(message.visible_ms, queue.back_off_end_ms(message)) <= self.now_ms
        if queue.fifo and (is_back or not handle.is_latest):
            return "EXPIRED_RECEIPT"
        if seconds is None:
            queue.remove(message)
        elif self.now_ms + seconds * 1000 > handle.received_ms + HANDLE_LIFE_MS:
            return "PARAMETER_VALUE"
        else:
            self._hide(queue, message, self.now_ms + seconds * 1000)
            message.changed = True
        return 0

    def _start_move(self, queue, command):
        if all(_redrive(other.settings)[0] != queue.name for other in self.queues.values()):
            return "PARAMETER_VALUE"
        destination = self.queues.get(command.destination) if command.destination else queue
        if destination is None:
            return "NOT_FOUND"
        if destination.fifo != queue.fifo or any(task.status == "RUNNING" for task in queue.tasks):
            return "PARAMETER_VALUE"
        self._settle(queue)
        to_move = len(queue.those("ready"))
        queue.tasks.append(Task(command.destination, command.rate, to_move, self.now_ms))
        return queue.tasks[-1]

    def _move(self, queue, task):
        task.due_ms = max(task.due_ms, self.now_ms - 100)
        while task.status == "RUNNING" and task.due_ms <= self.now_ms:
            if task.moved < task.to_move and queue.those("ready"):
                if not (run := queue.fifo_run() if queue.fifo else queue.those("ready")):
                    task.due_ms = self.now_ms + 250
                elif destination := self.queues.get(task.destination or run[0].source):
                    queue.remove(run[0])
                    self._enqueue(destination, run[0].body, run[0].group, run[0].size)
                    task.moved += 1
                    task.due_ms += 1000 // task.rate if task.rate else 0
                else:
                    task.status = "FAILED"
            if task.moved == task.to_move or not queue.those("ready"):
                task.status = "COMPLETED"


def _is_contradictory(settings):
    shortest, longest = settings["MinimumBackoffSeconds"], settings["MaximumBackoffSeconds"]
    return float(longest or inf) < float(shortest or inf)


def _redrive(settings):
    policy = json.loads(settings.get("RedrivePolicy") or "{}")
    return policy.get("deadLetterTargetArn", "").rpartition(":")[2], policy.get("maxReceiveCount")

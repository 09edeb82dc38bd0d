"""Seeded calls on a few queues and topics, which often meet."""

import random
from collections import defaultdict

from msgspec.structs import replace

from quorumq.node.queues import commands as c
from quorumq.node.queues.replies import Done, Received
from support.protocols import redrive_to
from support.queue_machine import new_message, receipts_in

NAMES = ["a", "b", "c", "a.fifo", "b.fifo"]
CONTROLS = {
    "MaximumMessages": ["", "", "5", "40"],
    "MaximumBytes": ["", "", "30", "3000"],
    "MaximumReceivesPerSecond": ["", "", "0.03", "2.5", "12"],
    "MaximumMessagesInFlight": ["", "", "1", "12"],
    "MinimumBackoffSeconds": ["", "1", "10", "30000"],
    "MaximumBackoffSeconds": ["", "", "4", "60"],
}


def places_in(backlog):
    messages = backlog.messages.first_after(0, backlog.size)
    for group in backlog.groups():
        messages += backlog.waiting_after(group, 0)
    return sorted((message.key, backlog.group_of(message)) for message in messages)


class Commands:
    """Makes up calls, reusing the receipts, tasks and call ids of earlier ones."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.receipts, self.tasks = defaultdict(list), defaultdict(list)
        self.recent_calls, self.places, self.bodies = [], [], 0
        self.access_revisions = [0]
        self.groups = ["g", "h", "i", "j"][: self.random.randint(1, 4)]

    def pass_time(self, clock):
        pauses = {0: 50, 1: 10, 250: 20, 1000: 20, 5000: 10, 30_000: 3, 200_000: 1, 43_199_000: 0.1}
        [ms] = self.random.choices(list(pauses), pauses.values())
        clock.advance(ms=ms, outage=self.random.random() < 0.2)
        self.recent_calls = [each for each in self.recent_calls if clock.now_ms < each[0] + 120_000]

    def call(self, state):
        self.state = state
        call = self._new_or_repeated(state.time.now_ms, state.version)
        self.access_revisions = sorted({*self.access_revisions, state.access.revision})
        revisions = [c.UNCHECKED, *self.access_revisions[-2:], *self.access_revisions[-1:] * 20]
        return replace(call, access_revision=self.random.choice(revisions))

    def _new_or_repeated(self, now_ms, version):
        if self.recent_calls and self.random.random() < 0.1:
            _, call = self.random.choice(self.recent_calls[-8:])
            return replace(call, attempt=self.random.choice([0, 1, 2]))
        call = c.Call(self._command(self.random.choice(NAMES)))
        if version >= 2 and self.random.random() < 0.03:
            used = c.NoteAccessKeysUsed("", self.random.sample([b"a", b"b", b"c"], 2))
            call.command = self.random.choice([used, c.SetAccessKeys("", self.random.randbytes(8))])
        elif version >= 2 and self.random.random() < 0.15:
            call.command = self._on_a_topic(self.random.choice(["t", "t.fifo"]))
        elif version >= 2 and self.random.random() < 0.12:
            call.command = self._by_hand(self.random.choice(NAMES))
        elif version >= 3 and self.random.random() < 0.06:
            name, duration_s = self.random.choice(NAMES), self.random.choice([None, 1, 20, 400])
            pause, resume = c.PauseQueue(name, duration_s), c.ResumeQueue(name)
            call.command = self.random.choice([pause, resume, resume])
        if self.random.random() < 0.5 and not isinstance(call.command, c.Refresh | c.Unreceive):
            call.id, call.attempt = self.random.randbytes(16), self.random.choice([0, 1, 2])
            self.recent_calls.append((now_ms, call))
        return call

    def note(self, command, reply):
        if isinstance(reply, Received):
            self.receipts[command.queue] += receipts_in(reply)
        elif isinstance(command, c.StartMove) and isinstance(reply, Done):
            self.tasks[command.queue].append(reply.value)

    def _command(self, name):
        pick, tasks = self.random.choice, self.tasks[name][-2:]
        weights = {
            c.Send: 20, c.Receive: 25, c.Delete: 8, c.ChangeVisibility: 8, c.Unreceive: 4,
            c.Refresh: 15, c.CreateQueue: 4, c.SetAttributes: 5, c.StartMove: 4,
            c.CancelMove: bool(tasks), c.PurgeQueue: 0.4, c.DeleteQueue: 0.3,
        }  # fmt: skip
        [kind] = self.random.choices(list(weights), weights.values())
        arguments = {
            c.Send: lambda: [[self._message(name) for _ in range(pick([1, 1, 3, 10]))]],
            c.Receive: lambda: [
                pick([1, 2, 10]), pick([None, None, 0, 1, 600]), 0, pick(["", "", "x", "y"])
            ],
            c.Delete: lambda: [self._receipts(name)],
            c.Unreceive: lambda: [self._receipts(name)],
            c.ChangeVisibility: lambda: self._visibility_changes(name),
            c.CreateQueue: lambda: [self._attributes(name), {}],
            c.SetAttributes: lambda: [self._attributes(name)],
            c.StartMove: lambda: [pick(["", "", *NAMES]), pick([None, 1, 20]), None],
            c.CancelMove: lambda: [pick(tasks)],
        }  # fmt: skip
        return kind(name, *arguments.get(kind, list)())

    def _by_hand(self, name):
        pick, queue = self.random.choice, self.state.queues.get(name)
        if queue:
            self.places += places_in(queue.backlog)
        places = self.random.sample(self.places[-30:], min(len(self.places), pick([1, 4])))
        attributes, target_attributes = self._attributes(name), None
        if self.random.random() < 0.3:
            alike = [each for each in NAMES if each != name and each[1:] == name[1:]]
            attributes["RedrivePolicy"], target_attributes = redrive_to(pick(alike), 2), {}
        tags = {pick("xy"): pick(["1", "2", None])}
        return pick(
            [
                c.RemoveMessages(name, places),
                c.MoveMessages(name, places, pick(["", "", *NAMES]), None),
                c.SendUnlessDuplicate(name, [self._message(name)]),
                c.SaveQueue(name, self.random.random() < 0.3, attributes, tags, target_attributes),
            ]
        )

    def _on_a_topic(self, name):
        pick, chance = self.random.choice, self.random.random()
        if (topic := self.state.topics.by_name.get(name)) is None:
            return c.PutTopic(topic=name, revision=0, attributes={}, tags={})
        queues = NAMES if name.endswith(".fifo") else NAMES[:3]
        about, queue = {"topic": name, "revision": topic.row.settings_revision}, pick(queues)
        replaces = row.revision if (row := topic.subscriptions.get(queue)) else 0
        if chance < 0.02:
            return c.DeleteTopic(**about)
        if chance < 0.07:
            return c.Unsubscribe(**about, target=queue, replaces=replaces)
        if chance < 0.3:
            attributes = {"FilterPolicy": str(chance)}
            return c.PutSubscription(
                **about,
                target=queue,
                replaces=replaces,
                dead_letter_queue=pick(["", *queues]),
                endpoint="",
                attributes=attributes,
                principal="",
                origin="",
            )
        targets = [
            c.Target(row.queue, row.dead_letter_queue, self.random.random() < 0.1)
            for row in topic.subscriptions.values()
        ]
        messages = []
        for new in [self._message(name) for _ in range(pick([1, 3]))]:
            fields = new.group, new.deduplication * name.endswith(".fifo"), new.payload, targets
            messages.append(c.NewPublication(self.random.randbytes(16), new.size, *fields))
        return c.Publish(topic=name, revision=topic.row.revision, messages=messages)

    def _message(self, name):
        pick = self.random.choice
        self.bodies += 1
        body = b"%d" % self.bodies
        if name.endswith(".fifo"):
            return new_message(body, pick(self.groups), None, pick([body, body, b"x", b"y"]))
        return new_message(
            body, pick(["", *self.groups]), pick([None, None, None, None, 0, 1, 40, 1000])
        )

    def _receipts(self, name):
        source = name if self.random.random() < 0.95 else self.random.choice(NAMES)
        known = self.receipts[source][-self.random.choice([3, 10, 100]) :]
        return self.random.choices(known, k=self.random.randint(1, 5)) if known else []

    def _visibility_changes(self, name):
        receipts = self._receipts(name)
        changes = [(each, self.random.choice([0, 0, 1, 60, 43_200])) for each in receipts]
        return [changes, [each for each in receipts if self.random.random() < 0.3]]

    def _attributes(self, name):
        choices = {
            "DelaySeconds": ["0", "0", "5"],
            "MessageRetentionPeriod": ["60", "300", "345600"],
            "VisibilityTimeout": ["0", "2", "30"],
            "RedrivePolicy": ["", *(redrive_to(each, count) for each in NAMES for count in (1, 3))],
        }
        if name.endswith(".fifo"):
            choices["DeduplicationScope"] = ["queue", "messageGroup"]
        elif self.state.version >= 2:
            choices["MaximumDelaySeconds"] = ["", "900", "2000"]
        chosen = [key for key in choices if self.random.random() < 0.4]
        if self.state.version >= 3:
            choices |= CONTROLS
            chosen += [key for key in CONTROLS if self.random.random() < 0.25]
        return {key: self.random.choice(choices[key]) for key in chosen}

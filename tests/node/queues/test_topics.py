"""The revisions under which a topic's commands apply, and long delays."""

import pytest

from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Again, Done, Error, Published

DAY_S = 86_400
DENY = '{"Statement": [{"Effect": "Deny"}]}'


@pytest.fixture
def row(machine):
    machine.run(c.PutTopic(topic="t", revision=0, attributes={}, tags={}))
    return machine.state.topics.by_name["t"].row


def subscription(row, queue, dead_letter_queue="", replaces=0, **attributes):
    return c.PutSubscription(
        topic="t",
        revision=row.settings_revision,
        target=queue,
        replaces=replaces,
        dead_letter_queue=dead_letter_queue,
        endpoint="arn",
        attributes=attributes,
        principal="principal",
        origin="origin",
    )


def publish(row):
    return c.Publish(topic="t", revision=row.revision, messages=[c.NewPublication(b"i" * 16, 1)])


@pytest.mark.parametrize(
    "change",
    [
        lambda row: subscription(row, "other"),
        lambda row: c.Unsubscribe(
            topic="t", revision=row.settings_revision, target="q", replaces=row.revision
        ),
        lambda row: c.PutTopic(
            topic="t", revision=row.settings_revision, attributes={"Policy": DENY}, tags={}
        ),
        lambda row: c.DeleteTopic(topic="t", revision=row.settings_revision),
        lambda _: c.SetAttributes("q", {"Policy": ""}),
        lambda _: c.DeleteQueue("q"),
        lambda _: c.CreateQueue("dead", {"Policy": DENY}, {}),
    ],
)
def test_a_publish_applies_only_under_the_routes_that_it_was_made_from(machine, row, change):
    machine.create("q", Policy=DENY)
    machine.run(subscription(row, "q", "dead"))
    routed = publish(row)
    machine.create("unrelated", Policy=DENY)
    assert isinstance(machine.apply(routed), Published)
    assert isinstance(machine.apply(change(row)), Done)
    assert machine.apply(routed) == Again()


def test_subscribers_to_other_queues_do_not_get_in_each_others_way(machine, row):
    commands = [subscription(row, name) for name in ("a", "b", "a")]
    assert [type(machine.apply(each)) for each in commands] == [Done, Done, Again]
    assert machine.apply(c.PutTopic(topic="t", revision=0, attributes={}, tags={})) == Again()


def test_what_a_subscription_takes_of_the_limits_returns_with_it(machine, row, monkeypatch):
    monkeypatch.setattr(limits, "FILTER_SIZE_MAX", 10)
    monkeypatch.setattr(limits, "SUBSCRIPTIONS_MAX", 2)
    for _ in range(2):
        assert isinstance(machine.apply(subscription(row, "a", FilterPolicy="x" * 10)), Done)
        assert machine.apply(subscription(row, "b", FilterPolicy="x")).error is Error.FILTER_LIMIT
        assert isinstance(machine.apply(subscription(row, "b")), Done)
        assert machine.apply(subscription(row, "c")).error is Error.SUBSCRIPTION_LIMIT
        machine.run(c.DeleteTopic(topic="t", revision=row.settings_revision))
        machine.run(c.PutTopic(topic="t", revision=0, attributes={}, tags={}))
        row = machine.state.topics.by_name["t"].row


@pytest.mark.parametrize("is_hot", [False, True])
def test_retention_starts_when_a_long_delay_ends_however_late_that_is_noticed(machine, is_hot):
    queue = machine.create("q", MaximumDelaySeconds=365 * DAY_S, MessageRetentionPeriod=60)
    number = machine.send(queue, delay_s=300 * DAY_S)
    if is_hot:
        machine.state.queues[queue].backlog.messages.get(number)
    machine.set(queue, MaximumDelaySeconds="")
    machine.advance(seconds=300 * DAY_S - 1)
    assert machine.counts(queue) == (0, 0, 1)
    machine.advance(seconds=100 * DAY_S)
    assert machine.counts(queue) == (1, 0, 0)
    machine.advance(seconds=100 * DAY_S, outage=True)
    machine.advance(seconds=59)
    assert machine.counts(queue) == (1, 0, 0)
    machine.advance(seconds=1)
    assert machine.counts(queue) == (0, 0, 0)

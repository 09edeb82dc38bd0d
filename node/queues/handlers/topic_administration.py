"""Commands that change topics and subscriptions.

Each names the revision of the topic that it was made from, and applies only under that one. So all
that depends on one topic alone has been checked before the command got here.
"""

from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Done, Error, Refused, Reply
from quorumq.node.queues.rows import SubscriptionRow, TopicRow
from quorumq.node.queues.state.queue_state import QueueState
from quorumq.node.queues.state.topics import Topic, filter_size


def is_outdated(state: QueueState, command: c.Command) -> bool:
    """Services that subscribe all at once must not each make the others start again."""
    if command.queue or not isinstance(command, c.TopicCommand):  # the first test is much quicker
        return False
    if (topic := state.topics.by_name.get(command.topic)) is None:
        return command.revision != 0 or not isinstance(command, c.PutTopic)
    if isinstance(command, c.Publish):
        return command.revision != topic.row.revision
    if isinstance(command, c.PutSubscription | c.Unsubscribe):
        present = topic.subscriptions.get(command.target)
        if command.replaces != (present.revision if present else 0):
            return True
    return command.revision != topic.row.settings_revision


def put_topic(state: QueueState, command: c.PutTopic) -> Reply:
    topics = state.topics
    if command.topic not in topics.by_name:
        if len(topics.by_name) >= limits.TOPICS_MAX:
            return Refused(Error.TOPIC_LIMIT, f"A cluster can hold {limits.TOPICS_MAX} topics.")
        state.tracker.add(row := TopicRow(state.tracker.new_key(), command.topic))
        topics.add(row)
    topic = topics.by_name[command.topic]
    topics.revise(topic)
    topic.row.attributes, topic.row.tags = command.attributes, command.tags
    state.tracker.census.define(topic.row)
    topic.row.settings_revision = topic.row.revision
    return Done()


def delete_topic(state: QueueState, command: c.DeleteTopic) -> Reply:
    topic = state.topics.by_name[command.topic]
    for row in list(topic.subscriptions.values()):
        state.topics.remove_subscription(row)
        state.tracker.remove(row)
    state.topics.remove(topic)
    state.tracker.remove(topic.row)
    return Done()


def put_subscription(state: QueueState, command: c.PutSubscription) -> Reply:
    topic = state.topics.by_name[command.topic]
    old = topic.subscriptions.get(command.target)
    if refusal := _beyond_limits(state, topic, old, filter_size(command.attributes)):
        return refusal
    state.topics.revise(topic)
    row = SubscriptionRow(
        old.key if old else state.tracker.new_key(),
        topic.name,
        command.target,
        command.dead_letter_queue,
        command.endpoint,
        command.attributes,
        command.principal,
        command.origin,
        topic.row.revision,
    )
    if old:
        state.tracker.change(row)
    else:
        state.tracker.add(row)
    state.topics.put_subscription(row)
    return Done(row.key)


def unsubscribe(state: QueueState, command: c.Unsubscribe) -> Reply:
    topic = state.topics.by_name[command.topic]
    if row := topic.subscriptions.get(command.target):
        state.topics.remove_subscription(row)
        state.tracker.remove(row)
        state.topics.revise(topic)
    return Done()


def install_signing_key(state: QueueState, command: c.InstallSigningKey) -> Reply:
    header = state.tracker.header
    header.signing_key = header.signing_key or command.sealed
    return Done()


def _beyond_limits(
    state: QueueState, topic: Topic, old: SubscriptionRow | None, size: int
) -> Refused | None:
    if old is None and (
        len(topic.subscriptions) >= limits.SUBSCRIPTIONS_PER_TOPIC_MAX
        or state.topics.subscription_count >= limits.SUBSCRIPTIONS_MAX
    ):
        return Refused(
            Error.SUBSCRIPTION_LIMIT,
            f"A topic can have {limits.SUBSCRIPTIONS_PER_TOPIC_MAX} subscriptions, and a cluster "
            f"{limits.SUBSCRIPTIONS_MAX}.",
        )
    old_size = filter_size(old.attributes) if old else 0
    other_filters = topic.filter_count - (1 if old_size else 0)
    if (
        other_filters + (1 if size else 0) > limits.FILTERS_PER_TOPIC_MAX
        or topic.filter_size - old_size + size > limits.FILTER_SIZE_PER_TOPIC_MAX
        or state.topics.filter_size - old_size + size > limits.FILTER_SIZE_MAX
    ):
        return Refused(
            Error.FILTER_LIMIT,
            f"A topic can have {limits.FILTERS_PER_TOPIC_MAX} filter policies, of "
            f"{limits.FILTER_SIZE_PER_TOPIC_MAX} characters in all, and a cluster "
            f"{limits.FILTER_SIZE_MAX} characters.",
        )
    return None

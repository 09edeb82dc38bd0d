"""Answers the queries that only read this node's copy of the topics."""

from itertools import islice

from msgspec import structs

from quorumq.node import seam
from quorumq.node.core.queries.queue_queries import matching, policy_of
from quorumq.node.queues.state.queue_state import QueueState


def read_topic(state: QueueState, query: seam.ReadTopic) -> seam.TopicDetails:
    if (topic := state.topics.by_name.get(query.topic)) is None:
        return seam.TopicDetails(None)
    if query.only_queue is None:
        subscriptions = list(topic.subscriptions.values())
    else:
        subscriptions = [row for row in [topic.subscriptions.get(query.only_queue)] if row]
    queues = {name for row in subscriptions for name in (row.queue, row.dead_letter_queue)}
    policies = {name: text for name in queues if (text := policy_of(state, name).text)}
    row = structs.replace(topic.row)  # a front keeps it, and goes by its revision
    version = state.tracker.header.version
    return seam.TopicDetails(row, subscriptions, len(topic.subscriptions), policies, version)


def read_feeding_topics(state: QueueState, query: seam.ReadFeedingTopics) -> seam.TopicPolicies:
    rows = (topic.row for topic in state.topics.feeding(query.queue))
    return seam.TopicPolicies({row.name: row.attributes.get("Policy", "") for row in rows})


def list_topics(state: QueueState, query: seam.ListTopics) -> seam.Names:
    found = matching(state.topics.names, query.patterns, "", query.after)
    return seam.Names(list(islice(found, query.count)))


def list_subscriptions(state: QueueState, query: seam.ListSubscriptions) -> seam.Subscriptions:
    found = []
    if topic := state.topics.by_name.get(query.after_topic):
        found += [row for row in topic.subscriptions.values() if row.number > query.after_number]
    if not query.is_one_topic:
        for name in matching(state.topics.names, query.patterns, "", query.after_topic):
            if len(found) >= query.count:
                break
            found += state.topics.by_name[name].subscriptions.values()
    return seam.Subscriptions([structs.replace(row, attributes={}) for row in found[: query.count]])


def read_signing_key(state: QueueState, _: seam.ReadSigningKey) -> seam.SigningKey:
    return seam.SigningKey(state.tracker.header.signing_key)

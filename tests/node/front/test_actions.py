"""The table of actions agrees with what policies may name."""

from quorumq.node.front import actions
from quorumq.node.front.base.resources import QUEUE, TOPIC


def test_a_policy_may_name_every_action_of_aws():
    assert {f"sqs:{name}" for name in actions.SQS_ACTIONS} == QUEUE.policy_actions
    assert {f"sns:{name}" for name in actions.SNS_ACTIONS} < TOPIC.policy_actions


def test_an_action_of_our_own_counts_as_one_that_a_policy_can_deny():
    for name, action in actions.OWN_ACTIONS.items():
        assert action.counts_as in actions.SQS_ACTIONS or action.right is None, name
    for name, action in actions.OWN_TOPIC_ACTIONS.items():
        assert action.counts_as in actions.SNS_ACTIONS, name

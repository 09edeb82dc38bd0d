"""FIFO queues, dead letters and move tasks are replicated like any message."""

import pytest

from quorumq.chaos.harness.processes import wait_for
from support import protocols
from support.protocols import arn_of, bodies, delete, redrive_to, send
from support.sdk import counts, drain, new_queue, receive, send_all

pytestmark = pytest.mark.nodes


@pytest.fixture(params=protocols.PROTOCOLS)
def connect(request, cluster):
    """Make a client of the nodes that are running."""

    def to_survivors():
        cluster.leader()
        return protocols.EveryNode(request.param, [node for node in cluster.nodes if node.running])

    return to_survivors


def test_fifo_order_and_deduplication_outlive_the_leader_and_a_full_restart(cluster, connect):
    def send_range(stop):
        return [
            send(sqs, url, f"{n} " + "x" * 4000, MessageDeduplicationId=str(n)) for n in range(stop)
        ]

    sqs = connect()
    url = new_queue(sqs, fifo=True, VisibilityTimeout=3600)
    sent = send_range(20)
    held = receive(sqs, url, 1, ReceiveRequestAttemptId="try")

    cluster.leader().kill()
    sqs = connect()
    assert send_range(25)[:20] == sent
    assert receive(sqs, url) == []
    wait_for(lambda: cluster.leader().status().get("checkpoints"), "a checkpoint")

    for node in cluster.nodes:
        node.kill()
    cluster.start()
    sqs = connect()
    assert send_range(30)[:20] == sent
    assert receive(sqs, url, 1, ReceiveRequestAttemptId="try") == held
    delete(sqs, url, *held)
    assert [int(body.split()[0]) for body in drain(sqs, url)] == list(range(1, 30))


def test_dead_lettering_and_a_move_task_carry_on_under_new_leaders(cluster, connect):
    sqs = connect()
    target = new_queue(sqs)
    source = new_queue(sqs, RedrivePolicy=redrive_to(target))
    sent = [str(number) for number in range(10)]
    send_all(sqs, source, sent)
    receive(sqs, source, VisibilityTimeout=0)

    cluster.leader().kill()
    sqs = connect()
    assert receive(sqs, source) == []
    assert (counts(sqs, source), counts(sqs, target)) == ((0, 0, 0), (10, 0, 0))

    leader = cluster.start().leader()
    sqs.start_message_move_task(SourceArn=arn_of(target), MaxNumberOfMessagesPerSecond=4)
    leader.kill()
    sqs = connect()
    # Nothing asks about the task, so only the new leader's own timer can drive it.
    returned = []

    def all_returned():
        returned.extend(bodies(receive(sqs, source, WaitTimeSeconds=5, VisibilityTimeout=3600)))
        return len(returned) >= len(sent)

    wait_for(all_returned, "every message to return")
    assert returned == sent
    [task] = sqs.list_message_move_tasks(SourceArn=arn_of(target))["Results"]
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", 10)
    assert counts(sqs, target) == (0, 0, 0)

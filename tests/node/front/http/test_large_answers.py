"""Many large answers at once, and clients that do not read theirs."""

import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import IncompleteRead
from urllib.parse import urlencode

import pytest

from quorumq.chaos.harness.processes import HOST, Cluster, wait_for
from support import protocols, sdk
from support.protocols import read_response
from support.system import memory_mib

pytestmark = pytest.mark.nodes

GROWTH_MIB_MAX = 200  # 64 for unread answers, and the rest for making one more
FRONT_MIB_MAX = 75  # for making one in each further process, as their peaks are added up
FORMS = [(protocol, reader) for protocol in protocols.PROTOCOLS for reader in ("plain", "aiohttp")]


def body(number):
    return f"{number:04}" * 250_000


def fill(sqs, count, **attributes):
    url = sdk.new_queue(sqs, **attributes)
    for number in range(count):
        group = {"MessageGroupId": str(number // 10), "MessageDeduplicationId": str(number)}
        sqs.send_message(QueueUrl=url, MessageBody=body(number), **group if "fifo" in url else {})
    return url


def ask(node, url, form=FORMS[0], action="ReceiveMessage", **parameters):
    """The connection, with the answer yet to be read."""
    protocol, reader = form
    parameters = {"QueueUrl": url, "MaxNumberOfMessages": 10} | parameters
    if protocol == "json":
        content = json.dumps(parameters | {"AttributeNames": ["All"]})
        head = f"X-Amz-Target: AmazonSQS.{action}"
    else:
        content = urlencode(parameters | {"Action": action, "AttributeName.1": "All"})
        head = "Content-Type: application/x-www-form-urlencoded"
    head += "\r\nConnection: close" * (reader == "aiohttp")
    connection = socket.create_connection((HOST, node.port), timeout=60)
    head = f"POST / HTTP/1.1\r\nHost: {HOST}\r\n{head}\r\nContent-Length: {len(content)}"
    connection.sendall(f"{head}\r\n\r\n{content}".encode())
    return connection


def take(node, url, form=FORMS[0], asked=None, **parameters):
    """Each message's number and receive count. Like an SDK, it tries again if need be."""
    for _ in range(5):
        connection, asked = asked or ask(node, url, form, **parameters), None
        with connection, suppress(IncompleteRead):
            if (answer := read_response(connection)).status != 503:
                break
    assert answer.status == 200
    bodies = re.findall(r'(?:"Body":"|<Body>)(\d+)', answer.text)
    assert all(each == body(int(each[:4])) for each in bodies)
    counts = re.findall(r"ApproximateReceiveCount\D+(\d+)", answer.text)
    return [(int(each[:4]), int(count)) for each, count in zip(bodies, counts, strict=True)]


@pytest.fixture
def node(tmp_path):
    with Cluster(tmp_path, size=1) as cluster:
        yield cluster.start().nodes[0]


@pytest.fixture
def sqs(node):
    return protocols.client("json", node.url)


def test_many_large_receives_and_peeks_at_once_take_bounded_memory(node, sqs):
    url = fill(sqs, 10, VisibilityTimeout=0)  # so that every receive gets all ten
    pids = [node.process.pid, *node.front_pids()]
    before = memory_mib(pids)

    requests = [(form, "ReceiveMessage") for form in FORMS] * 8
    requests += [(form, "QuorumQ.PeekMessages") for form in FORMS[:2]] * 4
    connections = [ask(node, url, *request) for request in requests]

    def read(request, connection):
        form, action = request
        return [number for number, _ in take(node, url, form, connection, action=action)]

    with ThreadPoolExecutor(len(requests)) as pool:
        assert list(pool.map(read, requests, connections)) == [list(range(10))] * len(requests)
    assert memory_mib(pids, "VmHWM") - before < GROWTH_MIB_MAX + FRONT_MIB_MAX * (len(pids) - 1)


def test_clients_that_do_not_read_keep_nobody_out_and_cost_no_message_a_receive(node, sqs):
    url = fill(sqs, 90, fifo=True, VisibilityTimeout=3600)
    small = sdk.new_queue(sqs)
    protocols.send(sqs, small, "small")

    with ExitStack() as stack:
        idle = [stack.enter_context(ask(node, url, form)) for form in (FORMS * 2)[:7]]
        wait_for(lambda: len(select.select(idle, [], [], 0)[0]) == 7, "seven answers to begin")
        assert protocols.bodies(sdk.receive(sqs, small)) == ["small"]

        # There is no room for an eighth answer until one of those clients is cut off.
        received = take(node, url)
        assert len(received) == 10
        wait_for(lambda: sdk.counts(sqs, url)[1] < 80, "a receive to be taken back")

    wait_for(lambda: sdk.counts(sqs, url) == (80, 10, 0), "the others to be taken back")
    while more := take(node, url):
        assert more == sorted(more)
        received += more
    assert sorted(received) == [(number, 1) for number in range(90)]


def test_a_receive_that_waits_longer_than_its_lease_is_counted_once(node, sqs):
    filler, url = fill(sqs, 10, VisibilityTimeout=0), fill(sqs, 1, VisibilityTimeout=1)

    with ExitStack() as stack:
        idle = [stack.enter_context(ask(node, filler)) for _ in range(7)]
        wait_for(lambda: len(select.select(idle, [], [], 0)[0]) == 7, "seven answers to begin")
        assert take(node, url) == [(0, 1)]
        assert take(node, url, WaitTimeSeconds=20) == [(0, 2)]

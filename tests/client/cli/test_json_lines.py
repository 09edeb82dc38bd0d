"""`send --json` and `send --attribute`, judged by what boto3 receives."""

import json
import subprocess

import click
import pytest

from quorumq.client import Refused
from quorumq.client.cli.json_lines import parse_json_line
from quorumq.client.cli.send import send
from support import sdk
from support.up import QUORUMQ, quorumq

BODY = "two\r\nlines \u2028 ✓\n"
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793"
ATTRIBUTES = {
    "size": {"DataType": "Number.int", "StringValue": "+007"},
    "mass": {"DataType": "Number", "StringValue": "1.50e3"},
    "icon": {"DataType": "Binary.png", "BinaryValue": b"\x89PNG\0"},
    "note": {"DataType": "String", "StringValue": " a=b "},
}


@pytest.mark.parametrize("reader", ["receive", "peek"])
def test_a_replay_into_the_same_fifo_queue_loses_nothing(quorumq_endpoint, reader):
    sqs = sdk.client(quorumq_endpoint)
    url = sdk.new_queue(sqs, fifo=True, ContentBasedDeduplication="true")
    for number in "12":
        sqs.send_message(
            QueueUrl=url,
            MessageBody=BODY,
            MessageGroupId="g",
            MessageDeduplicationId=number,
            MessageAttributes=ATTRIBUTES,
            MessageSystemAttributes={
                "AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}
            },
        )
    lines = quorumq(reader, url, "--json").stdout
    if reader == "receive":
        plain = {"size": "7", "mass": "1.50E+3", "icon": "iVBORwA=", "note": " a=b "}
        assert json.loads(lines.split("\n")[0])["attributes"] == plain
    sqs.purge_queue(QueueUrl=url)

    assert quorumq("send", url, "--json", input=lines).stderr == ""
    back = sdk.receive(sqs, url, MessageAttributeNames=["All"])
    assert [(each["Body"], each["MessageAttributes"]) for each in back] == [(BODY, ATTRIBUTES)] * 2
    assert back[0]["Attributes"].items() >= {("MessageGroupId", "g"), ("AWSTraceHeader", TRACE)}


def test_attributes_come_from_flags_unless_the_line_has_them(quorumq_endpoint):
    sqs = sdk.client(quorumq_endpoint)
    url = sdk.new_queue(sqs)
    given = "size:Number.int=+007", "mass:Number=1.50e3", "icon:Binary.png=iVBORwA=", "note=flag"
    line = json.dumps({"body": "b", "attributes": {"note": " a=b "}})
    quorumq("send", url, "--json", line, *(f"--attribute={each}" for each in given))
    [message] = sdk.receive(sqs, url, MessageAttributeNames=["All"])
    assert message["MessageAttributes"] == ATTRIBUTES


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["a"], "is not NAME=VALUE"),
        (["a:Binary=!"], "not base64"),
        (["a=1", "a=2"], "twice"),
    ],
)
def test_a_bad_attribute_is_refused_before_anything_is_read(given, cause):
    with pytest.raises(click.BadParameter, match=cause):
        send.make_context("send", ["jobs", *(f"--attribute={each}" for each in given)])


@pytest.mark.parametrize("line", ["[]", "{}", '{"body": 1}', '{"Body": "a", "BodyIsCut": true}'])
def test_a_line_that_is_no_whole_message_is_refused(line):
    with pytest.raises(Refused, match="InvalidParameterValue"):
        parse_json_line(line, "jobs")


def test_a_pipe_whose_lines_are_refused_loses_no_message(quorumq_endpoint):
    sqs = sdk.client(quorumq_endpoint)
    source, target = sdk.new_queue(sqs), sdk.new_queue(sqs)
    sdk.send_all(sqs, source, bodies := [f"body {number:02}" for number in range(30)])
    with subprocess.Popen([QUORUMQ, "receive", source], stdout=subprocess.PIPE) as receive:
        result = quorumq("send", target, "--json", stdin=receive.stdout)  # receive lacks --json
    printed, kept = result.stdout.splitlines(), sdk.drain(sqs, source)
    assert (result.returncode, bool(kept), sorted({*printed, *kept})) == (1, True, bodies)

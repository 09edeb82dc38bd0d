"""Queue URLs, ARNs and JSON in the forms that other servers and tools give them."""

import json

import pytest
from botocore.exceptions import ClientError

from support import sdk
from support.keys import ADMIN, Request, as_json, keyed_cluster
from support.operator import fetch


@pytest.mark.parametrize("path", ["queue", "queue/eu-west-1/000000000000", "000000000000"])
def test_the_emulators_forms_of_a_queue_url(sqs, queue, path):
    sdk.send_all(sqs, f"http://sqs:9324/{path}/{queue}", ["found"])
    assert sdk.drain(sqs, queue) == ["found"]


def test_a_null_in_a_redrive_allow_policy_is_dropped(sqs):
    url = sdk.new_queue(
        sqs, RedriveAllowPolicy='{"redrivePermission":"denyAll","sourceQueueArns":null}'
    )
    found = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["RedriveAllowPolicy"])
    assert found["Attributes"]["RedriveAllowPolicy"] == '{"redrivePermission":"denyAll"}'


def test_an_arn_of_another_account_is_called_that(sqs, queue):
    arn = f"arn:aws:sqs:us-east-1:123456789012:{queue}"
    named = f"another account, 123456789012.*would be arn:aws:sqs:us-east-1:000000000000:{queue}"
    for name, policy in {
        "RedrivePolicy": {"deadLetterTargetArn": arn, "maxReceiveCount": 1},
        "RedriveAllowPolicy": {"redrivePermission": "byQueue", "sourceQueueArns": [arn]},
    }.items():
        with pytest.raises(ClientError, match=named):
            sdk.new_queue(sqs, **{name: json.dumps(policy)})
    with pytest.raises(ClientError, match=named):
        sqs.start_message_move_task(SourceArn=arn)


def test_a_refused_handle_is_named(sqs, url):
    sdk.send_all(sqs, url, ["x"])
    sdk.delete_all(sqs, url, messages := sdk.receive(sqs, url))
    change = {"ReceiptHandle": messages[0]["ReceiptHandle"], "VisibilityTimeout": 1}
    words = f"Value {change['ReceiptHandle']} for parameter ReceiptHandle is invalid. Reason: "
    with pytest.raises(ClientError, match=words):
        sqs.change_message_visibility(QueueUrl=url, **change)
    batch = sqs.change_message_visibility_batch(QueueUrl=url, Entries=[change | {"Id": "a"}])
    assert batch["Failed"][0]["Message"].startswith(words)


@pytest.mark.nodes
def test_a_path_prefix_works_whether_or_not_a_proxy_removes_it(tmp_path):
    flags = ["--public-url", "https://example.test/team/queues/"]
    with keyed_cluster(tmp_path, {}, size=1, flags=flags) as cluster:
        [node] = cluster.start().nodes
        for endpoint in f"{node.url}/team/queues", f"{node.url}/team/queues/", node.url:
            url = sdk.new_queue(sqs := sdk.client(endpoint, ADMIN))
            assert url.startswith("https://example.test/team/queues/000000000000/q-")
            sdk.send_all(sqs, url, ["small", "large" * 20_000])
            assert len(sdk.drain(sqs, url)) == 2

        removed = as_json(node.port, "ListQueues", "/team/queues").signed()
        removed.target = "/"
        assert removed.send().status == 200
        elsewhere = as_json(node.port, "ListQueues", "/other").signed()
        elsewhere.target = "/team/queues"
        assert elsewhere.send().status == 403
        assert Request(node.port, "GET", "/team/queues/status", {}).signed().send().status == 200
        assert '"/team/queues/console/app.js"' in fetch(f"{node.url}/team/queues/console", ADMIN)[1]

import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from support.keys import ADMIN, FORMS, Request, as_form, as_get, as_json, basic, key
from support.protocols import name_of
from support.sdk import counts, receive

OK, UNSIGNED = (200, ""), (403, "MissingAuthenticationToken")
MISMATCH, INCOMPLETE = (403, "SignatureDoesNotMatch"), (400, "IncompleteSignature")

every_form = pytest.mark.parametrize("form", FORMS)
both_ways = pytest.mark.parametrize("expires", [None, 900], ids=["header", "presigned"])


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


@every_form
@both_ways
def test_a_signed_request_is_served_at_the_root_and_at_a_queues_url(
    admin, queue, port, form, expires
):
    url, body = queue(), "a b+c%20&=/~*'\u00e9\U0001f600"
    at_root = form(port, "SendMessage", QueueUrl=url, MessageBody=body)
    at_queue = form(port, "SendMessage", urlsplit(url).path, MessageBody=body)
    for request, region in (at_root, "eu-west-1"), (at_queue, "elasticmq"):
        assert request.signed(key("send"), region, expires=expires).send().outcome == OK
    received = [(each["Body"], each["Attributes"]["SenderId"]) for each in receive(admin, url)]
    assert received == [(body, "send")] * 2


@every_form
@both_ways
def test_only_the_right_secret_will_do(port, form, expires):
    request = form(port, "ListQueues")
    assert request.send().outcome == UNSIGNED
    assert request.signed(("admin", key("send")[1]), expires=expires).send().outcome == MISMATCH
    assert request.signed(service="sns", expires=expires).send().outcome == MISMATCH
    unknown = request.signed(key("unknown"), expires=expires)
    assert unknown.send().outcome == (403, "InvalidClientTokenId")


@both_ways
@pytest.mark.parametrize(
    ("minutes", "expected"), [(11, OK), (-14, OK), (16, MISMATCH), (-19, MISMATCH)]
)
def test_clocks_may_differ_by_15_minutes(port, expires, minutes, expected):
    request = as_get(port, "ListQueues").signed(at=ago(minutes), expires=expires)
    assert request.send().outcome == expected


@pytest.mark.parametrize(("minutes", "expires"), [(2, 60), (16, 604_800)])
def test_a_presigned_url_ends_when_it_says_or_after_15_minutes(port, minutes, expires):
    reply = as_get(port, "ListQueues").signed(at=ago(minutes), expires=expires).send()
    assert reply.outcome == MISMATCH
    assert "expired" in reply.text


@every_form
@both_ways
def test_no_part_of_a_signed_request_can_be_changed(admin, queue, port, form, expires):
    url, other = queue(), queue()
    path = urlsplit(url).path
    good = form(port, "SendMessage", path, MessageBody="pay-1").signed(expires=expires)
    joint = "&" if "?" in good.target else "?"
    for changes in (
        {
            "body": good.body.replace(b"pay-1", b"pay-9"),
            "target": good.target.replace("y-1", "y-9"),
        },
        {"body": good.body + b" "},
        {"target": good.target.replace(path, urlsplit(other).path)},
        {"target": f"{good.target}{joint}DelaySeconds=9"},
        {"target": f"{good.target}{joint}X-Amz-Signature=0"},
        {"method": "GET" if good.method == "POST" else "POST"},
        {"headers": good.headers | {"Host": f"localhost:{port}"}},
    ):
        assert replace(good, **changes).send().outcome == MISMATCH, changes

    swapped = replace(good, headers=good.headers | {"X-Amz-Target": "AmazonSQS.DeleteQueue"})
    assert swapped.send().outcome == (MISMATCH if form is as_json else INCOMPLETE)
    assert counts(admin, url) == counts(admin, other) == (0, 0, 0)
    assert good.send().outcome == OK


def test_the_body_cannot_be_left_out_of_the_signature(port):
    request = as_json(port, "ListQueues")
    request.headers["X-Amz-Content-SHA256"] = "UNSIGNED-PAYLOAD"
    assert request.signed().send().outcome == MISMATCH


@pytest.mark.parametrize(
    ("header", "pattern", "replacement", "expected"),
    [
        ("Authorization", ".+", "", INCOMPLETE),
        ("Authorization", ".+", "Bearer token", INCOMPLETE),
        ("Authorization", "SHA256", "SHA1", INCOMPLETE),
        ("Authorization", ", Signature.*", "", INCOMPLETE),
        ("Authorization", "/aws4_request", "", INCOMPLETE),
        ("Authorization", "us-east-1", "\xff", INCOMPLETE),
        ("Authorization", "host;", "", INCOMPLETE),
        ("Authorization", ";x-amz-target", "", INCOMPLETE),
        ("Authorization", "host;", "host;;", INCOMPLETE),
        ("Authorization", "host;", "host;\xff;", INCOMPLETE),
        ("Authorization", "host;", "host;absent;", MISMATCH),
        ("Authorization", "/[0-9]{8}/", "/19990101/", MISMATCH),
        ("Authorization", "Signature=.", "Signature=\xff", MISMATCH),
        ("Authorization", "admin", "\xff", (403, "InvalidClientTokenId")),
        ("X-Amz-Date", ".+", "", INCOMPLETE),
        ("X-Amz-Date", "^....", "0000", INCOMPLETE),
        ("X-Amz-Date", "T......", "T996100", INCOMPLETE),
        ("X-Amz-Date", "T......", "T111", INCOMPLETE),
        ("X-Amz-Date", "Z", "\xff", INCOMPLETE),
        ("Content-Type", "json", "\xff", MISMATCH),
    ],
)
def test_a_malformed_header_is_the_senders_fault(port, header, pattern, replacement, expected):
    request = as_json(port, "ListQueues").signed()
    request.headers[header] = re.sub(pattern, replacement, request.headers[header])
    assert request.send().outcome == expected


@pytest.mark.parametrize(
    "name", ["Algorithm", "Credential", "Date", "Expires", "SignedHeaders", "Signature"]
)
def test_a_malformed_presigned_url_is_the_senders_fault(port, name):
    good = as_get(port, "ListQueues").signed(expires=900)
    for value in "", "%FF", "%00", "-1", "9" * 5000, "host%3B%FF", "%ED%A0%80":
        target = re.sub(f"X-Amz-{name}=[^&]*", f"X-Amz-{name}={value}", good.target)
        assert replace(good, target=target).send().outcome in (INCOMPLETE, MISMATCH), value


def test_only_the_two_probes_are_open(port):
    for path in "/healthz", "/readyz":
        assert Request(port, "GET", path, {}).send().status in (200, 503)
    for path in (
        "/",
        "/status",
        "/metrics",
        "/console/status",
        "/healthz/",
        "/healthz/../status",
        "/x",
    ):
        assert Request(port, "GET", path, {}).send().status in (401, 403), path


def test_a_probes_path_is_no_way_to_the_queues(admin, queue, port):
    url = queue()
    for form in FORMS:
        form(port, "SendMessage", "/healthz", QueueUrl=url, MessageBody="x").send()
    assert counts(admin, url) == (0, 0, 0)


@pytest.mark.parametrize(
    ("credentials", "status"),
    [
        (ADMIN, 200),
        (key("monitor"), 200),
        (key("owner"), 403),
        (key("unknown"), 401),
        (("monitor", ADMIN[1]), 401),
        (("monitor", ""), 401),
    ],
)
def test_the_status_page_takes_a_monitoring_key_as_basic_or_signature(port, credentials, status):
    page = Request(port, "GET", "/status", {})
    signed, presigned = page.signed(credentials), page.signed(credentials, expires=900)
    for request in replace(page, headers=basic(credentials)), signed, presigned:
        reply = request.send()
        assert reply.status == status
        if status == 200:
            assert json.loads(reply.text)["name"] == "n1"


@pytest.mark.parametrize(
    "value", ["", "Basic", "Basic !", "Basic /w==", "Basic \xff", "Basic YQ=="]
)
def test_the_status_page_asks_a_browser_for_a_key(port, value):
    reply = Request(port, "GET", "/status", {"Authorization": value}).send()
    assert reply.status == 401
    assert reply.headers["WWW-Authenticate"].startswith("Basic ")


def test_basic_does_not_open_the_api_since_a_browser_would_add_it_to_any_pages_request(port):
    request = as_form(port, "ListQueues")
    request.headers |= basic(ADMIN)
    assert request.send().outcome == INCOMPLETE


def test_with_a_key_a_request_may_come_through_a_proxy(queue, port):
    name = name_of(queue())
    request = as_json(port, "GetQueueUrl", QueueName=name)
    request.headers["Host"] = "queues.example"
    request = request.signed()
    request.headers["X-Forwarded-For"] = "192.0.2.1"
    url = json.loads(request.send().text)["QueueUrl"]
    assert url == f"http://queues.example/000000000000/{name}"

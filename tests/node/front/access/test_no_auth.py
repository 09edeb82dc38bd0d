import pytest

from support.keys import FORMS, Request, as_form, as_get, key
from support.sdk import client, counts, new_queue

PROXY_HEADERS = [
    *("Forwarded", "Via", "CDN-Loop", "X-Forwarded", "X-Forwarded-For", "X-Forwarded-Host"),
    *("X-Forwarded-Proto", "X-Forwarded-Prefix", "X-Original-Forwarded-For", "X-Real-IP"),
    *("X-Client-IP", "True-Client-IP", "CF-Connecting-IP", "X-Envoy-External-Address"),
]
FROM_ELSEWHERE = [
    {"Origin": "https://page.example"},
    {"origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Referer": "https://page.example/a"},
    {"Sec-Fetch-Site": "cross-site"},
    {"sec-fetch-site": "same-site"},
    {"Host": "queues.example"},
    {"Host": "localhost.page.example"},
    {"Host": "127.0.0.1.page.example"},
    {"Host": "notlocalhost"},
    {"Host": "192.0.2.1:9324"},
]


@pytest.fixture
def port(shared_cluster):
    return shared_cluster.nodes[0].port


@pytest.fixture(scope="module")
def sqs(shared_cluster):
    return client(shared_cluster.nodes[0].url)


def assert_refused(sqs, port, headers):
    url = new_queue(sqs)
    sends = [form(port, "SendMessage", QueueUrl=url, MessageBody="x") for form in FORMS]
    for request in *sends, Request(port, "GET", "/status", {}):
        request.headers |= headers
        reply = request.send()
        assert reply.status == 403, headers
        assert "QUORUMQ_SECRET_ACCESS_KEY" in reply.text
    assert counts(sqs, url) == (0, 0, 0)


@pytest.mark.parametrize("form", FORMS)
def test_any_credentials_will_do_or_none(port, form):
    request = form(port, "ListQueues")
    assert request.send().status == 200
    assert request.signed(key("anyone")).send().status == 200
    request.headers["Authorization"] = "nonsense"
    assert request.send().status == 200


@pytest.mark.parametrize("headers", FROM_ELSEWHERE, ids=str)
def test_web_pages_and_foreign_names_are_refused(sqs, port, headers):
    assert_refused(sqs, port, headers)


@pytest.mark.parametrize("name", PROXY_HEADERS)
def test_a_proxy_is_refused_however_it_spells_its_header(sqs, port, name):
    for spelling in name, name.lower(), name.upper():
        assert_refused(sqs, port, {spelling: "127.0.0.1"})


def test_a_foreign_name_in_the_request_line_is_refused(port):
    assert as_form(port, "ListQueues", "http://queues.example/").send().status == 403
    assert as_form(port, "ListQueues", f"http://127.0.0.1:{port}/").send().status == 200


def test_local_names_and_the_nodes_own_pages_are_served(port):
    for headers in (
        {"Host": f"localhost:{port}"},
        {"Host": f"[::1]:{port}"},
        {"Host": "sqs.us-east-1.LOCALHOST"},
        {"Sec-Fetch-Site": "none"},
        {"Sec-Fetch-Site": "same-origin", "Origin": f"http://127.0.0.1:{port}"},
        {"X-Amzn-Trace-Id": "Root=1-0-0"},
    ):
        for request in as_get(port, "ListQueues"), Request(port, "GET", "/status", {}):
            request.headers |= headers
            assert request.send().status == 200, headers

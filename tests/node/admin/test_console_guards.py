"""Who may use the console's API and our own actions, without a browser."""

import json
import time

import pytest

from quorumq.client.errors import Refused
from quorumq.node.front.access import sessions
from quorumq.node.keys.rights import AccessKey
from support import sdk
from support.keys import ADMIN, basic, create_key, key_action, keyed_cluster
from support.operator import wait_for_log
from support.protocols import name_of, redrive_to, request

OWN_PAGE = {"X-Quorumq-Console": "1"}
LISTING = {"X-Amz-Target": "AmazonSQS.ListQueues"}
PLACES = [{"Position": "1"}]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("locked"), {}, size=1) as cluster:
        yield cluster.start().nodes[0]


@pytest.fixture
def sqs(node):
    return sdk.client(node.url, ADMIN)


def signed_in(node, key=ADMIN):
    response = request(node, b"", OWN_PAGE | basic(key), "POST", "/console/session")
    return OWN_PAGE | {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


def listing(node, headers, path="/console/api"):
    return request(node, b"{}", LISTING | headers, "POST", path)


def test_only_the_consoles_own_page_can_use_its_cookie(node):
    session = signed_in(node)
    assert listing(node, session).status == 200
    for elsewhere in {"Origin": "http://localhost:1"}, {"Sec-Fetch-Site": "same-site"}:
        assert listing(node, session | elsewhere).status == 403
        assert listing(node, OWN_PAGE | basic(ADMIN) | elsewhere, "/console/session").status == 403
    assert listing(node, {"Cookie": session["Cookie"]}).status == 403  # as from a plain form
    assert listing(node, session, "/").status == 403
    assert request(node, b"", session, "GET", "/status").status == 401
    page = request(node, b"", {}, "GET", "/console")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_a_remembered_password_and_a_forged_or_old_cookie_do_not_sign_in(node, monkeypatch):
    name, _, value = signed_in(node)["Cookie"].partition("=")
    key_id, until_s, signature = value.split("~")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: int(until_s) - 2 * sessions.LIFE_S - 5)
        old = sessions.cookie_for(AccessKey(*ADMIN))
    cookies = [old, f"{key_id}~{int(until_s) + 1}~{signature}", "admin~1"]
    for headers in basic(ADMIN), *({"Cookie": f"{name}={each}"} for each in cookies):
        response = listing(node, OWN_PAGE | headers)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, None)


def test_the_consoles_status_needs_the_right_to_monitor(node):
    session = signed_in(node, create_key(node, "blind", send=["*"]))
    assert request(node, b"", session, "GET", "/console/status").status == 403
    assert request(node, b"", signed_in(node), "GET", "/console/status").status == 200


@pytest.mark.parametrize(
    ("denied", "own", "parameters"),
    [
        ("ReceiveMessage", "PeekMessages", {"Match": "a"}),
        ("DeleteMessage", "RemoveMessages", {"Messages": PLACES}),
        ("DeleteMessage", "MoveMessages", {"Messages": PLACES}),
        ("ReceiveMessage", "MoveMessages", {"Messages": PLACES}),
        ("SendMessage", "SendMessage", {"MessageBody": "a"}),
        ("TagQueue", "SaveQueue", {"Tags": {"a": "b"}}),
        ("UntagQueue", "SaveQueue", {"Tags": {"a": None}}),
    ],
)
def test_a_deny_covers_our_own_actions(node, sqs, denied, own, parameters):
    denial = {"Effect": "Deny", "Principal": "*", "Action": f"sqs:{denied}"}
    url = sdk.new_queue(sqs, Policy=json.dumps({"Statement": [denial]}))
    with pytest.raises(Refused, match=f"denies sqs:{denied}"):
        key_action(node, own, QueueUrl=url, QueueName=name_of(url), **parameters)


def test_a_key_moves_messages_only_to_where_it_may_send_and_that_is_audited(
    node, sqs, dead_letters
):
    source, dead = dead_letters(["one"])
    key = create_key(node, "mover", consume=[name_of(dead)])
    [message] = key_action(node, "PeekMessages", key, QueueUrl=dead)["Messages"]
    move = {"QueueUrl": dead, "Messages": [{"Position": message["Position"]}]}
    [failure] = key_action(node, "MoveMessages", key, **move)["Failed"]
    assert "may not send" in failure["Message"]
    with pytest.raises(Refused, match="right to send"):
        key_action(node, "MoveMessages", key, **move, Destination=name_of(source))

    key_action(node, "SetKey", KeyId=key[0], Rights={"consume": ["*"], "send": [name_of(source)]})
    assert key_action(node, "MoveMessages", key, **move)["Done"] == 1
    wait_for_log(node, f'MoveMessages target={name_of(dead)} outcome=done detail="1 to their')


def test_creating_a_dead_letter_queue_takes_the_right_to_manage_it(node, sqs):
    key = create_key(node, "maker", manage=["mine"], consume=["*"], send=["*"])
    form = {"QueueName": "mine", "IsNew": True, "CreatesDeadLetterQueue": True}
    with pytest.raises(Refused, match="right to manage on the queue theirs"):
        key_action(
            node, "SaveQueue", key, **form, Attributes={"RedrivePolicy": redrive_to("theirs")}
        )
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix="mine")


def test_saving_tags_alone_is_not_setting_attributes(node, sqs):
    denial = {"Effect": "Deny", "Principal": "*", "Action": "sqs:SetQueueAttributes"}
    name = name_of(url := sdk.new_queue(sqs, Policy=json.dumps({"Statement": [denial]})))
    key = create_key(node, "tagger", manage=[name])
    key_action(node, "SaveQueue", key, QueueName=name, Tags={"a": "b"})
    both = {"Tags": {"a": "c"}, "Attributes": {"DelaySeconds": "1"}}
    with pytest.raises(Refused, match="denies sqs:SetQueueAttributes"):
        key_action(node, "SaveQueue", key, QueueName=name, **both)
    assert sqs.list_queue_tags(QueueUrl=url)["Tags"] == {"a": "b"}


def test_no_policy_hides_a_queue_from_the_administrator_who_must_repair_it(node, sqs):
    denial = {"Effect": "Deny", "Principal": "*", "Action": "sqs:*"}
    name = name_of(sdk.new_queue(sqs, Policy=json.dumps({"Statement": [denial]})))
    key = create_key(node, "watcher", monitor=[name])
    assert key_action(node, "DescribeQueues", key, QueueName=name)["Total"] == 0
    assert key_action(node, "DescribeQueues", QueueName=name)["Total"] == 1

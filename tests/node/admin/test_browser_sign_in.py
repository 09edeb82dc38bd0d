"""Signing in to the console, and what each key is offered."""

import json

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import click, fits, sign_in
from support.keys import ADMIN, create_key, key_action, keyed_cluster

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("keyed"), {}, size=1) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url, ADMIN)
        for name in "open", "private":
            sdk.send_all(sqs, sqs.create_queue(QueueName=name)["QueueUrl"], ["secret"])
        yield node


def test_a_wrong_secret_then_the_right_one_and_signing_out(visit, node):
    page = sign_in(visit(f"{node.url}/console#/queue/open"), (ADMIN[0], "wröng"))
    expect(page.get_by_role("alert")).to_have_text(
        "That is not the secret of the access key admin."
    )
    sign_in(page, (f" {ADMIN[0]}", f"{ADMIN[1]} "))
    expect(page.locator("summary code")).to_have_text("secret")
    expect(page.locator("#who")).to_contain_text("admin")
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], ADMIN[1] in cookie["value"]) == (
        True,
        "Strict",
        False,
    )

    click(page, "Sign out")
    expect(page.get_by_label("Access key id")).to_be_focused()
    assert (page.context.cookies(), page.locator("details").count()) == ([], 0)


def test_a_key_is_offered_only_what_it_may_do_as_its_rights_change(visit, node):
    key = create_key(node, "changing", send=["op*"])
    page = sign_in(visit(f"{node.url}/console"), key)
    expect(page.locator("tbody a")).to_have_text(["open"])
    expect(page.locator("nav a")).to_have_text(["Queues", "Topics"])
    expect(page.locator("#health")).to_have_text("Node ready")
    page.get_by_role("link", name="open").click()
    expect(page.locator("main button")).to_have_text(["Send message"])

    key_action(node, "SetKey", KeyId=key[0], Rights={"consume": ["open"], "monitor": ["*"]})
    expect(page.locator("summary code")).to_have_text("secret")
    expect(page.locator("main button")).to_have_text(["Search", "Delete 0 ticked"])
    page.get_by_role("link", name="Cluster").click()
    expect(page.locator("#leader")).to_contain_text("leads")


@pytest.mark.parametrize("search", ["", "?match=secret"])
@pytest.mark.parametrize("loss", ["right", "sqs:ReceiveMessage", "sqs:*"])
def test_what_a_key_may_no_longer_see_leaves_the_page(visit, node, search, loss):
    sqs = sdk.client(node.url, ADMIN)
    name = sdk.new_queue(sqs).rpartition("/")[2]
    sdk.send_all(sqs, name, ["secret"])
    key = create_key(node, name, consume=[name])
    page = sign_in(visit(f"{node.url}/console#/queue/{name}{search}"), key)
    page.locator("summary").click()
    expect(page.locator("pre")).to_have_text("secret")

    if loss == "right":
        key_action(node, "SetKey", KeyId=name, Rights={"consume": ["open"]})
    else:
        deny = {"Statement": [{"Effect": "Deny", "Action": loss}]}
        sqs.set_queue_attributes(QueueUrl=name, Attributes={"Policy": json.dumps(deny)})
    expect(page.get_by_role("alert")).to_contain_text(name)
    expect(page.locator("details")).to_have_count(0)
    assert bool(page.locator(".tiles").count()) == (loss == "sqs:ReceiveMessage")


def test_rights_on_queues_and_on_topics_are_offered_apart(visit, node):
    sdk.client(node.url, ADMIN, service="sns").create_topic(Name="open")
    key = create_key(node, "apart", manage=["topic:open"], send=["open"])
    page = sign_in(visit(f"{node.url}/console#/queue/open"), key)
    expect(page.locator("main button")).to_have_text(["Send message"])
    page.goto(f"{node.url}/console#/topic/open")
    expect(page.locator("main button")).to_have_text(["Edit", "Delete"])


@pytest.mark.parametrize(
    ("action", "parameters", "reason"),
    [
        ("RevokeKey", {}, "has been revoked"),
        ("RotateKey", {"Secret": "another-secret-0123456789", "OverlapSeconds": 0}, "secret"),
    ],
)
def test_a_session_ends_with_its_secret(visit, node, action, parameters, reason):
    key = create_key(node, action, consume=["open"])
    page = sign_in(visit(f"{node.url}/console#/queue/open"), key)
    expect(page.locator("summary code")).to_have_text("secret")
    key_action(node, action, KeyId=key[0], **parameters)
    expect(page.locator(".sign-in").get_by_role("alert")).to_contain_text(reason)
    assert page.locator("details").count() == 0


def test_an_administrator_sees_the_keys_but_no_secret(visit, node):
    key = create_key(node, "listed" * 12, send=["orders-*"])
    page = visit(f"{node.url}/console#/keys", viewport={"width": 360, "height": 700})
    expect(sign_in(page, ADMIN).locator("tr", has_text=key[0])).to_contain_text("send orders-*")
    assert (fits(page), key[1] in page.content()) == (True, False)

"""The console in a real browser."""

import json
import re
import secrets

import pytest
from playwright.sync_api import Error, expect

from quorumq.chaos.harness.processes import Cluster
from support import sdk
from support.protocols import name_of, redrive_to

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script></pre>&amp;'


def page_of(node, url):
    return f"{node.url}/console#/queue/{name_of(url)}"


def click(page, label):
    scope = page.get_by_role("dialog") if page.get_by_role("dialog").count() else page
    scope.get_by_role("button", name=label, exact=True).click()


def submit(page, label):
    click(page, label)
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize("fifo", [False, True])
def test_looking_at_messages_changes_nothing(visit, node, sqs, fifo):
    url = sdk.new_queue(sqs, fifo=fifo)
    for number in range(12):
        ids = {"MessageGroupId": "g", "MessageDeduplicationId": str(number)} if fifo else {}
        body = f'{{"n":{number},"id":12345678901234567890}}'
        sqs.send_message(QueueUrl=url, MessageBody=body, **ids)

    page = visit(page_of(node, url))
    expect(page.locator("details")).to_have_count(10)
    page.locator("summary").first.click()
    assert (
        page.locator("pre").first.text_content() == '{\n  "n": 0,\n  "id": 12345678901234567890\n}'
    )
    click(page, "Next")
    expect(page.locator("summary code")).to_contain_text(['"n":10', '"n":11'])

    assert sdk.counts(sqs, url) == (12, 0, 0)
    [first] = sdk.receive(sqs, url, 1)
    assert (json.loads(first["Body"])["n"], first["Attributes"]["ApproximateReceiveCount"]) == (
        0,
        "1",
    )
    click(page, "Previous")
    expect(page.locator("summary").first).to_contain_text(re.compile("in flight.*1 receive"))


def test_hostile_html_is_shown_as_text(visit, node, sqs):
    url = sdk.new_queue(sqs, Policy=json.dumps({"Id": HOSTILE}))
    attributes = {"note": {"DataType": f"String.{HOSTILE}", "StringValue": HOSTILE}}
    group = "<b>group</b>"
    sqs.send_message(
        QueueUrl=url, MessageBody=HOSTILE, MessageAttributes=attributes, MessageGroupId=group
    )

    page = visit(page_of(node, url))
    page.locator("summary").click()
    expect(page.locator("pre")).to_have_text(HOSTILE)
    expect(page.locator("details dd").first).to_have_text(f"{HOSTILE}String.{HOSTILE}")
    expect(page.locator("details")).to_contain_text(group)
    assert page.locator("main img, main script, main b").count() == 0
    assert page.evaluate("window.hacked") is None
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.createElement('p').innerHTML = '<b></b>'")


def test_dead_letters_are_redriven_with_progress(visit, node, sqs):
    dead = sdk.new_queue(sqs)
    source = sdk.new_queue(sqs, RedrivePolicy=redrive_to(dead))
    sdk.send_all(sqs, source, list("abcde"))
    while sdk.receive(sqs, source, VisibilityTimeout=0):
        pass

    page = visit(page_of(node, source))
    page.get_by_role("link", name=name_of(dead)).click()
    expect(page.locator("details")).to_have_count(5)
    click(page, "Redrive")
    page.get_by_label("Messages a second").fill("2")
    submit(page, "Start")
    expect(page.locator(".task")).to_contain_text("redrive completed 5 of 5 moved")
    expect(page.get_by_text("No messages")).to_be_visible()
    assert sorted(sdk.drain(sqs, source)) == list("abcde")


def test_a_queue_from_creation_to_deletion(visit, node, sqs):
    name = f"made-{secrets.token_hex(4)}"
    page = visit(f"{node.url}/console")
    click(page, "Create queue")
    page.get_by_label("Name").first.fill("no spaces")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Can only include alphanumeric")
    page.get_by_label("Name").first.fill(name)
    page.get_by_label("Tags").fill("team=a\n\nold = b\n")
    submit(page, "Create")

    click(page, "Edit")
    page.get_by_label("Visibility timeout").fill("77")
    page.get_by_label("Tags").fill("team=a\nnew=c")
    submit(page, "Save")
    assert sqs.list_queue_tags(QueueUrl=name)["Tags"] == {"team": "a", "new": "c"}
    expect(page.get_by_text("1 min 17 s")).to_be_visible()

    for body in "one", "two", "three":
        click(page, "Send message")
        page.get_by_label("Body").fill(body)
        submit(page, "Send")
    page.locator("summary", has_text="two").click()
    click(page, "Delete message")
    submit(page, "Delete message")
    expect(page.locator("summary code")).to_have_text(["one", "three"])

    click(page, "Purge")
    page.get_by_label("Type the queue's name").fill("something else")
    click(page, "Purge queue")
    expect(page.get_by_role("alert")).to_contain_text("That is not")
    assert sdk.counts(sqs, name) == (2, 0, 0)
    page.get_by_label("Type the queue's name").fill(name)
    submit(page, "Purge queue")
    assert sdk.counts(sqs, name) == (0, 0, 0)

    click(page, "Delete")
    page.get_by_label("Type the queue's name").fill(name)
    submit(page, "Delete queue")
    assert "QueueUrls" not in sqs.list_queues(QueueNamePrefix=name)
    page.goto(page_of(node, name))
    expect(page.get_by_text(f"There is no queue named {name}")).to_be_visible()


def test_a_queue_is_found_and_opened_by_keyboard_on_a_narrow_screen(visit, node, sqs):
    url = sdk.new_queue(sqs)
    sdk.send_all(sqs, url, ["x" * 500])
    page = visit(f"{node.url}/console", viewport={"width": 360, "height": 700})
    page.get_by_label("Search queues").focus()
    page.keyboard.type(name_of(url).upper())
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.get_by_label("Search queues")).to_be_focused()
    for key in "Tab", "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    page.locator("summary").press("Enter")
    expect(page.locator("pre")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_shows_a_takeover_and_then_the_loss_of_its_own_node(visit, cluster):
    leader, [watched, _] = cluster.leader(), cluster.followers()
    page = visit(f"{watched.url}/console#/cluster")
    expect(page.locator("#leader")).to_contain_text(f"{leader.name} leads")

    leader.kill()
    successor = cluster.leader()
    expect(page.locator("#leader")).to_contain_text(f"{successor.name} leads")
    expect(page.locator(f"#members [data-key={leader.name}]")).to_contain_text("down")
    expect(page.locator("#elections tbody tr").first).to_contain_text(successor.name)
    expect(page.locator("#health")).to_have_text("2 of 3 nodes ready")

    watched.kill()
    expect(page.get_by_text("open the console of another node")).to_be_visible()


def test_signing_in_gives_the_rights_of_the_key_and_no_more(visit, tmp_path):
    admin, watcher = ("admin", secrets.token_hex(20)), ("watcher", secrets.token_hex(20))
    (tmp_path / "keys.toml").write_text(
        f'[keys.watcher]\nsecret = "{watcher[1]}"\nmonitor = ["open*"]'
    )
    environment = {"QUORUMQ_ACCESS_KEY_ID": admin[0], "QUORUMQ_SECRET_ACCESS_KEY": admin[1]}
    with Cluster(tmp_path, 1, ["--config", str(tmp_path / "keys.toml")], environment) as cluster:
        [node] = cluster.start().nodes
        sqs = sdk.client(node.url, admin)
        for name in "open", "private":
            sqs.send_message(
                QueueUrl=sqs.create_queue(QueueName=name)["QueueUrl"], MessageBody="secret"
            )

        def signed_in(key, path=""):
            credentials = {"username": key[0], "password": key[1]}
            return visit(f"{node.url}/console{path}", http_credentials=credentials)

        assert signed_in((admin[0], "a wrong secret")).response.status == 401
        expect(signed_in(admin, "#/queue/open").locator("summary code")).to_have_text("secret")

        page = signed_in(watcher)
        expect(page.locator("tbody a")).to_have_text(["open"])
        page.get_by_role("link", name="open").click()
        expect(page.get_by_role("alert")).to_contain_text("does not have the right to consume")
        click(page, "Purge")
        page.get_by_label("Type the queue's name").fill("open")
        click(page, "Purge queue")
        expect(page.get_by_role("dialog")).to_contain_text("does not have the right to manage")
        assert sdk.counts(sqs, "open") == (1, 0, 0)

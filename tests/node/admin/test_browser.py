"""The console in a real browser."""

import json
import re
import secrets

import pytest
from playwright.sync_api import Error, expect

from support import sdk
from support.browser import click, fill, fits, page_of, refused, submit
from support.protocols import name_of, redrive_to

pytestmark = pytest.mark.browser

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script></pre>&amp;'


@pytest.mark.parametrize("fifo", [False, True])
def test_looking_at_messages_changes_nothing(visit, node, sqs, fifo):
    url = sdk.new_queue(sqs, fifo=fifo)
    for number in range(27):
        ids = {"MessageGroupId": "g", "MessageDeduplicationId": str(number)} if fifo else {}
        body = f'{{"n":{number},"id":12345678901234567890}}'
        sqs.send_message(QueueUrl=url, MessageBody=body, **ids)

    page = visit(page_of(node, url))
    expect(page.locator("details")).to_have_count(25)
    page.locator("summary").first.click()
    assert (
        page.locator("pre").first.text_content() == '{\n  "n": 0,\n  "id": 12345678901234567890\n}'
    )
    click(page, "Next")
    expect(page.locator("summary code")).to_contain_text(['"n":25', '"n":26'])

    assert sdk.counts(sqs, url) == (27, 0, 0)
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


def test_dead_letters_are_redriven_with_progress_and_true_rates(visit, node, sqs, dead_letters):
    source, dead = dead_letters(list("abcde"))

    page = visit(page_of(node, source))
    page.get_by_role("link", name=name_of(dead)).click()
    expect(page.locator("details")).to_have_count(5)
    click(page, "Redrive all")
    fill(page, "To the queue", name_of(dead))
    refused(page, "Start", "name another queue than this one")
    fill(page, "To the queue", "")
    fill(page, "Messages a second", "2")
    submit(page, "Start")
    expect(page.locator(".tile span.left")).not_to_have_text("0")
    expect(page.locator(".task")).to_contain_text("redrive completed 5 of 5 moved")
    expect(page.get_by_text("No messages")).to_be_visible()
    assert sdk.counts(sqs, source) == (5, 0, 0)

    while sdk.receive(sqs, source, VisibilityTimeout=0):
        pass
    expect(page.locator(".tile span.arrived")).not_to_have_text("0")


def test_a_queue_from_creation_to_deletion(visit, node, sqs):
    name = f"made-{secrets.token_hex(4)}"
    page = visit(f"{node.url}/console")
    click(page, "Create queue")
    page.get_by_label("Name").first.fill("no spaces")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("”: Can only include alphanumeric characters")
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
        fill(page, "Body", body)
        submit(page, "Send")
    page.locator("summary", has_text="two").click()
    click(page, "Delete message")
    submit(page, "Delete")
    expect(page.locator("summary code")).to_have_text(["one", "three"])

    click(page, "Purge")
    page.get_by_label("Type the queue's name").fill("something else")
    refused(page, "Purge queue", "That is not")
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
    assert fits(page)


def test_the_longest_names_and_every_view_fit_a_narrow_screen(visit, node, sqs):
    dead, name = (f"{secrets.token_hex(4)}{'W' * 72}" for _ in range(2))
    sqs.create_queue(QueueName=dead)
    sqs.create_queue(QueueName=name, Attributes={"RedrivePolicy": redrive_to(dead)})
    sns = sdk.client(node.url, service="sns")
    sdk.subscribe(sns, sns.create_topic(Name=name * 3)["TopicArn"], name)
    page = visit(f"{node.url}/console", viewport={"width": 360, "height": 700})
    views = {f"?search={name[:8]}": "td", f"queue/{name}": ".search", f"queue/{dead}": ".search"}
    views |= {"topics": "td", f"topic/{name * 3}": "td", "cluster": "#members td"}
    for view, last in views.items():
        page.goto(f"{node.url}/console#/{view}")
        expect(page.locator(last).first).to_be_visible()
        assert fits(page), view


def test_focus_and_scroll_position_outlive_new_data_and_a_reload(visit, node, sqs):
    prefix = secrets.token_hex(4)
    urls = [sqs.create_queue(QueueName=f"{prefix}-{n:02}")["QueueUrl"] for n in range(20)]
    address = f"{node.url}/console#/?search={prefix}&sort=visible"
    page = visit(address, viewport={"width": 900, "height": 400})
    (link := page.get_by_role("link", name=f"{prefix}-15")).focus()
    page.wait_for_function("() => scrollY > 0 && history.state?.scrollY === scrollY")
    sdk.send_all(sqs, urls[15], ["first"])
    expect(page.locator("tbody a").first).to_have_text(f"{prefix}-15")
    expect(link).to_be_focused()

    page.evaluate("scrollTo(0, 222)")
    page.wait_for_function("() => history.state.scrollY === 222")
    page.reload()
    page.wait_for_function("() => scrollY === 222")


def test_a_browser_at_the_nodes_address_gets_the_console(visit, node):
    expect(visit(node.url).get_by_role("heading", name="Queues")).to_be_visible()

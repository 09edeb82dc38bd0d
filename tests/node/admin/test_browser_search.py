"""Finding messages in the console, reading them, and acting on just those."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import click, fill, page_of, refused, submit
from support.protocols import name_of

pytestmark = pytest.mark.browser


def order(number, customer="Smith"):
    head = {"specversion": "1.0", "type": "com.example.order.placed", "padding": "-" * 300}
    return json.dumps(head | {"order": number, "customer": customer})


def find(page, text):
    fill(page, "Find in bodies", text)
    click(page, "Search")


def test_one_order_is_found_and_replayed(visit, node, sqs, dead_letters):
    bodies = [order(48300 + n, "山田" if n == 77 else "Smith") for n in range(100)]
    source, dead = dead_letters(bodies)
    page = visit(page_of(node, dead))
    expect(page.locator("summary code").nth(3)).to_contain_text('"order": 48303')

    find(page, "山田")
    expect(page.locator(".progress")).to_contain_text("Found 1 among 100 messages")
    page = visit(page.url)  # as a colleague who was sent the link
    expect(page.get_by_label("Find in bodies")).to_have_value("山田")
    expect(page.locator("summary code")).to_contain_text(["山田"])
    page.locator("summary").click()
    expect(page.locator("pre")).to_contain_text('"customer": "山田"')

    page.get_by_label("Choose message").check()
    click(page, "Redrive 1 ticked")
    submit(page, "Redrive")
    expect(page.locator("details")).to_have_count(0)
    assert (sdk.drain(sqs, source), sdk.counts(sqs, dead)) == ([bodies[77]], (99, 0, 0))


def test_a_search_narrows_by_state_source_and_time_and_pages(visit, node, sqs, dead_letters):
    source, dead = dead_letters([f"order {number}" for number in range(30)])
    sqs.send_message(QueueUrl=dead, MessageBody="order later", DelaySeconds=900)
    page = visit(page_of(node, dead))
    page.get_by_label("State").select_option("delayed")
    find(page, "ORDER")
    expect(page.locator("summary code")).to_have_text(["order later"])

    click(page, "Clear")
    fill(page, "Source queue", name_of(source))
    click(page, "Search")
    expect(page.locator(".progress")).to_contain_text("Found 25")
    click(page, "Next")
    expect(page.locator(".progress")).to_contain_text("Found 5 among 6")
    page.reload()
    expect(page.locator("summary code")).to_have_text([f"order {n}" for n in range(25, 30)])
    page.go_back()
    expect(page.locator("details")).to_have_count(25)

    fill(page, "Sent before", f"{datetime.now() - timedelta(hours=1):%Y-%m-%dT%H:%M}")
    click(page, "Search")
    expect(page.locator(".progress")).to_contain_text("Found 0 among 31")


def test_redrive_all_shows_and_moves_only_what_the_search_finds(visit, node, sqs, dead_letters):
    source, dead = dead_letters(["hay", *(needles := [f"needle {n}" for n in range(130)])])
    page = visit(f"{page_of(node, dead)}?source=typo")
    expect(page.get_by_role("alert")).to_contain_text("no queue named typo")
    fill(page, "Source queue", sdk.queue_arn(source))
    find(page, "needle")
    expect(page.locator("summary code")).to_have_text(needles[:25])
    click(page, "Redrive all found")
    refused(page, "Redrive", "This moves 130 messages.")
    expect(page.locator("dialog li")).to_have_text([*needles[:10], "and 120 more"])
    assert sdk.counts(sqs, source) == (0, 0, 0)
    submit(page, "Redrive anyway")
    expect(page.locator("details")).to_have_count(0)
    assert (sdk.drain(sqs, source), sdk.drain(sqs, dead)) == (needles, ["hay"])


def test_a_search_can_be_stopped_and_resumed(visit, node, sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs), ["hay", "needle"])
    page = visit(page_of(node, url))
    expect(page.locator("details")).to_have_count(2)
    page.route("**/console/api", lambda r: "needle" in r.request.post_data or r.fallback())
    find(page, "needle")
    expect(page.locator(".progress")).to_contain_text("Searching: 0 of up to 2 messages")
    click(page, "Stop")
    expect(page.locator(".progress")).to_contain_text("Stopped before the end")
    page.unroute_all()
    click(page, "Go on")
    expect(page.locator("summary code")).to_have_text(["needle"])


def test_ticked_rows_say_which_could_not_be_moved(visit, node, sqs, dead_letters):
    source, dead = dead_letters(list("abc"))
    sdk.send_all(sqs, dead, ["stray"])
    page = visit(page_of(node, dead))
    page.get_by_label("Choose message").first.check()
    click(page, "Delete 1 ticked")
    submit(page, "Delete")
    page.get_by_label("All on this page").check()
    click(page, "Redrive 3 ticked")
    refused(page, "Redrive", "Moved 2 messages. 1 stayed: The message has no source queue")
    assert sorted(sdk.drain(sqs, source)) == ["b", "c"]
    fill(page, "To the queue", name_of(source))
    submit(page, "Redrive")
    assert (sdk.drain(sqs, source), sdk.counts(sqs, dead)) == (["stray"], (0, 0, 0))


def test_a_redrive_goes_on_past_a_message_without_a_source(visit, node, sqs, dead_letters):
    source, dead = dead_letters([])
    sdk.send_all(sqs, dead, ["stray"])
    sdk.send_all(sqs, source, list("ab"))
    while sdk.receive(sqs, source, VisibilityTimeout=0):
        pass
    page = visit(page_of(node, dead))
    click(page, "Redrive all")
    submit(page, "Start")
    expect(page.locator(".task")).to_contain_text("stopped at a message that has no source queue")
    click(page, "Redrive the others")
    refused(page, "Start", "Moved 2 messages. 1 stayed")
    assert (sorted(sdk.drain(sqs, source)), sdk.drain(sqs, dead)) == (["a", "b"], ["stray"])


def test_a_whole_body_is_read_copied_and_downloaded_even_once_it_is_gone(visit, node, sqs):
    body = json.dumps({"text": "x" * 300_000, "end": "山\u202e"})
    note = {"note": {"DataType": "String", "StringValue": "one\ntwo"}}
    sqs.send_message(QueueUrl=(url := sdk.new_queue(sqs)), MessageBody=body, MessageAttributes=note)
    page = visit(page_of(node, url), permissions=["clipboard-read", "clipboard-write"])
    page.locator("summary").click()
    expect(page.locator("pre")).to_contain_text(re.compile(r'"end": "山\\u202e"'))
    assert page.locator("details dd").first.inner_text().startswith("one\ntwo")

    assert sdk.drain(sqs, url) == [body]
    expect(page.get_by_text("It has left the queue.")).to_be_visible()
    click(page, "Copy body")
    expect(page.locator("#notice")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == body
    with page.expect_download() as download:
        click(page, "Download")
    assert Path(download.value.path()).read_text() == body

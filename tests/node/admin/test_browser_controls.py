"""Pausing and limiting a queue in the console."""

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import click, fill, fits, page_of, refused, submit
from support.protocols import name_of

pytestmark = pytest.mark.browser


def attributes_of(sqs, url):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]


def test_a_pause_is_shown_wherever_the_queue_is_until_it_is_resumed(visit, node, sqs):
    sdk.send_all(sqs, url := sdk.new_queue(sqs, MaximumMessages=4), ["x" * 2048])
    sns, name = sdk.client(node.url, service="sns"), name_of(url)
    sdk.subscribe(sns, topic := sdk.new_topic(sns), url)
    page = visit(page_of(node, url))
    expect(page.locator(".tile", has_text="Bytes")).to_contain_text("2 KiB")
    click(page, "Pause")
    page.get_by_label("How long").select_option("For 30 minutes")
    submit(page, "Pause queue")
    expect(page.locator(".heading")).to_contain_text("paused until")
    found = attributes_of(sqs, url)
    assert int(found["PausedUntilTimestamp"]) - int(found["PausedTimestamp"]) == 1800
    assert sdk.receive(sqs, url) == []

    for view in f"?search={name}&sort=bytes", f"topic/{topic.rpartition(':')[2]}":
        page.goto(f"{node.url}/console#/{view}")
        expect(page.locator(f"[data-key={name}]")).to_contain_text("paused")
    page.goto(f"{node.url}/console#/?search={name}")
    expect(page.locator(f"[data-key={name}]")).to_contain_text("25% of its limit")
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 800})
        assert fits(page)

    page.goto(page_of(node, url))
    click(page, "Resume")
    submit(page, "Resume queue")
    expect(page.locator(".heading")).not_to_contain_text("paused")
    assert len(sdk.receive(sqs, url)) == 1


def test_controls_are_set_and_removed_and_a_contradiction_saves_nothing(visit, node, sqs):
    page = visit(page_of(node, url := sdk.new_queue(sqs, MaximumMessages=4)))
    click(page, "Edit")
    fill(page, "Most messages", "")
    fill(page, "Most receives a second", "0.5")
    fill(page, "Shortest back-off", "10")
    fill(page, "Longest back-off", "5")
    refused(page, "Save", "at least MinimumBackoffSeconds, which is 10")
    assert attributes_of(sqs, url)["MaximumMessages"] == "4"

    fill(page, "Longest back-off", "90")
    for label, typed in ("Most bytes", "10MB"), ("Delay", "5m"), ("Most receives", "0,5"):
        before = (field := page.get_by_role("dialog").get_by_label(label)).input_value()
        field.clear()
        field.press_sequentially(typed)
        expect(page.locator("input:invalid")).to_have_value(typed)
        field.fill(before)
    submit(page, "Save")
    expect(page.locator(".facts").first).to_contain_text("Longest back-off1 min 30 s")
    found = attributes_of(sqs, url)
    assert "MaximumMessages" not in found
    assert (found["MaximumReceivesPerSecond"], found["MinimumBackoffSeconds"]) == ("0.5", "10")

"""What the console says when nodes fail."""

import signal

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import page_of

pytestmark = pytest.mark.browser


def test_a_takeover_and_then_the_freezing_of_its_own_node(visit, cluster):
    leader, [watched, _] = cluster.leader(), cluster.followers()
    page = visit(f"{watched.url}/console#/cluster")
    expect(page.locator("#leader")).to_contain_text(f"{leader.name} leads")

    leader.kill()
    successor = cluster.leader()
    expect(page.locator("#leader")).to_contain_text(f"{successor.name} leads")
    expect(page.locator(f"#members [data-key={leader.name}]")).to_contain_text("not heard")
    expect(page.locator("#elections tbody tr").first).to_contain_text(successor.name)
    expect(page.locator("#health")).to_have_text("2 of 3 nodes ready")
    expect(page.locator("#advice")).to_contain_text("Sends work")

    watched.signal_all(signal.SIGSTOP)
    expect(page.locator("#health")).to_have_text("No answer")
    expect(page.locator("#advice")).to_contain_text(f"{watched.name} does not answer")
    watched.signal_all(signal.SIGCONT)
    expect(page.locator("#health")).to_have_text("2 of 3 nodes ready")


def test_two_frozen_nodes_are_named_even_while_the_views_calls_wait(visit, cluster):
    watched, *others = cluster.nodes
    page = visit(page_of(watched, sdk.new_queue(sdk.client(watched.url))))
    expect(page.locator("#health")).to_have_text("3 of 3 nodes ready")
    for node in others:
        node.signal_all(signal.SIGSTOP)
    advice = page.locator("#advice")
    expect(advice).to_contain_text("n1 does not hear from n2 and n3")
    expect(advice).to_contain_text("Sends and receives through n1 wait, and then fail")
    expect(advice).to_contain_text("start or unfreeze n2 and n3")
    for node in others:
        node.signal_all(signal.SIGCONT)
    expect(advice).to_be_empty()

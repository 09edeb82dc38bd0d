"""A real browser on the console."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.protocols import name_of
from support.system import unavailable

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        unavailable("needs Chromium")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@contextmanager
def visits(browser, host="//127.0.0.1:"):
    """Opens pages. A script error, a policy breach or a request elsewhere fails the test."""
    contexts, faults = [], []

    def open_page(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: host in sent.url or faults.append(sent.url))
        page.response = page.goto(url)
        return page

    try:
        yield open_page
    finally:
        for context in contexts:
            context.close()
    assert faults == []


def page_of(node, url):
    return f"{node.url}/console#/queue/{name_of(url)}"


def _in_front(page):
    return page.get_by_role("dialog") if page.get_by_role("dialog").count() else page


def click(page, label):
    _in_front(page).get_by_role("button", name=label, exact=True).click()


def fill(page, label, text):
    _in_front(page).get_by_label(label).first.fill(text)


def submit(page, label):
    click(page, label)
    expect(page.get_by_role("dialog")).to_have_count(0)


def refused(page, label, reason):
    click(page, label)
    expect(_in_front(page).get_by_role("alert")).to_contain_text(reason)


def sign_in(page, key):
    fill(page, "Access key id", key[0])
    fill(page, "Secret", key[1])
    click(page, "Sign in")
    return page


def fits(page):
    """Is nothing wider than the window, or than a table's card?"""
    boxes = "[document.documentElement, ...document.querySelectorAll('.scroll, dialog')]"
    return page.evaluate(f"{boxes}.every((box) => box.scrollWidth <= box.clientWidth)")


def lose_next_answer(page, action):
    """The node gets the next call of this action, and the page gets no answer."""

    def intercept(route):
        if not route.request.headers["x-amz-target"].endswith(action):
            route.fallback()
            return
        assert route.fetch().ok
        route.abort()
        page.unroute("**/console/api", intercept)

    page.route("**/console/api", intercept)

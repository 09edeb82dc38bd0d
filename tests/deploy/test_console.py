"""The console over HTTPS, behind the shipped HAProxy config."""

import pytest
from playwright.sync_api import expect

from support import sdk
from support.browser import chromium, click, fill, sign_in, submit, visits
from support.operator import DEPLOY
from support.sites import Site
from support.system import require_tools

pytestmark = pytest.mark.browser

NAMES = "n1", "n2", "n3"


def test_a_session_outlives_its_node_and_a_cut_off_node_blames_no_other(
    network, tmp_path, monkeypatch
):
    require_tools("haproxy")
    addresses = {name: f"10.77.0.{name[1]}" for name in NAMES}
    hosts = {
        name: network.host(name).plug("lan", at).plug("side", f"10.77.1.{name[1]}")
        for name, at in addresses.items()
    }
    office = network.host("office").plug("lan", "10.77.0.9").plug("side", "10.77.1.9")
    site = Site(tmp_path / "site", *addresses.values(), "--balancer", "10.77.0.9")
    for name in NAMES:
        hosts[name].start(site.command(name), tmp_path / f"{name}.log")
    nodes = {f"NODE_{name[1]}": f"{at}:9324" for name, at in addresses.items()}
    haproxy = ["haproxy", "-db", "-f", DEPLOY / "haproxy.cfg"]
    office.start(haproxy, tmp_path / "haproxy.log", NODE_CA=site.authority, **nodes)
    balancer = site.variables["AWS_ENDPOINT_URL_SQS"]

    with office.entered(), chromium() as browser, visits(browser, "//10.77.") as visit:
        site.wait_until_ready([*site.urls, balancer])
        sqs = site.client(monkeypatch)
        sdk.send_all(sqs, sqs.create_queue(QueueName="jobs")["QueueUrl"], ["hay", "needle"])
        page = sign_in(visit(balancer, ignore_https_errors=True), site.key)
        page.get_by_role("link", name="Cluster").click()
        assert page.context.cookies()[0]["secure"]
        cut = page.locator("#members tr", has_text="this node").get_attribute("data-key")
        direct = visit(f"https://10.77.1.{cut[1]}:9324/console#/cluster", ignore_https_errors=True)
        expect(sign_in(direct, site.key).locator("#health")).to_have_text("3 of 3 nodes ready")

        hosts[cut].cut("lan")
        expect(direct.locator("#advice")).to_contain_text(f"{cut} may be the one that is cut off")
        expect(direct.locator("#leader")).to_have_text(f"{cut} knows of no leader")
        expect(page.locator("#health")).to_have_text("2 of 3 nodes ready")
        expect(page.locator("#advice")).to_contain_text(f"does not hear from {cut}")

        page.goto(f"{balancer}/console#/queue/jobs")
        fill(page, "Find in bodies", "needle")
        click(page, "Search")
        expect(page.locator("summary code")).to_have_text(["needle"])
        page.get_by_label("Choose message").check()
        click(page, "Delete 1 ticked")
        submit(page, "Delete")
        assert sdk.drain(site.client(monkeypatch), "jobs") == ["hay"]

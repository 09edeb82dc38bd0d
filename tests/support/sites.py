import json
import shlex

import boto3

from quorumq.chaos.harness.processes import HOST, wait_for
from support.operator import QUORUMQ, fetch, quorumq


class Site:
    """The output of `quorumq init`, used as its files say."""

    def __init__(self, folder, *arguments):
        self.folder = folder
        self.printed = quorumq("init", *arguments, "--out", folder)
        words = shlex.split((folder / "client.env").read_text())
        self.variables = dict(word.split("=", 1) for word in words[1::2])
        self.key = self.variables["AWS_ACCESS_KEY_ID"], self.variables["AWS_SECRET_ACCESS_KEY"]
        self.urls = self.variables["QUORUMQ_ENDPOINT"].split(",")
        self.authority = self.variables.get("AWS_CA_BUNDLE")

    def command(self, name):
        config, data = self.folder / name / "quorumq.toml", self.folder.with_name(f"{name}-data")
        return [*QUORUMQ, "serve", "--config", config, "--data", data]

    def status(self, url):
        code, body = fetch(f"{url}/status", self.key, self.authority)
        return json.loads(body) if code == 200 else {}

    def wait_until_ready(self, urls=None):
        for url in urls or self.urls:
            wait_for(lambda url=url: self.status(url).get("ready"), f"{url} to be ready")

    def leader(self, url):
        return wait_for(lambda: self.status(url).get("leader"), "a leader")

    def client(self, monkeypatch):
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        return boto3.session.Session().client("sqs")


def https(folder):
    """The authority to trust, and a node's flags."""
    site = Site(folder / "site", HOST)
    files = site.folder / "n1"
    return site.authority, ["--tls-cert", f"{files}/tls.crt", "--tls-key", f"{files}/tls.key"]

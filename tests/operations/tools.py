"""What an operator has at hand: the command, a shell's variables, and an application under load."""

import base64
import itertools
import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

from quorumq.chaos.processes import wait_for
from support import sdk

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
QUORUMQ = [sys.executable, "-P", "-m", "quorumq.node"]
LOAD_S_MAX = 200


def run(*arguments, typed="", **environment):
    """The exit status and all that was printed."""
    ended = subprocess.run(
        [*QUORUMQ, *map(str, arguments)],
        env=os.environ | environment,
        input=typed,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert "Traceback" not in ended.stdout, ended.stdout
    return ended.returncode, ended.stdout


def quorumq(*arguments, **more):
    status, output = run(*arguments, **more)
    assert status == 0, output
    return output


def refusal(*arguments, **more):
    status, output = run(*arguments, **more)
    assert status != 0, output
    return output


def fetch(url, key=None, authority=None, method="GET"):
    """The status and the body. The status is 0 if nothing answers."""
    request = urllib.request.Request(url, method=method)
    if key:
        request.add_header(
            "Authorization", f"Basic {base64.b64encode(':'.join(key).encode()).decode()}"
        )
    handlers = [urllib.request.ProxyHandler({})]
    if authority:
        context = ssl.create_default_context(cafile=authority)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default since Python 3.13
        handlers.append(urllib.request.HTTPSHandler(context=context))
    try:
        with urllib.request.build_opener(*handlers).open(request, timeout=20) as response:
            return response.status, response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def stop(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0


def restart_in_turn(cluster, **changes):
    for node in cluster.nodes:
        stop(node.process)
        node.environment |= changes
        cluster.start()


def seat(node):
    return f"{node.name}=127.0.0.1:{node.peer_port}"


def list_nodes(node, nodes):
    node.flags[-1] = ",".join(map(seat, nodes))


def voters(status):
    return {member["name"]: member["id"] for member in status.get("members", ()) if member["voter"]}


def wait_for_log(node, text):
    wait_for(lambda: text in node.log_path.read_text(), f"{node.name} to log {text!r}")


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
        monkeypatch.setenv("no_proxy", "*")
        return boto3.session.Session().client("sqs")


class Load:
    """Sends and consumes. Leaving it asserts that no call failed and each message came once."""

    def __init__(self, sqs):
        self.sqs, self.url = sqs, sdk.new_queue(sqs, VisibilityTimeout=600)
        self.sent, self.received = [], []
        self._stopping, self._until = threading.Event(), time.monotonic() + LOAD_S_MAX
        self._pool = ThreadPoolExecutor(2)

    def __enter__(self):
        self._jobs = [self._pool.submit(job) for job in (self._send, self._consume)]
        self.carries_on()
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.carries_on()
        finally:
            self._stopping.set()
            self._pool.shutdown()
        for job in self._jobs:
            job.result()
        if not error:
            self.check()

    def check(self):
        assert sorted(self.received + sdk.drain(self.sqs, self.url)) == sorted(self.sent)

    def carries_on(self):
        target = len(self.received) + 10

        def progressed():
            for job in filter(lambda job: job.done(), self._jobs):
                job.result()
            return len(self.received) >= target

        wait_for(progressed, "messages to flow", 90)

    def _rounds(self):
        for number in itertools.count():
            if self._stopping.wait(0.01) or time.monotonic() > self._until:
                return
            yield number

    def _send(self):
        for number in self._rounds():
            body = f"{number} " + "x" * 500
            self.sqs.send_message(QueueUrl=self.url, MessageBody=body)
            self.sent.append(body)

    def _consume(self):
        for _ in self._rounds():
            if messages := sdk.receive(self.sqs, self.url, WaitTimeSeconds=1):
                sdk.delete_all(self.sqs, self.url, messages)
                self.received += [message["Body"] for message in messages]

"""What an operator has at hand: the command, the nodes' pages and their logs."""

import os
import signal
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from quorumq.chaos.harness.processes import wait_for
from quorumq.cluster.disk.log_remains import LogRemains
from quorumq.cluster.entries import batch_in
from quorumq.node.queues.machine import decode_call
from support import sdk
from support.keys import basic

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
QUORUMQ = [sys.executable, "-P", "-m", "quorumq.node"]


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
    request = urllib.request.Request(url, headers=basic(key) if key else {}, method=method)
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


def metrics_of(node):
    lines = fetch(f"{node.url}/metrics")[1].splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}


def stop(process):
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0


def launch_with(source, *nodes):
    """From their next start, the nodes run this program in place of `quorumq`."""
    for node in nodes:
        node.module = f"launcher_of_{node.name}"
        node.data.with_name(f"{node.module}.py").write_text(source)
        node.environment["PYTHONPATH"] = str(node.data.parent)


def restart_in_turn(cluster, **changes):
    for node in cluster.nodes:
        stop(node.process)
        node.environment |= changes
        cluster.start()


def listed_as(node):
    return f"{node.name}=127.0.0.1:{node.peer_port}"


def list_nodes(node, nodes):
    node.flags[-1] = ",".join(map(listed_as, nodes))


def voters(status):
    return {member["name"]: member["id"] for member in status.get("members", ()) if member["voter"]}


def wait_for_log(node, text):
    wait_for(lambda: text in node.log_path.read_text(), f"{node.name} to log {text!r}")


def set_aside(node):
    return list(node.data.glob("set-aside-*"))


def outrun(cluster, node):
    """Stop the node, and pass messages through the others until their logs have left it behind."""
    node.kill()
    others = [each for each in cluster.nodes if each.running]
    sqs = sdk.client(cluster.leader().url)
    reached, filler = cluster.leader().status()["log"]["last"], sdk.new_queue(sqs)

    def is_behind():
        sdk.send_all(sqs, filler, ["x" * 50_000] * 10)
        sdk.delete_all(sqs, filler, sdk.receive(sqs, filler))
        return min(each.status()["log"]["first"] for each in others) > reached + 5

    wait_for(is_behind, "the logs to be trimmed")
    sqs.delete_queue(QueueUrl=filler)


def calls_in_log(node):
    log = LogRemains(node.data / "group-0")
    for batch in filter(None, (batch_in(log.read(entry.data)) for entry in log.entries)):
        yield from (decode_call(each.command) for each in batch.proposals if each.command)

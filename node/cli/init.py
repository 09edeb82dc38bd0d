"""`quorumq init`."""

import ipaddress
import json
import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from quorumq.client.cli.options import Parsed
from quorumq.client.settings import ALIASES
from quorumq.cluster.errors import CannotRun
from quorumq.cluster.peers.address import Address
from quorumq.node.cli.authority import Authority
from quorumq.node.cli.common_values import CONFIG_NAME, common_values
from quorumq.node.cli.options import NodeCommand
from quorumq.node.config.declarations import ACCOUNT_ID, PATH, REGION, parse_cluster
from quorumq.node.config.sources import read_toml

PORT = 9324

Nodes = Mapping[str, Address]  # where clients connect, by the node's name


def _parse_host(text: str) -> Address:
    text = text.strip()
    try:
        return Address(str(ipaddress.ip_address(text.strip("[]"))), PORT)
    except ValueError:
        address = Address.parse(text if ":" in text else f"{text}:{PORT}")
    if address.port == 65535:
        raise ValueError(f"{text!r} leaves no next port for the peers")
    return address


@click.command(cls=NodeCommand)
@click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
@click.option("--out", default="quorumq-config", type=PATH, help="Where to write.")
@click.option(
    "--balancer",
    "balancers",
    multiple=True,
    type=Parsed("HOST[:PORT]", _parse_host),
    help="Where clients will connect, if not to the nodes. Goes into the certificates. Repeatable.",
)
@click.option("--tls/--no-tls", default=True, help="Serve HTTPS, under a private authority.")
@click.option(ACCOUNT_ID.flag, type=ACCOUNT_ID.type, help=f"{ACCOUNT_ID.help}  [default: 12 zeros]")
@click.option(REGION.flag, type=REGION.type, help=f"{REGION.help}  [default: {REGION.default}]")
@click.option(
    "--secrets-from",
    type=PATH,
    help="To restore a backup: the old secrets.toml, or an old node's quorumq.toml. Its secrets, "
    "account and region are kept, and so is the authority whose ca.crt and ca.key lie beside it.",
)
def init(
    hosts: Sequence[str],
    out: Path,
    balancers: Sequence[Address],
    tls: bool,
    secrets_from: Path | None,
    **flags: str | None,
) -> None:
    """Write the config, secrets and certificate of each node of a cluster.

    A HOST is [NAME=]HOST[:PORT]. Nodes are named n1, n2... in order; clients use PORT (9324) and
    peers the next. To grow, run it again with all the hosts: no file is ever overwritten.
    """
    try:
        nodes = _parse_nodes(hosts)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="HOST...") from error
    try:
        kept = [name for name in nodes if (out / name / CONFIG_NAME).exists()]
        outdated = [name for name in kept if _is_outdated(out, name, nodes, tls)]
        common = common_values(out, secrets_from, flags)
        authority = _authority_for(out, secrets_from) if tls else None
        files = _plan(out, nodes, balancers, authority, common)
        written = [path for path, text in files.items() if _write_new(path, text)]
    except OSError as error:
        raise CannotRun(f"Cannot use {error.filename or out}: {error.strerror}.") from error
    click.echo(f"Wrote {len(written)} private files in {out}, and changed none.")
    if balancers and tls and (old := [n for n in nodes if out / n / "tls.crt" not in written]):
        click.echo(f"Kept the certificates of {', '.join(old)}, with the names they had.")
    if renewed := [name for name in kept if out / name / "tls.crt" in written]:
        click.echo(f"Copy the new tls.crt and tls.key of {', '.join(renewed)} to each one's host.")
    if written or outdated:
        click.echo(_next_steps(out, nodes, kept, outdated, is_for_restore=bool(secrets_from)))


def _parse_nodes(hosts: Sequence[str]) -> dict[str, Address]:
    items = [item for text in hosts for item in text.split(",") if item.strip()]
    nodes = []
    for number, item in enumerate(items, 1):
        name, _, host = item.rpartition("=")
        nodes.append((name.strip() or f"n{number}", _parse_host(host)))
    for name, count in Counter(name for name, _ in nodes).items():
        if count > 1:
            raise ValueError(f"two hosts would be named {name}. Give each as NAME=HOST")
    parse_cluster(",".join(_as_member(name, address) for name, address in nodes))
    taken = {address for _, address in nodes}
    if clash := taken & {_peer_address(address) for address in taken}:
        raise ValueError(f"{clash.pop()} is also the peer port of another node")
    return dict(nodes)


def _peer_address(address: Address) -> Address:
    return Address(address.host, address.port + 1)


def _as_member(name: str, address: Address) -> str:
    return f"{name}={_peer_address(address)}"


def _cluster_line(nodes: Nodes) -> str:
    return f"cluster = {json.dumps([_as_member(*node) for node in nodes.items()])}"


def _is_outdated(out: Path, name: str, nodes: Nodes, tls: bool) -> bool:
    """Whether a node's config lists other members. Raises if it cannot join these at all."""
    path = out / name / CONFIG_NAME
    config = read_toml(path)
    given = config.get("cluster", "")
    try:
        listed = parse_cluster(given if isinstance(given, str) else ",".join(given))
    except (TypeError, ValueError) as error:
        raise CannotRun(f"In {path}, cluster: {error}.") from error
    if listed.get(name) != _peer_address(nodes[name]):
        raise CannotRun(
            f"{path} is for {listed.get(name)}, not {_peer_address(nodes[name])}. Give the hosts "
            f"in their old order or as NAME=HOST. If {name} has moved, delete its folder first."
        )
    if ("tls_cert" in config) != tls:
        raise CannotRun(f"{path} was written {'with' if tls else 'without'} --no-tls. Do the same.")
    return listed != {other: _peer_address(address) for other, address in nodes.items()}


def _plan(
    out: Path,
    nodes: Nodes,
    balancers: Sequence[Address],
    authority: Authority | None,
    common: Mapping[str, str],
) -> dict[Path, str]:
    tls = authority is not None
    files = {
        out / ".gitignore": "*\n",
        out / "secrets.toml": "".join(f"{k} = {json.dumps(v)}\n" for k, v in common.items()),
        out / "monitor.secret": common["monitor_secret"],
    }
    if authority:
        files[out / "ca.crt"], files[out / "ca.key"] = authority.as_pem()
    for name, address in nodes.items():
        if authority:
            chain, key = out / name / "tls.crt", out / name / "tls.key"
            if chain.exists() != key.exists():
                raise CannotRun(f"Only one of {chain} and {key} exists. Delete it for a new pair.")
            hosts = [each.host for each in (address, *balancers)]
            files[chain], files[key] = authority.issue(name, hosts)
        files[out / name / CONFIG_NAME] = _config(name, nodes, common, tls)
    urls = [f"{'https' if tls else 'http'}://{each}" for each in (*balancers, *nodes.values())]
    variables = {
        **{f"AWS_ENDPOINT_URL_{service}": urls[0] for service in ("SQS", "SNS")},
        "QUORUMQ_ENDPOINT": ",".join(urls[len(balancers) :]),
        "AWS_DEFAULT_REGION": common["region"],
        "AWS_ACCESS_KEY_ID": common["access_key_id"],
        "AWS_SECRET_ACCESS_KEY": common["secret_access_key"],
    }
    if balancers:
        variables[ALIASES] = ",".join(urls[: len(balancers)])
    if tls:
        variables["AWS_CA_BUNDLE"] = str(out.resolve() / "ca.crt")
    lines = [f"export {key}={shlex.quote(value)}\n" for key, value in variables.items()]
    return files | {out / "client.env": "".join(lines)}


def _authority_for(out: Path, secrets_from: Path | None) -> Authority:
    """Clients trust the old one, so a restored cluster keeps it if it is still to be found."""
    if any(path.exists() for path in (out / "ca.crt", out / "ca.key", *out.glob("*/tls.crt"))):
        return _authority_in(out)
    if secrets_from is None:
        return Authority.create()
    old = secrets_from.resolve().parent
    for folder in (old, old.parent) if secrets_from.name == CONFIG_NAME else (old,):
        if (folder / "ca.key").exists():
            click.echo(f"Keeping the certificate authority in {folder}, which clients trust.")
            return _authority_in(folder)
    click.echo(
        f"Warning: There is no ca.key beside {secrets_from}, so this makes a new certificate "
        f"authority. No client can connect until it trusts {out / 'ca.crt'}. To keep the old one, "
        f"put its ca.crt and ca.key there, delete {out}, and run this again."
    )
    return Authority.create()


def _authority_in(folder: Path) -> Authority:
    certificate, key = folder / "ca.crt", folder / "ca.key"
    try:
        return Authority.load(certificate.read_bytes(), key.read_bytes())
    except (TypeError, ValueError) as error:
        raise CannotRun(f"Cannot sign with {certificate} and {key}: {error}.") from error


def _config(name: str, nodes: Nodes, common: Mapping[str, str], tls: bool) -> str:
    address = nodes[name]
    if not address.is_loopback:  # a host's public address is often not on any of its interfaces
        address = Address("::" if ":" in address.host else "0.0.0.0", address.port)
    certificate = 'tls_cert = "tls.crt"\ntls_key = "tls.key"\n' if tls else ""
    return f"""\
name = "{name}"
data = "/var/lib/quorumq"
listen = "{address}"
peer_listen = "{_peer_address(address)}"
{_cluster_line(nodes)}
account_id = "{common["account_id"]}"
region = "{common["region"]}"
{certificate}
cluster_secret = {json.dumps(common["cluster_secret"])}
access_key_id = {json.dumps(common["access_key_id"])}
secret_access_key = {json.dumps(common["secret_access_key"])}

# Services get theirs from `quorumq key create`. This one works even while the node rebuilds.
[keys.prometheus]
secret = {json.dumps(common["monitor_secret"])}
monitor = ["*"]
"""


def _write_new(path: Path, text: str) -> bool:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return False
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return True


def _next_steps(
    out: Path, nodes: Nodes, kept: Sequence[str], outdated: Sequence[str], is_for_restore: bool
) -> str:
    new = {name: address for name, address in nodes.items() if name not in kept}
    environment = f". {shlex.quote(str(out.resolve() / 'client.env'))}"
    steps = []
    if outdated:
        edit = f"Put this in the config of {', '.join(outdated)}, here and there, and reload each:"
        steps += [[edit, _cluster_line(nodes), "systemctl reload quorumq    # or send it SIGHUP"]]
    if new:
        copies = [f"{out / name} -> {address.host}" for name, address in new.items()]
        serve = f"quorumq serve --config /etc/quorumq/{CONFIG_NAME}"
        steps += [["Copy what is in each folder to /etc/quorumq on its host:", *copies]]
        if is_for_restore and not kept:
            restore = f"quorumq restore --config /etc/quorumq/{CONFIG_NAME} BACKUP"
            steps += [["On each, as the user that will run the node:", restore]]
        steps += [["Start each, with deploy/quorumq.service or by hand:", serve]]
    if new and kept:
        adds = [f"quorumq member add {shlex.quote(_as_member(*node))}" for node in new.items()]
        steps += [["Add each to the cluster:", environment, *adds]]
        steps += [["If client.env lacks them, delete it and run this command again."]]
    steps += [["Check:", environment, "quorumq status"]]
    if is_for_restore and not kept:
        keys = "Copy any further [keys] tables from the old config, and resume the stored keys:"
        steps += [[keys, "quorumq key resume"]]
    if not kept and not is_for_restore:
        steps += [["Give each service a key:", "quorumq key create shop --send 'orders-*'"]]
    steps += [[f"Keep {out} safe. A backup opens only with the cluster secret in it."]]
    return "".join(f"\n{n}. " + "\n     ".join(step) for n, step in enumerate(steps, 1))

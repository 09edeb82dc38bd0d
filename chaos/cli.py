"""The `quorumq-chaos` command."""

import asyncio
import os
import secrets
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

import click

from quorumq.chaos.judge import history, report
from quorumq.chaos.judge.summary import Summary
from quorumq.chaos.real import disk_faults, sqlite_syncs
from quorumq.chaos.real.faults import FAULTS
from quorumq.chaos.real.periods import BY_NAME, SHORT
from quorumq.chaos.real.probes import Stuck
from quorumq.chaos.real.run import Plan, run_existing_cluster, run_own_cluster
from quorumq.chaos.simulation.run import simulate as simulate_seed
from quorumq.client.cli.options import COMMAND_SETTINGS, Parsed
from quorumq.client.cli.remote import make_endpoint_option
from quorumq.client.errors import QuorumqError
from quorumq.node.config.declarations import FRONTS_MAX

_FOLDER = click.Path(file_okay=False, path_type=Path)


class _CannotJudge(click.ClickException):
    exit_code = 2  # 1 means a violation


def _parse_faults(text: str) -> list[str]:
    """A name also stands for all those that start with it, such as `partition`."""
    kinds: list[str] = []
    if text.strip() == "none":
        return kinds
    for name in filter(None, map(str.strip, text.split(","))):
        if name == "none":
            raise ValueError("none cannot be listed with a fault")
        if not (found := [kind for kind in FAULTS if f"{kind}-".startswith(f"{name}-")]):
            raise ValueError(f"there is no fault {name!r}. The faults are {', '.join(FAULTS)}")
        kinds += found
    if not kinds:
        raise ValueError("it names no fault. To run without any, write none")
    return kinds


@click.group(context_settings=COMMAND_SETTINGS)
def main() -> None:
    """Break a cluster under load, and judge what its clients saw. Exits with 1 on a violation."""


@main.command(epilog=f"Faults: {', '.join(FAULTS)}.")
@click.option("--seconds", default=60, type=click.IntRange(1), help="How long the load goes on.")
@click.option("--nodes", default="3", type=click.Choice(["1", "3", "5"]))
@click.option("--fronts", default=0, type=click.IntRange(0, FRONTS_MAX), help="For each node.")
@click.option("--seed", type=int, help="Picks the faults. Real timing never repeats exactly.")
@click.option(
    "--faults", type=Parsed("A,B", _parse_faults), help="Only these, or none.  [default: all]"
)
@click.option(
    "--periods",
    type=click.Choice(list(BY_NAME)),
    help="Of the nodes' background jobs, such as the scrub.  [default: short]",
)
@click.option("--each-once", is_flag=True, help="Go on past --seconds until each fault has run.")
@click.option(
    "--backlog-mb",
    default=0,
    type=click.IntRange(0),
    help="MiB to keep in a further queue through the faults, and then read back. With small-disk, "
    f"at least {disk_faults.SMALL_DISK_BACKLOG_MB}.",
)
@click.option("--out", type=_FOLDER, help="For the history and the report.  [default: chaos-SEED]")
@make_endpoint_option(help="Drive this cluster instead, while you cause the faults.")
def run(
    seconds: int,
    nodes: str,
    fronts: int,
    seed: int | None,
    faults: list[str] | None,
    periods: str | None,
    each_once: bool,
    backlog_mb: int,
    out: Path | None,
    endpoint: list[str] | None,
) -> None:
    """Start real nodes on loopback, inject faults, heal, drain and judge."""
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    possible = [name for name, kind in FAULTS.items() if nodes != "1" or not kind.needs_peers]
    if endpoint and faults:
        raise click.UsageError("With --endpoint you cause the faults, so leave out --faults.")
    for flag, given in ("--backlog-mb", backlog_mb), ("--fronts", fronts), ("--periods", periods):
        if endpoint and given:
            raise click.UsageError(f"{flag} is for the run's own nodes, so not for --endpoint.")
    if impossible := [name for name in faults or () if name not in possible]:
        raise click.UsageError(f"The fault {impossible[0]} needs more than one node.")
    if not fronts:
        if impossible := [name for name in faults or () if FAULTS[name].needs_fronts]:
            raise click.UsageError(f"The fault {impossible[0]} needs --fronts 1 or more.")
        possible = [name for name in possible if not FAULTS[name].needs_fronts]
    kinds = [] if endpoint or faults == [] else _prepare_for(faults or possible, int(nodes))
    if "small-disk" in kinds:
        backlog_mb = max(backlog_mb, disk_faults.SMALL_DISK_BACKLOG_MB)
    out = _make_folder(out or Path(f"chaos-{seed}"))
    own = f"{nodes} real nodes with --fronts {fronts}" if fronts else f"{nodes} real nodes"
    start = history.Start(f"{', '.join(endpoint) if endpoint else own}, seed {seed}")
    click.echo(start.description)
    if endpoint:
        events = _carry_out(run_existing_cluster(endpoint, seconds, seed, click.echo))
    else:
        chosen = BY_NAME[periods or SHORT.name]
        start.retry_window_s, start.records_faults = chosen.retry_window_s, True
        if kinds and not sqlite_syncs.can_watch():
            click.echo("This Python hides SQLite's syncs, so power loss will spare the checkpoint.")
        # The system's temporary folder may be in memory, so the nodes' data goes under `out`.
        with tempfile.TemporaryDirectory(prefix="nodes-", dir=out) as name:
            folder = Path(name).absolute()
            plan = Plan(int(nodes), seconds, kinds, each_once, seed, backlog_mb, fronts, chosen)
            try:
                events = _carry_out(run_own_cluster(folder, plan, click.echo))
            finally:
                for log in folder.glob("*.log"):
                    shutil.copy(log, out)
    _judge([start, *events], out)


@main.command()
@click.argument("file", metavar="HISTORY", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=_FOLDER, help="Also write the report here.")
def check(file: Path, out: Path | None) -> None:
    """Judge a saved run again."""
    try:
        events = history.read(file / "history.jsonl" if file.is_dir() else file)
    except (history.BadHistory, OSError) as error:
        raise _CannotJudge(str(error)) from error
    _judge(events, out and _make_folder(out))


@main.command()
@click.option("--seeds", nargs=2, type=int, default=(0, 100), help="From A up to, but without, B.")
@click.option("--jobs", type=click.IntRange(1), help="Processes to use.  [default: one a core]")
@click.option("--out", type=_FOLDER, help="For the history and report of the last seed to run.")
def simulate(seeds: tuple[int, int], jobs: int | None, out: Path | None) -> None:
    """Run the product's own code on a simulated clock, network and disk.

    Even seeds have three nodes and odd ones five. A seed always gives the same run.
    """
    if not (chosen := range(*seeds)):
        raise click.UsageError(
            f"B is not included, so for one seed: --seeds {seeds[0]} {seeds[0] + 1}"
        )
    totals: Counter[str] = Counter()
    shown_at = time.monotonic()
    with ProcessPoolExecutor(min(jobs or os.cpu_count() or 1, len(chosen))) as pool:
        try:
            for seed, (failure, figures) in zip(chosen, pool.map(_judge_seed, chosen), strict=True):
                totals.update(figures, seeds=1, failed=bool(failure))
                if failure:
                    replay = f"quorumq-chaos simulate --seeds {seed} {seed + 1} --out DIR"
                    click.echo(f"Seed {seed}:\n{failure}\nReplay: {replay}")
                if time.monotonic() - shown_at > 10:
                    shown_at = time.monotonic()
                    click.echo(f"{totals['seeds']:,} of {len(chosen):,} seeds")
        finally:
            pool.shutdown(cancel_futures=True)
    if out:
        _save(Summary(simulate_seed(chosen[-1])), _make_folder(out))
    click.echo(
        f"{'FAIL' if totals['failed'] else 'PASS'}: {totals['failed']:,} of {len(chosen):,} seeds "
        f"had a violation. {totals['sent']:,} messages acknowledged, {totals['faults']:,} faults."
    )
    raise SystemExit(int(totals["failed"] > 0))


def _prepare_for(kinds: list[str], node_count: int) -> list[str]:
    """Return the faults that this machine allows. Call it early: it may restart the program."""
    results = {name: kind.prepare(node_count) for name, kind in FAULTS.items() if name in kinds}
    obstacles = {name: obstacle for name, obstacle in results.items() if obstacle}
    for name, obstacle in obstacles.items():
        click.echo(f"Leaving out {name}: {obstacle}.")
    if not (allowed := [name for name in kinds if name not in obstacles]):
        raise _CannotJudge("No fault is left to inject.")
    return allowed


def _judge_seed(seed: int) -> tuple[str, dict[str, int]]:
    summary = Summary(simulate_seed(seed))
    figures = {"sent": summary.sent, "faults": len(summary.faults)}
    return summary.text() if summary.violations else "", figures


def _carry_out(running: Coroutine[Any, Any, list[history.Event]]) -> list[history.Event]:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        return asyncio.run(running)
    except (Stuck, QuorumqError) as error:
        raise _CannotJudge(f"The run could not begin. {error}") from error


def _make_folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _CannotJudge(f"Cannot create {path}: {error.strerror}.") from error
    return path


def _save(summary: Summary, out: Path) -> None:
    history.write(out / "history.jsonl", summary.events)
    (out / "report.html").write_text(report.render(summary), encoding="utf-8")
    click.echo(f"Wrote {out / 'history.jsonl'} and {out / 'report.html'}.")


def _judge(events: list[history.Event], out: Path | None) -> NoReturn:
    summary = Summary(events)
    if out:
        _save(summary, out)
    click.echo(summary.text())
    raise SystemExit(int(bool(summary.violations)))

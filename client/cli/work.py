"""`quorumq work`."""

import asyncio
import math
import re
import signal
from typing import Any

import click

from quorumq.client.async_client import Client
from quorumq.client.cli.remote import create_option, endpoint_option, find_queue, queues_argument
from quorumq.client.cores import usable_cores
from quorumq.client.messages import VISIBILITY_S_MAX
from quorumq.client.settings import ClientSettings
from quorumq.client.terminal import escaped, log_to_stderr
from quorumq.client.work.pool import Pool, logger
from quorumq.client.work.priorities import Priorities
from quorumq.client.work.reaper import fork_if_first_process
from quorumq.client.work.scaling import Scaler
from quorumq.client.work.worker import CannotStart, Job


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return seconds


_SECONDS = _Seconds(0, VISIBILITY_S_MAX, min_open=True)


class _RemembersDashes(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["dashes"] = "--" in args  # click drops the dashes as it parses
        return super().parse_args(ctx, args)


@click.command(cls=_RemembersDashes)
@queues_argument
@click.argument("words", nargs=-1, metavar="MODULE:FUNCTION | -- COMMAND...")
@endpoint_option
@create_option
@click.option("--min", "minimum", default=1, type=click.IntRange(0), help="The fewest workers.")
@click.option(
    "--max",
    "maximum",
    type=click.IntRange(1),
    help="The most workers.  [default: two for each usable core, and at least 4]",
)
@click.option(
    "--idle-seconds",
    default=30.0,
    type=_Seconds(0),
    help="How long a worker that is not needed stays.",
)
@click.option(
    "--target-wait-seconds",
    default=5.0,
    type=_SECONDS,
    help="Grow until the backlog would be worked off in this time.",
)
@click.option(
    "--timeout-seconds",
    default=VISIBILITY_S_MAX,
    type=_SECONDS,
    help="Kill and retry a job that runs for longer.",
)
@click.option(
    "--visibility-seconds",
    type=click.IntRange(1, VISIBILITY_S_MAX),
    help="How far ahead messages are kept hidden.  [default: the queue's timeout, and at least 10]",
)
@click.pass_context
def work(
    context: click.Context,
    queues: list[str],
    words: tuple[str, ...],
    settings: ClientSettings,
    create: bool,
    minimum: int,
    maximum: int | None,
    idle_seconds: float,
    target_wait_seconds: float,
    timeout_seconds: float,
    visibility_seconds: int | None,
) -> None:
    """Handle each message in a pool of processes that follows the backlog.

    FUNCTION, sync or async, is imported from the current directory and called with the message.
    COMMAND gets the body on standard input. An exception or a non-zero exit means "try again".

    With several queues, as in high,low, a free worker takes from the first that has a message.
    """
    job = _job(words, context.meta["dashes"])
    maximum = maximum or max(4, 2 * usable_cores(), minimum)
    if minimum > maximum:
        raise click.UsageError(f"--min is {minimum}, which is more than --max, {maximum}.")
    scaler = Scaler(minimum, maximum, target_wait_seconds, idle_seconds)

    async def run() -> None:
        async with Client(settings) as client:
            urls = [await find_queue(settings, name, create) for name in queues]
            sources = [await client.queue(url) for url in urls]
            consumer = (
                Priorities(sources, visibility_seconds)
                if len(sources) > 1
                else sources[0].consumer(visibility_s=visibility_seconds)
            )
            async with consumer:
                await _until_signalled(Pool(sources, consumer, job, scaler, timeout_seconds))

    fork_if_first_process()
    log_to_stderr()
    try:
        asyncio.run(run())
    except CannotStart as error:
        raise click.ClickException(escaped(str(error))) from error
    except asyncio.CancelledError:
        raise click.Abort from None


def _job(words: tuple[str, ...], after_dashes: bool) -> Job:
    if words and after_dashes:
        return Job("command", words)
    if len(words) == 1 and re.fullmatch(r"[\w.]+:[\w.]+", words[0]):
        return Job("function", words)
    raise click.UsageError("Name a function, as in tasks:handle, or put a command after --.")


async def _until_signalled(pool: Pool) -> None:
    loop, running = asyncio.get_running_loop(), asyncio.current_task()
    signalled = False

    def on_signal() -> None:
        nonlocal signalled
        if signalled and running:
            running.cancel()
        else:
            logger.info("Finishing the running jobs. Ctrl-C again kills them.")
            pool.stop()
        signalled = True

    for number in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(number, on_signal)
    await pool.run()

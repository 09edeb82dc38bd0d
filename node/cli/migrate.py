"""`quorumq migrate`."""

import re
import signal
import sys
from collections.abc import Iterator, Sequence

import click

from quorumq.client.cli.options import matching, yes_option
from quorumq.client.cli.remote import confirm_at, endpoint_option
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.definitions import dry_run_option, opened, patterns_argument, say
from quorumq.node.cli.options import NodeCommand
from quorumq.node.moving_in.backlog import Mover
from quorumq.node.moving_in.plan import Plan
from quorumq.node.moving_in.source import Source, SourceQueue, counts_in
from quorumq.node.moving_in.survey import Survey
from quorumq.node.queues.attributes import dead_letter_target
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import Definitions

_LEFT_SHOWN_MAX = 20
_SOURCE = matching(
    "URL",
    re.compile(r"https?://[^/@\s]+(?!.*/[0-9]{12}/)(/\S*)?"),
    "an endpoint, such as https://sqs.eu-west-1.amazonaws.com, with no queue in its path",
)


@click.command(cls=NodeCommand)
@patterns_argument
@click.option("--from", "url", required=True, type=_SOURCE, help="The endpoint of any SQS.")
@click.option("--from-profile", help="The source's AWS profile.  [default: as the AWS CLI would]")
@click.option("--from-region", help="[default: that in --from, or else the profile's]")
@endpoint_option
@click.option("--messages", is_flag=True, help="Also move the messages, deleting them there.")
@click.option("--only-messages", is_flag=True, help="Move the messages, and change no settings.")
@click.option("--follow", is_flag=True, help="Go on moving messages until Ctrl-C.")
@dry_run_option
@yes_option
def migrate(
    patterns: tuple[str, ...],
    url: str,
    from_profile: str | None,
    from_region: str | None,
    endpoint: list[str],
    messages: bool,
    only_messages: bool,
    follow: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Copy queues and topics from another SQS and SNS. It can be stopped and run again.

    A PATTERN is the name of a queue or topic, with * for any characters. With none, all come.
    A topic brings the queues that are subscribed to it.
    """
    messages |= only_messages
    if follow and not messages:
        raise click.UsageError("--follow moves messages, so it needs --messages.")
    source = Source(url, from_profile, from_region)
    with opened(endpoint) as cluster:
        survey = Survey(source, cluster, patterns)
        plan = Plan(cluster, Definitions([], [], []) if only_messages else survey.definitions)
        names = {queue.name for queue in survey.chosen_queues} if only_messages else set()
        if missing := names - cluster.read(names).keys():
            raise CannotRun(
                f"The cluster has no queue {', '.join(sorted(missing))}. Copy it first, or choose "
                "the others by patterns."
            )
        mover = Mover(source, cluster, survey.chosen_queues if messages else (), survey.queues)
        warnings = [f"Warning: {each}" for each in (*survey.notes, *plan.dangers())]
        say([*plan.in_words(), *_moves_in_words(mover.in_order, survey.queues), *warnings])
        if dry_run or not (plan or messages):
            return
        if not yes:
            confirm_at(endpoint, f"Bring all this in from {url}?")
        say(plan.carry_out())
        if messages:
            _move(mover, follow)


def _moves_in_words(
    queues: Sequence[SourceQueue], definitions: dict[str, CreateQueue]
) -> Iterator[str]:
    if queues:
        yield "Move these messages, in this order, and delete them at the source:"
    for queue in queues:
        visible, in_flight, delayed = counts_in(queue.attributes)
        yield f"  {queue.name}: {visible:,} visible, {in_flight:,} in flight, {delayed:,} delayed"
        target, count = dead_letter_target(definitions[queue.name].attributes)
        if target:
            yield (
                f"    Each receive of ours counts toward its limit of {count}, so an interruption "
                f"could send a message to the source's dead-letter queue, {target}."
            )
    if queues:
        yield "A moved message gets a new id and send time, no receives, and no source queue."


def _move(mover: Mover, follow: bool) -> None:
    def stop(number: int, _: object) -> None:
        mover.stopping.set()
        # The next one does not wait, and loses nothing either.
        signal.signal(number, signal.SIG_DFL)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    total = sum(counts_in(queue.attributes).visible for queue in mover.in_order)
    if follow:
        click.echo("Moving messages until Ctrl-C.", err=True)
    with click.progressbar(
        length=total, show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:

        def advance(count: int) -> None:
            bar.length = max(total, mover.moved)
            bar.update(count)

        try:
            remaining = mover.run(follow, advance)
        finally:
            click.echo(f"{chr(10) * sys.stderr.isatty()}Messages moved: {mover.moved:,}")
    say(
        f"Still at the source in {name}: {visible:,} visible, {in_flight:,} in flight, "
        f"{delayed:,} delayed"
        for name, (visible, in_flight, delayed) in remaining.items()
    )
    click.echo("Run it again for those, or add --follow." if remaining else "The source is empty.")
    if mover.left:
        shown = list(mover.left.items())[:_LEFT_SHOWN_MAX]
        say(f"{name}: Message {message_id} cannot come. {why}" for (name, message_id), why in shown)
        raise CannotRun(
            f"Messages that stay at the source: {len(mover.left):,}. On a FIFO queue, so does the "
            "rest of their group."
        )
    if mover.stopping.is_set() and not follow:
        raise click.Abort

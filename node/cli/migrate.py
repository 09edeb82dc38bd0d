"""`quorumq migrate`."""

import re
import signal
import sys
from collections.abc import Iterator, Sequence

import click

from quorumq.client.cli.options import matching as matching_text
from quorumq.client.cli.remote import confirm_at, endpoint_option
from quorumq.cluster.errors import CannotRun
from quorumq.node.cli.definitions import (
    dry_run_option,
    matching,
    opened,
    patterns_argument,
    say,
    yes_option,
)
from quorumq.node.cli.options import NodeCommand
from quorumq.node.front.sqs.names import QUEUE_NAME
from quorumq.node.moving_in.backlog import Mover
from quorumq.node.moving_in.destination import Destination, for_each
from quorumq.node.moving_in.plan import Plan
from quorumq.node.moving_in.source import Source, SourceQueue, counts_in
from quorumq.node.moving_in.translation import translate
from quorumq.node.queues.attributes import dead_letter_target
from quorumq.node.queues.commands import CreateQueue
from quorumq.node.queues.differences import Declared

_LEFT_SHOWN_MAX = 20
_SOURCE = matching_text(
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
    follow: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Copy queues from another SQS to --endpoint. It can be stopped and run again.

    A PATTERN is a queue's name, with * for any characters. With none, all queues come.
    """
    if follow and not messages:
        raise click.UsageError("--follow moves messages, so it needs --messages.")
    source = Source(url, from_profile, from_region)
    with opened(endpoint) as cluster:
        chosen, definitions, notes = _survey(source, cluster, patterns)
        plan = Plan(cluster, list(map(Declared, definitions.values())))
        mover = Mover(source, cluster, chosen if messages else (), definitions)
        warnings = [f"Warning: {each}" for each in (*notes, *plan.dangers())]
        say([*plan.in_words(), *_moves_in_words(mover.in_order, definitions), *warnings])
        if dry_run or not (plan or messages):
            return
        if not yes:
            confirm_at(endpoint, f"Bring all this in from {url}?")
        plan.carry_out()
        click.echo(f"Queues created or changed: {len(plan):,}")
        if messages:
            _move(mover, follow)


def _survey(
    source: Source, cluster: Destination, patterns: Sequence[str]
) -> tuple[list[SourceQueue], dict[str, CreateQueue], list[str]]:
    """The queues that were asked for, the definitions that they need, and what cannot come."""
    if not (urls := source.queue_urls()):
        raise CannotRun(f"{source.url} lists no queue. Check its region and account.")
    names = matching(urls, patterns)
    notes = [f"{n}: It is left out, as SQS allows no such name." for n in names if not _is_fit(n)]
    due = chosen = for_each(source.describe, [urls[name] for name in names if _is_fit(name)])
    arns = {(queue.attributes.get("QueueArn"), cluster.account.arn(queue.name)) for queue in chosen}
    if any(theirs == ours for theirs, ours in arns) and source.cluster_id() == cluster.cluster_id:
        raise CannotRun("--from and --endpoint are the same cluster.")
    definitions = {}
    while due:
        for queue in due:
            definition, its_notes = translate(queue, cluster.account)
            target, _ = dead_letter_target(definition.attributes)
            if target and target not in urls:
                del definition.attributes["RedrivePolicy"]
                its_notes.append(f"Its link is left out, as the source has no queue {target}.")
            definitions[queue.name] = definition
            notes += [f"{queue.name}: {note}" for note in its_notes]
        targets = {dead_letter_target(each.attributes)[0] for each in definitions.values()}
        more = sorted(targets - {"", *definitions})
        notes += [
            f"{name}: It comes as a dead-letter queue, but its messages stay." for name in more
        ]
        due = for_each(source.describe, map(urls.__getitem__, more))
    if not cluster.enforces_policies and any(
        d.attributes.get("Policy") for d in definitions.values()
    ):
        notes.append("This cluster has no access keys, so it stores policies but enforces none.")
    return chosen, definitions, notes


def _is_fit(name: str) -> bool:
    return bool(QUEUE_NAME.fullmatch(name))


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
        signal.signal(
            number, signal.SIG_DFL
        )  # the next one does not wait, and loses nothing either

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

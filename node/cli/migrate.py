"""`quorumq migrate`."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence

import click

from quorumq.client.cli.options import any_text, matching, yes_option
from quorumq.client.cli.remote import confirm_at, endpoint_option
from quorumq.client.messages import Counts
from quorumq.client.settings import ClientSettings
from quorumq.cluster import open_files
from quorumq.node.cli.definitions import dry_run_option, opened, patterns_argument, say
from quorumq.node.cli.migration_progress import Progress, in_words
from quorumq.node.cli.options import NodeCommand
from quorumq.node.definitions.applying.destination import Destination, for_each
from quorumq.node.definitions.applying.plan import Plan
from quorumq.node.definitions.model import queues_of
from quorumq.node.moving_in.admission import Admission, NotAdmitted
from quorumq.node.moving_in.denials import STOPS_NO_KEY, UNREADABLE, Callers, at_the_source
from quorumq.node.moving_in.environment import keep_from_the_source
from quorumq.node.moving_in.mover import Mover
from quorumq.node.moving_in.queue_mover import Migration
from quorumq.node.moving_in.source import Source, SourceError, SourceQueue
from quorumq.node.moving_in.survey import Survey
from quorumq.node.moving_in.translation import link_of

_SOURCE = matching(
    "URL",
    re.compile(r"https?://[^/@\s]+(?!.*/[0-9]{12}/)(/\S*)?"),
    "an endpoint, such as https://sqs.eu-west-1.amazonaws.com, with no queue in its path",
)


@click.command(cls=NodeCommand)
@patterns_argument
@click.option("--from", "url", required=True, type=_SOURCE, help="The endpoint of any SQS.")
@click.option(
    "--from-profile",
    type=any_text("NAME"),
    help="The source's AWS profile.  [default: as the AWS CLI would]",
)
@click.option(
    "--from-region",
    type=any_text("REGION"),
    help="[default: that in --from, or else the profile's]",
)
@endpoint_option
@click.option("--no-topics", is_flag=True, help="Leave SNS alone, and copy only queues.")
@click.option("--messages", is_flag=True, help="Also move the messages, deleting them there.")
@click.option("--only-messages", is_flag=True, help="Move the messages, and change no settings.")
@click.option("--follow", is_flag=True, help="Go on moving messages until Ctrl-C.")
@click.option(
    "--counter-lag",
    metavar="SECONDS",
    default=60,
    type=click.IntRange(0, 3600),
    help="How long the source's counters must read zero for it to be empty. An emulator needs 0.",
)
@dry_run_option
@yes_option
def migrate(
    patterns: tuple[str, ...],
    url: str,
    from_profile: str | None,
    from_region: str | None,
    settings: ClientSettings,
    no_topics: bool,
    messages: bool,
    only_messages: bool,
    follow: bool,
    counter_lag: int,
    dry_run: bool,
    yes: bool,
) -> None:
    """Copy queues and topics from another SQS and SNS. It can be stopped and run again.

    A PATTERN is the name of a queue or topic, with * for any characters. With none, all come.
    A topic brings the queues that are subscribed to it.
    """
    messages |= only_messages
    if follow and not messages:
        raise click.UsageError(
            "--follow moves messages, so it needs --only-messages or --messages."
        )
    with opened(settings) as cluster:
        key_id = settings.login.credentials.key_id if cluster.enforces_policies else None
        keep_from_the_source(url, bool(from_profile), cluster.client.endpoints, key_id)
        source = Source(url, from_profile, from_region)
        survey = Survey(source, cluster, patterns, only_messages, no_topics)
        plan, admission = Plan(cluster, survey.definitions), Admission(cluster)
        to_empty = survey.chosen_queues if messages else []
        warnings = [*survey.notes, *plan.dangers(), *_on_policies(cluster, survey)]
        if only_messages:
            warnings += _obstacles(source, admission, to_empty)
        say([*plan.in_words(), *_moves_in_words(to_empty)])
        say(each for each in warnings if each.endswith(STOPS_NO_KEY))
        say(f"Warning: {each}" for each in sorted(warnings) if not each.endswith(STOPS_NO_KEY))
        if dry_run or not (plan or to_empty):
            return
        if not yes:
            confirm_at(settings.endpoints, f"Bring all this in from {url}?")
        say(plan.carry_out())
        if to_empty:
            _move(Migration(source, admission, counter_lag), survey, follow)


def _on_policies(cluster: Destination, survey: Survey) -> Iterator[str]:
    wanted, callers = survey.definitions, Callers(cluster)
    topics_by_queue: defaultdict[str, list[str]] = defaultdict(list)
    for subscription in wanted.subscriptions:
        for name in queues_of([subscription]):
            topics_by_queue[name].append(subscription.topic)
    for definition in wanted.queues:
        name = definition.name
        yield from (
            f"{name}: {each}" for each in callers.effects(definition, topics_by_queue[name])
        )
        if not callers.can_read(name, definition.attributes.get("Policy", "")):
            yield f"{name}: {UNREADABLE}"
    for topic in wanted.topics:
        yield from (f"{topic.title}: {each}" for each in callers.effects(topic))
    for queue in survey.chosen_queues:
        policy = queue.attributes.get("Policy", "")
        yield from (f"{queue.name}: {each}" for each in at_the_source(policy))


def _obstacles(
    source: Source, admission: Admission, queues: Sequence[SourceQueue]
) -> Iterator[str]:
    def obstacle(queue: SourceQueue) -> str | None:
        try:
            admission.first_terms(queue.name)
            source.check_deleting(queue)
        except (NotAdmitted, SourceError) as error:
            return f"{queue.name}: {error}"
        return None

    return filter(None, for_each(obstacle, queues))


def _moves_in_words(queues: Sequence[SourceQueue]) -> Iterator[str]:
    if not queues:
        return
    yield "Move these messages, and delete them at the source:"
    for queue in queues:
        yield f"  {queue.name}: {in_words(Counts.of(queue.attributes))}"
        if link := link_of(queue):
            yield (
                f"    Each receive of ours counts toward its limit of {link.max_receives}, so an "
                "interruption could send a message to the source's dead-letter queue, "
                f"{link.queue}."
            )
    yield "A moved message gets a new id and send time, no receives, and no source queue."


def _move(migration: Migration, survey: Survey, follow: bool) -> None:
    def stop(number: int, _: object) -> None:
        mover.is_interrupted = True
        # The next one does not wait, and loses nothing either.
        signal.signal(number, signal.SIG_DFL)

    open_files.raise_limit()  # each queue has a connection
    mover = Mover(migration, survey.chosen_queues)
    progress = Progress(migration, mover.queues, survey.chooses_all)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    if follow:
        click.echo("Moving messages until Ctrl-C.", err=True)
    elif lag_s := migration.counter_lag_s:
        click.echo(f"Moving messages. It takes {lag_s} s more to be sure of the end.", err=True)
    try:
        mover.run(follow, progress.show)
    finally:
        progress.show_totals()
    progress.conclude()
    if mover.is_interrupted and not follow:
        raise click.Abort

"""`quorumq topic`."""

import json
from typing import Any, get_args

import click

from quorumq.client import dead_letters
from quorumq.client.blocking import BlockingClient, BlockingTopic
from quorumq.client.cli.dangers import confirm_dangers
from quorumq.client.cli.options import (
    any_text,
    attributes_argument,
    tag_changes,
    tag_option,
    untag_option,
    yes_option,
)
from quorumq.client.cli.publish import publish
from quorumq.client.cli.remote import (
    confirm_at,
    json_option,
    queue_argument,
    queue_name_in,
    require_account,
    topic_argument,
    with_client,
)
from quorumq.client.dead_letters import LINK, DeadLetterLink
from quorumq.client.terminal import settings_rows, table
from quorumq.client.topics import TOPICS, Scope, Subscription, tag_list

_SUBSCRIPTION_COLUMNS = ("QUEUE", "DELIVERY", "DEAD LETTERS", "FILTER")

_Pairs = tuple[tuple[str, str], ...]


@click.group(commands=[publish])
def topic() -> None:
    """Manage topics and their subscriptions, and publish to them."""


@topic.command("list")
@click.argument("search", default="")
@with_client
@json_option
def list_topics(client: BlockingClient, search: str, as_json: bool) -> None:
    """List the topics that have SEARCH in their name."""
    names = [name for name in client.list_topics() if search.lower() in name.lower()]
    if as_json:
        click.echo(json.dumps([{"Name": name} for name in names], indent=2))
    elif names:
        click.echo("\n".join(names))
    else:
        click.echo("No topics. Make one with `quorumq topic create NAME`.", err=True)


@topic.command()
@topic_argument
@attributes_argument
@tag_option
@with_client
@json_option
def create(
    client: BlockingClient, name: str, attributes: _Pairs, tags: _Pairs, as_json: bool
) -> None:
    """Create a topic; a FIFO one if NAME ends in .fifo. For example:

    quorumq topic create orders.fifo ContentBasedDeduplication=true
    """
    given = ({"FifoTopic": "true"} if name.endswith(".fifo") else {}) | dict(attributes)
    created = client.call(
        f"{TOPICS}CreateTopic", Name=name, Attributes=given, Tags=tag_list(dict(tags))
    )
    click.echo(json.dumps(created) if as_json else created["TopicArn"])


@topic.command()
@topic_argument
@with_client
@json_option
def show(client: BlockingClient, name: str, as_json: bool) -> None:
    """Show a topic's attributes, tags and subscriptions."""
    _show(client.topic(name), as_json)


@topic.command("set")
@topic_argument
@attributes_argument
@click.option(
    "--subscription", type=any_text("QUEUE"), help="Set the attributes of this subscription."
)
@click.option("--dead-letter-queue", metavar="NAME", help="For the subscription, or '' for none.")
@tag_option
@untag_option
@yes_option
@with_client
@json_option
def set_topic(
    client: BlockingClient,
    name: str,
    attributes: _Pairs,
    subscription: str | None,
    dead_letter_queue: str | None,
    tags: _Pairs,
    untag: tuple[str, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Change a topic's attributes or tags, or the attributes of a subscription: all, or none.

    It asks before a Deny or a filter goes.
    """
    if subscription and (tags or untag):
        raise click.UsageError("A subscription has no tags.")
    if dead_letter_queue is not None and not subscription:
        raise click.UsageError("--dead-letter-queue needs --subscription.")
    if not (attributes or tags or untag) and dead_letter_queue is None:
        example = "RawMessageDelivery=true" if subscription else "DisplayName=Orders"
        raise click.ClickException(f"Say what to change, such as {example}.")
    found = client.topic(name)
    settings, changes = dict(attributes), tag_changes(tags, untag)
    if subscription:
        arn_prefix = found.arn.replace(":sns:", ":sqs:", 1).removesuffix(found.name)
        if dead_letter_queue:
            settings[LINK] = DeadLetterLink(client.queue(dead_letter_queue).arn()).as_text()
        elif dead_letter_queue is not None:
            settings[LINK] = ""
        queue_arn = arn_prefix + _subscription_of(found, subscription).queue
        address = {"TopicArn": found.arn, "Endpoint": queue_arn}
        if not yes:
            confirm_dangers(client, f"{TOPICS}PreviewSubscription", **address, Attributes=settings)
        client.call(f"{TOPICS}SaveSubscription", **address, Attributes=settings)
    else:
        if settings and not yes:
            confirm_dangers(client, f"{TOPICS}PreviewTopic", Name=found.name, Attributes=settings)
        client.call(f"{TOPICS}SaveTopic", Name=found.name, Attributes=settings, Tags=changes)
    _show(found, as_json)


@topic.command()
@topic_argument
@yes_option
@with_client
@json_option
def delete(client: BlockingClient, name: str, yes: bool, as_json: bool) -> None:
    """Delete a topic, with its subscriptions. Their queues stay."""
    found = client.topic(name)
    if not yes:
        count = int(found.attributes()["SubscriptionsConfirmed"])
        confirm_at(client.endpoints, f"Delete {found.name}, and its {count:,} subscriptions?")
    found.delete()
    click.echo(json.dumps({"TopicArn": found.arn}) if as_json else f"Deleted {found.name}.")


@topic.command()
@topic_argument
@queue_argument
@click.option("--raw", is_flag=True, help="Deliver the message itself, without SNS's envelope.")
@click.option(
    "--filter", type=any_text("JSON"), help="Deliver only what this filter policy matches."
)
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope)),
    default="MessageAttributes",
    help="What the filter looks at.",
)
@click.option("--dead-letter-queue", metavar="NAME", help="It gets the copies that QUEUE cannot.")
@yes_option
@with_client
@json_option
def subscribe(
    client: BlockingClient,
    name: str,
    queue: str,
    dead_letter_queue: str | None,
    yes: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Give an existing QUEUE a copy of what is published to the topic from now on.

    It asks if QUEUE would refuse some copies. To change a subscription that exists, use
    `topic set --subscription`.
    """
    target = client.queue(dead_letter_queue) if dead_letter_queue else None
    found, subscriber = client.topic(name), client.queue(queue)
    if not yes:
        link = {LINK: DeadLetterLink(target.arn()).as_text()} if target else {}
        address = {"TopicArn": found.arn, "Endpoint": subscriber.arn()}
        confirm_dangers(client, f"{TOPICS}PreviewSubscription", **address, Attributes=link)
    arn = found.subscribe(subscriber, dead_letter_queue=target, **options)
    click.echo(json.dumps({"SubscriptionArn": arn}) if as_json else arn)


@topic.command()
@topic_argument
@queue_argument
@yes_option
@with_client
@json_option
def unsubscribe(client: BlockingClient, name: str, queue: str, yes: bool, as_json: bool) -> None:
    """End the subscription of QUEUE. The queue keeps its messages."""
    found = client.topic(name)
    arn, queue, _ = _subscription_of(found, queue)
    if not yes:
        question = f"Unsubscribe {queue}, so that it misses what is published to {found.name}?"
        confirm_at(client.endpoints, question)
    client.call(f"{TOPICS}Unsubscribe", SubscriptionArn=arn)
    click.echo(json.dumps({"SubscriptionArn": arn}) if as_json else f"Unsubscribed {queue}.")


def _subscription_of(found: BlockingTopic, queue: str) -> Subscription:
    require_account(queue, found.arn.split(":")[4])
    for each in found.subscriptions():
        if each.queue == queue_name_in(queue):
            return each
    raise click.ClickException(f"No queue named {queue!r} is subscribed to {found.name}.")


def _show(found: BlockingTopic, as_json: bool) -> None:
    attributes, tags, subscriptions = found.attributes(), found.tags(), found.subscriptions()
    if as_json:
        shown = {"TopicArn": found.arn, "Attributes": attributes, "Tags": tags}
        listed = [each.attributes for each in subscriptions]
        click.echo(json.dumps(shown | {"Subscriptions": listed}, indent=2))
        return
    click.echo(table(("TopicArn", attributes.pop("TopicArn")), settings_rows(attributes, tags)))
    if subscriptions:
        click.echo(f"\n{table(_SUBSCRIPTION_COLUMNS, map(_row, subscriptions))}")


def _row(subscription: Subscription) -> tuple[str, ...]:
    attributes = subscription.attributes
    delivery = "raw" if attributes["RawMessageDelivery"] == "true" else "envelope"
    policy = attributes.get("FilterPolicy")
    chosen = f"{attributes['FilterPolicyScope']} {policy}" if policy else "-"
    return subscription.queue, delivery, dead_letters.dead_letter_queue(attributes) or "-", chosen

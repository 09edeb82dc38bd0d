"""The SQS and SNS that a migration reads from. botocore finds credentials, signs and retries."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import botocore.session
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import URLLib3Session
from botocore.parsers import ResponseParserError

from quorumq.client.endpoints import CLUSTER_HEADER
from quorumq.client.messages import COUNT_NAMES, Counts
from quorumq.cluster.errors import CannotRun
from quorumq.node.moving_in.destination import CALLS_AT_ONCE

_AWS_HOST = re.compile(
    r"(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)"
)
# Beside a profile, the variables for these are the destination's: `client.env` sets them.
_ONLY_FROM_FILES = {name: (name, None, None, None) for name in ("region", "ca_bundle")}
_ABOUT_CREDENTIALS = re.compile("Token|Signature|UnrecognizedClient|AccessDenied")


class SourceQueue(NamedTuple):
    name: str
    url: str
    attributes: dict[str, str]
    tags: dict[str, str]


class SourceTopic(NamedTuple):
    name: str
    arn: str
    attributes: dict[str, str]
    tags: dict[str, str]
    subscriptions: list[dict[str, str]]  # as they are listed, without their attributes


def sns_url(sqs_url: str) -> str:
    """AWS gives each service a host of its own. Other servers have one for both."""
    host = urlsplit(sqs_url).hostname or ""
    if not (on_aws := _AWS_HOST.search(host)):
        return sqs_url
    return f"https://sns.{on_aws[1]}.amazonaws.com" + ".cn" * host.endswith(".cn")


class Source:
    def __init__(self, url: str, profile: str | None, region: str | None) -> None:
        self.url, self._profile = url.rstrip("/"), profile
        on_aws = _AWS_HOST.search(urlsplit(url).hostname or "")
        with self._errors("open"):
            session = botocore.session.Session(
                _ONLY_FROM_FILES if profile else None, profile=profile
            )
            if not (on_aws or profile or session.get_credentials()):
                session.set_credentials("anonymous", "anonymous")  # an emulator takes any
            region = region or (on_aws and on_aws[1]) or session.get_config_variable("region")
            self._authority = session.get_config_variable("ca_bundle") or True
            config = Config(max_pool_connections=CALLS_AT_ONCE, retries={"mode": "standard"})
            self._sns_url = sns_url(self.url)
            self._sqs, self._sns = (
                session.create_client(name, region or "us-east-1", endpoint_url=at, config=config)
                for name, at in (("sqs", self.url), ("sns", self._sns_url))
            )

    def call(self, method: str, queue: SourceQueue, **parameters: object) -> Any:
        with self._errors(f"use {queue.name} at"):
            return getattr(self._sqs, method)(QueueUrl=queue.url, **parameters)

    def queue_urls(self) -> dict[str, str]:
        """By name. Without a page size, SQS would stop at 1,000 and not say so."""
        with self._errors("list the queues of"):
            pages = self._sqs.get_paginator("list_queues").paginate(
                PaginationConfig={"PageSize": 1000}
            )
            urls = [url for page in pages for url in page.get("QueueUrls", ())]
        return {url.rpartition("/")[2]: url for url in urls}

    def describe(self, url: str) -> SourceQueue:
        queue = SourceQueue(url.rpartition("/")[2], url, {}, {})
        return queue._replace(
            attributes=self.call("get_queue_attributes", queue, AttributeNames=["All"])[
                "Attributes"
            ],
            tags=self.call("list_queue_tags", queue).get("Tags", {}),
        )

    def counts(self, queue: SourceQueue) -> Counts:
        answer = self.call("get_queue_attributes", queue, AttributeNames=COUNT_NAMES)
        return counts_in(answer["Attributes"])

    def topic_arns(self) -> dict[str, str]:
        """By name."""
        with self._errors("list the topics of", self._sns_url):
            try:
                arns = [each["TopicArn"] for each in self._pages("list_topics", "Topics")]
            except (ResponseParserError, KeyError):
                raise ValueError("It does not answer as SNS would") from None
        return {arn.rpartition(":")[2]: arn for arn in arns}

    def describe_topic(self, arn: str) -> SourceTopic:
        name = arn.rpartition(":")[2]
        with self._errors(f"read the topic {name} at", self._sns_url):
            attributes = self._sns.get_topic_attributes(TopicArn=arn)["Attributes"]
            tags = self._sns.list_tags_for_resource(ResourceArn=arn).get("Tags", ())
            listed = self._pages("list_subscriptions_by_topic", "Subscriptions", TopicArn=arn)
        return SourceTopic(name, arn, attributes, {t["Key"]: t["Value"] for t in tags}, listed)

    def subscription_attributes(self, arn: str) -> dict[str, str]:
        with self._errors(f"read the subscription {arn} at", self._sns_url):
            return dict(self._sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"])

    def cluster_id(self) -> str | None:
        """If the source is a quorumq."""
        with self._errors("reach"):
            request = AWSRequest("GET", f"{self.url}/healthz").prepare()
            found = URLLib3Session(self._authority).send(request).headers.get(CLUSTER_HEADER)
        return str(found) if found else None

    def _pages(self, method: str, member: str, **parameters: str) -> list[dict[str, str]]:
        pages = self._sns.get_paginator(method).paginate(**parameters)
        return [item for page in pages for item in page.get(member, ())]

    @contextlib.contextmanager
    def _errors(self, verb: str, url: str | None = None) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            is_about_credentials = "Credential" in type(error).__name__ or (
                isinstance(error, ClientError) and _ABOUT_CREDENTIALS.search(str(error))
            )
            hint = " Give the source's own credentials with --from-profile."
            hint *= bool(is_about_credentials and not self._profile)
            reason = str(error).rstrip(".")
            raise CannotRun(f"Cannot {verb} {url or self.url}: {reason}.{hint}") from error


def counts_in(attributes: dict[str, str]) -> Counts:
    return Counts(*(int(attributes.get(name, 0)) for name in COUNT_NAMES))

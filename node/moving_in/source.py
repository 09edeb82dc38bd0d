"""The SQS and SNS that a migration reads from. botocore finds credentials, signs and retries."""

import contextlib
import re
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import botocore.session
from botocore import exceptions
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.httpsession import URLLib3Session
from botocore.parsers import ResponseParserError
from botocore.utils import get_environ_proxies

from quorumq.client.endpoints import CLUSTER_HEADER
from quorumq.cluster.errors import CannotRun
from quorumq.node.definitions.applying.destination import CALLS_AT_ONCE

CONNECTIONS_MAX = 1000
READ_TRIES = 10  # a second apart, each with botocore's own retries

_AWS_HOST = re.compile(
    r"(?:^|\.)sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)"
)
_ABOUT_CREDENTIALS = re.compile("Token|Signature|UnrecognizedClient|AccessDenied")
_GONE = re.compile("NonExistentQueue|QueueDoesNotExist|^NotFound|^ResourceNotFound")
# It lets the last three through when it finds or renews credentials.
_OF_BOTOCORE = (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError)
_NOT_IMPLEMENTED = 501  # as LocalStack answers for a service that is turned off
# AWS limits the rate of each action on its own, and botocore adapts that of a whole client.
_READS = {
    "sqs": ("list_queues", "get_queue_attributes", "list_queue_tags"),
    "sns": (
        "list_topics",
        "get_topic_attributes",
        "list_tags_for_resource",
        "list_subscriptions_by_topic",
        "get_subscription_attributes",
    ),
}
_FOR_READS = Config(
    max_pool_connections=CALLS_AT_ONCE, retries={"mode": "adaptive", "total_max_attempts": 5}
)
# Not adaptive, since one queue's throttling would then slow all the others.
_FOR_MESSAGES = Config(
    max_pool_connections=CONNECTIONS_MAX,
    retries={"mode": "standard"},
    connect_timeout=5,
    read_timeout=10,
)


class Trouble(Enum):
    PASSING = auto()  # throttling, a server's error, or no connection
    GONE = auto()  # the queue, topic or subscription has been deleted
    LASTING = auto()


class SourceError(CannotRun):
    def __init__(self, doing: str, reason: str, cause: Trouble) -> None:
        super().__init__(f"Cannot {doing}: {reason}")
        self.reason, self.cause = reason, cause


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
    domain = "amazonaws.com.cn" if host.endswith(".cn") else "amazonaws.com"
    return f"https://sns.{on_aws[1]}.{domain}"


class Source:
    def __init__(self, url: str, profile: str | None, region: str | None) -> None:
        self.url, self._profile = url.rstrip("/"), profile
        urls = {"sqs": self.url, "sns": sns_url(self.url)}
        self._on_aws = on_aws = _AWS_HOST.search(urlsplit(url).hostname or "")
        self._has_answered, self._clock_ahead_s = False, 0.0
        with self._errors(f"open {self.url}"):
            session = botocore.session.Session(profile=profile)
            session.register("before-parse", _drop_foreign_error_page)
            if not (on_aws or profile or session.get_credentials()):
                session.set_credentials("anonymous", "anonymous")  # an emulator takes any
            region = region or (on_aws and on_aws[1]) or session.get_config_variable("region")
            self._authority = session.get_config_variable("ca_bundle") or True

            def client(service: str, config: Config) -> Any:
                return session.create_client(
                    service, region or "us-east-1", endpoint_url=urls[service], config=config
                )

            self._messages = client("sqs", _FOR_MESSAGES)
            self._readers = {
                method: client(service, _FOR_READS)
                for service, methods in _READS.items()
                for method in methods
            }

    def now_ms(self) -> int:
        """By its own clock, which dates its messages. It may be a second late, but not early."""
        return int((time.time() + self._clock_ahead_s) * 1000)

    def call(self, method: str, queue: SourceQueue, **parameters: object) -> Any:
        with self._errors(f"use {queue.name} at {self.url}"):
            return getattr(self._messages, method)(QueueUrl=queue.url, **parameters)

    def attributes(self, queue: SourceQueue) -> dict[str, str]:
        """It asks for all, since only another quorumq knows the names of its controls."""
        return dict(self.call("get_queue_attributes", queue, AttributeNames=["All"])["Attributes"])

    def check_deleting(self, queue: SourceQueue) -> None:
        """Raises if the source forbids it. Each run would otherwise copy a message again."""
        entry = {"Id": "probe", "ReceiptHandle": "none"}
        try:
            self.call("delete_message_batch", queue, Entries=[entry])
        except SourceError as error:
            if "AccessDenied" in error.reason:  # any other answer is about the handle
                raise

    def still_lists(self, queue: SourceQueue) -> bool:
        """AWS also says that a queue does not exist to some who lack access to it."""
        with self._errors(f"list the queues at {self.url}"):
            urls = self._messages.list_queues(QueueNamePrefix=queue.name).get("QueueUrls", ())
        return any(url.rpartition("/")[2] == queue.name for url in urls)

    def queue_urls(self) -> dict[str, str]:
        """By name. Without a page size, SQS would stop at 1,000 and not say so."""
        pages = list(self._pages("list the queues", "list_queues", MaxResults=1000))
        if date := parsedate_tz(pages[-1]["ResponseMetadata"]["HTTPHeaders"].get("date", "")):
            self._clock_ahead_s = mktime_tz(date) + 1 - time.time()
        urls = [url for page in pages for url in page.get("QueueUrls", ())]
        return {url.rpartition("/")[2]: url for url in urls}

    def describe(self, url: str, with_tags: bool) -> SourceQueue:
        name = url.rpartition("/")[2]
        doing = f"read the queue {name}"
        found = self._read(doing, "get_queue_attributes", QueueUrl=url, AttributeNames=["All"])
        tagged = self._read(doing, "list_queue_tags", QueueUrl=url) if with_tags else {}
        return SourceQueue(name, url, found.get("Attributes", {}), tagged.get("Tags", {}))

    def topic_arns(self) -> Iterator[str]:
        for page in self._pages("list the topics", "list_topics"):
            yield from (each["TopicArn"] for each in page.get("Topics", ()))

    def describe_topic(self, arn: str) -> SourceTopic:
        name = arn.rpartition(":")[2]
        doing = f"read the topic {name}"
        attributes = self._read(doing, "get_topic_attributes", TopicArn=arn)["Attributes"]
        tags = self._read(doing, "list_tags_for_resource", ResourceArn=arn).get("Tags", ())
        pages = self._pages(doing, "list_subscriptions_by_topic", TopicArn=arn)
        listed = [each for page in pages for each in page.get("Subscriptions", ())]
        return SourceTopic(name, arn, attributes, {t["Key"]: t["Value"] for t in tags}, listed)

    def subscription_attributes(self, arn: str) -> dict[str, str]:
        doing = f"read the subscription {arn}"
        answer = self._read(doing, "get_subscription_attributes", SubscriptionArn=arn)
        return dict(answer["Attributes"])

    def cluster_id(self) -> str | None:
        """If the source is a quorumq."""
        if self._on_aws:
            return None
        with self._errors(f"reach {self.url}"):
            session = URLLib3Session(self._authority, proxies=get_environ_proxies(self.url))
            answer = session.send(AWSRequest("GET", f"{self.url}/healthz").prepare())
        return str(answer.headers.get(CLUSTER_HEADER, "")) or None

    def _pages(self, doing: str, method: str, **parameters: object) -> Iterator[dict[str, Any]]:
        """A paginator of botocore's could not go on after a page has failed."""
        while True:
            yield (page := self._read(doing, method, **parameters))
            if not page.get("NextToken"):
                return
            parameters["NextToken"] = page["NextToken"]

    def _read(self, doing: str, method: str, **parameters: object) -> dict[str, Any]:
        """botocore gives up at once when its quota of retries is used up, so this tries again."""
        client, tries_left = self._readers[method], READ_TRIES
        while True:
            try:
                with self._errors(f"{doing} at {client.meta.endpoint_url}"):
                    answer: dict[str, Any] = getattr(client, method)(**parameters)
            except SourceError as error:
                tries_left -= 1
                # A source that has never answered is more likely a wrong address than an outage.
                if not (error.cause is Trouble.PASSING and self._has_answered and tries_left):
                    raise
                time.sleep(1)
            else:
                self._has_answered = True
                return answer

    @contextlib.contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (ResponseParserError, KeyError) as error:
            raise SourceError(doing, "It does not answer as AWS would.", Trouble.LASTING) from error
        except _OF_BOTOCORE as error:
            reason = f"{str(error).rstrip('.')}."
            is_answer = isinstance(error, exceptions.ClientError)
            self._has_answered |= is_answer
            is_about_credentials = "Credential" in type(error).__name__ or (
                is_answer and _ABOUT_CREDENTIALS.search(reason)
            )
            if is_about_credentials and not self._profile:
                reason += " Give the source's own credentials with --from-profile."
            raise SourceError(doing, reason, _cause_of(error)) from error


def _cause_of(error: Any) -> Trouble:
    if not isinstance(error, exceptions.ClientError):
        is_of_the_network = isinstance(
            error, exceptions.ConnectionError | exceptions.HTTPClientError
        )
        return Trouble.PASSING if is_of_the_network else Trouble.LASTING
    code = str(error.response.get("Error", {}).get("Code"))
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if "Throttl" in code or status == 429 or (status >= 500 and status != _NOT_IMPLEMENTED):
        return Trouble.PASSING
    return Trouble.GONE if _GONE.search(code) else Trouble.LASTING


def _drop_foreign_error_page(response_dict: dict[str, Any], **_: object) -> None:
    """botocore would fail to parse a proxy's page, and neither retry nor give the status."""
    is_of_aws = response_dict["body"].lstrip().startswith((b"{", b"<?xml", b"<ErrorResponse"))
    if response_dict["status_code"] >= 500 and not is_of_aws:
        response_dict["body"] = b""

"""The SQS that a migration reads from. botocore finds its credentials, signs and retries."""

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

from quorumq.client.messages import COUNT_NAMES, Counts
from quorumq.cluster.errors import CannotRun
from quorumq.node.moving_in.destination import CALLS_AT_ONCE
from quorumq.node.seam import CLUSTER_HEADER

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
            self._sqs = session.create_client(
                "sqs", region or "us-east-1", endpoint_url=self.url, config=config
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

    def cluster_id(self) -> str | None:
        """If the source is a quorumq."""
        with self._errors("reach"):
            request = AWSRequest("GET", f"{self.url}/healthz").prepare()
            found = URLLib3Session(self._authority).send(request).headers.get(CLUSTER_HEADER)
        return str(found) if found else None

    @contextlib.contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:
            is_about_credentials = "Credential" in type(error).__name__ or (
                isinstance(error, ClientError) and _ABOUT_CREDENTIALS.search(str(error))
            )
            hint = " Give the source's own credentials with --from-profile."
            hint *= bool(is_about_credentials and not self._profile)
            raise CannotRun(f"Cannot {verb} {self.url}: {str(error).rstrip('.')}.{hint}") from error


def counts_in(attributes: dict[str, str]) -> Counts:
    return Counts(*(int(attributes.get(name, 0)) for name in COUNT_NAMES))

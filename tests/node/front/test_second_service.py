"""The front's access checks, Query protocol and HTTP serve an API that is not SQS."""

import asyncio
import json
import socket

import boto3
import pytest
from botocore.exceptions import ClientError
from msgspec import Struct

from quorumq.node.front.access import policy
from quorumq.node.front.access.addressing import Addressing
from quorumq.node.front.access.keys import KnownKeys
from quorumq.node.front.access.pages import PageAccess
from quorumq.node.front.driver import Driver
from quorumq.node.front.endpoint import Endpoint, response_headers
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.front.http.large_answers import LargeAnswers
from quorumq.node.front.http.messages import Response
from quorumq.node.front.http.server import HttpServer
from quorumq.node.front.http.shared_counts import SharedCounts
from quorumq.node.front.protocols.dialect import Dialect
from quorumq.node.keys.rights import AccessKey
from quorumq.node.keys.usage import KeyUsage
from quorumq.node.seam import AccessKeys, ListQueues, Names
from support.sdk import NO_RETRIES

KEYS = {name: AccessKey(name, f"the secret of {name}") for name in ("ann", "bob")}
DENY_BOB = {"Effect": "Deny", "Action": "sns:Create*", "Principal": {"AWS": "1" * 12}}
DENY_BOB["Condition"] = {"StringEquals": {"aws:username": "bob"}}


class Tag(Struct, rename="pascal"):
    key: str | None = None
    value: str | None = None


class Parameters(Struct, rename="pascal"):
    attributes: dict[str, str] | None = None
    tags: list[Tag] | None = None


class Topics:
    name, version, target_prefix = "sns", "2010-03-31", "AmazonSNS."
    dialect = Dialect("http://sns.amazonaws.com/doc/2010-03-31/", {"Attributes"})
    address_parameter = "TopicArn"
    actions = frozenset({"CreateTopic", "GetTopicAttributes", "ListTopics"})

    def carry_out(self, request, key, codec, request_id):
        attempt = policy.Attempt("1" * 12, key.id, False, f"sns:{codec.action}", "arn", "::", False)
        names = frozenset(f"sns:{each}" for each in self.actions)
        if policy.Evaluator(0).denies(json.dumps({"Statement": [DENY_BOB]}), names, attempt):
            raise ApiError(Kind.ACCESS_DENIED, "Denied.")
        if codec.action == "CreateTopic":
            self.created = codec.parameters(Parameters)
        listed = yield ListQueues(10)
        result = {"Attributes": self.created.attributes}
        result["Topics"] = [{"TopicArn": name} for name in listed.names]
        return Response(200, codec.success(result, request_id), response_headers(codec, request_id))


def connect_to_a_core_with_two_names(take_answers):
    return lambda asks: take_answers([(ticket, Names(["a", "b"])) for ticket, _ in asks])


async def test_boto3s_sns_client_is_authenticated_checked_and_understood():
    def client(service, key_id, secret=None):
        secret = secret or KEYS[key_id].secret
        session = boto3.session.Session(key_id, secret, region_name="us-east-1")
        return session.client(service, endpoint_url=url, config=NO_RETRIES)

    def use():
        sns, attributes = client("sns", "ann"), {"DisplayName": "<é>", "Policy": "{}"}
        sns.create_topic(Name="t", Attributes=attributes, Tags=[{"Key": "k", "Value": "v"}])
        assert topics.created == Parameters(attributes, [Tag("k", "v")])
        assert sns.get_topic_attributes(TopicArn="t")["Attributes"] == attributes
        assert client("sns", "bob").list_topics()["Topics"] == [{"TopicArn": n} for n in "ab"]

        with pytest.raises(ClientError, match="AccessDenied"):
            client("sns", "bob").create_topic(Name="t")
        with pytest.raises(ClientError, match="SignatureDoesNotMatch"):
            client("sns", "ann", "a wrong secret").list_topics()
        with pytest.raises(ClientError, match="scoped to the service 'sns'"):
            client("sts", "ann").get_caller_identity()

    keys = KnownKeys(KeyUsage())
    keys.update(AccessKeys(by_id={name: [key] for name, key in KEYS.items()}, is_current=True))
    topics, driver = Topics(), Driver(connect_to_a_core_with_two_names, keys.update)
    endpoint = Endpoint([topics], keys, Addressing(), lambda *_: None)
    answers = LargeAnswers(driver.take_back, counts := SharedCounts())
    server = HttpServer(
        driver, endpoint, answers, PageAccess(keys, Addressing()), counts, None, 1 << 20
    )
    server.listen(listening := socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    try:
        await asyncio.to_thread(use)
    finally:
        await server.close(0)

"""The async client: the way to queues and topics."""

from typing import Any, Self

from quorumq.client.errors import Refused
from quorumq.client.paging import all_pages
from quorumq.client.parameters import as_text, given
from quorumq.client.queues import Queue
from quorumq.client.topics import TOPICS, Topic
from quorumq.client.transport import Transport, arguments_of


class Client:
    @arguments_of(Transport.__init__)
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._transport = Transport(*arguments, **keywords)
        self.endpoints = [str(url) for url in self._transport.endpoints]
        self._queues: dict[str, Queue] = {}  # one for each URL, so that its callers share batches
        self._topics: dict[str, Topic] = {}  # likewise, by ARN

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Finish the calls that wait for a batch, and close the connections."""
        try:
            for queue in list(self._queues.values()):
                await queue._flush()
            for topic in list(self._topics.values()):
                await topic._flush()
        finally:
            await self._transport.close()

    async def call(self, action: str, /, **parameters: Any) -> dict[str, Any]:
        """Any SQS action, with SQS's own names for its parameters and results."""
        return await self._transport.call(action, parameters)

    async def create_queue(self, name: str, **attributes: object) -> Queue:
        """Create it unless it exists. A name that ends in .fifo makes a FIFO queue."""
        if name.endswith(".fifo"):
            attributes.setdefault("FifoQueue", True)
        answer = await self.call("CreateQueue", QueueName=name, Attributes=as_text(attributes))
        return self._queue_at(answer["QueueUrl"])

    async def queue(self, name: str) -> Queue:
        """An existing queue, by its name or URL."""
        if "://" in name:
            return self._queue_at(name)
        try:
            return self._queue_at((await self.call("GetQueueUrl", QueueName=name))["QueueUrl"])
        except Refused as error:
            if error.code.endswith(("NonExistentQueue", "QueueDoesNotExist")):
                raise Refused(error.code, f"There is no queue named {name!r}.") from None
            raise

    async def list_queues(self, prefix: str = "") -> list[str]:
        """The names of the queues that start with `prefix`."""
        request = given(QueueNamePrefix=prefix or None, MaxResults=1000)
        urls = await all_pages(self._transport, "ListQueues", "QueueUrls", **request)
        return [url.rpartition("/")[2] for url in urls]

    async def create_topic(self, name: str, **attributes: object) -> Topic:
        """Create it unless it exists. A name that ends in .fifo makes a FIFO topic."""
        if name.endswith(".fifo"):
            attributes.setdefault("FifoTopic", True)
        answer = await self.call(f"{TOPICS}CreateTopic", Name=name, Attributes=as_text(attributes))
        return self._topic_at(answer["TopicArn"])

    async def topic(self, name: str) -> Topic:
        """An existing topic, by its name or ARN."""
        arn = name
        if not name.startswith("arn:"):
            cluster = await self.call("QuorumQ.DescribeCluster")
            arn = f"arn:aws:sns:{cluster['Region']}:{cluster['AccountId']}:{name}"
        try:
            answer = await self.call(f"{TOPICS}GetTopicAttributes", TopicArn=arn)
        except Refused as error:
            if error.code == "NotFound":
                raise Refused(error.code, f"There is no topic named {name!r}.") from None
            raise
        return self._topic_at(answer["Attributes"]["TopicArn"])

    async def list_topics(self, prefix: str = "") -> list[str]:
        """The names of the topics that start with `prefix`."""
        found = await all_pages(self._transport, f"{TOPICS}ListTopics", "Topics")
        names = (each["TopicArn"].rpartition(":")[2] for each in found)
        return [name for name in names if name.startswith(prefix)]

    def _topic_at(self, arn: str) -> Topic:
        if arn not in self._topics:
            self._topics[arn] = Topic(self._transport, arn)
        return self._topics[arn]

    def _queue_at(self, url: str) -> Queue:
        if url not in self._queues:
            self._queues[url] = Queue(self._transport, url)
        return self._queues[url]

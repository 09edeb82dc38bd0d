"""A request that is about one queue."""

from urllib.parse import unquote

from quorumq.node import seam
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.resources import QUEUE
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import missing
from quorumq.node.queues import limits
from quorumq.node.queues.commands import Refresh
from quorumq.node.queues.replies import Done


class QueueCaller(Caller):
    queue_name: str = ""  # once it is known

    def address(self, queue_url: str | None) -> str:
        """Choose the queue of the parameter, or else that of the request's path."""
        if not queue_url and self.request.path == "/":
            raise missing("QueueUrl")
        url, context = queue_url or unquote(self.request.path), self.context
        return self.choose(context.account.queue_at(url, context.addressing.path_prefix))

    def choose(self, queue_name: str) -> str:
        """Settle which queue the request is about, and check the action's right on it."""
        self.require_right(QUEUE, queue_name, self.right)
        self.queue_name = queue_name
        return queue_name

    def url_of(self, queue_name: str) -> str:
        return f"{self.origin}/{self.account.id}/{queue_name}"

    def read_queue(self) -> Steps[seam.QueueDetails]:
        """As it is now. This also checks its policy."""
        yield from self.run(Refresh(self.queue_name), Done, once=False)
        return (yield from ask(seam.ReadQueue(self.queue_name), seam.QueueDetails))

    def dead_letter_sources(self) -> Steps[list[str]]:
        query = seam.ListQueues(limits.QUEUES_MAX, dead_letter_queue=self.queue_name)
        return (yield from ask(query, seam.Names)).names

"""One line for each event, as text or JSON."""

import json
import logging
from datetime import UTC, datetime

from quorumq.client.terminal import escaped


class _OneLine(logging.Formatter):
    def __init__(self, node_name: str, as_json: bool) -> None:
        super().__init__()
        self._node_name, self._as_json = node_name, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record)
        if self._as_json:
            fields = {"time": time, "node": self._node_name, "level": record.levelname.lower()}
            return json.dumps(fields | {"message": message} | getattr(record, "fields", {}))
        return f"{time} {self._node_name} {record.levelname} {escaped(message)}"


def configure(node_name: str, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(node_name, as_json))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # uvloop says this for every write that follows a client's hanging up.
    logging.getLogger("asyncio").addFilter(lambda record: record.msg != "SSL connection is closed")

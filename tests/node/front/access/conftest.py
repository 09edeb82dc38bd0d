import uuid

import pytest

from support.keys import ADMIN, key, keyed_cluster
from support.sdk import NO_RETRIES, client

OURS = ["ours-*"]
RIGHTS = {
    "send": {"send": OURS},
    "consume": {"consume": OURS},
    "manage": {"manage": OURS},
    "monitor": {"monitor": OURS},
    "owner": {"send": OURS, "consume": OURS, "manage": OURS},
    "stranger": {right: ["other-*"] for right in ("send", "consume", "manage", "monitor")},
    "nobody": {},
    # Each lacks one right on ours-*, and has them all on other-*.
    "blind": {"send": [*OURS, "other-*"], "consume": ["other-*"], "manage": [*OURS, "other-*"]},
    "mute": {"send": ["other-*"], "consume": [*OURS, "other-*"], "manage": [*OURS, "other-*"]},
    "patterned": {"monitor": ["exact", "*-in-*.fifo"]},
}


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    with keyed_cluster(tmp_path_factory.mktemp("locked"), RIGHTS) as cluster:
        yield cluster.start()


@pytest.fixture(scope="session")
def port(locked):
    return locked.nodes[0].port


@pytest.fixture(scope="session")
def sqs(locked):
    """A client for each key, by its id."""
    url = locked.nodes[0].url
    return {key_id: client(url, key(key_id), NO_RETRIES) for key_id in (*RIGHTS, ADMIN[0])}


@pytest.fixture(scope="session")
def admin(locked):
    return client(locked.nodes[0].url, ADMIN)


@pytest.fixture
def queue(admin):
    def create(prefix="ours", **attributes):
        name = f"{prefix}-{uuid.uuid4().hex[:12]}"
        return admin.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    return create

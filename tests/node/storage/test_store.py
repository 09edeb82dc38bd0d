"""The checkpoint in real SQLite: snapshots in place, long reads, and what is not damage."""

import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from random import Random
from typing import get_args

import pytest

from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.errors import CannotRun, Damaged
from quorumq.node.core.replicated import ReplicatedQueues
from quorumq.node.queues import commands as c
from quorumq.node.queues.rows import Row
from quorumq.node.storage import database, reading
from quorumq.node.storage.remains import CheckpointRemains
from quorumq.node.storage.store import Store
from support.queue_machine import ClockedQueues, new_message


class MachineWithStore(ClockedQueues):
    def __init__(self, folder):
        super().__init__()
        folder.mkdir()
        self.store = Store(folder, sync_folder=lambda: None)
        self.store.create(b"")
        self.create("q")

    def checkpoint(self):
        self.store.freeze(b"%d" % self.now_ms, self.state.tracker.take_changes())()
        self.store.saved()

    def restart(self):
        self.store.close()
        _, self.state = self.store.load()

    def work(self, seed, sends, deletes):
        random = Random(seed)
        self.advance(1)
        bodies = [random.randbytes(random.randint(1, 900)) for _ in range(sends)]
        delays = [5 if random.random() < 0.1 else None for _ in bodies]
        self.run(
            c.Send(
                "q", [new_message(*each) for each in zip(bodies, [""] * sends, delays, strict=True)]
            )
        )
        self.run(c.Delete("q", self.receive("q", deletes + 3)[:deletes]))

    def take_state(self, source, reuse):
        snapshot = self.store.load_state(source.store.export_state(2000))
        snapshot.make_room(reuse)
        snapshot.store()
        self.state, self.now_ms, self.uptime_ms = snapshot.state, source.now_ms, source.uptime_ms

    def fetch(self, source, bytes_max):
        keys = self.store.lacking_keys(0, 1000)
        _, found = source.store.read_payloads(keys, source.state.tracker.payloads, bytes_max)()
        self.store.store_payloads(found)

    def stored(self):
        tables = {}
        for table, values in self.store.dump():
            tables.setdefault(table, {}).update(values)
        return tables


@pytest.fixture
def pair(tmp_path):
    nodes = MachineWithStore(tmp_path / "leader"), MachineWithStore(tmp_path / "follower")
    for node in nodes:
        node.work(0, sends=600, deletes=0)
        node.checkpoint()
    yield nodes
    for node in nodes:
        node.store.close()


@pytest.mark.parametrize(("reuse", "lacking"), [(True, 50), (False, 550)])
def test_a_snapshot_keeps_the_payloads_that_both_states_name(pair, reuse, lacking):
    leader, follower = pair
    leader.work(1, sends=50, deletes=100)
    leader.checkpoint()

    follower.take_state(leader, reuse)
    follower.restart()
    assert follower.store.lacking == lacking
    assert len(follower.stored().get("payloads", ())) == 550 - lacking
    follower.fetch(leader, 1 << 20)
    assert (follower.store.lacking, follower.store.digest) == (0, leader.store.digest)
    assert follower.stored() == leader.stored()


@pytest.mark.parametrize("seed", range(10))
def test_a_follower_ends_up_the_same_however_fetches_and_entries_interleave(pair, seed):
    (leader, follower), random = pair, Random(seed)
    leader.work(1, sends=300, deletes=20)
    leader.checkpoint()
    follower.take_state(leader, reuse=seed % 2)

    for step in range(2, 30):
        work = step, random.randrange(30), random.randrange(40)
        leader.work(*work)
        follower.fetch(leader, 5000)
        follower.work(*work)
        follower.store.defers_payloads = random.random() < 0.5
        random.choice(pair).checkpoint()
    for node in pair:
        node.checkpoint()
    follower.fetch(leader, 1 << 20)
    assert (follower.store.lacking, follower.stored()) == (0, leader.stored())


def test_an_install_that_goes_no_further_than_making_room_leaves_a_sound_checkpoint(pair):
    leader, follower = pair
    digest = follower.state.digest()
    leader.work(1, sends=0, deletes=100)
    leader.checkpoint()

    follower.store.load_state(leader.store.export_state(2000)).make_room(True)
    follower.restart()
    assert (follower.state.digest(), follower.store.lacking) == (digest, 100)
    follower.work(1, sends=0, deletes=100)
    follower.checkpoint()
    assert (follower.store.lacking, follower.stored()) == (0, leader.stored())


def test_a_dump_is_of_one_checkpoint_whatever_follows(pair):
    busy, still = pair
    next(dump := busy.store.dump())
    busy.work(1, sends=100, deletes=500)
    busy.checkpoint()
    payloads = {
        key: each for table, part in dump if table == "payloads" for key, each in part.items()
    }
    assert payloads == still.stored()["payloads"]


def test_the_scrub_takes_no_delete_for_a_missing_row(pair):
    node, passes = pair[0], 0
    for step in range(1, 40):
        passes += node.store.scrub(60_000)
        node.work(step, sends=5, deletes=12)
        node.checkpoint()
    assert passes > 1


def publish(node, count):
    node.run(c.PutTopic(topic="t", revision=0, attributes={}, tags={}))
    message = c.NewPublication(bytes(16), 1, payload=bytes(900), targets=[c.Target("q")] * 2)
    node.run(
        c.Publish(
            topic="t",
            revision=node.state.topics.by_name["t"].row.revision,
            messages=[message] * count,
        )
    )


def edit(node, statement):
    node.store.close()
    with closing(sqlite3.connect(node.store.path)) as connection, connection:
        assert connection.execute(statement).rowcount


def scrub_once(node):
    while not node.store.scrub(60_000):
        pass


def test_the_scrub_counts_what_is_sent_while_it_reads_the_payloads_of_topics(pair):
    node, passes = pair[0], 0
    publish(node, 500)
    for step in range(1, 40):
        node.work(step, sends=5, deletes=0)
        node.checkpoint()
        passes += node.store.scrub(60_000)
    assert (passes > 1, node.store.alarms.false_count) == (True, 0)


def test_a_mistake_in_the_scrubs_own_sum_is_a_false_alarm(pair, caplog):
    node, other = pair
    node.store.writer()._scrub.sum = 1
    scrub_once(node)
    scrub_once(node)
    assert (node.store.alarms.false_count, node.store.digest) == (1, other.store.digest)
    assert "False alarm: the scrub's running sum" in caplog.text


def test_a_sum_stays_exact_when_millions_of_rows_go_at_once(pair):
    store, count, checksum = pair[0].store, 2_200_001, 0xFFFFFFFF
    assert float(count * checksum) != count * checksum
    with store.writer().transaction() as transaction:
        transaction.execute(
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "
            f"INSERT INTO state SELECT i + 1000000, {checksum}, x'' FROM n"
        )
        transaction._sums["state"] += count * checksum
        transaction.put_rows({}, range(1_000_001, 1_000_001 + count))
    assert store.digest == pair[1].store.digest


READERS = {
    "a start": lambda node, _: node.restart(),
    "the scrub": lambda node, _: scrub_once(node),
    "a backup": lambda node, _: node.stored(),
    "a snapshot for another": lambda node, _: node.store.export_state(2000),
    "a snapshot of another": lambda node, other: node.take_state(other, reuse=True),
}


@pytest.mark.parametrize(
    ("table", "reader"),
    [("state", reader) for reader in READERS]
    + [("payloads", "the scrub"), ("payloads", "a backup")],
)
def test_a_wrong_stored_sum_is_corrected_by_whatever_meets_it(pair, table, reader):
    node, other = pair
    edit(node, f"UPDATE checkpoint SET {table} = {table} + 12345")
    READERS[reader](node, other)
    assert (node.store.alarms.false_count, node.store.digest) == (1, other.store.digest)
    assert node.stored() == other.stored()

    node.store.close()
    with closing(Store(node.store.path.parent, sync_folder=lambda: None)) as reopened:
        reopened.load()
        assert reopened.alarms.false_count == 0


def test_a_page_whose_write_was_lost_is_never_taken_for_a_wrong_sum(pair):
    node, page_bytes, found = pair[0], 16384, 0
    node.store.close()
    old = node.store.path.read_bytes()
    node.work(1, sends=20, deletes=5)
    node.set("q", VisibilityTimeout=1)
    node.checkpoint()
    sound = node.stored()
    node.store.close()
    new = node.store.path.read_bytes()
    for at in range(0, len(old), page_bytes):
        if (stale := old[at : at + page_bytes]) != new[at : at + page_bytes]:
            node.store.path.write_bytes(new[:at] + stale + new[at + page_bytes :])
            try:
                assert node.stored() == sound
            except Damaged:
                found += 1
            node.store.close()
    assert (found >= 3, node.store.alarms.false_count) == (True, 0)


def test_a_row_that_is_intact_but_out_of_date_is_damage(pair):
    node = pair[0]
    key = node.state.queues["q"].row.key
    old = node.stored()["state"][key]
    node.set("q", VisibilityTimeout=1)
    node.checkpoint()
    checksum = database.checksum_of(key, old)
    edit(node, f"UPDATE state SET checksum = {checksum}, value = x'{old.hex()}' WHERE key = {key}")
    with pytest.raises(Damaged, match="rows of state are missing or out of date"):
        node.restart()


def test_salvage_is_not_misled_by_a_wrong_sum(pair):
    node = pair[0]
    edit(node, "UPDATE checkpoint SET state = state + 1")
    assert CheckpointRemains(node.store.path).state().digest() == node.state.digest()


def test_any_missing_row_of_the_state_is_damage(tmp_path):
    node = MachineWithStore(tmp_path / "node")
    node.work(0, sends=8, deletes=1)
    publish(node, 2)
    revision = node.state.topics.by_name["t"].row.revision
    node.run(
        c.PutSubscription(
            topic="t",
            revision=revision,
            target="q",
            replaces=0,
            dead_letter_queue="",
            endpoint="",
            attributes={},
            principal="",
            origin="",
        )
    )
    node.run(c.SetAccessKeys("", b"sealed"), bytes(16))
    node.create("empty")
    node.checkpoint()
    node.store.close()
    whole, rows = node.store.path.read_bytes(), list(node.state.rows())
    assert set(map(type, rows)) == set(get_args(Row))
    for row in rows:
        node.store.path.write_bytes(whole)
        edit(node, f"DELETE FROM state WHERE key = {row.key}")
        with pytest.raises(Damaged):
            node.restart()


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("DELETE FROM payloads WHERE key = 50", "payload of message 50 is missing"),
        (
            f"INSERT INTO payloads VALUES (9999, {database.checksum_of(9999, b'x')}, x'78')",
            "payload 9999, which belongs to no message",
        ),
    ],
)
def test_a_payload_too_few_or_too_many_is_damage(pair, statement, finding):
    edit(pair[0], statement)
    with pytest.raises(Damaged, match=finding):
        scrub_once(pair[0])


def test_a_start_writes_out_what_only_the_write_ahead_log_holds(pair):
    """Those pages may be only in the kernel's cache, if their fsync failed."""
    path = pair[0].store.path
    write_ahead_log = path.with_name(f"{path.name}-wal")
    assert write_ahead_log.stat().st_size > 0
    with closing(Store(path.parent, sync_folder=lambda: None)) as restarted:
        restarted.repair()
        assert write_ahead_log.stat().st_size == 0


def test_an_sqlite_that_takes_only_999_variables_and_joins_no_blobs_is_enough(
    tmp_path, monkeypatch
):
    def as_before_3_32(*arguments, connect=sqlite3.connect, **named):
        connection = connect(*arguments, **named)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", as_before_3_32)
    monkeypatch.setattr(reading, "_can_join_blobs", lambda: False)
    node = MachineWithStore(tmp_path / "node")
    with closing(node.store):
        node.work(0, sends=3000, deletes=0)
        node.checkpoint()
        assert len(node.stored()["payloads"]) == 3000


def test_an_sqlite_that_is_too_old_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    with pytest.raises(CannotRun, match=r"needs 3\.26 or later") as refusal:
        ReplicatedQueues.in_folder(tmp_path)
    assert not isinstance(refusal.value, Damaged)


@contextmanager
def no_damage(message):
    with pytest.raises(CannotRun, match=message) as raised:
        yield
    assert not isinstance(raised.value, Damaged)


def test_a_statement_that_sqlite_does_not_know_is_no_damage_but_a_wrong_table_is(pair):
    path = pair[0].store.path
    with closing(database.connect(path, "rw")) as connection:
        with no_damage("no such function"), database.explained(path):
            connection.execute("SELECT from_a_later_sqlite()")
        connection.execute("ALTER TABLE state RENAME COLUMN value TO walue")
    with pytest.raises(Damaged, match="no such column"):
        pair[0].store.load()


@contextmanager
def no_descriptors_left():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_lack_of_descriptors_is_no_damage(pair):
    store = pair[0].store
    store.close()
    with no_damage("unable to open"), no_descriptors_left():
        store.load()
    with pytest.raises(OSError, match="Too many open files"), no_descriptors_left():
        DiskFolder(store.path.parent).names()

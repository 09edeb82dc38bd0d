import itertools
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from quorumq.chaos.simulation.disk import PowerCut, SimulatedFolder
from quorumq.cluster.disk import log as log_module
from quorumq.cluster.disk.files import DiskFolder
from quorumq.cluster.disk.log import Log
from quorumq.cluster.errors import Damaged


def open_log(folder):
    log = Log(folder, segment_bytes=2000)
    log.repair()
    return log


def entries(log):
    return {i: (log.term_at(i), log.read(i)) for i in range(log.first + 1, log.last + 1)}


def without_padding(path):
    """The fixture's last record ends in no zero."""
    content = path.read_bytes()
    return content.rstrip(b"\0") if path == max(path.parent.glob("*.log")) else content


@pytest.fixture
def folder(tmp_path):
    """A log on a real disk, of three segments."""
    folder = DiskFolder(tmp_path)
    Log.create(folder)
    log = open_log(folder)
    log.vote(3, 7)
    for index in range(2, 24):
        log.append(index, 3, bytes([index]) * 200)
        log.sync()
    log.close()
    assert len(list(tmp_path.glob("*.log"))) == 3
    return folder


def test_a_sync_off_the_loop_makes_durable_only_what_it_began_with(folder):
    log = open_log(folder)
    for index in 24, 25:
        log.append(index, 3, b"old")
    sync = log.begin_sync()
    log.append(25, 4, b"in place of the old")
    log.append(26, 4, b"later")
    sync.file.sync()
    assert log.durable == 23
    log.end_sync(sync)
    assert log.durable == 24


def test_two_syncs_at_once_have_a_descriptor_each_and_may_end_in_any_order(folder):
    log, syncs = open_log(folder), []
    for index in 24, 25:
        log.append(index, 3, b"entry")
        syncs.append(log.begin_sync())
    assert syncs[0].file is not syncs[1].file
    for sync in reversed(syncs):
        sync.file.sync()
        log.end_sync(sync)
        assert log.durable == 25


def test_after_a_failed_fsync_on_another_thread_no_sync_succeeds(folder, monkeypatch):
    def fail(_):
        monkeypatch.undo()
        raise OSError("lost")

    log = open_log(folder)
    log.append(24, 3, b"entry")
    monkeypatch.setattr("os.fdatasync", fail)
    for sync in log.begin_sync().file.sync, log.sync:
        with pytest.raises(OSError, match="lost"):
            sync()
    assert log.durable == 23


def test_a_log_reopens_as_it_was(folder):
    log = open_log(folder)
    assert (log.term, log.voted_for) == (3, 7)
    assert entries(log) == {index: (3, bytes([index]) * 200) for index in range(2, 24)}


def test_bytes_past_the_last_sync_are_cut_off(folder):
    newest = max(folder.path.glob("*.log"))
    newest.write_bytes(without_padding(newest) + b"half a record" * 9)
    log = open_log(folder)
    log.append(24, 3, b"next")
    log.sync()
    assert entries(open_log(folder))[24] == (3, b"next")


def test_small_writes_do_not_grow_the_file_and_what_follows_them_does_not_matter(folder):
    newest, log = max(folder.path.glob("*.log")), open_log(folder)
    size = newest.stat().st_size
    log.append(24, 3, b"next")
    log.sync()
    assert newest.stat().st_size == size > len(without_padding(newest))

    newest.write_bytes(without_padding(newest) + b"\0\0\1")
    assert entries(open_log(folder)) == entries(log)


def test_any_flipped_bit_is_damage(folder):
    for path in folder.path.iterdir():
        content = path.read_bytes()
        for offset in range(0, len(without_padding(path)), 7):
            flipped = bytes([content[offset] ^ 1 << offset % 8])
            path.write_bytes(content[:offset] + flipped + content[offset + 1 :])
            with pytest.raises(Damaged, match=path.name):
                Log(folder, 2000)
        path.write_bytes(content)


def test_any_truncation_is_damage(folder):
    for path in folder.path.iterdir():
        content = path.read_bytes()
        for size in range(0, len(without_padding(path)), 5):
            path.write_bytes(content[:size])
            with pytest.raises(Damaged):
                Log(folder, 2000)
        path.write_bytes(content)


@pytest.mark.parametrize("name", ["000000000002.log", "000000000003.log", "synced"])
def test_a_missing_file_is_damage(folder, name):
    folder.remove(name)
    with pytest.raises(Damaged, match="missing"):
        Log(folder, 2000)


def test_damage_after_the_start_is_found_on_reading(folder):
    log = open_log(folder)
    path = min(folder.path.glob("*.log"))
    path.write_bytes(path.read_bytes().replace(bytes([5]) * 200, bytes([6]) * 200))
    with pytest.raises(Damaged, match=path.name):
        log.read(5)


@pytest.mark.parametrize("seed", range(60))
def test_a_power_cut_at_any_point_keeps_all_that_was_synced(seed, monkeypatch):
    monkeypatch.setattr(log_module, "CACHE_BYTES", 1500)
    random, folder = Random(seed), SimulatedFolder()
    Log.create(folder)
    log = open_log(folder)
    for _ in range(15):
        # Each write leaves a state that the log may fall back to, until a sync rules them out.
        model, vote = entries(log), (log.term, log.voted_for)
        possible = [(model, vote)]
        folder.syncs_until_power_cut = random.randrange(12)
        try:
            while True:
                step = random.choice(["append"] * 4 + ["overwrite", "vote", "sync", "trim"])
                if step == "vote":
                    vote = (log.term + 1, random.choice([None, 5]))
                    possible.append((model, vote))
                    log.vote(*vote)
                elif step == "sync":
                    log.sync()
                    possible = possible[-1:]
                elif step == "trim":
                    log.sync()
                    log.trim(max(log.last - 4, 1), spare_segments=0)
                else:
                    index = max(log.last + 1 - (step == "overwrite") * 2, log.first + 3)
                    index = min(index, log.last + 1)
                    data = random.randbytes(random.randrange(900))
                    model = {i: entry for i, entry in model.items() if i < index}
                    model[index] = (log.term, data)
                    possible.append((model, vote))
                    log.append(index, log.term, data)
        except PowerCut:
            folder.lose_power(random, survival=random.choice([0, 0.5, 0.9]))

        log = open_log(folder)
        assert (entries(log), (log.term, log.voted_for)) in [
            ({index: entry for index, entry in model.items() if index > log.first}, vote)
            for model, vote in possible
        ]


def test_a_long_log_holds_few_descriptors(folder):
    before, log = len(list(Path("/dev/fd").iterdir())), open_log(folder)
    for index in range(24, 124):
        log.append(index, 3, bytes(2000))
        log.sync()
    assert len(entries(log)) == 122
    assert len(list(Path("/dev/fd").iterdir())) <= before + 4


@pytest.mark.parametrize("earlier_entries", range(1, 12))
def test_what_a_failed_fsync_left_in_the_cache_is_written_again(earlier_entries):
    Log.create(folder := SimulatedFolder())
    log = open_log(folder)
    for index in range(2, 2 + earlier_entries):
        log.append(index, 1, bytes(200))
        log.sync()
    log.append(log.last + 1, 1, b"in the cache" * 50)
    # As on Linux, the pages stay readable but count as clean.
    log._write()._unsynced.clear()

    restarted = open_log(folder)
    acknowledged = entries(restarted)
    folder.lose_power(Random(0), survival=0)
    assert entries(open_log(folder)) == acknowledged
    assert acknowledged[restarted.last] == (1, b"in the cache" * 50)


@pytest.mark.parametrize("seed", range(20))
def test_a_log_of_tiny_entries_is_trimmed_by_their_number(seed, monkeypatch):
    monkeypatch.setattr(log_module, "RECORDS_PER_SEGMENT_MAX", 10)
    Log.create(folder := SimulatedFolder())
    log, random = Log(folder, segment_bytes=1 << 20), Random(seed)
    log.repair()
    folder.syncs_until_power_cut, acknowledged = random.randrange(100, 140), 0
    with suppress(PowerCut):
        for index in itertools.count(2):
            log.append(index, 1, b"tiny")
            log.sync()
            acknowledged = index
            log.trim(index, spare_segments=1)
    folder.syncs_until_power_cut = None
    folder.lose_power(random, survival=0.5)

    reopened = Log(folder, segment_bytes=1 << 20)
    assert acknowledged - 30 < reopened.first < acknowledged <= reopened.last

"""The packed and chunked indexes against plain lists and dicts."""

import fnmatch
import random
import struct

from msgspec.structs import astuple

from quorumq.node import seam
from quorumq.node.core.queries import queue_queries
from quorumq.node.queues import commands as c
from quorumq.node.queues.containers import sorted_list, sorted_records
from quorumq.node.queues.rows import Header
from quorumq.node.queues.state import recent
from quorumq.node.queues.state.change_tracker import ChangeTracker


def test_sorted_lists_and_records_agree_with_a_set(monkeypatch):
    monkeypatch.setattr(sorted_list, "_CHUNK_MAX", 4)
    monkeypatch.setattr(sorted_records, "_CHUNK_BYTES", 20)
    pick, fields, model = random.Random(0).randrange, struct.Struct(">2H"), {}
    items, records = sorted_list.SortedList(), sorted_records.SortedRecords(fields, 2)
    for step in range(6000):
        key, is_filling = pick(60), step // 500 % 2 == 0
        packed = key.to_bytes(2)
        assert records.find(packed) == model.get(key)
        if is_filling and key not in model:
            model[key] = key, pick(60)  # a value looks like the key of another record
            items.add(key), records.add(fields.pack(*model[key]))
        elif key in model and (not is_filling or pick(3) == 0):
            items.remove(key)
            assert records.find(packed, sorted_records.REMOVE) == model.pop(key)
        later = sorted(each for each in model if each >= key)
        assert list(records.starting_at(packed)) == [model[each] for each in later]
        assert list(items.between(key, 50)) == [each for each in later if each < 50]
        assert list(items) == sorted(model)


def test_recent_gives_the_latest_value_until_its_bucket_is_dropped(monkeypatch):
    monkeypatch.setattr(recent, "_SHARD_MASK", 3)
    monkeypatch.setattr(recent, "_SHARDS_SWEPT_PER_ENTRY", 1)
    monkeypatch.setattr(recent, "_PAGE_BYTES", 60)
    source, model = random.Random(0), {}
    table = recent.Recent(0, 80, ChangeTracker(Header(0)))
    keys = [bytes(source.choices(range(2), k=16)) for _ in range(100)]  # they look like places
    for now_ms in [*range(1000), *range(2000, 3000)]:
        table.advance(now_ms)
        key = source.choice(keys)
        put_ms = model.get(key, -1000)
        assert table.get(key) == (b"%d" % put_ms if put_ms // 10 >= now_ms // 10 - 8 else None)
        table.put(key, b"%d" % now_ms, "q")
        model[key] = now_ms
    assert sum(map(len, table._shards.values())) <= 110 * recent._PLACE.size


def test_a_listing_agrees_with_a_search_of_every_name(machine):
    source = random.Random(0)

    def word(letters="ab-"):
        return "".join(source.choices(letters, k=source.randint(0, 3)))

    for _ in range(1500):
        name = word() + source.choice("ab")
        machine.run(source.choice([c.CreateQueue(name, {}, {}), c.DeleteQueue(name)]))
        patterns = source.choice([None, [], [word("ab*?") for _ in range(3)]])
        query = seam.ListQueues(5, word(), word()[:2], patterns)
        expected = [
            each
            for each in sorted(machine.state.queues)
            if each > query.after and each.startswith(query.prefix)
            if patterns is None or any(fnmatch.fnmatchcase(each, given) for given in patterns)
        ]
        assert queue_queries.list_queues(machine.state, query).names == expected[:5]


def test_summaries_put_queues_with_nothing_to_rank_by_last_and_in_the_order_of_names(machine):
    for name in "edcba":
        machine.create(name)
    for name, delay_s in ("e", 60), ("c", 0), ("b", 0), ("d", 0), ("d", 0):
        machine.advance(1)
        machine.send(name, delay_s=delay_s)

    def page(order, offset=0, count=10, hidden="", queue=""):
        query = seam.SummarizeQueues(queue, "", None, set(hidden), order, offset, count)
        found, total = astuple(queue_queries.summarize_queues(machine.state, query))
        return "".join(each.name for each in found), total

    assert page("visible") == ("dbcae", 5)
    assert page("age") == ("ecbda", 5)
    assert page("visible", 1, 2, hidden="b") == ("ca", 4)
    assert page("name", 3) == ("de", 5)
    assert page("age", queue="c") == ("c", 1)
    assert page("name", queue="bb") == ("", 0)


def test_messages_are_found_in_order_whether_hot_or_cold(machine):
    machine.create("q")
    numbers = [machine.send("q", delay_s=60 * (number % 2)) for number in range(9)]
    machine.receive("q")
    messages = machine.state.queues["q"].backlog.messages
    assert [each.key for each in messages.first_after(0, 20)] == numbers
    assert [each.key for each in messages.first_after(numbers[3], 4)] == numbers[4:8]

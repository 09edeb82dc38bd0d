"""The checker, on a bad history for each violation and on the innocent one next to it."""

import pytest

from quorumq.chaos.judge.checker import check
from quorumq.chaos.judge.history import (
    BacklogRead,
    Call,
    Crash,
    Divergence,
    End,
    ErrandRun,
    FalseAlarm,
    Fault,
    Item,
    KeyCall,
    Leader,
    PauseCall,
    Refusal,
    Start,
    Usage,
)
from quorumq.chaos.judge.violations import Kind


def item(token, count=0, checksum=1, message_id=None, queue="standard"):
    return Item(token, checksum, message_id or f"id-{token}", "g" * (queue == "fifo"), count)


def send(at, token="m", outcome="ok", queue="standard", **fields):
    sent = item(token, queue=queue, **fields)
    sent.message_id *= outcome == "ok"
    return Call("send", queue, at, at + 0.1, outcome, [sent])


def receive(at, *tokens, count=1, queue="standard", **fields):
    items = [item(token, count, queue=queue, **fields) for token in tokens or "m"]
    return Call("receive", queue, at, at + 0.1, "ok", items, visibility_s=5)


def delete(at, token="m", outcome="ok", queue="standard", count=1):
    return Call("delete", queue, at, at + 0.1, outcome, [item(token, count, queue=queue)])


def change(at, seconds, outcome="ok", queue="standard"):
    return Call("change", queue, at, at + 0.1, outcome, [item("m", 1)], seconds)


def key(action, outcome="ok", is_confirmed=True):
    return KeyCall(action, "k", 0, 0, outcome, is_confirmed)


FIFO, SOURCE, DEAD, PACED = ({"queue": queue} for queue in ("fifo", "source", "dead", "paced"))
SENT_A_B = [send(0, "a", **FIFO), send(1, "b", **FIFO)]
DELETED_A_B = [delete(30, "a", **FIFO), delete(30, "b", **FIFO)]
UNKNOWN_PUBLISH = [send(0, f"m@{queue}", "unknown", queue) for queue in ("left", "right")]
OUTAGE = Fault("kill-all", "", 1.5, 2, restarts=True)
WRONG_CLOCK = Fault("clock", "", 0, 3, wrong_clock=True)

OWN_NODES = Start("", records_faults=True)


def usage(memory_mib=lambda _: 0, objects=lambda _: 0, disk_mib=lambda _: 0):
    return [
        Usage(at, "n1", memory_mib(at) << 20, objects(at), disk_mib(at) << 20) for at in range(60)
    ]


def paced(count, sent, received, deleted):
    """The lives of so many messages. Each other argument gives a time by a message's number."""
    steps = (send, sent), (receive, received), (delete, deleted)
    return [act(at(n), f"m{n}", **PACED) for n in range(count) for act, at in steps]


def paced_life(*between):
    return [send(0, **PACED), *between, delete(99, **PACED)]


def released_and_received(at):
    return paced_life(receive(1, **PACED), change(2, 0, **PACED), receive(at, count=2, **PACED))


PAUSE = PauseCall(10, 1, 1.1, "ok")

BAD = [
    (Kind.OVER_LIMIT, "at 12.10 s", paced(13, lambda n: n, lambda n: 20 + n, lambda n: 21 + n)),
    (Kind.OVER_CAP, "at 12.60 s", paced(6, lambda n: n, lambda n: 10 + n / 2, lambda _: 14)),
    (
        Kind.OVER_RATE,
        "from 20.00 s to 20.10 s",
        paced(9, lambda n: n, lambda _: 20, lambda _: 20.1),
    ),
    (Kind.EARLY_RETURN, "m", released_and_received(2.5)),
    (Kind.UNPAUSED, "m", paced_life(PAUSE, receive(5, **PACED))),
    (Kind.LOST, "m", [send(0)]),
    (Kind.LOST, "m", [send(0), receive(1), delete(2, outcome="failed")]),
    (Kind.PHANTOM, "m", [receive(1), delete(2)]),
    (Kind.PHANTOM, "m", [send(0, outcome="failed"), receive(1), delete(2)]),
    (Kind.ALTERED, "m", [send(0), receive(1, checksum=2), delete(2)]),
    (Kind.UNDELETED, "m", [send(0), receive(1), delete(2), receive(9, count=2)]),
    (Kind.TWO_LEASES, "m", [send(0), receive(1), receive(3, count=2), delete(4)]),
    (Kind.TWO_LEASES, "m", [send(0), receive(1), OUTAGE, receive(3, count=2), delete(4)]),
    (Kind.TWO_LEASES, "m", [send(0), receive(1), change(2, 20), receive(9, count=2), delete(10)]),
    (Kind.COUNT_FELL, "m", [send(0), receive(1, count=2), receive(9), delete(10)]),
    (Kind.COUNT_FELL, "m", [send(0), receive(1), receive(9), delete(10)]),
    (Kind.FIFO_ORDER, "b", [*SENT_A_B, receive(2, "b", **FIFO), *DELETED_A_B]),
    (Kind.FIFO_ORDER, "b, a", [*SENT_A_B, receive(2, "b", "a", **FIFO), *DELETED_A_B]),
    (
        Kind.FIFO_ORDER,
        "b",
        [*SENT_A_B, receive(2, "a", **FIFO), receive(3, "b", **FIFO), *DELETED_A_B],
    ),
    (
        Kind.FIFO_DUPLICATE,
        "m",
        [send(0, **FIFO), send(1, message_id="again", **FIFO), delete(3, **FIFO)],
    ),
    (Kind.STORED_TWICE, "m", [send(0), receive(1), receive(1, message_id="again"), delete(2)]),
    (
        Kind.IN_BOTH,
        "m",
        [send(0, **SOURCE), receive(1, **DEAD), receive(9, count=2, **SOURCE), delete(10, **DEAD)],
    ),
    (
        Kind.IN_BOTH,
        "m",
        [send(0, **SOURCE), receive(1, **SOURCE), delete(2, **SOURCE), receive(9, count=2, **DEAD)],
    ),
    (Kind.IN_NEITHER, "m", [send(0, **SOURCE), receive(1, **SOURCE)]),
    (Kind.DIVERGED, "n1, n2", [End(9, digests={"n1": "aa", "n2": "bb"})]),
    (Kind.DIVERGED, "n1", [Divergence("n1", "The state of n2 at entry 9 differs from ours.")]),
    (Kind.LOST, "backlog-7", [BacklogRead(9, lost=["backlog-7"], altered=[])]),
    (Kind.ALTERED, "backlog-7", [BacklogRead(9, lost=[], altered=["backlog-7"])]),
    (
        Kind.PARTIAL_FAN_OUT,
        "m",
        [*UNKNOWN_PUBLISH, receive(1, "m@left", queue="left"), delete(2, "m@left", queue="left")],
    ),
    (Kind.KEY_REFUSED, "k", [key("create"), key("use", "failed")]),
    (Kind.KEY_UNREVOKED, "k", [key("create"), key("revoke"), key("use")]),
    (Kind.STUCK, "the cluster", [send(0), End(9, stuck="It did not drain.")]),
    (Kind.CRASHED, "at 1.00 s", [Crash(1, "n1: KeyError")]),
    (Kind.WRONG_RESULT, "delay at 2.00 s", [ErrandRun("delay", 1, 2, "failed")]),
    (Kind.FALSE_ALARM, "n1", [FalseAlarm("n1", "False alarm: …")]),
    (Kind.INTERNAL_ERROR, "at 2.00 s", [OUTAGE, Refusal(2, 500, "")]),
    (Kind.NO_CAUSE, "at 50.00 s", [OWN_NODES, Leader(45, "n1", 1), OUTAGE, Refusal(50, 503, "")]),
    (Kind.NO_CAUSE, "at 2.00 s", [OWN_NODES, OUTAGE, Refusal(2, 503, "The memory of n1 is…")]),
    (Kind.UNSTEADY, "the cluster", [OWN_NODES, *(Leader(term, "n1", term) for term in range(4))]),
    (Kind.GROWTH, "n1", usage(memory_mib=lambda at: at)),
    (Kind.GROWTH, "n1", usage(objects=lambda at: 2000 * at)),
    (Kind.GROWTH, "n1", usage(disk_mib=lambda at: at // 5)),
]

INNOCENT = {
    "a queue at its limit": paced(12, lambda n: n, lambda n: 20 + n, lambda n: 21 + n),
    "a queue at its cap": paced(5, lambda n: n, lambda n: 10 + n / 2, lambda _: 14),
    "a burst": paced(6, lambda n: n, lambda _: 20, lambda _: 20.1),
    "a whole back-off": released_and_received(3),
    "a pause that has run out": paced_life(PAUSE, receive(11, **PACED)),
    "an unknown resume": paced_life(PAUSE, PauseCall(0, 2, 3, "unknown"), receive(5, **PACED)),
    "a refusal during a fault": [OWN_NODES, OUTAGE, Refusal(2, 503, "")],
    "a refusal where the faults are not known": [Refusal(2, 503, "")],
    "an errand that a fault cut short": [ErrandRun("delay", 1, 2, "unknown")],
    "memory that swings": usage(memory_mib=lambda at: at % 7 * at),
    "memory that makes one step": usage(memory_mib=lambda at: 50 * (at > 30)),
    "a key's life": [key("create"), key("use"), key("revoke"), key("use", "failed")],
    "a key that a node has not heard of": [key("create", "ok", False), key("use", "failed")],
    "an unknown revocation": [
        key("create"),
        key("revoke", "unknown"),
        key("use"),
        key("use", "failed"),
    ],
    "an unknown publish that never applied": UNKNOWN_PUBLISH,
    "a whole life": [send(0), receive(1), delete(2)],
    "an unknown send that never applied": [send(0, outcome="unknown")],
    "an unknown send that applied late": [send(0, outcome="unknown"), receive(9), delete(10)],
    "an unknown delete that applied": [send(0), receive(1), delete(2, outcome="unknown")],
    "an unknown delete that did not": [
        *(send(0), receive(1), delete(2, outcome="unknown"), receive(9, count=2), delete(10))
    ],
    "a receive that overlaps the delete": [send(0), receive(1), delete(9), receive(9, count=2)],
    "a release": [send(0), receive(1), change(2, 0, "unknown"), receive(3, count=2), delete(4)],
    "an outage under a wrong clock": [
        *(send(0), receive(1), OUTAGE, WRONG_CLOCK, receive(3, count=2), delete(4))
    ],
    "a group in one answer": [*SENT_A_B, receive(2, "a", "b", **FIFO), *DELETED_A_B],
    "a deduplicated send": [send(0, **FIFO), send(1, **FIFO), delete(3, **FIFO)],
    "a late delete of a dead letter": [
        *(send(0, **SOURCE), receive(1, **SOURCE), delete(8, **SOURCE)),
        receive(9, count=2, **DEAD),
    ],
}


@pytest.mark.parametrize(("kind", "subject", "history"), BAD)
def test_it_names_the_violation_and_the_message(kind, subject, history):
    assert [(each.kind, each.subject) for each in check(history)] == [(kind, subject)]


def test_every_kind_of_violation_has_a_bad_history():
    assert {kind for kind, _, _ in BAD} == set(Kind)


@pytest.mark.parametrize("name", INNOCENT)
def test_it_accepts(name):
    assert check([*INNOCENT[name], End(99, digests={"n1": "aa", "n2": "aa"})]) == []

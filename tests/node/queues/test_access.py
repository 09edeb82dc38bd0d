"""A call applies only under the keys and the policy that allowed it, even if it is a retry."""

from quorumq.node.queues import commands as c
from quorumq.node.queues import limits
from quorumq.node.queues.replies import Again

CALL_ID = b"i" * 16


def test_a_retried_receive_gets_nothing_once_the_keys_have_changed(machine):
    machine.send(queue := machine.create("q"))
    receive = c.Receive(queue, 1)
    before = machine.state.access.revision
    assert machine.apply(receive, CALL_ID, 1, c.UNCHECKED, before).messages
    revision = machine.apply(c.SetAccessKeys("", b"sealed")).value

    assert machine.apply(receive, CALL_ID, 2, c.UNCHECKED, before) == Again()
    assert machine.apply(c.Refresh(""), b"", 0, c.UNCHECKED, before) == Again()
    assert machine.apply(receive, CALL_ID, 2, c.UNCHECKED, revision).messages


def test_nor_once_an_upgrade_has_changed_what_their_patterns_mean(machine):
    machine.version = 2
    machine.send(queue := machine.create("q"))
    before = machine.state.access.revision
    assert machine.apply(c.Receive(queue, 1), CALL_ID, 1, c.UNCHECKED, before).messages
    machine.version = 3
    assert machine.apply(c.Receive(queue, 1), CALL_ID, 2, c.UNCHECKED, before) == Again()


def test_nor_once_the_policy_has(machine):
    machine.send(queue := machine.create("q"))
    assert machine.apply(c.Receive(queue, 1), CALL_ID, 1, 0).messages
    machine.set(queue, Policy='{"Statement": [{"Effect": "Deny"}]}')
    assert machine.apply(c.Receive(queue, 1), CALL_ID, 2, 0) == Again()


def test_the_longest_unused_secrets_are_forgotten_first(machine, monkeypatch):
    monkeypatch.setattr(limits, "ACCESS_KEY_USES_KEPT", 2)
    for fingerprint in b"a", b"b", b"a", b"c":
        machine.advance(seconds=1)
        machine.apply(c.NoteAccessKeysUsed("", [fingerprint]))
    now_ms = machine.stamp.wall_ms
    assert machine.state.access.last_used_wall_ms == {b"a": now_ms - 1000, b"c": now_ms}

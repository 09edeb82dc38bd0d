"""The rules for changing the table of keys, with no cluster."""

import pytest

from quorumq.node.keys import changes
from quorumq.node.keys.changes import Create, DropOldSecrets, Revoke, Rotate, SetRights
from quorumq.node.keys.rights import AccessKey, Right
from quorumq.node.keys.table import KeyTable
from quorumq.node.queues.replies import Refused

ADMIN = AccessKey("admin", "the secret in the file")
SEND = {Right.SEND: ["jobs"]}


class Table:
    def __init__(self):
        self.table, self.now_s = KeyTable(), 1000

    def change(self, change):
        """Return the refusal's text, or nothing."""
        result = changes.changed(self.table, change, [ADMIN], {"admin", "elsewhere"}, self.now_s)
        if isinstance(result, Refused):
            return result.message
        self.table = result
        return ""

    def secrets_of(self, key_id):
        keys = self.table.in_force([ADMIN])
        return {key.secret: key.until_s for key in keys if key.id == key_id}


@pytest.fixture
def keys():
    keys = Table()
    assert not keys.change(Create("shop", "one", SEND))
    return keys


@pytest.mark.parametrize(
    "change",
    [Create("new", "x", SEND), SetRights("shop", None), Rotate("shop", "two", 60), Revoke("shop")],
)
def test_a_retry_changes_nothing_more(keys, change):
    before = keys.table
    assert not keys.change(change)
    after, keys.now_s = keys.table, 1010
    assert not keys.change(change)
    assert keys.table == after != before


def test_a_name_is_not_taken_twice(keys):
    assert "exists already" in keys.change(Create("shop", "two", SEND))
    for key_id in "admin", "elsewhere":
        for change in Create(key_id, "x", SEND), SetRights(key_id, SEND), Rotate(key_id, "x", 0):
            assert "in a node's settings" in keys.change(change)


def test_a_later_rotation_can_shorten_an_overlap_but_not_lengthen_it(keys):
    keys.change(Rotate("shop", "two", 100))
    keys.change(Rotate("shop", "three", 500))
    assert keys.secrets_of("shop") == {"three": None, "two": 1500, "one": 1100}
    keys.change(Rotate("shop", "four", 200))
    assert keys.secrets_of("shop") == {"four": None, "three": 1200, "two": 1200, "one": 1100}
    keys.change(Rotate("shop", "five", 0))
    assert keys.secrets_of("shop") == {"five": None}


def test_old_secrets_are_bounded_and_can_be_ended(keys):
    refusals = [keys.change(Rotate("shop", str(number), 60)) for number in range(5)]
    assert refusals[:4] == [""] * 4
    assert "--old-secrets" in refusals[4]
    keys.change(DropOldSecrets("shop"))
    assert keys.secrets_of("shop") == {"3": None}


def test_the_last_administrator_stays(keys):
    assert "last administrator" in keys.change(Revoke("admin"))
    assert not keys.change(SetRights("shop", None))
    assert not keys.change(Revoke("admin"))
    assert "last administrator" in keys.change(Revoke("shop"))
    assert "last administrator" in keys.change(SetRights("shop", SEND))


def test_a_revoked_file_key_stays_revoked_whatever_is_done_with_its_name(keys, monkeypatch):
    monkeypatch.setattr(changes, "REVOKED_KEPT", 2)
    keys.change(SetRights("shop", None))
    keys.change(Revoke("admin"))
    assert not keys.change(Create("admin", "a new one", SEND))
    assert keys.secrets_of("admin") == {"a new one": None}
    keys.change(Revoke("admin"))
    for name in "abcd":
        assert not keys.change(Create(name, "x", SEND)) + keys.change(Revoke(name))
    assert keys.table.revoked == ["admin", "c", "d"]
    assert keys.secrets_of("admin") == {}


def test_a_misspelt_name_is_not_taken_for_a_revocation(keys):
    assert "There is no key shpo" in keys.change(Revoke("shpo"))


def test_a_full_table_refuses_to_grow_but_not_to_shrink(keys, monkeypatch):
    monkeypatch.setattr(changes, "TABLE_BYTES_MAX", 10)
    assert "A cluster can hold" in keys.change(Create("more", "x", SEND))
    assert not keys.change(Rotate("shop", "two", 0))
    assert not keys.change(Revoke("shop"))

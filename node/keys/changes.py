"""What an administrator can do to the table of keys, and what is refused.

A change that has been made already leaves the table as it is, so a retry does no harm.
"""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from quorumq.node.keys.rights import AccessKey, Rights, version_needed
from quorumq.node.keys.table import ClusterKey, KeyTable, OldSecret
from quorumq.node.queues.commands import SetAccessKeys
from quorumq.node.queues.replies import Error, Refused, bad_parameter

KEYS_MAX = 1000
TABLE_BYTES_MAX = 512 << 10  # each change puts the whole table in the log
OLD_SECRETS_MAX = 4
REVOKED_KEPT = 1000  # beside those that a node's settings still give


class _Change(Struct, array_like=True, tag=True):
    id: str


class Create(_Change):
    secret: str
    rights: Rights


class SetRights(_Change):
    rights: Rights


class Rotate(_Change):
    secret: str
    overlap_s: int


class DropOldSecrets(_Change):
    pass


class Revoke(_Change):
    pass


class Resume(Struct, array_like=True, tag=True):
    ids: list[str]


KeyChange = Create | SetRights | Rotate | DropOldSecrets | Revoke | Resume


def version_for(change: KeyChange) -> int:
    """Every member must have this machine version, or it could not read the changed table."""
    rights = change.rights if isinstance(change, Create | SetRights) else None
    return max(SetAccessKeys.since, version_needed(rights))


def changed(
    table: KeyTable,
    change: KeyChange,
    own_file_keys: Sequence[AccessKey],
    ids_in_files: Collection[str],
    now_s: float,
) -> KeyTable | Refused:
    """`ids_in_files` are those in the settings of any node that this one has heard from."""
    if isinstance(change, Resume):
        return _resumed(table, change.ids)
    if isinstance(change, Revoke):
        result = _revoked(table, change.id, ids_in_files)
    elif isinstance(key := _changed_key(table, change, ids_in_files, now_s), Refused):
        return key
    else:
        result = replace(table, keys=table.keys | {change.id: key})
    if isinstance(result, Refused):
        return result
    working = (key for key in result.in_force(own_file_keys) if not key.is_suspended)
    if not any(key.is_administrator for key in working):
        return bad_parameter(
            f"{change.id} is the last administrator's key. First make another with "
            "`quorumq key create NAME --administrator`."
        )
    size, size_before = (len(msgspec.msgpack.encode(each.keys)) for each in (result, table))
    if len(result.keys) > KEYS_MAX or size > max(size_before, TABLE_BYTES_MAX):
        limits = f"{KEYS_MAX:,} keys, of {TABLE_BYTES_MAX >> 10} KiB in all with their patterns"
        return Refused(Error.OVER_LIMIT, f"A cluster can hold {limits}.")
    return result


def _changed_key(
    table: KeyTable, change: _Change, ids_in_files: Collection[str], now_s: float
) -> ClusterKey | Refused:
    key = table.keys.get(change.id)
    if change.id in ids_in_files and not table.overrides(change.id):
        return bad_parameter(
            f"The key {change.id} is in a node's settings. Change it there and reload, or make a "
            "key of another name and revoke this one."
        )
    if isinstance(change, Create):
        if key is None or key.secret == change.secret:
            return key or ClusterKey(change.secret, change.rights, now_s)
        return bad_parameter(
            f"The key {change.id} exists already. `quorumq key set` changes its rights, and "
            "`quorumq key rotate` gives it a new secret."
        )
    if key is None:
        return _unknown(table, change.id)
    if isinstance(change, SetRights):
        return replace(key, rights=change.rights)
    if isinstance(change, Rotate):
        return key if key.secret == change.secret else _rotated(key, change, now_s)
    return replace(key, old_secrets=[])


def _rotated(key: ClusterKey, change: Rotate, now_s: float) -> ClusterKey | Refused:
    # The secret of a suspended key is from a backup, and may be one that had leaked.
    end_s = now_s if key.is_suspended else now_s + change.overlap_s
    old = [OldSecret(key.secret, end_s)]
    old += [replace(each, until_s=min(each.until_s, end_s)) for each in key.old_secrets]
    old = [each for each in old if each.until_s > now_s]
    if len(old) > OLD_SECRETS_MAX:
        return bad_parameter(
            f"{change.id} has {OLD_SECRETS_MAX} old secrets that still work. End them with "
            f"`quorumq key revoke {change.id} --old-secrets`."
        )
    return replace(key, secret=change.secret, old_secrets=old)


def _revoked(table: KeyTable, key_id: str, ids_in_files: Collection[str]) -> KeyTable | Refused:
    if key_id not in table.keys and key_id in table.revoked:
        return table
    if key_id not in table.keys and key_id not in ids_in_files:
        return _unknown(table, key_id)
    revoked = [each for each in table.revoked if each != key_id] + [key_id]
    forgotten = {each for each in revoked[:-REVOKED_KEPT] if each not in ids_in_files}
    return replace(
        table,
        keys={other: key for other, key in table.keys.items() if other != key_id},
        revoked=[each for each in revoked if each not in forgotten],
    )


def _resumed(table: KeyTable, key_ids: Sequence[str]) -> KeyTable | Refused:
    for key_id in key_ids:
        if key_id not in table.keys:
            return _unknown(table, key_id)
    resumed = {key_id: replace(table.keys[key_id], is_suspended=False) for key_id in key_ids}
    return replace(table, keys=table.keys | resumed)


def _unknown(table: KeyTable, key_id: str) -> Refused:
    if key_id in table.revoked:
        return Refused(Error.NOT_FOUND, f"The key {key_id} has been revoked.")
    return Refused(Error.NOT_FOUND, f"There is no key {key_id}. See `quorumq key list`.")

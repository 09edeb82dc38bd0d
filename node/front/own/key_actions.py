"""Our own actions on access keys. The caller makes each secret, so that a retry has the same."""

import msgspec

from quorumq.node import seam
from quorumq.node.front.base.caller import Caller
from quorumq.node.front.base.context import ask
from quorumq.node.front.base.parameters import Parameters
from quorumq.node.front.base.results import Result
from quorumq.node.front.driver import Steps
from quorumq.node.front.errors import ApiError, Kind, check_range, invalid, missing, required
from quorumq.node.front.own import parameters
from quorumq.node.keys import changes
from quorumq.node.keys.rights import (
    HOW_TO_MAKE_A_KEY,
    KEY_ID,
    KEY_SECRET_LENGTH_MIN,
    PATTERN,
    PATTERN_RULE,
    AccessKey,
    Right,
    Rights,
    is_fit_secret,
)

OVERLAP_S_MAX = 365 * 86400
SECRET_LENGTH_MAX = 128


def create_key(caller: Caller, request: parameters.ChangeKey) -> Steps[Result]:
    key_id = _id_in(caller, request)
    return _change(caller, changes.Create(key_id, _secret(request), _rights(request)))


def set_key(caller: Caller, request: parameters.ChangeKey) -> Steps[Result]:
    return _change(caller, changes.SetRights(_id_in(caller, request), _rights(request)))


def rotate_key(caller: Caller, request: parameters.ChangeKey) -> Steps[Result]:
    key_id, overlap_s = _id_in(caller, request), request.overlap_seconds
    if overlap_s is None:
        raise missing("OverlapSeconds")
    check_range("OverlapSeconds", overlap_s, 0, OVERLAP_S_MAX)
    return _change(caller, changes.Rotate(key_id, _secret(request), overlap_s))


def revoke_key(caller: Caller, request: parameters.ChangeKey) -> Steps[Result]:
    kind = changes.DropOldSecrets if request.only_old_secrets else changes.Revoke
    return _change(caller, kind(_id_in(caller, request)))


def resume_keys(caller: Caller, request: parameters.ResumeKeys) -> Steps[Result]:
    """Each is named, so that none comes back which the administrator has not seen."""
    _administrator(caller)
    if not (key_ids := request.key_ids):
        raise missing("KeyIds")
    return _change(caller, changes.Resume(sorted(set(map(_checked_id, key_ids)))))


def list_keys(caller: Caller, _: Parameters) -> Steps[Result]:
    _administrator(caller)
    yield from caller.refresh()
    found = yield from ask(seam.ListKeys(), seam.KeySummaries)
    return {"Keys": msgspec.to_builtins(found.keys, str_keys=True)}


def _change(caller: Caller, change: changes.KeyChange) -> Steps[Result]:
    yield from caller.refresh()
    fingerprint = _administrator(caller).fingerprint
    asked = seam.ChangeKey(change, caller.as_actor(), fingerprint, *caller.identity())
    return {"Unconfirmed": (yield from ask(asked, seam.KeyChanged)).unconfirmed}


def _administrator(caller: Caller) -> AccessKey:
    if caller.key is None:
        message = "This node runs with --no-auth. Keys need an administrator's key first."
        raise ApiError(Kind.UNSUPPORTED, f"{message} {HOW_TO_MAKE_A_KEY}")
    if not caller.key.is_administrator:
        raise caller.denial(f"This needs an administrator's key, not {caller.key.id}.")
    return caller.key


def _id_in(caller: Caller, request: parameters.ChangeKey) -> str:
    _administrator(caller)
    return _checked_id(required("KeyId", request.key_id))


def _checked_id(key_id: str) -> str:
    if not KEY_ID.fullmatch(key_id):
        raise invalid("KeyId", key_id, "A key's name has 1 to 128 letters, digits and _.- only")
    return key_id


def _secret(request: parameters.ChangeKey) -> str:
    secret = required("Secret", request.secret)
    if not is_fit_secret(secret) or len(secret) > SECRET_LENGTH_MAX:
        lengths = f"{KEY_SECRET_LENGTH_MIN} to {SECRET_LENGTH_MAX}"
        raise ApiError(Kind.PARAMETER_VALUE, f"A secret has {lengths} printable characters.")
    return secret


def _rights(request: parameters.ChangeKey) -> Rights:
    given = request.rights or {}
    rights = {right: sorted(set(given[right])) for right in Right if given.get(right)}
    if bool(rights) == bool(request.administrator):
        message = "A key is either an administrator's, which has every right, or has some rights."
        raise ApiError(Kind.PARAMETER_VALUE, message)
    for right, patterns in rights.items():
        for pattern in patterns:
            if not PATTERN.fullmatch(pattern):
                raise invalid(right, pattern, PATTERN_RULE)
    return rights or None

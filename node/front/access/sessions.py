"""The cookie of a browser that has signed in to the console.

It is signed with the key's own secret. So any node can check it, with no leader and nothing stored,
and it ends when that secret does.
"""

import hashlib
import hmac
import re
import time

from quorumq.node.front.access.keys import KnownKeys, NotAuthenticated, wrong_secret
from quorumq.node.front.errors import Kind
from quorumq.node.keys.rights import KEY_ID, AccessKey

LIFE_S = 12 * 3600
_VALUE = re.compile(rf"({KEY_ID.pattern})~([0-9]{{1,12}})~([0-9a-f]{{64}})")


def cookie_name(host: str) -> str:
    """A browser shares cookies between ports, which may be different clusters."""
    return f"quorumq-{hashlib.sha256(host.encode(errors='replace')).hexdigest()[:8]}"


def cookie_for(key: AccessKey) -> str:
    until_s = str(int(time.time()) + LIFE_S)
    return f"{key.id}~{until_s}~{_signature(key, until_s)}"


def key_from_cookie(value: str, keys: KnownKeys) -> AccessKey:
    if not (parts := _VALUE.fullmatch(value)):
        raise NotAuthenticated(Kind.UNSIGNED, "Sign in first.", "unsigned")
    key_id, until_s, signature = parts.groups()
    if int(until_s) < time.time():
        raise NotAuthenticated(Kind.UNSIGNED, "The session has ended.", "unsigned")
    for key in keys.with_id(key_id):
        if hmac.compare_digest(signature, _signature(key, until_s)):
            return keys.let_in(key)
    raise wrong_secret(key, f"The secret of the access key {key.id} has changed.")


def _signature(key: AccessKey, until_s: str) -> str:
    return hmac.digest(key.secret.encode(), f"console {key.id} {until_s}".encode(), "sha256").hex()

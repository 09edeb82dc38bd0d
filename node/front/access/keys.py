"""The access keys as a front knows them, and what it tells the core of their use."""

import time

from quorumq.node import seam
from quorumq.node.front.errors import ApiError, Kind
from quorumq.node.keys.rights import AccessKey
from quorumq.node.keys.usage import KeyUsage


class NotAuthenticated(ApiError):
    def __init__(
        self, kind: Kind, message: str, reason: str, key_id: str = "", may_be_new: bool = False
    ) -> None:
        """`reason` is for the log. An unknown id is never given, as it may be a swapped secret."""
        super().__init__(kind, message)
        self.reason, self.key_id = reason, key_id
        self.may_be_new = may_be_new  # a later table of keys could let the caller in


class KeysOutdated(Exception):
    """The keys have changed since the request was let in, so it must begin again."""


class KnownKeys:
    def __init__(self, key_usage: KeyUsage) -> None:
        self.table = seam.AccessKeys()  # it lets nobody in, until the core has sent its own
        self.key_usage = key_usage

    def update(self, table: seam.AccessKeys) -> None:
        self.table = table

    def with_id(self, key_id: str) -> list[AccessKey]:
        """One for each of its secrets."""
        if keys := self.table.by_id.get(key_id):
            return keys
        if key_id in self.table.revoked:
            message = f"The access key {key_id} has been revoked."
            raise NotAuthenticated(Kind.UNKNOWN_KEY, message, "revoked", key_id, may_be_new=True)
        message = "This node has no access key with that id."
        raise NotAuthenticated(Kind.UNKNOWN_KEY, message, "unknown key", may_be_new=True)

    def let_in(self, key: AccessKey) -> AccessKey:
        """The caller has shown this key's secret."""
        if key.until_s is not None and time.time() >= key.until_s:
            raise _replaced(key)
        if key.is_suspended:
            raise _suspended(key)
        self.key_usage.used.add(key.fingerprint)
        return key

    def let_in_again(self, earlier: AccessKey) -> AccessKey:
        for key in self.with_id(earlier.id):
            if key is earlier:
                raise self.behind()
            if key.secret == earlier.secret:
                return self.let_in(key)
        raise _replaced(earlier)

    def turn_away(self, address: str, error: ApiError) -> ApiError:
        """SDKs never retry a 403, so a node that may just be behind must not answer with one."""
        if isinstance(error, NotAuthenticated):
            if error.may_be_new and not self.table.is_current:
                return self.behind()
            self.key_usage.note_refused((address, error.key_id, error.reason))
        return error

    def behind(self) -> ApiError:
        """For a request that the cluster's keys may allow, though those known here do not."""
        if self.table.is_damaged:
            return ApiError(Kind.UNAVAILABLE, f"{seam.DAMAGED}. Try again.")
        return ApiError(
            Kind.UNAVAILABLE,
            "This node is not ready, and the access keys that it knows so far do not allow this "
            "request. Try again.",
        )


def wrong_secret(key: AccessKey, message: str) -> NotAuthenticated:
    return NotAuthenticated(Kind.BAD_SIGNATURE, message, "wrong secret", key.id, key.is_replicated)


def _suspended(key: AccessKey) -> NotAuthenticated:
    message = (
        f"The access key {key.id} is suspended, as this cluster was restored or recovered. Try "
        f"again once an administrator has run `quorumq key resume {key.id}`."
    )
    return NotAuthenticated(Kind.UNAVAILABLE, message, "suspended", key.id)


def _replaced(key: AccessKey) -> NotAuthenticated:
    message = f"This secret of the access key {key.id} has been replaced, and no longer works."
    return NotAuthenticated(Kind.BAD_SIGNATURE, message, "replaced secret", key.id)

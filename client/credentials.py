"""The key that signs a request, and what to say if a server does not take it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from quorumq.client.errors import Refused

_NOT_LET_IN = ("InvalidClientTokenId", "SignatureDoesNotMatch", "HTTP 401")


@dataclass(frozen=True)
class Credentials:
    key_id: str
    secret: str = field(repr=False)
    session_token: str | None = field(default=None, repr=False)

    @staticmethod
    def from_environment() -> "Credentials":
        """Those in the variables, or else some that only a node without keys takes."""
        return login.credentials if (login := login_from_variables()) else _ANONYMOUS


_ANONYMOUS = Credentials("anonymous", "anonymous")


class Login(NamedTuple):
    """The outcome of looking for credentials.

    A node without keys takes any, so finding none is an error only once a server refuses.
    """

    credentials: Credentials = _ANONYMOUS
    problem: str = ""  # why these credentials are only a stand-in
    remark: str = ""  # where they came from, if that may be a surprise
    renew: Callable[[], Credentials] | None = None  # for those that expire; it may block

    def explain(self, refusal: Refused) -> Refused:
        if refusal.code not in _NOT_LET_IN:
            return refusal
        message = self.problem or f"{refusal.message} {self.remark}".strip()
        return Refused(refusal.code, message, refusal.after_retry)


def no_login(where: str) -> Login:
    return Login(problem=f"The server needs an access key, and no credentials were found {where}")


def login_from_variables() -> Login | None:
    for prefix in "QUORUMQ", "AWS":
        id_name, secret_name = f"{prefix}_ACCESS_KEY_ID", f"{prefix}_SECRET_ACCESS_KEY"
        if key_id := os.environ.get(id_name):
            secret = os.environ.get(secret_name, "")
            token = os.environ.get(f"{prefix}_SESSION_TOKEN", "").strip() or None
            problem = "" if secret else f"{id_name} is set, but its secret, {secret_name}, is not."
            return Login(Credentials(key_id, secret, token), problem)
    return None

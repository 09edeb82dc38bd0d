"""What a call can raise."""

import errno
from collections.abc import Iterable


class QuorumqError(Exception):
    pass


class Misconfigured(QuorumqError, ValueError):
    """The arguments, variables or AWS files do not say clearly where to call, or as whom."""


class Refused(QuorumqError):
    """The server said no. `code` is SQS's, such as AWS.SimpleQueueService.NonExistentQueue."""

    def __init__(self, code: str, message: str, after_retry: bool = False) -> None:
        super().__init__(code, message, after_retry)
        self.code, self.message = code, message
        self.after_retry = after_retry  # an earlier attempt went unanswered, and may have applied

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Unreachable(QuorumqError):
    """No endpoint completed the call in time. It may or may not have been applied."""

    def __init__(
        self, message: str, causes: Iterable[Exception] = (), is_silence: bool = False
    ) -> None:
        """`causes` holds the last failure at each endpoint."""
        super().__init__(message)
        self.is_silence = is_silence  # no endpoint has answered at all
        numbers = {getattr(cause, "errno", None) for cause in causes}
        self.connections_refused = numbers == {errno.ECONNREFUSED}

"""What a call can raise."""


class QuorumqError(Exception):
    pass


class Refused(QuorumqError):
    """The server said no. `code` is SQS's, such as AWS.SimpleQueueService.NonExistentQueue."""

    def __init__(self, code: str, message: str, after_retry: bool = False) -> None:
        super().__init__(code, message, after_retry)
        self.code, self.message = code, message
        self.after_retry = after_retry  # an earlier attempt went unanswered, and may have applied

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Unreachable(QuorumqError):
    """No endpoint answered in time. The call may or may not have been applied."""

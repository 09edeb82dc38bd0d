"""SNS's ways of saying that a parameter is wrong. The words are those that AWS was seen to use."""

from typing import Self

from quorumq.node.front.errors import ApiError, Cause, Kind


class InvalidParameter(ApiError):
    def __init__(self, text: str, cause: Cause | None = None) -> None:
        super().__init__(Kind.SNS_PARAMETER, f"Invalid parameter: {text}", cause)
        self.text = text

    @classmethod
    def saying(cls, sentence: str) -> Self:
        """For a sentence that names no parameter."""
        return cls(sentence, Cause("", sentence))

    @classmethod
    def because(cls, parameter: str, reason: str) -> Self:
        return cls(f"{parameter} Reason: {reason}", Cause(parameter, reason))

    @classmethod
    def of_attribute(cls, name: str, reason: str) -> Self:
        return cls(f"{name}: {reason}", Cause(name, reason))

    def within(self, parameter: str) -> Self:
        """The same, as a part of that parameter."""
        return type(self)(f"{parameter} Reason: {self.text}", self.cause)


def no_topic() -> ApiError:
    return ApiError(Kind.SNS_NOT_FOUND, "Topic does not exist")

"""What differs between services in the Query protocol."""

from collections.abc import Collection, Mapping

from quorumq.node.front.errors import ApiError


class Dialect:
    """How a service writes its lists and maps. This is AWS's usual way, which SQS departs from."""

    error_extras: Mapping[str, str] = {}  # further members of every error

    def __init__(self, namespace: str, maps: Collection[str]) -> None:
        """`maps` are the members of results that are maps rather than structures."""
        self.namespace, self.maps = namespace, maps

    def item_path(self, collection: str, is_map: bool, action: str) -> tuple[str, ...]:
        """The names that lead to each item, as in Tags.member.1."""
        return collection, "entry" if is_map else "member"

    def pair_names(self, collection: str) -> tuple[str, str]:
        return "key", "value"

    def error_message(self, error: ApiError) -> str:
        return error.message

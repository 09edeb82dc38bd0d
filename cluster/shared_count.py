"""A number of which each of several processes has its own part, in memory that they all see."""

INT_BYTES = 8


class SharedCount:
    def __init__(self, memory: memoryview | None = None, own: int = 0) -> None:
        """The default is for a process that is alone."""
        self._parts = (memory or memoryview(bytearray(INT_BYTES))).cast("q")
        self._own = own

    @property
    def own(self) -> int:
        return self._parts[self._own]

    @own.setter
    def own(self, part: int) -> None:
        self._parts[self._own] = part

    @property
    def total(self) -> int:
        return sum(self._parts)

    @property
    def own_is_least(self) -> bool:
        return self.own == min(self._parts)

"""The same tests on quorumq and its peers, in alternating rounds.

A system stays up, idle, while the others are measured. It is started again only for a test that
needs another setup, or after one that signalled a node.
"""

import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack

from quorumq.chaos.bench.rows import Test
from quorumq.chaos.bench.run import Figures
from quorumq.chaos.bench.systems import SIGNALS, Setup, System, started


class _Contender(ExitStack):
    def __init__(self, name: str, tests: Sequence[Test]) -> None:
        super().__init__()
        self._name, self._tests = name, [test for test in tests if name in test.systems]
        self._slowable = any("slow_disk_ms" in test.options for test in self._tests)
        self._running: tuple[Setup, System] | None = None

    def one_round(self, seconds: float) -> Iterator[Figures]:
        for test in self._tests:
            window_s = seconds / 2 if test.workload in SIGNALS else seconds
            system = self._set_up(test.setup)
            figures = system.measure(test.workload, seconds=window_s, **test.options)
            if test.workload in SIGNALS:  # even a thawed node may take long to be whole again
                self._running = None
                self.close()
            yield {"system": self._name, "test": test.name, **figures}

    def _set_up(self, setup: Setup) -> System:
        if self._running is None or self._running[0] != setup:
            self.close()
            self._running = setup, self.enter_context(started(self._name, setup, self._slowable))
        return self._running[1]


def measure(
    names: Sequence[str], tests: Sequence[Test], rounds: int, seconds: float
) -> Generator[Figures, None, None]:
    with ExitStack() as stack:
        contenders = [stack.enter_context(_Contender(name, tests)) for name in dict.fromkeys(names)]
        for _ in range(rounds):
            label = uuid.uuid4().hex[:8]  # one file can hold the rounds of several commands
            for contender in contenders:
                for figures in contender.one_round(seconds):
                    yield figures | {"round": label}

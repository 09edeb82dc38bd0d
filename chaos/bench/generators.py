"""Load from several processes at once, for a cluster that one cannot keep busy."""

import multiprocessing
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from quorumq.chaos.bench.run import Figures

_measure: Callable[[], Figures]  # a forked process inherits it, and it need not be picklable


def measure_together(measure: Callable[[], Figures], count: int) -> Figures:
    """Each process runs the whole workload, on queues of its own."""
    global _measure
    _measure = measure
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool:
        return combined(list(pool.map(_run, range(count))))


def combined(parts: list[Figures]) -> Figures:
    figures: Figures = {}
    for name in [name for name in parts[0] if all(name in part for part in parts)]:
        values = [part[name] for part in parts]
        if name == "errors":
            figures[name] = dict(sum(map(Counter, values), Counter()))
        elif name == "generator_cpu_us_per_message":
            figures[name] = round(sum(values) / len(values))
        elif name.endswith("cpu_us_per_message"):
            # Each has divided all the servers' time by its own messages alone.
            figures[name] = round(1 / sum(1 / each for each in values), 1) if all(values) else 0
        else:
            figures[name] = sum(values)
    return figures


def _run(_number: int) -> Figures:
    return _measure()

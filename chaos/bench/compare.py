"""The same workloads on quorumq and its peers, in alternating rounds, as a table and a chart."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from quorumq.chaos.bench.run import Figures
from quorumq.chaos.bench.systems import SIGNALS, started

COLUMNS = {  # by heading: the test and its figure
    "Batches, msg/s": ("batch", "messages_per_s"),
    "Singles, msg/s": ("single", "messages_per_s"),
    "Delivery p50, ms": ("latency", "delivery_p50_ms"),
    "Delivery p99, ms": ("latency", "delivery_p99_ms"),
    "Pause, kill -9, ms": ("kill", "pause_ms"),
    "Pause, freeze, ms": ("freeze", "pause_ms"),
    "Pause, SIGTERM, ms": ("stop", "pause_ms"),
    "FIFO batches, msg/s": ("fifo", "messages_per_s"),
    "Signed batches, msg/s": ("signed", "messages_per_s"),
}
Medians = dict[str, dict[str, float]]  # by system and heading


def one_round(name: str, seconds: float) -> Iterator[Figures]:
    def measure(test: str, workload: str = "", groups: int = 0) -> Figures:
        window_s = seconds / 2 if test in SIGNALS else seconds
        figures = system.measure(workload or test, seconds=window_s, groups=groups)
        return {"system": name, "test": test, **figures}

    with started(name) as system:
        yield measure("batch")
        if name == "quorumq":  # this runs next to the rate that it is compared with
            yield measure("fifo", "batch", groups=100)
        yield from map(measure, ("single", "latency"))
        if len(system.urls) == 1:
            return
        yield measure("kill")
    with started(name) as system:
        yield measure("freeze")
        if name == "quorumq":
            yield measure("stop")
    if name == "quorumq":
        with started(name, signed=True) as system:
            yield measure("signed", "batch")


def medians(results: Iterable[Figures]) -> Medians:
    found: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for heading, (test, figure) in COLUMNS.items():
            if result["test"] == test and figure in result:
                found[result["system"]][heading].append(result[figure])
    return {
        system: {heading: statistics.median(values) for heading, values in columns.items()}
        for system, columns in found.items()
    }


def table(figures: Medians) -> str:
    rows: list[Sequence[str]] = [["", *figures], ["---", *["---:"] * len(figures)]]
    for heading in COLUMNS:
        rows.append([heading, *(_shown(each.get(heading)) for each in figures.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(figures: Medians) -> str:
    """An SVG of bars, legible on a light or a dark page."""
    shapes, height = [], 30 + 22 * len(figures) + 16
    for panel, heading in enumerate(list(COLUMNS)[:3] + list(COLUMNS)[4:5]):
        left, top = 400 * (panel % 2), height * (panel // 2)
        values = {system: each[heading] for system, each in figures.items() if heading in each}
        better = "more" if "msg/s" in heading else "less"
        shapes.append(
            f'<text x="{left}" y="{top + 16}" font-weight="600">{heading} ({better} wins)</text>'
        )
        for row, (system, value) in enumerate(values.items()):
            y, width = top + 28 + 22 * row, max(230 * value / (max(values.values()) or 1), 1)
            colour = "#2f81f7" if system == "quorumq" else "#8b949e"
            shapes += [
                f'<text x="{left}" y="{y + 12}">{system}</text>',
                f'<rect x="{left + 80}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>',
                f'<text x="{left + 86 + width:.0f}" y="{y + 12}">{_shown(value)}</text>',
            ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{2 * height}" fill="#768390" '
        f'font-family="system-ui, sans-serif" font-size="13">\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _shown(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.2f}"

"""The medians of `compare`'s results, as a table and a chart."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from quorumq.chaos.bench.rows import TESTS, Test
from quorumq.chaos.bench.run import Figures

_CHARTED = "batch", "single", "latency", "kill"


def table(results: Sequence[Figures]) -> str:
    systems = _systems(results)
    rows = [["", *systems, "Ratio"], ["---", *["---:"] * (len(systems) + 1)]]
    for test in TESTS.values():
        for heading, figure in test.rows().items():
            cells = {s: _shown(v) for s, v in _medians(results, test.name, figure).items()}
            if figure == "messages_per_s":
                for system, cpu_us in _medians(results, test.name, "cpu_us_per_message").items():
                    cells[system] += f" ({_shown(cpu_us)} µs)"
            if cells:
                ratio = _ratio(results, test, figure)
                rows.append([heading, *(cells.get(system, "") for system in systems), ratio])
    legend = (
        "In brackets is the servers' CPU time for a message. A ratio is quorumq's figure over "
        "RabbitMQ's, or over its own plain one, as the median of the rounds."
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", legend])


def chart(results: Sequence[Figures]) -> str:
    """An SVG of bars, legible on a light or a dark page."""
    shapes, height = [], 30 + 22 * len(_systems(results)) + 16
    for panel, name in enumerate(_CHARTED):
        heading, figure = next(iter(TESTS[name].rows().items()))
        left, top = 400 * (panel % 2), height * (panel // 2)
        values = _medians(results, name, figure)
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


def _systems(results: Sequence[Figures]) -> list[str]:
    return list(dict.fromkeys(result["system"] for result in results))


def _medians(results: Sequence[Figures], test: str, figure: str) -> dict[str, float]:
    found = defaultdict(list)
    for result in results:
        if result["test"] == test and figure in result:
            found[result["system"]].append(result[figure])
    return {system: statistics.median(values) for system, values in found.items()}


def _ratio(results: Sequence[Figures], test: Test, figure: str) -> str:
    """The machine's speed wanders, so only figures of the same round are divided."""

    def by_round(system: str, name: str) -> dict[object, float]:
        found = [r for r in results if (r["system"], r["test"]) == (system, name) and figure in r]
        return {result.get("round", n): result[figure] for n, result in enumerate(found)}

    base = by_round("quorumq", test.plain) if test.plain else by_round("rabbitmq", test.name)
    ratios = [ours / base[n] for n, ours in by_round("quorumq", test.name).items() if base.get(n)]
    if not ratios:
        return ""
    return _shown(statistics.median(ratios)) + (" of plain" if test.plain else "")


def _shown(value: float) -> str:
    """Noise allows two significant digits, and a third where the first is a 1."""
    digits = 3 if f"{value:e}".startswith("1") else 2
    rounded = f"{value:.{digits - 1}e}"
    decimals = max(digits - 1 - int(rounded.partition("e")[2]), 0)
    return f"{float(rounded):,.{decimals}f}"

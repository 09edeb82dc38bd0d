"""One self-contained HTML page about a run. It has no script."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import get_args

from quorumq.chaos.judge.history import Call, Outcome
from quorumq.chaos.judge.summary import Summary

_LISTED_MAX = 200
_HEIGHT, _TOP, _LEFT, _BOTTOM = 190, 96, 56, 24
_PIXELS_PER_S = 8
_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --dim: #5b6675; --rule: #d9dee5; --paper: #fff;
  --one: #1665c0; --two: #c2570c; --fault: #f3b43f38; --pass: #157a3c; --fail: #c22525; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --dim: #9aa5b4; --rule: #323b47;
  --paper: #14181e; --one: #6cb1ff; --two: #ffa564; --pass: #55cf84; --fail: #ff7d7d; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1100px; margin: 2rem auto; padding: 0 1rem; }
h1 { margin: 0; } h2 { margin: 2rem 0 .3rem; font-size: 1.15rem; } p { color: var(--dim); }
.pass { color: var(--pass); } .fail { color: var(--fail); }
dl { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; } dt { color: var(--dim); }
dd { margin: 0; font-size: 1.4rem; font-weight: 600; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .25rem 1rem .25rem 0; border-bottom: 1px solid var(--rule); }
.charts { overflow-x: auto; } svg { display: block; }
svg text { fill: var(--dim); font-size: 11px; }
.grid { stroke: var(--rule); } .fault { fill: var(--fault); }
.leader { stroke: var(--dim); stroke-dasharray: 2 3; } svg text.name { fill: var(--ink); }
polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round; }
.one { stroke: var(--one); color: var(--one); } .two { stroke: var(--two); color: var(--two); }
"""

Series = list[tuple[float, float]]


def render(summary: Summary) -> str:
    figures = {
        "Messages acknowledged": summary.sent,
        "Deliveries": summary.delivered,
        "Faults": len(summary.faults),
        "Leaders": len(summary.leaders),
    }
    figures |= {f"Calls {outcome}": summary.outcomes[outcome] for outcome in get_args(Outcome)}
    faults = [
        (f"{each.began:.1f} s", each.kind, each.detail, f"{summary.gap_s(each):.2f} s")
        for each in summary.faults
    ]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        """<meta http-equiv="Content-Security-Policy" """
        """content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>quorumq chaos: {summary.verdict}</title><style>{_STYLE}</style>",
        f'<h1 class="{"fail" if summary.violations else "pass"}">{summary.verdict}</h1>',
        f"<p>{escape(summary.description)}; {summary.seconds:,.0f} s with the drain.</p><dl>",
        *(f"<div><dt>{name}</dt><dd>{value:,}</dd></div>" for name, value in figures.items()),
        "</dl>",
    ]
    for kind, violations in summary.by_kind().items():
        rows = [(each.subject, each.detail) for each in violations[:_LISTED_MAX]]
        heading = f'<h2 class="fail">{kind} ({len(violations):,})</h2>'
        parts += [heading, _table(("What", "How"), rows)]
    parts += _charts(summary)
    if faults:
        parts += [
            "<h2>Faults</h2><p>The gap is the longest time with no acknowledged send, from the "
            "start of the fault until every node was ready again.</p>",
            _table(("At", "Fault", "Target", "Gap"), faults),
        ]
    return "\n".join(parts)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', heads)}{''.join(row('td', cells) for cells in rows)}</table>"


def _charts(summary: Summary) -> list[str]:
    step_s = max(0.5, summary.seconds / 2000)
    steps = range(math.ceil(summary.seconds / step_s))

    def by_step(calls: list[Call]) -> dict[int, list[Call]]:
        grouped = defaultdict(list)
        for call in calls:
            grouped[int(call.ended / step_s)].append(call)
        return grouped

    def rate(calls: list[Call]) -> Series:
        grouped = by_step(calls)
        counts = (sum(len(call.items) for call in grouped.get(step, ())) for step in steps)
        return [((step + 0.5) * step_s, count / step_s) for step, count in enumerate(counts)]

    def latency_ms(share: float) -> Series:
        points = []
        for step, calls in sorted(by_step(summary.sends).items()):
            took = sorted(call.ended - call.began for call in calls)
            points.append(((step + 0.5) * step_s, 1000 * took[int(len(took) * share)]))
        return points

    rates = rate(summary.sends), rate(summary.receives)
    top = 100 * max(math.ceil(max((y for each in rates for _, y in each), default=0) / 100), 1)
    latencies = latency_ms(0.5), latency_ms(0.99)
    decades = [10.0**power for power in range(5)]
    marks = "Faults are shaded, and a dashed line marks each new leader."
    return [
        '<h2>Messages a second</h2><p><b class="one">Acknowledged</b> and '
        f'<b class="two">delivered</b>. {marks}</p>',
        _chart(summary, rates, [top * n / 4 for n in range(5)], lambda y: y / top),
        '<h2>Time to acknowledge a send, in ms</h2><p><b class="one">Median</b> and '
        '<b class="two">99th percentile</b>, with retries.</p>',
        _chart(summary, latencies, decades, lambda y: min(math.log10(max(y, 1)) / 4.5, 1)),
    ]


def _chart(
    summary: Summary, lines: Sequence[Series], ticks: list[float], share: Callable[[float], float]
) -> str:
    width = max(940, min(summary.seconds * _PIXELS_PER_S, 20_000))
    top = _TOP if summary.faults else 10
    bottom = top + _HEIGHT

    def x(at: float) -> float:
        return round(_LEFT + width * min(at / (summary.seconds or 1), 1), 1)

    def y(value: float) -> float:
        return round(bottom - _HEIGHT * share(value), 1)

    shapes, label_at = [], 0.0
    for fault in summary.faults:
        left, name = x(fault.began), escape(fault.kind)
        label_at = max(left + 6, label_at + 14)  # short faults must not print over each other
        shapes += [
            f'<rect class="fault" x="{left}" y="{top}" width="{max(x(fault.ended) - left, 1):.1f}" '
            f'height="{_HEIGHT}"><title>{name}: {escape(fault.detail)}</title></rect>',
            f'<text transform="translate({label_at:.1f} {top - 4}) rotate(-55)">{name}</text>',
        ]
    for tick in ticks:
        shapes += [
            f'<path class="grid" d="M{_LEFT} {y(tick)}h{width:.0f}"/>',
            f'<text x="{_LEFT - 6}" y="{y(tick) + 4}" text-anchor="end">{tick:,.0f}</text>',
        ]
    every_s = 10 * math.ceil(summary.seconds / width * 6) or 10
    for at in range(0, int(summary.seconds) + 1, every_s):
        shapes.append(f'<text x="{x(at)}" y="{bottom + 16}" text-anchor="middle">{at} s</text>')
    for number, leader in enumerate(summary.leaders):
        shapes += [
            f'<path class="leader" d="M{x(leader.at)} {top}v{_HEIGHT}"/>',
            f'<text class="name" x="{x(leader.at) + 3}" y="{top + 12 + number % 2 * 12}">'
            f"{escape(leader.name)}</text>",
        ]
    for style, series in zip(("two", "one"), reversed(lines), strict=True):
        points = " ".join(f"{x(at)},{y(value)}" for at, value in series)
        shapes.append(f'<polyline class="{style}" points="{points}"/>')
    size = f'width="{width + _LEFT + 60:.0f}" height="{bottom + _BOTTOM}"'
    return f'<div class="charts" tabindex="0"><svg role="img" {size}>{"".join(shapes)}</svg></div>'

"""Draws the rows that set jobseal beside a peer, as an SVG."""

import statistics
from collections.abc import Iterator
from html import escape
from typing import Any

from benchmarks.report import shown

ROWS = ("drain", "enqueue", "bulk", "http", "latency")
PANEL, LABEL, BAR, LINE, MARGIN = 440, 150, 220, 22, 20

# It paints its own background, since a page's theme need not be the one that the media query sees.
_STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --peer: #afb8c1 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --ours: #4493f8; --peer: #59636e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
line { stroke: var(--ink) }
.title { font-weight: 600 } .faint { font-size: 11px; fill: var(--faint) }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }
"""


def draw(rows: dict[str, Any]) -> str:
    drawn = [rows[name] for name in ROWS if name in rows]
    panels = [(measure, subjects, row["scale"]) for row in drawn for measure, subjects in row["figures"].items()]
    parts, top = [], MARGIN
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, panel in enumerate(pair):
            parts += [f'<g transform="translate({MARGIN + column * PANEL} {top})">', *_panel(*panel), "</g>"]
        top += LINE * (2 + max(len(subjects) for _, subjects, _ in pair))
    for text in ("Bars are medians, and lines the range of the rounds.", *sorted({row["hardware"] for row in drawn})):
        parts.append(f'<text class="faint" x="{MARGIN}" y="{top}">{escape(text)}</text>')
        top += 16
    size = f'width="{2 * (PANEL + MARGIN)}" height="{top}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} viewBox="0 0 {2 * (PANEL + MARGIN)} {top}">',
        f"<title>jobseal beside other Python job queues</title><style>{_STYLE}</style>",
        f'<rect class="paper" {size} rx="6"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])


def _panel(measure: str, subjects: dict[str, list[float]], scale: float) -> Iterator[str]:
    better = "higher" if measure.endswith("/s") else "lower"
    aside = f"{better} is better" + ("" if scale == 1 else f", at scale {scale:g}")
    yield f'<text y="12"><tspan class="title">{escape(measure)}</tspan> <tspan class="faint">{aside}</tspan></text>'
    unit = BAR / max(map(max, subjects.values()))
    for place, (subject, values) in enumerate(subjects.items(), 1):
        y, median, kind = place * LINE, statistics.median(values), "ours" if subject.startswith("jobseal") else "peer"
        low, high = LABEL + min(values) * unit, LABEL + max(values) * unit
        yield f'<text x="{LABEL - 8}" y="{y + 12}" text-anchor="end">{escape(subject)}</text>'
        yield f'<rect class="{kind}" x="{LABEL}" y="{y}" width="{median * unit:.1f}" height="16" rx="2"/>'
        yield f'<line x1="{low:.1f}" x2="{high:.1f}" y1="{y + 8}" y2="{y + 8}"/>'
        yield f'<text x="{high + 6:.1f}" y="{y + 12}">{shown(median)}</text>'

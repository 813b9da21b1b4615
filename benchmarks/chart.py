"""Draws each workload's ratio as a bar: to the right of 1 for a win, and to the left for a loss."""

import math
from collections.abc import Sequence
from xml.sax.saxutils import escape

import results
from results import Results
from rows import ROWS, TITLES

WIDTH = 760
LINE = 22
EVEN = 330  # where a ratio of 1 is
DOUBLING = 110  # the length of a bar for a ratio of 2, or of a half
LONGEST = {"loss": 1.5, "win": 2.2}  # in doublings; a longer bar is cut, and its number says so
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.heading { font-weight: 600; font-size: 14px } .note { fill: #59636e }
.win { fill: #1a7f64 } .loss { fill: #c4432b } line { stroke: #59636e }"""


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _bar(name: str, cells: results.Cells, target: str, y: int) -> list[str]:
    parts = [_text(16, y, name)]
    ratio, peer = results.ratio(cells, target), results.fastest_peer(cells, target)
    if ratio is None or peer is None:
        return [*parts, _text(EVEN + 8, y, "no result", 'class="note"')]
    kind = "win" if ratio >= 1 else "loss"
    length = max(DOUBLING * min(abs(math.log2(ratio)), LONGEST[kind]), 1)
    left = EVEN if kind == "win" else EVEN - length
    label = f"{ratio:.2f}\N{MULTIPLICATION SIGN} {TITLES[peer]}"
    return [
        *parts,
        f'<rect class="{kind}" x="{left:.0f}" y="{y - 12}" width="{length:.0f}" height="15"/>',
        _text(left + length + 8, y, label),
    ]


def draw(panels: Sequence[Results]) -> str:
    y = 26
    parts = [_text(16, y, "Frit's speed over the fastest peer's, on a log scale", 'class="note"')]
    for found in panels:
        y += LINE + 10
        parts.append(_text(16, y, found["machine"], 'class="heading"'))
        top = y + 6
        for row in ROWS[found["target"]]:
            if row.goal and row.name in found["rows"]:
                y += LINE
                parts += _bar(row.name, found["rows"][row.name], found["target"], y)
        parts.append(f'<line x1="{EVEN}" x2="{EVEN}" y1="{top}" y2="{y + 7}"/>')
    height = y + LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}">',
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )

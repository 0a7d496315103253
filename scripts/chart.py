"""Draws the benchmark's largest frame size as an SVG chart: chart.py FILE > chart.svg"""

import itertools
import json
import math
import sys
from pathlib import Path
from typing import Any

WIDTH, LEFT, DECADE, ROW = 760, 250, 115, 19
CASES = ["handover", "batch", "display", "capture", "busy-worker", "ipc"]


def x_of(microseconds: float) -> float:
    return LEFT + DECADE * math.log10(max(microseconds, 10) / 10)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def chart(rows: list[dict[str, Any]]) -> str:
    width, height = max((row["width"], row["height"]) for row in rows)
    shown = [row for row in rows if row["width"] == width and row["case"] in CASES]
    marks, y = [], 62
    for case, routes in itertools.groupby(shown, lambda row: str(row["case"])):
        marks.append(text(12, y + 4, case, 'font-weight="bold"'))
        for row in routes:
            name, x = row["route"], x_of(row["median_us"])
            is_ours = not (name.startswith(("raw", "register")) or name.endswith(("alone", "host")))
            colour = "#1f77b4" if is_ours else "#8a8a8a"
            marks.append(text(LEFT - 10, y + 4, name, 'text-anchor="end"'))
            marks.append(f'<path d="M{LEFT} {y}H{x:.0f}" stroke="#ddd"/>')
            marks.append(f'<circle cx="{x:.0f}" cy="{y}" r="5" fill="{colour}"/>')
            marks.append(text(x + 10, y + 4, f"{row['median_us']:,.0f}"))
            y += ROW
        y += ROW // 2
    title = f"Median µs a frame at {width}×{height}, log scale. Blue is this crate."
    grid = [text(12, 20, title, 'font-weight="bold"')]
    for tick in (10**power for power in range(1, 6)):
        grid.append(f'<path d="M{x_of(tick):.0f} 50V{y - ROW}" stroke="#eee"/>')
        grid.append(text(x_of(tick), 44, f"{tick:,}", 'text-anchor="middle" fill="#666"'))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}"'
    ground = (
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([head + ground, *grid, *marks, "</svg>"])


if __name__ == "__main__":
    print(chart([json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]))

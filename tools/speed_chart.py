"""usage: speed_chart.py RUN.json >docs/performance.svg

Draws the steps and the inference of a run that `./run bench --json` has saved.
"""

import json
import math
import sys
from pathlib import Path

LEFT, TOP, ROW, DOUBLING = 130, 58, 34, 88
WAYS = {"": ("eager", "#2f6db5"), "/compiled": ("compiled", "#e08a1e")}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="12" fill="{colour}"/>'


def chart(ratios: dict[str, float]) -> str:
    names = [name for name in ratios if "_" in name and f"{name}/compiled" in ratios]
    most = max(ratios[name + way] for name in names for way in WAYS)
    doublings = math.ceil(math.log2(most))
    width, bottom = LEFT + doublings * DOUBLING + 50, TOP + ROW * len(names)
    parts = [text(10, 20, "Times as fast as LibTorch")]
    for step in range(doublings + 1):
        x = LEFT + step * DOUBLING
        parts.append(f'<path d="M{x} {TOP - 8}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x, TOP - 14, f"{2**step}x", "middle"))
    for row, name in enumerate(names):
        parts.append(text(LEFT - 10, TOP + row * ROW + 17, name, "end"))
    for place, (way, (label, colour)) in enumerate(WAYS.items()):
        key = width - 190 + 85 * place
        parts += [bar(key, 10, 12, colour), text(key + 18, 20, label)]
        for row, name in enumerate(names):
            ratio, y = ratios[name + way], TOP + row * ROW + 13 * place
            length = math.log2(ratio) * DOUBLING
            parts.append(bar(LEFT + min(length, 0), y, abs(length), colour))
            parts.append(text(LEFT + max(length, 0) + 5, y + 11, f"{ratio:.1f}"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 8}"',
            '     font-family="sans-serif" font-size="13" fill="#222">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    rows = json.loads(Path(sys.argv[1]).read_text())["benchmarks"]
    timed = [row for row in rows if "ratio" in row]
    print(chart({row["name"].split("/iterations")[0]: row["ratio"] for row in timed}))

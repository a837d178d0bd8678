"""Draws how many times faster than its peer wccl is, over the sizes, as SVG."""

import math
from html import escape

from results import Results, size_name

WIDTH, HEIGHT = 820, 400
LEFT, RIGHT, TOP, BOTTOM = 50, 640, 64, 356
FONT = 'font-family="sans-serif" font-size="13" fill="#222"'
# Told apart by colour-blind readers too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def line(points: list[tuple[float, float]], style: str) -> str:
    corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{corners}" fill="none" {style}/>'


def draw(results: Results, caption: str) -> str:
    ratios = [(results.label(series), series.ratios()) for series in results.series]
    sizes = sorted({size for _, by_size in ratios for size in by_size if size > 0})
    if len(sizes) < 2:
        raise ValueError("a plot needs the peer's times at two sizes or more")
    first, last = math.log2(sizes[0]), math.log2(sizes[-1])
    top = (
        math.floor(max(ratio for _, by_size in ratios for ratio in by_size.values()))
        + 1
    )

    def x_of(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(size) - first) / (last - first)

    def y_of(ratio: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * ratio / top

    title = f"Time of {results.peer_name} divided by time of wccl (higher is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" {FONT}>',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        text(LEFT, 24, title, 'font-size="16" font-weight="bold"'),
        text(LEFT, 44, caption, 'fill="#555"'),
    ]
    for ratio in sorted({1, *range(0, top + 1, math.ceil(top / 10))}):
        y, colour = y_of(ratio), "#222" if ratio == 1 else "#e2e2e2"
        parts.append(line([(LEFT, y), (RIGHT, y)], f'stroke="{colour}"'))
        parts.append(text(LEFT - 8, y + 4, f"{ratio}x", 'text-anchor="end"'))
    for size in sizes[:: math.ceil(len(sizes) / 9)]:
        parts.append(
            text(x_of(size), BOTTOM + 22, size_name(size), 'text-anchor="middle"')
        )
    for index, (label, by_size) in enumerate(ratios):
        style = f'stroke="{COLOURS[index % len(COLOURS)]}" stroke-width="2"'
        points = [
            (x_of(size), y_of(by_size[size])) for size in sizes if size in by_size
        ]
        y = TOP + 8 + 20 * index
        parts += [line(points, style), line([(RIGHT + 20, y), (RIGHT + 44, y)], style)]
        parts.append(text(RIGHT + 50, y + 4, label or "wccl"))
    return "\n".join([*parts, "</svg>"])

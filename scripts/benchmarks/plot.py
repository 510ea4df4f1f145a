"""Draws latency and bandwidth against size as SVG, from the samples of scripts/bench on stdin."""

import math
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

Curves = dict[str, list[tuple[int, float]]]

# Each contender's legend and colour; the colours stay apart for colour-blind readers.
STYLES = {
    "tern": ("tern", "#0072b2"),
    "core": ("tern over udp", "#56b4e9"),
    "rxd": ("udp;ofi_rxd", "#d55e00"),
    "cubic": ("tcp (cubic)", "#009e73"),
    "bbr": ("tcp (bbr)", "#cc79a7"),
}
PANEL_WIDTH, HEIGHT = 480, 380
LEFT, RIGHT, TOP, BOTTOM = 88, 452, 36, 300


def read_curves(lines: Iterable[str], test: str, figure: str) -> Curves:
    """Returns each contender's medians, by ascending size."""
    pattern = re.compile(rf"sweep/send\.{test}\.(\d+)\.{figure}\t(\w+)\t(\S+)")
    samples: dict[tuple[str, int], list[float]] = defaultdict(list)
    for line in lines:
        if match := pattern.match(line):
            samples[match[2], int(match[1])].append(float(match[3]))
    curves: Curves = defaultdict(list)
    for (contender, size), values in sorted(samples.items()):
        curves[contender].append((size, statistics.median(values)))
    return curves


def size_name(power: int) -> str:
    return f"{1 << power % 10} {('B', 'KiB', 'MiB', 'GiB')[power // 10]}"


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def line(points: Iterable[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def panel(title: str, curves: Curves) -> Iterator[str]:
    """Both axes are logarithmic."""
    sizes, values = zip(*(point for curve in curves.values() for point in curve))
    first = math.floor(math.log2(min(sizes)))
    last = max(math.ceil(math.log2(max(sizes))), first + 1)
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(size) - first) / (last - first)

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low)

    yield text((LEFT + RIGHT) / 2, TOP - 14, "middle", title)
    for power in range(first, last + 1, math.ceil((last - first) / 6)):
        yield line([(x(1 << power), TOP), (x(1 << power), BOTTOM)], "#ddd", 1)
        yield text(x(1 << power), BOTTOM + 18, "middle", size_name(power))
    for value in (10.0**power for power in range(low, high + 1)):
        yield line([(LEFT, y(value)), (RIGHT, y(value))], "#ddd", 1)
        yield text(LEFT - 6, y(value) + 4, "end", f"{value:,.10g}")
    for contender, curve in curves.items():
        points = [(x(size), y(value)) for size, value in curve]
        yield line(points, STYLES[contender][1], 3 if contender == "tern" else 1.5)


def legend(curves: Curves) -> Iterator[str]:
    for index, contender in enumerate(name for name in STYLES if name in curves):
        x, y = LEFT + 170 * index, HEIGHT - 28
        yield line([(x, y), (x + 28, y)], STYLES[contender][1], 3)
        yield text(x + 34, y + 4, "start", STYLES[contender][0])


def main() -> None:
    lines = sys.stdin.readlines()
    latency = read_curves(lines, "latency", "p50_us")
    bandwidth = read_curves(lines, "bandwidth", "mb_per_s")
    if not latency or not bandwidth:
        sys.exit("There are no samples to plot.")
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL_WIDTH}" height="{HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *panel("Median one-way latency, microseconds (lower is better)", latency),
        f'<g transform="translate({PANEL_WIDTH})">',
        *panel("Bandwidth, MB/s (higher is better)", bandwidth),
        "</g>",
        *legend(latency),
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()

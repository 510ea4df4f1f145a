"""pairs.py GROUP LABEL lower|higher OURS OTHER...: table rows, from samples of slices on stdin.

A pair is our slice and another contender's from one round, with the cores equally far apart.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from math import comb
from statistics import median
from typing import NamedTuple, Optional

FAR_NS = 80  # between cores that share a cache (about 30 ns) and cores that do not (about 160)
TCP = ("cubic", "bbr")


class Slice(NamedTuple):
    figure: float
    before_ns: float
    after_ns: float


class Comparison(NamedTuple):
    other: str
    cores: str
    ours: float
    theirs: float
    ratio: float
    interval: Optional[tuple[float, float]]
    pairs: int


def cores_of(ours: Slice, theirs: Slice) -> Optional[str]:
    """Near or far, or None if the distance changed."""
    distances = ours[1:] + theirs[1:]
    least, most = min(distances), max(distances)
    if most > 2 * least or least < FAR_NS <= most:
        return None
    return "near" if most < FAR_NS else "far"


def median_interval(values: list[float]) -> Optional[tuple[float, float]]:
    """The sign test's interval of at least 95%, which needs six values and no distribution."""
    ordered, count = sorted(values), len(values)
    rank = outcomes = 0
    while 40 * (outcomes := outcomes + comb(count, rank)) <= 2**count:
        rank += 1
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def compare(other: str, ours: list[Slice], theirs: list[Slice], better: str) -> list[Comparison]:
    """One for each distance that has pairs. A ratio above 1 means that we are faster."""
    found = []
    for cores in ("near", "far"):
        pairs = [(a.figure, b.figure) for a, b in zip(ours, theirs) if cores_of(a, b) == cores]
        ratios = [b / a if better == "lower" else a / b for a, b in pairs]
        if pairs:
            found.append(Comparison(other, cores, median(a for a, _ in pairs),
                                    median(b for _, b in pairs), median(ratios),
                                    median_interval(ratios), len(pairs)))
    return found


def select(found: list[Comparison], settings: int) -> list[Comparison]:
    """Of one provider's settings, the best at each distance. If one is missing, none is certain."""
    best = []
    for cores in ("near", "far"):
        if group := [each for each in found if each.cores == cores]:
            least = min(group, key=lambda each: each.ratio)
            best.append(least if len(group) == settings else least._replace(interval=None))
    return best


def number(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def cells(found: Comparison) -> list[str]:
    interval, verdict = "-", "too few pairs"
    if found.interval:
        low, high = found.interval
        interval = f"{number(low)}-{number(high)}"
        verdict = "SLOWER" if high < 1 else "faster" if low > 1 else "level"
    return [found.other, found.cores, number(found.ours), number(found.theirs),
            number(found.ratio), interval, str(found.pairs), verdict]


def rows(samples: Iterable[str], group: str, better: str, names: list[str]) -> list[list[str]]:
    """A contender that failed is compared over the rounds that it finished, and gets a row more."""
    series: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in samples:
        key, name, value = line.split("\t")
        if key.startswith(group + "/"):
            series[name, key[len(group) + 1:]].append(float(value))
    slices = {name: list(map(Slice, *(series[name, field] for field in Slice._fields)))
              for name in names}
    ours, *others = names
    providers = [[name for name in others if name in TCP]]
    providers += [[name] for name in others if name not in TCP]
    table = []
    for settings in filter(None, providers):
        found = select([each for name in settings
                        for each in compare(name, slices[ours], slices[name], better)],
                       len(settings))
        table += [cells(each) for each in found] or [[settings[0], *"-----", "0", "too few pairs"]]
    return table + [[name, *"------", "FAILED"] for name in names if series[name, "failed"]]


if __name__ == "__main__":
    for row in rows(sys.stdin, sys.argv[1], sys.argv[3], sys.argv[4:]):
        print(sys.argv[2], *row, sep="\t")

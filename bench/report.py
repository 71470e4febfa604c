"""The results as a Markdown table and a chart."""

from dataclasses import dataclass
from html import escape

from bench.traffic import Timings

WARM_QUERY_SECONDS = 0.1  # at 10,000 apps
PATIENCE_SECONDS = 1  # for anything that a person waits for


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    other: str
    result: str
    target: str
    met: bool
    advantage: float | None = None  # how many times better than argocd-server, for the chart


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.02 else 1}f} ms"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def faster(work: str, ours: Timings, theirs: Timings, other: str, times: float, *, chart: bool = False) -> Row:
    """Make the row for work that must be at least so many times faster than the other side's."""
    ratio = theirs.median / ours.median
    sides = duration(ours.median), f"{other}: {duration(theirs.median)}"
    return Row(work, *sides, f"{ratio:.1f}x as fast", f"{times}x", ratio >= times, ratio if chart else None)


def at_most(work: str, ours: Timings, base: Timings, other: str, times: float, *, chart: bool = False) -> Row:
    """Make the row for work that may take at most so many times as long as other work."""
    ratio = ours.median / base.median
    sides = duration(ours.median), f"{other}: {duration(base.median)}"
    return Row(work, *sides, f"{ratio:.2f}x the time", f"{times:.3g}x", ratio <= times, 1 / ratio if chart else None)


def smaller(work: str, ours: int, base: int, other: str, times: float, *, chart: bool = False) -> Row:
    """Make the row for memory that may be at most so many times another process's."""
    ratio = ours / base
    sides = megabytes(ours), f"{other}: {megabytes(base)}"
    return Row(work, *sides, f"{ratio:.2f}x the size", f"{times}x", ratio <= times, 1 / ratio if chart else None)


def within(work: str, seconds: float, budget: float) -> Row:
    return Row(work, duration(seconds), "", "", duration(budget), seconds <= budget)


def slowest_within(work: str, timings: dict[str, Timings], budget: float) -> Row:
    """Make one row for several kinds of work, which names the slowest."""
    name = max(timings, key=lambda each: timings[each].median)
    return within(f"The slowest of {len(timings)} {work}: {name}", timings[name].median, budget)


def line(row: Row) -> str:
    return f"| {row.work} | {row.ours} | {row.other} | {row.result} | {row.target} | {'yes' if row.met else '**no**'} |"


def table(rows: list[Row]) -> str:
    head = ["| Work | Gateway | Compared with | Result | Target | Met |", "|---|---|---|---|---|---|"]
    return "\n".join([*head, *map(line, rows)])


def chart(rows: list[Row]) -> str:
    """Each pair of bars has its own scale: the cost in argocd-server is the full width."""
    compared = [row for row in rows if row.advantage]
    height = 50 + 66 * len(compared)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}"',
        'font-family="sans-serif" font-size="13">',
        f'<rect width="760" height="{height}" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">Cost at 10,000 apps: shorter is better</text>',
    ]
    for position, row in enumerate(compared):
        top, longest = 58 + 66 * position, max(1, 1 / row.advantage)
        parts.append(f'<text x="16" y="{top}" font-weight="bold">{escape(row.work)}</text>')
        bars = (("#999", 1, row.other), ("#1a73c8", 1 / row.advantage, f"gateway: {row.ours}"))
        for line, (colour, share, label) in enumerate(bars):
            y, width = top + 7 + 19 * line, 470 * share / longest
            parts.append(f'<rect x="16" y="{y}" width="{width:.1f}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{width + 24:.1f}" y="{y + 12}">{escape(label)}</text>')
    return "\n".join([*parts, "</svg>\n"])

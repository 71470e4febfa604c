"""The results as a Markdown table and a chart."""

from dataclasses import dataclass
from html import escape

from bench.traffic import Timings

PROMPT_SECONDS = 0.25
WARM_QUERY_SECONDS = 0.1  # at 10,000 apps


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


def timing(timings: Timings) -> str:
    return f"{duration(timings.median)} (p99 {duration(timings.p99)})"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def faster(work: str, ours: Timings, theirs: Timings, other: str, times: float, *, chart: bool = False) -> Row:
    """Make the row for work that must be at least so many times faster than the other side's."""
    ratio = theirs.median / ours.median
    compared = f"{other}: {timing(theirs)}"
    advantage = ratio if chart else None
    return Row(work, timing(ours), compared, f"{ratio:.1f}x faster", f"{times}x", ratio >= times, advantage)


def at_most(work: str, ours: Timings, base: Timings, other: str, times: float) -> Row:
    """Make the row for work that may take at most so many times as long as other work."""
    ratio = ours.median / base.median
    return Row(work, timing(ours), f"{other}: {timing(base)}", f"{ratio:.2f}x the time", f"{times}x", ratio <= times)


def within_budget(work: str, timings: Timings) -> Row:
    """Make the row for a query whose median may take at most 100 ms once warm."""
    target = f"at most {duration(WARM_QUERY_SECONDS)}"
    return Row(work, timing(timings), "", duration(timings.median), target, timings.median <= WARM_QUERY_SECONDS)


def prompt(work: str, timings: Timings) -> Row:
    """Make the row for work whose slowest hundredth must stay under 250 ms."""
    result = f"p99 {duration(timings.p99)}"
    return Row(work, timing(timings), "", result, "p99 under 250 ms", timings.p99 < PROMPT_SECONDS)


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

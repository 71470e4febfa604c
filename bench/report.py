"""The results as a Markdown table and a chart."""

from dataclasses import dataclass
from html import escape

from bench.traffic import Timings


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


def table(rows: list[Row]) -> str:
    lines = ["| Work | Gateway | Compared with | Result | Target | Met |", "|---|---|---|---|---|---|"]
    lines += [
        f"| {r.work} | {r.ours} | {r.other} | {r.result} | {r.target} | {'yes' if r.met else '**no**'} |" for r in rows
    ]
    return "\n".join(lines)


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

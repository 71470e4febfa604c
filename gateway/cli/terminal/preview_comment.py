"""Writes a preview as a pull request's comment in Markdown, within a given length."""

from collections.abc import Sequence

from gateway.cli.terminal import markdown
from gateway.cli.terminal.output import printable
from gateway.cli.terminal.preview_report import Group, Remark, Report, counted

_MOST_NAMES = 30  # in one line
_MOST_TEXT = 600  # characters of one remark, before escaping
_LEAST_DIFF = 600  # characters that a long diff gets, or else it is left out
_LAST_LINE = 160  # characters that are kept free, to say what is left out


def comment(report: Report, commit: str, base_commit: str, max_characters: int) -> list[str]:
    """Return the lines. With their line breaks they have at most `max_characters`, which must be 400 or more."""
    lines = [f"## Preview of {markdown.code(commit[:7])} into {markdown.code(base_commit[:7])}", "", report.summary]
    whole, left_out = _body(report, max_characters - _length(lines))
    if not left_out:
        return [*lines, *whole]
    body, left_out = _body(report, max_characters - _length(lines) - _LAST_LINE)
    return [*lines, *body, "", f"Left out to fit: {', '.join(left_out)}. `-o text` prints everything."]


def _body(report: Report, room: int) -> tuple[list[str], list[str]]:
    """Return the lines that fit, and what is left out. An earlier section takes what it needs."""
    lines: list[str] = []
    left_out = []
    for (title, remarks), noun in zip(report.sections.items(), ("risk", "deletion", "doubt"), strict=True):
        heading = ["", f"### {title}", ""]
        items = _fitting([_item(remark) for remark in remarks], room - _length(lines) - _length(heading))
        lines += [*heading, *items] if items else []
        if omitted := sum(len(remark.apps) or 1 for remark in remarks[len(items) :]):
            left_out.append(counted(omitted, noun))
    blocks, omitted_apps, cut_lines = _blocks(report.groups, room - _length(lines))
    if omitted_apps:
        left_out.append(f"the diffs of {counted(omitted_apps, 'app')}")
    if cut_lines:
        left_out.append(counted(cut_lines, "line"))
    return [*lines, *blocks], left_out


def _blocks(groups: Sequence[Group], room: int) -> tuple[list[str], int, int]:
    """Return the blocks, and how many apps and lines they lack. Long diffs share what the short ones leave."""
    diffs = [list(map(printable, group.diff)) for group in groups]
    lengths = list(map(_length, diffs))
    shares: list[int] = []
    for group, diff, length in zip(groups, diffs, lengths, strict=True):
        share = min(length, _LEAST_DIFF)
        frame = _length(_block(group, diff, 0))
        if length <= _LEAST_DIFF:
            frame = _length(_block(group, diff, len(diff))) - length
        elif diff:  # No part of the diff needs a longer fence than all of it.
            frame += 2 * len(markdown.code_block("\n".join(diff))[0])
        if frame + share > room:
            break
        room -= frame + share
        shares.append(share)
    shortest_first = sorted(range(len(shares)), key=lengths.__getitem__)
    for served, position in enumerate(shortest_first):
        more = min(lengths[position] - shares[position], room // (len(shares) - served))
        shares[position] += more
        room -= more
    lines, cut_lines = [], 0
    for group, diff, share in zip(groups, diffs, shares, strict=False):
        shown = len(_fitting(diff, share))
        lines += _block(group, diff, shown)
        cut_lines += len(diff) - shown
    return lines, sum(len(group.apps) for group in groups[len(shares) :]), cut_lines


def _block(group: Group, diff: Sequence[str], shown: int) -> list[str]:
    """Write a group with the first lines of its diff. Text from the repository never lies in the HTML."""
    heading = ["", f"#### {group.verb.capitalize()}: {_names(group.apps)}", ""]
    notes = "; ".join(group.notes)
    if not diff:
        return [*heading, f"{notes.capitalize()}."]
    if len(group.apps) > 1:
        notes += f"; the same lines change in all {len(group.apps):,} apps, and this is the first"
    cut = ["", f"{counted(len(diff) - shown, 'more line')} left out."] if shown < len(diff) else []
    fenced = markdown.code_block("\n".join(diff[:shown]), "diff")
    return [*heading, f"<details><summary>{notes}</summary>", "", *fenced, *cut, "", "</details>"]


def _item(remark: Remark) -> str:
    text = remark.text if len(remark.text) <= _MOST_TEXT else f"{remark.text[:_MOST_TEXT]}…"
    return f"- {_names(remark.apps)}: {markdown.text(text)}" if remark.apps else f"- {markdown.text(text)}"


def _names(names: Sequence[str]) -> str:
    listed = ", ".join(map(markdown.code, names[:_MOST_NAMES]))
    return f"{listed} and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else listed


def _fitting(lines: Sequence[str], room: int) -> Sequence[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return lines[:count]
    return lines


def _length(lines: Sequence[str]) -> int:
    return sum(map(len, lines)) + len(lines)

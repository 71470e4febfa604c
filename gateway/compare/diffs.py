"""Writes the change to one object as a unified diff of its masked YAML."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gateway.compare.objects import ObjectChange
from gateway.compare.yaml_lines import Line, yaml_lines
from gateway.errors import InvalidSourceData
from gateway.formats.line_diff import Edit, line_edits
from gateway.values.paths import format_path

_CONTEXT_LINES = 3
_MAX_PATH_CHARACTERS = 200
# Its own threads, so that a query for thousands of diffs delays no other kind of work.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="diff")


def diff_in_thread(change: ObjectChange) -> asyncio.Future[str]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, unified_diff, change)


def unified_diff(change: ObjectChange) -> str:
    """Write the diff. A line whose secret changed is removed and added, though it is masked both times."""
    before, after = change.sides()
    try:
        old = yaml_lines(before) if before else []
        new = yaml_lines(after) if after else []
    except InvalidSourceData as error:
        raise InvalidSourceData(
            f"cannot write the diff of {change.kind}/{change.name}: {error}; select `fields` instead"
        ) from None
    old_name = f"a/{change.kind}/{change.previous_name or change.name}" if before else "/dev/null"
    new_name = f"b/{change.kind}/{change.name}" if after else "/dev/null"
    lines = [f"--- {_one_line(old_name)}", f"+++ {_one_line(new_name)}"]
    edits = line_edits([(line.text, line.hidden) for line in old], [(line.text, line.hidden) for line in new])
    for hunk in _hunks(edits):
        lines += _hunk_lines(hunk, old, new)
    return "\n".join(lines) + "\n"


def _hunks(edits: list[Edit]) -> list[list[Edit]]:
    """Group the edits whose context lines touch."""
    hunks: list[list[Edit]] = []
    for edit in edits:
        if hunks and edit.old.start - hunks[-1][-1].old.stop <= 2 * _CONTEXT_LINES:
            hunks[-1].append(edit)
        else:
            hunks.append([edit])
    return hunks


def _hunk_lines(edits: list[Edit], old: list[Line], new: list[Line]) -> Iterator[str]:
    first, last = edits[0], edits[-1]
    above = min(_CONTEXT_LINES, first.old.start)
    below = min(_CONTEXT_LINES, len(old) - last.old.stop)
    old_range = range(first.old.start - above, last.old.stop + below)
    new_range = range(first.new.start - above, last.new.stop + below)
    header = f"@@ -{_span(old_range)} +{_span(new_range)} @@"
    if old and new:
        first_changed = new[first.new.start] if first.new else old[first.old.start]
        header += f" {_one_line(format_path(first_changed.path)[:_MAX_PATH_CHARACTERS])}"
    yield header
    position = old_range.start
    for edit in edits:
        yield from (f" {line.text}" for line in old[position : edit.old.start])
        yield from (f"-{old[index].text}" for index in edit.old)
        yield from (f"+{new[index].text}" for index in edit.new)
        position = edit.old.stop
    yield from (f" {line.text}" for line in old[position : old_range.stop])


def _span(lines: range) -> str:
    """Write a hunk's first line and its length. An empty one names the line before it."""
    return f"{lines.start + 1 if lines else lines.start},{len(lines)}"


def _one_line(text: str) -> str:
    """Keep a name from forging a line of the diff."""
    return text if text.isprintable() else ascii(text)[1:-1]

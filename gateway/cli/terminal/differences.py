"""Writes changed values and objects: a short value as `before → after`, and a long text as its changed lines."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec

from gateway.cli.terminal.client import Record
from gateway.cli.terminal.output import NONE, Cell, Text, indented, join

OBJECT_FIELDS = "kind name previousName hookType difference fields { path before after changedBy } diff"

MOST_ITEMS = 10  # of a list, and of the changed lines of one item
_MOST_VALUE_CHARACTERS = 80
_LEADING_CHARACTERS = 30  # that are kept before the first difference in a long value

Entry = Sequence[Cell]  # the lines of one item of a list


class ValueChange(Record, frozen=True):
    path: str
    before: Any
    after: Any
    changed_by: str | None = None


class ObjectChange(Record, frozen=True):
    kind: str
    name: str
    previous_name: str | None
    hook_type: str | None
    difference: str
    fields: list[ValueChange]
    diff: str | None


def shortened(lines: Sequence[Cell]) -> list[Cell]:
    """Keep the first lines of a long list, and say that there are more."""
    return entry_lines([[line] for line in lines])


def entry_lines(entries: Sequence[Entry], total: int | None = None, most: int = MOST_ITEMS) -> list[Cell]:
    """Give the lines of a long list's first entries, and say how many more there are.

    Pass the list's `total` length if the reply may hold only its start.
    """
    total = total or len(entries)
    if total > min(most + 1, len(entries)):
        shown = entries[:most]
        more = f"and {total - len(shown):,} more"
        if total == len(entries):
            more += ", which -o json lists"
        elif len(entries) > len(shown):
            more += f", of which -o json lists {len(entries) - len(shown):,}"
        entries = [*shown, [Text(more, dim=True)]]
    return [line for entry in entries for line in entry]


def arrow(before: object, after: object) -> Text:
    old, new = shortened_sides(before, after)
    return join([Text(old, "red"), "→", Text(new, "green")])


def shortened_sides(before: object, after: object) -> tuple[str, str]:
    old, new = _value(before), _value(after)
    if old == new and type(before) is not type(after):  # such as 1 and "1"
        old, new = (msgspec.json.encode(value).decode() for value in (before, after))
    return _cut(old, new), _cut(new, old)


def value_entry(change: ValueChange) -> Entry:
    if not _has_several_lines(change) or change.before == change.after:  # Equal sides differ in what is masked.
        return [join([f"{change.path}:", arrow(change.before, change.after), _writers([change])])]
    from gateway.formats.line_diff import line_edits  # Few answers need it, and every command imports this module.

    old, new = ([] if side is None else _value(side).split("\n") for side in (change.before, change.after))
    lines: list[Cell] = []
    for edit in line_edits(old, new):
        lines += _replaced_lines(old[edit.old.start : edit.old.stop], new[edit.new.start : edit.new.stop])
    return [join([f"{change.path}:", _writers([change])]), *indented(shortened(lines))]


def object_entries(changes: Sequence[ObjectChange]) -> list[Entry]:
    entries: list[Entry] = []
    for change in changes:
        subject = join([f"{change.kind}/{change.name}", change.hook_type and f"({change.hook_type} hook)"])
        if not change.fields:
            entries.append([join([subject, change.difference.lower()])])
        elif change.diff and any(map(_has_several_lines, change.fields)):
            renamed = change.previous_name and f"(was {change.previous_name})"
            entries.append(
                [
                    join([subject, "modified", renamed, _writers(change.fields)]),
                    *indented(shortened(list(_diff_lines(change.diff)))),
                ]
            )
        else:
            for first, *rest in map(value_entry, change.fields):
                entries.append([join([subject, first]), *rest])
    return entries


def _writers(changes: Sequence[ValueChange]) -> Text | None:
    names = dict.fromkeys(change.changed_by for change in changes if change.changed_by)
    return Text(f"(last written by {', '.join(names)})", "cyan") if names else None


def _has_several_lines(change: ValueChange) -> bool:
    return any(isinstance(side, str) and "\n" in side.strip() for side in (change.before, change.after))


def _diff_lines(diff: str) -> Iterator[Cell]:
    """Yield a unified diff's changed lines, with the path at which each hunk's changes start."""
    lines = diff.split("\n")[2:]
    for is_changed, group in groupby(lines, lambda line: line.startswith(("-", "+"))):
        run = list(group)
        if is_changed:
            removed, added = ([line[1:] for line in run if line[0] == sign] for sign in "-+")
            yield from _replaced_lines(removed, added)
        else:
            paths = (line.partition(" @@ ")[2] for line in run if line.startswith("@@"))
            yield from (Text(f"{path}:", dim=True) for path in paths)


def _replaced_lines(removed: list[str], added: list[str]) -> Iterator[Text]:
    for sign, color, lines, others in (("-", "red", removed, added), ("+", "green", added, removed)):
        for index, line in enumerate(lines):
            yield Text(f"{sign} {_cut(line, others[index] if index < len(others) else '')}", color)


def _value(value: object) -> str:
    if value is None:
        return NONE
    is_plain = isinstance(value, str) and value.strip()
    return str(value) if is_plain else msgspec.json.encode(value).decode()


def _cut(text: str, other: str) -> str:
    """Shorten a long text to the part where it first differs from the other."""
    if len(text) <= _MOST_VALUE_CHARACTERS:
        return text
    differing = (index for index, (one, two) in enumerate(zip(text, other, strict=False)) if one != two)
    first = 0 if text == other else next(differing, min(len(text), len(other)))
    start = first - _LEADING_CHARACTERS if first > _MOST_VALUE_CHARACTERS - _LEADING_CHARACTERS else 0
    end = start + _MOST_VALUE_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"

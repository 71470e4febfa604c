"""Represents rendered text with unknown spans, and finds what a real text proves about those spans."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple


class UnknownSpan(NamedTuple):
    parameter: tuple[str, ...] | None = None  # set when the span is exactly that parameter, printed
    cause: str | None = None  # set when it is not just a parameter that is unknown


PartialText = str | tuple[str | UnknownSpan, ...]  # text and spans alternate, with text at both ends
ANYTHING: PartialText = ("", UnknownSpan(), "")


def joined(parts: list[str | UnknownSpan]) -> PartialText:
    pattern: list[str | UnknownSpan] = [""]
    for is_text, group in groupby(parts, lambda part: type(part) is str):
        if is_text:
            pattern[-1] = "".join(map(str, group))
        else:
            for hole in group:
                pattern += [hole, ""]
    return tuple(pattern) if len(pattern) > 1 else str(pattern[0])


def cause_of(pattern: PartialText) -> str | None:
    return next((part.cause for part in pattern if isinstance(part, UnknownSpan) and part.cause), None)


def match_partial_text(
    pattern: PartialText, text: str, known: Mapping[tuple[str, ...], str] | None = None
) -> dict[tuple[str, ...], str] | None:
    """Match `text` against `pattern`, and return None if it cannot match.

    Otherwise return each parameter that has the same value in every way of matching.
    """
    if known and isinstance(pattern, tuple):
        pattern = joined(
            [known.get(part.parameter or (), part) if isinstance(part, UnknownSpan) else part for part in pattern]
        )
    if isinstance(pattern, str):
        return {} if pattern == text else None
    first, *middle, last = (part for part in pattern if isinstance(part, str))
    start, end = len(first), len(text) - len(last)
    if start > end or not text.startswith(first) or not text.endswith(last):
        return None
    # Every match lies between the one that puts each literal part earliest and the one that puts it latest.
    earliest, latest, position = [0], [end], start
    for literal in middle:
        earliest.append(text.find(literal, position, end))
        if earliest[-1] < 0:
            return None
        position = earliest[-1] + len(literal)
    for literal in reversed(middle):
        latest.append(text.rfind(literal, start, latest[-1]))
    earliest, latest = [*earliest, end], [0, *reversed(latest)]
    proven: dict[tuple[str, ...], str] = {}
    holes = (part for part in pattern if isinstance(part, UnknownSpan))
    for number, (before, hole) in enumerate(zip((first, *middle), holes, strict=True)):
        if hole.parameter and earliest[number : number + 2] == latest[number : number + 2]:
            content = text[earliest[number] + len(before) : earliest[number + 1]]
            if proven.setdefault(hole.parameter, content) != content:
                return None
    return proven

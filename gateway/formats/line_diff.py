"""Finds the lines that differ between two texts, in time that grows with their length and no faster.

difflib takes minutes on a long text with many equal lines, and anyone who can commit can write one.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_BASE_STEPS = 200_000  # enough for a shortest diff of about 600 lines
_STEPS_PER_LINE = 4

_Match = tuple[int, int]  # the indexes of one line in the old text and in the new


class Edit(NamedTuple):
    """Adjacent old lines, and the new ones that replace them. Either range may be empty."""

    old: range
    new: range


def line_edits(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Edit]:
    """List the edits that turn `old` into `new`, in order. They are the fewest lines, unless very many differ."""
    numbers: dict[Hashable, int] = {}
    old_numbers = [numbers.setdefault(line, len(numbers)) for line in old]
    new_numbers = [numbers.setdefault(line, len(numbers)) for line in new]
    # A line that only one side has cannot match, so the search is spared it.
    shared = set(old_numbers) & set(new_numbers)
    old_indexes = [index for index, number in enumerate(old_numbers) if number in shared]
    new_indexes = [index for index, number in enumerate(new_numbers) if number in shared]
    matches = _matches([old_numbers[index] for index in old_indexes], [new_numbers[index] for index in new_indexes])
    return list(_edits_between([(old_indexes[x], new_indexes[y]) for x, y in matches], len(old), len(new)))


def _edits_between(matches: list[_Match], old_length: int, new_length: int) -> Iterator[Edit]:
    old_start = new_start = 0
    for x, y in (*matches, (old_length, new_length)):
        if x > old_start or y > new_start:
            yield Edit(range(old_start, x), range(new_start, y))
        old_start, new_start = x + 1, y + 1


def _matches(old: list[int], new: list[int]) -> list[_Match]:
    """Match as many lines as possible. If that takes too long, match the unique lines, and search between those."""
    steps = _BASE_STEPS + _STEPS_PER_LINE * (len(old) + len(new))
    matches = _Search(steps).matches(old, new)
    if matches is not None:
        return matches
    matches = _unique_matches(old, new)
    search = _Search(steps)
    for gap in list(_edits_between(matches, len(old), len(new))):
        found = search.matches(old[gap.old.start : gap.old.stop], new[gap.new.start : gap.new.stop])
        matches += ((gap.old.start + x, gap.new.start + y) for x, y in found or ())
    return sorted(matches)


class _Search:
    """Myers's search for a shortest diff, with one allowance of steps for all calls."""

    def __init__(self, steps: int) -> None:
        self._steps_left = steps

    def matches(self, old: list[int], new: list[int]) -> list[_Match] | None:
        """Return the lines that stay, or None if the steps run out."""
        if not old or not new:
            return []
        # For each number of edits, how far into `old` they lead on each diagonal, which is x - y.
        rounds = [{1: 0}]
        while self._steps_left > 0:
            edits = len(rounds) - 1
            reached = {}
            for diagonal in range(-edits, edits + 1, 2):
                _, start = _best_edit(rounds[-1], diagonal)
                x, y = start, start - diagonal
                while x < len(old) and y < len(new) and old[x] == new[y]:
                    x, y = x + 1, y + 1
                if x >= len(old) and y >= len(new):
                    return _traced_back(rounds, diagonal, x)
                reached[diagonal] = x
                self._steps_left -= 1 + x - start
                if self._steps_left <= 0:
                    break
            rounds.append(reached)
        return None


def _best_edit(reached: dict[int, int], diagonal: int) -> tuple[int, int]:
    """Return the neighbouring diagonal from which one edit leads furthest on this one, and the x that it leads to."""
    by_adding = reached.get(diagonal + 1, -1)
    by_removing = reached.get(diagonal - 1, -2) + 1
    return (diagonal + 1, by_adding) if by_adding >= by_removing else (diagonal - 1, by_removing)


def _traced_back(rounds: list[dict[int, int]], diagonal: int, end: int) -> list[_Match]:
    matches: list[_Match] = []
    for reached in reversed(rounds):
        previous, start = _best_edit(reached, diagonal)
        matches += ((x, x - diagonal) for x in reversed(range(start, end)))
        diagonal, end = previous, reached[previous]
    return matches[::-1]


def _unique_matches(old: list[int], new: list[int]) -> list[_Match]:
    """Match the most lines that each side has once and in the same order, as a patience diff does."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_index = {line: y for y, line in enumerate(new) if old_counts[line] == new_counts[line] == 1}
    ends: list[_Match] = []  # for each length, the lowest last match of a sequence that long
    before: dict[_Match, _Match | None] = {}
    for x, line in enumerate(old):
        if line in new_index:
            match = x, new_index[line]
            length = bisect_left(ends, match[1], key=lambda end: end[1])
            before[match] = ends[length - 1] if length else None
            ends[length : length + 1] = [match]
    matches = []
    last = ends[-1] if ends else None
    while last:
        matches.append(last)
        last = before[last]
    return matches[::-1]

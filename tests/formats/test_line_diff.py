"""The edits between two lists of lines are right, are few, and take bounded work."""

import random

import pytest

from gateway.formats import line_diff
from gateway.formats.line_diff import line_edits


def changed_count(old, new):
    """Check that the edits turn `old` into `new`, and count the lines that they remove and add."""
    edits = line_edits(old, new)
    result = list(old)
    for edit in reversed(edits):
        result[edit.old.start : edit.old.stop] = new[edit.new.start : edit.new.stop]
    assert result == new
    return sum(len(edit.old) + len(edit.new) for edit in edits)


def common_length(old, new):
    row = [0] * (len(new) + 1)
    for line in old:
        above, row = row, [0]
        for index, other in enumerate(new):
            row.append(above[index] + 1 if line == other else max(above[index + 1], row[-1]))
    return row[-1]


def test_the_edits_are_the_fewest():
    chance = random.Random(0)
    for _ in range(2000):
        old, new = (chance.choices(range(chance.randint(1, 8)), k=chance.randrange(16)) for _ in range(2))
        assert changed_count(old, new) == len(old) + len(new) - 2 * common_length(old, new)


@pytest.mark.parametrize("steps", [0, 30])
def test_the_edits_are_right_when_the_steps_run_out(monkeypatch, steps):
    monkeypatch.setattr(line_diff, "_BASE_STEPS", steps)
    monkeypatch.setattr(line_diff, "_STEPS_PER_LINE", 0)
    chance = random.Random(steps)
    for _ in range(1000):
        old, new = (chance.choices(range(25), k=chance.randrange(40)) for _ in range(2))
        assert changed_count(old, new) <= len(old) + len(new)


def test_one_change_among_many_equal_lines_is_one_edit():
    old = ["a", "b"] * 25_000
    assert changed_count(old, [*old[:30_001], "a", *old[30_001:]]) == 1


def test_thousands_of_scattered_changes_stay_apart():
    old = [line for number in range(5000) for line in (number, "on" if number % 2 else "off")]
    new = [{"on": "off", "off": "on"}.get(line, line) for line in old]
    assert changed_count(old, new) == 10_000


def test_the_work_grows_only_with_the_length(monkeypatch):
    calls = 0
    best_edit = line_diff._best_edit

    def counted(*arguments):
        nonlocal calls
        calls += 1
        return best_edit(*arguments)

    monkeypatch.setattr(line_diff, "_best_edit", counted)
    chance = random.Random(0)
    changed_count(*(chance.choices("abc", k=20_000) for _ in range(2)))
    assert 0 < calls < 1_000_000  # A full search takes about 60 million.

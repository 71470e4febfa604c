"""How `show` and `changes` write changed values and objects."""

from gateway.cli.terminal.differences import ObjectChange, ValueChange, entry_lines, object_entries, value_entry
from gateway.cli.terminal.output import join
from gateway.compare.diffs import unified_diff
from gateway.compare.objects import object_changes
from gateway.values.masking import Masker

TEXT = "".join(f"line {number}\n" for number in range(100))


def plain(entries):
    return [join([line]).plain for line in entry_lines(entries)]


def object_lines(before, after):
    sides = [[{"kind": "ConfigMap", "metadata": {"name": "x"}, "data": data}] for data in (before, after)]
    (change,) = object_changes(*sides, *map(Masker().mask, sides))
    fields = [ValueChange(each.path, each.before, each.after) for each in change.fields]
    return plain(object_entries([ObjectChange("ConfigMap", "x", None, None, "MODIFIED", fields, unified_diff(change))]))


def test_a_short_value_is_one_line():
    assert object_lines({"a": "30"}, {"a": "1"}) == ["ConfigMap/x data.a: 30 → 1"]


def test_a_text_is_its_changed_lines_with_control_characters_escaped():
    assert object_lines({"a": TEXT}, {"a": TEXT.replace("line 70", "@@ \u202e")}) == [
        "ConfigMap/x modified",
        "  data.a:",
        "  -     line 70",
        "  +     @@ \\u202e",
    ]
    assert plain([value_entry(ValueChange("a", TEXT, TEXT.replace("line 70", "\x1b[2J")))]) == [
        "a:",
        "  - line 70",
        "  + \\x1b[2J",
    ]


def test_a_secret_that_changed_in_a_text_is_a_masked_line():
    before, after = ({"a": f"{TEXT}password: {word}\n"} for word in ("hunter2", "hunter3"))
    assert object_lines(before, after)[2:] == ["  -     password: ***", "  +     password: ***"]


def test_a_long_line_is_cut_around_its_difference():
    (line,) = plain([value_entry(ValueChange("a", *(f"{'x' * 500}{word}{'y' * 500}" for word in ("old", "new"))))])
    assert line == f"a: …{'x' * 30}old{'y' * 47}… → …{'x' * 30}new{'y' * 47}…"


def test_many_changed_lines_are_cut():
    lines = object_lines({"a": TEXT}, {"a": TEXT.upper()})
    assert (len(lines), lines[-1]) == (12, "  and 191 more, which -o json lists")

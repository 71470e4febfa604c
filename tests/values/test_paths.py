import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import BadUserInput
from gateway.runtime.cache import MISS
from gateway.values.paths import format_path, parse_path, value_at


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("image.tag", ("image", "tag")),
        ("env[0].name", ("env", 0, "name")),
        ("grid[1][20]", ("grid", 1, 20)),
        (r"annotations.example\.com/team", ("annotations", "example.com/team")),
        ("ports.80", ("ports", "80")),
        ("", ()),
    ],
)
def test_paths_are_read_as_helm_reads_them(text, path):
    assert parse_path(text) == path


@pytest.mark.parametrize("text", ["a..b", ".a", "a.", "a[", "a[x]", "a[-1]", "a[0]b", "[0]", "a\\", "a" * 5000])
def test_a_bad_path_names_the_argument(text):
    with pytest.raises(BadUserInput, match=r"^path: "):
        parse_path(text)


@given(st.text(min_size=1), st.lists(st.text(min_size=1) | st.integers(0, 65536), max_size=6))
def test_any_path_survives_being_written_and_read(first, rest):
    assert parse_path(format_path((first, *rest))) == (first, *rest)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a.b[0]", None), ("a.b[1]", MISS), ("a.b.0", MISS), ("a[0]", MISS), ("text[0]", MISS), ("text.x", MISS)],
)
def test_null_is_found_and_absence_is_not(text, expected):
    assert value_at({"a": {"b": [None]}, "text": "abc"}, parse_path(text)) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("image.tag", "v1"), ("env[0].name", "A"), ("env.0.name", "A"), ("path[0]", "apps"), ("path", "apps/web")],
)
def test_flat_parameters_are_found(text, expected):
    flat = {"image.tag": "v1", "env.0.name": "A", "path": "apps/web", "path[0]": "apps"}
    assert value_at(flat, parse_path(text)) == expected

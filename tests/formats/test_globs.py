"""The glob rules are also checked against a real argocd-server, in tests/access."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.globs import glob, path_glob, regex


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("a/*", ["a/", "a/b/c"], ["a", "A/b"]),
        ("a?c", ["abc", "a/c", "aéc"], ["ac"]),
        ("{a,b{c,d}}.x", ["a.x", "bd.x"], ["b.x", "a-x"]),
        ("[a-c]", ["b"], ["-", "d"]),
        ("[!a-c]", ["d"], ["b"]),
        ("[^a]", ["^", "a"], ["b"]),
        ("[ab-d]", ["a", "-", "d"], ["c"]),  # a list, not a range
        ("[a-z0-9]", [], ["a", "0", "[a-z0-9]"]),  # malformed
        ("[c-a]", [], ["b"]),
        ("a[", [], ["a["]),
        ("{a,b", ["a", "b"], ["{a,b"]),
        ("a,b}*", ["a,b}"], ["a"]),
        ("\\*a\\", ["*a"], ["ba"]),
        ("a/{web*,db}", ["a/db"], ["a/web", "a/web-1"]),  # every choice is held to the length of `db`
        ("a/{w*,*x*,db}", ["a/db", "a/we", "a/xa", "a/ax"], ["a/w", "a/web", "a/axa"]),
        ("a/{db,web*}", ["a/db", "a/web-1"], ["a/we"]),
        ("{a/web*,a/db}", ["a/db", "a/web-1"], ["a/we"]),
        ("team/*/web", ["team/x/web", "team/web"], ["teamweb"]),  # the two ends may overlap
    ],
)
def test_glob(pattern, matching, others):
    assert [text for text in matching + others if glob(pattern)(text)] == matching


def test_a_separator_stops_one_star_but_not_two():
    assert [glob(pattern, "/")("a/b/c") for pattern in ("a/*", "a/**", "a/*/c", "a?b/c")] == [False, True, True, False]


@pytest.mark.slow
@given(st.text("ab/*?[]{},!-\\^é\n", max_size=12), st.text(max_size=8))
def test_any_glob_gives_an_answer(pattern, text):
    assert glob(pattern)(text) in (True, False)


@given(st.text(max_size=12))
def test_an_escaped_text_matches_itself_alone(text):
    matches = glob("".join(f"\\{character}" for character in text))
    assert matches(text)
    assert not matches(f"{text}x")


@pytest.mark.parametrize(
    ("pattern", "doublestar", "matching", "others"),
    [
        ("a/*", False, ["a/b"], ["a/b/c"]),
        ("a/**", False, ["a/b"], ["a/b/c"]),
        ("[a-z0-9]{x}", False, ["0{x}"], ["0x"]),
        ("a/**/c", True, ["a/c", "a/b/b/c"], ["a/bc"]),
        ("a/**", True, ["a", "a/b/c"], ["ab"]),
        ("*.{json,yaml}", True, ["a.yaml"], ["a/b.json"]),
    ],
)
def test_path_glob(pattern, doublestar, matching, others):
    assert [text for text in matching + others if path_glob(pattern, doublestar=doublestar)(text)] == matching


def test_a_regex_is_unanchored_and_a_bad_one_is_named():
    assert regex("b+")("abc")
    with pytest.raises(ValueError, match="not a valid pattern"):
        regex("*/*")

"""Globs that withhold something, which must never match less than they do in Argo CD.

Argo CD's library, gobwas/glob, both loses and gains matches on some patterns, mostly those with wildcards between
braces. `globs.glob` copies the common cases. Here a pattern matches all that it plainly says, and also all that
the library's faults can add.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from operator import methodcaller
from typing import NamedTuple

from gateway.formats.globs import GlobToken, Matcher, glob, glob_tokens, literal_expression, regex

_MAX_EXPANSIONS = 256
_MAX_NESTING = 32
_PREFIX = re.compile(r"([\w./:-]*)\*", re.ASCII)
_TWO_ENDS = ["text", "star", "text"]


class _Token(NamedTuple):
    """A token of an expansion, with where it stood in the pattern."""

    kind: str
    expression: str
    text: str
    in_braces: bool
    in_choice: bool = False  # between braces that offer several different choices


_Expansion = tuple[_Token, ...]  # the pattern with one choice taken from each pair of braces


class _TooManyExpansions(Exception):
    pass


@lru_cache(maxsize=4096)
def deny_glob(pattern: str, separator: str = "") -> Matcher:
    """Like `glob`, for a pattern that denies. A malformed pattern matches nothing, as in Argo CD."""
    if not separator and (plain := _PREFIX.fullmatch(pattern)):
        return methodcaller("startswith", plain[1])  # This commonest form is many times faster without RE2.
    try:
        return regex(deny_glob_expression(pattern, separator))
    except ValueError:
        return glob(pattern, separator)


def deny_glob_expression(pattern: str, separator: str = "") -> str:
    """Return the regular expression for `deny_glob`. Raises ValueError for a malformed pattern."""
    tokens = list(glob_tokens(pattern, separator))
    try:
        expansions = _expand(iter(tokens), depth=0)
        expression = "(?s)^(?:" + "|".join(map(_widened, expansions)) + ")$"
        regex(expression)
    except (_TooManyExpansions, ValueError):
        # The pattern is too large to analyse, so it denies everything that starts as it does.
        return f"(?s)^{literal_expression(_leading_text(tokens))}"
    return expression


def _expand(tokens: Iterator[GlobToken], depth: int) -> list[_Expansion]:
    """Consume tokens up to the brace that closes this depth, and return every distinct way to read them."""
    if depth > _MAX_NESTING:
        raise _TooManyExpansions
    finished: list[_Expansion] = []
    current: list[_Expansion] = [()]
    for token in tokens:
        if token.kind == "close":
            break
        if token.kind == "comma":
            finished += current
            current = [()]
            continue
        endings: list[_Expansion] = [(_Token(*token, in_braces=depth > 0),)]
        if token.kind == "open":
            endings = _expand(tokens, depth + 1)
        if len(endings) > 1:
            endings = [tuple(each._replace(in_choice=True) for each in ending) for ending in endings]
        if len(finished) + len(current) * len(endings) > _MAX_EXPANSIONS:
            raise _TooManyExpansions
        current = [start + ending for start in current for ending in endings]
    return list(dict.fromkeys(finished + current))


def _widened(expansion: _Expansion) -> str:
    """Return an expression for one expansion, with the matches that the library may add to it."""
    runs = [list(run) for _, run in groupby(expansion, lambda token: token.kind)]
    kinds = [run[0].kind for run in runs]
    has_only_two_ends = kinds == _TWO_ENDS and not any(token.in_choice for token in expansion)
    parts: list[str] = []
    for position, run in enumerate(runs):
        part = "".join(token.expression for token in run)
        is_between_texts = kinds[max(position - 1, 0) : position + 2] == _TWO_ENDS
        in_braces = any(token.in_braces for token in run)
        if kinds[position] == "one":
            part = _single_characters(run)
        elif is_between_texts and ".*" in part and (in_braces or has_only_two_ends):
            starts = _overlapping_starts(runs[position - 1], run, runs[position + 1])
            part = "(?:" + "|".join([parts.pop() + part, *starts]) + ")"
        parts.append(part)
    return "".join(parts)


def _single_characters(run: list[_Token]) -> str:
    """Return an expression for a run of `?` and character classes.

    The library lets `?` or a negated class between braces match no character. It also reads `[!ab][!ab]` as any two
    characters other than the text `ab`.
    """
    counts = Counter(token.expression for token in run)
    parts = []
    for token in run:
        is_negated = token.expression.startswith(("[^", "."))
        is_repeated_list = len(token.text) > 1 and counts[token.expression] > 1
        parts.append("." if is_negated and is_repeated_list else token.expression)
        if is_negated and token.in_braces:
            parts.append("?")
    return "".join(parts)


def _overlapping_starts(before: list[_Token], stars: list[_Token], after: list[_Token]) -> Iterator[str]:
    """Yield each shortened `before` from which `after` can go on, since the library tests the two ends apart.

    Between braces, it can even find all of `after` inside `before`. No overlap reaches out of a choice.
    """
    start, end = _leading_text(before), _leading_text(after)
    in_braces, in_choice = any(star.in_braces for star in stars), all(star.in_choice for star in stars)
    for length, token in enumerate(before):
        rest = start[length:]
        overlaps = end.startswith(rest) or (in_braces and rest.startswith(end))
        if overlaps and (token.in_choice or not in_choice):
            yield literal_expression(start[:length])


def _leading_text(tokens: Sequence[GlobToken | _Token]) -> str:
    return "".join(token.text for token in takewhile(lambda token: token.kind == "text", tokens))

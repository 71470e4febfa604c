"""Globs that withhold something, which must never match less than they do in Argo CD.

Argo CD's library, gobwas/glob, both loses and gains matches on some patterns, mostly those with wildcards between
braces. `globs.glob` copies the common cases. Here a pattern matches all that it plainly says, and also all that
the library's faults can add.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple

from gateway.formats.globs import GlobToken, Matcher, glob, glob_tokens, literal_expression, regex

_MAX_EXPANSIONS = 256
_MAX_NESTING = 32
_TWO_ENDS = ["text", "star", "text"]


class _Expansion(NamedTuple):
    """One choice from each pair of braces."""

    tokens: tuple[GlobToken, ...]
    has_wildcard_from_braces: bool = False


class _TooManyExpansions(Exception):
    pass


@lru_cache(maxsize=4096)
def deny_glob(pattern: str, separator: str = "") -> Matcher:
    """Like `glob`, for a pattern that denies. A malformed pattern matches nothing, as in Argo CD."""
    try:
        return regex(deny_glob_expression(pattern, separator))
    except ValueError:
        return glob(pattern, separator)


def deny_glob_expression(pattern: str, separator: str = "") -> str:
    """Return the regular expression for `deny_glob`. Raises ValueError for a malformed pattern."""
    tokens = list(glob_tokens(pattern, separator))
    try:
        expansions = list(dict.fromkeys(_expand(iter(tokens), depth=0)))
        has_choices = len(expansions) > 1
        expression = "(?s)^(?:" + "|".join(_widened(each, has_choices=has_choices) for each in expansions) + ")$"
        regex(expression)
    except (_TooManyExpansions, ValueError):
        # The pattern is too large to analyse, so it denies everything that starts as it does.
        return f"(?s)^{literal_expression(_leading_text(tokens))}"
    return expression


def _expand(tokens: Iterator[GlobToken], depth: int) -> list[_Expansion]:
    """Consume tokens up to the brace that closes this depth, and return every way to read them."""
    if depth > _MAX_NESTING:
        raise _TooManyExpansions
    finished: list[_Expansion] = []
    current = [_Expansion(())]
    for token in tokens:
        if token.kind == "close":
            break
        if token.kind == "comma":
            finished += current
            current = [_Expansion(())]
            continue
        if token.kind == "open":
            endings = _expand(tokens, depth + 1)
        else:
            endings = [_Expansion((token,), depth > 0 and token.kind != "text")]
        if len(finished) + len(current) * len(endings) > _MAX_EXPANSIONS:
            raise _TooManyExpansions
        current = [
            _Expansion(start.tokens + end.tokens, start.has_wildcard_from_braces or end.has_wildcard_from_braces)
            for start in current
            for end in endings
        ]
    return finished + current


def _widened(expansion: _Expansion, *, has_choices: bool) -> str:
    """Return an expression for one expansion, with the matches that the library may add to it."""
    runs = [list(run) for _, run in groupby(expansion.tokens, lambda token: token.kind)]
    kinds = [run[0].kind for run in runs]
    is_irregular = expansion.has_wildcard_from_braces
    ends_may_overlap = is_irregular or (kinds == _TWO_ENDS and not has_choices)
    parts: list[str] = []
    for position, run in enumerate(runs):
        part = "".join(token.expression for token in run)
        neighbourhood = kinds[max(position - 1, 0) : position + 2]
        if kinds[position] == "one":
            part = _single_characters(run, may_be_empty=is_irregular)
        elif ends_may_overlap and ".*" in part and neighbourhood == _TWO_ENDS:
            before, after = _leading_text(runs[position - 1]), _leading_text(runs[position + 1])
            starts = _overlapping_starts(before, after, may_end_inside=is_irregular)
            part = "(?:" + "|".join([parts.pop() + part, *starts]) + ")"
        parts.append(part)
    return "".join(parts)


def _single_characters(run: list[GlobToken], *, may_be_empty: bool) -> str:
    """Return an expression for a run of `?` and character classes.

    The library lets `?` or a negated class between braces match no character. It also reads `[!ab][!ab]` as any two
    characters other than the text `ab`.
    """
    parts = []
    for token, repeats in groupby(run):
        count = len(list(repeats))
        is_negated = token.expression.startswith(("[^", "."))
        expression = "." if is_negated and (count > 1 or may_be_empty) and len(token.text) > 1 else token.expression
        parts.append((expression + "?" * (is_negated and may_be_empty)) * count)
    return "".join(parts)


def _overlapping_starts(before: str, after: str, *, may_end_inside: bool) -> Iterator[str]:
    """Yield each shortened `before` from which `after` can go on, since the library tests the two apart.

    Between braces, it can even find all of `after` inside `before`.
    """
    for length in range(len(before)):
        rest = before[length:]
        if after.startswith(rest) or (may_end_inside and rest.startswith(after)):
            yield literal_expression(before[:length])


def _leading_text(tokens: list[GlobToken]) -> str:
    return "".join(token.text for token in takewhile(lambda token: token.kind == "text", tokens))

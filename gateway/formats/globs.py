"""Go's regular expressions and globs. They come from resources, so they run on RE2, in linear time."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

import re2

Matcher = Callable[[str], bool]

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False

# Brackets hold one range or one list, never both: `[a-z0-9]` is malformed.
_GLOB_TOKEN = re.compile(
    r"\[(?P<negated>!)?+(?:(?P<low>.)-(?P<high>.)|(?!.-)(?P<members>(?:\\.|[^\\\]])++))\]|\*\*|\\.|.", re.DOTALL
)
_BRACES = re.compile(r"\\.|\[[^\]]*\]|\{([^{}\[\\]{1,512})\}", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ONE_STAR = re.compile(r"([^*?\[{\\]{1,512})(\*\*?)([^*?\[{\\]{1,512})")


class GlobToken(NamedTuple):
    kind: Literal["text", "one", "star", "open", "comma", "close"]  # "one" is `?` or a character class
    expression: str  # its part of a regular expression
    text: str = ""  # the literal character, or the members of a class that lists them


@lru_cache(maxsize=4096)
def regex(pattern: str) -> Matcher:
    """Compile a pattern that matches anywhere, like Go's MatchString. Raises ValueError for a bad pattern."""
    try:
        search = re2.compile(pattern.encode(), _OPTIONS).search
    except re2.error:
        raise ValueError(f"{pattern[:200]!r} is not a valid pattern") from None
    return lambda text: search(text.encode()) is not None


@lru_cache(maxsize=4096)
def glob(pattern: str, separator: str = "") -> Matcher:
    """Compile Argo CD's glob for access rules, projects and sync windows. A bad pattern matches nothing.

    `*` and `?` stop at `separator`, if there is one; `**` never does.
    """
    if not any(special in pattern for special in "*?[{\\"):
        return pattern.__eq__
    try:
        return regex(glob_expression(pattern, separator))
    except ValueError:
        return lambda text: False


def glob_expression(pattern: str, separator: str = "") -> str:
    """Translate a glob to a regular expression, with the common faults of gobwas/glob. Raises ValueError."""
    emulated = pattern if separator else _BRACES.sub(_emulate_gobwas_brace_bug, pattern)
    expression = "".join(token.expression for token in glob_tokens(emulated, separator))
    if (ends := _ONE_STAR.fullmatch(pattern)) and (ends[2] == "**" or not separator):
        # The library tests the prefix and the suffix separately, so they may overlap: `team/*/web` matches `team/web`.
        start, end = ends[1], ends[3]
        overlaps = (start + end[n:] for n in range(1, min(len(start), len(end)) + 1) if start.endswith(end[:n]))
        expression = "|".join((expression, *map(literal_expression, overlaps)))
    return f"(?s)^(?:{expression})$"


def glob_tokens(pattern: str, separator: str = "") -> Iterator[GlobToken]:
    """Split a glob as gobwas/glob does, closing any braces left open. Raises ValueError for a malformed one."""
    one = f"[^{_literal(separator)}]" if separator else "."
    wildcards = {"**": GlobToken("star", ".*"), "*": GlobToken("star", f"{one}*"), "?": GlobToken("one", one)}
    depth = 0
    for found in _GLOB_TOKEN.finditer(pattern):
        text = found[0]
        if found["low"] or found["members"]:
            yield _class_token(found)
        elif text == "[":
            raise ValueError(f"{pattern[:200]!r} is not a valid pattern")
        elif text == "{":
            depth += 1
            yield GlobToken("open", "(?:")
        elif text == "," and depth:
            yield GlobToken("comma", "|")
        elif text == "}" and depth:
            depth -= 1
            yield GlobToken("close", ")")
        elif text != "\\":  # a backslash at the very end is dropped
            yield wildcards.get(text) or GlobToken("text", _literal(text[-1]), text[-1])
    yield from [GlobToken("close", ")")] * depth


def _class_token(found: re.Match[str]) -> GlobToken:
    negation = "^" if found["negated"] else ""
    if found["low"]:
        if found["low"] > found["high"]:
            raise ValueError(f"{found[0]!r} is not a valid range")
        return GlobToken("one", f"[{negation}{_literal(found['low'])}-{_literal(found['high'])}]")
    members = _ESCAPE.sub(r"\1", found["members"])
    if len(members) == 1 and not negation:
        return GlobToken("text", _literal(members), members)
    return GlobToken("one", f"[{negation}{literal_expression(members)}]", members)


def literal_expression(text: str) -> str:
    """Return a regular expression that matches exactly this text."""
    return "".join(map(_literal, text))


def _emulate_gobwas_brace_bug(braces: re.Match[str]) -> str:
    """Rewrite a pair of braces so that they match only what they do in gobwas/glob.

    If the choices with a star come first and the rest have one length, the library limits all choices to that length.
    So `shop/{web*,db}` matches only `shop/db`. This does not happen if nothing but stars is next to the braces.
    """
    choices = (braces[1] or "").split(",")
    starred = list(takewhile(lambda choice: "*" in choice, choices))
    rest = choices[len(starred) :]
    neighbours = braces.string[: braces.start()][-1:] + braces.string[braces.end() :][:1]
    if not starred or "*" in "".join(rest) or len(set(map(len, rest))) != 1 or not neighbours.strip("*"):
        return braces[0]
    fitted = []
    for choice in starred:
        first, _, others = choice.partition("*")
        spare = len(rest[0]) - len(choice.replace("*", ""))
        # The first star takes some of the spare length, and the last the remainder.
        for taken in range(spare + 1) if "*" in others else [spare] * (spare >= 0):
            fitted.append(first + "?" * taken + ("?" * (spare - taken)).join(others.rsplit("*", 1)).replace("*", ""))
    return "{" + ",".join(fitted + rest) + "}"


def path_glob(pattern: str, *, doublestar: bool) -> Matcher:
    """Compile a glob as Go's path.Match does or, with `doublestar`, as the library of that name does.

    That library adds `**/` and `{a,b}`. Raises ValueError for a bad pattern.
    """
    if doublestar:
        return regex(_path_expression(pattern, doublestar=True))
    return regex(_path_expression(_single_stars(pattern), doublestar=False))


def _single_stars(pattern: str) -> str:
    return str(re2.sub(r"(\\.)|(\*)\*+", lambda found: found[1] or found[2], pattern))


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


def _path_expression(pattern: str, *, doublestar: bool) -> str:
    one, negations = "[^/]", "!^" if doublestar else "^"
    parts: list[str] = []
    position = depth = 0
    try:
        while position < len(pattern):
            character, start = pattern[position], position
            position += 1
            if doublestar and pattern[start:] == "/**":
                parts.append("(?:/.*)?")
                break
            if pattern.startswith("**", start):
                position += 1
                begins_segment = start == 0 or pattern[start - 1] in ("/{," if depth else "/")
                if doublestar and begins_segment and pattern.startswith("/", position):
                    position += 1
                    parts.append("(?:.*/)?")
                else:
                    crosses = begins_segment and position == len(pattern)
                    parts.append(".*" if crosses else f"{one}*")
            elif character in "*?":
                parts.append(f"{one}*" if character == "*" else one)
            elif character == "[":
                members, position = _character_class(pattern, position, negations)
                parts.append(members)
            elif doublestar and (character == "{" or (depth and character in ",}")):
                depth += {"{": 1, ",": 0, "}": -1}[character]
                parts.append({"{": "(?:", ",": "|", "}": ")"}[character])
            else:
                position += character == "\\"
                parts.append(_literal(pattern[position - 1]))
    except IndexError:
        raise ValueError(f"{pattern[:200]!r} is not a valid pattern") from None
    return f"(?s)^(?:{''.join(parts)})$"


def _character_class(pattern: str, position: int, negations: str) -> tuple[str, int]:
    negated = pattern[position] in negations
    position += negated
    members = ""
    while pattern[position] != "]":
        is_range = pattern[position] == "-" and members and pattern[position + 1] != "]"
        position += pattern[position] == "\\"
        members += "-" if is_range else _literal(pattern[position])
        position += 1
    if not members:
        raise ValueError(f"{pattern[:200]!r} has an empty character class")
    return f"[{'^' * negated}{members}]", position + 1

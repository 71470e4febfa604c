"""Replaces what a chart makes anew at each render, such as a random password, with a placeholder.

The cluster holds another value than any render of ours, so showing one would mislead, and would make every
comparison list a change. Only the words that differ are replaced, so a real change in the same text still shows.
"""

import base64
import re
import string
from contextlib import suppress
from itertools import takewhile
from typing import Any

from gateway.values.parsing import Values

GENERATED = "<generated>"

_PEM_BODY = re.compile(r"(?<=-----\n)[ \t]*+(?:[A-Za-z0-9+/=]++\n[ \t]*+)++(?=-----END)")
_WORD_CHARACTERS = string.ascii_letters + string.digits + "+/=."  # those of base64 and of bcrypt
_SEPARATORS = "".join(sorted(set(f"{string.punctuation} ") - set(_WORD_CHARACTERS)))
_WORD = re.compile(f"([{_WORD_CHARACTERS}]+)")
_PART_SEPARATOR = re.compile(r"([./])")
_MIN_FIXED_LENGTH = 3
_LONG_PART = re.compile(r"[A-Za-z0-9]{4,}")
_ADJACENT = re.compile(rf"{GENERATED}(?:[^\w\s<]*+{GENERATED})+")


def without_generated(first: Values, second: Values) -> Values:
    """Merge two renders of one object."""
    merged: Values = _merged(first, second)
    if first.get("kind") == "Secret" and type(merged.get("data")) is dict:
        data = {key: _merged_base64(first["data"][key], second["data"][key]) for key in merged["data"]}
        return merged | {"data": data}
    return merged


def _merged(first: Any, second: Any) -> Any:
    if first == second:
        return first
    if type(first) is dict and type(second) is dict:
        return {key: _merged(value, second[key]) for key, value in first.items() if key in second}
    if type(first) is list and type(second) is list and len(first) == len(second):
        return list(map(_merged, first, second))
    if type(first) is str and type(second) is str:
        return _merged_text(first, second)
    return GENERATED


def _merged_base64(first: Any, second: Any) -> Any:
    """Merge what two values encode, which may be a file with one random word."""
    if first != second:
        with suppress(ValueError, TypeError):  # It is not text.
            text = _merged_text(base64.b64decode(first).decode(), base64.b64decode(second).decode())
            return base64.b64encode(text.encode()).decode()
    return _merged(first, second)


def _merged_text(first: str, second: str) -> str:
    first_lines = _without_new_keys(first, second).split("\n")
    second_lines = _without_new_keys(second, first).split("\n")
    if len(first_lines) != len(second_lines):
        return GENERATED
    return "\n".join(map(_merged_line, first_lines, second_lines))


def _without_new_keys(text: str, other: str) -> str:
    """Replace each key or certificate that the other text lacks as a whole, since some of its lines may agree."""
    shared = set(_PEM_BODY.findall(other))
    return _PEM_BODY.sub(lambda body: body[0] if body[0] in shared else f"{GENERATED}\n", text)


def _merged_line(first: str, second: str) -> str:
    if first == second:
        return first
    ours, theirs = _WORD.split(first), _WORD.split(second)  # Every second part is a word.
    if ours[::2] == theirs[::2]:
        return _ADJACENT.sub(GENERATED, "".join(map(_merged_word, ours, theirs)))
    # The random part has punctuation of its own, so within it only words that cannot agree by chance are kept.
    before = _shared_start(first, second)
    after = _shared_start(first[len(before) :][::-1], second[len(before) :][::-1])[::-1]
    ours, theirs = (_LONG_PART.findall(text[len(before) : len(text) - len(after)]) for text in (first, second))
    shared = set(theirs)
    return before + GENERATED + "".join(part + GENERATED for part in ours if part in shared) + after


def _merged_word(first: str, second: str) -> str:
    """Keep the fixed parts of a path or a host's name. A word that has none may be base64, and goes as a whole."""
    if first == second:
        return first
    parts = _PART_SEPARATOR.split(first)
    shared = set(parts).intersection(_PART_SEPARATOR.split(second))
    if all(len(part) < _MIN_FIXED_LENGTH for part in shared):
        return GENERATED
    return "".join(part if part in shared else GENERATED for part in parts)


def _shared_start(first: str, second: str) -> str:
    """Return the start that two texts share, up to the last word that cannot be theirs by chance."""
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return "".join(character for character, _ in shared).rstrip(_WORD_CHARACTERS).rstrip(_SEPARATORS)

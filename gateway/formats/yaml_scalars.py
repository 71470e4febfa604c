"""Gives a YAML scalar the type that Go's reader gives it."""

import base64
import re
from functools import lru_cache
from typing import Any

WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_TAG = "tag:yaml.org,2002:"
NUMBER_STARTS = frozenset("0123456789+-.")


def plain_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar. Raises ValueError for the numbers that JSON lacks."""
    if text in WORDS:
        return WORDS[text]
    number = _number(text) if text[0] in NUMBER_STARTS else None
    return text if number is None else number


def tagged_scalar(text: str, tag: str) -> Any:
    if tag == _TAG + "binary":
        return base64.b64decode(text).decode(errors="replace")
    return plain_scalar(text) if tag.removeprefix(_TAG) in ("int", "float", "bool", "null") else text


@lru_cache(maxsize=1024)
def _number(text: str) -> int | float | None:
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("infinity and NaN have no JSON form; quote the value")
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if integer[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return None

"""Masks the copies of values that are known to be secret, wherever a renderer has put them.

A copy may be a part of the value, such as the password of a URL, so values are looked for word by word. A word that
is shown anyway, such as a user name that is also the app's name, is left alone. Masking it would hide nothing, and
would give wrong names and images.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gateway.values.masking.forms import MASK

_LEAF_TYPES = (str, int, float)
_WORD = re.compile(r"[^\W_]+")
_LONG_WORD = re.compile(r"[^\W_]{4,}")  # Plain words decode as base64 by chance, but only to a few letters.
_TOKEN = re.compile(r"""[^\s"']+""")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{2,}={0,2}")
_MIN_DISTINCT_LENGTH = 8  # A shorter text may be part of another by chance.
_MAX_WHOLE_VALUES = 200  # Each costs a pass over every text. The rest are still found by their words.


class KnownSecrets:
    """`secrets` are masked in whole or in part, unless `shown` has them too. `credentials` are masked even then."""

    def __init__(self, secrets: Iterable[str], shown: Iterable[str], credentials: Iterable[str] = ()) -> None:
        values = {each for secret in secrets for each in (secret, *decoded_base64(secret))}
        shown_text = "\n".join(shown) if values else ""
        self._words = words_of(values) - words_of([shown_text])
        distinct = sorted((value for value in values if len(value) >= _MIN_DISTINCT_LENGTH), key=len)
        whole = {value for value in distinct[:_MAX_WHOLE_VALUES] if value not in shown_text}
        whole.update(value for value in credentials if len(value) >= _MIN_DISTINCT_LENGTH)
        self._whole = sorted(whole, key=len, reverse=True)

    def mask(self, value: Any) -> Any:
        """Return a masked copy of `value`, in which each part that holds no secret is the same object."""
        if not self._words and not self._whole:
            return value
        if type(value) is dict:
            entries = {key: self.mask(item) for key, item in value.items()}
            return value if all(entries[key] is item for key, item in value.items()) else entries
        if type(value) is list:
            items = list(map(self.mask, value))
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if type(value) not in _LEAF_TYPES or not self._holds_secret(str(value)):
            return value
        return self._mask_text(str(value))

    def _holds_secret(self, text: str) -> bool:
        if not self._words.isdisjoint(_WORD.findall(text)):
            return True
        decoded = list(decoded_base64(text))
        if any(not self._words.isdisjoint(_LONG_WORD.findall(each)) for each in decoded):
            return True
        return any(value in each for each in (text, *decoded) for value in self._whole)

    def _mask_text(self, text: str) -> str:
        for value in self._whole:
            text = text.replace(value, MASK)
        return _TOKEN.sub(lambda token: MASK if self._holds_secret(token[0]) else token[0], text)


def words_of(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in _WORD.findall(text)}


def decoded_base64(text: str) -> Iterator[str]:
    """Yield the texts that parts of `text` encode."""
    for run in _BASE64.findall(text):
        if len(run) % 4 == 0:
            try:
                yield base64.b64decode(run).decode()
            except ValueError:
                continue


def leaf_texts(value: Any) -> Iterator[str]:
    """Yield each key, text and number of a JSON value."""
    if type(value) is dict:
        yield from value
        yield from leaf_texts(list(value.values()))
    elif type(value) is list:
        for item in value:
            yield from leaf_texts(item)
    elif type(value) in _LEAF_TYPES:
        yield str(value)


def hidden_leaves(value: Any, masked: Any) -> Iterator[str]:
    """Yield each text or number that `masked` hides in whole or in part."""
    if value is masked:
        return
    if type(value) is dict:
        for name, item in value.items():
            yield from hidden_leaves(item, masked.get(name) if type(masked) is dict else MASK)
    elif type(value) is list:
        for position, item in enumerate(value):
            yield from hidden_leaves(item, masked[position] if type(masked) is list else MASK)
    elif type(value) in _LEAF_TYPES:
        yield str(value)

"""Masks the copies of values that are known to be secret, wherever a renderer has put them.

A copy may be a part of the value, such as the password of a URL, so values are looked for word by word. A word that
is shown anyway, such as a user name that is also the app's name, is left alone. Masking it would hide nothing, and
would give wrong names and images. A copy in upper or lower case counts too.
"""

import base64
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from gateway.runtime.budget import Budget
from gateway.values.masking.forms import MASK

_LEAF_TYPES = (str, int, float)
_WORD = re.compile(r"[^\W_]+")
_LONG_WORD = re.compile(r"[^\W_]{4,}")  # Plain words decode as base64 by chance, but only to a few letters.
_TOKEN = re.compile(r"""[^\s"']+""")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{2,}={0,2}")
_MIN_REPEATED_LENGTH = 8  # A shorter credential may equal another text by chance.
_WRITTEN_WITH_EXPONENT = 10**6  # From here on, a Helm template writes 48151623 as 4.8151623e+07.
_MAX_CHANCE_BASE64 = 20  # A run of letters up to this long may decode by chance, though seldom to a printable text.
_LONG_TEXT = 2_000  # Such a text, as a chart's templates, is likely to be searched again for the next app.
_MAX_CACHED_WORD_BYTES = 12 << 20
_BYTES_PER_WORD = 100
_MAX_JOINED_OFFSET = 256
_JOINED_LENGTHS = range(4, 129)  # of the words that are also looked for within longer ones


class _Finder:
    """Finds many values in a text at once. Each is filed under its longest word, so most are never compared."""

    def __init__(self, values: Iterable[str], budget: Budget) -> None:
        self._budget = budget
        self._by_word: defaultdict[str, list[str]] = defaultdict(list)
        for value in values:
            self._by_word[max(_WORD.findall(value), key=len, default="")].append(value)

    def find(self, text: str) -> Iterator[str]:
        for word in ("", *self._by_word.keys() & _words_in(text)):
            for value in self._by_word.get(word, ()):
                self._budget.check_time()
                if value in text:
                    yield value


def _absent_from(texts: Iterable[str], values: set[str], budget: Budget) -> set[str]:
    finder = _Finder(values, budget)
    return values.difference(*map(finder.find, set(texts))) if values else values


class KnownSecrets:
    def __init__(
        self,
        secrets: Iterable[str],
        shown: Iterable[str],
        credentials: Iterable[str],
        names: Iterable[str],
        budget: Budget,
    ) -> None:
        """Mask what `shown` lacks of `secrets`. Mask `credentials` even if they are shown, unless `names` has them."""
        secrets = {secret for secret in secrets if secret.strip()}
        shown = set(shown) if secrets else set()
        self._budget = budget
        self._plain_keys: set[str] = set()
        self._shown_words = words_of(shown)
        values = secrets.union(*(_encoded_in(secret, self._shown_words) for secret in secrets))
        self._words = {word.lower() for word in words_of(values) - self._shown_words}
        self._joined_lengths = set(map(len, self._words)).intersection(_JOINED_LENGTHS)
        repeated = {value for value in credentials if len(value) >= _MIN_REPEATED_LENGTH}
        # A name such as `account_api` is shown anyway where `account-api` is.
        unseen = _absent_from(shown, values | {value.replace("_", "-") for value in values}, budget)
        whole = {value for value in values if value in unseen and value.replace("_", "-") in unseen}
        whole |= _absent_from(names, repeated, budget)
        # A value with a secret word is found by that word, in any case. The others must be looked for in each case.
        of_shown_words = (value for value in whole if self._shown_words.issuperset(_words_in(value)))
        recased = {each for value in of_shown_words for each in (value.upper(), value.lower(), value.title())}
        self._whole = _Finder(whole | _absent_from(shown, recased - whole, budget), budget)
        self._is_empty = not self._words and not whole

    def may_be_in(self, searchable: str) -> bool:
        """Tell quickly whether `mask` or `hide_keys` could change the value of which this is the `searchable_text`."""
        if self._is_empty:
            return False
        return self._has_secret_word(_words_in(searchable)) or any(self._whole.find(searchable))

    def mask(self, value: Any) -> Any:
        """Return a masked copy of `value`, in which each part that holds no secret is the same object."""
        if self._is_empty:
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

    def hide_keys(self, unmasked: Any, masked: Any) -> tuple[Any, Any]:
        """Move each entry whose key holds a secret under the key MASK, in a value and in its masked copy.

        Paths and diffs take their keys from the unmasked value, so masking only the copy would not do.
        """
        if self._is_empty or type(unmasked) is not type(masked) or type(unmasked) not in (dict, list):
            return unmasked, masked
        if type(unmasked) is list:
            pairs = list(map(self.hide_keys, unmasked, masked))
            if all(new is old for (new, _), old in zip(pairs, unmasked, strict=False)):
                return unmasked, masked
            return [new for new, _ in pairs], [shown for _, shown in pairs]
        kept = {key: self.hide_keys(item, masked.get(key)) for key, item in unmasked.items() if self._is_plain_key(key)}
        hidden = [(key, item) for key, item in unmasked.items() if key not in kept]
        if not hidden and all(new is unmasked[key] for key, (new, _) in kept.items()):
            return unmasked, masked
        if hidden:
            kept[MASK] = repr(hidden), MASK
        return {key: new for key, (new, _) in kept.items()}, {key: shown for key, (_, shown) in kept.items()}

    def _is_plain_key(self, key: str) -> bool:
        if key not in self._plain_keys and not self._holds_secret(key):
            self._plain_keys.add(key)
        return key in self._plain_keys

    def _holds_secret(self, text: str) -> bool:
        if self._has_secret_word(_WORD.findall(text)) or any(self._whole.find(text)):
            return True
        return any(
            self._has_secret_word(_LONG_WORD.findall(decoded)) or any(self._whole.find(decoded))
            for decoded in decoded_base64(text)
        )

    def _has_secret_word(self, words: Iterable[str]) -> bool:
        """Only a word that the renderer has made can be a secret one, or one joined to other text, as in `-pWORD`."""
        new_words = [word.lower() for word in words if word not in self._shown_words]
        return any(word in self._words or self._joins_a_secret(word) for word in new_words)

    def _joins_a_secret(self, word: str) -> bool:
        for length in self._joined_lengths:
            self._budget.check_time()
            parts = (word[start : start + length] for start in range(min(len(word) - length + 1, _MAX_JOINED_OFFSET)))
            if not self._words.isdisjoint(parts):
                return True
        return False

    def _mask_text(self, text: str) -> str:
        for value in sorted(self._whole.find(text), key=len, reverse=True):
            text = text.replace(value, MASK)
        return _TOKEN.sub(lambda token: MASK if self._holds_secret(token[0]) else token[0], text)


def words_of(texts: Iterable[str]) -> set[str]:
    return set().union(*map(_words_in, texts))


def _words_in(text: str) -> Collection[str]:
    return _WORD.findall(text) if len(text) < _LONG_TEXT else _index(text).words


class _Index(NamedTuple):
    words: frozenset[str]
    size: int  # with the text, which is its key


@cached(LRUCache(_MAX_CACHED_WORD_BYTES, lambda index: index.size), lock=threading.Lock())
def _index(text: str) -> _Index:
    words = frozenset(_WORD.findall(text))
    return _Index(words, len(text) + _BYTES_PER_WORD * len(words))


def searchable_text(value: Any) -> str:
    """Join all that is searched for secrets in a JSON value: its keys and leaves, and what they encode."""
    texts = dict.fromkeys(leaf_texts(value))
    return "\n".join(each for text in texts for each in (text, *decoded_base64(text)))


def _encoded_in(secret: str, shown_words: set[str]) -> Iterator[str]:
    """Yield what a secret holds in base64. What its plain words decode to by chance would mask other plain words."""
    for run in _BASE64.findall(secret):
        if not shown_words.issuperset(_WORD.findall(run)):
            for text in filter(str.strip, decoded_base64(run)):
                if len(run) > _MAX_CHANCE_BASE64 or "".join(text.split()).isprintable():
                    yield text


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
    """Yield each text or number that `masked` hides. Of a text that is only partly hidden, yield those parts."""
    if value is masked:
        return
    if type(value) is dict:
        for name, item in value.items():
            yield from hidden_leaves(item, masked.get(name) if type(masked) is dict else MASK)
    elif type(value) is list:
        for position, item in enumerate(value):
            yield from hidden_leaves(item, masked[position] if type(masked) is list else MASK)
    elif type(value) is int and abs(value) >= _WRITTEN_WITH_EXPONENT:
        digits = str(abs(value))
        mantissa = f"{digits[0]}.{digits[1:]}".rstrip("0").rstrip(".")
        yield from (str(value), f"{mantissa}e+{len(digits) - 1:02}")
    elif type(value) is str and type(masked) is str and masked != MASK:
        still_shown = set(_TOKEN.findall(masked))
        yield from (token for token in _TOKEN.findall(value) if token not in still_shown)
    elif type(value) in _LEAF_TYPES:
        yield str(value)

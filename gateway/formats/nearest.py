"""Finds the names nearest to one that is misspelt."""

import difflib
import heapq
from collections.abc import Collection, Sequence

_MOST_NAMES = 3
_SHORTLIST = 20
_MOST_TRIGRAMS = 24


def nearest_names(word: str, names: Collection[str]) -> list[str]:
    """Return the name that differs only in case, else the shortest that contain the word, else the most similar.

    If none is similar, return the longest with which the word begins, as "production" does with "prod".
    """
    word = word.lower()
    by_lower_case = {name.lower(): name for name in sorted(shortlist(word, names))}
    if word in by_lower_case:
        return [by_lower_case[word]]
    containing = sorted((name for name in by_lower_case if word and word in name), key=len)[:_MOST_NAMES]
    beginnings = sorted((name for name in by_lower_case if len(name) > 2 and word.startswith(name)), key=len)
    nearest = containing or difflib.get_close_matches(word, by_lower_case, n=1) or beginnings[-1:]
    return [by_lower_case[name] for name in nearest]


def shortlist(word: str, names: Collection[str]) -> list[str]:
    """Return the few names that contain the word or share most trigrams with it, since difflib is slow for many."""
    if len(names) <= _SHORTLIST:
        return list(names)
    word = word.lower()
    trigrams = _trigrams(word)

    def distance(name: str) -> tuple[int, int, str]:
        padded = _padded(name.lower())
        shared = len(trigrams) + 1 if word in padded else sum(map(padded.__contains__, trigrams))
        return -shared, abs(len(name) - len(word)), name

    return heapq.nsmallest(_SHORTLIST, names, key=distance)


def did_you_mean(names: Sequence[str]) -> str:
    """Return a sentence to add to a message, or nothing if there are no names."""
    quoted = " or ".join(f'"{name}"' for name in names)
    return f" Did you mean {quoted}?" if names else ""


def _padded(text: str) -> str:
    return f"\0\0{text}\0\0"


def _trigrams(word: str) -> list[str]:
    """Return the word's runs of three characters. Of a long word, take evenly spaced ones."""
    padded = _padded(word)
    starts = range(len(padded) - 2)
    step = len(starts) // (_MOST_TRIGRAMS + 1) + 1
    return [padded[start : start + 3] for start in starts[::step]]

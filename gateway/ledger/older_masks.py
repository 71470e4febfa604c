"""Compares a spec with one that an earlier release masked, which may hide values that today's rules show."""

from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.values.masking import MASK


def with_masks_filled(before: Any, now: Any) -> Any:
    """Return `before` with the value from `now` in each masked place. Whether those changed cannot be known."""
    if before == MASK:
        return now
    if type(before) is dict and type(now) is dict:
        return {key: with_masks_filled(value, now[key]) if key in now else value for key, value in before.items()}
    if type(before) is list and type(now) is list:
        return [*map(with_masks_filled, before, now), *before[len(now) :]]
    if type(before) is str and type(now) is str and MASK in before:
        return now if _has_pieces_in_order(now, before.split(MASK)) or _is_same_yaml(before, now) else before
    return before


def _has_pieces_in_order(text: str, pieces: list[str]) -> bool:
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def _is_same_yaml(before: str, now: str) -> bool:
    """Compare by structure, since YAML with a masked value was stored as JSON."""
    try:
        old, new = ([document.value for document in read_documents(text, "a setting")] for text in (before, now))
    except InvalidSourceData:
        return False
    is_structured = all(type(document) in (dict, list) for document in old)
    return is_structured and with_masks_filled(old, new) == new

"""Masks the YAML aliases of a masked value, as in `{password: &p x, other: *p}`.

The YAML reader gives an anchor and its aliases one object, so they are found by identity. Equality would not do: it
would mask every `postgres` in a chart whose password is `postgres`, and so reveal that password.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gateway.values.masking.forms import MASK
from gateway.values.paths import ValuePath

_MAX_SHARED_NUMBER = 65_535  # equal small numbers and single characters are one object even without an alias


def masked_leaf_ids(value: Any, masked: Any) -> list[int]:
    """List the identity of each leaf that `masked` hides whole, once for each place where it does."""
    found = []
    pending = [(value, masked)]
    while pending:
        original, shown = pending.pop()
        if type(shown) is dict:
            pending += [(original[key], item) for key, item in shown.items() if item is not original[key]]
        elif type(shown) is list:
            pending += [pair for pair in zip(original, shown, strict=True) if pair[0] is not pair[1]]
        elif shown is MASK and _has_own_identity(original):
            found.append(id(original))
    return found


def shared_leaf_paths(value: Any) -> list[ValuePath]:
    """List the places of the leaves that occur more than once, and so may be masked as aliases."""
    counts = Counter(map(id, _leaves(value)))
    shared = {identity for identity, count in counts.items() if count > 1}
    return list(_paths_of(value, shared, ())) if shared else []


def _leaves(value: Any) -> list[Any]:
    """List the leaves that have an identity of their own. It goes a level at a time, which takes the fewest calls."""
    leaves: list[Any] = []
    level = [value]
    while level:
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is dict:
                below += item.values()
            elif kind is list:
                below += item
            elif item is not None and _has_own_identity(item):
                leaves.append(item)
        level = below
    return leaves


def _paths_of(value: Any, identities: set[int], path: ValuePath) -> Iterator[ValuePath]:
    for step, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) is dict or type(item) is list:
            yield from _paths_of(item, identities, (*path, step))
        elif id(item) in identities:
            yield (*path, step)


def _has_own_identity(leaf: Any) -> bool:
    return len(leaf) > 1 if type(leaf) is str else bool(leaf > _MAX_SHARED_NUMBER)


def mask_aliases(masked: Any, secret_ids: set[int], checked: Any = None) -> Any:
    """Mask each leaf that has one of these identities. Parts that `masked` shares with `checked` are passed over."""
    if type(masked) is dict:
        known = checked if type(checked) is dict else {}
        changes = {}
        for key, item in masked.items():
            if type(item) is dict or type(item) is list:
                if item and item is not known.get(key):
                    new = mask_aliases(item, secret_ids, known.get(key))
                    if new is not item:
                        changes[key] = new
            elif id(item) in secret_ids:
                changes[key] = MASK
        return masked | changes if changes else masked
    if type(masked) is list:
        items = [mask_aliases(item, secret_ids) for item in masked]
        return masked if all(new is old for new, old in zip(items, masked, strict=True)) else items
    return MASK if id(masked) in secret_ids else masked

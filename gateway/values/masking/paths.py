"""Cuts a large value down to what decides how it is masked at a few paths, since masking all of it is slow."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from gateway.values.paths import ValuePath

# The keys to follow in a map, each with the keys to follow below it. None stands for all that is there.
_Branches: TypeAlias = "dict[str | int, _Branches] | None"


def only_at(value: Any, paths: Iterable[ValuePath]) -> Any:
    """Return `value` without the keys that lead to none of `paths`. A list on the way is kept whole."""
    return _cut(value, _branches(paths), keep_siblings=False)


def with_context(value: Any, paths: Iterable[ValuePath], aliased: Iterable[ValuePath]) -> Any:
    """Return a part of `value` that is masked at `paths` exactly as all of it would be.

    A leaf is judged by the keys above it, by its siblings other than the content of maps, and by its aliases.
    `aliased` is what `shared_leaf_paths` gives for the value.
    """
    return _cut(value, _branches((*paths, *aliased)), keep_siblings=True)


def _branches(paths: Iterable[ValuePath]) -> _Branches:
    root: dict[str | int, Any] = {}
    for path in paths:
        if not path:
            return None
        branches = root
        for step in path[:-1]:
            branches = branches.setdefault(step, {})
            if branches is None:
                break
        else:
            branches[path[-1]] = None
    return root


def _cut(value: Any, branches: _Branches, *, keep_siblings: bool) -> Any:
    if branches is None or type(value) is not dict:
        return value
    kept = {}
    for key, item in value.items():
        if key in branches:
            kept[key] = _cut(item, branches[key], keep_siblings=keep_siblings)
        elif keep_siblings:
            kept[key] = {} if type(item) is dict else item
    return kept

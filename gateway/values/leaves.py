"""Reduces a file to its leaves, so that one setting can be followed through the versions of a file, or of two files."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.runtime.budget import VALUE_COST, Budget

Place = tuple[Hashable, ...]
Leaves = dict[Place, int]  # the hash of each value, since values are only compared

_STRUCTURED = (".yaml", ".yml", ".json")
_ASSIGNMENT = re.compile(rb"([\w.-]+)\s*[=:]\s*(.*)")


def file_leaves(path: str, content: bytes, budget: Budget) -> Leaves:
    """Return the leaves of YAML or JSON, and otherwise of the lines. Comments and the order of lists do not count."""
    if path.endswith(_STRUCTURED):
        try:
            documents = [document.value for document in read_documents(content, path, budget)]
        except InvalidSourceData:
            pass  # It may be a template.
        else:
            return dict(_document_leaves(documents))
    budget.spend(len(content) + content.count(b"\n") * VALUE_COST)
    return dict(_line_leaves(content))


def _document_leaves(documents: list[Any]) -> Iterator[tuple[Place, int]]:
    """Tell documents apart by kind and order, since an object's name often has its environment in it."""
    seen: Counter[str] = Counter()
    for document in documents:
        kind = str(document.get("kind", "")) if isinstance(document, dict) else ""
        yield from _leaves(document, (kind, seen[kind]))
        seen[kind] += 1


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, int]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*place, key))
    elif isinstance(value, list):
        for key, item in zip(_item_keys(value), value, strict=True):
            yield from _leaves(item, (*place, key))
    elif isinstance(value, str) and "\n" in value.strip():
        for inner_place, digest in _line_leaves(value.encode(errors="replace")):
            yield (*place, *inner_place), digest
    else:
        yield place, hash(repr(value))


def _item_keys(items: list[Any]) -> Iterator[Hashable]:
    """Identify each item by its name or its text where it has one, so that inserting an item moves no other."""
    seen: Counter[str | None] = Counter()
    for item in items:
        name = item.get("name") if isinstance(item, dict) else item
        key = None if name is None or isinstance(name, dict | list) else str(name).partition("=")[0]
        yield key, seen[key]
        seen[key] += 1


def _line_leaves(content: bytes) -> Iterator[tuple[Place, int]]:
    seen: Counter[bytes] = Counter()
    for line in map(bytes.strip, content.splitlines()):
        if line and not line.startswith(b"#"):
            assignment = _ASSIGNMENT.fullmatch(line)
            key = assignment[1] if assignment else line
            yield (key, seen[key]), hash(line)
            seen[key] += 1

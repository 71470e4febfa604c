"""Parses Helm's output. Large documents are shared, since most of a large chart is CRDs that no value changes."""

import hashlib
import re
import threading
from typing import NamedTuple

from cachetools import LRUCache

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.manifests.objects import SharedObject
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker
from gateway.values.parsing import Values

MAX_SHARED_BYTES = 24 << 20

_ENTRY_BYTES = 300
_LARGE_TEXT_BYTES = 16 << 10
_SOURCE_COMMENT = re.compile(rb"---(?<![^\n]---)\n# Source: (.*)\n")  # With `^` first, the search is far slower.


class Documents(NamedTuple):
    objects: list[Values]
    shared: dict[int, SharedObject]  # the large ones among them, by id


class _Parsed(NamedTuple):
    objects: list[SharedObject]
    size: int
    cost: int


class OutputParser:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._large: LRUCache[tuple[bytes, Masker], _Parsed] = LRUCache(MAX_SHARED_BYTES, lambda parsed: parsed.size)
        self._lock = threading.Lock()

    def parse(self, output: bytes, masker: Masker, budget: Budget) -> Documents:
        before, *rest = _SOURCE_COMMENT.split(output)
        documents = Documents(_objects(before, b"its start", budget), {})
        for template, text in zip(rest[::2], rest[1::2], strict=True):
            if len(text) < _LARGE_TEXT_BYTES:
                documents.objects.extend(_objects(text, template, budget))
                continue
            for shared in self._parse_large(text, template, masker, budget):
                documents.objects.append(shared.unmasked)
                documents.shared[id(shared.unmasked)] = shared
        return documents

    def _parse_large(self, text: bytes, template: bytes, masker: Masker, budget: Budget) -> list[SharedObject]:
        key = hashlib.sha256(text).digest(), masker
        with self._lock:
            parsed = self._large.get(key)
        if parsed:
            budget.spend(parsed.cost)  # An app costs the same whatever is cached.
            return parsed.objects
        spent_before = budget.spent
        objects = [SharedObject(item, masker, budget) for item in _objects(text, template, budget)]
        parsed = _Parsed(objects, _ENTRY_BYTES + sum(each.size for each in objects), budget.spent - spent_before)
        if parsed.size <= MAX_SHARED_BYTES:
            with self._lock:
                self._large[key] = parsed
        return objects


def _objects(text: bytes, template: bytes, budget: Budget) -> list[Values]:
    name = f"Helm's output for {template[:200].decode(errors='replace')}"
    documents = read_documents(text, name, budget)
    for line, value in documents:
        if type(value) is not dict or not value.get("kind"):
            raise InvalidSourceData(f"{name}, line {line}: not a Kubernetes object, since it has no kind")
    return [document.value for document in documents]

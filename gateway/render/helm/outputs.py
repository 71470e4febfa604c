"""Parses Helm's output. Large documents are shared, since most of a large chart is CRDs that no value changes."""

import hashlib
import re
import threading
from typing import NamedTuple

from cachetools import LRUCache

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values, size_of

MAX_SHARED_BYTES = 24 << 20

_LARGE_TEXT_BYTES = 16 << 10
_SOURCE_COMMENT = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)


class Documents(NamedTuple):
    objects: list[Values]
    shared_bytes: int  # of the objects that an earlier output has too, and was charged for


class _Shared(NamedTuple):
    objects: list[Values]
    size: int
    cost: int


class OutputParser:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._shared: LRUCache[bytes, _Shared] = LRUCache(MAX_SHARED_BYTES, lambda shared: shared.size)
        self._lock = threading.Lock()

    def parse(self, output: bytes, budget: Budget) -> Documents:
        before, *rest = _SOURCE_COMMENT.split(output)
        objects = _objects(before, b"its start", budget)
        shared_bytes = 0
        for template, text in zip(rest[::2], rest[1::2], strict=True):
            if len(text) < _LARGE_TEXT_BYTES:
                objects += _objects(text, template, budget)
                continue
            digest = hashlib.sha256(text).digest()
            with self._lock:
                shared = self._shared.get(digest)
            if shared:
                budget.spend(shared.cost)  # An app costs the same whatever is cached.
                shared_bytes += shared.size
            else:
                shared = self._parse_and_share(digest, text, template, budget)
            objects += shared.objects
        return Documents(objects, shared_bytes)

    def _parse_and_share(self, digest: bytes, text: bytes, template: bytes, budget: Budget) -> _Shared:
        spent_before = budget.spent
        objects = _objects(text, template, budget)
        shared = _Shared(objects, sum(map(size_of, objects)), budget.spent - spent_before)
        if shared.size <= MAX_SHARED_BYTES:
            with self._lock:
                self._shared[digest] = shared
        return shared


def _objects(text: bytes, template: bytes, budget: Budget) -> list[Values]:
    name = f"Helm's output for {template[:200].decode(errors='replace')}"
    documents = read_documents(text, name, budget)
    for line, value in documents:
        if type(value) is not dict or not value.get("kind"):
            raise InvalidSourceData(f"{name}, line {line}: not a Kubernetes object, since it has no kind")
    return [document.value for document in documents]

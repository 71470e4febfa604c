"""Caches parsed files by their content, for all the commits and apps that share them."""

import threading
from weakref import WeakValueDictionary

from cachetools import LRUCache

from gateway.values.packing import LARGE_BYTES, pack, unpack
from gateway.values.parsing import Parsed

_ENTRY_BYTES = 350


class ParsedFiles:
    """Keeps the latest files as they are, and many more of the large ones packed. It is thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._plain: LRUCache[str, Parsed] = LRUCache(max_bytes * 2 // 3, lambda parsed: parsed.size + _ENTRY_BYTES)
        self._packed: LRUCache[str, bytes] = LRUCache(max_bytes // 3, len)
        self._lock = threading.Lock()
        self._parsing: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def parsing(self, content_id: str) -> threading.Lock:
        """Return the lock to hold while a thread parses a file, so that another waits for the result instead."""
        with self._lock:
            return self._parsing.setdefault(content_id, threading.Lock())

    def get(self, content_id: str) -> Parsed | None:
        with self._lock:
            parsed, packed = self._plain.get(content_id), self._packed.get(content_id)
        if parsed is None and packed:
            parsed = Parsed(*unpack(packed))
            self._put_plain(parsed)
        return parsed

    def put(self, parsed: Parsed) -> None:
        self._put_plain(parsed)
        if parsed.size > LARGE_BYTES and type(parsed.values) is dict:  # An archive is compressed already.
            packed = pack((parsed.values, parsed.size, parsed.content_id, parsed.cost))
            with self._lock:
                if len(packed) <= self._packed.maxsize:
                    self._packed[parsed.content_id] = packed

    def _put_plain(self, parsed: Parsed) -> None:
        with self._lock:
            if parsed.size + _ENTRY_BYTES <= self._plain.maxsize:
                self._plain[parsed.content_id] = parsed

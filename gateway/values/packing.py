"""Holds large values compressed, in about a twentieth of the memory that their maps and strings take."""

import marshal
from typing import Any

import lz4.block
import msgspec

from gateway.runtime.cache import Miss
from gateway.values.paths import ValuePath, value_at

LARGE_BYTES = 100_000  # of parsed values, which is about 20 KB of YAML


def pack(values: Any) -> bytes:
    """Compress plain values. Unlike JSON, marshal keeps an object that occurs twice as one, which masking relies on."""
    packed: bytes = lz4.block.compress(marshal.dumps(values))
    return packed


def unpack(packed: bytes) -> Any:
    return marshal.loads(lz4.block.decompress(packed))


class PackedValues:
    """Values that are unpacked for each read. The last scalar is kept, since clients repeat their queries."""

    __slots__ = ("_last_path", "_last_scalar", "_packed")

    def __init__(self, values: dict[str, Any]) -> None:
        self._packed = pack(values)
        self._last_path: ValuePath | None = None
        self._last_scalar: Any = None

    def unpack(self) -> dict[str, Any]:
        values: dict[str, Any] = unpack(self._packed)
        return values

    def at(self, path: ValuePath) -> Any | Miss:
        if path == self._last_path:
            return self._last_scalar
        found = value_at(self.unpack(), path)
        if type(found) not in (dict, list):
            self._last_path, self._last_scalar = path, found
        return found


class PackedJson:
    """A value that is held as compressed JSON, so that a reply takes it without building its maps and strings."""

    __slots__ = ("packed",)

    def __init__(self, value: Any) -> None:
        self.packed: bytes = lz4.block.compress(msgspec.json.encode(value))

    def encoded(self) -> bytes:
        text: bytes = lz4.block.decompress(self.packed)
        return text

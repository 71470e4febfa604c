"""Holds large values compressed, in about a twentieth of the memory that their maps and strings take."""

import marshal
from typing import Any

import lz4.block
import msgspec

LARGE_BYTES = 100_000  # of parsed values, which is about 20 KB of YAML


def pack(values: Any) -> bytes:
    """Compress plain values. Unlike JSON, marshal keeps an object that occurs twice as one, which masking relies on."""
    packed: bytes = lz4.block.compress(marshal.dumps(values))
    return packed


def unpack(packed: bytes) -> Any:
    return marshal.loads(lz4.block.decompress(packed))


class PackedJson:
    """A value that is held as compressed JSON, so that a reply takes it without building its maps and strings."""

    __slots__ = ("packed",)

    def __init__(self, value: Any) -> None:
        self.packed: bytes = lz4.block.compress(msgspec.json.encode(value))

    def encoded(self) -> bytes:
        text: bytes = lz4.block.decompress(self.packed)
        return text

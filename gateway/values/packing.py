"""Holds large values compressed, in about a twentieth of the memory that their maps and strings take."""

import marshal
from typing import Any

import lz4.block

LARGE_BYTES = 100_000  # of parsed values, which is about 20 KB of YAML


def pack(values: Any) -> bytes:
    """Compress plain values. Unlike JSON, marshal keeps an object that occurs twice as one, which masking relies on."""
    packed: bytes = lz4.block.compress(marshal.dumps(values))
    return packed


def unpack(packed: bytes) -> Any:
    return marshal.loads(lz4.block.decompress(packed))

"""Hands a key to a library or a program that reads keys only from files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def private_file(text: str) -> Iterator[str]:
    """Give the path of a file that holds `text`. On Linux it is in memory, so not even a kill leaves a key behind."""
    data = text.replace("\r\n", "\n").strip().encode() + b"\n"
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("credential"), "wb", buffering=0) as memory:
            os.fchmod(memory.fileno(), 0o600)
            memory.write(data)
            yield f"/proc/{os.getpid()}/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(data)
            yield file.name

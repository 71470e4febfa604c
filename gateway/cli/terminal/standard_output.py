"""Ends a command with a message, and no traceback, if its standard output is full or closed."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO


class _Output(io.FileIO):
    """Standard output, which tells its own failures from every other OSError."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        if self.failure:
            return len(data)  # What is still buffered is dropped, or Python would report it again as it exits.
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            raise


def takes_escapes(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@contextmanager
def guarded_output() -> Iterator[None]:
    """Exit with 1 if output could not be written. A reader that has had enough, such as `head`, gets no message."""
    if sys.__stdout__ is None:
        sys.exit("Error: standard output is closed")
    if sys.stdout is not sys.__stdout__:  # A program that embeds the commands has its own.
        yield
        return
    original, output = sys.__stdout__, _Output(sys.__stdout__.fileno(), "w", closefd=False)
    guarded = io.TextIOWrapper(io.BufferedWriter(output), original.encoding, original.errors, line_buffering=True)
    sys.stdout = guarded
    try:
        yield
    finally:
        with suppress(OSError):
            guarded.flush()
        sys.stdout = original
        if failure := output.failure:
            cause = os.strerror(failure.errno or errno.EIO)
            sys.exit(1 if failure.errno == errno.EPIPE else f"Error: writing to standard output failed: {cause}")

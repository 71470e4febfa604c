"""Shows a line that counts the seconds while a command has printed nothing, if standard error is a terminal.

The silence is timed over the whole command, so many short steps show it as one long step does.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import click

from gateway.cli.terminal.standard_output import takes_escapes

Message = str | Callable[[], str] | None

_DELAY_SECONDS = 1
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self) -> None:
        self.messages: list[Message] = []  # of the open blocks, with the innermost last
        self.lock = threading.RLock()
        self.silent_since = time.monotonic()
        self._shown = ""

    def draw_until(self, finished: threading.Event) -> None:
        while not finished.wait(_REDRAW_SECONDS):
            with self.lock:
                self.show(self._text())

    def _text(self) -> str:
        message, seconds = self.messages[-1], int(time.monotonic() - self.silent_since)
        if message is None or seconds < _DELAY_SECONDS:
            return ""
        text, count = message if isinstance(message, str) else message(), f" ({seconds}s)"
        # Only one row can be erased, so a line that wrapped would leave a row behind each time it is drawn.
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        return (text[: max(room - len(count), 0)] + count)[:room]

    def show(self, text: str) -> None:
        if text != self._shown:
            # The cursor goes back to the start, so that what another program prints overwrites the text.
            click.echo(f"{_ERASE}{text}\r" if text else _ERASE, nl=False, err=True)
            self._shown = text


_LINE = _Line()


@contextmanager
def printing() -> Iterator[None]:
    """Erase the line while the block prints, and time the silence anew from its end."""
    with _LINE.lock:
        _LINE.show("")
        try:
            yield
        finally:
            _LINE.silent_since = time.monotonic()


@contextmanager
def _drawing() -> Iterator[None]:
    finished = threading.Event()
    drawer = threading.Thread(target=_LINE.draw_until, args=(finished,), daemon=True)
    drawer.start()
    try:
        yield
    finally:
        finished.set()
        drawer.join()
        _LINE.show("")


@contextmanager
def progress(message: Message) -> Iterator[None]:
    """Say what the block does, in printable text. The innermost block's message is shown. It also decorates."""
    _LINE.messages.append(message)
    is_outermost = len(_LINE.messages) == 1
    try:
        with _drawing() if is_outermost and takes_escapes(sys.stderr) else nullcontext():
            yield
    finally:
        _LINE.messages.pop()


@contextmanager
def idling() -> Iterator[None]:
    """Show nothing during a wait that is no work, such as a pause between polls or a subscription."""
    try:
        with progress(None):
            yield
    finally:
        _LINE.silent_since = time.monotonic()

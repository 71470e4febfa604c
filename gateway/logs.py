"""Sets up logging, as JSON lines or, on a terminal, as plain ones."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

Around = Callable[[], AbstractContextManager[None]]

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    given = {"request_id": request_id.get(), **vars(record).get("fields", {})}
    return {name: value for name, value in given.items() if value is not None}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat().replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"), default=str)  # unlike msgspec, it takes any text a caller sent


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={value!r}" for name, value in _fields(record).items())
        text = " ".join((self.formatTime(record, "%H:%M:%S"), record.levelname.lower(), record.getMessage(), *fields))
        # Names come from resources and callers, and must not be able to forge a line or steer the terminal.
        text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
        return f"{text}\n{self.formatException(record.exc_info)}" if record.exc_info else text


class _StandardError(logging.Handler):
    """Writes to whatever standard error is at the moment, because a progress display replaces it."""

    def __init__(self, around: Around) -> None:
        super().__init__()
        self._around = around

    def emit(self, record: logging.LogRecord) -> None:
        try:
            with self._around():
                sys.stderr.write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)


def configure_logs(level: str, style: str, *, quiet: str | None = None, around: Around = nullcontext) -> None:
    """Send logs to standard error, each line inside `around`. The logger named by `quiet` writes only its errors."""
    handler = _StandardError(around)
    plain = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_PlainLines() if plain else _JsonLines())
    # Libraries stay at WARNING: their debug output holds headers and frames, and so tokens.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("gateway").setLevel(level.upper())
    logging.getLogger("gateway.audit").setLevel(logging.INFO)
    if quiet:
        logging.getLogger(quiet).setLevel(logging.ERROR)

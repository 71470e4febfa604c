"""Logs: JSON lines, or plain ones on a terminal."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    given = {"request_id": request_id.get(), **vars(record).get("fields", {})}
    return {name: value for name, value in given.items() if value is not None}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
            **_fields(record),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = (f"{name}={value!r}" for name, value in _fields(record).items())
        text = " ".join((self.formatTime(record, "%H:%M:%S"), record.levelname.lower(), record.getMessage(), *fields))
        # Names come from resources and callers, and must not be able to forge a line or steer the terminal.
        text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
        return f"{text}\n{self.formatException(record.exc_info)}" if record.exc_info else text


class _StandardError(logging.Handler):
    """Looks the stream up each time, because a progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)


def configure_logs(level: str, style: str) -> None:
    handler = _StandardError()
    plain = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler.setFormatter(_PlainLines() if plain else _JsonLines())
    # Libraries stay at WARNING: their debug output holds headers and frames, and so tokens.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(level.upper())
    logging.getLogger("gateway.audit").setLevel(logging.INFO)

"""Writes one log line for each attempt to write, with who tried what and the outcome."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gateway.access.caller import Caller
from gateway.errors import GatewayError

log = logging.getLogger("gateway.audit")

_MAX_TEXT = 2_000  # arguments are the caller's, and log collectors drop or split a huge line


@dataclass
class AuditRecord:
    caller: Caller | None  # None only when authentication is off
    details: dict[str, object]
    outcome: str = "accepted"


@contextmanager
def audited(caller: Caller | None, action: str, **details: object) -> Iterator[AuditRecord]:
    """Log the attempt when the block ends, however it ends. The block may add details and set the outcome."""
    attempt = AuditRecord(caller, details)
    try:
        yield attempt
    except GatewayError as error:
        attempt.outcome, details["cause"] = error.code, str(error)
        raise
    except BaseException as error:
        attempt.outcome = GatewayError.code if isinstance(error, Exception) else "interrupted"
        raise
    finally:
        who = {"who": caller.username, "subject": caller.subject} if caller else {"who": "anonymous"}
        what = {name: value[:_MAX_TEXT] if isinstance(value, str) else value for name, value in details.items()}
        log.info("write", extra={"fields": {**who, "action": action, **what, "outcome": attempt.outcome}})

"""One log line for each attempt to write: who, what and the outcome."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gateway.access.caller import Caller
from gateway.model.errors import GatewayError

log = logging.getLogger("gateway.audit")


@contextmanager
def audited(caller: Caller | None, action: str, **details: object) -> Iterator[dict[str, Any]]:
    """The body may add to the entry, and set its outcome."""
    entry: dict[str, Any] = {
        "who": caller.username if caller else "anonymous",
        "subject": caller.subject if caller else None,
        "action": action,
        **details,
        "outcome": "accepted",
    }
    try:
        yield entry
    except GatewayError as error:
        entry |= {"outcome": error.code, "cause": str(error)}
        raise
    except BaseException as error:
        entry["outcome"] = GatewayError.code if isinstance(error, Exception) else "interrupted"
        raise
    finally:
        log.info("write", extra={"fields": entry})

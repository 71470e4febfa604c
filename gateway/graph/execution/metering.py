"""Counts what one execution produces, and stops it at the limits on fields, bytes, memory and time."""

import asyncio

from gateway.errors import LimitExceeded
from gateway.graph.limits import OperationLimits
from gateway.graph.memory import Lease

_BYTES_PER_FIELD = 80  # The memory that a field takes, in its column and its row, while the reply is built.
_GRACE_SECONDS = 2  # Extra time after the deadline, to build a reply from the values that arrived before it.


class Meter:
    """Code on a hot path may add to `fields` and `bytes` directly. The next `add` checks the totals."""

    def __init__(self, limits: OperationLimits, lease: Lease | None, *, timed: bool) -> None:
        self._limits = limits
        self._lease = lease
        self._clock = asyncio.get_running_loop().time
        self._deadline = self._clock() + limits.max_operation_seconds if timed else None
        self.fields = 0
        self.bytes = 0

    def add(self, fields: int = 0, size: int = 0) -> None:
        """Count more fields and bytes. Raises LimitExceeded if the execution is now over a limit."""
        self.fields += fields
        self.bytes += size
        if self.fields > self._limits.max_fields:
            raise self._limits.limit_error("max_fields", "the number of fields produced")
        if self.bytes > self._limits.max_reply_bytes:
            raise self._limits.limit_error("max_reply_bytes", "the reply's size")
        if self._lease:
            self._lease.reserve(self.fields * _BYTES_PER_FIELD + self.bytes)
        if self._deadline and self._clock() > self._deadline + _GRACE_SECONDS:
            raise self._limits.limit_error("max_operation_seconds", "the operation's time")

    def check_room_for(self, items: int) -> None:
        """Refuse lists that are too long before their items are built, which is when `add` would count them."""
        self._limits.check("max_fields", self.fields + items, "the number of fields produced")

    def seconds_left(self) -> float | None:
        """Return how long a field may still wait for its source, or None if there is no deadline."""
        return self._deadline and self._deadline - self._clock()

    def timeout_error(self) -> LimitExceeded:
        return self._limits.limit_error("max_operation_seconds", "the wait for this field")

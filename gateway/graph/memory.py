"""One budget for the memory that all requests hold at once: their bodies, their work and their unsent replies."""

from typing import Self

from gateway.errors import LimitExceeded

# Beyond the budget there is a reserve for ordinary requests alone, so that large ones cannot crowd them out.
_ORDINARY_BYTES = 2**19
_RESERVE_BYTES = 128 * 2**20


class Overloaded(LimitExceeded):
    """The same request may succeed in a moment."""


class MemoryBudget:
    def __init__(self, size: int) -> None:
        self.size, self.held = size, 0

    def lease(self) -> "Lease":
        return Lease(self)


class Lease:
    def __init__(self, budget: MemoryBudget) -> None:
        self._budget, self._held = budget, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.set_usage(0)

    def reserve(self, size: int, *, ordinary: int = _ORDINARY_BYTES) -> None:
        """This request is about to hold `size` bytes in all. Up to `ordinary`, it may draw on the reserve."""
        budget, more = self._budget, size - self._held
        if more > 0 and budget.held + more > budget.size + _RESERVE_BYTES * (size <= ordinary):
            raise Overloaded(f"large requests together are over the limit max-working-bytes of {budget.size:,}")
        self.set_usage(size)

    def set_usage(self, size: int) -> None:
        """It holds them already, so a refusal would save nothing."""
        self._budget.held += size - self._held
        self._held = size

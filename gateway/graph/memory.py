"""One budget for the memory that all requests hold at once: their bodies, their work and their unsent replies."""

from typing import Self

from gateway.errors import LimitExceeded

# A request of up to _ORDINARY_BYTES may use a reserve beyond the budget, so that large ones cannot crowd it out.
_ORDINARY_BYTES = 2**19
_RESERVE_BYTES = 128 * 2**20


class Overloaded(LimitExceeded):
    """The memory budget is used up for the moment. The same request may succeed if it is sent again."""


class MemoryBudget:
    def __init__(self, size: int) -> None:
        self.size = size
        self.held = 0

    def lease(self) -> "Lease":
        return Lease(self)


class Lease:
    """One request's part of the budget. Leaving the `with` block gives it back."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.set_usage(0)

    def reserve(self, size: int, *, ordinary: int = _ORDINARY_BYTES) -> None:
        """Set the request's total to `size` bytes before it allocates them, or raise Overloaded.

        A total of up to `ordinary` bytes may use the reserve.
        """
        budget = self._budget
        growth = size - self._held
        allowed = budget.size + (_RESERVE_BYTES if size <= ordinary else 0)
        if growth > 0 and budget.held + growth > allowed:
            raise Overloaded(f"large requests together are over the limit max-working-bytes of {budget.size:,}")
        self.set_usage(size)

    def set_usage(self, size: int) -> None:
        """Record that the request holds `size` bytes. It never raises, because they are already allocated."""
        self._budget.held += size - self._held
        self._held = size

"""One budget for the memory that all requests hold at once: their bodies, their work and their unsent replies."""

from typing import Self

from gateway.model.errors import LimitExceeded

_ALWAYS_GRANTED = 2**19  # so that large requests cannot crowd out ordinary ones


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
        self.hold(0)

    def hold(self, size: int, *, always_granted: int = _ALWAYS_GRANTED) -> None:
        """This request now holds `size` bytes in all."""
        budget, more = self._budget, size - self._held
        if more > 0 and size > always_granted and budget.held + more > budget.size:
            raise Overloaded(f"large requests together are over the limit max-working-bytes of {budget.size:,}")
        budget.held += more
        self._held = size

"""The result of one part of a comparison, with what is not known about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from gateway.errors import GatewayError
from gateway.sources.git import CommitGone, UnrelatedHistories

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Compared(Generic[T]):
    """`value` is None if it is unknown, which `reasons` explains, or if it does not apply to the app."""

    value: T | None = None
    reasons: tuple[str, ...] = ()  # why it is unknown, or may lack something
    error: GatewayError | None = None  # a failure to read a source, which is among the reasons too


@dataclass(slots=True)
class Doubts:
    """Gathers what could not be learnt while one result is worked out."""

    reasons: list[str] = field(default_factory=list)
    error: GatewayError | None = None

    def note(self, error: GatewayError) -> None:
        """Record a read that failed. A rewritten history is a fact about the repository, so it is only a reason."""
        self.reasons.append(str(error))
        if self.error is None and not isinstance(error, CommitGone | UnrelatedHistories):
            self.error = error

    def about(self, value: T | None) -> Compared[T]:
        return Compared(value, tuple(dict.fromkeys(self.reasons)), self.error)

    def about_list(self, items: Iterable[T]) -> Compared[list[T]]:
        """Return the items that were found. If there are none and some may be missing, the list is unknown."""
        found = list(items)
        return self.about(None if self.error or (self.reasons and not found) else found)


def failed(*errors: GatewayError) -> Compared[T]:
    doubts = Doubts()
    for error in errors:
        doubts.note(error)
    return doubts.about(None)

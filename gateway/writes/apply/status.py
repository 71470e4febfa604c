"""Defines the result of a readiness rule, with helpers for reading conditions."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from gateway.writes.apply.objects import Object, maps_in


class Status(StrEnum):
    CURRENT = "Current"
    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    TERMINATING = "Terminating"
    NOT_FOUND = "NotFound"
    UNKNOWN = "Unknown"


class Verdict(NamedTuple):
    status: Status
    detail: str = ""

    def __str__(self) -> str:
        return f"status: '{self.status}'" + (f": {self.detail}" if self.detail else "")


Reader = Callable[[Object], Verdict]
CURRENT = Verdict(Status.CURRENT)


def current_if(ready: object, otherwise: str) -> Verdict:
    return CURRENT if ready else Verdict(Status.IN_PROGRESS, otherwise)


def condition(item: Object, name: str) -> Object:
    """Return the first condition of that type, or {}."""
    return next((found for found in maps_in(item, "status", "conditions") if found.get("type") == name), {})


def holds(item: Object, name: str) -> bool:
    return condition(item, name).get("status") == "True"


def described(found: Object) -> str:
    state = "=".join(str(found[key]) for key in ("type", "status") if found.get(key))
    return ": ".join((state, *(str(found[key])[:300] for key in ("reason", "message") if found.get(key))))

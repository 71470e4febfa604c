"""Records what happened, or would happen, to each object."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from gateway.writes.apply.objects import ObjectRef


class Action(StrEnum):
    CREATED = auto()
    CONFIGURED = auto()
    UNCHANGED = auto()
    DELETED = auto()
    SKIPPED = auto()
    FAILED = auto()
    UNKNOWN = auto()  # the request was sent, and its outcome is not known


class Cause(Enum):
    """Why an entry has an error."""

    MALFORMED = auto()  # an unknown kind or field, a wrong type, a missing namespace, a duplicate
    REJECTED = auto()  # by validation or admission, as is a change to an immutable field
    UNAUTHENTICATED = auto()
    FORBIDDEN = auto()
    UNAVAILABLE = auto()
    TIMED_OUT = auto()
    STALLED = auto()
    NOT_ATTEMPTED = auto()


@dataclass(frozen=True)
class Change:
    ref: ObjectRef
    position: int  # of the object in the input, from 0
    action: Action
    diff: str | None = None
    error: str | None = None
    cause: Cause | None = None
    recreated: bool = False  # CREATED in place of an object that had to be deleted
    uid: str | None = None
    resource_version: str | None = None  # as this call wrote it

    @property
    def api_version(self) -> str:
        return self.ref.api_version

    @property
    def subject(self) -> str:
        return self.ref.subject

    def __str__(self) -> str:
        return f"{self.subject} {self.action}"


@dataclass(frozen=True)
class ChangeSet:
    """Holds one entry for each object given, even after a failure part-way."""

    entries: tuple[Change, ...] = ()

    @property
    def succeeded(self) -> bool:
        return all(entry.error is None for entry in self.entries)

    @property
    def error(self) -> str | None:
        """Join the errors of the objects that were attempted into one line."""
        attempted = (entry for entry in self.entries if entry.cause is not Cause.NOT_ATTEMPTED)
        return "; ".join(entry.error for entry in attempted if entry.error) or None

    def refs(self, *actions: Action) -> list[ObjectRef]:
        return [entry.ref for entry in self.entries if entry.action in actions]

    def with_errors(self, errors: Mapping[ObjectRef, str], cause: Cause) -> "ChangeSet":
        """Add errors to some entries. Their actions stay, because what was written stays written."""
        return ChangeSet(
            tuple(
                replace(entry, error=errors[entry.ref], cause=cause) if entry.ref in errors else entry
                for entry in self.entries
            )
        )

    def __str__(self) -> str:
        return "\n".join(map(str, self.entries))

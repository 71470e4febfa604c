"""Defines a row: one set of a generator's parameters, with what is known about where it came from."""

import pickle
from collections.abc import Mapping
from typing import Any

import msgspec

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import UNKNOWN, Parameters, StringMap, as_partial
from gateway.app_sets.templates import Renderer, cause_of
from gateway.errors import GatewayError
from gateway.model.metadata import Record

MAX_ROWS = 100_000


class TooManyRows(Exception):
    """A generator made more rows than the limit. It fails the top-level generator, even if a nested one raised it."""


class GitOrigin(Record, frozen=True):
    """The file or directory from which a git generator made a row."""

    repo_url: str  # without credentials
    path: str
    is_symlink: bool = False


class Row(Record, frozen=True):
    """One row, pickled: that takes a fifth of the memory, can key a cache, and gives each template its own copy.

    A row with an `incomplete_reason` or an `error` stands for any number of real rows, of which only part is known.
    """

    packed: bytes  # only ever made by `pack`, never read from outside
    repositories: tuple[str, ...] = ()
    incomplete_reason: str | None = None  # why only Argo CD can know part of it
    error: GatewayError | None = None  # why part could not be read
    origins: tuple[GitOrigin, ...] = ()

    @property
    def partial(self) -> bool:
        return self.incomplete_reason is not None or self.error is not None

    def unpack(self) -> Parameters:
        parameters: Parameters = pickle.loads(self.packed)
        return parameters

    def unpack_for(self, budget: StepBudget) -> Parameters:
        """Unpack the row to render it. A large row is granted more steps, since printing it takes longer."""
        budget.grant(len(self.packed))
        return self.unpack()

    def with_parameters(self, parameters: Parameters) -> "Row":
        return Row(pack(parameters), self.repositories, self.incomplete_reason, self.error, self.origins)

    def with_doubt(self, reason: str) -> "Row":
        return msgspec.structs.replace(self, incomplete_reason=self.incomplete_reason or reason)

    def with_provenance_of(self, other: "Row") -> "Row":
        """Add the repositories, origins, reason and error of another row that has contributed to this one."""
        repositories = self.repositories or other.repositories
        if other.repositories not in ((), repositories):
            repositories = tuple(dict.fromkeys(repositories + other.repositories))
        return Row(
            self.packed,
            repositories,
            self.incomplete_reason or other.incomplete_reason,
            self.error or other.error,
            self.origins + other.origins,
        )


def pack(parameters: Parameters) -> bytes:
    return pickle.dumps(parameters, pickle.HIGHEST_PROTOCOL)


def failed_row(error: GatewayError, known: Parameters | None = None, repositories: tuple[str, ...] = ()) -> Row:
    # The error is copied, because its traceback would keep alive whatever large value caused it.
    return Row(pack(as_partial(known or {})), repositories, error=type(error)(str(error)))


def with_values(row: Row, values: Mapping[str, str], renderer: Renderer, budget: StepBudget) -> Row:
    """Add a generator's `values`, each rendered against the row."""
    parameters, incomplete_reason = row.unpack_for(budget), row.incomplete_reason
    rendered: dict[str, Any] = StringMap()
    for key, source in values.items():
        try:
            pattern = renderer.render(source, parameters, budget, f"values.{key}", partial=row.partial)
        except GatewayError as error:
            rendered[key] = UNKNOWN
            row = msgspec.structs.replace(row, error=row.error or type(error)(str(error)))
            continue
        rendered[key] = pattern if isinstance(pattern, str) else UNKNOWN
        if cause := cause_of(pattern):
            incomplete_reason = incomplete_reason or f"values.{key} cannot be reproduced: {cause}"
    parameters.update({"values": rendered} if renderer.go else {f"values.{key}": rendered[key] for key in rendered})
    return Row(pack(parameters), row.repositories, incomplete_reason, row.error, row.origins)

"""One set of parameters, with what is known about where it came from."""

import pickle
from collections.abc import Mapping
from typing import Any

import msgspec

from gateway.errors import GatewayError
from gateway.model.metadata import Record
from gateway.values.app_sets.budget import StepBudget
from gateway.values.app_sets.parameters import UNKNOWN, Parameters, StringMap, as_partial
from gateway.values.app_sets.templates import Renderer, cause_of

MAX_ROWS = 100_000


class TooManyRows(Exception):
    """Ends the whole generator, however deep in it the count was passed."""


class Row(Record, frozen=True):
    """Packed, because that takes a fifth of the memory, can key a cache, and lets a template change its own copy.

    A row with a `gap` or an `error` stands for any number of real rows, of which only part is known.
    """

    packed: bytes  # only ever made by `pack`, never read from outside
    repositories: tuple[str, ...] = ()
    gap: str | None = None  # why part is unknown by design
    error: GatewayError | None = None  # why part could not be read

    @property
    def partial(self) -> bool:
        return self.gap is not None or self.error is not None

    def unpack(self) -> Parameters:
        parameters: Parameters = pickle.loads(self.packed)
        return parameters

    def unpack_for(self, budget: StepBudget) -> Parameters:
        """Unpack to render. A large row earns more steps, as printing it is no abuse."""
        budget.grant(len(self.packed))
        return self.unpack()

    def with_parameters(self, parameters: Parameters) -> "Row":
        return Row(pack(parameters), self.repositories, self.gap, self.error)

    def with_provenance_of(self, other: "Row") -> "Row":
        """This row, once `other` has had a part in it."""
        repositories = self.repositories or other.repositories
        if other.repositories not in ((), repositories):
            repositories = tuple(dict.fromkeys(repositories + other.repositories))
        return Row(self.packed, repositories, self.gap or other.gap, self.error or other.error)


def pack(parameters: Parameters) -> bytes:
    return pickle.dumps(parameters, pickle.HIGHEST_PROTOCOL)


def failed_row(error: GatewayError, known: Parameters | None = None, repositories: tuple[str, ...] = ()) -> Row:
    # A new error, as the caught one keeps its frames, and with them whatever exploded.
    return Row(pack(as_partial(known or {})), repositories, error=type(error)(str(error)))


def with_values(row: Row, values: Mapping[str, str], renderer: Renderer, budget: StepBudget) -> Row:
    """Add a generator's `values`, each rendered against the row."""
    parameters, gap = row.unpack_for(budget), row.gap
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
            gap = gap or f"values.{key} cannot be reproduced: {cause}"
    parameters.update({"values": rendered} if renderer.go else {f"values.{key}": rendered[key] for key in rendered})
    return Row(pack(parameters), row.repositories, gap, row.error)

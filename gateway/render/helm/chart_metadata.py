"""Decodes Chart.yaml and Chart.lock, and finds the version that each dependency is built with."""

from typing import Any

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.semver import exact_version, in_range
from gateway.model.metadata import WireStruct
from gateway.render.helm.coalescing import Dependency
from gateway.values.paths import ValuePath

Scalar = str | int | float | None  # Helm takes an unquoted number where it expects text


class _Import(WireStruct):
    child: str
    parent: str


class Requirement(WireStruct):
    name: str
    version: Scalar = None
    repository: str | None = None
    alias: str | None = None
    condition: str | None = None
    tags: list[str] | None = None
    import_values: list[str | _Import] | None = msgspec.field(name="import-values", default=None)


class Metadata(WireStruct):
    name: str = ""
    version: Scalar = None
    dependencies: list[Requirement] | None = None


def decode_metadata(values: Any, name: str) -> Metadata:
    """Decode a parsed Chart.yaml or Chart.lock. `name` is used in error messages."""
    try:
        return msgspec.convert(values, Metadata)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"{name}: {error}") from None


def satisfies(constraint: Scalar, version: Scalar) -> bool:
    try:
        return bool(constraint) and in_range(str(constraint), str(version))
    except ValueError:
        return False


def wanted_version(requirement: Requirement, position: int, locked: list[Requirement] | None) -> str | None:
    """Return a dependency's locked version or, with no lock file, its range. Return None if the lock is out of date.

    Helm writes the lock in the order of Chart.yaml, which tells apart two uses of one chart.
    """
    if locked is None:
        constraint = str(requirement.version or "")
        return exact_version(constraint) or constraint
    for entry in (*locked[position : position + 1], *locked):
        if entry.name == requirement.name and satisfies(requirement.version, entry.version):
            return str(entry.version)
    return None


def as_dependency(requirement: Requirement) -> Dependency:
    def places(entry: str | _Import) -> tuple[ValuePath, ValuePath]:
        if isinstance(entry, str):
            return (), ("exports", *entry.split("."))
        return () if entry.parent == "." else tuple(entry.parent.split(".")[:100]), tuple(entry.child.split("."))

    conditions = filter(None, (requirement.condition or "").strip().split(","))
    return Dependency(
        requirement.alias or requirement.name,
        tuple(tuple(condition.split(".")) for condition in conditions),
        tuple(requirement.tags or ()),
        tuple(map(places, requirement.import_values or ())),
    )

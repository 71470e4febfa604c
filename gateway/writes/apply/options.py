"""Defines the options of diff, apply, delete and wait. A value that cannot work is refused at construction."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from gateway.errors import BadUserInput, LimitExceeded
from gateway.writes.apply.objects import GroupKind, ObjectRef
from gateway.writes.apply.status import Reader

MAX_TIMEOUT_SECONDS = 600

_STAGE_KIND = re.compile(r"(?:([a-z0-9.-]+)/)?([A-Za-z][A-Za-z0-9-]*)")


def _check_pairs(options: object, *names: str) -> None:
    for name in names:
        pairs = getattr(options, name)
        if not isinstance(pairs, Mapping) or not all(isinstance(value, str) for value in pairs.values()):
            raise BadUserInput(f"the option {name} must map keys to text")


@dataclass(frozen=True)
class Owner:
    field: str = "gitops-gateway"  # the field manager
    group: str = "gitops-gateway"  # the prefix of the owner labels

    def labels(self, owned_by: "OwnedBy | None") -> dict[str, str]:
        if owned_by is None:
            return {}
        return {f"{self.group}/name": owned_by.name, f"{self.group}/namespace": owned_by.namespace}


@dataclass(frozen=True)
class OwnedBy:
    """The values of the two owner labels."""

    name: str
    namespace: str


@dataclass(frozen=True)
class FieldManager:
    """Picks managedFields entries by operation, and by a prefix of the manager's name unless `exact_match`."""

    name: str
    operation: Literal["Apply", "Update"]
    exact_match: bool = False

    def __post_init__(self) -> None:
        if self.operation not in ("Apply", "Update"):
            raise BadUserInput(f"a field manager's operation is Apply or Update, not {self.operation!r}")


@dataclass(frozen=True, kw_only=True)
class Cleanup:
    """Says what to remove from live objects. Fields that the named managers set and the manifest lacks are deleted."""

    annotations: Collection[str] = ()
    labels: Collection[str] = ()
    field_managers: Collection[FieldManager] = ()
    exclusions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_pairs(self, "exclusions")


@dataclass(frozen=True, kw_only=True)
class Timing:
    timeout: float = 60  # seconds, for each wait
    interval: float = 1  # seconds between polls

    def __post_init__(self) -> None:
        if not (self.timeout > 0 and self.interval > 0):
            raise BadUserInput("the timeout and the interval must be more than 0 seconds")
        if self.timeout > MAX_TIMEOUT_SECONDS:
            raise LimitExceeded(f"a timeout of {self.timeout:g} s is past the limit of {MAX_TIMEOUT_SECONDS} s")


@dataclass(frozen=True, kw_only=True)
class WaitOptions(Timing):
    fail_fast: bool = False
    jobs_with_ttl: Collection[ObjectRef] = ()  # these count as ready once they are gone
    readers: Mapping[GroupKind, Reader] = field(default_factory=dict)  # in place of the built-in rules


@dataclass(frozen=True, kw_only=True)
class ApplyOptions(WaitOptions):
    force: bool = False
    force_selector: Mapping[str, str] = field(default_factory=dict)
    exclusion_selector: Mapping[str, str] = field(default_factory=dict)
    if_not_present_selector: Mapping[str, str] = field(default_factory=dict)
    cleanup: Cleanup = Cleanup()
    migrate_api_version: bool = False
    custom_stage_kinds: Collection[GroupKind] = ()
    owned_by: OwnedBy | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    wait: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pairs(self, "force_selector", "exclusion_selector", "if_not_present_selector", "labels", "annotations")


@dataclass(frozen=True, kw_only=True)
class DeleteOptions(Timing):
    propagation: Literal["Background", "Foreground", "Orphan"] = "Background"
    inclusions: Mapping[str, str] = field(default_factory=dict)
    exclusions: Mapping[str, str] = field(default_factory=dict)
    owned_by: OwnedBy | None = None  # adds the owner labels to the inclusions
    wait: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pairs(self, "inclusions", "exclusions")
        if self.propagation not in ("Background", "Foreground", "Orphan"):
            raise BadUserInput(f"propagation is Background, Foreground or Orphan, not {self.propagation!r}")


def parse_stage_kinds(text: str) -> frozenset[GroupKind]:
    """Read a list such as `rbac.authorization.k8s.io/Role, ConfigMap`."""
    kinds = set()
    for term in filter(None, map(str.strip, text.split(","))):
        if not (found := _STAGE_KIND.fullmatch(term)):
            raise BadUserInput(f"the stage kind {term[:100]!r} is neither group/Kind nor Kind")
        kinds.add((found[1] or "", found[2]))
    return frozenset(kinds)

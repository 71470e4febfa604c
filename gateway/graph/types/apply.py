"""The options and results of diff, apply and delete."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import strawberry

from gateway.errors import BadUserInput
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute, input_field
from gateway.writes import apply
from gateway.writes.service import DEFAULT_CONCURRENCY, ManifestRequest

MAX_CONCURRENCY = 16
MIN_INTERVAL_SECONDS = 0.1

publish(
    apply.Action,
    "GitOpsChangeAction",
    SKIPPED="Left alone: by a selector or, if it has an error, because of an earlier failure.",
    UNKNOWN="The request was sent and its outcome is not known.",
)


@strawberry.type
class GitOpsChange:
    api_version: str
    subject: str = attribute("Kind/namespace/name")
    action: apply.Action
    diff: str | None = attribute("Unified, with Secret values masked.")
    error: str | None


@strawberry.type(description="Lists every object, even after a failure part-way.")
class GitOpsChangeSet:
    succeeded: bool
    entries: list[GitOpsChange]


@strawberry.input(description="A label or an annotation.")
class GitOpsMetadataPair:
    key: str
    value: str


Pairs = list[GitOpsMetadataPair] | None


@strawberry.input(description="The labels `<group>/name` and `<group>/namespace`.")
class GitOpsOwnerLabels:
    name: str
    namespace: str
    group: str = apply.Owner.group


@strawberry.enum
class GitOpsFieldOperation(Enum):
    APPLY = "Apply"
    UPDATE = "Update"


@strawberry.enum
class GitOpsPropagation(Enum):
    BACKGROUND = "Background"
    FOREGROUND = "Foreground"
    ORPHAN = "Orphan"


@strawberry.input
class GitOpsFieldManager:
    name: str = input_field("A prefix of the manager's name, unless exactMatch.")
    operation: GitOpsFieldOperation
    exact_match: bool = False


@strawberry.input(description="What to take off live objects.")
class GitOpsCleanup:
    annotations: list[str] | None
    labels: list[str] | None
    field_managers: list[GitOpsFieldManager] | None = input_field(
        "Taken over: fields that they set and the manifest lacks are deleted."
    )
    exclusions: Pairs = input_field("Objects with any of these are not cleaned up.")


@strawberry.input(description="A selector fits when any one of its pairs is among the labels or the annotations.")
class GitOpsApplyOptions:
    force: bool = strawberry.field(default=False, description="Recreate an object whose immutable field changed.")
    wait: bool = strawberry.field(default=False, description="Until every object is ready.")
    timeout_seconds: int = strawberry.field(default=60, description="For each wait.")
    interval_seconds: float | None = input_field("Between polls while waiting. 1 unless given.")
    fail_fast: bool | None = input_field("Stop waiting as soon as one object has failed.")
    force_selector: Pairs = input_field("As `force`, for the objects that it fits.")
    exclusion_selector: Pairs = input_field("Skip an object if it fits the manifest or the live object.")
    if_not_present_selector: Pairs = input_field("Skip an object that exists, if it fits the manifest.")
    cleanup: GitOpsCleanup | None
    migrate_api_version: bool | None = input_field("Move managedFields entries to the manifest's apiVersion.")
    custom_stage_kinds: list[str] | None = input_field(
        "group/Kind: applied after definitions and classes, before the rest."
    )
    concurrency: int | None = input_field(
        f"Dry runs at once: {DEFAULT_CONCURRENCY} unless given, at most {MAX_CONCURRENCY}."
    )
    field_manager: str | None = input_field(f"`{apply.Owner.field}` unless given.")
    owner: GitOpsOwnerLabels | None = input_field("Stamped on every object.")
    labels: Pairs = input_field("Added to every object.")
    annotations: Pairs = input_field("Added to every object.")


@strawberry.input
class GitOpsDeleteOptions:
    wait: bool = strawberry.field(default=False, description="Until every object is gone.")
    timeout_seconds: int = 60
    interval_seconds: float | None = input_field("Between polls while waiting. 1 unless given.")
    propagation: GitOpsPropagation | None = input_field("BACKGROUND unless given.")
    inclusions: Pairs = input_field("Delete only live objects that have all of these labels.")
    exclusions: Pairs = input_field("Skip live objects that have any of these labels or annotations.")
    owner: GitOpsOwnerLabels | None = input_field("Delete only live objects that have these owner labels.")


def _mapping(option: str, pairs: Pairs) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs or ():
        # Two values for one key are refused: dropping one from an exclusion would leave its objects unprotected.
        if mapping.setdefault(pair.key, pair.value) != pair.value:
            raise BadUserInput(f"options.{option}: the key {pair.key[:100]!r} has two values; give each key once")
    return mapping


def _common(given: GitOpsApplyOptions | GitOpsDeleteOptions) -> dict[str, Any]:
    if given.interval_seconds is not None and given.interval_seconds < MIN_INTERVAL_SECONDS:
        raise BadUserInput(f"options.intervalSeconds: at least {MIN_INTERVAL_SECONDS}")
    return {
        "wait": given.wait,
        "timeout": given.timeout_seconds,
        "interval": given.interval_seconds or apply.Timing.interval,
        "owned_by": given.owner and apply.OwnedBy(given.owner.name, given.owner.namespace),
    }


def _owner(labels: GitOpsOwnerLabels | None, field_manager: str | None = None) -> apply.Owner:
    return apply.Owner(field_manager or apply.Owner.field, labels.group if labels else apply.Owner.group)


def _cleanup(given: GitOpsCleanup) -> apply.Cleanup:
    managers = [apply.FieldManager(m.name, m.operation.value, m.exact_match) for m in given.field_managers or ()]
    if not all(manager.name for manager in managers):
        raise BadUserInput("options.cleanup.fieldManagers: an empty name would take over every manager")
    return apply.Cleanup(
        annotations=given.annotations or (),
        labels=given.labels or (),
        field_managers=managers,
        exclusions=_mapping("cleanup.exclusions", given.exclusions),
    )


def to_apply(
    manifests: str, plane: str | None, given: GitOpsApplyOptions | None, argocd_groups: Sequence[str]
) -> ManifestRequest[apply.ApplyOptions]:
    readers = apply.argocd_readers(*argocd_groups)
    if given is None:
        return ManifestRequest(manifests, plane, apply.ApplyOptions(readers=readers), apply.Owner())
    if given.concurrency is not None and not 1 <= given.concurrency <= MAX_CONCURRENCY:
        raise BadUserInput(f"options.concurrency: from 1 to {MAX_CONCURRENCY}")
    options = apply.ApplyOptions(
        **_common(given),
        readers=readers,
        force=given.force,
        fail_fast=bool(given.fail_fast),
        force_selector=_mapping("forceSelector", given.force_selector),
        exclusion_selector=_mapping("exclusionSelector", given.exclusion_selector),
        if_not_present_selector=_mapping("ifNotPresentSelector", given.if_not_present_selector),
        cleanup=_cleanup(given.cleanup) if given.cleanup else apply.Cleanup(),
        migrate_api_version=bool(given.migrate_api_version),
        custom_stage_kinds=apply.parse_stage_kinds(",".join(given.custom_stage_kinds or ())),
        labels=_mapping("labels", given.labels),
        annotations=_mapping("annotations", given.annotations),
    )
    owner = _owner(given.owner, given.field_manager)
    return ManifestRequest(manifests, plane, options, owner, given.concurrency or DEFAULT_CONCURRENCY)


def to_delete(
    manifests: str, plane: str | None, given: GitOpsDeleteOptions | None
) -> ManifestRequest[apply.DeleteOptions]:
    if given is None:
        return ManifestRequest(manifests, plane, apply.DeleteOptions(), apply.Owner())
    options = apply.DeleteOptions(
        **_common(given),
        propagation=(given.propagation or GitOpsPropagation.BACKGROUND).value,
        inclusions=_mapping("inclusions", given.inclusions),
        exclusions=_mapping("exclusions", given.exclusions),
    )
    return ManifestRequest(manifests, plane, options, _owner(given.owner))

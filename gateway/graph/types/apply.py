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
    "What was done to an object or, in a diff, what would be done.",
    SKIPPED="The object was left alone because of a selector or, if it has an `error`, because another object failed "
    "first.",
    UNKNOWN="The write was sent, but the server did not answer or answered with a 5xx, so it may have happened.",
    CREATED="The object did not exist and was created, or `force` recreated it.",
    CONFIGURED="The object existed and was changed.",
    UNCHANGED="The object already matched its manifest.",
    DELETED="The object was deleted, or was already gone.",
    FAILED="The write was refused, or timed out while the object was being recreated. `error` says why.",
)


@strawberry.type(description="What a diff, an apply or a delete did to one object.")
class GitOpsChange:
    api_version: str = attribute("The object's `apiVersion`.")
    subject: str = attribute("The object, as `Kind/namespace/name`, or as `Kind/name` if it is cluster-scoped.")
    action: apply.Action = attribute("What was done to the object.")
    diff: str | None = attribute(
        "A unified diff from the live object to the server's dry run, with a Secret's values masked. Null if nothing "
        "differs, or no dry run could be made. "
        "A delete has no diff."
    )
    error: str | None = attribute(
        "Why the object failed, was skipped, or did not become ready. Null if nothing went wrong."
    )


@strawberry.type(description="The result of a diff, an apply or a delete. Nothing is rolled back after a failure.")
class GitOpsChangeSet:
    succeeded: bool = attribute("True if no entry has an error.")
    entries: list[GitOpsChange] = attribute("One entry for each object, even after a failure part-way.")


@strawberry.input(description="A label or an annotation.")
class GitOpsMetadataPair:
    key: str = input_field("The key. A list may give each key only one value.")
    value: str = input_field("The value for that key.")


Pairs = list[GitOpsMetadataPair] | None


@strawberry.input(
    description="Marks objects as belonging to one owner, with the labels `<group>/name` and `<group>/namespace`."
)
class GitOpsOwnerLabels:
    name: str = input_field("The value of the label `<group>/name`.")
    namespace: str = input_field("The value of the label `<group>/namespace`.")
    group: str = strawberry.field(default=apply.Owner.group, description="The prefix of both labels.")


class GitOpsFieldOperation(Enum):
    APPLY = "Apply"
    UPDATE = "Update"


class GitOpsPropagation(Enum):
    BACKGROUND = "Background"
    FOREGROUND = "Foreground"
    ORPHAN = "Orphan"


publish(
    GitOpsFieldOperation,
    "GitOpsFieldOperation",
    "How a field manager wrote its fields.",
    APPLY="The manager used server-side apply.",
    UPDATE="The manager used an ordinary create, update or patch.",
)
publish(
    GitOpsPropagation,
    "GitOpsPropagation",
    "What Kubernetes does with the dependants of an object that is deleted.",
    BACKGROUND="The dependants are deleted after the object.",
    FOREGROUND="The dependants are deleted before the object.",
    ORPHAN="The dependants are kept.",
)


@strawberry.input(description="A field manager, as an object's `metadata.managedFields` lists it.")
class GitOpsFieldManager:
    name: str = input_field("The start of the manager's name or, with `exactMatch`, its whole name.")
    operation: GitOpsFieldOperation = input_field("The operation of the manager's entry in `managedFields`.")
    exact_match: bool = strawberry.field(default=False, description="Whether `name` must be the manager's whole name.")


@strawberry.input(description="What an apply removes from the live objects.")
class GitOpsCleanup:
    annotations: list[str] | None = input_field("The keys of the annotations to remove.")
    labels: list[str] | None = input_field("The keys of the labels to remove.")
    field_managers: list[GitOpsFieldManager] | None = input_field(
        "The managers whose fields the apply takes over. Any field that they set, and that the manifest lacks, is "
        "deleted."
    )
    exclusions: Pairs = input_field("An object that has any of these labels or annotations is not cleaned up.")


@strawberry.input(
    description="Options for `gitOpsApply` and `gitOpsDiff`. A selector matches an object that has any one of its "
    "pairs as a label or an annotation."
)
class GitOpsApplyOptions:
    force: bool = strawberry.field(
        default=False, description="Deletes and recreates an object if one of its immutable fields changed."
    )
    wait: bool = strawberry.field(default=False, description="Waits until every object is ready.")
    timeout_seconds: int = strawberry.field(default=60, description="How long each wait may take, at most 600.")
    interval_seconds: float | None = input_field("The time between polls during a wait. The default is 1.")
    fail_fast: bool | None = input_field("Stops waiting as soon as one object has failed.")
    force_selector: Pairs = input_field("Like `force`, but only for the objects that match this selector.")
    exclusion_selector: Pairs = input_field("Skips an object if its manifest or the live object matches this selector.")
    if_not_present_selector: Pairs = input_field(
        "Skips an object if it already exists and its manifest matches this selector."
    )
    cleanup: GitOpsCleanup | None = input_field(
        "The labels, annotations and field managers to remove from the live objects."
    )
    migrate_api_version: bool | None = input_field(
        "Moves the object's `managedFields` entries to the manifest's `apiVersion`."
    )
    custom_stage_kinds: list[str] | None = input_field(
        "Kinds to apply early, each written as `group/Kind`. They are applied after CRDs, Namespaces, ClusterRoles "
        "and classes, and before all other objects."
    )
    concurrency: int | None = input_field(
        f"How many dry runs go at once, at most {MAX_CONCURRENCY}. The default is {DEFAULT_CONCURRENCY}."
    )
    field_manager: str | None = input_field(
        f"The name of the field manager that applies. The default is `{apply.Owner.field}`."
    )
    owner: GitOpsOwnerLabels | None = input_field("The owner labels to set on every object.")
    labels: Pairs = input_field("Labels to add to every object.")
    annotations: Pairs = input_field("Annotations to add to every object.")


@strawberry.input(description="Options for `gitOpsDelete`.")
class GitOpsDeleteOptions:
    wait: bool = strawberry.field(default=False, description="Waits until every object is gone.")
    timeout_seconds: int = strawberry.field(default=60, description="How long the wait may take, at most 600.")
    interval_seconds: float | None = input_field("The time between polls during the wait. The default is 1.")
    propagation: GitOpsPropagation | None = input_field(
        "What happens to an object's dependants. The default is BACKGROUND."
    )
    inclusions: Pairs = input_field("Deletes only the live objects that have all of these labels.")
    exclusions: Pairs = input_field("Skips the live objects that have any of these labels or annotations.")
    owner: GitOpsOwnerLabels | None = input_field("Deletes only the live objects that have these owner labels.")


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

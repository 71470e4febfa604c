"""Filters and ordering."""

import dataclasses
from typing import Any

import strawberry

from gateway.fleet.filters import AppFilter
from gateway.fleet.findings import FindingKind
from gateway.fleet.ordering import OrderField
from gateway.graph.types.fields import input_field
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.search import GitOpsPathFilter, GitOpsVersionFilter
from gateway.model.statuses import HEALTH_STATUSES, OPERATION_PHASES, SYNC_STATUSES
from gateway.values.source_types import SourceType

_OTHER_VALUES = "Any other value gets a warning in the reply's `extensions.warnings`."


def _status_field(subject: str, statuses: tuple[str, ...]) -> Any:
    return input_field(f"{subject}, one of {', '.join(statuses)}. {_OTHER_VALUES}")


@strawberry.input(description="Without `equals`, the path need only exist.")
class GitOpsValueFilter:
    path: str
    equals: JSON | None = strawberry.UNSET


@strawberry.input(description='An empty `group` is the core group; an empty `namespace` is "cluster-scoped".')
class GitOpsResourceFilter:
    group: str | None
    kind: str | None
    namespace: str | None
    name: str | None


@strawberry.input(description="Without `value`, the app need only have the annotation. A masked value never matches.")
class GitOpsAnnotationFilter:
    key: str
    value: str | None


@strawberry.input(
    description="Fields combine with AND, a list's entries with OR, so an empty list matches nothing. "
    "sync, health and phase ignore letter case."
)
class GitOpsAppFilter:
    id: list[strawberry.ID] | None = input_field("GitOpsApp or CdApp ids.")
    plane: list[str] | None = input_field(f"A name from gitOpsPlanes. {_OTHER_VALUES}")
    name: list[str] | None
    search: str | None = input_field("Part of the name, in any letter case.")
    app_namespace: list[str] | None = input_field("Where the Application object lives, for cdApps too.")
    destination_namespace: list[str] | None
    cluster: list[str] | None = input_field("Destination name or server, as the app writes it.")
    project: list[str] | None = input_field("An app that declares none is in `default`.")
    sync: list[str] | None = _status_field("The sync status", SYNC_STATUSES)
    health: list[str] | None = _status_field("The health", HEALTH_STATUSES)
    phase: list[str] | None = _status_field("The phase of the last sync attempt", OPERATION_PHASES)
    health_changed_before: DateTime | None = input_field("Health has been what it is since before this time.")
    operation_started_before: DateTime | None = input_field(
        "The last sync attempt began before this time. With `phase`, it finds the syncs that are taking too long."
    )
    automated: bool | None
    repo_url: list[str] | None = input_field("Of any source. Letter case and a final `.git` are ignored.")
    app_set: list[str] | None = input_field("The name of the owning ApplicationSet.")
    service: list[str] | None
    environment: list[str] | None = input_field(
        "An app whose environment is unknown is left out, also under `not`, and an error says so."
    )
    annotation: GitOpsAnnotationFilter | None
    label_selector: str | None = input_field("Kubernetes label selector syntax.")
    image: str | None = input_field("Part of a reference in `images`, which leaves out workloads that have no pod.")
    resource: GitOpsResourceFilter | None = input_field("The app manages such an object.")
    value: GitOpsValueFilter | None = input_field(
        "Matches if the helmValues of any of the app's sources do. Masked values never match. An app is left out, "
        "also under `not`, if the result depends on a layer that cannot be read, and an error says so."
    )
    deployed_value: GitOpsValueFilter | None = input_field(
        "As `value`, but for the sources and revisions of the last deploy, whatever git or the spec says today. "
        "An app is also in doubt if a later sync that failed part-way may have applied the value."
    )
    source_type: list[SourceType] | None = input_field(
        "The `type` of any of the app's sources. An app is in doubt if neither Argo CD nor git gives a type. "
        "An app in doubt is left out, also under `not`, and an error says so."
    )
    uses_image: GitOpsVersionFilter | None = input_field(
        "Among the images that Argo CD saw running or applied in its last sync, compared as parsed references. "
        "An app is in doubt if it has a workload whose images Argo CD may not have reported."
    )
    uses_chart: GitOpsVersionFilter | None = input_field(
        "Among the app's `charts`, which include dependencies, and those of its last deploy unless it is Synced. "
        "An app is in doubt if either list may be incomplete."
    )
    reads: GitOpsPathFilter | None = input_field(
        "Adding, editing or removing one of these paths would touch the app: one of its inputs is, holds or lies "
        "under it, or its ApplicationSet generates it from there. An app is in doubt if it may read unknown files."
    )
    finding: list[FindingKind] | None = input_field("Apps that cannot be judged are left out, and an error says so.")
    any_of: list["GitOpsAppFilter"] | None
    not_: "GitOpsAppFilter | None" = strawberry.field(name="not")


@strawberry.input
class GitOpsAppOrder:
    field: OrderField
    descending: bool = False


def _as_mapping(value: Any) -> Any:
    """Turns input objects, at any depth, into the dicts that AppFilter reads. A field left UNSET has no key."""
    if isinstance(value, list):
        return [_as_mapping(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {name: _as_mapping(item) for name, item in vars(value).items() if item is not strawberry.UNSET}
    return value


def read_filter(where: GitOpsAppFilter | None) -> AppFilter:
    return AppFilter(_as_mapping(where) if where else {})

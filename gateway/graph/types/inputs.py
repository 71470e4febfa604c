"""Filters and ordering."""

import dataclasses
from typing import Any

import strawberry

from gateway.findings import FindingKind
from gateway.fleet.ordering import OrderField
from gateway.graph.types.fields import input_field
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.search import GitOpsPathFilter, GitOpsVersionFilter
from gateway.model.statuses import HEALTH_STATUSES, OPERATION_PHASES, SYNC_STATUSES
from gateway.render.source_types import SourceType
from gateway.search.filters import AppFilter

_OTHER_VALUES = "Any other value gets a warning in the reply's `extensions.warnings`."


def _status_field(subject: str, statuses: tuple[str, ...]) -> Any:
    return input_field(f"{subject}, one of {', '.join(statuses)}. {_OTHER_VALUES}")


@strawberry.input(description="A Helm value to search for.")
class GitOpsValueFilter:
    path: str = input_field("The value's path, written as for `helm --set`, such as `image.tag` or `env[0].name`.")
    equals: JSON | None = strawberry.field(
        default=strawberry.UNSET,
        description='The value to compare with, as JSON, so `2` does not equal `"2"`. If this is omitted, the path '
        "only has to exist.",
    )


@strawberry.input(description="A Kubernetes object to search for. An object must match every field that is given.")
class GitOpsResourceFilter:
    group: str | None = input_field("The object's API group. Pass the empty string for the core group.")
    kind: str | None = input_field("The object's kind, such as Deployment.")
    namespace: str | None = input_field("The object's namespace. Pass the empty string for a cluster-scoped object.")
    name: str | None = input_field("The object's whole name.")


@strawberry.input(description="An annotation to search for on the Application.")
class GitOpsAnnotationFilter:
    key: str = input_field("The annotation's whole key.")
    value: str | None = input_field(
        "The annotation's whole value. If this is omitted, any value matches. A masked value never equals it."
    )


@strawberry.input(
    description="Selects Palette Applications. One must match every field, and any one entry of a list. An empty list "
    "matches nothing, and a null field is ignored."
)
class PaletteAppFilter:
    search: str | None = input_field("A part of the Crossplane resource's name, in any letter case.")
    namespace: list[str] | None = input_field(
        "Namespaces of the Crossplane resource. Pass the empty string for a cluster-scoped one."
    )
    ready: bool | None = input_field("Its `ready`. One whose `ready` is null matches neither true nor false.")
    synced: bool | None = input_field("Its `synced`. One whose `synced` is null matches neither true nor false.")
    profile: list[str] | None = input_field(
        "Profile names, compared with `profile.name`. One whose profile cannot be resolved is in doubt: it is left "
        "out, and an error says so."
    )


@strawberry.input(
    description="Selects apps. An app must match every field, and any one entry of a list. An empty list matches "
    "nothing, and a null field is ignored. If the gateway cannot tell whether an app matches, for example because git "
    "is down, the app is in doubt: it is left out, also under `not`, and an error says so."
)
class GitOpsAppFilter:
    id: list[strawberry.ID] | None = input_field("Ids of a GitOpsApp or a CdApp.")
    plane: list[str] | None = input_field(f"Names of planes, as `gitOpsPlanes` lists them. {_OTHER_VALUES}")
    name: list[str] | None = input_field("Whole names of apps.")
    search: str | None = input_field("A part of the app's name, in any letter case.")
    app_namespace: list[str] | None = input_field(
        "Namespaces of the Application object. This is not the destination, even in `cdApps`."
    )
    destination_namespace: list[str] | None = input_field("Namespaces that the app deploys to.")
    cluster: list[str] | None = input_field(
        "Names or servers of clusters. Either finds an app, whichever its destination gives. If that needs cluster "
        "Secrets and they cannot be read, the app is in doubt."
    )
    project: list[str] | None = input_field("Names of projects. An app that names none counts as being in `default`.")
    sync: list[str] | None = _status_field("The sync status", SYNC_STATUSES)
    health: list[str] | None = _status_field("The health", HEALTH_STATUSES)
    phase: list[str] | None = _status_field("The phase of the last sync attempt", OPERATION_PHASES)
    health_changed_before: DateTime | None = input_field(
        "Matches apps whose health last changed before this time. With `health`, it finds the apps that have been "
        "unhealthy for too long."
    )
    operation_started_before: DateTime | None = input_field(
        "Matches apps whose last sync attempt began before this time. With `phase`, it finds the syncs that are "
        "taking too long."
    )
    automated: bool | None = input_field("Whether auto-sync is on.")
    needs_attention: bool | None = input_field(
        "Whether anything is amiss: the app is neither Healthy nor Suspended, or is not Synced, or its last sync "
        "failed and was no dry run. A status that is not known counts as amiss."
    )
    repo_url: list[str] | None = input_field(
        "URLs of repositories that any of the app's sources uses. Letter case and a final `.git` are ignored."
    )
    app_set: list[str] | None = input_field("Names of the ApplicationSet that owns the app.")
    service: list[str] | None = input_field("Whole names of services, compared with the app's `service`.")
    environment: list[str] | None = input_field(
        "Whole names of environments, compared with the app's `environment`. An app whose environment is unknown is "
        "in doubt."
    )
    annotation: GitOpsAnnotationFilter | None = input_field("Matches apps that have this annotation.")
    label_selector: str | None = input_field(
        "A Kubernetes label selector for the Application's labels, such as `team in (shop, payments)`."
    )
    image: str | None = input_field(
        "A part of an image reference in the app's `images`. That list leaves out workloads that have no pod; "
        "`usesImage` covers more."
    )
    resource: GitOpsResourceFilter | None = input_field("Matches apps that manage such an object.")
    value: GitOpsValueFilter | None = input_field(
        "Matches apps that have this Helm value in any of their sources. A masked value equals nothing. An app is in "
        "doubt if the result depends on a layer of values that cannot be read, or if the caller lacks "
        "`repositories, get`."
    )
    deployed_value: GitOpsValueFilter | None = input_field(
        "Like `value`, but it searches the sources and revisions that were last applied, whatever git or the spec says "
        "today. An app is also in doubt if an object that uses the value was edited by hand, or if a later sync has "
        "applied the value to only some of those objects."
    )
    source_type: list[SourceType] | None = input_field(
        "Matches apps that have a source of one of these types. An app is in doubt if neither Argo CD nor git gives a "
        "source's type."
    )
    uses_image: GitOpsVersionFilter | None = input_field(
        "Matches apps for which Argo CD saw this image running, or applied it in the last sync. Images are compared "
        "as parsed references, not as text. An app is in doubt if it has a workload whose images Argo CD may not have "
        "reported."
    )
    uses_chart: GitOpsVersionFilter | None = input_field(
        "Matches apps that have this chart in `charts`, which includes dependencies. Unless the app is Synced, the "
        "charts of its last deploy count too. An app is in doubt if either list may be incomplete."
    )
    reads: GitOpsPathFilter | None = input_field(
        "Matches the apps that would be affected by adding, editing or removing one of these paths. That is so if one "
        "of the app's `inputs` is the path, contains it or lies under it, or if its ApplicationSet generates the app "
        "from the path. An app is in doubt if it may read files that are not known."
    )
    finding: list[FindingKind] | None = input_field(
        "Matches apps that have a finding of one of these kinds. An app is in doubt if a source that those kinds need "
        "cannot be read."
    )
    palette: PaletteAppFilter | None = input_field(
        "Matches apps for which one of `paletteMatches` fits, so `{}` finds those that have any. An app is in doubt "
        "if Palette's resources cannot be read."
    )
    any_of: list["GitOpsAppFilter"] | None = input_field("Matches apps that match at least one of these filters.")
    not_: "GitOpsAppFilter | None" = strawberry.field(
        name="not", description="Matches apps that do not match this filter."
    )


@strawberry.input(description="The order of a list of apps.")
class GitOpsAppOrder:
    field: OrderField = input_field("What to order the apps by.")
    descending: bool = strawberry.field(
        default=False, description="Reverses the order. Apps that lack the value still come last."
    )


def _as_mapping(value: Any) -> Any:
    """Turn input objects, at any depth, into the dicts that AppFilter reads. A field left UNSET has no key."""
    if isinstance(value, list):
        return [_as_mapping(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {name: _as_mapping(item) for name, item in vars(value).items() if item is not strawberry.UNSET}
    return value


def read_filter(where: GitOpsAppFilter | None) -> AppFilter:
    return AppFilter(_as_mapping(where) if where else {})

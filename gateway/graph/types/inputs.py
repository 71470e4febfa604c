"""Filters and ordering."""

from typing import Any

import strawberry

from gateway.fleet.filters import AppFilter
from gateway.fleet.findings import FindingKind
from gateway.fleet.summaries import OrderField
from gateway.graph.types.fields import about
from gateway.graph.types.scalars import JSON, DateTime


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


@strawberry.input(
    description="Fields combine with AND, a list's entries with OR, so an empty list matches nothing. "
    "sync, health and phase ignore letter case."
)
class GitOpsAppFilter:
    id: list[strawberry.ID] | None = about("GitOpsApp or CdApp ids.")
    plane: list[str] | None
    name: list[str] | None
    search: str | None = about("Part of the name, in any letter case.")
    app_namespace: list[str] | None = about("Where the Application object lives, for cdApps too.")
    destination_namespace: list[str] | None
    cluster: list[str] | None = about("Destination name or server, as the app writes it.")
    project: list[str] | None = about("An app that declares none is in `default`.")
    sync: list[str] | None
    health: list[str] | None
    phase: list[str] | None
    health_changed_before: DateTime | None = about("Health has been what it is since before this time.")
    automated: bool | None
    repo_url: list[str] | None = about("Of any source. Letter case and a final `.git` are ignored.")
    app_set: list[str] | None = about("The name of the owning ApplicationSet.")
    label_selector: str | None = about("Kubernetes label selector syntax.")
    image: str | None = about("Part of an image reference.")
    resource: GitOpsResourceFilter | None = about("The app manages such an object.")
    value: GitOpsValueFilter | None = about(
        "Matches on helmValues. Masked values never match. Apps whose values cannot be read are left out, "
        "and an error says so."
    )
    finding: list[FindingKind] | None = about("Apps that cannot be judged are left out, and an error says so.")
    any_of: list["GitOpsAppFilter"] | None
    not_: "GitOpsAppFilter | None" = strawberry.field(name="not")


@strawberry.input
class GitOpsAppOrder:
    field: OrderField
    descending: bool = False


def _plain(value: Any) -> Any:
    if isinstance(value, GitOpsAppFilter | GitOpsResourceFilter):
        return {name: _plain(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, GitOpsValueFilter):
        return {name: item for name, item in vars(value).items() if item is not strawberry.UNSET}
    return list(map(_plain, value)) if isinstance(value, list) else value


def read_filter(where: GitOpsAppFilter | None) -> AppFilter:
    return AppFilter(_plain(where) if where else {})

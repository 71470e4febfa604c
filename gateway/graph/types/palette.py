"""Palette, from Crossplane's resources and from the Palette API."""

from collections.abc import Callable

import strawberry

from gateway.fleet.palette.matching import MatchRule
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.app_parts import GitOpsCondition
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.lazy import LazyApp
from gateway.graph.types.scalars import JSON
from gateway.model import palette as records
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.sources.palette_api import Deployment, Tier


def _target(kind: Kind) -> Callable[[records.PaletteApp, Info], records.PaletteTarget | None]:
    def resolve(root: records.PaletteApp, info: Info) -> records.PaletteTarget | None:
        return info.context.view.palette_target(root, kind)

    return resolve


def _deployment(root: records.PaletteApp, info: Info) -> Answer[Deployment]:
    return info.context.loaders.deployment(root)


def _tiers(root: Deployment, info: Info) -> Answer[tuple[Tier, ...]]:
    return info.context.loaders.tiers(root)


def _apps(root: records.PaletteApp, info: Info) -> list[App]:
    return info.context.view.apps_matching(root)


@strawberry.type
class PaletteLimits:
    cpu: float | None
    memory_mi_b: float | None
    storage_gi_b: float | None


@strawberry.type(description="A Crossplane Ref and Selector, as written.")
class PaletteReference:
    name: str | None
    namespace: str | None
    match_labels: JSON | None
    match_controller_ref: bool | None
    resolution: str | None
    resolve: str | None


@strawberry.type
class PaletteAppSettings:
    name: str | None
    tags: list[str]
    profile_uid: str | None
    cluster_context: str | None
    cluster_name: str | None
    cluster_uid: str | None
    cluster_group_uid: str | None
    limits: PaletteLimits | None
    profile_ref: PaletteReference | None
    cluster_ref: PaletteReference | None
    cluster_group_ref: PaletteReference | None


@strawberry.type
class PaletteProfile:
    name: str
    uid: str | None
    version: str | None
    tags: list[str]


@strawberry.type
class PaletteClusterGroup:
    name: str
    uid: str | None
    tags: list[str]


@strawberry.type
class PaletteVirtualCluster:
    name: str
    uid: str | None
    tags: list[str]


@strawberry.type
class PaletteTier:
    name: str
    ready: bool | None
    message: str | None


@strawberry.type
class PaletteDeployment:
    state: str | None
    cluster_health: str | None
    tiers: list[PaletteTier] | None = async_field(_tiers, "Costs one request to Palette per deployment.")


@strawberry.federation.type(
    keys=["id"],
    description="A Crossplane provider-palette Application, namespaced or cluster-scoped. "
    "Seen by whoever may see an app it matches; if unmatched, by whoever may see every app.",
)
class PaletteApp:
    id: strawberry.ID = attribute("`PaletteApp:<plane>/<namespace>/<name>`. The namespace is empty if cluster-scoped.")
    name: str
    namespace: str | None
    uid: str | None = attribute("Palette's UID: atProvider.id, else the external-name annotation.")
    ready: bool | None = attribute("Null until Crossplane reports the condition.")
    synced: bool | None
    paused: bool
    conditions: list[GitOpsCondition]
    management_policies: list[str]
    connection_secret: str | None = attribute("The Secret's name only. It is never read.")
    desired: PaletteAppSettings = attribute("forProvider, with initProvider filling its gaps.")
    initial: PaletteAppSettings | None = attribute("initProvider alone.")
    observed: PaletteAppSettings | None = attribute("atProvider.")
    profile: PaletteProfile | None = sync_field(_target(Kind.PALETTE_PROFILE))
    cluster_group: PaletteClusterGroup | None = sync_field(_target(Kind.PALETTE_GROUP))
    virtual_cluster: PaletteVirtualCluster | None = sync_field(_target(Kind.PALETTE_CLUSTER))
    deployment: PaletteDeployment | None = async_field(
        _deployment, "From the Palette API. Null when none is configured."
    )
    git_ops_apps: list[LazyApp] | None = sync_field(_apps, "The apps that it matches, under any rule.", size=2)


@strawberry.type
class PaletteMatch:
    app: PaletteApp
    rule: MatchRule

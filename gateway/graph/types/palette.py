"""Palette, from Crossplane's resources and from the Palette API."""

from collections.abc import Callable

import strawberry

from gateway.fleet.palette.matching import MatchRule
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.app_parts import GitOpsCondition
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.lazy import LazyApp
from gateway.graph.types.scalars import JSON, DateTime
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


def _paused(root: Deployment, info: Info) -> Answer[bool]:
    return info.context.loaders.paused(root)


def _latest_profile_version(root: Deployment, info: Info) -> Answer[str]:
    return info.context.loaders.latest_profile_version(root)


def _apps(root: records.PaletteApp, info: Info) -> list[App]:
    return info.context.view.apps_matching(root)


@strawberry.type(description="The resource limits of a virtual cluster, from the first item of `config.limits`.")
class PaletteLimits:
    cpu: float | None = attribute("The limit on CPU. Null if it is not set.")
    memory_mi_b: float | None = attribute("The limit on memory, in MiB. Null if it is not set.")
    storage_gi_b: float | None = attribute("The limit on storage, in GiB. Null if it is not set.")


@strawberry.type(
    description="The Crossplane Ref and Selector by which a field points to another resource, as the spec writes them."
)
class PaletteReference:
    name: str | None = attribute("The name that the Ref gives. Null if there is only a Selector.")
    namespace: str | None = attribute("The namespace that the Ref or the Selector gives. Null if none is given.")
    match_labels: JSON | None = attribute(
        "The labels that the Selector requires. Null if there is no Selector, or it lists none."
    )
    match_controller_ref: bool | None = attribute(
        "Whether the Selector requires the same controlling owner. Null if it is not set."
    )
    resolution: str | None = attribute("Crossplane's `policy.resolution`: Required or Optional. Null if it is not set.")
    resolve: str | None = attribute("Crossplane's `policy.resolve`: Always or IfNotPresent. Null if it is not set.")


@strawberry.type(
    description="The settings of a Palette Application in one of Crossplane's blocks: forProvider, initProvider or "
    "atProvider. The cluster's settings come from the first item of `config`."
)
class PaletteAppSettings:
    name: str | None = attribute("The application's name in Palette. Null if it is not set.")
    tags: list[str] = attribute("The application's tags in Palette.")
    profile_uid: str | None = attribute("The UID of the application profile. Null if it is not set.")
    cluster_context: str | None = attribute(
        "The scope of the cluster in Palette, such as `project` or `tenant`. Null if it is not set."
    )
    cluster_name: str | None = attribute("The name of the cluster to deploy to. Null if it is not set.")
    cluster_uid: str | None = attribute("The UID of the cluster to deploy to. Null if it is not set.")
    cluster_group_uid: str | None = attribute("The UID of the cluster group to deploy to. Null if it is not set.")
    limits: PaletteLimits | None = attribute("The limits on the cluster's resources. Null if none are set.")
    profile_ref: PaletteReference | None = attribute(
        "The Ref and Selector that fill in `profileUid`. Null if there is neither."
    )
    cluster_ref: PaletteReference | None = attribute(
        "The Ref and Selector that fill in `clusterUid`. Null if there is neither."
    )
    cluster_group_ref: PaletteReference | None = attribute(
        "The Ref and Selector that fill in `clusterGroupUid`. Null if there is neither."
    )


@strawberry.type(description="A Palette application profile, from Crossplane's Profile resource.")
class PaletteProfile:
    name: str = attribute("The profile's name in Palette, or else the name of the resource.")
    uid: str | None = attribute("The profile's UID in Palette. Null until Crossplane has recorded it.")
    version: str | None = attribute(
        "The version in `forProvider`, or else the observed one, or else that in `initProvider`. Null if the resource "
        "gives none."
    )
    observed_version: str | None = attribute(
        "The version that Crossplane observed in Palette. `version` is the desired one. Null until it has observed one."
    )
    tags: list[str] = attribute("The profile's tags in Palette.")
    ready: bool | None = attribute(
        "Crossplane's Ready condition, which means that it found the profile in Palette. Null until Crossplane reports "
        "true or false."
    )
    synced: bool | None = attribute(
        "Crossplane's Synced condition. It is false if Palette refused the spec. Null until Crossplane reports true or "
        "false."
    )
    conditions: list[GitOpsCondition] = attribute("The resource's `status.conditions`.")


@strawberry.type(description="A Palette cluster group, from Crossplane's Group resource.")
class PaletteClusterGroup:
    name: str = attribute("The group's name in Palette, or else the name of the resource.")
    uid: str | None = attribute("The group's UID in Palette. Null until Crossplane has recorded it.")
    tags: list[str] = attribute("The group's tags in Palette.")


@strawberry.type(description="A Palette virtual cluster, from Crossplane's Cluster resource.")
class PaletteVirtualCluster:
    name: str = attribute("The cluster's name in Palette, or else the name of the resource.")
    uid: str | None = attribute("The cluster's UID in Palette. Null until Crossplane has recorded it.")
    tags: list[str] = attribute("The cluster's tags in Palette.")


@strawberry.type(description="One tier of a deployment, as Palette's API reports it.")
class PaletteTier:
    name: str = attribute("The tier's name.")
    ready: bool | None = attribute(
        "True if the tier's condition is Ready and true, and false under any other condition, such as Error. Null if "
        "it has no condition, or the condition's type or status is unknown."
    )
    message: str | None = attribute("The message of the tier's condition. Null if there is none.")
    type: str | None = attribute("What the tier runs, such as `helm` or `container`. Null if Palette does not say.")
    version: str | None = attribute("The tier's version. Null if Palette does not say.")
    reason: str | None = attribute("The reason of the tier's condition. Null if there is none.")
    changed_at: DateTime | None = attribute("When the tier's condition last changed. Null if Palette does not say.")


@strawberry.type(description="The live state of a Palette Application, read from Palette's API.")
class PaletteDeployment:
    state: str | None = attribute(
        "The deployment's state as Palette reports it. Palette has no state for a failure, so look at `tiers` for "
        "one. Null if it reports none."
    )
    cluster_health: str | None = attribute(
        "The health of the deployment's cluster as Palette reports it. Null if it reports none."
    )
    profile_version: str | None = attribute(
        "The version of the profile that is deployed. Null if Palette reports none."
    )
    latest_profile_version: str | None = async_field(
        _latest_profile_version,
        "The highest version that Palette has of the deployed profile. Selecting this costs one request for every 50 "
        "profiles of the project. Null if Palette does not list the profile there, or its versions are not semantic "
        "versions.",
    )
    paused: bool | None = async_field(
        _paused,
        "True if Palette's lifecycle status is Pausing or Paused, and false if it is Resuming or Running. Null for any "
        "other, or none. It comes from the same request as `tiers`.",
    )
    tiers: list[PaletteTier] | None = async_field(
        _tiers,
        "The deployment's tiers. Selecting this costs one more request to Palette for each deployment. Null, with an "
        "error, if that request fails.",
    )


@strawberry.federation.type(
    keys=["id"],
    description="An Application resource of Crossplane's provider-palette, namespaced or cluster-scoped. A caller "
    "sees it if they may see an Argo CD app that it matches. If it matches none, they must be able to see every app.",
)
class PaletteApp:
    id: strawberry.ID = attribute(
        "The resource's id, as `PaletteApp:<plane>/<namespace>/<name>`. The namespace is empty if it is cluster-scoped."
    )
    name: str = attribute("The name of the Crossplane resource. For its name in Palette, see `desired.name`.")
    namespace: str | None = attribute("The namespace of the Crossplane resource. Null if it is cluster-scoped.")
    uid: str | None = attribute(
        "The application's UID in Palette, from `status.atProvider.id` or else the `crossplane.io/external-name` "
        "annotation. Null until it has been created."
    )
    ready: bool | None = attribute(
        "Crossplane's Ready condition, which means that it found the application in Palette. For the application's "
        "health, see `deployment`. Null until Crossplane reports true or false."
    )
    synced: bool | None = attribute(
        "Crossplane's Synced condition, which means that its last reconcile succeeded. Null until Crossplane reports "
        "true or false."
    )
    paused: bool = attribute(
        'True if the resource has the annotation `crossplane.io/paused: "true"`, or empty management policies. '
        "Crossplane then stops updating its status."
    )
    conditions: list[GitOpsCondition] = attribute("The resource's `status.conditions`.")
    management_policies: list[str] = attribute(
        "What Crossplane may do to the application, from `spec.managementPolicies`. The default, `*`, allows "
        "everything."
    )
    connection_secret: str | None = attribute(
        "The name of the Secret to which Crossplane writes connection details. The gateway never reads that Secret. "
        "Null if the spec names none."
    )
    desired: PaletteAppSettings = attribute(
        "The settings that the spec asks for: `forProvider`, with `initProvider` filling in what that leaves unset."
    )
    initial: PaletteAppSettings | None = attribute("The settings in `spec.initProvider` alone. Null if it sets none.")
    observed: PaletteAppSettings | None = attribute(
        "The settings that Crossplane last saw in Palette, from `status.atProvider`. Null until it has seen any."
    )
    profile: PaletteProfile | None = sync_field(
        _target(Kind.PALETTE_PROFILE),
        "The Profile resource that the application refers to. Null if it refers to none, or that resource is not on "
        "this plane.",
    )
    cluster_group: PaletteClusterGroup | None = sync_field(
        _target(Kind.PALETTE_GROUP),
        "The Group resource that the application refers to. Null if it refers to none, or that resource is not on "
        "this plane.",
    )
    virtual_cluster: PaletteVirtualCluster | None = sync_field(
        _target(Kind.PALETTE_CLUSTER),
        "The Cluster resource that the application refers to. Null if it refers to none, or that resource is not on "
        "this plane.",
    )
    deployment: PaletteDeployment | None = async_field(
        _deployment,
        "The application's live state, from Palette's API. Null if --palette-url is not set, the application has no "
        "UID yet, or its Palette project has no such deployment.",
    )
    git_ops_apps: list[LazyApp] | None = sync_field(
        _apps,
        "The Argo CD apps that this resource matches under any rule, and that the caller may see. Null only with an "
        "error.",
        size=2,
    )


@strawberry.type(description="A Palette Application that matches an Argo CD app.")
class PaletteMatch:
    app: PaletteApp = attribute("The Palette Application.")
    rule: MatchRule = attribute("The strongest rule under which it matches.")

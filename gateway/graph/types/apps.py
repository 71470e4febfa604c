"""GitOpsApp and CdApp: two views of one record."""

import strawberry

from gateway.fleet.findings import Finding
from gateway.fleet.palette.matching import Match, best_match
from gateway.fleet.promotion import RevisionKind, read_commit_id
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types import app_parts
from gateway.graph.types.app_sets import GitOpsAppSet
from gateway.graph.types.blockers import (
    GitOpsBlocker,
    GitOpsLink,
    GitOpsRolloutStep,
    resolve_annotations,
    resolve_blockers,
    resolve_children,
    resolve_links,
    resolve_parent,
    resolve_rollout,
    resolve_url,
)
from gateway.graph.types.comparisons import GitOpsComparison, pending_changes
from gateway.graph.types.deploys import GitOpsDeploy
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.live import GitOpsLiveState, live_state
from gateway.graph.types.manifests import GitOpsInputs, GitOpsManifests
from gateway.graph.types.palette import PaletteApp, PaletteMatch
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.search import GitOpsChart
from gateway.graph.types.sources import GitOpsSource
from gateway.graph.types.values import GitOpsAppSetValues, GitOpsDeclaration, GitOpsHelmValues
from gateway.history.deploys import AppDeploy
from gateway.model import palette
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.values.app_sets import AppSetValues
from gateway.values.helm import Declaration, HelmValues
from gateway.values.helm.used_charts import UsedChart
from gateway.values.inputs.records import Inputs
from gateway.values.manifests.records import Manifests
from gateway.values.request import AppSource

HISTORY_LENGTH = 10


def _itself(root: App) -> App:
    return root


def _sources(root: App) -> list[AppSource]:
    return AppSource.all_of(root)


def _history(root: App) -> list[AppDeploy]:
    return [AppDeploy(root, deploy) for deploy in root.deploys[:HISTORY_LENGTH]]


def _last_deploy(root: App) -> AppDeploy | None:
    return AppDeploy(root, root.deploys[0]) if root.deploys else None


def _stale(root: App, info: Info) -> bool:
    return info.context.view.is_stale(root.plane)


def _service(root: App, info: Info) -> str:
    return info.context.view.naming.service(root)


def _environment(root: App, info: Info) -> str | None:
    return info.context.view.environment(root)


def _contains(root: App, info: Info, commit: str, at: RevisionKind = RevisionKind.DEPLOYED) -> Answer[bool]:
    return info.context.loaders.contains(root, read_commit_id(commit), at)


def _app_set(root: App, info: Info) -> AppSet | None:
    return info.context.view.owner(root)


def _app_set_values(root: App, info: Info) -> Answer[AppSetValues]:
    return info.context.loaders.app_set_values(root)


def _declaration(root: App, info: Info) -> Answer[Declaration | None]:
    return info.context.loaders.declaration(root)


def _helm_values(root: App, info: Info) -> Answer[HelmValues | None]:
    return info.context.loaders.helm_values(root)


def _charts(root: App, info: Info) -> Answer[tuple[UsedChart, ...]]:
    return info.context.loaders.charts(root)


def _inputs(root: App, info: Info) -> Answer[Inputs]:
    return info.context.loaders.inputs(root)


def _manifests(root: App, info: Info) -> Answer[Manifests]:
    return info.context.loaders.manifests(root)


def _palette(root: App, info: Info) -> palette.PaletteApp | None:
    return best_match(info.context.view.palette_matches(root))


def _palette_matches(root: App, info: Info) -> list[Match]:
    return info.context.view.palette_matches(root)


def _findings(root: App, info: Info) -> Answer[list[Finding]]:
    return info.context.loaders.findings(root)


@strawberry.type
class _CommonAppFields:
    name: str
    project: str | None = attribute("Null when the object declares none; filters and access rules then use `default`.")
    revision: str | None = attribute(
        "status.sync.revision (for several sources, that of the first that renders something): "
        "the revision that `sync` describes. It moves even if nothing is applied."
    )
    applied_revision: str | None = attribute(
        "The last revision applied in full. Null if none ever was. "
        "A later sync that failed or was partial may have changed what runs: see the finding PARTLY_APPLIED."
    )
    sync: str | None = attribute("Verbatim. Null before the first reconcile.")
    health: str | None = attribute("Verbatim. Null before the first reconcile.")
    automated: bool = attribute("The `automated` block is present and its `enabled` is not false.")
    self_heal: bool = attribute("False unless automated.")
    reconciled_at: DateTime | None
    stale: bool = sync_field(_stale, "Its plane is disconnected, so this is the last good state.")
    history: list[GitOpsDeploy] = sync_field(
        _history, "Newest first, at most ten. Empty, never null. gitOpsDeploys has any beyond ten.", size=HISTORY_LENGTH
    )
    app_set: GitOpsAppSet | None = sync_field(_app_set, "The ApplicationSet that owns it.")
    app_set_values: GitOpsAppSetValues | None = async_field(
        _app_set_values, "Null for an app that no ApplicationSet owns."
    )
    declaration: GitOpsDeclaration | None = async_field(
        _declaration,
        "The values file this app renders against, at `revision`. For an app that Argo CD has never compared, "
        "it is read at the head of `targetRevision`, and is null if that fails: `helmValues.reason` says why.",
    )
    palette: PaletteApp | None = sync_field(
        _palette, "The one match under the strongest rule. Null if there is none, or a tie."
    )
    findings: list[app_parts.GitOpsFinding] | None = async_field(
        _findings,
        "Where git, CD and Palette disagree. Empty when they agree; "
        "null, with an error, when a source that is needed cannot be read.",
        size=2,
    )
    blockers: list[GitOpsBlocker] | None = sync_field(
        resolve_blockers,
        "Every reason why Argo CD will not sync it by itself now. Empty if it is Synced or nothing is in the way. "
        "Null, with an error, if its project, its ApplicationSet or Argo CD's settings cannot be read.",
        size=1,
    )
    url: str | None = sync_field(resolve_url, "Its page in Argo CD. Null if argocd-cm has no `url`.")


@strawberry.federation.type(
    keys=["id", "plane namespace name"],
    description="An Application as the CD plane sees it: what it tracks and what it has deployed.",
)
class GitOpsApp(_CommonAppFields):
    id: strawberry.ID = attribute(
        "`GitOpsApp:<plane>/<namespace>/<name>`. The prefix keeps client caches from merging it with its CdApp; "
        "an argument that takes an app's id takes either type's."
    )
    uid: str | None
    plane: str
    namespace: str = attribute("Where the Application object lives. Not its destination.")
    repo_url: str | None = attribute(
        "Of the first source that renders something. Credentials in the URL are removed, here and everywhere."
    )
    path: str | None
    target_revision: str | None
    health_changed_at: DateTime | None
    resources: int = attribute("How many objects CD manages.")
    operation: app_parts.GitOpsOperation | None = attribute("The last sync attempt. Null when none is recorded.")
    operation_requested: bool = attribute(
        "Whether a sync has been requested and has not ended. Until Argo CD starts it, `operation` is the one before."
    )
    sources_compared: bool = attribute(
        "Whether Argo CD has compared the sources that the spec has now. It is false before the first comparison, and "
        "from an edit of `sources` until the next one, while `sync` and `health` still describe the earlier sources. "
        "An edit of a hydrated app's dry source is not noticed."
    )
    labels: JSON
    service: str = sync_field(
        _service, "The value of the first --service-key that it has as a label or an annotation, else its own name."
    )
    environment: str | None = sync_field(
        _environment,
        "The value of the first --environment-key that it has, else that its destination's cluster Secret has. "
        "It is never guessed from a name. Null, with an error, if that Secret is needed and cannot be read.",
    )
    contains: bool | None = async_field(
        _contains,
        "Whether its last deploy is this commit or descends from it, in any of its git sources or its dry source. "
        "`commit` is a full or abbreviated id. `at` asks about another revision than the last deploy's. "
        "Null if the app has no such revision, or if none of its repositories has the commit.",
    )
    images: list[str] = attribute(
        "The images of the app's pods, as Argo CD last saw them. A workload with no pod, such as an idle CronJob, "
        "is left out: `operation.resources` has its images."
    )
    last_deploy: GitOpsDeploy | None = sync_field(_last_deploy, "The first entry of `history`. Null if that is empty.")
    deletion_requested_at: DateTime | None = attribute(
        "When the Application's deletion was requested. It stays until its finalizers finish. Null for any other app."
    )
    destination: app_parts.GitOpsDestination
    sources: list[GitOpsSource] = sync_field(
        _sources, "Today's sources. One has a revision once CD has compared that repository.", size=2
    )
    conditions: list[app_parts.GitOpsCondition]
    managed_resources: list[app_parts.GitOpsResource] = attribute(size=10)
    live: GitOpsLiveState | None = sync_field(
        live_state,
        "Its resource tree, events and drift, from Argo CD's API. Null when --argocd-url is not set for its plane. "
        "In a subscription it is an error.",
    )
    cd: "CdApp" = sync_field(_itself)
    rollout: GitOpsRolloutStep | None = sync_field(
        resolve_rollout, "Its place in its ApplicationSet's RollingSync. Null if it is in none."
    )
    parent: "GitOpsApp | None" = sync_field(
        resolve_parent, "The app that manages this Application object. Null if there is none that the caller may see."
    )
    children: "list[GitOpsApp] | None" = sync_field(
        resolve_children, "The apps whose `parent` it is and that the caller may see, by namespace and name.", size=5
    )
    annotations: JSON = sync_field(
        resolve_annotations,
        "With credentials masked. Copies of the object, such as kubectl's last-applied-configuration, "
        "and Argo CD's refresh and notification markers are left out.",
    )
    links: list[GitOpsLink] = sync_field(
        resolve_links, "From link annotations, then `spec.info`, then Argo CD's external URLs. Each URL once.", size=2
    )
    helm_values: GitOpsHelmValues | None = async_field(
        _helm_values,
        "Chart defaults, files, inline values and parameters, merged as Helm would at `revision`, or at the "
        "head of `targetRevision` if Argo CD has never compared the app. Of the first source that Helm renders.",
    )
    charts: list[GitOpsChart] | None = async_field(
        _charts,
        "Its charts in git or in a Helm or OCI repository, each followed by its dependencies, at `revision`. Empty if "
        "Helm renders nothing. If there may be more, an error says so, and it is null if none is known.",
        size=3,
    )
    inputs: GitOpsInputs | None = async_field(
        _inputs, "The files that Argo CD reads to render the app, at the same commits as `helmValues`."
    )
    manifests: GitOpsManifests | None = async_field(
        _manifests, "What its Kustomize and directory sources render at those commits. Null if it has none."
    )
    pending_changes: GitOpsComparison | None = sync_field(
        pending_changes,
        "What a sync would bring: from the last deploy to today's spec at `revision`. Null if it was never deployed.",
    )
    palette_matches: list[PaletteMatch] | None = sync_field(
        _palette_matches, "Each match once, under its strongest rule, strongest first.", size=2
    )


@strawberry.federation.type(
    keys=["id"], description="The same Application as a delivery board sees it: where it lands and why it is unhealthy."
)
class CdApp(_CommonAppFields):
    id: strawberry.ID = attribute("`CdApp:<plane>/<namespace>/<name>`, with the object's own namespace.", of="cd_id")
    namespace: str | None = attribute(
        "The destination namespace, as the object declares it.", of="destination.namespace"
    )
    path: str | None = attribute(
        "The first Helm values file, as written: relative to the chart source.", of="values_file"
    )
    message: str | None = attribute(
        "Why, when not Healthy: the health message, else a resource's, an error condition's or a failed operation's. "
        "When Healthy: the error that stops Argo CD from comparing or deleting the app, if there is one."
    )
    phase: str | None
    operation_message: str | None
    git_ops: GitOpsApp = sync_field(_itself)

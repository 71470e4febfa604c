"""GitOpsApp and CdApp: two views of one record."""

from collections.abc import Awaitable
from itertools import repeat

import strawberry

from gateway.app_sets import AppSetValues
from gateway.compare.progress import CommitState
from gateway.compare.promotion import RevisionKind, read_commit_id
from gateway.findings import Finding
from gateway.fleet.palette.matching import Match, best_match
from gateway.fleet.versions import versions_of
from gateway.formats.times import Timestamp
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types import app_parts
from gateway.graph.types.actions import resolve_allowed_actions, resolve_last_good_deploy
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
from gateway.graph.types.operations import GitOpsOperation, last_operation
from gateway.graph.types.palette import PaletteApp, PaletteMatch
from gateway.graph.types.progress import GitOpsReadiness, commit_state, readiness
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.search import GitOpsChart
from gateway.graph.types.sources import GitOpsSource
from gateway.graph.types.values import GitOpsAppSetValues, GitOpsDeclaration, GitOpsHelmValues
from gateway.ledger.deploys import AppDeploy
from gateway.model import palette
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.render.helm.results import Declaration, HelmValues
from gateway.render.helm.used_charts import UsedChart
from gateway.render.inputs.records import Inputs
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState, StateSource
from gateway.writes.service import AppAction

HISTORY_LENGTH = 10


def _itself(root: App) -> App:
    return root


def _sources(root: App) -> list[StateSource]:
    return StateSource.all_of(AppState.declared(root))


def _history(root: App) -> list[AppDeploy]:
    return list(map(AppDeploy, repeat(root), root.deploys[:HISTORY_LENGTH]))


def _sync_changed_at(root: App, info: Info) -> Awaitable[Timestamp | None] | None:
    return info.context.ledger_joins.sync_changed_at(root)


def _last_deploy(root: App) -> AppDeploy | None:
    return AppDeploy(root, root.deploys[0]) if root.deploys else None


def _stale(root: App, info: Info) -> bool:
    return info.context.view.is_stale(root.plane)


def _service(root: App, info: Info) -> str:
    return info.context.view.naming.service(root)


def _versions(root: App, info: Info) -> list[str]:
    return versions_of(root, info.context.view.naming.service(root))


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
    return info.context.loaders.helm_values(AppState.compared(root))


def _charts(root: App, info: Info) -> Answer[tuple[UsedChart, ...]]:
    return info.context.loaders.charts(root)


def _inputs(root: App, info: Info) -> Answer[Inputs]:
    return info.context.loaders.inputs(AppState.compared(root))


def _manifests(root: App, info: Info) -> Answer[Manifests]:
    return info.context.loaders.manifests(AppState.compared(root))


def _palette(root: App, info: Info) -> palette.PaletteApp | None:
    return best_match(info.context.view.palette_matches(root))


def _palette_matches(root: App, info: Info) -> list[Match]:
    return info.context.view.palette_matches(root)


def _findings(root: App, info: Info) -> Answer[list[Finding]]:
    return info.context.loaders.findings(root)


@strawberry.type
class _CommonAppFields:
    name: str = attribute("The name of the Application object.")
    project: str | None = attribute(
        "The app's AppProject, from `spec.project`. Null if the spec names none; filters and access rules then use "
        "`default`."
    )
    revision: str | None = attribute(
        "The revision that Argo CD last compared with the cluster, from `status.sync`. It is a commit, a chart "
        "version or a digest, and changes when the branch moves, even if nothing is applied. With several sources, it "
        "is that of the first source that renders manifests. Null if Argo CD has not resolved one."
    )
    applied_revision: str | None = attribute(
        "The revision to which a sync last brought all the app's objects. That may have been a self-heal, which leaves "
        "no deploy in `history`. Null if there was none. If a later sync has changed only some objects, "
        "`pendingChanges` is incomplete, and after a failure there is the finding PARTLY_APPLIED."
    )
    applied_at: DateTime | None = attribute(
        "When the sync that brought `appliedRevision` finished. Null if that is not known.", of="applied.finished_at"
    )
    sync: str | None = attribute(
        "The sync status as Argo CD reports it: Synced, OutOfSync or Unknown. Null until Argo CD first reconciles the "
        "app."
    )
    health: str | None = attribute(
        "The health as Argo CD reports it: Healthy, Suspended, Progressing, Missing, Degraded or Unknown. Null until "
        "Argo CD first reconciles the app."
    )
    automated: bool = attribute(
        "Whether auto-sync is on, which means that `spec.syncPolicy.automated` is present and its `enabled` is not "
        "false."
    )
    self_heal: bool = attribute(
        "Whether `spec.syncPolicy.automated.selfHeal` is on. It is always false while auto-sync is off."
    )
    reconciled_at: DateTime | None = attribute(
        "When Argo CD last reconciled the app, from `status.reconciledAt`. Null if it never has."
    )
    stale: bool = sync_field(
        _stale,
        "True if the gateway's watch on the app's plane is broken or behind. The other fields then show the last "
        "state that it saw.",
    )
    history: list[GitOpsDeploy] = sync_field(
        _history,
        "The app's latest deploys from `status.history`, newest first and at most ten. Empty if Argo CD records none. "
        "Use `gitOpsDeploys` for older ones.",
        size=HISTORY_LENGTH,
    )
    app_set: GitOpsAppSet | None = sync_field(
        _app_set, "The ApplicationSet that owns the app. Null if it has no such owner, or the owner no longer exists."
    )
    app_set_values: GitOpsAppSetValues | None = async_field(
        _app_set_values,
        "The generator parameters from which the app's ApplicationSet makes it. Null if no ApplicationSet owns the "
        "app. The caller needs `repositories, get`.",
    )
    declaration: GitOpsDeclaration | None = async_field(
        _declaration,
        "The app's first Helm values file on its own, read from git at `revision`. Null if the app has no such file. "
        "If Argo CD has never compared the app, the file is read at the head of `targetRevision`. If that fails, this "
        "is null and `helmValues.reason` says why. The caller needs `repositories, get`.",
    )
    palette: PaletteApp | None = sync_field(
        _palette,
        "The Palette Application that matches this app under the strongest rule. Null if none matches, or if several "
        "share that rule; `paletteMatches` lists them all.",
    )
    findings: list[app_parts.GitOpsFinding] | None = async_field(
        _findings,
        "The ways in which git, Argo CD and Palette disagree about the app. Empty if they agree. Null, with an error, "
        "if a source that is needed cannot be read. For a caller without `repositories, get`, the kinds that rest on "
        "values are left out, an error says so, and the field is null if no other is found.",
        size=2,
    )
    blockers: list[GitOpsBlocker] | None = sync_field(
        resolve_blockers,
        "Every reason why Argo CD will not sync the app by itself now. Empty if nothing is in the way. A Synced app "
        "has one only if Argo CD is told not to reconcile it. Null, with an error, if its project, its ApplicationSet "
        "or Argo CD's settings cannot be read, or if only a setting that the gateway does not know could hold it.",
        size=1,
    )
    url: str | None = sync_field(
        resolve_url, "The address of the app's page in Argo CD. Null if `argocd-cm` has no `url`."
    )


@strawberry.federation.type(
    keys=["id", "plane namespace name"],
    description="An Argo CD Application, with the sources that it tracks and what it has deployed.",
)
class GitOpsApp(_CommonAppFields):
    id: strawberry.ID = attribute(
        "The app's id, as `GitOpsApp:<plane>/<namespace>/<name>`. The prefix stops client caches from merging it with "
        "its CdApp. An argument that takes an app's id accepts the id of either type."
    )
    uid: str | None = attribute(
        "The Application's `metadata.uid`, which changes when the app is recreated. Null if it has none, as in a file "
        "from git."
    )
    plane: str = attribute("The name of the plane, which is the cluster whose Argo CD manages the app.")
    namespace: str = attribute(
        "The namespace of the Application object. For the namespace that it deploys to, see `destination`."
    )
    repo_url: str | None = attribute(
        "The repository of the first source that renders manifests. Credentials are removed from this URL, as from "
        "all URLs. Null if the spec has no source."
    )
    path: str | None = attribute(
        "The folder of the first source that renders manifests. Null if that source has none, as for a packaged chart."
    )
    target_revision: str | None = attribute(
        "The branch, tag, commit or version that the first source that renders manifests tracks. Null if the spec "
        "does not set it."
    )
    sync_changed_at: DateTime | None = async_field(
        _sync_changed_at,
        "When `sync` last changed, from the ledger. Null if the ledger did not see that, or has had a gap since.",
    )
    health_changed_at: DateTime | None = attribute(
        "When `health` last changed, from `status.health.lastTransitionTime`. Null if Argo CD has not recorded it."
    )
    resources: int = attribute("The number of objects that Argo CD manages for the app. `managedResources` lists them.")
    operation: GitOpsOperation | None = sync_field(
        last_operation, "The last sync attempt, from `status.operationState`. Null if none is recorded."
    )
    operation_requested: bool = attribute(
        "Whether a sync has been requested and has not ended. Until Argo CD starts that sync, `operation` still shows "
        "the previous one."
    )
    sources_compared: bool = attribute(
        "Whether Argo CD has compared the sources that the spec has now. It is false before the first comparison, and "
        "from an edit of `sources` until the next one, while `sync` and `health` still describe the earlier sources. "
        "An edit of a hydrated app's dry source is not noticed."
    )
    labels: JSON = attribute("The Application's labels, as an object of keys and values.")
    service: str = sync_field(
        _service,
        "The service that the app belongs to. It is the value of the first --service-key that the Application has as "
        "a label or an annotation, or else the app's own name.",
    )
    environment: str | None = sync_field(
        _environment,
        "The environment that the app runs in. It is the value of the first --environment-key that the Application "
        "has, or else that its destination's cluster Secret has. It is never guessed from a name. Null if neither has "
        "such a key. Null, with an error, if the Secret is needed and cannot be read.",
    )
    contains: bool | None = async_field(
        _contains,
        "Whether the revision that was last applied is this commit or descends from it, in any of the app's git "
        "sources or in its dry source. This is ancestry alone: `commitState` tells whether the commit's change runs. "
        "`commit` is a full or abbreviated commit id. Use `at` to ask about another of the app's revisions. "
        "Null if the app has no such revision, or if none of its repositories has the commit.",
    )
    commit_state: CommitState | None = async_field(
        commit_state,
        "Whether this commit's change to the app runs. It covers the files that the app reads, and those from which a "
        "parent app or an ApplicationSet declares it. `commit` is a full or abbreviated commit id. Null, with an "
        "error, if that cannot be known, or if none of those repositories has the commit.",
    )
    readiness: GitOpsReadiness | None = async_field(
        readiness,
        "Whether the app is ready and, if `commit` is given, runs that commit's change to it. With `palette: true`, "
        "its Palette counterpart must be ready too. Null, with an error, if a source that is needed cannot be read.",
    )
    images: list[str] = attribute(
        "The images of the app's pods, from `status.summary.images`. A workload that has no pod, such as an idle "
        "CronJob, is left out; `operation.resources` has its images if the last sync covered it."
    )
    versions: list[str] = sync_field(
        _versions,
        "The tag of the app's own image, which is the one named after its service, or else the one that is no "
        "well-known sidecar. Several during a rollout. If several images remain, each is named, as in "
        "`api:1.2+worker:1.3`. With no tag but `latest`, it is the short digest, or else the short `appliedRevision`. "
        "Empty if there is none of these.",
        size=1,
    )
    last_deploy: GitOpsDeploy | None = sync_field(
        _last_deploy, "The latest deploy, which is the first entry of `history`. Null if `history` is empty."
    )
    last_good_deploy: GitOpsDeploy | None = async_field(
        resolve_last_good_deploy,
        "The newest deploy that is GOOD and differs from what runs now: the one to roll back to. Only deploys that are "
        "still in Argo CD's history count. Null if there is none. Null, with an error, if a deploy that could be the "
        "one has no `outcome` yet, or cannot be compared. A deploy is passed over if the app was Degraded or "
        "Progressing for as long as it ran.",
    )
    allowed_actions: list[AppAction] = sync_field(
        resolve_allowed_actions,
        "The writes that are switched on, and that this caller has the right to. The app's state may still refuse "
        "one, as auto-sync does a rollback.",
        size=4,
    )
    deletion_requested_at: DateTime | None = attribute(
        "When the Application's deletion was requested. The object remains until its finalizers finish. Null if it is "
        "not being deleted."
    )
    destination: app_parts.GitOpsDestination = attribute("The cluster and namespace that the app deploys to.")
    sources: list[GitOpsSource] = sync_field(
        _sources,
        "The sources in the spec today. A source has a `revision` once Argo CD has compared its repository.",
        size=2,
    )
    conditions: list[app_parts.GitOpsCondition] = attribute(
        "The errors and warnings that Argo CD reports in `status.conditions`."
    )
    managed_resources: list[app_parts.GitOpsResource] = attribute(
        "The objects that Argo CD manages for the app, from `status.resources`.", size=10
    )
    live: GitOpsLiveState | None = sync_field(
        live_state,
        "The app's resource tree, Kubernetes events and drift, read from Argo CD's API. Null if --argocd-url is not "
        "set for its plane. In a subscription, this field is an error.",
    )
    cd: "CdApp" = sync_field(_itself, "The same Application as a CdApp, which also says why it is unhealthy.")
    rollout: GitOpsRolloutStep | None = sync_field(
        resolve_rollout, "The app's place in the RollingSync of its ApplicationSet. Null if it is not part of one."
    )
    parent: "GitOpsApp | None" = sync_field(
        resolve_parent,
        "The app that manages this Application object, as in an app of apps. Null if there is none that the caller "
        "may see.",
    )
    children: "list[GitOpsApp] | None" = sync_field(
        resolve_children,
        "The apps that have this app as their `parent` and that the caller may see, ordered by namespace and name. "
        "Null only with an error.",
        size=5,
    )
    annotations: JSON = sync_field(
        resolve_annotations,
        "The Application's annotations, with credentials masked. Copies of the object, such as kubectl's "
        "last-applied-configuration, are left out, and so are Argo CD's refresh and notification markers.",
    )
    links: list[GitOpsLink] = sync_field(
        resolve_links,
        "The app's links, first from link annotations, then from `spec.info`, then from the external URLs that Argo "
        "CD found. Each URL is listed once.",
        size=2,
    )
    helm_values: GitOpsHelmValues | None = async_field(
        _helm_values,
        "The chart's defaults, values files, inline values and parameters, merged as Helm would merge them. They are "
        "read at `revision`, or at the head of `targetRevision` if Argo CD has never compared the app. With several "
        "sources, they belong to the first that Helm renders. Null if Helm renders none. "
        "The caller needs `repositories, get`.",
    )
    charts: list[GitOpsChart] | None = async_field(
        _charts,
        "The Helm charts that the app uses at `revision`, from git or from a Helm or OCI repository. Each chart is "
        "followed by its dependencies. Empty if Helm renders nothing. If the list may be incomplete, an error says "
        "so, and the field is null if no chart is known. The caller needs `repositories, get`.",
        size=3,
    )
    inputs: GitOpsInputs | None = async_field(
        _inputs,
        "The files in git that Argo CD reads to render the app, at the same commits as `helmValues`. If they cannot "
        "be read, this is null with an error.",
    )
    manifests: GitOpsManifests | None = async_field(
        _manifests,
        "The objects that the app's sources render, at the same commits as `helmValues`. Null if it has no source.",
    )
    pending_changes: GitOpsComparison | None = async_field(
        pending_changes,
        "What a sync would change. It compares what runs with today's spec at `revision`. Where Argo CD reports no "
        "commit, as after one that fails to render, the head of `targetRevision` is used. It is incomplete if the "
        "cluster was edited by hand, or a sync has applied only some objects. Null if no sync of the app is known. "
        "With the argument `revision`, it shows a sync to that branch, tag, commit or version.",
    )
    palette_matches: list[PaletteMatch] | None = sync_field(
        _palette_matches,
        "All the Palette Applications that match this app, strongest rule first. Each is listed once, under its "
        "strongest rule. Null only with an error.",
        size=2,
    )


@strawberry.federation.type(
    keys=["id"],
    description="An Argo CD Application as a delivery board shows it: where it is deployed, and why it is unhealthy. "
    "`gitOps` leads to its other fields.",
)
class CdApp(_CommonAppFields):
    id: strawberry.ID = attribute(
        "The app's id, as `CdApp:<plane>/<namespace>/<name>`. The namespace in it is that of the Application object, "
        "not the destination.",
        of="cd_id",
    )
    namespace: str | None = attribute(
        "The namespace that the app deploys to, from `spec.destination`. Null if the spec names none.",
        of="destination.namespace",
    )
    path: str | None = attribute(
        "The first Helm values file as the spec writes it, which is relative to the chart's folder. Null if the spec "
        "lists none.",
        of="values_file",
    )
    message: str | None = attribute(
        "What is wrong with the app. If it is not Healthy, this is the first message found in its health, its "
        "resources, its error conditions or its failed operation. If it is Healthy, this is the error that stops Argo "
        "CD from comparing or deleting it. Null if there is no such message."
    )
    phase: str | None = attribute(
        "The phase of the last sync attempt: Running, Terminating, Succeeded, Failed or Error. Null if no attempt is "
        "recorded."
    )
    operation_message: str | None = attribute("Argo CD's message about the last sync attempt. Null if there is none.")
    git_ops: GitOpsApp = sync_field(
        _itself, "The same Application as a GitOpsApp, which has its sources, values and other details."
    )

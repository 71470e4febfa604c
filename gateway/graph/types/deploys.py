"""An entry of an app's history."""

from inspect import isawaitable

import strawberry

from gateway.compare.commits import RepoCommit
from gateway.compare.comparison import LOST_NULLS
from gateway.delivery.records import DeployOutcome
from gateway.errors import GatewayError, NotFound, SourceUnavailable
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.app_parts import GitOpsCommit
from gateway.graph.types.comparisons import GitOpsComparison, deploy_changes
from gateway.graph.types.delivery import deploy_outcome
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.lazy import LazyApp
from gateway.graph.types.manifests import GitOpsManifests
from gateway.graph.types.scalars import DateTime
from gateway.graph.types.sources import GitOpsSource
from gateway.graph.types.values import GitOpsHelmValues, GitOpsValueChange
from gateway.ledger.deploys import AppDeploy
from gateway.model.application import App
from gateway.render.helm.results import HelmValues
from gateway.render.manifests.records import Manifests
from gateway.render.state import StateSource
from gateway.values.diff import ValueChange


def _sources(root: AppDeploy) -> list[StateSource]:
    return StateSource.all_of(root.state)


def _commit(root: AppDeploy, info: Info) -> Answer[RepoCommit]:
    if root.app.app_set_name is None and info.context.view.parent(root.app) is None:
        return info.context.loaders.commit(root)
    return _declaring_or_recorded_commit(root, info)


async def _declaring_or_recorded_commit(root: AppDeploy, info: Info) -> RepoCommit | None:
    if comparison := await info.context.ledger_joins.comparison(root):
        edits = (await info.context.comparer.declaring_commits(comparison)).added
        if edits.error:
            raise edits.error.with_traceback(None)
        if edits.value:
            return edits.value[0]
    return await info.context.loaders.commit(root)


def _helm_values(root: AppDeploy, info: Info) -> Answer[HelmValues | None]:
    return info.context.loaders.helm_values(root.state)


async def _manifests(root: AppDeploy, info: Info) -> Manifests | None:
    answer = info.context.loaders.manifests(root.state)
    manifests = await answer if isawaitable(answer) else answer
    if isinstance(manifests, GatewayError):
        raise manifests
    if manifests is None or root.is_in_sync:
        return manifests
    return manifests.of_earlier_deploy(knows_project=not root.state.may_be_of_other_project)


async def _value_changes(root: AppDeploy, info: Info) -> list[ValueChange] | None:
    comparison = await info.context.ledger_joins.comparison(root)
    if comparison is None:
        return None
    if comparison.doubt:
        raise SourceUnavailable(f"cannot list the changed values: {comparison.doubt}")
    changes = await info.context.comparer.first_source_values(comparison)
    if changes is not None and comparison.may_lack_nulls:
        doubt = SourceUnavailable(f"the changed values of {root.app.name} are not all known: {LOST_NULLS}")
        if not changes:
            raise doubt
        info.context.view.add_warning(doubt)
    return changes


def _app(root: AppDeploy, info: Info) -> App:
    app = root.app
    today = info.context.ledger_joins.today(app.plane, app.namespace, app.name) if root.stored else app
    if today is None:
        raise NotFound(f"{app.id} no longer exists, or is hidden from the caller")
    return today


@strawberry.type(
    description="A full sync that succeeded, from Argo CD's history or from the ledger. Failed syncs, partial syncs "
    "and dry runs are not deploys."
)
class GitOpsDeploy:
    deploy_id: int = attribute(
        "The deploy's number in the app's history, counted from 0. It is not called `id`, because client caches would "
        "then merge the deploys of different apps.",
        of="deploy.deploy_id",
    )
    revision: str | None = attribute(
        "The commit, chart version or digest that was deployed. With several sources, it is that of the first source "
        "that renders manifests. Null if Argo CD recorded none.",
        of="deploy.revision",
    )
    started_at: DateTime | None = attribute(
        "When the sync started. Null if Argo CD did not record it.", of="deploy.started_at"
    )
    deployed_at: DateTime | None = attribute(
        "When the sync finished. Null if Argo CD did not record it.", of="deploy.deployed_at"
    )
    automated: bool = attribute("True if Argo CD started the sync by itself.", of="deploy.automated")
    initiated_by: str | None = attribute(
        "The user who asked for the sync. Null if none is recorded, as for auto-sync.", of="deploy.initiated_by"
    )
    rollback_of: int | None = attribute(
        "If this deploy was a rollback, the `deployId` of the latest earlier deploy with the same revisions and "
        "source settings. Null otherwise. The gateway infers this: a rollback returns to a state that was first "
        "deployed before the state that it replaces. So in A, B, A, B only the third deploy is one.",
        of="deploy.rollback_of",
    )
    sources: list[GitOpsSource] = sync_field(
        _sources, "The sources that Argo CD stored with this deploy, each with its own revision.", size=2
    )
    app_uid: str | None = attribute(
        "The uid that the Application had. Deploy ids restart when an app is recreated, so it takes both this and "
        "`deployId` to identify a deploy permanently. Null if the Application had no uid.",
        of="app.uid",
    )
    app: LazyApp = sync_field(
        _app,
        "The app as it is today. This is the error NOT_FOUND if the app has been deleted, or is hidden from the "
        "caller.",
    )
    changes: GitOpsComparison | None = async_field(
        deploy_changes,
        "What this deploy changed, compared with the deploy before it, or with the release that a partial sync had "
        "brought since. Null if that is not known.",
    )
    outcome: DeployOutcome | None = async_field(
        deploy_outcome,
        "How the deploy turned out, from the ledger. Null until the gateway has judged it, which usually takes a few "
        "seconds. Also null if it was made under a project that the caller may not see.",
    )
    commit: GitOpsCommit | None = async_field(
        _commit,
        "The newest commit of a parent app or an ApplicationSet that edited the Application for this deploy. If none "
        "is known, the commit that Argo CD recorded for the source that renders manifests or, if that is a packaged "
        "chart, for the first git source. That was the head of the branch, so it may have been made for another app; "
        "`changes.commits` has this app's own commits. Null if no git source has a recorded commit.",
    )
    helm_values: GitOpsHelmValues | None = async_field(
        _helm_values,
        "The Helm values of this deploy, read from the sources and revisions that were stored with it. Null if Helm "
        "rendered none of them. The caller needs `repositories, get`.",
    )
    manifests: GitOpsManifests | None = async_field(
        _manifests,
        "The objects that this deploy's sources render. They are incomplete if they depend on the cluster's version "
        "or APIs, on a build option or on a tag, and that may have changed since. Null if it had no source.",
    )
    value_changes: list[GitOpsValueChange] | None = async_field(
        _value_changes,
        "The values in `helmValues` that differ from those of the previous deploy. Null if that deploy is not known, "
        "or if either has no Helm values. `changes` covers every source and every kind of app. "
        "The caller needs `repositories, get`.",
        size=3,
    )

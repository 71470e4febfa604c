"""An entry of an app's history."""

import strawberry

from gateway.errors import NotFound, SourceUnavailable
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
from gateway.history.delivery.records import DeployOutcome
from gateway.history.deploys import AppDeploy
from gateway.model.application import App
from gateway.values.changes.commits import RepoCommit
from gateway.values.diff import ValueChange
from gateway.values.helm import HelmValues
from gateway.values.manifests.records import Manifests
from gateway.values.request import AppSource


def _sources(root: AppDeploy) -> list[AppSource]:
    return AppSource.all_of(root.app, root.deploy)


def _commit(root: AppDeploy, info: Info) -> Answer[RepoCommit]:
    return info.context.loaders.commit(root)


def _helm_values(root: AppDeploy, info: Info) -> Answer[HelmValues | None]:
    return info.context.loaders.helm_values(root.app, root.deploy)


def _manifests(root: AppDeploy, info: Info) -> Answer[Manifests]:
    return info.context.loaders.manifests(root.app, root.deploy)


async def _stored_value_changes(root: AppDeploy, info: Info) -> list[ValueChange] | None:
    pair = await info.context.past.with_previous(root)
    if pair and pair.unknown_settings:
        raise SourceUnavailable(f"cannot list the changed values: {pair.unknown_settings}")
    return await info.context.loaders.value_changes(pair.earlier, pair.later) if pair else None


def _value_changes(root: AppDeploy, info: Info) -> Answer[list[ValueChange]]:
    if root.stored:
        return _stored_value_changes(root, info)
    return info.context.loaders.value_changes(root.previous, root) if root.previous else None


def _app(root: AppDeploy, info: Info) -> App:
    app = root.app
    today = info.context.past.today(app.plane, app.namespace, app.name) if root.stored else app
    if today is None:
        raise NotFound(f"{app.id} no longer exists, or is hidden from the caller")
    return today


@strawberry.type(description="A full, successful sync. CD records no others.")
class GitOpsDeploy:
    deploy_id: int = attribute(
        "CD's history id, from 0. Not called `id`, because client caches would merge deploys of different apps.",
        of="deploy.deploy_id",
    )
    revision: str | None = attribute(of="deploy.revision")
    started_at: DateTime | None = attribute(of="deploy.started_at")
    deployed_at: DateTime | None = attribute(of="deploy.deployed_at")
    automated: bool = attribute(of="deploy.automated")
    initiated_by: str | None = attribute(of="deploy.initiated_by")
    rollback_of: int | None = attribute(
        "Inferred: the latest earlier deployId with the same revisions and source settings, if those were first "
        "deployed before the ones that this deploy replaces. So in A, B, A, B only the third deploy has one.",
        of="deploy.rollback_of",
    )
    sources: list[GitOpsSource] = sync_field(
        _sources, "The sources stored with this deploy, each with its own revision.", size=2
    )
    app_uid: str | None = attribute(
        "The Application's uid. With `deployId` it names a deploy for good, since a recreated app's ids restart.",
        of="app.uid",
    )
    app: LazyApp = sync_field(_app, "The app as it is today. Error NOT_FOUND if it has been deleted.")
    changes: GitOpsComparison | None = async_field(
        deploy_changes, "What this deploy changed, from the deploy before it. Null when that one is not known."
    )
    outcome: DeployOutcome | None = async_field(
        deploy_outcome,
        "How it turned out, from the ledger. Null until the ledger has judged it, which takes a few seconds, "
        "and if it was made under a project that the caller does not see.",
    )
    commit: GitOpsCommit | None = async_field(
        _commit,
        "The recorded commit of the source that renders or, if that is a packaged chart, of the first git source. "
        "It is the head of the branch, which may have been made for another app: `changes.commits` has this app's own.",
    )
    helm_values: GitOpsHelmValues | None = async_field(_helm_values, "Helm values as they were at this deploy.")
    manifests: GitOpsManifests | None = async_field(
        _manifests, "What its Kustomize and directory sources render, with today's build options. Null if it has none."
    )
    value_changes: list[GitOpsValueChange] | None = async_field(
        _value_changes,
        "How `helmValues` differs from the previous recorded deploy's. Null when there is none. "
        "`changes` covers every source and every kind of app.",
        size=3,
    )

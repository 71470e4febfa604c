"""The root fields that need --allow-writes."""

from functools import partial
from typing import Any

import strawberry

from gateway.fleet.view import APP_TYPES, ObjectLocator, read_id
from gateway.graph.context import Info
from gateway.graph.types.apply import GitOpsApplyOptions, GitOpsChangeSet, GitOpsDeleteOptions, to_apply, to_delete
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.fields import async_field, sync_field
from gateway.model.application import App
from gateway.writes.apply import ChangeSet
from gateway.writes.operations import Operations
from gateway.writes.service import Operate


async def _operate(
    info: Info, action: str, id: str, act: Operate, also_needs: str = "get", **details: object
) -> ObjectLocator:
    service = info.context.writes
    with service.attempt(info.context.caller, action, app=id, **details) as attempt:
        locator = read_id(id, APP_TYPES)
        await service.operate(attempt, info.context.joins, locator, act, also_needs=also_needs)
    return locator


async def _sync(
    info: Info, id: strawberry.ID, revision: str | None = None, prune: bool = False, dry_run: bool = False
) -> ObjectLocator:
    given: dict[str, Any] = {"revision": revision, "prune": prune, "dry_run": dry_run}
    return await _operate(info, "sync", id, partial(Operations.sync, **given), **given)


async def _rollback(
    info: Info,
    id: strawberry.ID,
    deploy_id: int,
    app_uid: str | None = None,
    prune: bool = False,
    dry_run: bool = False,
) -> ObjectLocator:
    given: dict[str, Any] = {"deploy_id": deploy_id, "app_uid": app_uid, "prune": prune, "dry_run": dry_run}
    return await _operate(info, "rollback", id, partial(Operations.rollback, **given), **given)


async def _refresh(info: Info, id: strawberry.ID, hard: bool = False) -> ObjectLocator:
    right = info.context.writes.options.refresh_needs
    return await _operate(info, "refresh", id, partial(Operations.refresh, hard=hard), also_needs=right, hard=hard)


async def _terminate(info: Info, id: strawberry.ID) -> ObjectLocator:
    return await _operate(info, "terminate", id, Operations.terminate)


async def _diff(
    info: Info, manifests: str, plane: str | None = None, options: GitOpsApplyOptions | None = None
) -> ChangeSet:
    service = info.context.writes
    with service.attempt(info.context.caller, "diff", plane=plane) as attempt:
        return await service.diff(attempt, to_apply(manifests, plane, options, service.options.argocd_groups))


async def _apply(
    info: Info, manifests: str, plane: str | None = None, options: GitOpsApplyOptions | None = None
) -> ChangeSet:
    service = info.context.writes
    with service.attempt(info.context.caller, "apply", plane=plane) as attempt:
        return await service.apply(attempt, to_apply(manifests, plane, options, service.options.argocd_groups))


async def _delete(
    info: Info, manifests: str, plane: str | None = None, options: GitOpsDeleteOptions | None = None
) -> ChangeSet:
    service = info.context.writes
    with service.attempt(info.context.caller, "delete", plane=plane) as attempt:
        return await service.delete(attempt, to_delete(manifests, plane, options))


def _app(root: ObjectLocator, info: Info) -> App | None:
    """Look the app up in a field of its own, so that an error here is not mistaken for a refused write."""
    return info.context.view.app(root)


@strawberry.type(
    description="The request has been written to the Application. Argo CD carries it out afterwards, so it may not "
    "have started yet."
)
class GitOpsActionPayload:
    app: GitOpsApp | None = sync_field(
        _app,
        "The app as it is just after the request. Null if it no longer exists, or the caller may no longer see it.",
    )


@strawberry.type
class DiffQueryFields:
    git_ops_diff: GitOpsChangeSet | None = async_field(
        _diff,
        "Shows what `gitOpsApply` would do with the same arguments. It writes nothing, but Kubernetes requires the "
        "right to patch for a dry run, so this also needs --allow-writes.",
    )


@strawberry.type(
    description="These fields are always in the schema, so that it composes the same way for every gateway. Without "
    "--allow-writes, each gives the error WRITES_DISABLED. A field is null, with an error, if its request is refused."
)
class Mutation:
    git_ops_sync: GitOpsActionPayload | None = async_field(
        _sync,
        "Asks Argo CD to sync the app to its target revision, or to `revision`. `prune` deletes objects that are no "
        "longer in the source, and `dryRun` applies nothing.",
    )
    git_ops_rollback: GitOpsActionPayload | None = async_field(
        _rollback,
        "Asks Argo CD to sync the app to the deploy `deployId`, which must still be in Argo CD's own history. "
        "Auto-sync must be off, and no hooks run. Deploy ids restart when an Application is recreated, so pass "
        "`appUid` to get the error CONFLICT if that has happened.",
    )
    git_ops_refresh: GitOpsActionPayload | None = async_field(
        _refresh,
        "Asks Argo CD to compare the app with its source now. With `hard`, it also renders the manifests again.",
    )
    git_ops_terminate: GitOpsActionPayload | None = async_field(
        _terminate, "Asks Argo CD to stop the app's operation that is in progress."
    )
    git_ops_apply: GitOpsChangeSet | None = async_field(
        _apply,
        "Applies the objects in `manifests`, which is YAML or JSON, by server-side apply with the caller's own token. "
        "`plane` is required if the gateway serves several.",
    )
    git_ops_delete: GitOpsChangeSet | None = async_field(
        _delete,
        "Deletes the objects in `manifests` with the caller's own token, in the reverse of the order in which they "
        "would be applied. `plane` is required if the gateway serves several.",
    )

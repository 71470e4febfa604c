"""The root fields that need --allow-writes."""

from functools import partial
from typing import Any

import strawberry

from gateway.fleet.filters import read_id
from gateway.fleet.view import APP_TYPES, ObjectLocator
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
        await service.operate(attempt, info.context.view, locator, act, also_needs=also_needs)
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
    """Looks the app up in a field of its own, so that an error here is not mistaken for a refused write."""
    return info.context.view.app(root)


@strawberry.type(description="CD has accepted the request. It may not have finished.")
class GitOpsActionPayload:
    app: GitOpsApp | None = sync_field(_app)


@strawberry.type
class DiffQueryFields:
    git_ops_diff: GitOpsChangeSet | None = async_field(
        _diff,
        "What gitOpsApply would do. Writes nothing, but Kubernetes asks for the right to patch, "
        "so it too needs --allow-writes.",
    )


@strawberry.type(
    description="Always in the schema, so it composes the same everywhere. "
    "Without --allow-writes each answers WRITES_DISABLED."
)
class Mutation:
    git_ops_sync: GitOpsActionPayload | None = async_field(_sync, "To the target revision, or to `revision`.")
    git_ops_rollback: GitOpsActionPayload | None = async_field(
        _rollback, "Deploy ids restart when an Application is recreated; appUid, if given, must be the app's uid."
    )
    git_ops_refresh: GitOpsActionPayload | None = async_field(
        _refresh, "Have CD compare now. `hard` renders again too."
    )
    git_ops_terminate: GitOpsActionPayload | None = async_field(_terminate, "Stop the operation in progress.")
    git_ops_apply: GitOpsChangeSet | None = async_field(_apply, "Server-side apply, with the caller's own token.")
    git_ops_delete: GitOpsChangeSet | None = async_field(
        _delete, "With the caller's own token, in reverse apply order."
    )

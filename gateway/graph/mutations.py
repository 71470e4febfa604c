"""The root fields that need --allow-writes."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import strawberry

from gateway.fleet.view import APP_TYPES
from gateway.graph.context import Info
from gateway.graph.queries import read_id
from gateway.graph.types import changes
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.changes import GitOpsApplyOptions, GitOpsChangeSet, GitOpsDeleteOptions
from gateway.graph.types.fields import joined
from gateway.model.application import App
from gateway.writes.apply import Applier, ChangeSet, apply_manifests, delete_manifests, diff_manifests
from gateway.writes.apply.requests import Accepts
from gateway.writes.audit import audited
from gateway.writes.operations import Operations


class _Accepted(NamedTuple):
    app: App | None


async def _operate(
    info: Info, action: str, id: str, act: Callable[[Operations, str], Awaitable[object]], **details: object
) -> _Accepted:
    context = info.context
    with audited(context.caller, action, app=id, **details):
        context.writes.check_enabled()
        needs = context.writes.options.refresh_needs if action == "refresh" else "get"
        place = read_id(id, APP_TYPES)
        return _Accepted(await context.writes.operate(context.view, context.caller, place, act, also_needs=needs))


async def _sync(
    info: Info, id: strawberry.ID, revision: str | None = None, prune: bool = False, dry_run: bool = False
) -> Any:
    given: dict[str, Any] = {"revision": revision, "prune": prune, "dry_run": dry_run}
    return await _operate(info, "sync", id, lambda operations, path: operations.sync(path, **given), **given)


async def _rollback(
    info: Info,
    id: strawberry.ID,
    deploy_id: int,
    app_uid: str | None = None,
    prune: bool = False,
    dry_run: bool = False,
) -> Any:
    given: dict[str, Any] = {"deploy_id": deploy_id, "app_uid": app_uid, "prune": prune, "dry_run": dry_run}
    return await _operate(info, "rollback", id, lambda operations, path: operations.rollback(path, **given), **given)


async def _refresh(info: Info, id: strawberry.ID, hard: bool = False) -> Any:
    return await _operate(info, "refresh", id, lambda operations, path: operations.refresh(path, hard=hard), hard=hard)


async def _terminate(info: Info, id: strawberry.ID) -> Any:
    return await _operate(info, "terminate", id, Operations.terminate)


async def _change(
    info: Info, action: str, manifests: str, plane: str | None, given: GitOpsApplyOptions | GitOpsDeleteOptions | None
) -> ChangeSet:
    desk = info.context.writes

    def act(applier: Applier, accepts: Accepts) -> Awaitable[ChangeSet]:
        if action == "delete":
            deleting = given if isinstance(given, GitOpsDeleteOptions) else None
            return delete_manifests(applier, manifests, changes.read_delete_options(deleting), accepts=accepts)
        applying = given if isinstance(given, GitOpsApplyOptions) else None
        options = changes.read_apply_options(applying, desk.options.argocd_groups)
        return (diff_manifests if action == "diff" else apply_manifests)(applier, manifests, options, accepts=accepts)

    with audited(info.context.caller, action, plane=plane) as entry:
        desk.check_enabled()
        owner, concurrency = changes.read_owner(given), changes.read_concurrency(given)
        result = await desk.change(info.context.caller, plane, owner, concurrency, act, writes=action != "diff")
        entry |= {"outcome": "succeeded" if result.succeeded else "failed", "objects": list(map(str, result.entries))}
        return result


async def _diff(info: Info, manifests: str, plane: str | None = None, options: GitOpsApplyOptions | None = None) -> Any:
    return await _change(info, "diff", manifests, plane, options)


async def _apply(
    info: Info, manifests: str, plane: str | None = None, options: GitOpsApplyOptions | None = None
) -> Any:
    return await _change(info, "apply", manifests, plane, options)


async def _delete(
    info: Info, manifests: str, plane: str | None = None, options: GitOpsDeleteOptions | None = None
) -> Any:
    return await _change(info, "delete", manifests, plane, options)


@strawberry.type(description="CD has accepted the request. It may not have finished.")
class GitOpsActionPayload:
    app: GitOpsApp | None


@strawberry.type
class Previews:
    git_ops_diff: GitOpsChangeSet | None = joined(
        _diff,
        "What gitOpsApply would do. Writes nothing, but Kubernetes asks for the right to patch, "
        "so it too needs --allow-writes.",
    )


@strawberry.type(
    description="Always in the schema, so it composes the same everywhere. "
    "Without --allow-writes each answers WRITES_DISABLED."
)
class Mutation:
    git_ops_sync: GitOpsActionPayload | None = joined(_sync, "To the target revision, or to `revision`.")
    git_ops_rollback: GitOpsActionPayload | None = joined(
        _rollback, "Deploy ids restart when an Application is recreated; appUid, if given, must be the app's uid."
    )
    git_ops_refresh: GitOpsActionPayload | None = joined(_refresh, "Have CD compare now. `hard` renders again too.")
    git_ops_terminate: GitOpsActionPayload | None = joined(_terminate, "Stop the operation in progress.")
    git_ops_apply: GitOpsChangeSet | None = joined(_apply, "Server-side apply, with the caller's own token.")
    git_ops_delete: GitOpsChangeSet | None = joined(_delete, "With the caller's own token, in reverse apply order.")

"""A sync attempt: an app's last one, or one that the ledger recorded."""

import strawberry

from gateway.compare import Comparison
from gateway.graph.context import Info
from gateway.graph.types.comparisons import GitOpsComparison
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.scalars import DateTime
from gateway.ledger.deploys import AppOperation
from gateway.model.application import App


def last_operation(root: App) -> AppOperation | None:
    return AppOperation(root.operation, root) if root.operation else None


async def _changes(root: AppOperation, info: Info) -> Comparison | None:
    comparison = await info.context.ledger_joins.operation_comparison(root)
    if comparison:
        info.context.comparer.require_access(comparison)
    return comparison


@strawberry.type(
    description="What one sync attempt did to an object or a hook, from `status.operationState.syncResult`."
)
class GitOpsSyncedResource:
    group: str | None = attribute("The object's API group. Null for the core group.")
    kind: str = attribute("The object's kind.")
    namespace: str | None = attribute("The object's namespace. Null if Argo CD records none.")
    name: str = attribute("The object's name.")
    hook_type: str | None = attribute(
        "The type of hook, such as PreSync, Sync, PostSync or SyncFail. Null for an ordinary object."
    )
    failed: bool = attribute(
        "True if the object could not be applied, or if it failed or became Degraded while the sync waited for it."
    )
    message: str | None = attribute(
        "What Argo CD reported for the object, such as the reason why a hook failed. Null if it reported nothing."
    )
    images: list[str] = attribute("The images in the object's manifest, whether or not a pod runs them.", size=1)


@strawberry.type(description="A sync attempt, as Argo CD reports it in `status.operationState`.")
class GitOpsOperation:
    phase: str = attribute(
        "The attempt's phase: Running, Terminating, Succeeded, Failed or Error.", of="operation.phase"
    )
    message: str | None = attribute(
        "Argo CD's message about the attempt, such as why it failed. Null if there is none.", of="operation.message"
    )
    started_at: DateTime | None = attribute(
        "When the attempt started. Null if Argo CD has not recorded it.", of="operation.started_at"
    )
    finished_at: DateTime | None = attribute(
        "When the attempt ended. Null while it runs. If it is set while the phase is Running, a try has failed and "
        "the next retry is waiting.",
        of="operation.finished_at",
    )
    revision: str | None = attribute(
        "The revision that the sync tried to apply, whether or not it succeeded. Null if Argo CD has not resolved one.",
        of="operation.revision",
    )
    dry_run: bool = attribute(
        "True if the sync only checked the manifests. A dry run applies nothing, even if its phase is Succeeded.",
        of="operation.dry_run",
    )
    partial: bool = attribute(
        "True if the sync was limited to some of the app's objects, as a self-heal is.", of="operation.partial"
    )
    automated: bool = attribute("True if Argo CD started the sync by itself.", of="operation.automated")
    initiated_by: str | None = attribute(
        "The user who asked for the sync. Null if none is recorded, as for auto-sync.", of="operation.initiated_by"
    )
    retry_count: int = attribute(
        "How many times the sync has been retried after a failure.", of="operation.retry_count"
    )
    resources: list[GitOpsSyncedResource] = attribute(
        "The objects and hooks that the sync has reached, in Argo CD's order. After a retry, only the last try is "
        "listed.",
        size=10,
        of="operation.resources",
    )
    changes: GitOpsComparison | None = async_field(
        _changes,
        "How the state that this sync applied, or tried to apply, differs from what ran before it. A partial sync can "
        "bring a release, and leaves no deploy. A sync that failed or was limited to some objects may have applied "
        "only part of this. Null for a dry run, and if either state is not known.",
    )

"""An ApplicationSet."""

import strawberry

from gateway.fleet.ordering import app_order
from gateway.fleet.paging import Page
from gateway.graph.context import Info
from gateway.graph.types.app_parts import GitOpsCondition
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.inputs import GitOpsAppFilter, read_filter
from gateway.graph.types.lazy import LazyAppConnection
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.metadata import Condition


def _conditions(root: AppSet, info: Info) -> tuple[Condition, ...] | None:
    return root.conditions if info.context.view.may_get(root) else None


async def _apps(
    root: AppSet, info: Info, where: GitOpsAppFilter | None = None, first: int = 100, after: str | None = None
) -> Page[App]:
    children = info.context.view.children(root)
    apps = await read_filter(where).matching(info.context.search, children.items)
    return Page(apps, app_order(None), first, after, stale=children.stale)


async def _missing_apps(root: AppSet, info: Info) -> list[str] | None:
    view = info.context.view
    return (
        view.missing_app_names(root, (await info.context.joins.evaluation(root)).names())
        if view.may_get(root)
        else None
    )


@strawberry.federation.type(keys=["id"], description="An Argo CD ApplicationSet.")
class GitOpsAppSet:
    id: strawberry.ID = attribute("The set's id, as `GitOpsAppSet:<plane>/<namespace>/<name>`.")
    plane: str = attribute("The name of the plane, which is the cluster that holds the set.")
    name: str = attribute("The name of the ApplicationSet object.")
    namespace: str = attribute("The namespace of the ApplicationSet object.")
    conditions: list[GitOpsCondition] | None = sync_field(
        _conditions,
        "The set's `status.conditions`. Null if the caller lacks the right to get this set, because a condition can "
        "name other teams' apps.",
    )
    apps: LazyAppConnection | None = async_field(
        _apps, "The apps that the set owns and that match `where`, ordered by name. Null only with an error."
    )
    missing_apps: list[str] | None = async_field(
        _missing_apps,
        "The names that the set's generators yield today, but for which no Application exists. Null if the caller "
        "lacks the right to get this set. Null, with an error, if not all the names can be known. For a git "
        "generator, the caller needs `repositories, get`.",
    )

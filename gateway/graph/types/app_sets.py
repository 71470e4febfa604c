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
    apps = await read_filter(where).matching(info.context.joins, children.items)
    return Page(apps, app_order(None), first, after, stale=children.stale)


async def _missing_apps(root: AppSet, info: Info) -> list[str] | None:
    view = info.context.view
    return (
        view.missing_app_names(root, (await info.context.joins.evaluation(root)).names())
        if view.may_get(root)
        else None
    )


@strawberry.federation.type(keys=["id"], description="An ApplicationSet.")
class GitOpsAppSet:
    id: strawberry.ID = attribute("`GitOpsAppSet:<plane>/<namespace>/<name>`.")
    plane: str
    name: str
    namespace: str
    conditions: list[GitOpsCondition] | None = sync_field(
        _conditions, "Null without the right to get this set, as is missingApps: both can name other teams' apps."
    )
    apps: LazyAppConnection | None = async_field(_apps, "The apps that it owns, by name.")
    missing_apps: list[str] | None = async_field(
        _missing_apps, "Names its generators yield today for which no Application exists."
    )

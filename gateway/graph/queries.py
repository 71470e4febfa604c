"""The root query fields."""

from collections.abc import Awaitable, Callable, Collection

import strawberry

from gateway.delivery.records import DeployOutcome
from gateway.errors import BadUserInput
from gateway.fleet.counts import Count, Facet, count_by
from gateway.fleet.ordering import OrderField, app_order
from gateway.fleet.paging import Order, Page
from gateway.fleet.plane import PlaneStatus
from gateway.fleet.view import APP_TYPES, ObjectLocator, read_id
from gateway.graph.context import Info
from gateway.graph.types import connections
from gateway.graph.types.app_parts import GitOpsCount, GitOpsPlane
from gateway.graph.types.app_sets import GitOpsAppSet
from gateway.graph.types.apps import CdApp, GitOpsApp
from gateway.graph.types.fields import async_field, sync_field
from gateway.graph.types.inputs import GitOpsAppFilter, GitOpsAppOrder, PaletteAppFilter, read_filter
from gateway.graph.types.palette import PaletteApp
from gateway.graph.types.scalars import DateTime
from gateway.ledger.deploys import AppDeploy
from gateway.ledger.pages import CoveredPage
from gateway.ledger.records import Period
from gateway.model import palette
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.search.palette import filter_palette_apps

_LOOK_UP = (
    "Finds one object by its id or its name. Null if it does not exist or the caller may not see it. "
    "If several objects have that name, the error AMBIGUOUS lists their ids."
)


def _locator_from_arguments(
    types: Collection[str], id: str | None, name: str | None, namespace: str | None, plane: str | None
) -> ObjectLocator:
    if id is None:
        if name is None:
            raise BadUserInput("id or name: give one of them")
        return ObjectLocator(name, namespace, plane)
    locator = read_id(id, types)
    if any(given not in (None, own) for given, own in zip((name, namespace, plane), locator, strict=True)):
        raise BadUserInput("id: it contradicts the name, namespace or plane given with it")
    return locator


def _git_ops_app(
    info: Info,
    id: strawberry.ID | None = None,
    name: str | None = None,
    namespace: str | None = None,
    plane: str | None = None,
) -> App | None:
    return info.context.view.app(_locator_from_arguments(APP_TYPES, id, name, namespace, plane))


def _cd_app(
    info: Info,
    id: strawberry.ID | None = None,
    name: str | None = None,
    app_namespace: str | None = None,
    plane: str | None = None,
) -> App | None:
    return _git_ops_app(info, id, name, app_namespace, plane)


def _apps(default_order: OrderField | None) -> Callable[..., Awaitable[Page[App]]]:
    async def resolve(
        info: Info,
        where: GitOpsAppFilter | None = None,
        order_by: GitOpsAppOrder | None = None,
        first: int = 100,
        after: str | None = None,
    ) -> Page[App]:
        found = await read_filter(where).select(info.context.search)
        order = app_order(order_by.field, order_by.descending) if order_by else app_order(default_order)
        return Page(found.items, order, first, after, stale=found.stale)

    return resolve


async def _counts(info: Info, by: Facet, where: GitOpsAppFilter | None = None) -> list[Count]:
    found = await read_filter(where).select(info.context.search, marks_stale=False)
    return count_by(info.context.view, by, found.items)


async def _deploys(
    info: Info,
    where: GitOpsAppFilter | None = None,
    since: DateTime | None = None,
    until: DateTime | None = None,
    outcome: list[DeployOutcome] | None = None,
    first: int = 100,
    after: str | None = None,
) -> CoveredPage[AppDeploy]:
    found = await read_filter(where).select(info.context.search)
    ledger_joins = info.context.ledger_joins
    if outcome is None:
        return await ledger_joins.deploys(found, since, until, first, after)
    page = await info.context.delivery.deploys(found, outcome, Period.between(since, until), first, after)
    return page.with_nodes(list(map(ledger_joins.restore, page.nodes)), page.coverage, stale=page.stale)


def _app_set(
    info: Info,
    id: strawberry.ID | None = None,
    name: str | None = None,
    namespace: str | None = None,
    plane: str | None = None,
) -> AppSet | None:
    return info.context.view.app_set(_locator_from_arguments(("GitOpsAppSet",), id, name, namespace, plane))


def _app_sets(info: Info, first: int = 100, after: str | None = None) -> Page[AppSet]:
    found = info.context.view.app_sets()
    return Page(found.items, Order("sets", by_value=False), first, after, stale=found.stale)


def _palette_app(info: Info, id: strawberry.ID) -> palette.PaletteApp | None:
    return info.context.view.palette_app(read_id(id, ("PaletteApp",)))


async def _palette_apps(
    info: Info,
    matched: bool | None = None,
    where: PaletteAppFilter | None = None,
    first: int = 100,
    after: str | None = None,
) -> Page[palette.PaletteApp]:
    found = info.context.view.palette_apps(matched)
    if where:
        found = await filter_palette_apps(info.context.view, found, vars(where))
    return Page(found.items, Order("palette", by_value=False), first, after, stale=found.stale)


def _planes(info: Info) -> list[PlaneStatus]:
    return info.context.view.planes


@strawberry.type
class QueryFields:
    git_ops_app: GitOpsApp | None = sync_field(_git_ops_app, _LOOK_UP)
    git_ops_apps: connections.GitOpsAppConnection | None = async_field(
        _apps(None),
        "The apps that match `where`. They are ordered by plane, namespace and name, unless `orderBy` is given.",
    )
    cd_app: CdApp | None = sync_field(
        _cd_app, f"{_LOOK_UP} `appNamespace` is the namespace of the Application object, not its destination."
    )
    cd_apps: connections.CdAppConnection | None = async_field(
        _apps(OrderField.NAME),
        "The apps that match `where`, as CdApps. They are ordered by name, unless `orderBy` is given.",
    )
    git_ops_counts: list[GitOpsCount] | None = async_field(
        _counts, "Counts the apps that match `where` for each value of `by`, largest count first.", size=100
    )
    git_ops_deploys: connections.GitOpsDeployConnection | None = async_field(
        _deploys,
        "The deploys of the apps that match `where` today, newest first, from `since` up to but not including "
        "`until`. The ledger supplies those that Argo CD no longer lists, and `coverage` says whether any may be "
        "missing. `outcome` keeps the deploys with one of those outcomes, and needs the ledger. A deploy whose outcome "
        "is not known, or not shown to the caller, is then left out, and `coverage.complete` is false.",
    )
    git_ops_app_set: GitOpsAppSet | None = sync_field(_app_set, _LOOK_UP)
    git_ops_app_sets: connections.GitOpsAppSetConnection | None = sync_field(
        _app_sets, "The ApplicationSets that the caller has the right to get, ordered by plane, namespace and name."
    )
    palette_app: PaletteApp | None = sync_field(
        _palette_app, "Finds one Palette Application by its id. Null if it does not exist or the caller may not see it."
    )
    palette_apps: connections.PaletteAppConnection | None = async_field(
        _palette_apps,
        "The Palette Applications that fit `where`, ordered by plane, namespace and name. Pass `matched: true` for "
        "those that match an Argo CD app, or `matched: false` for those that match none.",
    )
    git_ops_planes: list[GitOpsPlane] | None = sync_field(
        _planes, "Every cluster that the gateway watches, and whether its data is current."
    )

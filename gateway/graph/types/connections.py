"""Paged lists."""

from collections.abc import Callable
from typing import Any

import strawberry

from gateway.fleet.view import FleetView
from gateway.graph.types.app_sets import GitOpsAppSet
from gateway.graph.types.apps import CdApp, GitOpsApp
from gateway.graph.types.coverage import GitOpsCoverage
from gateway.graph.types.deploys import GitOpsDeploy
from gateway.graph.types.events import GitOpsEvent, GitOpsPastApp
from gateway.graph.types.fields import PageSize, attribute
from gateway.graph.types.palette import PaletteApp
from gateway.graph.types.services import GitOpsService


@strawberry.type(description="Not named PageInfo, which would clash with the company graph's own.")
class GitOpsPageInfo:
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


def _connection(node_type: Any, count_visible: Callable[[FleetView], int] | None, *, from_ledger: bool = False) -> Any:
    """Makes a connection type. `count_visible` gives the most items that any such list can hold for a caller."""

    @strawberry.type(name=f"{node_type.__name__}Edge")
    class Edge:
        node: node_type
        cursor: str

    @strawberry.type(
        name=f"{node_type.__name__}Connection",
        description="Pages by sort key, not offset: adding or deleting items never makes another skip or repeat. "
        "`first` is at most 10,000.",
    )
    class Connection:
        nodes: list[node_type] = attribute(size=PageSize(count_visible))
        edges: list[Edge] = attribute(size=PageSize(count_visible))
        page_info: GitOpsPageInfo
        total_count: int = attribute("Of all that match and that the caller may see.")
        stale: bool = attribute("A plane behind the list is stale or has not loaded.")
        if from_ledger:
            coverage: GitOpsCoverage

    return Connection


def _count_apps(view: FleetView) -> int:
    return len(view.apps().items)


def _count_services(view: FleetView) -> int:
    return len(set(map(view.naming.service, view.apps().items)))


def _count_deploys(view: FleetView) -> int:
    return sum(len(app.deploys) for app in view.apps().items)


GitOpsAppConnection = _connection(GitOpsApp, _count_apps)
CdAppConnection = _connection(CdApp, _count_apps)
GitOpsDeployConnection = _connection(GitOpsDeploy, _count_deploys, from_ledger=True)
GitOpsEventConnection = _connection(GitOpsEvent, None, from_ledger=True)
GitOpsPastAppConnection = _connection(GitOpsPastApp, None, from_ledger=True)
GitOpsServiceConnection = _connection(GitOpsService, _count_services)
GitOpsAppSetConnection = _connection(GitOpsAppSet, lambda view: len(view.app_sets().items))
PaletteAppConnection = _connection(PaletteApp, lambda view: len(view.palette_apps(None).items))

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


@strawberry.type(
    description="Where a page lies in its list. It is not called PageInfo, because that name could clash with another "
    "subgraph's."
)
class GitOpsPageInfo:
    has_next_page: bool = attribute("Whether more items follow this page.")
    has_previous_page: bool = attribute("Whether any items come before this page.")
    start_cursor: str | None = attribute("The cursor of the page's first item. Null if the page is empty.")
    end_cursor: str | None = attribute(
        "The cursor of the page's last item. Pass it as `after` to get the next page. Null if the page is empty."
    )


_PAGE_CURSOR = (
    "Pass this as `after` to get the items that follow this one. It never expires and works on any replica, "
    "but only with the same order."
)


def edge(node_type: Any, cursor_description: str = _PAGE_CURSOR) -> Any:
    @strawberry.type(name=f"{node_type.__name__}Edge", description="An item of a list, with its cursor.")
    class Edge:
        node: node_type = attribute("The item.")
        cursor: str = attribute(cursor_description)

    return Edge


GitOpsEventEdge = edge(
    GitOpsEvent,
    "Pass this as `after` to the field that gave it, on any replica that shares the ledger, to get the events that "
    "follow this one. A cursor of `gitOpsEventRecorded` expires when retention removes an event that follows it.",
)


def connection(node_type: Any, count_visible: Callable[[FleetView], int] | None, *, from_ledger: bool = False) -> Any:
    """Make a connection type. `count_visible` gives the most items that any such list can hold for a caller."""
    edge_type: Any = GitOpsEventEdge if node_type is GitOpsEvent else edge(node_type)

    @strawberry.type(
        name=f"{node_type.__name__}Connection",
        description="One page of a list. `first` sets its size, and is at most 10,000. Pages follow a sort key, so "
        "adding or deleting an item never causes another to be skipped or repeated.",
    )
    class Connection:
        nodes: list[node_type] = attribute("The items of this page.", size=PageSize(count_visible))
        edges: list[edge_type] = attribute(
            "The items of this page, each with its cursor.", size=PageSize(count_visible)
        )
        page_info: GitOpsPageInfo = attribute("Whether there are more pages, and the cursor for the next one.")
        total_count: int = attribute(
            "The number of items on all pages, counting only those that match and that the caller may see."
        )
        stale: bool = attribute(
            "True if the list may be out of date, as when a plane that contributes to it is disconnected or has not "
            "loaded."
        )
        if from_ledger:
            coverage: GitOpsCoverage = attribute(
                "Whether the ledger saw all of the period, or some items may be missing."
            )
        if node_type is GitOpsEvent:
            subscription_cursor: str | None = attribute(
                "Pass this as `after` to `gitOpsEventRecorded` to get every event that was recorded too late for this "
                "page. The first few may also be on the page, so compare their `id`. Null if the ledger records no "
                "new events, as on --files and --demo."
            )

    return Connection


def _count_apps(view: FleetView) -> int:
    return len(view.apps().items)


def _count_services(view: FleetView) -> int:
    return len(set(map(view.naming.service, view.apps().items)))


def _count_deploys(view: FleetView) -> int:
    return sum(len(app.deploys) for app in view.apps().items)


GitOpsAppConnection = connection(GitOpsApp, _count_apps)
CdAppConnection = connection(CdApp, _count_apps)
GitOpsDeployConnection = connection(GitOpsDeploy, _count_deploys, from_ledger=True)
GitOpsEventConnection = connection(GitOpsEvent, None, from_ledger=True)
GitOpsPastAppConnection = connection(GitOpsPastApp, None, from_ledger=True)
GitOpsServiceConnection = connection(GitOpsService, _count_services)
GitOpsAppSetConnection = connection(GitOpsAppSet, lambda view: len(view.app_sets().items))
PaletteAppConnection = connection(PaletteApp, lambda view: len(view.palette_apps(None).items))

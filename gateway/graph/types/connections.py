"""Paged lists."""

from typing import Any

import strawberry

from gateway.graph.types.app_sets import GitOpsAppSet
from gateway.graph.types.apps import CdApp, GitOpsApp
from gateway.graph.types.deploys import GitOpsDeploy
from gateway.graph.types.fields import PAGE, attribute
from gateway.graph.types.palette import PaletteApp


@strawberry.type(description="Not named PageInfo, which would clash with the company graph's own.")
class GitOpsPageInfo:
    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None
    end_cursor: str | None


def _connection(node_type: Any) -> Any:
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
        nodes: list[node_type] = attribute(size=PAGE)
        edges: list[Edge] = attribute(size=PAGE)
        page_info: GitOpsPageInfo
        total_count: int = attribute("Of all that match and that the caller may see.")
        stale: bool = attribute("A plane behind the list is stale or has not loaded.")

    return Connection


GitOpsAppConnection = _connection(GitOpsApp)
CdAppConnection = _connection(CdApp)
GitOpsDeployConnection = _connection(GitOpsDeploy)
GitOpsAppSetConnection = _connection(GitOpsAppSet)
PaletteAppConnection = _connection(PaletteApp)

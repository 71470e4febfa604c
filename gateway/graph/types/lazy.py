"""The types that refer to each other across modules, named lazily."""

from typing import TYPE_CHECKING, Annotated

import strawberry

if TYPE_CHECKING:
    from gateway.graph.types.apps import GitOpsApp

    GitOpsAppConnection = object  # The real class is made at run time, so mypy cannot import it.

LazyApp = Annotated["GitOpsApp", strawberry.lazy("gateway.graph.types.apps")]
LazyAppConnection = Annotated["GitOpsAppConnection", strawberry.lazy("gateway.graph.types.connections")]

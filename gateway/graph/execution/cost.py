"""Estimates how many fields an operation will produce, before it runs."""

from collections.abc import Callable

import graphql

from gateway.errors import GatewayError
from gateway.fleet.paging import MAX_PAGE
from gateway.fleet.view import FleetView
from gateway.graph.execution.steps import Step
from gateway.graph.types.fields import SIZE, PageSize

_DEFAULT_LIST_SIZE = 3


def estimate_cost(steps: list[Step], view: FleetView | None = None) -> int:
    """Add up the fields, each multiplied by the lengths of the lists above it.

    A page is taken to hold `first` items or, given the caller's view, all the items that the caller sees if those
    are fewer. The result depends on nothing that the caller may not see, so an error message can quote it.
    """
    estimator = _Estimator(view)
    return sum(estimator.cost(step, first=1) for step in steps)


class _Estimator:
    def __init__(self, view: FleetView | None) -> None:
        self._view = view
        self._counts: dict[Callable[[FleetView], int], int] = {}

    def cost(self, step: Step, first: int) -> int:
        """`first` is the argument of the field above, which for `nodes` and `edges` is their connection."""
        if not step.children:
            return 1
        own_first = min(max(step.arguments.get("first", 1), 0), MAX_PAGE)
        costs_by_type = [sum([self.cost(child, own_first) for child in steps]) for steps in step.children.values()]
        return 1 + self._length(step, first) * max(costs_by_type)

    def _length(self, step: Step, first: int) -> int:
        if not isinstance(graphql.get_nullable_type(step.definition.type), graphql.GraphQLList):
            return 1
        if step.name == "_entities":
            return len(step.arguments["representations"])
        size = step.strawberry_field and step.strawberry_field.metadata.get(SIZE)
        if not isinstance(size, PageSize):
            return int(size or _DEFAULT_LIST_SIZE)
        if self._view is None or size.count_visible is None:
            return first
        return min(first, self._count(size.count_visible, self._view))

    def _count(self, count_visible: Callable[[FleetView], int], view: FleetView) -> int:
        if count_visible not in self._counts:
            try:
                self._counts[count_visible] = count_visible(view)
            except GatewayError:  # The list itself will fail in the same way, and that error is the useful one.
                self._counts[count_visible] = 0
        return self._counts[count_visible]

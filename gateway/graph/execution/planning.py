"""Turns an operation into a tree of steps, with fragments and directives resolved and arguments converted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from types import NoneType
from typing import Any

import graphql
import strawberry
from graphql.execution.collect_fields import FieldDetailsList, GroupedFieldSet, collect_fields, collect_subfields
from graphql.execution.values import get_argument_values, get_variable_values
from strawberry.types.arguments import convert_arguments
from strawberry.types.field import StrawberryField

from gateway.fleet.view import FleetView
from gateway.graph.execution.cost import estimate_cost
from gateway.graph.execution.documents import ParsedQuery, check_variables
from gateway.graph.execution.replies import RequestError
from gateway.graph.execution.steps import Step, key_bytes
from gateway.graph.execution.supported import strawberry_field_of
from gateway.graph.filter_warnings import Filter
from gateway.graph.limits import OperationLimits
from gateway.graph.types.fields import ATTRIBUTE, WAITS

# For each of these scalars, the Python type whose values need no conversion. An Int must also fit in 32 bits.
_PASSTHROUGH_TYPES = {"String": str, "ID": str, "DateTime": str, "Boolean": bool, "Int": int}
_FILTER = "GitOpsAppFilter"


@dataclass(frozen=True)
class Plan:
    schema: strawberry.Schema
    operation: graphql.OperationDefinitionNode
    steps: list[Step]
    cost: int
    filters: list[Filter]  # Every `where` argument of the operation.

    def result_shape(self) -> str:
        """Return a key that two subscriptions share if they render any event alike. Their filters do not count."""

        def describe(step: Step) -> object:
            inner = {
                name: [(describe(each), each.arguments) for each in steps] for name, steps in step.children.items()
            }
            return step.key, step.name, inner

        return repr(describe(self.steps[0]))

    def field_names(self) -> set[str]:
        """Return the names of the selected fields at every depth."""
        return {step.name for step in _every_step(self.steps)}

    def argument_values(self, field_name: str, *arguments: str) -> set[tuple[Any, ...]]:
        """Return each combination of values that the arguments have, wherever their field is selected."""
        steps = (step for step in _every_step(self.steps) if step.name == field_name)
        return {tuple(step.arguments[name] for name in arguments) for step in steps}


def _every_step(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for children in step.children.values():
            yield from _every_step(children)


def _constant(value: str) -> Callable[[Any], str]:
    return lambda parent: value


def _as_list(value: Any) -> list[Any]:
    """Read a value that stands where a list may. GraphQL lets a list of one be written as its item."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item is not None]


def _type_name(written: Any) -> str:
    return written.name.value if isinstance(written, graphql.NamedTypeNode) else _type_name(written.type)


def _has_variable(value: graphql.ValueNode) -> bool:
    if isinstance(value, graphql.ListValueNode):
        return any(map(_has_variable, value.values))
    if isinstance(value, graphql.ObjectValueNode):
        return any(_has_variable(each.value) for each in value.fields)
    return isinstance(value, graphql.VariableNode)


def _check_filter(where: Any, limits: OperationLimits) -> None:
    """Check the depth and the size of a filter, which may or may not have been coerced yet."""
    level = _as_list(where)
    terms = depth = 0
    while level:
        terms += len(level)
        depth += 1
        limits.check("max_filter_depth", depth, "the filter's nesting")
        limits.check("max_filter_terms", terms, "the number of filters in `where`")
        branches = [term.get(name) for term in level if isinstance(term, dict) for name in ("anyOf", "not")]
        level = [term for branch in branches for term in _as_list(branch)]


def _choose_fast_paths(step: Step) -> None:
    """Set the fields of a step by which the executor skips work that would change nothing."""
    declared = step.definition.type
    nullable = graphql.get_nullable_type(declared)
    if isinstance(nullable, graphql.GraphQLList):
        return
    passthrough: list[type] = [NoneType] if declared is nullable else []
    if step.named_type.name in _PASSTHROUGH_TYPES:
        passthrough.append(_PASSTHROUGH_TYPES[step.named_type.name])
    step.passthrough_types = frozenset(passthrough)
    if step.is_async or step.named_type.name == "JSON" or isinstance(step.named_type, graphql.GraphQLUnionType):
        return
    children = step.children.get(step.named_type.name, ())
    step.is_flat = all(child.is_flat for child in children)
    step.flat_key_bytes = key_bytes(children)


class _Planner:
    def __init__(
        self,
        schema: strawberry.Schema,
        document: ParsedQuery,
        operation: graphql.OperationDefinitionNode,
        variables: dict[str, Any],
        limits: OperationLimits,
    ) -> None:
        self._schema = schema
        self._core = schema._schema
        self._limits = limits
        self._fragments = document.fragments
        self._operation = operation
        definitions = operation.variable_definitions or ()
        check_variables(variables, limits, document)
        # Filters are checked before they are coerced, because coercing a huge one would itself take too long.
        for definition in definitions:
            if _type_name(definition.type) == _FILTER:
                _check_filter(variables.get(definition.variable.name.value), limits)
        coerced = get_variable_values(self._core, definitions, variables, max_errors=20)
        if isinstance(coerced, list):
            raise RequestError(*coerced)
        self._variables = coerced
        self.filters: list[Filter] = []
        self._constant_steps = document.constant_steps
        self._varying = 0  # how many of the steps so far cannot be kept for another request

    def root_steps(self) -> list[Step]:
        root = self._core.get_root_type(self._operation.operation)
        if root is None:
            raise graphql.GraphQLError(f"the schema has no {self._operation.operation.value}")
        collected = collect_fields(self._core, self._fragments, self._variables, root, self._operation)
        return self._steps(root, collected.grouped_field_set)

    def _steps(self, parent_type: graphql.GraphQLObjectType, fields: GroupedFieldSet) -> list[Step]:
        return [self._step(parent_type, key, details) for key, details in fields.items()]

    def _step(self, parent_type: graphql.GraphQLObjectType, key: str, details: FieldDetailsList) -> Step:
        node = details[0].node
        definition = self._core.get_field(parent_type, node.name.value)
        if definition is None:
            raise graphql.GraphQLError(f"{parent_type.name} has no field {node.name.value}", node)
        nodes = [detail.node for detail in details]
        named_type = graphql.get_named_type(definition.type)
        step = Step(key, node.name.value, nodes, parent_type, definition, named_type, strawberry_field_of(definition))

        step.arguments = get_argument_values(definition, node, self._variables)
        if "where" in step.arguments or any(_has_variable(argument.value) for argument in node.arguments or ()):
            self._varying += 1  # A filter is planned each time, since its warnings depend on the fleet.
        if where := step.arguments.get("where"):
            _check_filter(where, self._limits)
            type_name = graphql.get_named_type(definition.args["where"].type).name
            self.filters.append(Filter(where, type_name, step.name, key))
        if step.name == "_entities":
            self._limits.check("max_entities", len(step.arguments["representations"]), "the number of representations")
        if step.name == "__typename":
            step.read = _constant(parent_type.name)
        elif step.strawberry_field:
            self._apply_declaration(step, step.strawberry_field)

        if isinstance(named_type, graphql.GraphQLObjectType | graphql.GraphQLUnionType):
            for member in named_type.types if isinstance(named_type, graphql.GraphQLUnionType) else [named_type]:
                step.children[member.name] = self._child_steps(member, details)
            step.is_async |= any(child.is_async for children in step.children.values() for child in children)
        _choose_fast_paths(step)
        return step

    def _child_steps(self, type_: graphql.GraphQLObjectType, details: FieldDetailsList) -> list[Step]:
        """Plan a field's selection, or take it from an earlier request with the same text."""
        key = (type_.name, *[id(detail.node) for detail in details])
        if self._constant_steps and (known := self._constant_steps.get(key)):
            return known
        varying_before = self._varying
        collected = collect_subfields(self._core, self._fragments, self._variables, self._operation, type_, details)
        steps = self._steps(type_, collected.grouped_field_set)
        if self._constant_steps is not None and self._varying == varying_before:
            self._constant_steps[key] = steps
        return steps

    def _apply_declaration(self, step: Step, declared: StrawberryField) -> None:
        """Record how the field gets its value, and convert the arguments to those that its resolver takes."""
        if declared.base_resolver is None or ATTRIBUTE in declared.metadata:
            step.read = attrgetter(declared.metadata.get(ATTRIBUTE, declared.python_name))
        step.is_async = declared.is_async or WAITS in declared.metadata
        if step.arguments:
            scalars = self._schema.schema_converter.scalar_registry
            step.arguments = convert_arguments(step.arguments, declared.arguments, scalars, self._schema.config)


def make_plan(
    schema: strawberry.Schema,
    document: ParsedQuery,
    name: str | None,
    variables: dict[str, Any],
    limits: OperationLimits,
    view: FleetView | None = None,
) -> Plan:
    """Raise RequestError or LimitExceeded. Without the caller's `view`, every page is assumed to be full."""
    operation = document.operation(name)
    try:
        planner = _Planner(schema, document, operation, variables, limits)
        steps = planner.root_steps()
    except graphql.GraphQLError as error:
        raise RequestError(error) from None
    cost = estimate_cost(steps)
    # Counting what the caller sees takes time, so it is done only where it can change the outcome.
    # A subscription is not estimated that way, because the fleet may grow while it is open.
    if cost > limits.max_cost and operation.operation is not graphql.OperationType.SUBSCRIPTION:
        cost = estimate_cost(steps, view)
    limits.check("max_cost", cost, f"the estimated cost, {cost:,} fields,")
    return Plan(schema, operation, steps, cost, planner.filters)

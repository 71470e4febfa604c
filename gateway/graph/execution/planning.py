"""An operation as a tree of steps: fragments and directives resolved, arguments converted, cost estimated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from types import NoneType
from typing import Any

import graphql
import strawberry
from graphql.execution.collect_fields import FieldDetailsList, GroupedFieldSet, collect_fields, collect_subfields
from graphql.execution.values import get_argument_values, get_variable_values
from strawberry.types.arguments import convert_arguments
from strawberry.types.field import StrawberryField

from gateway.fleet.paging import MAX_PAGE
from gateway.graph.execution.documents import ParsedQuery, check_variables
from gateway.graph.execution.replies import RequestError
from gateway.graph.limits import OperationLimits
from gateway.graph.types.fields import ATTRIBUTE, PAGE, SIZE, WAITS

_USUAL_LIST_SIZE = 3
_READY = {"String": str, "ID": str, "DateTime": str, "Boolean": bool}
_FILTER = "GitOpsAppFilter"


@dataclass(slots=True)
class Step:
    """One response key of one object type."""

    key: str
    name: str
    nodes: list[graphql.FieldNode]
    parent_type: graphql.GraphQLObjectType
    definition: graphql.GraphQLField
    strawberry_field: StrawberryField | None  # None for introspection
    read: Callable[[Any], Any] | None = None  # when the value needs no resolver
    passthrough_types: frozenset[type] = frozenset()  # for a leaf: the Python types that are served as they are
    arguments: dict[str, Any] = field(default_factory=dict)
    children: dict[str, list["Step"]] = field(default_factory=dict)  # by the name of each possible type
    attributes_only: bool = False  # nothing but attributes from here down, and no list
    is_async: bool = False  # it, or a step below it, may wait for a source
    cost: int = 1


@dataclass(frozen=True)
class Plan:
    schema: strawberry.Schema
    operation: graphql.OperationDefinitionNode
    steps: list[Step]
    cost: int

    def result_shape(self) -> str:
        """Equal for two subscriptions that make the same reply of any one event, whatever their filters."""

        def describe(step: Step) -> object:
            inner = {
                name: [(describe(each), each.arguments) for each in steps] for name, steps in step.children.items()
            }
            return step.key, step.name, inner

        return repr(describe(self.steps[0]))

    def field_names(self) -> set[str]:
        def walk(steps: list[Step]) -> Iterator[str]:
            for step in steps:
                yield step.name
                for children in step.children.values():
                    yield from walk(children)

        return set(walk(self.steps))


def _constant(value: str) -> Callable[[Any], str]:
    return lambda parent: value


def _check_filter(where: Any, limits: OperationLimits) -> None:
    """Takes a filter before or after coercion, where a list of one may be written as its item."""
    level, terms, depth = [where], 0, 0
    while level := [
        item for each in level for item in (each if isinstance(each, list) else [each]) if item is not None
    ]:
        terms, depth = terms + len(level), depth + 1
        limits.check("max_filter_depth", depth, "the filter's nesting")
        limits.check("max_filter_terms", terms, "the number of filters in `where`")
        level = [item.get(branch) for item in level if isinstance(item, dict) for branch in ("anyOf", "not")]


class _Planner:
    def __init__(
        self,
        schema: strawberry.Schema,
        document: ParsedQuery,
        operation: graphql.OperationDefinitionNode,
        variables: dict[str, Any],
        limits: OperationLimits,
    ) -> None:
        self._schema, self._core, self._limits = schema, schema._schema, limits
        self._fragments, self._operation = document.fragments, operation
        definitions = operation.variable_definitions or ()
        check_variables(variables, limits, document)
        for definition in definitions:  # coercing a huge filter would itself take too long
            if _FILTER in graphql.print_ast(definition.type):
                _check_filter(variables.get(definition.variable.name.value), limits)
        coerced = get_variable_values(self._core, definitions, variables, max_errors=20)
        if isinstance(coerced, list):
            raise RequestError(*coerced)
        self._variables = coerced

    def root_steps(self) -> list[Step]:
        root = self._core.get_root_type(self._operation.operation)
        if root is None:
            raise graphql.GraphQLError(f"the schema has no {self._operation.operation.value}")
        collected = collect_fields(self._core, self._fragments, self._variables, root, self._operation)
        return self._steps(root, collected.grouped_field_set, 1)

    def _steps(self, parent_type: graphql.GraphQLObjectType, fields: GroupedFieldSet, page: int) -> list[Step]:
        return [self._step(parent_type, key, details, page) for key, details in fields.items()]

    def _step(self, parent_type: graphql.GraphQLObjectType, key: str, details: FieldDetailsList, page: int) -> Step:
        node = details[0].node
        definition = self._core.get_field(parent_type, node.name.value)
        if definition is None:
            raise graphql.GraphQLError(f"{parent_type.name} has no field {node.name.value}", node)
        own: StrawberryField | None = definition.extensions.get("strawberry-definition")
        step = Step(key, node.name.value, [detail.node for detail in details], parent_type, definition, own)
        given = step.arguments = get_argument_values(definition, node, self._variables)
        if "where" in given:
            _check_filter(given["where"], self._limits)
        if step.name == "__typename":
            step.read = _constant(parent_type.name)
        elif own:
            self._bind(step, own)

        named = graphql.get_named_type(definition.type)
        if named.name in _READY and graphql.get_nullable_type(definition.type) is named:
            step.passthrough_types = frozenset([_READY[named.name], *([NoneType] if definition.type is named else ())])
        if isinstance(named, graphql.GraphQLObjectType | graphql.GraphQLUnionType):
            for concrete in named.types if isinstance(named, graphql.GraphQLUnionType) else [named]:
                inner = collect_subfields(
                    self._core, self._fragments, self._variables, self._operation, concrete, details
                )
                first = min(max(given.get("first", 1), 0), MAX_PAGE)
                step.children[concrete.name] = self._steps(concrete, inner.grouped_field_set, first)
            step.is_async |= any(child.is_async for children in step.children.values() for child in children)
            each = max(sum(child.cost for child in children) for children in step.children.values())
            step.cost += self._size(step, given, page) * each
        if step.read and graphql.get_nullable_type(definition.type) is named:
            inner_steps = step.children.get(named.name)
            is_served_leaf = bool(step.passthrough_types) or isinstance(named, graphql.GraphQLEnumType)
            step.attributes_only = (
                all(child.attributes_only for child in inner_steps) if inner_steps else is_served_leaf
            )
        return step

    def _bind(self, step: Step, own: StrawberryField) -> None:
        if own.base_resolver is None or ATTRIBUTE in own.metadata:
            step.read = attrgetter(own.metadata.get(ATTRIBUTE, own.python_name))
        step.is_async = own.is_async or WAITS in own.metadata
        if step.arguments:
            scalars = self._schema.schema_converter.scalar_registry
            step.arguments = convert_arguments(step.arguments, own.arguments, scalars, self._schema.config)

    def _size(self, step: Step, given: dict[str, Any], page: int) -> int:
        if not graphql.is_list_type(graphql.get_nullable_type(step.definition.type)):
            return 1
        if step.name == "_entities":
            self._limits.check("max_entities", len(given["representations"]), "the number of representations")
            return len(given["representations"])
        size = step.strawberry_field and step.strawberry_field.metadata.get(SIZE)
        return page if size == PAGE else int(size or _USUAL_LIST_SIZE)


def make_plan(
    schema: strawberry.Schema,
    document: ParsedQuery,
    name: str | None,
    variables: dict[str, Any],
    limits: OperationLimits,
) -> Plan:
    operation = document.operation(name)
    try:
        steps = _Planner(schema, document, operation, variables, limits).root_steps()
    except graphql.GraphQLError as error:
        raise RequestError(error) from None
    cost = sum(step.cost for step in steps)
    limits.check("max_cost", cost, f"the estimated cost, {cost:,} fields,")
    return Plan(schema, operation, steps, cost)

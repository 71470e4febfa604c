"""Parsing and validation, cached, with the limits that must hold before either gets expensive."""

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import graphql
from cachetools import LRUCache
from graphql.execution.collect_fields import FragmentDetails

from gateway.errors import LimitExceeded
from gateway.graph.execution.replies import RequestError
from gateway.graph.limits import OperationLimits

_CACHED_CHARACTERS = 250_000  # a syntax tree takes about 200 bytes a character
_MAX_VARIABLE_DEPTH = 40
_MAX_NAME_CHARACTERS = 1_000  # looking for a name like an unknown one takes time by its length
_MAX_KEY_FIELDS = 8  # a representation up to this size counts as one value, as it is not coerced
_NEWLINE = re.compile(r"\r\n|[\n\r]")


class _Source(graphql.Source):
    """graphql-core scans the text anew for each place that an error names."""

    @cached_property
    def _line_breaks(self) -> list[int]:
        return [match.end() - 1 for match in _NEWLINE.finditer(self.body)]

    def get_location(self, position: int) -> graphql.SourceLocation:
        before = bisect_left(self._line_breaks, position)
        return graphql.SourceLocation(before + 1, position - (self._line_breaks[before - 1] if before else -1))


@dataclass
class InputCounts:
    """What arguments hold. Each is coerced once for every place where its field ends up."""

    values: int = 0
    objects: int = 0
    variable_uses: Counter[str] = field(default_factory=Counter)

    def add(self, values: int, objects: int, limits: OperationLimits) -> None:
        self.values += values
        self.objects += objects
        limits.check("max_variable_values", self.values, "the number of values in variables and arguments")
        limits.check("max_input_objects", self.objects, "the number of objects in variables and arguments")


@dataclass(frozen=True)
class ParsedQuery:
    tree: graphql.DocumentNode
    fragments: dict[str, FragmentDetails]
    characters: int
    inputs: InputCounts

    def operation(self, name: str | None) -> graphql.OperationDefinitionNode:
        if found := graphql.get_operation_ast(self.tree, name):
            return found
        problem = "the document has no such operation" if name else "needed to choose among the document's operations"
        raise RequestError(graphql.GraphQLError(f"operationName: {problem}"))


class _SelectionCounter:
    """Measures selections with fragments written out, stopping at the first limit, so doubling costs nothing."""

    def __init__(self, fragments: dict[str, FragmentDetails], limits: OperationLimits) -> None:
        self._fragments, self._limits = fragments, limits
        self._selections = self._aliases = self._merges = 0
        self._repeats: Counter[tuple[str, ...]] = Counter()
        self._defaults: dict[str, graphql.ValueNode | None] = {}
        self.spread: set[str] = set()
        self.inputs = InputCounts()

    def add_operation(self, node: graphql.OperationDefinitionNode, position: int) -> None:
        self._selections += 2  # about what validating one costs
        self._defaults = {each.variable.name.value: each.default_value for each in node.variable_definitions or ()}
        self.add(node.selection_set, (str(position),), ())

    def _merge(self, place: tuple[str, ...]) -> None:
        """Validation compares, in pairs, all that share a place."""
        self._merges += self._repeats[place]
        self._repeats[place] += 1
        self._limits.check("max_field_merges", self._merges, "the number of pairs of selections that share a place")

    def _add_arguments(self, node: graphql.FieldNode) -> None:
        level: list[graphql.ValueNode | None] = [argument.value for argument in node.arguments or ()]
        while level:
            below: list[graphql.ValueNode | None] = []
            objects = 0
            for value in level:
                if isinstance(value, graphql.VariableNode):
                    self.inputs.variable_uses[value.name.value] += 1
                    value = self._defaults.get(value.name.value)
                if isinstance(value, graphql.ListValueNode):
                    below += value.values
                elif isinstance(value, graphql.ObjectValueNode):
                    below += (each.value for each in value.fields)
                    objects += 1
                if len(below) > self._limits.max_variable_values:
                    break
            self.inputs.add(len(below), objects, self._limits)
            level = below

    def add(self, selections: graphql.SelectionSetNode | None, path: tuple[str, ...], within: tuple[str, ...]) -> None:
        check = self._limits.check
        for node in selections.selections if selections else ():
            self._selections += 1
            check("max_selections", self._selections, "the number of selections, with fragments written out,")
            if isinstance(node, graphql.FieldNode):
                here = (*path, (node.alias or node.name).value)
                self._aliases += node.alias is not None
                check("max_aliases", self._aliases, "the number of aliases")
                check("max_depth", len(here) - 1, "the query's depth")
                self._merge(here)
                self._add_arguments(node)
                self.add(node.selection_set, here, within)
            elif isinstance(node, graphql.InlineFragmentNode):
                check("max_depth", len(within) + 1, "the nesting of fragments")
                self.add(node.selection_set, path, (*within, ""))
            elif isinstance(node, graphql.FragmentSpreadNode):
                name = node.name.value
                self._merge((*path, "..."))
                if name in self._fragments and name not in within:  # validation reports the rest
                    self.spread.add(name)
                    check("max_depth", len(within) + 1, "the nesting of fragments")
                    self.add(self._fragments[name].definition.selection_set, path, (*within, name))


def _is_representation(value: Any) -> bool:
    return type(value) is dict and "__typename" in value and len(value) <= _MAX_KEY_FIELDS


def _count_values(level: list[Any], uses: int, total: InputCounts, limits: OperationLimits) -> None:
    for _ in range(_MAX_VARIABLE_DEPTH):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        coerced = [value for value in containers if not _is_representation(value)]
        total.add(uses * sum(map(len, coerced)), uses * sum(type(value) is dict for value in coerced), limits)
        if any(len(name) > _MAX_NAME_CHARACTERS for value in coerced if type(value) is dict for name in value):
            raise LimitExceeded(f"a key in the variables is over the limit of {_MAX_NAME_CHARACTERS:,} characters")
        level = [item for value in containers for item in (value.values() if type(value) is dict else value)]
    raise LimitExceeded(f"the variables' nesting is over the limit of {_MAX_VARIABLE_DEPTH} levels")


def check_variables(variables: dict[str, Any], limits: OperationLimits, document: ParsedQuery) -> None:
    """The document's own arguments count too, and a variable counts once for each use."""
    written = document.inputs
    total = InputCounts(written.values, written.objects)
    total.add(len(variables), 0, limits)
    _count_values(list(variables.values()), 1, total, limits)
    for name, uses in written.variable_uses.items():
        if uses > 1:
            _count_values([variables.get(name)], uses - 1, total, limits)


class Documents:
    def __init__(self, schema: graphql.GraphQLSchema, limits: OperationLimits) -> None:
        self._schema, self._limits = schema, limits
        self._valid: LRUCache[str, ParsedQuery] = LRUCache(_CACHED_CHARACTERS, lambda document: document.characters)

    def get(self, text: str) -> ParsedQuery:
        document = self._valid.get(text)
        if document is None:
            document = self._parse(text)
            if errors := graphql.validate(self._schema, document.tree, max_errors=20, allow_empty_selection_sets=False):
                raise RequestError(*errors)
            if document.characters <= _CACHED_CHARACTERS:
                self._valid[text] = document
        return document

    def _parse(self, text: str) -> ParsedQuery:
        limits = self._limits
        limits.check("max_document_characters", len(text), "the document's length (pass long text as a variable)")
        try:
            tree = graphql.parse(_Source(text), max_tokens=limits.max_tokens, allow_empty_selection_sets=False)
        except graphql.GraphQLError as error:
            if "tokens. Parsing aborted" in error.message:
                raise limits.limit_error("max_tokens", "the number of tokens") from None
            if "too deeply" in error.message:
                raise limits.limit_error("max_depth", "the document's nesting") from None
            raise RequestError(error) from None
        defined = [node for node in tree.definitions if isinstance(node, graphql.FragmentDefinitionNode)]
        fragments = {node.name.value: FragmentDetails(node) for node in defined}
        tally = _SelectionCounter(fragments, limits)
        for position, node in enumerate(tree.definitions):
            if isinstance(node, graphql.OperationDefinitionNode):
                tally.add_operation(node, position)
        for position, node in enumerate(defined):
            # Validation walks the unused and the twice-defined too, before it refuses them.
            if node.name.value not in tally.spread or fragments[node.name.value].definition is not node:
                tally.add(node.selection_set, (f"fragment {position}",), ())
        return ParsedQuery(tree, fragments, len(text), tally.inputs)

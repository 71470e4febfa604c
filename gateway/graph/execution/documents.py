"""Parses and validates queries, and caches the valid ones. Size limits are checked first, as both steps can be slow."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import graphql
from cachetools import LRUCache
from graphql.execution.collect_fields import FragmentDetails

from gateway.errors import LimitExceeded
from gateway.graph.execution.replies import RequestError
from gateway.graph.execution.rules import rules_for
from gateway.graph.execution.steps import Step
from gateway.graph.limits import OperationLimits

_CACHED_CHARACTERS = 250_000  # A syntax tree takes about 200 bytes for each character.
_REMEMBERED_TEXTS = 4_096
_CHARACTERS_PER_STEP = 3  # A planned step takes as much memory as this many characters do.
_MAX_VALIDATION_ERRORS = 20
_MAX_VARIABLE_DEPTH = 40
_MAX_NAME_CHARACTERS = 1_000  # graphql-core suggests names like an unknown one, which is slow if it is long.
_MAX_KEY_FIELDS = 8  # An entity representation with at most this many fields is not coerced, so it counts as one value.
_NEWLINE = re.compile(r"\r\n|[\n\r]")


class _Source(graphql.Source):
    """Finds an error's line from an index of line breaks. graphql-core would scan the whole text for each error."""

    @cached_property
    def _line_breaks(self) -> list[int]:
        return [match.end() - 1 for match in _NEWLINE.finditer(self.body)]

    def get_location(self, position: int) -> graphql.SourceLocation:
        lines_before = bisect_left(self._line_breaks, position)
        previous_break = self._line_breaks[lines_before - 1] if lines_before else -1
        return graphql.SourceLocation(lines_before + 1, position - previous_break)


@dataclass
class InputCounts:
    """Counts what arguments hold. An argument in a fragment is coerced, and so counted, once for each spread."""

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
    # The planner keeps here the selections that no variable changes. None where it must not.
    constant_steps: dict[Hashable, list[Step]] | None

    def operation(self, name: str | None) -> graphql.OperationDefinitionNode:
        if found := graphql.get_operation_ast(self.tree, name):
            return found
        message = "the document has no such operation" if name else "needed to choose among the document's operations"
        raise RequestError(graphql.GraphQLError(f"operationName: {message}"))


class _SelectionCounter:
    """Measures a document as if its fragments were written out.

    It raises at the first limit that is passed, so fragments that multiply each other are never expanded in full.
    """

    def __init__(self, fragments: dict[str, FragmentDetails], limits: OperationLimits) -> None:
        self._fragments = fragments
        self._limits = limits
        self.selections = self._aliases = self._merges = 0
        self._repeats: Counter[tuple[str, ...]] = Counter()
        self._defaults: dict[str, graphql.ValueNode | None] = {}
        self.spread_fragments: set[str] = set()
        self.inputs = InputCounts()

    def add_operation(self, node: graphql.OperationDefinitionNode, position: int) -> None:
        self.selections += 2  # Validating an operation costs about as much as two selections.
        self._defaults = {each.variable.name.value: each.default_value for each in node.variable_definitions or ()}
        self.add(node.selection_set, (str(position),), ())

    def _count_merges(self, place: tuple[str, ...]) -> None:
        """Count the pairs that one more selection makes at this place in the reply. Validation compares each pair."""
        self._merges += self._repeats[place]
        self._repeats[place] += 1
        self._limits.check("max_field_merges", self._merges, "the number of pairs of selections that share a place")

    def _add_arguments(self, node: graphql.FieldNode) -> None:
        """Count the values in a field's arguments, level by level. A variable counts here as its default value."""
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
        """Count the selections at `path` in the reply. `within` names the enclosing fragments ("" if inline)."""
        check = self._limits.check
        for node in selections.selections if selections else ():
            self.selections += 1
            check("max_selections", self.selections, "the number of selections, with fragments written out,")
            if isinstance(node, graphql.FieldNode):
                self._add_field(node, path, within)
            elif isinstance(node, graphql.InlineFragmentNode):
                check("max_depth", len(within) + 1, "the nesting of fragments")
                self.add(node.selection_set, path, (*within, ""))
            elif isinstance(node, graphql.FragmentSpreadNode):
                self._add_spread(node.name.value, path, within)

    def _add_field(self, node: graphql.FieldNode, path: tuple[str, ...], within: tuple[str, ...]) -> None:
        place = (*path, (node.alias or node.name).value)
        if node.alias:
            self._aliases += 1
        self._limits.check("max_aliases", self._aliases, "the number of aliases")
        self._limits.check("max_depth", len(place) - 1, "the query's depth")
        self._count_merges(place)
        self._add_arguments(node)
        self.add(node.selection_set, place, within)

    def _add_spread(self, name: str, path: tuple[str, ...], within: tuple[str, ...]) -> None:
        self._count_merges((*path, "..."))
        if name not in self._fragments or name in within:
            return  # Validation reports an unknown fragment or a cycle.
        self.spread_fragments.add(name)
        self._limits.check("max_depth", len(within) + 1, "the nesting of fragments")
        self.add(self._fragments[name].definition.selection_set, path, (*within, name))


def _is_representation(value: Any) -> bool:
    return type(value) is dict and "__typename" in value and len(value) <= _MAX_KEY_FIELDS


def _count_values(level: list[Any], uses: int, total: InputCounts, limits: OperationLimits) -> None:
    """Add all that is nested in `level` to `total`, `uses` times over."""
    for _ in range(_MAX_VARIABLE_DEPTH):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        coerced = [value for value in containers if not _is_representation(value)]
        objects = [value for value in coerced if type(value) is dict]
        total.add(uses * sum(map(len, coerced)), uses * len(objects), limits)
        if any(len(name) > _MAX_NAME_CHARACTERS for value in objects for name in value):
            raise LimitExceeded(f"a key in the variables is over the limit of {_MAX_NAME_CHARACTERS:,} characters")
        level = [item for value in containers for item in (value.values() if type(value) is dict else value)]
    raise LimitExceeded(f"the variables' nesting is over the limit of {_MAX_VARIABLE_DEPTH} levels")


def check_variables(variables: dict[str, Any], limits: OperationLimits, document: ParsedQuery) -> None:
    """Check the size of the variables plus that of the document's arguments. A variable counts once for each use."""
    written = document.inputs
    total = InputCounts(written.values, written.objects)
    total.add(len(variables), 0, limits)
    _count_values(list(variables.values()), 1, total, limits)
    for name, uses in written.variable_uses.items():
        if uses > 1:
            _count_values([variables.get(name)], uses - 1, total, limits)


class Documents:
    """A cache from a query's text to its validated syntax tree.

    A text is kept only once it has come twice. Those that never recur would fill 50 MB, and evict those that do.
    """

    def __init__(self, schema: graphql.GraphQLSchema, limits: OperationLimits) -> None:
        self._schema = schema
        self._limits = limits
        self._valid: LRUCache[str, ParsedQuery] = LRUCache(_CACHED_CHARACTERS, lambda document: document.characters)
        self._seen: LRUCache[int, None] = LRUCache(_REMEMBERED_TEXTS)  # by the text's hash

    def get(self, text: str) -> ParsedQuery:
        document = self._valid.get(text)
        if document is None:
            document = self._parse(text)
            self._validate(document.tree, text)
            if hash(text) in self._seen and document.characters <= _CACHED_CHARACTERS:
                self._valid[text] = document
            self._seen[hash(text)] = None
        return document

    def _validate(self, tree: graphql.DocumentNode, text: str) -> None:
        errors = graphql.validate(
            self._schema, tree, rules_for(text), max_errors=_MAX_VALIDATION_ERRORS, allow_empty_selection_sets=False
        )
        if errors:
            raise RequestError(*errors)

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
        counter = _SelectionCounter(fragments, limits)
        for position, node in enumerate(tree.definitions):
            if isinstance(node, graphql.OperationDefinitionNode):
                counter.add_operation(node, position)
        for position, node in enumerate(defined):
            # Validation also walks unused and duplicate fragments before it refuses them, so they count too.
            if node.name.value not in counter.spread_fragments or fragments[node.name.value].definition is not node:
                counter.add(node.selection_set, (f"fragment {position}",), ())
        # A directive can make any selection depend on a variable, and fragments can multiply the steps.
        keeps_steps = "@" not in text and counter.selections * _CHARACTERS_PER_STEP <= len(text)
        return ParsedQuery(tree, fragments, len(text), counter.inputs, {} if keeps_steps else None)

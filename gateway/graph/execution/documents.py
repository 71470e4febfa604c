"""Parsing and validation, cached, with the limits that must hold before either gets expensive."""

from dataclasses import dataclass
from typing import Any

import graphql
from cachetools import LRUCache
from graphql.execution.collect_fields import FragmentDetails

from gateway.graph.execution.replies import RequestError
from gateway.graph.limits import OperationLimits
from gateway.model.errors import LimitExceeded

_CACHED_CHARACTERS = 500_000  # a syntax tree takes about 200 bytes a character
_MAX_VARIABLE_DEPTH = 40
_MAX_REPEATS = 50  # of one response key in one place: validation compares them all in pairs


@dataclass(frozen=True)
class Document:
    tree: graphql.DocumentNode
    fragments: dict[str, FragmentDetails]
    characters: int

    def operation(self, name: str | None) -> graphql.OperationDefinitionNode:
        if found := graphql.get_operation_ast(self.tree, name):
            return found
        problem = "the document has no such operation" if name else "needed to choose among the document's operations"
        raise RequestError(graphql.GraphQLError(f"operationName: {problem}"))


class _Tally:
    """Measures selections with fragments written out, stopping at the first limit, so doubling costs nothing."""

    def __init__(self, fragments: dict[str, FragmentDetails], limits: OperationLimits) -> None:
        self._fragments, self._limits = fragments, limits
        self._selections = self._aliases = 0
        self._repeats: dict[tuple[str, ...], int] = {}
        self.spread: set[str] = set()

    def add(self, selections: graphql.SelectionSetNode | None, path: tuple[str, ...], within: tuple[str, ...]) -> None:
        check = self._limits.check
        for node in selections.selections if selections else ():
            self._selections += 1
            check("max_selections", self._selections, "the number of selections, with fragments written out,")
            if isinstance(node, graphql.FieldNode):
                here = (*path, (node.alias or node.name).value)
                self._aliases += node.alias is not None
                self._repeats[here] = self._repeats.get(here, 0) + 1
                check("max_aliases", self._aliases, "the number of aliases")
                check("max_depth", len(here) - 1, "the query's depth")
                if self._repeats[here] > _MAX_REPEATS:
                    raise LimitExceeded(f"one field is selected in one place over the limit of {_MAX_REPEATS} times")
                self.add(node.selection_set, here, within)
            elif isinstance(node, graphql.InlineFragmentNode):
                check("max_depth", len(within) + 1, "the nesting of fragments")
                self.add(node.selection_set, path, (*within, ""))
            elif isinstance(node, graphql.FragmentSpreadNode):
                name = node.name.value
                if name in self._fragments and name not in within:  # validation reports the rest
                    self.spread.add(name)
                    check("max_depth", len(within) + 1, "the nesting of fragments")
                    self.add(self._fragments[name].definition.selection_set, path, (*within, name))


def check_variables(variables: dict[str, Any], limits: OperationLimits) -> None:
    level: list[Any] = [variables]
    count = 0
    for _ in range(_MAX_VARIABLE_DEPTH):
        containers = [value for value in level if type(value) in (dict, list)]
        count += sum(map(len, containers))
        limits.check("max_variable_values", count, "the number of values in the variables")
        level = [item for value in containers for item in (value.values() if type(value) is dict else value)]
        if not level:
            return
    raise LimitExceeded(f"the variables' nesting is over the limit of {_MAX_VARIABLE_DEPTH} levels")


class Documents:
    def __init__(self, schema: graphql.GraphQLSchema, limits: OperationLimits) -> None:
        self._schema, self._limits = schema, limits
        self._valid: LRUCache[str, Document] = LRUCache(_CACHED_CHARACTERS, lambda document: document.characters)

    def get(self, text: str) -> Document:
        document = self._valid.get(text)
        if document is None:
            document = self._parse(text)
            if errors := graphql.validate(self._schema, document.tree, max_errors=20, allow_empty_selection_sets=False):
                raise RequestError(*errors)
            if document.characters <= _CACHED_CHARACTERS:
                self._valid[text] = document
        return document

    def _parse(self, text: str) -> Document:
        limits = self._limits
        limits.check("max_document_characters", len(text), "the document's length (pass long text as a variable)")
        try:
            tree = graphql.parse(text, max_tokens=limits.max_tokens, allow_empty_selection_sets=False)
        except graphql.GraphQLError as error:
            if "tokens. Parsing aborted" in error.message:
                raise limits.refusal("max_tokens", "the number of tokens") from None
            if "too deeply" in error.message:
                raise limits.refusal("max_depth", "the document's nesting") from None
            raise RequestError(error) from None
        defined = [node for node in tree.definitions if isinstance(node, graphql.FragmentDefinitionNode)]
        fragments = {node.name.value: FragmentDetails(node) for node in defined}
        tally = _Tally(fragments, limits)
        for position, node in enumerate(tree.definitions):
            if isinstance(node, graphql.OperationDefinitionNode):
                tally.add(node.selection_set, (str(position),), ())
        for position, node in enumerate(defined):
            # Validation walks the unused and the twice-defined too, before it refuses them.
            if node.name.value not in tally.spread or fragments[node.name.value].definition is not node:
                tally.add(node.selection_set, (f"fragment {position}",), ())
        return Document(tree, fragments, len(text))

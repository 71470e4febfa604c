"""Validates a document with only those of the specification's rules that its text can break.

Validation is most of the cost of a small query, and takes time for each rule and each node.
"""

from functools import cache
from typing import Any

import graphql
from graphql import validation
from graphql.language.ast import QUERY_DOCUMENT_KEYS
from graphql.validation import ASTValidationRule

_MAX_ERRORS = 20

# Each group of rules can find nothing in a text that lacks its marker.
_RULES_BY_MARKER: dict[str, set[type[ASTValidationRule]]] = {
    "$": {
        validation.NoUndefinedVariablesRule,
        validation.NoUnusedVariablesRule,
        validation.UniqueVariableNamesRule,
        validation.VariablesAreInputTypesRule,
        validation.VariablesInAllowedPositionRule,
    },
    "@": {
        validation.DeferStreamDirectiveLabel,
        validation.DeferStreamDirectiveOnRootField,
        validation.DeferStreamDirectiveOnValidOperationsRule,
        validation.KnownDirectivesRule,
        validation.StreamDirectiveOnListField,
        validation.UniqueDirectivesPerLocationRule,
    },
    "...": {validation.KnownFragmentNamesRule, validation.NoFragmentCyclesRule, validation.PossibleFragmentSpreadsRule},
    "fragment": {validation.NoUnusedFragmentsRule, validation.UniqueFragmentNamesRule},
    "subscription": {validation.SingleFieldSubscriptionsRule},
    "__": {validation.MaxIntrospectionDepthRule},
}
# No rule looks at a name or a description on its own, and names are half of a document's nodes.
_CHILD_KEYS = {
    kind: tuple(key for key in keys if key not in ("name", "alias", "description"))
    for kind, keys in QUERY_DOCUMENT_KEYS.items()
}


class _RuleSet:
    """The rules for texts with certain markers. It remembers which of them have a method for each kind of node."""

    def __init__(self, absent_markers: tuple[str, ...]) -> None:
        needless = {rule for marker in absent_markers for rule in _RULES_BY_MARKER[marker]}
        self.rules = [rule for rule in graphql.specified_rules if rule not in needless]
        self.methods = cache(self._methods)

    def _methods(self, action: str, kind: str) -> list[tuple[type[ASTValidationRule], str]]:
        names = {rule: f"{action}_{kind}" if hasattr(rule, f"{action}_{kind}") else action for rule in self.rules}
        return [(rule, name) for rule, name in names.items() if hasattr(rule, name)]


_rule_set = cache(_RuleSet)


def _raise(error: graphql.GraphQLError) -> None:
    raise error


class _FirstErrorVisitor(graphql.Visitor):
    """Applies graphql-core's rules, and raises the first error.

    It stands in for ParallelVisitor, which for each document asks every rule about every kind of node.
    """

    def __init__(self, schema: graphql.GraphQLSchema, tree: graphql.DocumentNode, rule_set: _RuleSet) -> None:
        super().__init__()
        self._rule_set = rule_set
        self._type_info = graphql.TypeInfo(schema)
        context = graphql.ValidationContext(schema, tree, self._type_info, _raise, allow_empty_selection_sets=False)
        self._active = {rule: rule(context) for rule in rule_set.rules}
        self._skipping: dict[int, dict[type[ASTValidationRule], ASTValidationRule]] = {}  # by the skipped node's id

    def enter(self, node: graphql.Node, *place: Any) -> None:
        self._type_info.enter(node)
        for rule, method in self._rule_set.methods("enter", node.kind):
            if rule in self._active and getattr(self._active[rule], method)(node, *place) is graphql.SKIP:
                self._skipping.setdefault(id(node), {})[rule] = self._active.pop(rule)

    def leave(self, node: graphql.Node, *place: Any) -> None:
        for rule, method in self._rule_set.methods("leave", node.kind):
            if rule in self._active:
                getattr(self._active[rule], method)(node, *place)
        if id(node) in self._skipping:
            self._active |= self._skipping.pop(id(node))
        self._type_info.leave(node)


def _passes_quickly(schema: graphql.GraphQLSchema, tree: graphql.DocumentNode, rule_set: _RuleSet) -> bool:
    """Tell whether a quick pass shows the document to be valid. It leaves fragments to graphql-core."""
    if any(isinstance(definition, graphql.FragmentDefinitionNode) for definition in tree.definitions):
        return False  # This pass has no limit on how deeply they nest.
    try:
        graphql.visit(tree, _FirstErrorVisitor(schema, tree, rule_set), _CHILD_KEYS)
    except (graphql.GraphQLError, RecursionError):
        return False
    return True


def validate(schema: graphql.GraphQLSchema, tree: graphql.DocumentNode, text: str) -> list[graphql.GraphQLError]:
    """Return the document's errors, as graphql-core lists them."""
    rule_set = _rule_set(tuple(marker for marker in _RULES_BY_MARKER if marker not in text))
    if _passes_quickly(schema, tree, rule_set):
        return []
    return graphql.validate(schema, tree, rule_set.rules, max_errors=_MAX_ERRORS, allow_empty_selection_sets=False)

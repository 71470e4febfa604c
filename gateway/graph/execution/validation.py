"""Validates a document with only those of the specification's rules that its text can break.

Validation is most of the cost of a small query, and takes time for each rule and each node.
"""

import graphql
from graphql import validation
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


def validate(schema: graphql.GraphQLSchema, tree: graphql.DocumentNode, text: str) -> list[graphql.GraphQLError]:
    needless = {rule for marker, rules in _RULES_BY_MARKER.items() if marker not in text for rule in rules}
    rules = [rule for rule in graphql.specified_rules if rule not in needless]
    return graphql.validate(schema, tree, rules, max_errors=_MAX_ERRORS, allow_empty_selection_sets=False)

"""Chooses the validation rules that a text can break. Each rule walks the document, which a small query feels."""

import graphql
from graphql import validation
from graphql.validation import ASTValidationRule

# Each group can find nothing in a text that lacks its marker.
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


def rules_for(text: str) -> list[type[ASTValidationRule]]:
    needless = {rule for marker, rules in _RULES_BY_MARKER.items() if marker not in text for rule in rules}
    return [rule for rule in graphql.specified_rules if rule not in needless]

"""Leaving out the rules that a text cannot break changes no error."""

import random
import re

import graphql

from gateway.graph.execution.rules import rules_for
from gateway.graph.schema import schema

VALID = [
    'query A { gitOpsApp(name: "a") { name history { revision } } }',
    "query A($n: String, $f: Int = 1) { gitOpsApp(name: $n) { name } gitOpsApps(first: $f) { totalCount } }",
    "{ gitOpsApps { nodes { ...F ... on GitOpsApp { sync } } } } fragment F on GitOpsApp { name parent { name } }",
    "{ gitOpsApps { totalCount @skip(if: true) nodes @include(if: false) { name } } }",
    "subscription { gitOpsAppChanged { type } }",
    '{ gitOpsApps(first: 1, where: {anyOf: [{name: ["a"]}], automated: true}) { nodes { contains(commit: "a") } } }',
    'query A { gitOpsApps(orderBy: {field: NAME}) { totalCount } } query B { gitOpsApp(id: "a") { name } }',
    "{ __schema { types { fields { type { fields { name } } } } } }",
]
PIECES = [
    *(
        "$n",
        "$x",
        "($n: Int)",
        "($n: GitOpsApp)",
        "($n: Int, $n: Int)",
        "@skip(if: true)",
        "@skip(if: true) @skip(if: true)",
    ),
    *(
        "@nope",
        "@defer",
        "@stream",
        "...F",
        "...G",
        "... on CdApp { name }",
        "... on Int { name }",
        "name",
        "name: sync",
    ),
    *("fragment F on GitOpsApp { ...F }", "fragment G on CdApp { name }", "subscription", "gitOpsAppChanged { appId }"),
    *("first: 1", "first: 1.5", "nope: 1", "automated: null", "automated: 1", "[1]", "{}", "null", "NOPE", "A"),
    *("contains", "history", "name { name }", "{ __typename }", "type T { name: Int }", '"A description"'),
    *("__typename", "type { fields { type { fields { name } } } }", ""),
]


def test_the_chosen_rules_find_what_all_the_rules_find():
    chance, messages = random.Random(1), set()
    for _ in range(4_000):
        words = re.findall(r"\.\.\.\w*|[$@]?\w+|\"\w*\"|\S", chance.choice(VALID))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(words) + 1)
            words[at : at + chance.randint(0, 1)] = [chance.choice(PIECES)]
        text = " ".join(words)
        try:
            tree = graphql.parse(text, allow_empty_selection_sets=False)
        except graphql.GraphQLError:
            continue
        expected = graphql.validate(schema._schema, tree, max_errors=20, allow_empty_selection_sets=False)
        found = graphql.validate(schema._schema, tree, rules_for(text), max_errors=20, allow_empty_selection_sets=False)
        assert [error.formatted for error in found] == [error.formatted for error in expected], text
        messages |= {re.sub("'.*?'", "", error.message) for error in expected}
    assert len(messages) > 30

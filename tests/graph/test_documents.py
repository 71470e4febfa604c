"""The short cuts for new and repeated texts change no result."""

import random
import re

import graphql
import pytest

from gateway.graph.execution.documents import Documents
from gateway.graph.execution.planning import make_plan
from gateway.graph.execution.validation import validate
from gateway.graph.schema import schema
from tests.graph.executors import ROOMY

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


def test_validation_finds_what_all_the_rules_find():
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
        assert [error.formatted for error in validate(schema._schema, tree, text)] == [
            error.formatted for error in expected
        ], text
        messages |= {re.sub("'.*?'", "", error.message) for error in expected}
    assert len(messages) > 30


def test_fragments_that_nest_too_deeply_are_refused():
    chain = "".join(f"fragment F{number} on Query {{ ...F{number + 1} }} " for number in range(210))
    text = f"{{ ...F0 }} {chain} fragment F210 on Query {{ __typename }}"
    assert [error.message for error in validate(schema._schema, graphql.parse(text), text)] == ["Validation aborted."]


def described(steps):
    return [
        (step.key, repr(step.arguments), {name: described(below) for name, below in step.children.items()})
        for step in steps
    ]


@pytest.mark.parametrize(
    "selection",
    [
        "name helmValues { values(path: $text) } history { revision }",
        "history { revision } ...F",
        "history { revision @skip(if: $flag) deployId }",
        "appSet { apps(where: {health: [$text]}) { nodes { name } } }",
        'appSet { apps(where: {health: ["Degarded"]}) { nodes { name } } }',
    ],
)
def test_a_text_that_comes_again_is_planned_for_its_new_variables(selection):
    declared = "$text: String!" + (", $flag: Boolean!" if "$flag" in selection else "")
    text = f"query ({declared}) {{ gitOpsApp(name: $text) {{ {selection} }} }}"
    if "...F" in selection:
        text += " fragment F on GitOpsApp { history { helmValues { origin(path: $text) } } }"
    documents = Documents(schema._schema, ROOMY)
    documents.get(text)  # It is kept from its second use.
    for variables in ({"text": "one", "flag": True}, {"text": "two", "flag": False}):
        again = make_plan(schema, documents.get(text), None, variables, ROOMY)
        fresh = make_plan(schema, Documents(schema._schema, ROOMY).get(text), None, variables, ROOMY)
        assert (described(again.steps), again.filters, again.cost) == (
            described(fresh.steps),
            fresh.filters,
            fresh.cost,
        )


def test_only_a_text_that_has_come_twice_is_kept():
    documents = Documents(schema._schema, ROOMY)
    first, second, third = (documents.get("{ gitOpsPlanes { name } }") for _ in range(3))
    assert first is not second
    assert second is third


def test_a_selection_without_variables_is_planned_once():
    document = Documents(schema._schema, ROOMY).get("query ($name: String) { gitOpsApp(name: $name) { name } }")
    first, second = (make_plan(schema, document, None, {"name": name}, ROOMY).steps[0] for name in ("a", "b"))
    assert first.children["GitOpsApp"] is second.children["GitOpsApp"]
    assert (first.arguments, second.arguments) == ({"name": "a"}, {"name": "b"})

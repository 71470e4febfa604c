"""Validation is bounded, and the short cuts for repeated texts change no result."""

import pytest

from gateway.graph.execution.documents import Documents
from gateway.graph.execution.planning import make_plan
from gateway.graph.execution.replies import RequestError
from gateway.graph.schema import schema
from tests.graph.executors import ROOMY


def validation_errors(text):
    # These limits would refuse a long chain of fragments before it is validated.
    limits = ROOMY.model_copy(update={"max_depth": 1_000, "max_field_merges": 100_000})
    with pytest.raises(RequestError) as refusal:
        Documents(schema._schema, limits).get(text)
    return [error.message for error in refusal.value.errors]


def test_validation_stops_after_twenty_errors():
    fields = [f"unknown{number}" for number in range(30)]
    *listed, last = validation_errors(f"{{ {' '.join(fields)} }}")
    assert listed == [f"Cannot query field '{field}' on type 'Query'." for field in fields[:20]]
    assert "Validation aborted" in last


def test_fragments_that_nest_too_deeply_are_refused():
    chain = "".join(f"fragment F{number} on Query {{ ...F{number + 1} }} " for number in range(210))
    text = f"{{ ...F0 }} {chain} fragment F210 on Query {{ __typename }}"
    assert validation_errors(text) == ["Validation aborted."]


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

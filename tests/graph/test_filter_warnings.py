"""`extensions.warnings` names the filter values that can match nothing."""

import pytest

from gateway.graph.filter_warnings import MAX_WARNINGS
from gateway.graph.schema import schema
from gateway.model.statuses import HEALTH_STATUSES, OPERATION_PHASES, SYNC_STATUSES
from tests.running import serving

COUNT = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { totalCount } }"
STATUSES = {"health": HEALTH_STATUSES, "sync": SYNC_STATUSES, "phase": OPERATION_PHASES}


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


def warned(reply):
    return [(warning["field"], warning["value"]) for warning in reply["extensions"]["warnings"]]


def test_a_misspelt_health_keeps_its_empty_list_and_gets_a_warning(demo):
    warning = {
        "code": "UNKNOWN_FILTER_VALUE",
        "message": 'where.health: "Degarded" is not a known value. Did you mean "Degraded"? '
        "The known values are Healthy, Suspended, Progressing, Missing, Degraded, Unknown.",
        "field": "health",
        "value": "Degarded",
        "knownValues": ["Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown"],
    }
    reply = demo.reply(COUNT, where={"health": ["Degarded"]})
    assert reply == {"data": {"gitOpsApps": {"totalCount": 0}}, "extensions": {"warnings": [warning]}}


@pytest.mark.parametrize(
    ("field", "value", "nearest"),
    [("sync", "OUT_OF_SYNC", "OutOfSync"), ("phase", "Success", "Succeeded"), ("health", "Degraded ", "Degraded")],
)
def test_the_nearest_value_is_suggested(demo, field, value, nearest):
    (warning,) = demo.reply(COUNT, where={field: [value]})["extensions"]["warnings"]
    assert f'Did you mean "{nearest}"?' in warning["message"]


def test_a_plane_must_be_named_exactly(demo):
    planes = [plane["name"] for plane in demo.data("{ gitOpsPlanes { name } }")]
    (warning,) = demo.reply(COUNT, where={"plane": [*planes, planes[0].upper()]})["extensions"]["warnings"]
    assert (warning["value"], warning["knownValues"]) == (planes[0].upper(), planes)


@pytest.mark.parametrize("field", STATUSES)
def test_known_values_get_no_warning_in_any_letter_case_and_are_described(demo, field):
    known = STATUSES[field]
    assert demo.reply(COUNT, where={field: [*known, *map(str.upper, known)]}).keys() == {"data"}
    description = schema._schema.type_map["GitOpsAppFilter"].fields[field].description
    assert all(value in description for value in known)


@pytest.mark.parametrize("where", [None, {}, {"health": None, "anyOf": None, "not": None}, {"health": []}])
def test_an_empty_filter_gets_no_warning(demo, where):
    assert demo.reply(COUNT, where=where).keys() == {"data"}


def test_every_filter_is_checked_at_every_depth_and_a_value_is_named_once(demo):
    reply = demo.reply("""{
      gitOpsCounts(by: HEALTH, where: {not: {health: "a"}}) { count }
      gitOpsDeploys(where: {anyOf: [{health: "a"}, {not: {sync: "b"}}]}) { nodes { deployId } }
      gitOpsAppSets { nodes { apps(where: {phase: "c"}) { totalCount } } }
    }""")
    assert warned(reply) == [("health", "a"), ("sync", "b"), ("phase", "c")]


def test_warnings_are_few_and_short(demo):
    reply = demo.reply(COUNT, where={"health": [f"{number}{'x' * 1000}" for number in range(50)]})
    assert [len(value) for _, value in warned(reply)] == [100] * MAX_WARNINGS


def test_only_the_subscriber_with_the_unknown_value_is_warned(demo):
    document = "subscription($health: [String!]) { gitOpsAppChanged(where: {health: $health}, initial: true) { type } }"
    with (
        demo.subscribe(document, health=["Degraded", "Mising"]) as misspelt,
        demo.subscribe(document, health=["Degraded"]) as correct,
    ):
        assert warned(misspelt.message()["payload"]) == [("health", "Mising")]
        assert correct.message()["payload"].keys() == {"data"}

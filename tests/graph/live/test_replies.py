"""Decoding Argo CD's replies."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.sources.argocd_api.records import decode_drift, decode_events, decode_tree
from tests.lab.argocd_api import compared


def encoded(**reply):
    return json.dumps(reply).encode()


@pytest.mark.parametrize(
    ("health", "message", "reason", "expected"),
    [
        ("Degraded", "back-off 5m0s", "CrashLoopBackOff", "CrashLoopBackOff: back-off 5m0s"),
        ("Degraded", "", "OOMKilled", "OOMKilled"),
        ("Degraded", "OOMKilled", "OOMKilled", "OOMKilled"),
        ("Progressing", "", "Running", "Running, with 1/2 containers ready"),
        ("Healthy", "", "Running", None),
    ],
)
def test_a_pods_reason_reaches_its_message(health, message, reason, expected):
    info = [{"name": "Status Reason", "value": reason}, {"name": "Containers", "value": "1/2"}]
    node = {"kind": "Pod", "name": "a", "health": {"status": health, "message": message}, "info": info}
    (pod,) = decode_tree(encoded(nodes=[node, node]), str)
    assert pod.message == expected


def test_events_of_both_apis_are_counted_and_ordered_by_their_last_time():
    series = {"count": 7, "lastObservedTime": "2026-12-01T10:09:00.123456Z"}
    items = [
        {"reason": "series", "eventTime": "2026-12-01T10:00:00.000001Z", "lastTimestamp": None, "series": series},
        {"reason": "timeless"},
        {
            "reason": "old",
            "count": 3,
            "firstTimestamp": "2026-12-01T09:00:00Z",
            "lastTimestamp": "2026-12-01T10:05:00Z",
        },
        {"reason": "once", "eventTime": "2026-12-01T10:06:00.500000Z"},
    ]
    assert [(event.reason, event.count, event.at) for event in decode_events(encoded(items=items), str)] == [
        ("series", 7, "2026-12-01T10:09:00Z"),
        ("once", 1, "2026-12-01T10:06:00Z"),
        ("old", 3, "2026-12-01T10:05:00Z"),
        ("timeless", 1, None),
    ]


@given(st.lists(st.tuples(*[st.sampled_from([None, {"data": {"a": "1"}}, {"data": {"a": "2"}}])] * 2)))
def test_an_object_has_drifted_exactly_when_its_sides_differ(pairs):
    items = [compared(f"{number:03}", *pair) for number, pair in enumerate(pairs)]
    drifted = decode_drift(encoded(items=items[::-1]))
    sides = [tuple(side and {"data": side["data"]} for side in (each.live, each.desired)) for each in drifted]
    assert sides == [pair for pair in pairs if pair[0] != pair[1]]


def test_an_object_that_does_not_exist_is_missing_although_argo_cd_3_1_gives_it_no_health():
    nodes = [{"kind": "ConfigMap", "name": "absent"}, {"kind": "ConfigMap", "name": "present", "uid": "1"}]
    assert [each.health for each in decode_tree(encoded(nodes=nodes), str)] == ["Missing", None]

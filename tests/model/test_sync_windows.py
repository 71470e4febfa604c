from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.application_wire import RawDestination
from gateway.model.sync_windows import SyncWindow, why_blocked

FRIDAY_NOON = datetime(2026, 12, 25, 12, 30, 30, tzinfo=UTC)
DESTINATION = RawDestination(server="https://prod.example", namespace="web")
OPEN, CLOSED = "* * * * *", "0 0 1 1 *"


def window(kind="deny", schedule=OPEN, duration="2m", **rest):
    return SyncWindow(kind, schedule, duration, **{"applications": ["*"]} | rest)


def blocked(*windows):
    return why_blocked(windows, "shop", DESTINATION, FRIDAY_NOON)


@pytest.mark.parametrize(
    ("schedule", "duration", "zone", "is_open"),
    [
        ("0 12 * * *", "30m31s", None, True),
        ("0 12 * * *", "30m30s", None, False),
        ("0 22 * * THU", "14.75h", None, True),
        ("31 12 * * *", "1h", None, False),
        ("? ? ? ? ?", "2m", None, True),
        ("* * * dec fri", "2m", None, True),
        ("* * * * 1", "2m", None, False),
        ("* * */2 * 1", "2m", None, True),  # two restricted day fields are alternatives
        ("* * 3 * */5", "2m", None, True),
        ("* * ?,3 * 1", "2m", None, False),
        ("* 21 * * *", "2m", "Asia/Tokyo", True),
        ("* 12 * * *", "2m", "Asia/Tokyo", False),
        ("* 12 * * *", "2m", "No/Where", True),
        ("* 12 * * *", "2m", "../etc", True),
        ("CRON_TZ=Asia/Tokyo * 21 * * *", "2m", None, True),
    ],
)
def test_when_a_window_is_open(schedule, duration, zone, is_open):
    assert window("deny", schedule, duration, time_zone=zone).is_open(FRIDAY_NOON) is is_open


@pytest.mark.parametrize(
    ("schedule", "duration"),
    [("@daily", "1h"), ("0 0 0 * * *", "1h"), ("* * L * *", "1h"), ("* * * * 7", "1h"), (OPEN, "1d"), (OPEN, "")],
)
def test_a_window_that_cannot_be_read_blocks(schedule, duration):
    assert "is invalid" in blocked(window("allow", schedule, duration, manual_sync=True))
    assert blocked(window("allow", schedule, duration, applications=["other"])) is None


@pytest.mark.parametrize(
    ("lists", "covers"),
    [
        ({}, False),
        ({"and_operator": True}, False),
        ({"namespaces": ["w?b"]}, True),
        ({"clusters": ["https://*"]}, True),
        ({"applications": ["other"], "namespaces": ["web"]}, True),
        ({"applications": ["other"], "namespaces": ["web"], "and_operator": True}, False),
        ({"applications": ["other", "shop"], "namespaces": ["web"], "and_operator": True}, True),
    ],
)
def test_which_apps_a_window_covers(lists, covers):
    assert SyncWindow(**lists).covers("shop", DESTINATION) is covers


@pytest.mark.parametrize(
    ("windows", "blocks"),
    [
        ([], False),
        ([window("deny", CLOSED)], False),
        ([window("deny"), window("allow")], True),
        ([window("deny", manual_sync=True), window("allow", CLOSED)], False),
        ([window("deny", manual_sync=True), window("deny")], True),
        ([window("allow"), window("allow", CLOSED)], False),
        ([window("allow", CLOSED, manual_sync=True)], False),
        ([window("allow", CLOSED, manual_sync=True), window("allow", CLOSED)], True),
    ],
)
def test_how_windows_combine(windows, blocks):
    assert bool(blocked(*windows)) is blocks


@given(st.lists(st.text("*?,-/0123L", min_size=1, max_size=4) | st.just("*"), min_size=5, max_size=5))
def test_any_schedule_makes_a_window_open_closed_or_invalid(fields):
    reasons = [blocked(window(kind, " ".join(fields))) for kind in ("allow", "deny")]
    assert reasons.count(None) == 1 or all("is invalid" in reason for reason in reasons)

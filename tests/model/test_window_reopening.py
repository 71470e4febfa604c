"""The search for the next time at which a sync may start, against trying every minute."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.model.sync_windows import JUST_AFTER, SyncWindow, find_reopening, why_closed

MINUTE = timedelta(minutes=1)
HORIZON = 30 * 60  # minutes
# The last two are the evenings before Berlin's clocks change.
STARTS = [datetime(2026, *day, tzinfo=UTC) for day in ((12, 25, 12), (3, 28, 22), (10, 24, 22))]
windows = st.builds(
    SyncWindow,
    st.sampled_from(["allow", "deny"]),
    st.sampled_from(["0 22 * * *", "30 2 * * *", "*/20 9-17 * * 1-5", "0 */6 * * *", "* 0-3 * * *", "0 0 * * SAT"]),
    st.sampled_from(["1m", "45m", "3h", "8h", "26h"]),
    st.sampled_from([None, "Europe/Berlin", "Asia/Kolkata"]),
)


@settings(max_examples=30)
@given(st.lists(windows, min_size=1, max_size=3), st.sampled_from(STARTS), st.integers(0, 300))
@example([SyncWindow("deny", "0 22 * * *", "8h", "Europe/Berlin")], STARTS[1], 0)
@example([SyncWindow("deny", "0 22 * * *", "8h", "Europe/Berlin")], STARTS[2], 0)
@example([SyncWindow("allow", "30 2 * * *", "45m", "Europe/Berlin")], STARTS[1], 0)
@pytest.mark.slow
def test_the_search_finds_the_first_open_minute(covering, start, minutes_later):
    moments = (start + (minutes_later + number) * MINUTE for number in range(HORIZON))
    now = start + minutes_later * MINUTE
    expected = next((at for at in moments if not why_closed(covering, at + JUST_AFTER, manual=False)), None)
    if expected == now:
        return  # Nothing blocks, so nothing would search.
    found = find_reopening(covering, now + JUST_AFTER).at
    if expected:
        assert found == expected
    else:
        assert found is None or found >= now + HORIZON * MINUTE


def test_a_weekend_freeze_of_one_minute_windows_ends_on_monday():
    saturday = datetime(2026, 12, 26, tzinfo=UTC)
    found = find_reopening([SyncWindow("deny", "* * * * 0,6", "1m")], saturday + JUST_AFTER)
    assert found.at == saturday + timedelta(days=2)

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.times import parse_time, read_timestamp


@pytest.mark.parametrize(
    "text",
    ["2026-12-01T10:00:00Z", "2026-12-01t10:00:00z", "2026-12-01T10:00:00.987654321Z", "2026-12-02T00:30:00+14:30"],
)
def test_every_spelling_gives_the_same_text(text):
    assert read_timestamp(text) == "2026-12-01T10:00:00Z"


def test_no_time_is_none():
    assert read_timestamp(None) is read_timestamp("") is None


@pytest.mark.parametrize(
    "text", ["now", "2026-12-01", "2026-12-01T10:00:00", "2026-13-01T10:00:00Z", "0001-01-01T00:00:00+01:00"]
)
def test_what_is_not_a_moment_is_refused(text):
    with pytest.raises(ValueError, match="not an RFC 3339 time with an offset"):
        parse_time(text)


zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
years = (datetime.min.replace(year=2), datetime.max.replace(year=9998))  # noqa: DTZ901 - hypothesis wants naive bounds
moments = st.datetimes(*years, timezones=zones).map(lambda moment: moment.replace(microsecond=0))


@given(moments, moments)
def test_timestamps_sort_as_their_moments_do(one, other):
    assert (read_timestamp(one.isoformat()) < read_timestamp(other.isoformat())) == (one < other)
    assert parse_time(read_timestamp(one.isoformat())) == one

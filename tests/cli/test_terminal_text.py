"""How the terminal commands read times and write text."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from gateway.cli.terminal.metrics import sparkline
from gateway.cli.terminal.output import align
from gateway.cli.terminal.times import read_duration, read_past_time, short_duration

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)


def test_an_age_reads_back_as_at_most_the_duration_and_close_to_it():
    chance = random.Random(0)
    for _ in range(2000):
        seconds = int(10 ** chance.uniform(0, 9))
        assert seconds * 0.87 <= read_duration(short_duration(seconds)).total_seconds() <= seconds


@pytest.mark.parametrize("text", ["2h", " 1h 60m\r\n", "120m", "2026-03-02T10:00Z", "2026-03-02 11:00:00+01:00"])
def test_spellings_of_one_time(text):
    assert read_past_time(text, NOW) == NOW - timedelta(hours=2)


@pytest.mark.parametrize("text", ["", "2", "-2h", "2x", "5ms", "999999999w", "2026-03-03", "03/01/2026", "0001-01-01"])
def test_what_is_not_a_past_time(text):
    with pytest.raises(ValueError, match="expected"):
        read_past_time(text, NOW)


def test_a_trend_tells_zero_from_little_and_from_no_figure():
    assert sparkline([0, 0.01, None, 4, 7]) == "▁▂·▅█"
    assert sparkline([0, None]) == "▁·"


def test_wide_characters_keep_the_columns_aligned():
    assert [line.plain for line in align([["日本", "a"], ["abc", "b"]])] == ["日本   a", "abc    b"]

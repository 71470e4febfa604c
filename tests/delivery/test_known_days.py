"""The frequency of deploys divides by the time for which they are known."""

import random

import pytest

from gateway.delivery.grouping import Interval, Intervals
from gateway.delivery.known_days import KnownDays
from gateway.ledger.records import from_seconds
from tests.delivery.histories import DAY, HOUR
from tests.fleet.manifests import app, serving_manifests
from tests.ledger.apps import START

RATES = """query($since: DateTime!, $until: DateTime, $by: GitOpsGrouping, $interval: GitOpsInterval) {
  gitOpsDeliveryMetrics(since: $since, until: $until, by: $by, interval: $interval) {
    rows { deploys knownDays deploysPerDay } } }"""


def test_the_days_before_a_trimmed_history_do_not_count(tmp_path):
    def with_history(name, first_id, days):
        times = [START + (90 - days) * DAY + n * days * DAY // 10 for n in range(10)]
        history = [{"id": first_id + n, "deployedAt": from_seconds(at)} for n, at in enumerate(times)]
        return app(name, {"history": history})

    def rates(**variables):
        rows = client.data(RATES, **{"since": from_seconds(START), "until": from_seconds(START + 90 * DAY)} | variables)
        return [(row["deploys"], round(row["knownDays"], 2), round(row["deploysPerDay"], 2)) for row in rows["rows"]]

    with serving_manifests(tmp_path, [with_history("busy", 500, 2), with_history("new", 0, 10)]) as client:
        assert rates(by="APP") == [(10, 2, 5), (10, 10, 1)]
        assert rates() == [(20, 3.33, 6)]
        daily = rates(interval="DAY")
        assert rates(until=from_seconds(START + DAY)) == [(0, 0, 0)]
    assert (daily[79], daily[80], daily[89]) == ((0, 0, 0), (1, 0.17, 6), (6, 1, 6))


@pytest.mark.parametrize("seed", range(20))
def test_one_apps_known_days_are_the_hours_outside_its_unknown_times(seed):
    chance = random.Random(seed)
    since, until = sorted(chance.sample(range(240), 2))
    spans = [sorted(chance.choices(range(240), k=2)) for _ in range(chance.randrange(4))]
    intervals = Intervals(since * HOUR, until * HOUR, Interval.DAY)
    known = KnownDays(intervals)
    known.add(chance.randrange(3), [(start * HOUR, end * HOUR) for start, end in spans])
    expected = [0] * len(intervals.starts)
    for hour in range(since, until):
        expected[hour // 24 - since // 24] += not any(start <= hour < end for start, end in spans)
    assert [days * 24 for days in known.by_interval()] == pytest.approx(expected)

"""The gateway's outcomes and metrics equal those of a plain, separate computation."""

import json
import random
from collections import Counter

import pytest

from gateway.ledger.records import from_seconds
from tests.delivery import reference
from tests.delivery.histories import DAY, HOUR, METRICS, generate, outcomes
from tests.ledger.apps import START

SETTLE, UNDO = 1_800, 4 * HOUR
GROUPINGS = {None: {}, "app": {"by": "APP"}, "project": {"by": "PROJECT"}, "team": {"by": "LABEL", "label": "team"}}
BY_OUTCOME = """query($outcome: [GitOpsDeployOutcome!]) {
  gitOpsDeploys(outcome: $outcome, first: 1000) { totalCount nodes { outcome } } }"""
SCOPES = (
    (None, lambda facts: True),
    ({"project": ["default", "red"]}, lambda facts: facts["project"] != "green"),
    ({"name": ["app-1", "app-2"]}, lambda facts: facts["name"] in ("app-1", "app-2")),
    ({"labelSelector": "team!=red"}, lambda facts: facts["team"] != "red"),
)


def rounded(rows):
    return json.loads(json.dumps(list(rows)), parse_float=lambda text: round(float(text), 6))


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))])
def test_generated_histories(seed, url, tmp_path):
    history, chance = generate(seed, actions=300), random.Random(seed)
    judged = {app: reference.judged(history, app, SETTLE, UNDO) for app in history.apps}
    expected = {app: [each.outcome for each in own if not each.is_partial] for app, own in judged.items()}
    kinds = Counter(outcome for own in expected.values() for outcome in own)
    assert min(kinds[outcome] for outcome in ("NO_CHANGE", "DEGRADED", "UNDONE", "GOOD")) >= 3
    assert kinds["STALLED"]

    with history.recorded(tmp_path, url, settle_seconds=SETTLE, undo_seconds=UNDO) as client:
        assert outcomes(client) == expected
        for wanted in [[outcome] for outcome in kinds] + [["STALLED", "GOOD"], ["PENDING"], []]:
            found = client.data(BY_OUTCOME, outcome=wanted)
            assert Counter(deploy["outcome"] for deploy in found["nodes"]) == Counter(
                {each: kinds[each] for each in wanted}
            )
            assert found["totalCount"] == len(found["nodes"])
        for by, arguments in GROUPINGS.items():
            for interval in (None, "DAY", "WEEK", "MONTH"):
                where, admits = chance.choice(SCOPES) if by or interval else SCOPES[0]
                # A period may begin and end in the middle of an incident.
                since, until = sorted(step.at + 120 for step in chance.sample(history.steps, 2))
                since, until = (since, until) if interval else (START, history.now + DAY)
                period = {"since": from_seconds(since), "until": from_seconds(until), "interval": interval}
                found = client.data(METRICS, where=where, **period, **arguments)["rows"]
                wanted = reference.rows(history, SETTLE, UNDO, since, until, by=by, interval=interval, where=admits)
                assert rounded(found) == rounded(wanted), (by, period, where)

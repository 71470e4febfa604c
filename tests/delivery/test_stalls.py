"""A deploy after which the app keeps progressing has failed."""

import pytest
from sqlalchemy import select

from gateway.ledger.records import from_seconds
from gateway.ledger.sql.tables import rollouts
from tests.delivery.histories import HOUR, METRICS, outcomes
from tests.ledger.apps import START, Story, sha
from tests.ledger.databases import execute, opened
from tests.ledger.reading import stored_rows

pytestmark = pytest.mark.slow


def deployed(story, name, *, progresses_during_sync=False):
    life = story.app(name)
    life.sync(sha("a"))
    life.set_health("Healthy")
    if not progresses_during_sync:
        life.sync(sha("b"))
        life.set_health("Progressing")
        return life
    write = life.write

    def progress_once():
        life.write = write
        life.set_health("Progressing")

    life.write = progress_once
    life.sync(sha("b"))
    return life


def test_only_a_rollout_that_outlasts_the_settling_time_has_stalled(tmp_path, url):
    story = Story()
    deployed(story, "quick").set_health("Healthy")
    deployed(story, "paused").set_health("Suspended")
    deployed(story, "deleted").delete()
    deployed(story, "looping")
    deployed(story, "in-waves", progresses_during_sync=True)
    repaired = deployed(story, "repaired")
    story.clock.now += HOUR
    repaired.sync(sha("c"))
    repaired.set_health("Healthy")
    deployed(story, "last-watched")
    with story.recorded(tmp_path, url) as client:
        found = {name: own[1:] for name, own in outcomes(client).items()}
        (row,) = client.data(METRICS, since=from_seconds(START), where={"name": ["repaired"]})["rows"]
        pending = client.data("{ gitOpsDeploys(outcome: [PENDING]) { nodes { app { name } } } }")["nodes"]
    assert found == {
        "quick": ["GOOD"],
        "paused": ["GOOD"],
        "deleted": ["GOOD"],
        "looping": ["STALLED"],
        "in-waves": ["STALLED"],
        "repaired": ["STALLED", "GOOD"],
        "last-watched": ["PENDING"],
    }
    assert pending == [{"app": {"name": "last-watched"}}]
    assert (row["failedDeploys"], row["reworkRate"], row["recoveryTime"]["medianSeconds"]) == (1, 1 / 3, HOUR + 240)

    recorded = stored_rows(url, select(rollouts).order_by(rollouts.c.seq))
    execute(url, "DROP TABLE rollouts")
    for later_column in ("cursor_key", "removed_through_seq"):
        execute(url, f"ALTER TABLE ledger DROP COLUMN {later_column}")
    execute(url, "UPDATE ledger_version SET version_num = '0002'")
    opened(url)
    assert stored_rows(url, select(rollouts).order_by(rollouts.c.seq)) == recorded  # The migration finds the same.

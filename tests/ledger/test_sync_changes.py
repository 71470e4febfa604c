"""`syncChangedAt` is given only if the ledger saw the change."""

from gateway.ledger.records import from_seconds
from tests.ledger.apps import Story
from tests.ledger.databases import execute

CHANGED = "{ gitOpsApps { nodes { name syncChangedAt } } }"


def test_it_is_the_last_change_unless_a_gap_has_followed(tmp_path, url):
    story = Story()
    early, late = story.app("early"), story.app("late")
    story.app("never")
    early.set_sync("Synced")
    early_at = story.clock.now
    late.set_sync("Synced")
    late.set_sync("OutOfSync")
    late_at = story.clock.now
    late.set_health("Healthy")

    def times():
        return [node["syncChangedAt"] for node in client.data(CHANGED)["nodes"]]

    with story.recorded(tmp_path, url) as client:
        assert times() == [from_seconds(early_at), from_seconds(late_at), None]
        execute(url, f"INSERT INTO gaps (id, plane, since, until) VALUES (0, 'files', {early_at + 1}, {early_at + 9})")
        assert times() == [None, from_seconds(late_at), None]

"""A caller sees an app's past under the project that it then had, by today's policy."""

import asyncio
from functools import partial

import pytest
from sqlalchemy import delete

from gateway.ledger.counterparts import CounterpartObservation
from gateway.ledger.sql import counterparts
from gateway.ledger.sql.streams import StreamKey, open_stream
from gateway.ledger.sql.tables import streams
from gateway.ledger.stored import StoredCounterpart
from tests.ledger.apps import APPS_AT, DEPLOYS, EVENTS, Story, sha
from tests.subscriptions.objects import policy
from tests.subscriptions.stage import Stage

ROLES = [f"p, {team}, applications, get, {team}/*, allow" for team in ("old", "new")]


def test_each_team_sees_its_own_part_of_a_moved_apps_past(tmp_path, issuer):
    story = Story()
    app = story.app("web", project="old", limit=1)
    app.sync(sha("old"))
    before_move = story.clock.tick()
    app.edit(project="new")
    app.sync(sha("new"))
    old, new = issuer.token("old"), issuer.token("new")

    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", policy(*ROLES), **issuer.settings) as client:

        def events(token):
            return client.data(EVENTS, token)["nodes"][::-1]

        assert [event["kind"] for event in events(old)] == ["CREATED", "DEPLOYED"]
        assert [event["kind"] for event in events(new)] == ["SPEC_CHANGED", "DEPLOYED"]
        assert events(new)[0]["changes"] == [{"path": "spec.project", "before": "***", "after": "new"}]
        assert [each["revision"] for each in client.data(DEPLOYS, new)["nodes"]] == [sha("new")]
        assert client.data(APPS_AT, new, time=before_move)["nodes"] == []
        (then,) = client.data(APPS_AT, old, time=before_move)["nodes"]
        assert (then["project"], then["deploy"]["revision"], then["app"]) == ("old", sha("old"), None)

        Stage(client, tmp_path).put(policy(ROLES[1], "p, new, applications, get, old/*, allow"))
        assert (events(old), len(events(new))) == ([], 4)
        assert events(new)[2]["changes"] == [{"path": "spec.project", "before": "old", "after": "new"}]


@pytest.mark.parametrize("follows_gap", [False, True])
def test_the_counterpart_that_an_app_had_in_another_project_is_masked(tmp_path, issuer, follows_gap):
    story = Story()
    app = story.app("web", project="old")
    seen = partial(CounterpartObservation, "argocd", "web", app.manifest["metadata"]["uid"])
    first = seen(StoredCounterpart("theirs"), story.clock.now)
    app.edit(project="new")
    second = seen(StoredCounterpart("ours"), story.clock.now, follows_gap)

    def record(connection):
        connection.execute(delete(streams).where(streams.c.api_group.startswith("palette:")))  # It began only now.
        for each in (first, second):
            counterparts.record(connection, open_stream(connection, StreamKey("files")), [each], each.seen_at)

    roles = policy(*ROLES, "g, both, old", "g, both, new")
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", roles, **issuer.settings) as client:
        assert client.data(EVENTS, issuer.token("both"), kind=["PALETTE_CHANGED"])["nodes"] == []
        asyncio.run_coroutine_threadsafe(client.gateway.services.ledger.write(record), client.loop).result(60)
        for user, before in (("new", "***"), ("both", "theirs")):
            (event,) = client.data(EVENTS, issuer.token(user), kind=["PALETTE_CHANGED"])["nodes"]
            assert event["changes"] == [{"path": "palette.id", "before": before, "after": "ours"}]

"""What is recorded for each thing that Argo CD does, and how it is listed, on both databases."""

import asyncio
import random
from functools import partial

import pytest

from gateway.ledger.records import from_seconds
from gateway.ledger.sql.retention import remove_before
from gateway.ledger.sql.streams import read_streams
from tests.ledger.apps import APPS_AT, DEPLOYS, EVENTS, START, Story, kinds, sha

pytestmark = pytest.mark.slow

A, B, C = map(sha, "abc")


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def recorded(story, tmp_path, url):
    return partial(story.recorded, tmp_path, url)


def test_each_kind_of_sync_is_one_event(story, recorded):
    app = story.app("web")
    app.set_health("Healthy")
    app.sync(A, applied="web:1")
    app.sync(B, "Failed", retries=3, message="a hook failed")
    app.sync(B, dryRun=True)
    app.sync(B, "Failed", dryRun=True)
    app.sync(A, resources=[{"kind": "Service", "name": "web"}])
    app.sync(B, "Failed", message="Operation terminated")
    app.sync(B, retries=2)
    app.set_health("Degraded")
    app.write()
    with recorded() as client:
        assert kinds(client) == [
            *("CREATED", "HEALTH_CHANGED", "DEPLOYED", "SYNC_FAILED"),
            *["SYNC_WITHOUT_DEPLOY"] * 3,
            *("SYNC_FAILED", "DEPLOYED", "HEALTH_CHANGED"),
        ]
        degraded, deployed, *_ = events = client.data(EVENTS)["nodes"]
        assert (deployed["subject"]["health"], deployed["operation"]["retryCount"]) == ("Healthy", 2)
        assert degraded["changes"] == [{"path": "health", "before": "Healthy", "after": "Degraded"}]
        assert (events[6]["operation"]["message"], events[6]["operation"]["retryCount"]) == ("a hook failed", 3)
        assert len({event["id"] for event in events}) == len(events)
        document = "{ gitOpsEvents(kind: [DEPLOYED]) { nodes { operation { resources { kind images } } } } }"
        assert client.data(document)["nodes"][1]["operation"]["resources"] == [
            {"kind": "Deployment", "images": ["web:1"]}
        ]


def test_two_syncs_within_one_second_are_two_events(story, recorded):
    app = story.app("web")
    story.clock.step = 0
    app.sync(A, "Failed")
    app.sync(A, "Failed")
    with recorded() as client:
        assert len({event["id"] for event in client.data(EVENTS, kind=["SYNC_FAILED"])["nodes"]}) == 2


def test_deploys_reach_past_ten_and_rollbacks_past_the_history(story, recorded):
    app = story.app("web")
    for revision in (A, *map(sha, range(12)), A, sha(11)):
        app.sync(revision)
    with recorded() as client:
        found = client.data(DEPLOYS)
        assert (found["totalCount"], found["coverage"]["complete"]) == (15, True)
        assert [(each["deployId"], each["rollbackOf"]) for each in found["nodes"][:3]] == [
            (14, None),
            (13, 0),
            (12, None),
        ]
        assert len(client.data('{ gitOpsApp(name: "web") { history { deployId } } }')["history"]) == 10


def test_an_app_that_keeps_no_history_has_its_deploys_numbered(story, recorded):
    app = story.app("web", limit=0)
    for revision in (A, B, A):
        app.sync(revision)
    app.sync(C, dryRun=True)
    with recorded() as client:
        deploys = [(each["deployId"], each["revision"], each["rollbackOf"]) for each in client.data(DEPLOYS)["nodes"]]
        assert deploys == [(2, A, 0), (1, B, None), (0, A, None)]


def test_a_history_that_was_cleared_does_not_hide_the_next_deploys(story, recorded):
    app = story.app("web")
    app.sync(A)
    app.sync(B)
    app.status.clear()
    app.write()
    app.sync(C)
    with recorded() as client:
        assert [each["revision"] for each in client.data(DEPLOYS)["nodes"]] == [C, B, A]


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_recreated_app_has_two_lives(story, recorded, is_watched):
    first = story.app("web")
    first.sync(A)
    story.is_watched = is_watched
    first.delete()
    story.app("web").sync(B)
    story.relist()
    with recorded() as client:
        assert kinds(client) == ["CREATED", "DEPLOYED", "DELETED", "CREATED", "DEPLOYED"]
        new, old = client.data(DEPLOYS)["nodes"]
        assert (new["deployId"], old["deployId"]) == (0, 0)
        assert new["appUid"] != old["appUid"]


def test_deploys_within_one_second_of_a_recreation_are_listed_in_order_and_paged_once(story, recorded):
    app = story.app("web")
    story.clock.step = 0
    app.sync(A)
    app.sync(B)
    app.delete()
    story.app("web").sync(C)
    with recorded() as client:
        listed, after = [], None
        for _ in range(3):
            page = client.data(DEPLOYS, first=1, after=after)
            listed += [deploy["revision"] for deploy in page["nodes"]]
            after = page["pageInfo"]["endCursor"]
    assert listed == [C, B, A]


def test_ids_that_were_trimmed_unseen_make_only_their_period_incomplete(story, recorded):
    app = story.app("web")
    app.sync(A)
    story.is_watched = False
    for number in range(14):
        app.sync(sha(number))
    story.relist()
    with recorded() as client:
        found = client.data(DEPLOYS)
        assert [each["deployId"] for each in found["nodes"]] == [*range(14, 4, -1), 0]
        assert not found["coverage"]["complete"]
        assert client.data(DEPLOYS, since=found["nodes"][8]["deployedAt"])["coverage"]["complete"]
        document = "{ gitOpsDeploys { nodes { changes { settings { path } } } } }"
        assert [each["changes"] is None for each in client.data(document)["nodes"]] == [False] * 9 + [True] * 2


def test_a_spec_change_lists_its_leaves(story, recorded):
    app = story.app("web")
    app.edit(syncPolicy={"automated": {"prune": True}}, project="shop")
    with recorded() as client:
        assert client.data(EVENTS, kind=["SPEC_CHANGED"])["nodes"][0]["changes"] == [
            {"path": "spec.project", "before": "default", "after": "shop"},
            {"path": "spec.syncPolicy.automated.prune", "before": None, "after": True},
        ]


def test_a_deleted_app_is_in_the_past_and_its_deploy_has_no_app(story, recorded):
    app = story.app("web")
    app.sync(A)
    alive = story.clock.tick()
    app.delete()
    with recorded() as client:
        (then,) = client.data(APPS_AT, time=alive)["nodes"]
        assert (then["deploy"]["revision"], then["app"]) == (A, None)
        assert client.data(APPS_AT, time=story.clock.tick())["nodes"] == []
        assert (
            client.error("{ gitOpsEvents(kind: [DEPLOYED]) { nodes { deploy { app { name } } } } }")[0] == "NOT_FOUND"
        )


def test_past_apps_are_searched_filtered_and_counted_by_their_state_then(story, recorded):
    web, api, _ = story.app("shop-web"), story.app("Shop-api"), story.app("bank")
    web.set_health("Degraded")
    api.set_health("Healthy")
    api.set_sync("OutOfSync")
    then = story.clock.tick()
    web.set_health("Healthy")
    with recorded() as client:

        def names_then(arguments):
            found = client.data(f'{{ gitOpsAppsAt(time: "{then}", {arguments}) {{ totalCount nodes {{ name }} }} }}')
            assert found["totalCount"] == len(found["nodes"])
            return {app["name"] for app in found["nodes"]}

        assert names_then('search: "SHOP"') == {"shop-web", "Shop-api"}
        assert names_then('health: ["Degraded", null]') == {"shop-web", "bank"}
        assert names_then('health: ["Healthy"], sync: ["OutOfSync"]') == {"Shop-api"}
        assert names_then("sync: []") == set()
        counts = client.data(f'{{ gitOpsCountsAt(time: "{then}", search: "shop") {{ health sync count }} }}')
        assert [tuple(each.values()) for each in counts] == [("Degraded", None, 1), ("Healthy", "OutOfSync", 1)]


def test_odd_text_and_times_are_recorded_and_stay_text(story, recorded):
    app = story.app("web", project="a\0'; DROP TABLE events; --")
    app.status["health"] = {"status": "We\0ird", "lastTransitionTime": "9999-01-01T00:00:00Z"}
    app.write()
    app.set_health("Healthy")
    with recorded() as client:
        assert kinds(client) == ["CREATED", "HEALTH_CHANGED", "HEALTH_CHANGED"]
        assert client.data(EVENTS)["nodes"][0]["at"] == from_seconds(story.clock.now)
        assert kinds(client, where={"name": ["\0", "' OR 1=1 --"], "cluster": ["%"]}) == []
        assert kinds(client, since="0001-01-01T00:00:00Z", until="9999-12-31T23:59:59Z")
        for cursor in ("x", client.data("{ gitOpsApps { pageInfo { endCursor } } }")["pageInfo"]["endCursor"]):
            assert client.error(EVENTS, after=cursor)[0] == "BAD_USER_INPUT"


def busy_fleet(story, chance):
    """Lets some apps live at random for some days. Returns the true state of the fleet after each step."""
    living, truth = {}, []
    for _ in range(300):
        story.clock.step = chance.choice((0, 1, 600, 5_000))
        name = f"app-{chance.randrange(8)}"
        if name not in living:
            story.clock.step = 1
            living[name] = story.app(name, project=chance.choice("pq"), limit=3)
        else:
            app = living[name]
            steps = [
                *[partial(app.sync, sha(chance.randrange(4)))] * 3,
                partial(app.sync, A, "Failed"),
                partial(app.set_health, chance.choice(("Healthy", "Degraded"))),
                partial(app.set_sync, chance.choice(("Synced", "OutOfSync"))),
                partial(app.label, tier=chance.choice("xy")),
                partial(app.edit, project=chance.choice("pq")),
            ]
            if chance.random() < 0.05:
                living.pop(name).delete()
            else:
                chance.choice(steps)()
        if truth and truth[-1][0] == story.clock.now:
            truth.pop()
        truth.append((story.clock.now, [state_of(app) for _, app in sorted(living.items())]))
    return truth


def state_of(app):
    last = app.status.get("history", [None])[-1]
    return {
        "name": app.name,
        "project": app.spec["project"],
        "health": app.status.get("health", {}).get("status"),
        "sync": app.status.get("sync", {}).get("status"),
        "labels": app.manifest["metadata"].get("labels", {}),
        "deploy": last and {"deployId": last["id"], "revision": last["revision"]},
    }


def fleet_at(client, second, **variables):
    nodes = client.data(APPS_AT, time=from_seconds(second), **variables)["nodes"]
    return [{key: value for key, value in node.items() if key != "app"} for node in nodes]


def paged(client, document, **variables):
    nodes, after = [], None
    while True:
        page = client.data(document, first=7, after=after, **variables)
        nodes += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            assert page["totalCount"] == len(nodes)
            return nodes
        after = page["pageInfo"]["endCursor"]


SCOPES = [
    ({}, lambda app: True),
    ({"project": ["p"]}, lambda app: app["project"] == "p"),
    ({"labelSelector": "tier!=x"}, lambda app: app["labels"].get("tier") != "x"),
    (
        {"labelSelector": "tier=x", "project": ["q"]},
        lambda app: (app["labels"], app["project"]) == ({"tier": "x"}, "q"),
    ),
    ({"id": ["CdApp:files/argocd/app-1", "GitOpsApp:files/other/app-2"]}, lambda app: app["name"] == "app-1"),
    ({"cluster": ["https://kubernetes.default.svc/"], "destinationNamespace": ["web"]}, lambda app: True),
    ({"plane": []}, lambda app: False),
]


def test_scopes_periods_pages_and_counts_agree_with_filtering_the_whole_list(story, recorded):
    chance = random.Random(1)
    truth = busy_fleet(story, chance)
    with recorded() as client:
        everything = client.data(EVENTS)["nodes"]
        assert paged(client, EVENTS) == everything
        assert paged(client, DEPLOYS) == client.data(DEPLOYS)["nodes"]
        for where, matches in SCOPES * 3:
            since, until = sorted(from_seconds(chance.randrange(START, story.clock.now)) for _ in range(2))
            wanted = chance.sample(("CREATED", "DEPLOYED", "SYNC_FAILED", "HEALTH_CHANGED"), 2)
            expected = [
                event
                for event in everything
                if matches(event["subject"]) and since <= event["at"] < until and event["kind"] in wanted
            ]
            assert paged(client, EVENTS, where=where, since=since, until=until, kind=wanted) == expected
            second, fleet = chance.choice(truth)
            assert fleet_at(client, second, where=where) == list(filter(matches, fleet))
        for second, fleet in truth[::3]:
            assert fleet_at(client, second) == fleet


def retain(client, cutoff):
    async def run():
        await client.ledger.require_available()
        (stream,) = [each for each in await client.ledger.read(read_streams) if not each.key.is_of_counterparts]
        last = 0
        while last is not None:
            last = await client.ledger.write(partial(remove_before, stream=stream, cutoff=cutoff, after_app=last))

    asyncio.run_coroutine_threadsafe(run(), client.loop).result(120)


def test_retention_removes_old_events_and_keeps_what_later_times_need(story, recorded):
    truth = busy_fleet(story, random.Random(2))
    with recorded() as client:
        before = client.data(EVENTS)["nodes"]
        for cutoff in (truth[60][0], truth[-40][0], story.clock.now + 1):
            retain(client, cutoff)
            since, after = from_seconds(cutoff), client.data(EVENTS)
            assert client.data(EVENTS, since=since)["nodes"] == [event for event in before if event["at"] >= since]
            assert after["totalCount"] == len(after["nodes"]) < len(before)
            assert {event["kind"] for event in after["nodes"] if event["at"] < since} <= {"DEPLOYED"}
            assert (after["coverage"]["since"], after["coverage"]["complete"]) == (since, False)
            for second, fleet in [(cutoff, [state for at, state in truth if at <= cutoff][-1]), *truth[-30::5]]:
                assert second < cutoff or fleet_at(client, second) == fleet
        listed = sum(len(app["status"].get("history", ())) for app in story.living.values())
        found = client.data(DEPLOYS)
        assert found["totalCount"] >= listed > 0
        assert not found["coverage"]["complete"]


def test_coverage_follows_retention_when_only_earlier_labels_are_removed(story, recorded):
    app = story.app("web")
    after_creation = story.clock.now + 1
    app.label(team="first")
    with_first_label = story.clock.tick()
    app.label(team="second")
    with recorded() as client:
        retain(client, after_creation)
        found = client.data(APPS_AT, time=with_first_label)
        assert (found["nodes"][0]["labels"], found["coverage"]["complete"]) == ({"team": "first"}, True)
        retain(client, story.clock.now + 1)
        assert not client.data(APPS_AT, time=with_first_label)["coverage"]["complete"]

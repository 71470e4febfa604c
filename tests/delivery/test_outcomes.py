"""Each rule of docs/metrics.md on a short history, and the answers when git or the arguments are at fault."""

import asyncio
import re
import time
from functools import partial
from unittest.mock import AsyncMock

import pytest
from sqlalchemy import func, select, update

from gateway.delivery import analyzer
from gateway.delivery.sql.analyses import read_due
from gateway.ledger.joins import LedgerJoins
from gateway.ledger.records import AnalysisStatus, from_seconds, to_seconds
from gateway.ledger.sql.tables import judgements
from tests.delivery.histories import DAY, HOUR, METRICS, MINUTE, History, outcomes
from tests.fleet.manifests import app, serving_manifests
from tests.lab.processes import wait_for
from tests.ledger.apps import REPO, START
from tests.visibility.teams import policy

pytestmark = pytest.mark.slow

SINCE = from_seconds(START)


def begun(*apps, **options):
    history = History(list(apps or ["web"]), **options)
    first = [history.deploy(name) for name in history.apps]
    return history.wait(HOUR), first[0]


def total(client, token=None, **variables):
    (row,) = client.data(METRICS, token, **{"since": SINCE} | variables)["rows"]
    return row


def read(client, work):
    return asyncio.run_coroutine_threadsafe(client.ledger.read(work), client.loop).result(60)


def test_the_manuals_worked_example(tmp_path):
    history = History(["web"], now=START - DAY)
    history.deploy("web")

    def at(day, hour, minute=0, *, deploy=False):
        history.now = START + day * DAY + hour * HOUR + (minute - 2 * deploy) * MINUTE
        return history

    at(1, 9).commit("web", 1)
    at(1, 9, 40).commit("web", 2)
    good = at(1, 10, deploy=True).deploy("web")
    at(2, 10, deploy=True).deploy("web")
    at(3, 13, 30).commit("web", 3)
    at(3, 14, deploy=True).deploy("web")
    at(3, 14, 10).set("web", "health", "Degraded")
    at(3, 14, 30, deploy=True).deploy("web", like=good)
    at(3, 14, 40).set("web", "health", "Healthy")
    at(4, 8).commit("web", 4)
    at(4, 8, 30).fail("web")
    at(4, 9, deploy=True).deploy("web")
    at(4, 10, 50).commit("web", 2)
    at(4, 11, deploy=True).deploy("web")
    with history.recorded(tmp_path) as client:
        assert outcomes(client)["web"][1:] == ["GOOD", "NO_CHANGE", "DEGRADED", "GOOD", "UNDONE", "GOOD"]
        row = total(client, since="2026-03-02T00:00:00Z", until="2026-03-09T00:00:00Z")
    assert row == {
        "group": None,
        "since": "2026-03-02T00:00:00Z",
        "until": "2026-03-09T00:00:00Z",
        "deploys": 5,
        "deploysPerDay": 5 / 7,
        "leadTime": {"count": 5, "medianSeconds": 30 * MINUTE, "p90Seconds": 60 * MINUTE},
        "failedDeploys": 2,
        "changeFailRate": 0.4,
        "recoveryTime": {"count": 2, "medianSeconds": 80 * MINUTE, "p90Seconds": 112 * MINUTE},
        "reworkRate": 0.4,
        "failedSyncs": 1,
        "unjudged": 0,
    }


def test_a_rollback_over_two_releases_blames_the_first_and_going_forward_again_blames_none(tmp_path):
    history, first = begun()
    history.release("web", 1)
    third = history.release("web", 2)
    history.deploy("web", like=first)
    history.deploy("web", like=third)
    with history.recorded(tmp_path) as client:
        assert outcomes(client)["web"] == ["GOOD", "UNDONE", "GOOD", "GOOD", "GOOD"]
        assert total(client)["leadTime"]["count"] == 2  # Each commit counts once.


@pytest.mark.parametrize(("late", "outcome"), [(0, "DEGRADED"), (MINUTE, "GOOD")])
def test_the_settling_time_includes_its_end_and_outlasts_a_deploy_that_changed_nothing(tmp_path, late, outcome):
    history, _ = begun()
    release = history.release("web", 1)
    history.deploy("web")
    history.now = release.at + 32 * MINUTE + late
    history.set("web", "health", "Degraded")
    with history.recorded(tmp_path) as client:
        assert outcomes(client)["web"] == ["GOOD", outcome, "NO_CHANGE"]
        assert total(client)["recoveryTime"] == {"count": 0, "medianSeconds": None, "p90Seconds": None}


def test_a_recent_deploy_is_pending_in_the_apps_own_history_too(tmp_path):
    history, _ = begun(now=int(time.time()) // MINUTE * MINUTE - 80 * MINUTE)
    history.release("web", 1)
    with history.recorded(tmp_path) as client:
        found = client.data('{ gitOpsApp(name: "web") { history { outcome } } }')["history"]
    assert [deploy["outcome"] for deploy in found] == ["PENDING", "GOOD"]


def test_an_app_that_is_first_seen_degraded_has_that_put_down_to_the_deploy_before(tmp_path):
    entries = [{"id": n, "revision": f"{n}" * 40, "deployedAt": f"2026-03-01T1{n}:00:00Z"} for n in range(3)]
    entries = [entry | {"source": {"repoURL": REPO, "path": "web"}} for entry in entries]
    status = {"history": entries, "health": {"status": "Degraded", "lastTransitionTime": "2026-03-01T11:05:00Z"}}
    with serving_manifests(tmp_path, [app("web", status)]) as client:
        assert outcomes(client)["web"] == ["GOOD", "DEGRADED", "GOOD"]
        report = client.data(METRICS, since=SINCE)
    assert report["rows"][0]["reworkRate"] == 1 / 3
    assert not report["coverage"]["complete"]


def test_judging_leaves_the_caches_of_queries_alone(tmp_path):
    history, _ = begun()
    history.release("web", 1)
    with history.recorded(tmp_path) as client:
        assert total(client)["leadTime"]["count"] == 1
        readers = client.gateway.readers
        assert (len(readers.git._results.cache), len(readers.render._inputs.cache)) == (0, 0)


def test_deploys_count_while_git_cannot_be_read_and_are_judged_when_it_can(tmp_path, url):
    history, first = begun()
    history.release("web", 1)
    history.release("web", 0)
    history.deploy("web")
    history.release("web", 2)
    history.deploy("web", like=first)
    with history.recorded(tmp_path, url) as client:
        repository, moved = tmp_path / "fleet.git", tmp_path / "moved"
        repository.rename(moved)
        before = total(client)
        trust = '{ gitOpsDeliveryMetrics(since: "2026-03-01T00:00:00Z") { coverage { complete } reason } }'
        assert not client.data(trust)["coverage"]["complete"]
        assert client.data(trust)["reason"].startswith("some deploys are unjudged")
        moved.rename(repository)
        services = client.gateway.services

        async def retry():
            due_now = update(judgements).where(judgements.c.due_at.is_not(None)).values(due_at=1)
            await services.ledger.write(lambda connection: connection.execute(due_now))
            await services.analyzer.analyze_all()
            return True

        def is_judged():
            asyncio.run_coroutine_threadsafe(retry(), client.loop).result(60)
            return total(client)["unjudged"] == 0

        wait_for("the deploys to be judged", is_judged)
        assert outcomes(client)["web"] == ["GOOD", "UNDONE", "GOOD", "NO_CHANGE", "UNDONE", "GOOD"]
        assert client.data(trust) == {"coverage": {"complete": True}, "reason": None}
    assert (before["deploys"], before["unjudged"], before["leadTime"]["count"]) == (6, 5, 0)


def test_asking_for_one_apps_outcomes_judges_no_other_apps_deploys(tmp_path, url):
    history, _ = begun("web", "api")
    for name, version in (("web", 1), ("api", 1), ("web", 0)):
        history.release(name, version)
    with history.recorded(tmp_path, url) as client:
        found = client.data('{ gitOpsApp(name: "web") { history { outcome } } }')["history"]
        assert [deploy["outcome"] for deploy in reversed(found)] == ["GOOD", "UNDONE", "GOOD"]
        waiting = select(func.count()).where(judgements.c.verdict == AnalysisStatus.WAITING)
        assert read(client, lambda connection: connection.scalar(waiting)) == 2


def test_the_app_with_the_newest_deploy_is_judged_first_from_its_oldest_deploy(tmp_path, url):
    history, _ = begun("old", "new")
    for name in ("new", "old", "old", "new"):
        history.deploy(name)
    with history.recorded(tmp_path, url) as client:
        clusters = asyncio.run_coroutine_threadsafe(client.ledger.cluster_numbers(), client.loop).result(60)
        due = partial(read_due, clusters=clusters, now=int(time.time()))
        everything = read(client, partial(due, limit=100))
        of_newest = [entry for entry in everything if entry.app_id == everything[-1].app_id]
        assert (len(everything), len(of_newest)) == (6, 3)
        assert read(client, partial(due, limit=3)) == of_newest
        assert read(client, partial(due, limit=2)) == of_newest[:2]


def test_a_deploy_that_cannot_be_judged_holds_up_no_other(tmp_path, monkeypatch, caplog):
    def fail_on_one(self, later):
        if (later.app.name, later.deploy.deploy_id) == ("odd", 1):
            raise ValueError("unforeseen")
        return compare(self, later)

    compare = LedgerJoins.comparison
    monkeypatch.setattr(LedgerJoins, "comparison", fail_on_one)
    history, _ = begun("odd", "web")
    for version in (1, 2):
        history.release("odd", version)
        history.release("web", version)
    with history.recorded(tmp_path) as client:
        row = total(client)
    assert (row["deploys"], row["unjudged"], row["leadTime"]["count"]) == (6, 1, 3)
    assert caplog.text.count("Judging a deploy failed") == 1


def test_metrics_read_no_git_once_the_deploys_are_judged(tmp_path):
    history, _ = begun()
    history.release("web", 1)
    with history.recorded(tmp_path) as client:
        first = total(client, until="2026-04-01T00:00:00Z")
        git_calls = re.findall(r"^gateway_upstream_calls_total.*git.*", client.http.get("/metrics").text, re.M)
        assert git_calls
        assert total(client, until="2026-04-01T00:00:00Z") == first
        assert all(line in client.http.get("/metrics").text for line in git_calls)
    assert first["leadTime"]["count"] == 1


def test_a_caller_gets_the_figures_of_what_they_see(tmp_path, issuer):
    history, _ = begun("web", "api")
    history.set("api", "project", "other")
    for name in history.apps:
        history.release(name, 1)
        history.release(name, 0)
        history.deploy(name)
    rules = policy(
        "p, reader, applications, get, default/*, allow",
        "p, trusted, applications, get, default/*, allow",
        f"p, trusted, repositories, get, {REPO}, allow",
    )
    with history.recorded(tmp_path, None, rules, strict_values=True, **issuer.settings) as client:
        trusted, reader = (total(client, issuer.token(name)) for name in ("trusted", "reader"))
        refusal = client.error('{ gitOpsApp(name: "web") { lastDeploy { outcome } } }', issuer.token("reader"))
        undone = "{ gitOpsDeploys(outcome: [UNDONE]) { totalCount coverage { complete } } }"
        assert client.data(undone, issuer.token("trusted"))["totalCount"] == 1
        assert client.data(undone, issuer.token("reader")) == {"totalCount": 0, "coverage": {"complete": False}}
    # `api` made its first deploy in the caller's project.
    assert (trusted["deploys"], trusted["failedDeploys"], trusted["unjudged"]) == (4, 1, 0)
    assert (reader["deploys"], reader["failedDeploys"], reader["unjudged"], reader["leadTime"]["count"]) == (5, 0, 3, 0)
    assert refusal[0] == "FORBIDDEN"


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    with begun()[0].recorded(tmp_path_factory.mktemp("quiet")) as client:
        yield client


@pytest.mark.parametrize(
    ("variables", "code", "message"),
    [
        ({"until": SINCE}, "BAD_USER_INPUT", "since: it must be before"),
        ({"since": "9999-01-01T00:00:00Z"}, "BAD_USER_INPUT", "not in the future"),
        ({"by": "LABEL"}, "BAD_USER_INPUT", "needs the key"),
        ({"by": "APP", "label": "team"}, "BAD_USER_INPUT", "only with `by: LABEL`"),
        ({"since": "1000-01-01T00:00:00Z", "interval": "DAY"}, "LIMIT_EXCEEDED", "more than 10,000 rows"),
    ],
)
def test_bad_arguments_are_refused(quiet, variables, code, message):
    found_code, found_message = quiet.error(METRICS, **{"since": SINCE} | variables)
    assert found_code == code
    assert message in found_message


def test_a_period_without_deploys_has_no_rates_and_ends_at_the_present(quiet):
    row = total(quiet, since="2026-04-01T00:00:00Z", until="9999-12-31T23:59:59Z")
    assert (row["deploys"], row["changeFailRate"], row["reworkRate"]) == (0, None, None)
    assert row["until"] <= from_seconds(int(time.time()) + 1)
    assert quiet.data(METRICS, since="2026-04-01T00:00:00Z", by="PROJECT")["rows"] == []


def test_an_outcome_waits_for_the_later_deploy_that_undid_it(tmp_path, url, monkeypatch):
    history, _ = begun()
    history.release("web", 1)
    history.release("web", 0)
    query = "query($until: DateTime) { gitOpsDeploys(until: $until) { nodes { outcome } } }"
    good = """query($since: DateTime, $until: DateTime) {
      gitOpsDeploys(since: $since, until: $until, outcome: [GOOD]) { coverage { complete } } }"""
    with history.recorded(tmp_path, url) as client:
        _, middle, _ = client.data("{ gitOpsDeploys { nodes { deployedAt } } }")["nodes"]
        until = from_seconds(to_seconds(middle["deployedAt"]) + 1)
        # A batch ends between the app's last two deploys.
        monkeypatch.setattr(analyzer, "_DEPLOYS_AT_ONCE", 2)
        first_batch = client.gateway.services.analyzer._analyze_some(int(time.time()))
        assert asyncio.run_coroutine_threadsafe(first_batch, client.loop).result(60) == 2
        with monkeypatch.context() as too_busy:
            too_busy.setattr(analyzer.DeployAnalyzer, "prepare_apps", AsyncMock())
            too_busy.setattr(analyzer.DeployAnalyzer, "prepare", AsyncMock())
            assert client.data(query, until=until)["nodes"][0]["outcome"] is None
            assert not client.data(good, since=middle["deployedAt"], until=until)["coverage"]["complete"]
        assert [deploy["outcome"] for deploy in client.data(query, until=until)["nodes"]] == ["UNDONE", "GOOD"]
        assert client.data(good, since=middle["deployedAt"], until=until)["coverage"]["complete"]

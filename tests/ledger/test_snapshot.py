"""A temporary ledger records only the apps that a query asks about, and answers as if it had them all."""

import asyncio
import re
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from gateway.demo import write_demo
from gateway.ledger.records import AnalysisStatus, Period, from_seconds
from gateway.ledger.scope import LedgerScope
from gateway.ledger.sql import tables
from gateway.ledger.view import LedgerView
from tests.running import run_command, serving

pytestmark = pytest.mark.slow

NOW = int(time.time())
PAST = """query($where: GitOpsScope, $since: DateTime!, $until: DateTime!, $now: DateTime!) {
  gitOpsEvents(where: $where, first: 1000) {
    totalCount stale ...Coverage
    nodes { id at kind subject { name paletteReady } deploy { deployId outcome } changes { path before after } }
  }
  palette: gitOpsEvents(where: $where, kind: [PALETTE_CHANGED], since: $now) { totalCount ...Coverage }
  gitOpsAppsAt(where: $where, time: $now) { coverage { complete } nodes { name health paletteReady } }
  gitOpsDeliveryMetrics(where: $where, since: $since, until: $until, by: APP) {
    reason coverage { complete since }
    rows { group deploys knownDays failedDeploys unjudged leadTime { count medianSeconds } }
  }
}
fragment Coverage on GitOpsEventConnection { coverage { complete since gaps { plane } } }"""
TIMES = {"since": from_seconds(NOW - 90 * 86_400), "until": from_seconds(NOW - 600), "now": from_seconds(NOW)}


@pytest.fixture(scope="module")
def demo_files(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))


@contextmanager
def serving_files(demo_files, **options):
    mirrors = [f"{url}={folder}" for url, folder in demo_files.mirrors.items()]
    with serving(files=list(map(str, demo_files.manifests)), git_mirror=mirrors) as client:
        client.ledger = client.gateway.services.ledger
        client.ledger.started_at = NOW
        client.ledger.options = replace(client.ledger.options, **options)
        yield client


@pytest.fixture(scope="module")
def whole(demo_files):
    """A ledger with a past records every app at once."""
    with serving_files(demo_files, past=list) as client:
        yield client


def on_loop(client, work):
    return asyncio.run_coroutine_threadsafe(work, client.loop).result(60)


def recorded(client):
    return on_loop(client, client.ledger.read(lambda connection: set(connection.scalars(select(tables.apps.c.name)))))


def past(client, where):
    reply = client.reply(PAST, where=where, **TIMES)
    assert "errors" not in reply
    # In every ledger, different apps' events of one second come in the order of their recording.
    reply["data"]["gitOpsEvents"]["nodes"].sort(key=lambda event: (event["at"], event["subject"]["name"]))
    return reply


def named(client, where):
    query = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where, first: 1000) { nodes { name } } }"
    return {node["name"] for node in client.data(query, where=where)["nodes"]}


def test_each_scope_records_its_own_apps_and_gets_the_same_answer(demo_files, whole):
    scopes = [
        {"project": ["no-such-project"]},
        {"name": ["shop-chekout"]},
        {"id": ["GitOpsApp:files/argocd/certificates"]},
        {"name": ["accounts-login"]},
        {"service": ["edge-proxy"]},
        {"project": ["org-01"]},
        {"labelSelector": "team=shop"},
        {"environment": ["staging"]},
        {},
    ]
    expected = set()
    with serving_files(demo_files) as client:
        for where in scopes:
            assert past(client, where) == past(whole, where), where
            expected |= named(client, where)
            assert recorded(client) == expected, where
    assert expected == recorded(whole)


def test_an_outcome_records_and_analyzes_only_its_app(demo_files, whole):
    query = '{ gitOpsApp(name: "shop-checkout") { history { outcome } lastGoodDeploy { deployId } } }'
    by_outcome = '{ gitOpsDeploys(where: {project: ["org-01"]}, outcome: [GOOD]) { nodes { deployId app { name } } } }'
    with serving_files(demo_files) as client:
        assert client.data(query) == whole.data(query)
        assert recorded(client) == {"shop-checkout"}
        assert client.data(by_outcome) == whole.data(by_outcome) != {"nodes": []}
        assert recorded(client) == {"shop-checkout"} | named(client, {"project": ["org-01"]})


def test_metrics_leave_the_deploys_outside_their_scope_unanalyzed(demo_files):
    waiting = select(func.count()).where(tables.judgements.c.verdict == AnalysisStatus.WAITING.value)
    with serving_files(demo_files) as client:
        deploys = client.data('{ gitOpsEvents(where: {project: ["org-00"]}, kind: [DEPLOYED]) { totalCount } }')
        past(client, {"project": ["org-01"]})
        left = on_loop(client, client.ledger.read(lambda connection: connection.scalar(waiting)))
    assert left == deploys["totalCount"] > 0


@pytest.mark.parametrize("where", [{"project": ["platform"]}, {"label_selector": "service=edge-proxy"}])
def test_apps_that_another_query_records_meanwhile_stay_out_of_a_scope(demo_files, where):
    async def count_before_and_after(client):
        view = LedgerView(client.ledger, client.gateway.engine.view(None))
        chosen = await view.choose(LedgerScope(where))
        before = await view.deploys(chosen, Period(), 1, None)
        await view.choose(LedgerScope({}))
        after = await view.deploys(chosen, Period(), 1, None)
        return before.total_count, after.total_count

    with serving_files(demo_files) as client:
        before, after = on_loop(client, count_before_and_after(client))
    assert before == after > 0


@pytest.mark.parametrize(
    "words",
    [
        ("show", "certificates"),  # It has a parent.
        ("show", "accounts-login"),  # It has an ApplicationSet and a Palette counterpart.
        ("show", "shop-chekout"),
        ("changes", "shop-checkout"),
        ("changes", "--project=org-01", "--since=30d"),
        ("metrics", "--project=org-01,org-1", f"--since={TIMES['since']}", f"--until={TIMES['until']}"),
    ],
)
def test_a_command_prints_what_it_does_with_a_server(demo_files, whole, words):
    source = [f"--files={path}" for path in demo_files.manifests]
    source += [f"--git-mirror={url}={folder}" for url, folder in demo_files.mirrors.items()]
    alone, served = run_command(*words, "-o", "json", *source), run_command(*words, "-o", "json", "--url", whole.url)
    assert (alone.exit_code, without_times(alone.output)) == (served.exit_code, without_times(served.output))


def without_times(text):
    """The two gateways start, and are asked, at different times."""
    return re.sub(r"\d{4}-\d\d-\d\d[T ][\d:]+", "TIME", text)


def test_the_demos_past_leads_up_to_its_present():
    states = "nodes { name health sync }"
    with serving(demo=True) as client:
        just_before = from_seconds(client.gateway.services.ledger.started_at - 1)
        then = client.data(f'{{ gitOpsAppsAt(time: "{just_before}") {{ {states} }} }}')["nodes"]
        now = client.data(f"{{ gitOpsApps {{ {states} }} }}")["nodes"]
    assert then
    assert [app for app in then if app not in now] == []

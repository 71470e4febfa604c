"""The ledger with 100 deploys for each app, on SQLite and on PostgreSQL."""

import json
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from bench import ledgers
from bench.lab import PEER, Cluster, Lab, peak_memory, say
from bench.report import Row, at_most, duration, megabytes, within_budget
from bench.traffic import Request, for_seconds, in_turn, repeat
from bench.workload import graphql, with_values
from gateway.ledger.records import from_seconds
from tests.lab.postgres import Postgres

DEPLOYS_PER_APP = 100
CHANGES_PER_SECOND = 200
CHANGED_APPS = 700
APPS_PER_PAUSE = 350  # An API server keeps changes for 75 s, so a pause must be shorter than that.
DAY = 86_400
APPLICATIONS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications"
_EVENT = "id at kind subject { name project health sync } deploy { deployId revision } changes { path before after }"
_PAST_APP = "name namespace project health sync"
_FIGURES = """group deploys deploysPerDay leadTime { medianSeconds p90Seconds } changeFailRate
    recoveryTime { medianSeconds p90Seconds } reworkRate failedSyncs unjudged"""


class Database(NamedTuple):
    name: str
    url: str
    tenth_url: str  # a ledger of the same apps with a tenth of the deploys
    size: int


def _days_ago(days: float) -> str:
    return from_seconds(int(time.time() - days * DAY))


def events(number: int) -> Request:
    until = _days_ago(number * 7.3 % 300)
    return graphql(f'gitOpsEvents(until: "{until}") {{ totalCount nodes {{ {_EVENT} }} }}')


def fleet_at(number: int) -> Request:
    time = _days_ago(10 + number * 17.3 % 300)
    return graphql(f'gitOpsAppsAt(time: "{time}", first: 10000) {{ totalCount nodes {{ {_PAST_APP} }} }}')


def metrics(number: int) -> Request:
    period = f'since: "{_days_ago(92 + number)}", until: "{_days_ago(2 + number)}"'
    return graphql(f"gitOpsDeliveryMetrics({period}, by: PROJECT) {{ rows {{ {_FIGURES} }} }}")


def _counter(client, name: str, **labels: str) -> float:
    samples = (
        each for family in text_string_to_metric_families(client.http.get("/metrics").text) for each in family.samples
    )
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def _answer(client, request: Request) -> dict:
    return client.data(json.loads(request.body)["query"])


def _recording(cluster: Cluster, url: str, *flags: str):
    return cluster.recording_gateway(f"--ledger={url}", f"--plane-name={ledgers.PLANE}", *flags)


async def _fill(lab: Lab, postgres: Postgres) -> list[Database]:
    cluster, now, folder = lab.cluster, int(time.time()), lab.folder / "ledger"
    listed = cluster.kubernetes.request("GET", APPLICATIONS)[1]["items"]
    manifests = {item["metadata"]["name"]: item for item in listed}
    samples = [ledgers.record_sample(folder / str(n), n, now) for n in (DEPLOYS_PER_APP, DEPLOYS_PER_APP // 10)]
    files = [folder / "whole.db", folder / "tenth.db"]
    urls = {"SQLite": [f"sqlite:///{file}" for file in files], "PostgreSQL": [postgres.database() for _ in samples]}
    for name, own in urls.items():
        say(f"Filling {name} with {lab.apps * DEPLOYS_PER_APP:,} deploys")
        for url, sample in zip(own, samples, strict=True):
            await ledgers.fill(url, sample, cluster.work.apps, manifests)
    for url in urls["PostgreSQL"]:
        postgres.sql("VACUUM ANALYZE", url)  # as autovacuum would have done over the year
    sizes = {
        "SQLite": files[0].stat().st_size,
        "PostgreSQL": int(
            postgres.sql("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables", urls["PostgreSQL"][0])
        ),
    }
    return [Database(name, *own, sizes[name]) for name, own in urls.items()]


def _check_answers(client, apps: int) -> None:
    deploys = client.data("{ gitOpsEvents(kind: [DEPLOYED]) { totalCount } }")["totalCount"]
    rows = _answer(client, metrics(0))["rows"]
    found = {
        "every deploy": deploys == apps * DEPLOYS_PER_APP,
        "a full page": len(_answer(client, events(1))["nodes"]) == 100,
        "every app": _answer(client, fleet_at(1))["totalCount"] == apps,
        "every project": len(rows) == apps // 100,
        "a quarter's deploys": 0.2 < sum(row["deploys"] for row in rows) / deploys < 0.3,
        "judged deploys": all(row["changeFailRate"] and not row["unjudged"] for row in rows),
    }
    if lacking := [what for what, is_there in found.items() if not is_there]:
        raise RuntimeError(f"the ledger's answers lack {', '.join(lacking)}")


async def _peer_memory(cluster: Cluster) -> int:
    """Return argocd-server's peak after the requests of the `argocd` suite."""
    work = cluster.work
    async with cluster.peer():
        await in_turn(15, (cluster.argocd.url, work.argo_board))
        await in_turn(100, (cluster.argocd.url, work.argo_team))
        await repeat(cluster.argocd.url, work.argo_one, for_seconds(10), connections=32)
        return peak_memory(cluster.argocd.running[PEER].pid)


async def _queries(cluster: Cluster, database: Database, peer_memory: int):
    work, name = cluster.work, database.name

    def team_events(number: int) -> Request:
        where = f'where: {{project: ["{work.teams[number * 37 % len(work.teams)]}"]}}'
        return graphql(f"gitOpsEvents({where}) {{ totalCount nodes {{ {_EVENT} }} }}")

    with _recording(cluster, database.url) as whole, _recording(cluster, database.tenth_url) as tenth:
        _check_answers(whole, len(work.apps))
        await with_values(whole.url)
        for what, request in (("100 events", events), ("100 events of a project", team_events)):
            ours, fewer = await in_turn(100, (whole.url, request), (tenth.url, request))
            yield within_budget(f"{name}: {what}", ours)
            yield at_most(f"{name}: {what}", ours, fewer, "a tenth of the rows", 1.5)

        past, figures, board = await in_turn(10, (whole.url, fleet_at), (whole.url, metrics), (whole.url, work.board))
        yield at_most(f"{name}: the fleet at a past time", past, board, "Board", 20)
        yield at_most(f"{name}: 90 days of metrics by project", figures, board, "Board", 20)

        ours = peak_memory(whole.process.pid)
        sizes, result = (megabytes(ours), f"{PEER}: {megabytes(peer_memory)}"), f"{ours / peer_memory:.2f} of it"
        yield Row(f"{name}: peak memory", *sizes, result, "at most a fifth", ours * 5 <= peer_memory)

    with _recording(cluster, database.url, "--no-preload-values") as client:  # so that no branch is being polled
        await in_turn(1, (client.url, fleet_at), (client.url, metrics))
        runs = int(_counter(client, "gateway_upstream_calls_total", system="git"))
    yield Row(f"{name}: git processes for a past fleet and metrics", str(runs), "", str(runs), "none", runs == 0)


def _start_up(cluster: Cluster, databases: list[Database]):
    sides = [{"command": [sys.executable, "-m", "bench.no_ledger"]}, *({} for _ in databases)]
    flags = [(), *((f"--ledger={database.url}",) for database in databases)]
    seconds: list[list[float]] = [[] for _ in sides]
    for _ in range(3):
        for options, own, taken in zip(sides, flags, seconds, strict=True):
            started = time.perf_counter()
            with cluster.gateway(*own, f"--plane-name={ledgers.PLANE}", **options):
                taken.append(time.perf_counter() - started)
    without, *others = map(statistics.median, seconds)
    for database, ours in zip(databases, others, strict=True):
        compared = (duration(ours), f"no ledger: {duration(without)}", f"{ours / without:.2f}x the time")
        yield Row(f"{database.name}: start to ready", *compared, "1.1x", ours <= 1.1 * without)


def _change_apps(cluster: Cluster, names: list[str]) -> int:
    """Turn some apps Progressing, deploy them and turn them Healthy. Returns the number of changes."""
    kubernetes = cluster.kubernetes

    def patch(name: str, status: dict) -> dict:
        code, app = kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", {"status": status})
        if code != 200:
            raise RuntimeError(f"{name} was not changed: {app}")
        return app

    def change(name: str) -> None:
        history, now = patch(name, {"health": {"status": "Progressing"}})["status"]["history"], _days_ago(0)
        entry = history[-2] | {"id": DEPLOYS_PER_APP, "deployStartedAt": now, "deployedAt": now}
        patch(name, {"history": [*history[1:], entry]})
        patch(name, {"health": {"status": "Healthy"}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(change, names))
    return 3 * len(names)


def _seconds_to_record(client, events: float) -> float:
    """Let a paused gateway go on, and time it until it has written that many events since its start."""
    started = time.perf_counter()
    client.process.send_signal(signal.SIGCONT)
    while (written := _counter(client, "gateway_ledger_events_total")) < events:
        if time.perf_counter() - started > 60:
            gaps = _counter(client, "gateway_ledger_gaps_total")
            raise RuntimeError(f"the ledger has {written:.0f} of {events:.0f} events, and {gaps:.0f} gaps")
        time.sleep(0.1)
    return time.perf_counter() - started


def _keeping_up(cluster: Cluster, databases: list[Database]):
    """This API server cannot make 200 changes a second, so they are made while the gateways are paused."""
    names = [app.application for app in cluster.work.apps[:CHANGED_APPS]]
    with _recording(cluster, databases[0].url) as first, _recording(cluster, databases[1].url) as second:
        clients, changes, seconds = (first, second), 0, [0.0, 0.0]
        before = [_counter(client, "gateway_ledger_events_total") for client in clients]
        try:
            for start in range(0, len(names), APPS_PER_PAUSE):
                for client in clients:
                    client.process.send_signal(signal.SIGSTOP)
                changes += _change_apps(cluster, names[start : start + APPS_PER_PAUSE])
                for position, client in enumerate(clients):
                    seconds[position] += _seconds_to_record(client, before[position] + changes)
        finally:
            for client in clients:
                client.process.send_signal(signal.SIGCONT)
    for database, taken in zip(databases, seconds, strict=True):
        result, is_met = f"{changes / taken:,.0f} a second", changes / taken >= CHANGES_PER_SECOND
        yield Row(f"{database.name}: changes recorded", result, "", result, "200 a second", is_met)


async def rows(lab: Lab):
    cluster = lab.cluster
    with Postgres() as postgres:
        databases = await _fill(lab, postgres)
        peer_memory = await _peer_memory(cluster)
        for database in databases:
            each = f"{database.size / (lab.apps * DEPLOYS_PER_APP):,.0f} bytes a deploy"
            yield Row(f"{database.name}: size", megabytes(database.size), "", each, "", True)
            async for row in _queries(cluster, database, peer_memory):
                yield row
        for measure in (_start_up, _keeping_up):
            for row in measure(cluster, databases):
                yield row

"""A gateway's life from its start, beside argocd-server: queries, outcomes and memory."""

import time

from bench import fleets
from bench.lab import PEER, Cluster, Lab, childrens_memory, peak_memory, say, wait_until_judged
from bench.queries import every_kind
from bench.report import PATIENCE_SECONDS, Row, at_most, duration, faster, slowest_within, smaller, within
from bench.traffic import Timings, for_seconds, in_turn, link_to, repeat
from bench.workload import check_agreement, graphql, with_values
from tests.lab import fleet
from tests.preview.previewing import PULL, propose

_STARTS = 3
_EARLY_SECONDS = 15
_JUDGED_SHARE = 0.8
_JUDGING_SECONDS = 120
_LOAD_SECONDS = 5
_JUDGED = '{ gitOpsDeliveryMetrics(since: "2026-01-01T00:00:00Z") { rows { deploys unjudged } } }'


async def rows(lab: Lab):
    cluster = lab.cluster
    peer_starts = []
    for number in range(_STARTS):
        started = time.perf_counter()
        async with cluster.peer():
            peer_starts.append(time.perf_counter() - started)
            if number == 0:  # The check lists whole Applications, which must not count in a later peak.
                await _check_replies(cluster)
    async with cluster.peer():
        starts, early = await _first_seconds(cluster)
        yield at_most("Start to ready", starts, Timings(peer_starts), PEER, 1, chart=True)
        yield faster(f"Team, in the first {_EARLY_SECONDS} s after that", *early, PEER, 30, chart=True)
        with cluster.gateway() as gateway:  # Its ledger is new, so its peak memory includes the import.
            pid = gateway.process.pid
            yield _outcomes(cluster, gateway)
            await with_values(gateway.url)
            children = childrens_memory(pid)  # They end when they have been idle for a while.
            async for row in _queries(cluster, gateway.url):
                yield row
            theirs = peak_memory(cluster.argocd.running[PEER].pid)
            yield smaller("Peak memory, values loaded", peak_memory(pid) + children, theirs, PEER, 0.2, chart=True)
            yield await _every_kind(cluster, gateway.url)
            yield smaller("Peak memory after those", peak_memory(pid) + childrens_memory(pid), theirs, PEER, 0.25)


async def _check_replies(cluster: Cluster) -> None:
    with cluster.gateway("--ledger=memory") as gateway:
        async with link_to(gateway.url) as ours, link_to(cluster.argocd.url) as theirs:
            await check_agreement(cluster.work, ours, theirs)


async def _first_seconds(cluster: Cluster) -> tuple[Timings, list[Timings]]:
    """Start gateways with new ledgers. Return the times until ready, and those of Team on each side from then on."""
    starts, ours, theirs = [], [], []
    for number in range(_STARTS):
        started = time.perf_counter()
        with cluster.gateway(f"--ledger=sqlite:///{cluster.folder}/new-{number}.db") as gateway:
            starts.append(time.perf_counter() - started)
            is_early = for_seconds(_EARLY_SECONDS)
            async with link_to(gateway.url) as own, link_to(cluster.argocd.url) as other:
                while is_early():
                    ours.append((await own.timed(cluster.work.team(len(ours))))[0])
                    theirs.append((await other.timed(cluster.work.argo_team(len(theirs))))[0])
    return Timings(starts), [Timings(ours), Timings(theirs)]


def _outcomes(cluster: Cluster, gateway) -> Row:
    deploys, started = len(cluster.work.apps) * fleets.RELEASES, time.perf_counter()
    wait_until_judged(gateway, deploys * _JUDGED_SHARE)
    seconds = time.perf_counter() - started
    wait_until_judged(gateway, deploys)
    (row,) = gateway.data(_JUDGED)["rows"]
    if row != {"deploys": deploys, "unjudged": 0}:
        raise RuntimeError(f"not every deploy has been judged: {row}")
    return within(f"Outcomes of {_JUDGED_SHARE:.0%} of {deploys:,} deploys, on a new ledger", seconds, _JUDGING_SECONDS)


async def _queries(cluster: Cluster, url: str):
    work, peer = cluster.work, cluster.argocd.url
    yield faster("Every app", *await in_turn(15, (url, work.board), (peer, work.argo_board)), PEER, 43, chart=True)
    yield faster("Team", *await in_turn(100, (url, work.team), (peer, work.argo_team)), PEER, 60, chart=True)
    same_text = await in_turn(100, (url, work.team_by_variable), (peer, work.argo_team))
    yield faster("Team, as one text with a variable", *same_text, PEER, 60)
    ours, theirs = [
        len((await repeat(side, request, for_seconds(_LOAD_SECONDS), connections=32)).seconds) / _LOAD_SECONDS
        for side, request in ((url, work.one_by_variable), (peer, work.argo_one))
    ]
    rates, ratio = (f"{ours:,.0f} a second", f"{PEER}: {theirs:,.0f} a second"), ours / theirs
    yield Row("One app, on 32 connections", *rates, f"{ratio:.1f}x as many", "10x", ratio >= 10, ratio)


async def _every_kind(cluster: Cluster, url: str) -> Row:
    repository, work = cluster.repository, cluster.work
    propose(repository, fleet.values_files(work.apps[:1], fleets.RELEASES))
    warm = {}
    async with link_to(url) as link:
        for name, selection in every_kind(work, repository.url, repository.git("rev-parse", "main"), PULL).items():
            first, *later = [(await link.timed(graphql(selection)))[0] for _ in range(6)]
            warm[name] = Timings(later)
            say(f"{name}: {duration(first)} at first, then {duration(warm[name].median)}")
    return slowest_within("kinds of query, warm", warm, PATIENCE_SECONDS)

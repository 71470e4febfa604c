"""Start, Board, Team, one app and memory, beside argocd-server."""

import asyncio
import statistics
import time

from bench.lab import PEER, Lab, peak_memory, wait_until_recording
from bench.report import Row, duration, faster, megabytes, prompt
from bench.traffic import for_seconds, in_turn, link_to, repeat
from bench.workload import check_agreement, with_values


async def rows(lab: Lab):
    cluster = lab.cluster
    async with cluster.peer():
        await _check_replies(cluster)
        yield await _start_up(cluster)  # It restarts argocd-server, so the check's full list is not in its peak.
        async for row in _queries(cluster):
            yield row


async def _check_replies(cluster) -> None:
    with cluster.gateway() as gateway:
        async with link_to(gateway.url) as ours, link_to(cluster.argocd.url) as theirs:
            await check_agreement(cluster.work, ours, theirs)


async def _start_up(cluster):
    ours, theirs = [], []
    for _ in range(3):
        cluster.argocd.stop(PEER)
        started = time.perf_counter()
        with cluster.gateway():
            ours.append(time.perf_counter() - started)
        started = time.perf_counter()
        cluster.argocd.start_server()
        await cluster.peer_has_every_app()
        theirs.append(time.perf_counter() - started)
    our, their = statistics.median(ours), statistics.median(theirs)
    result = f"{our / their:.2f} of its time"
    return Row(
        "Start to ready",
        duration(our),
        f"{PEER}: {duration(their)}",
        result,
        "no slower",
        our <= their,
        their / our,
    )


async def _first_import(gateway, work) -> Row:
    started = time.perf_counter()
    importing = asyncio.create_task(asyncio.to_thread(wait_until_recording, gateway))
    probed = await repeat(gateway.url, work.one, lambda: not importing.done(), pause=0.1)
    await importing
    return prompt(f"One app, during the {duration(time.perf_counter() - started)} of a new ledger's import", probed)


async def _queries(cluster):
    work, peer = cluster.work, cluster.argocd.url
    # The ledger is new, so that the peak memory includes its first import.
    with cluster.gateway(f"--ledger=sqlite:///{cluster.folder / 'new.db'}") as gateway:
        url = gateway.url
        yield await _first_import(gateway, work)
        await with_values(url)
        yield faster("Board", *await in_turn(15, (url, work.board), (peer, work.argo_board)), PEER, 40, chart=True)
        yield faster("Team", *await in_turn(100, (url, work.team), (peer, work.argo_team)), PEER, 30, chart=True)

        new_text, same_text, theirs = [
            len((await repeat(side, request, for_seconds(10), connections=32)).seconds) / 10
            for side, request in ((url, work.one), (url, work.one_by_variable), (peer, work.argo_one))
        ]
        for how, ours, times in (("same text", same_text, 10), ("new text each time", new_text, 1)):
            rates, ratio = (f"{ours:,.0f} a second", f"{PEER}: {theirs:,.0f} a second"), ours / theirs
            yield Row(f"One app, 32 connections, {how}", *rates, f"{ratio:.1f}x", f"{times}x", ratio >= times, ratio)

        ours, theirs = peak_memory(gateway.process.pid), peak_memory(cluster.argocd.running[PEER].pid)
        sizes = megabytes(ours), f"{PEER}: {megabytes(theirs)}"
        result = f"{ours / theirs:.2f} of it"
        yield Row("Peak memory, values loaded", *sizes, result, "at most a fifth", ours * 5 <= theirs, theirs / ours)

"""The first query for values, once the gateway has had time to read them in the background."""

import asyncio

import psutil

from bench.lab import Lab
from bench.report import at_most
from bench.traffic import Timings, link_to
from bench.workload import graphql

_ROUNDS = 3
_IDLE_SECONDS = 3
_IDLE_PERCENT = 30  # Analyzing the ledger's old deploys takes up to a fifth of a core, for many minutes.


async def rows(lab: Lab):
    cluster = lab.cluster
    first, warm = [], []
    for _ in range(_ROUNDS):
        with cluster.gateway() as gateway:
            await _until_idle(gateway.process.pid)
            async with link_to(gateway.url) as link:
                await link.timed(graphql("gitOpsPlanes { name }"))  # The first request of any kind imports code.
                first.append((await link.timed(cluster.work.join(0)))[0])
                warm += [(await link.timed(cluster.work.join(0)))[0] for _ in range(10)]
    work = "The first join of 1,000 apps, after loading in the background"
    yield at_most(work, Timings(first), Timings(warm), "asked again", 2)


async def _until_idle(pid: int) -> None:
    """Waits until the process has gone a while with little work. It is sent no request meanwhile."""
    process = psutil.Process(pid)
    async with asyncio.timeout(300):
        while await asyncio.to_thread(process.cpu_percent, _IDLE_SECONDS) > _IDLE_PERCENT:
            pass

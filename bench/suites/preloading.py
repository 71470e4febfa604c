"""The first query for values, once the gateway has had time to read them in the background."""

import asyncio
import time

import psutil

from bench.lab import Lab
from bench.report import at_most, duration
from bench.traffic import Timings, link_to
from bench.workload import graphql

_ROUNDS = 3
_IDLE_SECONDS = 3


async def rows(lab: Lab):
    cluster = lab.cluster
    first, warm, loading = [], [], []
    for _ in range(_ROUNDS):
        with cluster.gateway() as gateway:
            loading.append(await _until_idle(gateway.process.pid))
            async with link_to(gateway.url) as link:
                await link.timed(graphql("gitOpsPlanes { name }"))  # The first request of any kind imports code.
                first.append((await link.timed(cluster.work.join(0)))[0])
                warm += [(await link.timed(cluster.work.join(0)))[0] for _ in range(10)]
    work = f"The first join of 1,000 apps, after {duration(Timings(loading).median)} of loading in the background"
    yield at_most(work, Timings(first), Timings(warm), "asked again", 2)


async def _until_idle(pid: int) -> float:
    """Returns the seconds after which the process went a while without work. It is sent no request meanwhile."""
    process, started = psutil.Process(pid), time.perf_counter()
    busy_until = started
    async with asyncio.timeout(300):
        while time.perf_counter() < busy_until + _IDLE_SECONDS:
            if await asyncio.to_thread(process.cpu_percent, 0.5) > 10:
                busy_until = time.perf_counter()
    return busy_until - started

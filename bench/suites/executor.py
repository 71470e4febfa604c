"""The gateway's executor beside stock Strawberry's."""

import sys
from pathlib import Path

from bench.lab import Lab
from bench.report import faster
from bench.traffic import in_turn, link_to
from bench.workload import with_values

ROOT = Path(__file__).parents[2]


async def rows(lab: Lab):
    cluster = lab.cluster
    with (
        cluster.idle_gateway() as gateway,
        cluster.gateway(command=(sys.executable, "-m", "bench.stock"), cwd=ROOT) as stock,
    ):
        for url in (gateway.url, stock.url):
            await with_values(url)
        async with link_to(gateway.url) as ours, link_to(stock.url) as theirs:
            if await ours.json(cluster.work.join(0)) != await theirs.json(cluster.work.join(0)):
                raise RuntimeError("stock execution gives another answer")
        timings = await in_turn(20, (gateway.url, cluster.work.join), (stock.url, cluster.work.join))
        yield faster("Join of 1,000 apps", *timings, "stock Strawberry", 5)

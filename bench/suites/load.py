"""How promptly the gateway answers while it is busy."""

import asyncio
import re

from bench.lab import Lab
from bench.report import prompt
from bench.subscribers import fan_out
from bench.traffic import for_seconds, link_to, repeat
from bench.workload import graphql, with_values
from tests.lab import fleet


async def rows(lab: Lab):
    cluster = lab.cluster
    with cluster.recording_gateway() as gateway:
        url, work = gateway.url, cluster.work
        await with_values(url)
        lasting = for_seconds(10)
        probed, _ = await asyncio.gather(
            repeat(url, work.one, lasting, pause=0.01), repeat(url, work.board, lasting, connections=4)
        )
        yield prompt("One app, while 4 clients fetch boards", probed)
        for selections, rate in ((10, 20), (200, 60)):
            load = {"subscribers": 200, "selections": selections, "rate": rate, "seconds": 20}
            heard = await fan_out(url, cluster.kubernetes, work.apps, **load)
            yield prompt(f"A watch event to 200 subscribers: {selections} selections, {rate} a second", heard)
        relist = asyncio.create_task(_relist(cluster, url))
        probed = await repeat(url, work.one, lambda: not relist.done(), pause=0.01)
        await relist
        yield prompt("One app, during a relist", probed)


async def _relist(cluster, url: str) -> None:
    """A restarted API server cannot resume an old watch."""
    await asyncio.to_thread(cluster.kubernetes.apply, fleet.resource("v1", "Namespace", "newer-than-the-watch"))
    cluster.kubernetes.stop("kube-apiserver")
    await asyncio.to_thread(cluster.kubernetes.start_api_server)
    async with asyncio.timeout(280), link_to(url) as link:
        while (await link.json(graphql("gitOpsPlanes { stale }")))["data"]["gitOpsPlanes"][0]["stale"]:
            await asyncio.sleep(0.5)
    _, metrics = await asyncio.to_thread(cluster.kubernetes.request, "GET", "/metrics")
    listed = re.search(r'apiserver_response_sizes_sum.*"argoproj.io",resource="applications".*"LIST".* (.+)', metrics)
    if not listed or float(listed[1]) < 100 * len(cluster.work.apps):
        raise RuntimeError("the restart caused no relist")

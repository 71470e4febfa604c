"""How long a change takes to reach the last of many subscribers, who each select something else."""

from bench.lab import Lab
from bench.report import within
from bench.subscribers import fan_out

_LOAD = {"subscribers": 200, "selections": 200, "rate": 60, "seconds": 20}


async def rows(lab: Lab):
    cluster = lab.cluster
    with cluster.idle_gateway() as gateway:
        heard = await fan_out(gateway.url, cluster.kubernetes, cluster.work.apps, **_LOAD)
    yield within("A change to 200 subscribers, at 60 a second (p99)", heard.p99, 0.25)

"""The first time that a gateway is asked for what it must read from git."""

from bench.lab import Lab
from bench.report import within
from bench.traffic import Timings, link_to
from bench.workload import graphql

_ROUNDS = 3
_VALUES = "gitOpsApps(first: 10000) { nodes { helmValues { values } } }"
_CHANGES = """gitOpsApps(first: 1000) {
  nodes { lastDeploy { changes { commits { sha } files { path } values { path before after } } } } }"""
# Each budget is half of what release 0.1.0 took on two cores.
_WORK = {
    "First `helmValues` of every app": (_VALUES, 1.75),
    "First `lastDeploy { changes }` of 1,000 apps": (_CHANGES, 1.05),
}


async def rows(lab: Lab):
    for work, (selection, budget) in _WORK.items():
        seconds = []
        for _ in range(_ROUNDS):
            with lab.cluster.idle_gateway() as gateway:
                async with link_to(gateway.url) as link:
                    seconds.append((await link.timed(graphql(selection)))[0])
        yield within(work, Timings(seconds).median, budget)

"""The objects of 200 Helm apps at a new commit, beside Argo CD's `/manifests`."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import aiohttp

from bench.lab import PEER, Lab, say
from bench.report import faster
from bench.traffic import Timings, link_to
from bench.workload import graphql
from tests.lab import fleet, tools
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon, Repository
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import LOOPBACK
from tests.running import serving_command

APPS = [f"app-{number:03}" for number in range(200)]
AT_ONCE = 4
ROUNDS = 3
POLL_SECONDS = 1
TARGETS = {"every app's values changed": 1.5, "no app's inputs changed": 50}


def _chart_files(lab: Lab) -> tuple[str, dict[str, bytes]]:
    """Return the name and files of the chart in the folder BENCH_CHART, or else of the one that `helm create` makes."""
    folder = Path(os.environ.get("BENCH_CHART") or lab.folder / "rendering/starter")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([tools.helm(3), "create", folder], check=True, capture_output=True)
    files = (path for path in folder.rglob("*") if path.is_file())
    return folder.name, {f"chart/{path.relative_to(folder)}": path.read_bytes() for path in files}


def _values(number: int) -> dict[str, str]:
    return {f"values/{name}.yaml": f"nameOverride: {name}-{number}\n" for name in APPS}


def _application(name: str, repository: Repository) -> dict:
    source = {"repoURL": repository.url, "path": "chart", "helm": {"valueFiles": [f"/values/{name}.yaml"]}}
    spec = {"project": "default", "destination": {"server": fleet.IN_CLUSTER, "namespace": name}, "source": source}
    idle = {"argocd.argoproj.io/skip-reconcile": "true"}  # So only the timed requests make Argo CD render.
    return fleet.resource(fleet.ARGO, "Application", name, "argocd", annotations=idle) | {"spec": spec}


async def _ask_argocd(session: aiohttp.ClientSession, commit: str) -> tuple[float, list[int]]:
    """Return the seconds that it takes to get every app's objects, and how many each has."""
    waiting, bodies, started = iter(APPS), {}, time.perf_counter()

    async def work() -> None:
        for name in waiting:
            async with session.get(f"/api/v1/applications/{name}/manifests", params={"revision": commit}) as reply:
                bodies[name] = await reply.read()

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return time.perf_counter() - started, [len(json.loads(bodies[name])["manifests"]) for name in APPS]


async def _ask_gateway(url: str, selection: str) -> tuple[float, list[dict]]:
    request = graphql(f"gitOpsApps(first: {len(APPS)}) {{ nodes {{ manifests {{ {selection} }} }} }}")
    async with link_to(url) as link:
        seconds, body = await link.timed(request)
    return seconds, [app["manifests"] for app in json.loads(body)["data"]["gitOpsApps"]["nodes"]]


async def _round(url: str, peer: aiohttp.ClientSession, commit: str) -> tuple[float, float]:
    await asyncio.sleep(2 * POLL_SECONDS)  # until the gateway has seen the commit
    ours, rendered = await _ask_gateway(url, "objects reason")
    theirs, counts = await _ask_argocd(peer, commit)
    for name, own, amount in zip(APPS, rendered, counts, strict=True):
        if own["reason"] or len(own["objects"]) != amount:
            raise RuntimeError(f"{name} has {len(own['objects'])} objects, and in Argo CD {amount}: {own['reason']}")
    return ours, theirs


async def rows(lab: Lab):
    with ExitStack() as stack:
        chart, files = _chart_files(lab)
        say(f"Rendering the chart {chart} for {len(APPS)} apps")
        kubernetes = stack.enter_context(Kubernetes(lab.folder / "rendering/kubernetes")).boot()
        repository = stack.enter_context(GitDaemon(lab.folder / "rendering/git")).boot().repository("charts")
        argocd = stack.enter_context(ArgoCd(lab.folder / "rendering/argocd", kubernetes)).boot()
        first = repository.commit("Begin", files | _values(0))
        kubernetes.create_many(_application(name, repository) for name in APPS)
        flags = (
            *(f"--kubeconfig={kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}"),
            *(f"--git-poll-seconds={POLL_SECONDS}", "--max-operation-seconds=600"),
        )
        log = lab.folder / "rendering/gateway.log"
        gateway = stack.enter_context(serving_command(*flags, log=log, env=tools.environment()))
        numbers = count(1)
        edits = (lambda: _values(next(numbers)), lambda: {"README.md": str(next(numbers))})
        async with aiohttp.ClientSession(f"http://{LOOPBACK}:{argocd.port}", raise_for_status=True) as peer:
            await _round(gateway.url, peer, first)  # to warm up
            for (change, target), edit in zip(TARGETS.items(), edits, strict=True):
                times = [await _round(gateway.url, peer, repository.commit("Edit", edit())) for _ in range(ROUNDS)]
                ours, theirs = (Timings(list(side)) for side in zip(*times, strict=True))
                yield faster(f"Objects of {len(APPS)} apps of the chart {chart}: {change}", ours, theirs, PEER, target)

"""The objects of 200 Helm apps at a new commit, beside Argo CD's `/manifests`."""

import asyncio
import json
import subprocess
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

import aiohttp
import msgspec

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
POLL_SECONDS = 1
TARGETS = {"every app's values changed": 1.5, "no app's inputs changed": 50}


class Chart(NamedTuple):
    name: str
    files: dict[str, bytes]
    rounds: int
    page_size: int


class Rendered(NamedTuple):
    objects: int
    reason: str | None


def files_in(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def starter_chart(lab: Lab) -> dict[str, bytes]:
    """Return the files that `helm create` makes."""
    subprocess.run([tools.helm(3), "create", lab.folder / "starter"], check=True, capture_output=True)
    return files_in(lab.folder / "starter")


def _values(number: int) -> dict[str, str]:
    return {f"values/{name}.yaml": f"nameOverride: {name}-{number}\n" for name in APPS}


def helm_application(name: str, repository: Repository) -> dict:
    source = {"repoURL": repository.url, "path": "chart", "helm": {"valueFiles": [f"/values/{name}.yaml"]}}
    spec = {"project": "default", "destination": {"server": fleet.IN_CLUSTER, "namespace": name}, "source": source}
    idle = {"argocd.argoproj.io/skip-reconcile": "true"}  # So only the timed requests make Argo CD render.
    return fleet.resource(fleet.ARGO, "Application", name, "argocd", annotations=idle) | {"spec": spec}


async def ask_argocd(session: aiohttp.ClientSession, commit: str, apps: list[str]) -> tuple[float, list[int]]:
    """Return the seconds that it takes to get these apps' objects, and how many each has."""
    waiting, bodies, started = iter(apps), {}, time.perf_counter()

    async def work() -> None:
        for name in waiting:
            async with session.get(f"/api/v1/applications/{name}/manifests", params={"revision": commit}) as reply:
                bodies[name] = await reply.read()

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return time.perf_counter() - started, [len(json.loads(bodies[name])["manifests"]) for name in apps]


async def _ask_gateway(url: str, page_size: int, apps: list[str]) -> tuple[float, list[Rendered]]:
    """Return the seconds that it takes to get the objects of the first apps, one page after another, and those."""
    total, rendered, after = 0.0, [], None
    selection = "pageInfo { endCursor } nodes { manifests { objects reason } }"
    while len(rendered) < len(apps):
        arguments = f"first: {min(page_size, len(apps))}, after: {json.dumps(after)}"
        async with link_to(url) as link:
            seconds, body = await link.timed(graphql(f"gitOpsApps({arguments}) {{ {selection} }}"))
        page = msgspec.json.decode(body)["data"]["gitOpsApps"]
        total, after = total + seconds, page["pageInfo"]["endCursor"]
        rendered += (Rendered(len(app["manifests"]["objects"]), app["manifests"]["reason"]) for app in page["nodes"])
    return total, rendered


async def _round(url: str, peer: aiohttp.ClientSession, chart: Chart, commit: str, apps=APPS) -> tuple[float, float]:
    await asyncio.sleep(2 * POLL_SECONDS)  # until the gateway has seen the commit
    ours, rendered = await _ask_gateway(url, chart.page_size, apps)
    theirs, counts = await ask_argocd(peer, commit, apps)
    for name, own, amount in zip(apps, rendered, counts, strict=True):
        if own.reason or own.objects != amount:
            raise RuntimeError(f"{name} has {own.objects} objects, and in Argo CD {amount}: {own.reason}")
    return ours, theirs


async def rows(lab: Lab):
    async for row in rows_of(Chart("starter", starter_chart(lab), rounds=3, page_size=len(APPS)), lab):
        yield row


async def rows_of(chart: Chart, lab: Lab):
    folder = lab.folder / f"rendering-{chart.name}"
    with ExitStack() as stack:
        say(f"Rendering the chart {chart.name} for {len(APPS)} apps")
        kubernetes = stack.enter_context(Kubernetes(folder / "kubernetes")).boot()
        repository = stack.enter_context(GitDaemon(folder / "git")).boot().repository("charts")
        argocd = stack.enter_context(ArgoCd(folder / "argocd", kubernetes)).boot()
        files = {f"chart/{name}": content for name, content in chart.files.items()}
        first = repository.commit("Begin", files | _values(0))
        kubernetes.create_many(helm_application(name, repository) for name in APPS)
        flags = (
            *(f"--kubeconfig={kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}"),
            *(f"--git-poll-seconds={POLL_SECONDS}", "--max-operation-seconds=600"),
        )
        log = folder / "gateway.log"
        gateway = stack.enter_context(serving_command(*flags, log=log, env=tools.environment()))
        numbers = count(1)
        edits = (lambda: _values(next(numbers)), lambda: {"README.md": str(next(numbers))})
        async with aiohttp.ClientSession(f"http://{LOOPBACK}:{argocd.port}", raise_for_status=True) as peer:
            await _round(gateway.url, peer, chart, first, APPS[: 2 * AT_ONCE])  # to warm up
            for (change, target), edit in zip(TARGETS.items(), edits, strict=True):
                commits = (repository.commit("Edit", edit()) for _ in range(chart.rounds))
                times = [await _round(gateway.url, peer, chart, commit) for commit in commits]
                ours, theirs = (Timings(list(side)) for side in zip(*times, strict=True))
                work = f"Objects of {len(APPS)} apps of the chart {chart.name}: {change}"
                yield faster(work, ours, theirs, PEER, target)

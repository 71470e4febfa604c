"""`live` for 50 apps, beside the same calls made directly to argocd-server."""

import asyncio
import json
import ssl
import time
from contextlib import ExitStack

import aiohttp

from bench.lab import PEER, Lab, say
from bench.report import Row, at_most
from bench.traffic import Timings, link_to
from bench.workload import graphql
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes
from tests.lab.secured_argocd import SecuredArgoCd
from tests.running import serving_command

APPS = [f"app-{number:02}" for number in range(50)]
OBJECTS = 12
AT_ONCE = 8
ROUNDS = 20
ALLOWED = 1.2
SELECTIONS = {
    "resource-tree": "resources { kind namespace name health message images parent }",
    "managed-resources": "drift { kind name difference fields { path before after } }",
}


def _start_argocd(lab: Lab, stack: ExitStack) -> SecuredArgoCd:
    """Start an Argo CD of its own, since only a controller can fill the cache that argocd-server answers from."""
    say(f"Waiting for real Argo CD to sync {len(APPS)} apps")
    kubernetes = stack.enter_context(Kubernetes(lab.folder / "live/kubernetes")).boot()
    repository = stack.enter_context(GitDaemon(lab.folder / "live/git")).boot().repository("live")
    policy = "p, gateway, applications, get, */*, allow"
    argocd = stack.enter_context(SecuredArgoCd(lab.folder / "live/argocd", kubernetes, policy)).boot()
    objects = [resource("v1", "ConfigMap", f"part-{number}") | {"data": {"mode": "a"}} for number in range(OBJECTS)]
    repository.commit("Begin", {f"app/{item['metadata']['name']}.json": json.dumps(item) for item in objects})
    for name in APPS:
        argocd.add_app(name, repository, "app", syncPolicy={"automated": {}})
    for name in APPS:
        argocd.await_status(name, "sync", "Synced")
    for name in APPS:
        kubernetes.request("PATCH", f"/api/v1/namespaces/{name}/configmaps/part-0", {"data": {"mode": "b"}})
    for name in APPS:
        argocd.await_status(name, "sync", "OutOfSync")
    return argocd


async def _direct(session: aiohttp.ClientSession, endpoint: str) -> float:
    """Return the seconds that it takes to fetch every app's reply, without decoding any."""
    waiting, started = iter(APPS), time.perf_counter()

    async def work() -> None:
        for name in waiting:
            async with session.get(f"/api/v1/applications/{name}/{endpoint}") as reply:
                await reply.read()

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return time.perf_counter() - started


async def _row(url: str, session: aiohttp.ClientSession, endpoint: str) -> Row:
    field = SELECTIONS[endpoint].split()[0]
    ours, theirs = [], []
    for number in range(-2, ROUNDS):  # two to warm up
        request = graphql(f"gitOpsApps {{ nodes {{ live {{ {SELECTIONS[endpoint]} }} }} }}")
        async with link_to(url) as link:
            seconds, body = await link.timed(request)
        counts = [len(app["live"][field]) for app in json.loads(body)["data"]["gitOpsApps"]["nodes"]]
        if counts != [OBJECTS if field == "resources" else 1] * len(APPS):
            raise RuntimeError(f"live {field}: the apps have {counts} items")
        direct = await _direct(session, endpoint)
        if number >= 0:
            ours.append(seconds)
            theirs.append(direct)
    work = f"`live {{ {field} }}` for {len(APPS)} apps"
    return at_most(work, Timings(ours), Timings(theirs), f"{PEER}, {AT_ONCE} calls at a time", ALLOWED)


async def rows(lab: Lab):
    with ExitStack() as stack:
        argocd = _start_argocd(lab, stack)
        flags = (
            *(f"--kubeconfig={argocd.kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}"),
            *(f"--argocd-url={argocd.url}", f"--argocd-ca-file={argocd.ca_file}"),
            *(f"--argocd-token-file={argocd.token_file}", "--argocd-cache-seconds=0"),
        )
        gateway = stack.enter_context(serving_command(*flags, log=lab.folder / "live/gateway.log"))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=argocd.ca_file))
        headers = {"Authorization": f"Bearer {argocd.token_file.read_text()}", "Accept-Encoding": "identity"}
        async with aiohttp.ClientSession(
            argocd.url, connector=connector, headers=headers, raise_for_status=True
        ) as peer:
            for endpoint in SELECTIONS:
                yield await _row(gateway.url, peer, endpoint)

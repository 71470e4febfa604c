"""What the suites share: a folder, and a real API server that holds the generated fleet."""

import asyncio
import re
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from bench import fleets
from bench.traffic import Request, link_to
from bench.workload import Workload
from tests.lab import tools
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon, Repository
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import wait_for
from tests.running import serving_command

PEER = "argocd-server"
_IDLE_SECONDS = 2.5  # longer than the pauses of a background job that has work left
_IDLE_PERCENT = 10


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def peak_memory(pid: int) -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def childrens_memory(pid: int) -> int:
    """Return what the process's idle git readers and renderers now add to the machine's memory."""
    total = 0
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += child.memory_full_info().pss
    return total


def wait_until_judged(client, deploys: float) -> None:
    """Wait until the gateway has judged so many deploys. It reads the metrics, since a query would slow the judging."""

    def judged() -> float:
        time.sleep(0.4)
        counts = re.findall(r"^gateway_ledger_judgements_total\S* (.+)", client.http.get("/metrics").text, re.MULTILINE)
        return sum(map(float, counts))

    wait_for("the outcomes", lambda: judged() >= deploys, 600)


@dataclass
class Cluster:
    folder: Path
    kubernetes: Kubernetes
    argocd: ArgoCd
    repository: Repository
    work: Workload

    @property
    def source(self) -> tuple[str, ...]:
        """The flags with which a command reads this cluster."""
        return f"--kubeconfig={self.kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}"

    def gateway(self, *flags: str, **options):
        """Serve this cluster with the shipped defaults, in a process of its own."""
        log = self.folder / "gateway.log"
        return serving_command(*self.source, *flags, log=log, env=tools.environment(), **options)

    @contextmanager
    def idle_gateway(self):
        """Do as `gateway`, and wait until its background work is done. All such gateways share one ledger."""
        with self.gateway() as client:
            process = psutil.Process(client.process.pid)
            wait_for("the background work", lambda: process.cpu_percent(_IDLE_SECONDS) < _IDLE_PERCENT, 600)
            yield client

    @asynccontextmanager
    async def peer(self):
        """Run argocd-server for the block alone, so that it takes no CPU from the other rows."""
        self.argocd.start_server()
        try:
            await self._peer_has_every_app()
            yield
        finally:
            self.argocd.stop(PEER)

    async def _peer_has_every_app(self) -> None:
        last = max(app.application for app in self.work.apps)
        async with asyncio.timeout(300), link_to(self.argocd.url) as link:
            while not (await link.json(Request(f"/api/v1/applications?name={last}"))).get("items"):
                await asyncio.sleep(0.1)


@dataclass
class Lab:
    folder: Path
    apps: int
    stack: ExitStack

    @cached_property
    def cluster(self) -> Cluster:
        """Fill the API server at first use, since that takes minutes and some suites do not need it."""
        say(f"Creating {self.apps:,} apps in a real API server")
        apps = fleets.members(self.apps)
        kubernetes = self.stack.enter_context(Kubernetes(self.folder / "kubernetes"))
        git = self.stack.enter_context(GitDaemon(self.folder / "git"))
        argocd = self.stack.enter_context(ArgoCd(self.folder / "argocd", kubernetes))
        repository = git.boot().repository("universe")
        fleets.fill_cluster(kubernetes.boot(), repository, apps)
        argocd.boot(controllers=False).stop(PEER)
        return Cluster(self.folder, kubernetes, argocd, repository, Workload(apps))

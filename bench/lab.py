"""What the suites share: a folder, and a real API server that holds the generated fleet."""

import asyncio
import re
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import fleets
from bench.traffic import Request, link_to
from bench.workload import Workload
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon, Repository
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import wait_for
from tests.running import serving_command

PEER = "argocd-server"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def peak_memory(pid: int) -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def wait_until_recording(client, token: str | None = None) -> None:
    """Wait until the gateway's ledger has caught up with the cluster, which a new one does by importing its history."""
    query = '{ gitOpsEvents(since: "2999-01-01T00:00:00Z") { stale coverage { complete } } }'

    def is_recording() -> bool:
        time.sleep(0.5)
        found = client.data(query, token)
        return found["coverage"]["complete"] and not found["stale"]

    wait_for("the ledger", is_recording, 600)


@dataclass
class Cluster:
    folder: Path
    kubernetes: Kubernetes
    argocd: ArgoCd
    repository: Repository
    work: Workload

    def gateway(self, *flags: str, **options):
        """Serve this cluster with the shipped defaults, in a process of its own."""
        source = (f"--kubeconfig={self.kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}")
        return serving_command(*source, *flags, log=self.folder / "gateway.log", **options)

    @contextmanager
    def recording_gateway(self, *flags: str, **options):
        """Do as `gateway`, and also wait for the ledger. Its judging of old deploys goes on in the background."""
        with self.gateway(*flags, **options) as client:
            wait_until_recording(client)
            yield client

    @asynccontextmanager
    async def peer(self):
        """Run argocd-server for the block alone, so that it takes no CPU from the other rows."""
        self.argocd.start_server()
        try:
            await self.peer_has_every_app()
            yield
        finally:
            self.argocd.stop(PEER)

    async def peer_has_every_app(self) -> None:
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

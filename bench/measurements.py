"""Each row of the table."""

import asyncio
import re
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import fleets
from bench.report import Row, duration, megabytes, timing
from bench.subscribers import fan_out
from bench.traffic import Request, for_seconds, in_turn, link_to, repeat
from bench.workload import Workload, check_agreement, every_page, graphql, load_values
from tests.lab import fleet
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes
from tests.lab.oidc import Issuer
from tests.running import serving_command

ROOT = Path(__file__).parents[1]
PEER = "argocd-server"
PROMPT_SECONDS = 0.25
UNCHANGED = 1.25  # the most by which a time may differ and count as the same


def peak_memory(pid: int) -> int:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


async def _with_values(url: str) -> float:
    async with link_to(url) as link:
        return await load_values(link)


def _faster(work: str, ours, theirs, other: str, times: int) -> Row:
    ratio = theirs.median / ours.median
    return Row(
        work,
        timing(ours),
        f"{other}: {timing(theirs)}",
        f"{ratio:.1f}x faster",
        f"{times}x",
        ratio >= times,
        ratio if other == PEER else None,
    )


def _prompt(work: str, timings) -> Row:
    return Row(
        work, timing(timings), "", f"p99 {duration(timings.p99)}", "p99 under 250 ms", timings.p99 < PROMPT_SECONDS
    )


@dataclass
class Bench:
    folder: Path
    kubernetes: Kubernetes
    argocd: ArgoCd
    work: Workload

    def gateway(self, *flags: str, **options):
        source = (f"--kubeconfig={self.kubernetes.kubeconfig}", f"--git-allow={GitDaemon.ALLOW}")
        return serving_command(*source, *flags, log=self.folder / "gateway.log", **options)

    async def start_up(self):
        ours, theirs = [], []
        for _ in range(3):
            self.argocd.stop(PEER)
            started = time.perf_counter()
            with self.gateway():
                ours.append(time.perf_counter() - started)
            started = time.perf_counter()
            self.argocd.start_server()
            await self._peer_has_every_app()
            theirs.append(time.perf_counter() - started)
        our, their = statistics.median(ours), statistics.median(theirs)
        result = f"{our / their:.2f} of its time"
        yield Row(
            "Start to ready",
            duration(our),
            f"{PEER}: {duration(their)}",
            result,
            "no slower",
            our <= their,
            their / our,
        )

    async def _peer_has_every_app(self) -> None:
        last = max(app.application for app in self.work.apps)
        async with asyncio.timeout(300), link_to(self.argocd.url) as link:
            while not (await link.json(Request(f"/api/v1/applications?name={last}"))).get("items"):
                await asyncio.sleep(0.1)

    async def beside_argocd(self):
        work, peer = self.work, self.argocd.url
        with self.gateway() as gateway:
            url = gateway.url
            await _with_values(url)
            yield _faster("Board", *await in_turn(15, (url, work.board), (peer, work.argo_board)), PEER, 10)
            yield _faster("Team", *await in_turn(100, (url, work.team), (peer, work.argo_team)), PEER, 10)

            ours, theirs = [
                len((await repeat(side, request, for_seconds(10), connections=32)).seconds) / 10
                for side, request in ((url, work.one), (peer, work.argo_one))
            ]
            rates = f"{ours:,.0f} a second", f"{PEER}: {theirs:,.0f} a second"
            yield Row(
                "One app, 32 connections", *rates, f"{ours / theirs:.1f}x", "as many", ours >= theirs, ours / theirs
            )

            ours, theirs = peak_memory(gateway.process.pid), peak_memory(self.argocd.running[PEER].pid)
            sizes = megabytes(ours), f"{PEER}: {megabytes(theirs)}"
            result = f"{ours / theirs:.2f} of it"
            yield Row(
                "Peak memory, values loaded", *sizes, result, "at most a third", ours * 3 <= theirs, theirs / ours
            )

    async def agreement(self) -> None:
        await self._peer_has_every_app()
        with self.gateway() as gateway:
            async with link_to(gateway.url) as ours, link_to(self.argocd.url) as theirs:
                await check_agreement(self.work, ours, theirs)

    async def beside_stock(self):
        with self.gateway() as gateway, self.gateway(command=(sys.executable, "-m", "bench.stock"), cwd=ROOT) as stock:
            for url in (gateway.url, stock.url):
                await _with_values(url)
            async with link_to(gateway.url) as ours, link_to(stock.url) as theirs:
                if await ours.json(self.work.join(0)) != await theirs.json(self.work.join(0)):
                    raise RuntimeError("stock execution gives another answer")
            timings = await in_turn(20, (gateway.url, self.work.join), (stock.url, self.work.join))
            yield _faster("Join of 1,000 apps", *timings, "stock Strawberry", 5)

    async def under_policy(self):
        rules = {"data": {"policy.csv": fleets.policy(self.work.teams)}}
        self.kubernetes.apply(fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | rules)
        with (
            Issuer() as issuer,
            self.gateway() as free,
            self.gateway(f"--oidc-issuer={issuer.url}", "--oidc-audience=gateway") as guarded,
        ):
            token = issuer.token("reader", groups=self.work.teams)
            for name, request, rounds in (("Board", self.work.board, 40), ("Team", self.work.team, 300)):
                async with link_to(guarded.url) as limited, link_to(free.url) as unlimited:
                    if await limited.json(request(0, token)) != await unlimited.json(request(0)):
                        raise RuntimeError("the policy hides apps, which would flatter it")
                ours, base = await in_turn(rounds, (guarded.url, partial(request, token=token)), (free.url, request))
                ratio = ours.median / base.median
                work = f"{name} under a 200-line policy"
                yield Row(
                    work, timing(ours), f"no policy: {timing(base)}", f"{ratio:.2f}x the time", "1.5x", ratio <= 1.5
                )

    async def under_load(self):
        with self.gateway() as gateway:
            url, work = gateway.url, self.work
            await _with_values(url)
            lasting = for_seconds(10)
            probed, _ = await asyncio.gather(
                repeat(url, work.one, lasting, pause=0.01), repeat(url, work.board, lasting, connections=4)
            )
            yield _prompt("One app, while 4 clients fetch boards", probed)
            heard = await fan_out(url, self.kubernetes, work.apps, subscribers=200, rate=20, seconds=20)
            yield _prompt("A watch event to the last of 200 subscribers, 20 a second", heard)
            relist = asyncio.create_task(self._relist(url))
            probed = await repeat(url, work.one, lambda: not relist.done(), pause=0.01)
            await relist
            yield _prompt("One app, during a relist", probed)

    async def _relist(self, url: str) -> None:
        """A restarted API server cannot resume an old watch."""
        await asyncio.to_thread(self.kubernetes.apply, fleet.resource("v1", "Namespace", "newer-than-the-watch"))
        self.kubernetes.stop("kube-apiserver")
        await asyncio.to_thread(self.kubernetes.start_api_server)
        async with asyncio.timeout(280), link_to(url) as link:
            while (await link.json(graphql("gitOpsPlanes { stale }")))["data"]["gitOpsPlanes"][0]["stale"]:
                await asyncio.sleep(0.5)
        _, metrics = await asyncio.to_thread(self.kubernetes.request, "GET", "/metrics")
        listed = re.search(
            r'apiserver_response_sizes_sum.*"argoproj.io",resource="applications".*"LIST".* (.+)', metrics
        )
        if not listed or float(listed[1]) < 100 * len(self.work.apps):
            raise RuntimeError("the restart caused no relist")


async def tenfold(folder: Path):
    """The same fleet from files, at two sizes."""
    sizes, starts, loads, boards = (10_000, 100_000), [], [], []
    works = [Workload(fleets.members(size)) for size in sizes]
    with ExitStack() as stack:
        gateways = []
        for size, work in zip(sizes, works, strict=True):
            flags, started = fleets.write_files(folder / str(size), work.apps), time.perf_counter()
            gateways.append(stack.enter_context(serving_command(*flags, log=folder / "files.log")))
            starts.append(time.perf_counter() - started)
            loads.append(await _with_values(gateways[-1].url))
        for size, gateway in zip(sizes, gateways, strict=True):
            async with link_to(gateway.url) as link:
                passes = [await every_page(link) for _ in range(15)]
            if {count for _, count in passes} != {size}:
                raise RuntimeError("paging lost apps")
            boards.append(statistics.median(seconds for seconds, _ in passes))
        sides = [(gateway.url, work) for gateway, work in zip(gateways, works, strict=True)]
        teams = [t.median for t in await in_turn(300, *((url, work.team) for url, work in sides))]
        ones = [t.median for t in await in_turn(1000, *((url, work.one) for url, work in sides))]
        memory = [peak_memory(gateway.process.pid) for gateway in gateways]
    for name, (small, large), show, most in (
        ("start to ready", starts, duration, 11),
        ("first read of all values", loads, duration, 11),
        ("board, all pages", boards, duration, 11),
        ("peak memory", memory, megabytes, 11),
        ("team", teams, duration, UNCHANGED),
        ("one app", ones, duration, UNCHANGED),
    ):
        target = "11x" if most == 11 else "unchanged"
        ratio = large / small
        yield Row(
            f"100,000 apps: {name}", show(large), f"10,000: {show(small)}", f"{ratio:.2f}x", target, ratio <= most
        )

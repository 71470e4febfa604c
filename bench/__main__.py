"""Runs every measurement, prints the table, and exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

import uvloop

from bench import fleets, report
from bench.measurements import PEER, Bench, tenfold
from bench.workload import Workload
from tests.lab import tools
from tests.lab.argocd import ArgoCd
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


async def measure(folder: Path, *, cluster_only: bool) -> list[report.Row]:
    rows = []

    async def take(measurement) -> None:
        async for row in measurement:
            say(f"{row.work}: {row.result}")
            rows.append(row)

    apps = fleets.members(10_000)
    with (
        Kubernetes(folder / "kubernetes") as kubernetes,
        GitDaemon(folder / "git") as git,
        ArgoCd(folder / "argocd", kubernetes) as argocd,
    ):
        say("Creating 10,000 apps in a real API server")
        fleets.fill_cluster(kubernetes.boot(), git.boot().repository("universe"), apps)
        bench = Bench(folder, kubernetes, argocd.boot(controllers=False), Workload(apps))
        await bench.agreement()
        await take(bench.start_up())  # it restarts argocd-server, so the unfiltered list above is not in its peak
        await take(bench.beside_argocd())
        argocd.stop(PEER)
        for measurement in (bench.beside_stock, bench.under_policy, bench.under_load):
            await take(measurement())
    if not cluster_only:
        await take(tenfold(folder))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    parser.add_argument("--cluster-only", action="store_true", help="leave out the rows for 100,000 apps")
    chosen = parser.parse_args()
    tools.programs()
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder:
        rows = uvloop.run(measure(Path(folder), cluster_only=chosen.cluster_only))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n\n{report.table(rows)}")
    if chosen.chart:
        chosen.chart.write_text(report.chart(rows))
    sys.exit(0 if all(row.met for row in rows) else 1)


main()

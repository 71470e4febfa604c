"""The commands, as whole processes: with no server beside kubectl, and with one."""

import subprocess
import time
from collections.abc import Sequence

from bench.lab import Lab
from bench.report import at_most
from bench.traffic import Timings
from tests.lab import tools
from tests.running import COMMAND


def _in_turn(rounds: int, *commands: Sequence[str]) -> list[Timings]:
    seconds = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, seconds, strict=True):
            started = time.perf_counter()
            subprocess.run(command, env=tools.environment(), stdout=subprocess.DEVNULL, check=True)
            taken.append(time.perf_counter() - started)
    return list(map(Timings, seconds))


async def rows(lab: Lab):
    cluster = lab.cluster
    app = cluster.work.apps[0]
    every, shown, of_project, kubectl = _in_turn(
        3,
        (*COMMAND, "apps", *cluster.source),
        (*COMMAND, "show", app.application, *cluster.source),
        (*COMMAND, "apps", f"--project={app.org}", *cluster.source),
        ("kubectl", f"--kubeconfig={cluster.kubernetes.kubeconfig}", "get", "applications"),
    )
    yield at_most("`show APP`, with no server", shown, every, "`apps`", 1.5)
    yield at_most("`apps --project P`, with no server", of_project, kubectl, "`kubectl get applications`", 1 / 3)
    yield at_most("`apps --help`", *_in_turn(9, (*COMMAND, "apps", "--help"), (*COMMAND, "--help")), "`--help`", 2)
    with cluster.idle_gateway() as gateway:
        for name in ("apps", "services"):
            table = (*COMMAND, name, f"--url={gateway.url}")
            yield at_most(f"`{name} --url` as a table", *_in_turn(5, table, (*table, "-o", "json")), "`-o json`", 1.3)

"""The first query for values where each app has a repository of its own, none of which has been fetched."""

import json
import time

from bench.lab import Lab
from bench.report import Row, duration
from bench.suites.changes import started_processes
from tests.lab import fleet
from tests.lab.git import GitDaemon
from tests.running import serving_command

_REPOSITORIES = 300
_MAX_PROCESSES_EACH = 4
_VALUES = """query ($first: Int) { gitOpsApps(first: $first) { nodes {
  name helmValues { complete values } declaration { path } } } }"""


async def rows(lab: Lab):
    apps, manifests = fleet.members(_REPOSITORIES, orgs=3), lab.folder / "repositories.json"
    with GitDaemon(lab.folder / "repositories") as daemon:
        daemon.boot()
        manifests.write_text("\n".join(json.dumps(_in_own_repository(daemon, app)) for app in apps))
        flags = (f"--files={manifests}", f"--git-allow={GitDaemon.ALLOW}")
        with serving_command(*flags, log=lab.folder / "repositories.log") as client:
            started = time.perf_counter()
            nodes = client.data(_VALUES, first=_REPOSITORIES)["nodes"]
            seconds = time.perf_counter() - started
            processes = started_processes(client, "git")
    _check(nodes, apps)
    each = processes / _REPOSITORIES
    work = f"{_REPOSITORIES} repositories, cold: values and declarations"
    ours = f"{processes:,} git processes, {duration(seconds)}"
    yield Row(work, ours, "", f"{each:.2f} each", f"{_MAX_PROCESSES_EACH} each", each <= _MAX_PROCESSES_EACH)


def _in_own_repository(daemon: GitDaemon, app: fleet.Member) -> fleet.Object:
    repository = daemon.repository(app.name)
    commit = repository.commit("Add the app", fleet.CHART | fleet.values_files([app], 0))
    return fleet.application(app, repository.url, [commit], "")


def _check(nodes: list[dict], apps: list[fleet.Member]) -> None:
    """Each app must have its own file's image, and the chart's default for what that file leaves out."""
    by_name = {node["name"]: node for node in nodes}
    for app in apps:
        node = by_name[app.application]
        image = {
            "repository": f"registry.example.test/{app.org}/{app.name}",
            "tag": f"v1.0.{app.number % 7}",
            "pullPolicy": "IfNotPresent",
        }
        has_values = node["helmValues"]["complete"] and node["helmValues"]["values"]["image"] == image
        if not has_values or node["declaration"] != {"path": f"charts/app/{app.values_file}"}:
            raise RuntimeError(f"the answer for {app.application} is wrong: {node}")

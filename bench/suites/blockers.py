"""What `blockers` costs for every app."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from bench import fleets
from bench.lab import Lab
from bench.report import within_budget
from bench.traffic import Request, in_turn, link_to
from bench.workload import Workload, graphql
from tests.lab import fleet
from tests.running import serving_command

REPOSITORY = "https://git.example.test/universe.git"
COMMITS = [f"{number:040x}" for number in range(fleets.RELEASES)]


def _blockers(number: int) -> Request:
    return graphql("gitOpsApps(first: 10000) { nodes { name blockers { kind message until } } }")


def _project(number: int, team: str) -> fleet.Object:
    """Give every team an allow window of its own, and every other team a deny window that is open."""
    windows = [{"kind": "allow", "schedule": f"{number % 60} 0 * * *", "duration": "24h", "namespaces": [team]}]
    if number % 2:
        schedule = f"0 {datetime.now(UTC).hour} * * *"
        windows.append({"kind": "deny", "schedule": schedule, "duration": "3h", "applications": [f"{team}-*"]})
    return fleet.resource(fleet.ARGO, "AppProject", team, "argocd") | {"spec": {"syncWindows": windows}}


def _write_fleet(folder: Path, work: Workload, *, all_out_of_sync: bool) -> None:
    def write(name: str, objects: list[fleet.Object]) -> None:
        (folder / f"{name}.json").write_bytes(b"\n".join(map(msgspec.json.encode, objects)))

    write("set-up", [fleet.application_set(REPOSITORY), *(_project(*each) for each in enumerate(work.teams))])
    for start in range(0, len(work.apps), 500):
        apps = [fleet.application(app, REPOSITORY, COMMITS, "") for app in work.apps[start : start + 500]]
        for app in apps:
            if all_out_of_sync:
                app["status"]["sync"]["status"] = "OutOfSync"
            app["status"]["resources"][0]["status"] = app["status"]["sync"]["status"]
        write(f"apps-{start}", apps)


async def rows(lab: Lab):
    work = Workload(fleets.members(lab.apps))
    for name, all_out_of_sync in (("Blockers of every app", False), ("Blockers, with every app OutOfSync", True)):
        folder = Path(tempfile.mkdtemp(dir=lab.folder))
        _write_fleet(folder, work, all_out_of_sync=all_out_of_sync)
        with serving_command(f"--files={folder}", log=lab.folder / "blockers.log") as gateway:
            async with link_to(gateway.url) as link:
                apps = (await link.json(_blockers(0)))["data"]["gitOpsApps"]["nodes"]
            if not any(blocker["until"] for app in apps for blocker in app["blockers"]):
                raise RuntimeError("no window blocks an app, which would flatter the row")
            (timings,) = await in_turn(30, (gateway.url, _blockers))
        yield within_budget(name, timings)

"""What each search filter costs over the whole fleet: once warm, and first after an unrelated commit."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import fleets
from bench.lab import Lab, say
from bench.report import WARM_QUERY_SECONDS, duration, slowest_within
from bench.traffic import Request, Timings, in_turn, link_to
from bench.workload import Workload, graphql
from gateway.cli.startup import tune_process
from tests.lab import fleet
from tests.lab.git import Repository
from tests.subscriptions.stage import staged

URL = "https://git.example.test/universe.git"
_COMMITS = 5


def _filters(work: Workload) -> dict[str, tuple[str, int]]:
    """Give each filter, with the number of apps that it must match."""
    apps, one = work.apps, work.apps[1]
    return {
        "reads": (f'{{repoUrl: "{URL}", paths: ["charts/app/{one.values_file}"]}}', 1),
        "usesChart": ('{name: "app", version: "<2"}', len(apps)),
        "usesImage": (f'{{name: "{one.name}", version: "<2"}}', 1),
        "sourceType": ("[HELM]", len(apps)),
        "deployedValue": ('{path: "replicas", equals: 1}', len(apps[::3])),
        "service": (f'["{one.application}"]', 1),
        "environment": ('["prod"]', len(apps[::2])),
        "annotation": (f'{{key: "owner", value: "{one.org}"}}', sum(app.org == one.org for app in apps)),
    }


def _search(name: str, value: str) -> Request:
    return graphql(f"gitOpsApps(where: {{{name}: {value}}}) {{ totalCount nodes {{ name }} }}")


def _applications(work: Workload, deployed: str, head: str) -> Iterator[fleet.Object]:
    """Give every app as compared at `head`, which is how Argo CD leaves it after any commit to the branch."""
    for member in work.apps:
        app = fleet.application(member, URL, [deployed], "")
        app["status"]["sync"]["revision"] = head
        app["metadata"]["labels"]["env"] = ("prod", "staging")[member.number % 2]
        app["metadata"]["annotations"] = {"owner": member.org}
        yield fleet.with_image_reports(app)


async def _count(url: str, name: str, value: str, expected: int) -> float:
    async with link_to(url) as link:
        seconds, body = await link.timed(_search(name, value))
    reply = json.loads(body)
    if "errors" in reply or reply["data"]["gitOpsApps"]["totalCount"] != expected:
        raise RuntimeError(f"{name} should match {expected} apps: {body[:500]!r}")
    return seconds


async def rows(lab: Lab):
    work = Workload(fleets.members(lab.apps))
    folder = Path(tempfile.mkdtemp(dir=lab.folder))
    repository = Repository(folder / "git", URL)
    deployed = repository.commit("Release", fleet.CHART | fleet.values_files(work.apps, 0))
    filters = _filters(work)
    # The gateway runs in this process, so that it can be handed the changed apps without a cluster.
    with staged(folder, [fleet.application_set(URL)], git_mirror=[f"{URL}={repository.folder}"]) as stage:
        tune_process(stage.client.gateway.settings)
        stage.relist(_applications(work, deployed, deployed))
        url, timings = stage.client.url, {}
        for name, (value, expected) in filters.items():
            say(f"{name}, with nothing cached for it: {await _count(url, name, value, expected):.2f} s")
            (timings[f"`{name}`"],) = await in_turn(15, (url, lambda _, n=name, v=value: _search(n, v)))

        # The first search after a commit does the work for the others, so these two take turns to go first.
        first: dict[str, list[float]] = {"reads": [], "usesChart": []}
        later: dict[str, list[float]] = {name: [] for name in filters if name not in first}
        for number, name in enumerate([*first] * _COMMITS):
            head = repository.commit("Unrelated", {"README.md": str(number)})
            stage.relist(_applications(work, deployed, head))
            await asyncio.sleep(1)  # The gateway fetches the branch when it learns of the commit.
            first[name].append(await _count(url, name, *filters[name]))
            for other, seconds in later.items():
                seconds.append(await _count(url, other, *filters[other]))
    timings |= {f"`{name}` after a commit": Timings(seconds) for name, seconds in (first | later).items()}
    say(", ".join(f"{name}: {duration(each.median)}" for name, each in timings.items()))
    yield slowest_within("searches", timings, WARM_QUERY_SECONDS)

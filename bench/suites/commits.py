"""`findings` for apps that were each compared at another commit, after the branch has moved."""

import asyncio
import json
import time

from bench.lab import Lab
from bench.report import at_most, prompt
from bench.traffic import Timings, link_to, repeat
from bench.workload import graphql
from tests.lab import fleet
from tests.lab.git import Repository
from tests.running import serving_command

_URL = "https://git.example.test/commits.git"
_APPS = 1_000
_ROUNDS = 5
_POLL_SECONDS = 1  # The default would only make each round wait longer before it is timed.


async def rows(lab: Lab):
    apps, repository = fleet.members(_APPS, orgs=10), Repository(lab.folder / "commits", _URL)
    repository.commit("Add the chart", fleet.CHART)
    commits = [repository.commit(f"Add {app.name}", fleet.values_files([app], 0)) for app in apps]
    manifests = lab.folder / "commits.json"
    applications = (fleet.application(app, _URL, [at], "") for app, at in zip(apps, commits, strict=True))
    manifests.write_text("\n".join(map(json.dumps, applications)))
    flags = (f"--files={manifests}", f"--git-mirror={_URL}={repository.folder}", f"--git-poll-seconds={_POLL_SECONDS}")

    ours, theirs, others = [], [], []
    unread = iter(apps)
    with serving_command(*flags, log=lab.folder / "commits.log") as gateway:

        def read_of_git(_):
            return graphql(f'gitOpsApp(name: "{next(unread).application}") {{ lastDeploy {{ commit {{ sha }} }} }}')

        async with link_to(gateway.url) as link:
            await _findings(link, commits[-1], behind=_APPS - 1)
            for number in range(_ROUNDS):
                head = repository.commit("Edit the notes", {"NOTES": str(number)})
                await asyncio.sleep(3 * _POLL_SECONDS)
                findings = asyncio.create_task(_findings(link, head, behind=_APPS))
                others += (await repeat(gateway.url, read_of_git, lambda f=findings: not f.done(), pause=0.02)).seconds
                ours.append(await findings)
                started = time.perf_counter()
                repository.git("log", "--name-only")
                theirs.append(time.perf_counter() - started)
    work = f"`findings` of {_APPS:,} apps at as many commits, after one more"
    yield at_most(work, Timings(ours), Timings(theirs), "one `git log --name-only`", 15)
    yield prompt("Another read of git meanwhile", Timings(others))


async def _findings(link, head: str, behind: int) -> float:
    seconds, body = await link.timed(graphql(f"gitOpsApps(first: {_APPS}) {{ nodes {{ findings {{ message }} }} }}"))
    if body.count(f"is at {head[:7]},".encode()) != behind:
        raise RuntimeError("the findings are not about the new head")
    return seconds

"""What the last deploys changed in a monorepo, beside one `git log` for each."""

import time

from bench.lab import Lab, say
from bench.monorepo import URL, Monorepo, write_monorepo
from bench.report import faster
from bench.traffic import Timings
from tests.running import serving_command

_ROUNDS = 5
_CHANGES = """query ($first: Int!) { gitOpsDeploys(first: $first) { nodes {
  deployId app { name } changes { commits { sha author message } files { path difference } }
} } }"""


async def rows(lab: Lab):
    app_count = lab.apps // 5
    say(f"Writing a monorepo of {app_count:,} apps and {app_count * 10:,} commits")
    monorepo = write_monorepo(lab.folder, app_count, app_count * 10)

    def gateway():
        flags = (f"--files={monorepo.manifests}", f"--git-mirror={URL}={monorepo.repository.folder}")
        # Loading in the background would fill the caches.
        return serving_command(*flags, "--no-preload-values", log=lab.folder / "changes.log")

    ranges = _ranges(monorepo, gateway)
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        with gateway() as client:  # a new process, which has read nothing from git
            client.data(_CHANGES, first=0)
            started = time.perf_counter()
            deploys = client.data(_CHANGES, first=100)["nodes"]
            ours.append(time.perf_counter() - started)
        started = time.perf_counter()
        logs = [monorepo.repository.git("log", "--format=%H %an %s", "--name-status", *each) for each in ranges]
        theirs.append(time.perf_counter() - started)
        _check_agreement(deploys, logs)
    work = "Commits and files of 100 deploys in a monorepo, nothing cached"
    yield faster(work, Timings(ours), Timings(theirs), "`git log` for each", 3)


def _ranges(monorepo: Monorepo, gateway) -> list[list[str]]:
    """Return the arguments of `git log` for each of the last 100 deploys."""
    query = "{ gitOpsDeploys(first: 100) { nodes { deployId revision app { name history { deployId revision } } } } }"
    with gateway() as client:
        deploys = client.data(query)["nodes"]
    ranges = []
    for deploy in deploys:
        revisions = {each["deployId"]: each["revision"] for each in deploy["app"]["history"]}
        paths = monorepo.apps[deploy["app"]["name"]].paths
        ranges.append([f"{revisions[deploy['deployId'] - 1]}..{deploy['revision']}", "--", *paths])
    return ranges


def _check_agreement(deploys: list[dict], logs: list[str]) -> None:
    for deploy, log in zip(deploys, logs, strict=True):
        lines = list(filter(None, log.splitlines()))
        commits = [line.split()[0] for line in lines if "\t" not in line]
        files = {line.split("\t")[1] for line in lines if "\t" in line}
        changes = deploy["changes"]
        if [each["sha"] for each in changes["commits"]] != commits or {
            each["path"] for each in changes["files"]
        } != files:
            raise RuntimeError(f"the gateway and git log disagree: {deploy} and {log!r}")

"""What the last deploys changed in a monorepo, beside one `git log` for each."""

import time

from prometheus_client.parser import text_string_to_metric_families

from bench.lab import Lab, say
from bench.monorepo import URL, Monorepo, write_monorepo
from bench.report import Row, faster
from bench.traffic import Timings
from tests.lab import tools
from tests.running import serving_command

_ROUNDS = 5
_CHANGES = """query ($first: Int!) { gitOpsDeploys(first: $first) { nodes {
  deployId app { name } changes { commits { sha author message } files { path difference } }
} } }"""
_MANIFESTS = """query ($names: [String!]) { gitOpsApps(where: {name: $names}) { nodes {
  revision manifests { images } history { revision manifests { images } }
} } }"""


async def rows(lab: Lab):
    app_count = lab.apps // 5
    say(f"Writing a monorepo of {app_count:,} apps and {app_count * 10:,} commits")
    monorepo = write_monorepo(lab.folder, app_count, app_count * 10)

    def gateway(*more: str):
        flags = (f"--files={monorepo.manifests}", f"--git-mirror={URL}={monorepo.repository.folder}")
        # Loading in the background would fill the caches, and add git processes of its own to the count.
        flags += ("--no-preload-values",)
        return serving_command(*flags, *more, log=lab.folder / "changes.log", env=tools.environment())

    for row in _speed(monorepo, gateway):
        yield row
    yield _process_count(gateway)
    yield _render_count(monorepo, gateway)


def _speed(monorepo: Monorepo, gateway) -> list[Row]:
    ranges = _ranges(monorepo, gateway)
    first, repeated, theirs = [], [], []
    for _ in range(_ROUNDS):
        with gateway() as client:  # a new process, which has read nothing from git
            client.data(_CHANGES, first=0)
            for seconds in (first, repeated):
                started = time.perf_counter()
                deploys = client.data(_CHANGES, first=100)["nodes"]
                seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
        logs = [monorepo.repository.git("log", "--format=%H %an %s", "--name-status", *each) for each in ranges]
        theirs.append(time.perf_counter() - started)
        _check_agreement(deploys, logs)
    work, other = "Commits and files of 100 deploys", "`git log` for each"
    return [
        faster(f"{work}, nothing cached", Timings(first), Timings(theirs), other, 3),
        faster(f"{work}, asked again", Timings(repeated), Timings(theirs), other, 5),
    ]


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


def started_processes(client, program: str) -> int:
    families = text_string_to_metric_families(client.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    calls = [each for each in samples if each.name == "gateway_upstream_calls_total"]
    return int(sum(each.value for each in calls if each.labels["system"] == program))


def _process_count(gateway) -> Row:
    counts = []
    for first in (100, 1_000):
        with gateway("--no-preload-values") as client:  # so that only the query's processes are counted
            client.data(_CHANGES, first=first)
            counts.append(started_processes(client, "git"))
    few, many = counts
    return Row(
        "Git processes for 1,000 deploys", str(many), f"100 deploys: {few}", f"{many - few:+}", "no more", many <= few
    )


def _render_count(monorepo: Monorepo, gateway) -> Row:
    """Each commit of an app sets a new image, so the distinct images count the distinct inputs."""
    names = [app.name for app in monorepo.apps.values() if app.tool == "kustomize"][:20]
    with gateway() as client:
        apps = client.data(_MANIFESTS, names=names)["nodes"]
        runs = started_processes(client, "kustomize")
    states = [state for app in apps for state in (app, *app["history"])]
    distinct = len({tuple(state["manifests"]["images"]) for state in states})
    work, other = f"Runs of kustomize for {len(states)} states of 20 apps", f"distinct inputs: {distinct}"
    return Row(work, str(runs), other, f"{runs - distinct:+}", "one for each", runs == distinct)

"""What services and their filters cost, and how many git processes `contains` takes."""

import msgspec

from bench import fleets
from bench.lab import Lab
from bench.monorepo import URL, write_monorepo
from bench.report import Row, within_budget
from bench.suites.changes import started_processes
from bench.traffic import in_turn, link_to
from bench.workload import _BOARD, Workload, graphql
from tests.lab import fleet
from tests.running import serving_command

_COMMITS = [f"{number:040x}" for number in range(fleets.RELEASES)]
_ENVIRONMENTS = ("dev", "test", "staging", "prod")
_SERVICES = "gitOpsServices(first: 10000) { nodes { name environments { name apps { name images } } } }"
# Each filter keeps every app, or nearly, so that its reply is as long as Board's.
_FILTERS = {
    "service": '{not: {service: ["service-0"]}}',
    "environment": '{environment: ["dev", "test", "staging", "prod"]}',
    "annotation": '{annotation: {key: "example.test/tier", value: "backend"}}',
}
_CONTAINS = """query ($first: Int!, $commit: String!) {
  gitOpsApps(first: $first) { nodes { appliedRevision contains(commit: $commit) } } }"""


def _cluster_secret(environment: str) -> fleet.Object:
    labels = {"argocd.argoproj.io/secret-type": "cluster", "environment": environment}
    return fleet.resource("v1", "Secret", environment, "argocd", labels=labels) | {"stringData": {"name": environment}}


def _application(member: fleet.Member) -> fleet.Object:
    """Name the service by an annotation and the environment by the cluster, which are the slower ways."""
    app = fleet.application(member, URL, _COMMITS, "")
    service, environment = divmod(member.number, len(_ENVIRONMENTS))
    app["metadata"]["annotations"] = {
        "codefresh.io/product": f"service-{service}",
        "example.test/tier": "backend",
        "argocd.argoproj.io/tracking-id": f"root:argoproj.io/Application:argocd/{member.application}",
    }
    app["spec"]["destination"] = {"name": _ENVIRONMENTS[environment], "namespace": member.org}
    return app


async def _timed(url: str, name: str, selection: str) -> Row:
    (timings,) = await in_turn(30, (url, lambda _: graphql(selection)))
    return within_budget(name, timings)


async def rows(lab: Lab):
    work = Workload(fleets.members(lab.apps))
    folder = lab.folder / "services"
    folder.mkdir()
    (folder / "clusters.json").write_bytes(b"\n".join(map(msgspec.json.encode, map(_cluster_secret, _ENVIRONMENTS))))
    for start in range(0, lab.apps, 500):
        apps = map(_application, work.apps[start : start + 500])
        (folder / f"apps-{start}.json").write_bytes(b"\n".join(map(msgspec.json.encode, apps)))

    with serving_command(f"--files={folder}", log=lab.folder / "services.log") as gateway:
        async with link_to(gateway.url) as link:
            services = (await link.json(graphql(_SERVICES)))["data"]["gitOpsServices"]["nodes"]
        if tuple(each["name"] for each in services[0]["environments"]) != _ENVIRONMENTS:
            raise RuntimeError(f"a service lacks its environments, which would flatter the row: {services[0]}")
        yield await _timed(gateway.url, "Every service, with its environments and images", _SERVICES)
        for name, where in _FILTERS.items():
            count = gateway.data(f"{{ gitOpsApps(where: {where}) {{ totalCount }} }}")["totalCount"]
            if count < lab.apps - len(_ENVIRONMENTS):
                raise RuntimeError(f"the filter {name} keeps only {count} apps, which would flatter the row")
            selection = f"gitOpsApps(first: 10000, where: {where}) {{ nodes {{ {_BOARD} }} }}"
            yield await _timed(gateway.url, f"Board with the filter `{name}`", selection)
    yield _contains(lab)


def _contains(lab: Lab) -> Row:
    folder = lab.folder / "contains"
    folder.mkdir()
    app_count = lab.apps // 10
    monorepo = write_monorepo(folder, app_count, app_count * 10)
    newest_first = monorepo.repository.git("rev-list", "main").split()
    position = app_count // 2
    commit, later = newest_first[position], set(newest_first[: position + 1])
    flags = (f"--files={monorepo.manifests}", f"--git-mirror={URL}={monorepo.repository.folder}")
    counts = []
    for first in (10, app_count):
        with serving_command(*flags, "--no-preload-values", log=lab.folder / "services.log") as gateway:
            apps = gateway.data(_CONTAINS, first=first, commit=commit[:10])["nodes"]
            counts.append(started_processes(gateway, "git"))
        if any(app["contains"] != (app["appliedRevision"] in later) for app in apps):
            raise RuntimeError("the gateway and git rev-list disagree")
    few, many = counts
    work = f"Git processes for `contains` on {app_count:,} apps"
    return Row(work, str(many), f"10 apps: {few}", f"{many - few:+}", "no more", many <= few)

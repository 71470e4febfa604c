"""The same questions, as each side takes them. Teams, apps and operation names vary from one request to the next."""

import itertools
import json
import time
from contextlib import suppress

from bench.traffic import Link, OutOfTime, Request, link_to
from tests.lab.fleet import Member

_BOARD = "name namespace project health sync revision reconciledAt"
_JOIN = """name sync health revision history { deployId revision deployedAt }
    appSetValues { values(path: "image.tag") } palette { name ready profile { name version } }"""
_ONE = f"{_BOARD} appliedRevision history {{ deployId revision deployedAt }} operation {{ phase message }}"
_ARGO_BOARD = ("metadata.name", "metadata.namespace", "spec", "status.health", "status.sync.status")
_names = itertools.count()


def graphql(selection: str) -> Request:
    """Never the same text twice, so not even its parsing comes from a cache."""
    return Request("/graphql", json.dumps({"query": f"query Operation{next(_names)} {{ {selection} }}"}).encode())


def _with_variables(query: str, **variables: object) -> Request:
    """The same text each time, as front ends send it."""
    return Request("/graphql", json.dumps({"query": query, "variables": variables}).encode())


class Workload:
    def __init__(self, apps: list[Member]) -> None:
        self.apps = apps
        self.teams = sorted({app.org for app in apps})

    def _team(self, number: int) -> str:
        return self.teams[number * 37 % len(self.teams)]

    def _app(self, number: int) -> str:
        return self.apps[number * 7919 % len(self.apps)].application

    def board(self, number: int) -> Request:
        return graphql(f"gitOpsApps(first: 10000) {{ nodes {{ {_BOARD} }} }}")

    def team(self, number: int) -> Request:
        return graphql(f'gitOpsApps(where: {{project: ["{self._team(number)}"]}}) {{ nodes {{ {_JOIN} }} }}')

    def join(self, number: int) -> Request:
        teams = json.dumps([self._team(number * 10 + offset) for offset in range(10)])
        fields = f"{_JOIN} declaration {{ path automated }}"
        return graphql(f"gitOpsApps(first: 1000, where: {{project: {teams}}}) {{ nodes {{ {fields} }} }}")

    def team_by_variable(self, number: int) -> Request:
        query = (
            f"query Team($project: [String!]) {{ gitOpsApps(where: {{project: $project}}) {{ nodes {{ {_JOIN} }} }} }}"
        )
        return _with_variables(query, project=[self._team(number)])

    def one_by_variable(self, number: int) -> Request:
        query = f"query One($name: String) {{ gitOpsApp(name: $name) {{ {_ONE} }} }}"
        return _with_variables(query, name=self._app(number))

    def argo_board(self, number: int) -> Request:
        return Request(f"/api/v1/applications?fields={','.join(f'items.{field}' for field in _ARGO_BOARD)}")

    def argo_team(self, number: int) -> Request:
        return Request(f"/api/v1/applications?projects={self._team(number)}")

    def argo_one(self, number: int) -> Request:
        return Request(f"/api/v1/applications/{self._app(number)}")


async def _every_page(link: Link, fields: str) -> None:
    info = {"hasNextPage": True, "endCursor": None}
    while info["hasNextPage"]:
        page = f"first: 10000, after: {json.dumps(info['endCursor'])}"
        selection = f"gitOpsApps({page}) {{ nodes {{ {fields} }} pageInfo {{ hasNextPage endCursor }} }}"
        info = (await link.json(graphql(selection)))["data"]["gitOpsApps"]["pageInfo"]


async def with_values(url: str) -> float:
    """The seconds until every app's parameters, values file and Helm values have been read once."""
    started, parameters = time.perf_counter(), 'appSetValues { values(path: "image.tag") }'
    async with link_to(url) as link:
        for _ in range(3):  # a large set's first evaluation can outlast one request, and goes on regardless
            with suppress(OutOfTime):
                await link.timed(graphql(f"gitOpsApps(first: 1) {{ nodes {{ {parameters} }} }}"))
                break
        await _every_page(link, f'{parameters} declaration {{ path }} helmValues {{ values(path: "replicas") }}')
    return time.perf_counter() - started


def _require_equal(what: str, ours: object, theirs: object) -> None:
    if not ours or ours != theirs:
        raise RuntimeError(f"the two sides disagree on {what}")


async def check_agreement(workload: Workload, gateway: Link, argocd: Link) -> None:
    ours = (await gateway.json(workload.board(0)))["data"]["gitOpsApps"]["nodes"]
    theirs = {item["metadata"]["name"]: item for item in (await argocd.json(Request("/api/v1/applications")))["items"]}

    def as_board(item: dict) -> dict:
        status = item["status"]
        place = {"name": item["metadata"]["name"], "namespace": item["metadata"]["namespace"]}
        state = {"health": status["health"]["status"], "sync": status["sync"]["status"]}
        times = {"revision": status["sync"]["revision"], "reconciledAt": status["reconciledAt"]}
        return place | {"project": item["spec"]["project"]} | state | times

    _require_equal("the board", ours, [as_board(theirs[name]) for name in sorted(theirs)])
    _require_equal("the fleet's size", len(ours), len(workload.apps))

    team = (await gateway.json(workload.team(1)))["data"]["gitOpsApps"]["nodes"]
    items = (await argocd.json(workload.argo_team(1)))["items"]
    _require_equal(
        "a team's history",
        {app["name"]: [tuple(deploy.values()) for deploy in app["history"]] for app in team},
        {
            item["metadata"]["name"]: [
                (d["id"], d["revision"], d["deployedAt"]) for d in item["status"]["history"][::-1]
            ]
            for item in items
        },
    )
    _require_equal(
        "a team's image tags",
        {app["name"]: app["appSetValues"]["values"] for app in team},
        {item["metadata"]["name"]: item["status"]["summary"]["images"][0].rpartition(":")[2] for item in items},
    )

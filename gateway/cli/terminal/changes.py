"""The `changes` command: recent deploys, each with its commits and what it changed."""

from collections.abc import Sequence
from datetime import datetime

from gateway.cli.terminal import deploys
from gateway.cli.terminal.client import PAGE, PLANES, Client, Record, field_of, planes_of, read
from gateway.cli.terminal.names import AppName, app_filter, find_app, require_app
from gateway.cli.terminal.output import note, print_lines, print_reply
from gateway.cli.terminal.times import clock_time

_DOCUMENT = f"""query Changes($where: GitOpsAppFilter, $since: DateTime, $first: Int!, $after: String) {{
  gitOpsDeploys(where: $where, since: $since, first: $first, after: $after) {{
    {PAGE}
    stale
    {deploys.COVERAGE}
    nodes {{ app {{ id plane namespace name }} {deploys.DEPLOY_FIELDS} }}
  }}
  {PLANES}
}}{deploys.COMPARISON_FRAGMENT}"""
_PAGE_SIZE = 20  # Each deploy may be rendered twice, and a page must fit in the gateway's time limit.


class _App(Record, frozen=True):
    plane: str
    namespace: str
    name: str


class _Deploy(deploys.Deploy, frozen=True):
    app: _App


class _Deploys(Record, frozen=True):
    total_count: int
    coverage: deploys.Coverage
    nodes: list[_Deploy]


def list_changes(
    client: Client,
    output: str,
    app: AppName | None,
    *,
    since: datetime | None,
    limit: int,
    project: Sequence[str],
    selector: str,
) -> None:
    ids = [require_app(client, app, find_app(client, app))["id"]] if app else None
    where = app_filter(id=ids, project=project, labelSelector=selector)
    reply = client.ask_pages(_DOCUMENT, "gitOpsDeploys", limit=limit, page_size=_PAGE_SIZE, where=where, since=since)
    if output == "json":
        print_reply(reply, indent=True)
    if not (connection := field_of(reply, "gitOpsDeploys")):
        return
    found = read(connection, _Deploys)
    deploys.warn_of_coverage(client, found.coverage, since)
    if output == "table":
        _print_deploys(found.nodes, has_several_planes=len(planes_of(reply)) > 1)
    if not found.nodes:
        note(f"No deploys found since {clock_time(since)}." if since else "No deploys found.")
    elif found.total_count > len(found.nodes):
        note(f"These are the newest {len(found.nodes):,} of {found.total_count:,} deploys. --limit shows more.")


def _print_deploys(found: list[_Deploy], *, has_several_planes: bool) -> None:
    has_several_namespaces = len({deploy.app.namespace for deploy in found}) > 1
    for index, deploy in enumerate(found):
        app = deploy.app
        namespace = app.namespace if has_several_planes or has_several_namespaces else None
        name = AppName(app.name, namespace, app.plane if has_several_planes else None)
        blank_line = [""] if index else []
        print_lines([*blank_line, *deploys.deploy_lines(deploy, str(name))])

"""The `apps` command: a row for each app."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from gateway.cli.terminal.client import PAGE, PLANES, Client, Json, Record, field_of, planes_of, read
from gateway.cli.terminal.deploys import short_revision, warn_of_partly_applied
from gateway.cli.terminal.names import app_filter
from gateway.cli.terminal.output import NONE, Cell, Text, note, print_lines, print_reply, status, table
from gateway.cli.terminal.times import age

_DOCUMENT = f"""query Apps($where: GitOpsAppFilter, $first: Int!, $after: String) {{
  gitOpsApps(where: $where, first: $first, after: $after) {{
    {PAGE}
    stale
    nodes {{ id plane namespace name project sync health stale appliedRevision appliedAt lastDeploy {{ deployedAt }} }}
  }}
  {PLANES}
}}"""


class _App(Record, frozen=True):
    plane: str
    namespace: str
    name: str
    project: str | None
    sync: str | None
    health: str | None
    stale: bool
    applied_revision: str | None
    applied_at: datetime | None


def _table(apps: list[_App], *, has_several_planes: bool) -> list[Text]:
    columns: dict[str, Sequence[Cell]] = {}
    if has_several_planes:
        columns["PLANE"] = [app.plane for app in apps]
    if len({app.namespace for app in apps}) > 1:
        columns["NAMESPACE"] = [app.namespace for app in apps]
    columns["NAME"] = [app.name for app in apps]
    columns["PROJECT"] = [app.project or "default" for app in apps]
    columns["SYNC"] = [status(app.sync) for app in apps]
    columns["HEALTH"] = [status(app.health) for app in apps]
    columns["REVISION"] = [short_revision(app.applied_revision) for app in apps]
    columns["DEPLOYED"] = [age(app.applied_at) if app.applied_at else NONE for app in apps]
    if any(app.stale for app in apps):
        columns["STALE"] = [Text("stale", "yellow") if app.stale else "no" for app in apps]
    return table(list(columns), zip(*columns.values(), strict=True))


def _name_apps_in_doubt(client: Client, reply: Json) -> bool:
    """List the apps that a search could not judge, since its error names only the first. Return whether it did."""
    errors = reply.get("errors") or ()
    ids = dict.fromkeys(id for error in errors for id in (error.get("extensions") or {}).get("appsInDoubt", ()))
    if ids:
        names = ", ".join(id.partition(":")[2] for id in ids)
        client.add_warning(f"these apps are in doubt, so they may match too: {names}")
    return bool(ids)


def list_apps(
    client: Client,
    output: str,
    *,
    project: Sequence[str],
    health: Sequence[str],
    sync: Sequence[str],
    selector: str,
    image: Mapping[str, str] | None = None,
    chart: Mapping[str, str] | None = None,
) -> None:
    terms = app_filter(project=project, health=health, sync=sync, labelSelector=selector)
    where = {**terms, **{name: wanted for name, wanted in (("usesImage", image), ("usesChart", chart)) if wanted}}
    reply = client.ask_pages(_DOCUMENT, "gitOpsApps", where=where)
    has_doubts = _name_apps_in_doubt(client, reply)
    warn_of_partly_applied(client, where)
    if output == "json":
        print_reply(reply, indent=True)
    elif connection := field_of(reply, "gitOpsApps"):
        if apps := read(connection["nodes"], list[_App]):
            print_lines(_table(apps, has_several_planes=len(planes_of(reply)) > 1))
        else:
            note("No app is known to match." if has_doubts else "No apps found.")

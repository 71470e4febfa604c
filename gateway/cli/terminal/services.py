"""The `services` command: a row for each service, and a column for each environment."""

from collections import Counter
from collections.abc import Sequence

from gateway.cli.terminal.client import PAGE, PLANES, Client, Record, field_of, read
from gateway.cli.terminal.deploys import short_revision, warn_of_partly_applied
from gateway.cli.terminal.names import app_filter
from gateway.cli.terminal.output import NONE, Cell, Text, join, note, print_lines, print_reply, status, table

# `-o json` prints the reply, so it keeps `images` and `lastDeploy`, which the table does not show.
APP_FIELDS = "id name sync health stale appliedRevision images versions lastDeploy { deployedAt }"
_DOCUMENT = f"""query Services(
  $where: GitOpsAppFilter, $commit: String! = "", $withCommit: Boolean!, $first: Int!, $after: String,
  $isLaterPage: Boolean! = false
) {{
  gitOpsServices(where: $where, first: $first, after: $after) {{
    {PAGE}
    stale
    nodes {{
      name
      environments {{
        name
        health
        versions
        apps {{ {APP_FIELDS} contains(commit: $commit) @include(if: $withCommit) }}
      }}
    }}
  }}
  gitOpsEnvironments @skip(if: $isLaterPage)
  {PLANES}
}}"""


class App(Record, frozen=True):
    id: str
    name: str
    sync: str | None
    health: str | None
    stale: bool
    versions: list[str]
    applied_revision: str | None
    contains: bool | None = None


class _Environment(Record, frozen=True):
    name: str | None
    apps: list[App]
    health: str | None = None
    versions: Sequence[str] = ()


class Service(Record, frozen=True):
    name: str
    environments: list[_Environment]


def _columns(services: list[Service], order: Sequence[str]) -> list[str | None]:
    """List the environments that these services have, in the gateway's order, with None last."""
    present = dict.fromkeys(environment.name for service in services for environment in service.environments)
    columns: list[str | None] = [name for name in dict.fromkeys((*order, *present)) if name and name in present]
    return [*columns, None] if None in present else columns


def _containment(app: App) -> Text:
    if app.contains is None:
        return Text("unknown", "yellow")
    return Text("yes", "green") if app.contains else Text("no", "red")


def _describe(app: App, versions: Sequence[str], health: str | None, *, with_commit: bool) -> Text:
    """Give the version, then whatever is not Healthy, Synced and fresh."""
    return join(
        [
            join([_containment(app), ":"], "") if with_commit else None,
            "/".join(versions) or NONE,
            None if health == "Healthy" else status(health),
            None if app.sync == "Synced" else status("SyncUnknown" if app.sync in (None, "Unknown") else app.sync),
            Text("stale", "yellow") if app.stale else None,
        ]
    )


def describe_apps(apps: list[App], *, with_commit: bool = False) -> Cell:
    """Describe the apps of one environment, and count those that are alike."""
    described = [_describe(app, app.versions, app.health, with_commit=with_commit) for app in apps]
    counts = Counter(text.plain for text in described)
    distinct = {text.plain: text for text in described}
    parts = (join([text, f"(x{counts[plain]})" if len(apps) > 1 else None]) for plain, text in distinct.items())
    return join(parts, ", ") if apps else Text("-", dim=True)


def _cell(environment: _Environment | None, *, with_commit: bool) -> Cell:
    """Give the environment's version and health. Several apps are counted, so that it shows how many are unwell."""
    if environment and len(environment.apps) == 1:
        return _describe(environment.apps[0], environment.versions, environment.health, with_commit=with_commit)
    return describe_apps(environment.apps if environment else [], with_commit=with_commit)


def _table(services: list[Service], order: Sequence[str], *, with_commit: bool) -> list[Text]:
    columns = _columns(services, order)
    rows = []
    for service in services:
        by_name = {environment.name: environment for environment in service.environments}
        rows.append([service.name, *(_cell(by_name.get(name), with_commit=with_commit) for name in columns)])
    return table(["SERVICE", *(name.upper() if name else NONE for name in columns)], rows)


def _explain_containment(services: list[Service], commit: str) -> None:
    note(f"yes means that the app's last deploy is {short_revision(commit)}, or descends from it.")
    apps = (app for service in services for environment in service.environments for app in environment.apps)
    if any(app.contains is None for app in apps):
        note("unknown means that the app was never deployed, or that the commit was not found in its repositories.")


def list_services(
    client: Client, output: str, names: Sequence[str], *, commit: str | None, project: Sequence[str], selector: str
) -> None:
    where = app_filter(service=names, project=project, labelSelector=selector)
    reply = client.ask_pages(_DOCUMENT, "gitOpsServices", where=where, commit=commit or "", withCommit=bool(commit))
    warn_of_partly_applied(client, where)
    if output == "json":
        print_reply(reply, indent=True)
    elif connection := field_of(reply, "gitOpsServices"):
        if services := read(connection["nodes"], list[Service]):
            print_lines(_table(services, field_of(reply, "gitOpsEnvironments") or (), with_commit=bool(commit)))
            if commit:
                _explain_containment(services, commit)
        else:
            note("No services found.")

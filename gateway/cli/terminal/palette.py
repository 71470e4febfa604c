"""The `palette` command, and what `show` says of a Palette app."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import click

from gateway.cli.terminal.client import PAGE, PLANES, Client, Json, Record, errors_of, field_of, planes_of, read
from gateway.cli.terminal.failures import CommandError, NoSuchApp
from gateway.cli.terminal.names import AppName
from gateway.cli.terminal.output import (
    NONE,
    UNKNOWN,
    Cell,
    Text,
    align,
    join,
    note,
    print_lines,
    print_reply,
    status,
    table,
)
from gateway.cli.terminal.times import age

ID_PREFIX = "PaletteApp:"
_CONDITIONS = "conditions { type status reason message changedAt }"
FIELDS = f"""id name namespace ready synced paused {_CONDITIONS}
  profile {{ name version observedVersion {_CONDITIONS} }}
  deployment {{
    state clusterHealth paused profileVersion latestProfileVersion tiers {{ name ready reason message changedAt }}
  }}"""
_LIST = f"""query Palette($where: PaletteAppFilter, $matched: Boolean, $first: Int!, $after: String) {{
  paletteApps(where: $where, matched: $matched, first: $first, after: $after) {{
    {PAGE}
    stale
    nodes {{
      id name namespace ready synced paused
      profile {{ name version observedVersion }} deployment {{ state }} gitOpsApps {{ name }}
    }}
  }}
  {PLANES}
}}"""
_NAMED = "query Named($name: String!) { paletteApps(where: {search: $name}, first: 10000) { nodes { id } } }"
_ONE = f"""query PaletteApp($id: ID!) {{
  paletteApp(id: $id) {{ {FIELDS} gitOpsApps {{ id name health sync }} }}
  {PLANES}
}}"""


class _Condition(Record, frozen=True):
    type: str
    status: str | None
    reason: str | None
    message: str | None
    changed_at: datetime | None


class _Profile(Record, frozen=True):
    name: str
    version: str | None
    observed_version: str | None
    conditions: tuple[_Condition, ...] = ()


class _Tier(Record, frozen=True):
    name: str
    ready: bool | None
    reason: str | None
    message: str | None
    changed_at: datetime | None


class _Deployment(Record, frozen=True):
    state: str | None
    cluster_health: str | None = None
    paused: bool | None = None
    profile_version: str | None = None
    latest_profile_version: str | None = None
    tiers: list[_Tier] | None = None


class _App(Record, frozen=True):
    name: str
    health: str | None = None
    sync: str | None = None


class PaletteApp(Record, frozen=True):
    """The fields with a default are those that some documents do not select."""

    id: str
    name: str
    namespace: str | None
    ready: bool | None
    synced: bool | None
    paused: bool
    profile: _Profile | None
    deployment: _Deployment | None
    conditions: tuple[_Condition, ...] = ()
    git_ops_apps: list[_App] | None = None


class _Identified(Record, frozen=True):
    id: str


class PaletteMatch(Record, frozen=True):
    app: _Identified


def _place(id: str) -> AppName:
    plane, namespace, name = id.partition(":")[2].rsplit("/", 2)
    return AppName(name, namespace, plane)


def _yes_or_no(value: bool | None) -> Text:
    if value is None:
        return Text(UNKNOWN)
    return Text("yes", "green") if value else Text("no", "red")


def _version(profile: _Profile) -> Text:
    if profile.observed_version in (None, profile.version):
        return Text(profile.version or NONE)
    return Text(f"{profile.observed_version} (wants {profile.version})", "yellow")


def _app_names(item: PaletteApp) -> str:
    return UNKNOWN if item.git_ops_apps is None else ",".join(app.name for app in item.git_ops_apps) or NONE


def _failed_fields(reply: Json) -> set[tuple[str | int, ...]]:
    """Return the position and field of each listed item's errors, so that a failed field is not shown as empty."""
    return {tuple(error.path[2:4]) for error in errors_of(reply) if error.path}


def _table(items: list[PaletteApp], reply: Json) -> list[Text]:
    failed = _failed_fields(reply)

    def absent(position: int, field: str) -> str:
        return UNKNOWN if (position, field) in failed else NONE

    numbered = list(enumerate(items))
    columns: dict[str, Sequence[Cell]] = {}
    if len(planes_of(reply)) > 1:
        columns["PLANE"] = [_place(item.id).plane or NONE for item in items]
    columns["NAMESPACE"] = [item.namespace or NONE for item in items]
    columns["NAME"] = [item.name for item in items]
    columns["READY"] = [join([_yes_or_no(item.ready), "(paused)" if item.paused else None]) for item in items]
    columns["SYNCED"] = [_yes_or_no(item.synced) for item in items]
    # Every deployment has a profile in Palette, even if no resource describes it.
    columns["PROFILE"] = [item.profile.name if item.profile else UNKNOWN for item in items]
    columns["VERSION"] = [_version(item.profile) if item.profile else UNKNOWN for item in items]
    states = [status(item.deployment.state) if item.deployment else absent(n, "deployment") for n, item in numbered]
    if any(state != NONE for state in states):
        columns["STATE"] = states
    columns["APPS"] = list(map(_app_names, items))
    return table(list(columns), zip(*columns.values(), strict=True))


def list_palette_apps(client: Client, output: str, where: Mapping[str, object], *, matched: bool | None) -> None:
    reply = client.ask_pages(_LIST, "paletteApps", page_size=1000, where=where, matched=matched)
    if output == "json":
        print_reply(reply, indent=True)
    elif connection := field_of(reply, "paletteApps"):
        if items := read(connection["nodes"], list[PaletteApp]):
            print_lines(_table(items, reply))
        else:
            note("No Palette app is known to match." if client.has_errors else "No Palette apps found.")


def _cause(failing: _Condition | _Tier) -> Text:
    since = f"for {age(failing.changed_at)}" if failing.changed_at else None
    return join([since, failing.reason, failing.message], ": ")


def _condition(item: PaletteApp, type: str, value: bool | None) -> Text:
    causes = [] if value else [_cause(each) for each in item.conditions if each.type == type]
    return join([_yes_or_no(value), *causes])


def _rows(item: PaletteApp) -> Iterator[tuple[str, Cell]]:
    yield "Name", join([item.namespace, item.name], "/")
    yield "Ready", _condition(item, "Ready", item.ready)
    yield "Synced", _condition(item, "Synced", item.synced)
    if item.paused:
        yield "Paused", Text("yes: Crossplane does not update this state", "yellow")
    if profile := item.profile:
        yield "Profile", join([profile.name, _version(profile)])
        for condition in profile.conditions:
            if condition.status == "False" and condition.type in ("Ready", "Synced"):
                yield "Profile", join([Text(f"not {condition.type.lower()}", "red"), _cause(condition)])
    else:
        yield "Profile", UNKNOWN
    if deployment := item.deployment:
        yield from _deployment_rows(deployment)
    for app in item.git_ops_apps or ():
        yield "Argo CD app", join([app.name, status(app.health), status(app.sync)])
    if item.git_ops_apps == []:
        yield "Argo CD app", NONE


def _deployment_rows(deployment: _Deployment) -> Iterator[tuple[str, Cell]]:
    yield "State", join([status(deployment.state), Text("(paused)", "yellow") if deployment.paused else None])
    yield "Cluster", status(deployment.cluster_health)
    if deployed := deployment.profile_version:
        latest = deployment.latest_profile_version
        yield (
            "Deployed",
            f"version {deployed}" + (f", and Palette has {latest}" if latest not in (None, deployed) else ""),
        )
    if deployment.tiers is None:
        yield "Tiers", UNKNOWN
    for tier in deployment.tiers or ():
        if not tier.ready:
            state = Text("not ready", "red") if tier.ready is False else Text(UNKNOWN)
            yield f"Tier {tier.name}", join([state, _cause(tier)])


def state_lines(item: PaletteApp) -> list[Text]:
    return align([[f"{label}:", value] for label, value in _rows(item)])


def tie_lines(matches: Sequence[PaletteMatch]) -> list[Text]:
    """Say why an app that has these matches has no counterpart."""
    ids = ", ".join(match.app.id for match in matches)
    return [Text(f"several Palette apps match it. To see one, show its id: {ids}")] if matches else []


def show_palette_app(client: Client, output: str, name: AppName) -> bool:
    """Show the Palette app of that name. Return False if none is known."""
    reply = client.connection.execute(_NAMED, {"name": name.name}, None)
    for error in errors_of(reply):
        client.add_warning(f"a Palette app may have that name: {error.message}")
    places = {node["id"]: _place(node["id"]) for node in (field_of(reply, "paletteApps") or {}).get("nodes", ())}
    ids = [
        id for id, place in places.items() if all(given in (None, own) for given, own in zip(name, place, strict=True))
    ]
    if len(ids) > 1:
        raise CommandError(f"{len(ids)} Palette apps are named {name}: {', '.join(ids)}. Give one of these ids")
    return bool(ids) and _show(client, output, ids[0])


def show_by_id(client: Client, output: str, id: str) -> None:
    if _show(client, output, id):
        return
    if client.has_errors:
        raise click.exceptions.Exit(1)
    raise NoSuchApp(f"{id} was not found, or you may not see it")


def _show(client: Client, output: str, id: str) -> bool:
    reply = client.ask(_ONE, id=id)
    found = field_of(reply, "paletteApp")
    if found and output == "json":
        print_reply(reply, indent=True)
    elif found:
        print_lines([Text("Palette app", bold=True), *state_lines(read(found, PaletteApp))])
    elif not client.has_errors and any(plane.stale and plane.name == _place(id).plane for plane in planes_of(reply)):
        raise CommandError(f"{id} was not found, but it may exist, since its plane is stale")
    return bool(found)

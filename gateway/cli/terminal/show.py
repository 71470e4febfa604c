"""The `show` command: one app's state, the cause of its trouble, what blocks it, and its last deploys."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from gateway.cli.terminal import deploys, palette, services
from gateway.cli.terminal.client import PLANES, Client, Json, Record, field_of, read
from gateway.cli.terminal.deploys import initiator, short_revision
from gateway.cli.terminal.differences import (
    OBJECT_FIELDS,
    ObjectChange,
    ValueChange,
    entry_lines,
    object_entries,
    shortened,
    value_entry,
)
from gateway.cli.terminal.names import LOCATOR_ARGUMENTS, LOCATOR_VARIABLES, AppName, find_app, require_app
from gateway.cli.terminal.output import (
    NONE,
    UNKNOWN,
    Cell,
    Text,
    align,
    indented,
    join,
    print_lines,
    print_reply,
    status,
)
from gateway.cli.terminal.palette import PaletteApp, PaletteMatch
from gateway.cli.terminal.times import age, ago, clock_time

# One document asks for all the rest, so that the gateway reads git, the ledger and Argo CD at the same time.
_DOCUMENT = f"""query Show({LOCATOR_VARIABLES}, $id: ID!, $service: String!) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{
    id name project service environment stale url
    health healthChangedAt sync revision reconciledAt automated
    destination {{ name server namespace }}
    sources {{ repoUrl path chart targetRevision }}
    cd {{ message }}
    conditions {{ type message }}
    operation {{
      phase message startedAt finishedAt revision dryRun partial automated initiatedBy
      resources {{ kind name failed message }}
    }}
    live {{
      resources(unhealthy: true) {{ kind name health message events(first: 3) {{ type reason message count }} }}
      drift {{ {OBJECT_FIELDS} }}
    }}
    blockers {{ kind message until }}
    findings {{ kind message }}
    palette {{ {palette.FIELDS} }}
    paletteMatches {{ app {{ id }} }}
    pendingChanges {{ ...Comparison }}
  }}
  {PLANES}
  gitOpsDeploys(where: {{id: [$id]}}, first: 3) {{ totalCount nodes {{ {deploys.DEPLOY_FIELDS} }} }}
  gitOpsEvents(where: {{id: [$id]}}, kind: [SPEC_CHANGED], first: 3) {{
    totalCount nodes {{ at changes {{ path before after changedBy }} }}
  }}
  gitOpsService(name: $service) {{ name environments {{ name apps {{ {services.APP_FIELDS} }} }} }}
}}{deploys.COMPARISON_FRAGMENT}"""
_PROMOTION = f"""query Promotion($id: ID!, $earlier: ID!) {{
  gitOpsCompare(from: $id, to: $earlier) {{ ...Comparison }}
}}{deploys.COMPARISON_FRAGMENT}"""


class _Destination(Record, frozen=True):
    name: str | None
    server: str | None
    namespace: str | None


class _Source(Record, frozen=True):
    repo_url: str
    path: str | None
    chart: str | None
    target_revision: str | None


class _Message(Record, frozen=True):
    message: str | None


class _Condition(_Message, frozen=True):
    type: str


class _SyncedResource(_Message, frozen=True):
    kind: str
    name: str
    failed: bool


class _Operation(_Message, frozen=True):
    phase: str
    started_at: datetime | None
    finished_at: datetime | None
    revision: str | None
    dry_run: bool
    partial: bool
    automated: bool
    initiated_by: str | None
    resources: list[_SyncedResource]


class _Event(_Message, frozen=True):
    type: str
    reason: str | None
    count: int


class _LiveResource(_Message, frozen=True):
    kind: str
    name: str
    health: str | None
    events: list[_Event] | None


class _Live(Record, frozen=True):
    resources: list[_LiveResource] | None
    drift: list[ObjectChange] | None


class _Reason(Record, frozen=True):
    """A blocker or a finding."""

    kind: str
    message: str
    until: datetime | None = None


class _SpecEdit(Record, frozen=True):
    at: datetime
    changes: list[ValueChange]


class _App(Record, frozen=True):
    id: str
    name: str
    project: str | None
    service: str
    environment: str | None
    stale: bool
    url: str | None
    health: str | None
    health_changed_at: datetime | None
    sync: str | None
    revision: str | None
    reconciled_at: datetime | None
    automated: bool
    destination: _Destination
    sources: list[_Source]
    cd: _Message
    conditions: list[_Condition]
    operation: _Operation | None
    live: _Live | None
    blockers: list[_Reason] | None
    findings: list[_Reason] | None
    palette: PaletteApp | None
    palette_matches: list[PaletteMatch] | None
    pending_changes: deploys.Comparison | None


def _describe_operation(operation: _Operation) -> Text:
    if operation.dry_run:
        kind = "dry run"
    elif operation.partial:
        kind = "partial sync"
    else:
        kind = "sync"
    what = f"{kind} of {short_revision(operation.revision)}" if operation.revision else kind
    when = ago(operation.finished_at or operation.started_at)
    return join([status(operation.phase), f"({what}, {when} {initiator(operation.automated, operation.initiated_by)})"])


def _summary(app: _App) -> list[Text]:
    health_age = f"for {age(app.health_changed_at)}" if app.health_changed_at else None
    comparison = f"with {short_revision(app.revision)}" if app.revision else None
    when = f"compared {ago(app.reconciled_at)}" if app.reconciled_at else "not compared yet"
    compared = f"({when}, auto-sync {'on' if app.automated else 'off'})"
    destination = app.destination
    rows: list[tuple[str, Cell | None]] = [
        ("Name", Text(app.name, bold=True)),
        ("Stale", Text("yes: this is the last state that was seen", "yellow") if app.stale else None),
        ("Project", app.project or "default"),
        ("Service", f"{app.service} in {app.environment}" if app.environment else None),
        ("Destination", f"{destination.name or destination.server or NONE}, namespace {destination.namespace or NONE}"),
        *(
            ("Source", join([source.repo_url, source.chart or source.path, f"at {source.target_revision or 'HEAD'}"]))
            for source in app.sources
        ),
        ("Health", join([status(app.health), health_age])),
        ("Sync", join([status(app.sync), comparison, compared])),
        ("Last sync", _describe_operation(app.operation) if app.operation else None),
        ("Argo CD", app.url),
    ]
    return align([[f"{label}:", value] for label, value in rows if value])


def _unhealthy_resources(resources: list[_LiveResource]) -> Iterator[Cell]:
    for resource in sorted(resources, key=lambda resource: resource.health != "Degraded"):
        yield join([f"{resource.kind}/{resource.name}", status(resource.health), resource.message], "  ")
        warnings = [event for event in resource.events or () if event.type == "Warning"]
        yield from indented(Text(f"{event.reason} (x{event.count}): {event.message}", dim=True) for event in warnings)


def _causes(app: _App) -> list[Cell]:
    """List what Argo CD says is wrong: conditions, a failed sync and unhealthy objects."""
    lines: list[Cell] = [f"{condition.type}: {condition.message or ''}" for condition in app.conditions]
    if app.operation and app.operation.phase != "Succeeded":
        lines += [app.operation.message] if app.operation.message else []
        lines += (f"{each.kind}/{each.name}: {each.message or ''}" for each in app.operation.resources if each.failed)
    lines += _unhealthy_resources((app.live and app.live.resources) or [])
    message = Text(app.cd.message or "")
    if app.health != "Healthy" and message.plain not in join(lines).plain:
        lines.insert(0, message)
    if app.health == "Degraded" and app.live is None:
        lines.append(Text("The gateway reads failing Pods and their events only with --argocd-url.", dim=True))
    return shortened(lines)


def _reasons(reasons: list[_Reason] | None) -> Sequence[Cell]:
    if reasons is None:
        return [UNKNOWN]
    endings = [f"Until {clock_time(reason.until)}." if reason.until else None for reason in reasons]
    return align([[reason.kind, join([reason.message, end])] for reason, end in zip(reasons, endings, strict=True)])


def _pending(app: _App) -> Sequence[Cell]:
    pending = app.pending_changes
    if pending is None or pending.changed is False or (pending.changed is None and app.sync == "Synced"):
        return []
    return deploys.comparison_lines(pending)


def _last_deploys(connection: Json | None) -> Sequence[Cell]:
    if connection is None:
        return [UNKNOWN]
    found = read(connection["nodes"], list[deploys.Deploy])
    lines = [line for deploy in found for line in deploys.deploy_lines(deploy)]
    if earlier := connection["totalCount"] - len(found):
        lines.append(Text(f"and {earlier:,} earlier, which `changes` lists", dim=True))
    return lines or [NONE]


def _spec_edits(connection: Json | None) -> Sequence[Cell]:
    if connection is None:
        return [UNKNOWN]
    edits = read(connection["nodes"], list[_SpecEdit])
    lines: list[Cell] = []
    for edit in edits:
        lines += [Text(ago(edit.at), bold=True), *indented(entry_lines(list(map(value_entry, edit.changes))))]
    if earlier := connection["totalCount"] - len(edits):
        lines.append(Text(f"and {earlier:,} earlier, which gitOpsEvents lists", dim=True))
    return lines


def _environments(service: services.Service | None) -> Sequence[Cell]:
    if service is None or len(service.environments) < 2:
        return []
    return align([[each.name or NONE, services.describe_apps(each.apps)] for each in service.environments])


def _promoted_from(app: _App, service: services.Service | None) -> services.App | None:
    """Return the app of the environment before this app's, if there is just one and both have been deployed."""
    for earlier, own in pairwise(service.environments if service and app.environment else ()):
        is_own = any(each.id == app.id and each.applied_revision for each in own.apps)
        if is_own and len(earlier.apps) == 1 and earlier.apps[0].applied_revision:
            return earlier.apps[0]
    return None


def _add_reply(reply: Json, further: Json) -> None:
    reply["data"] |= further.get("data") or {}
    if further.get("errors"):
        reply["errors"] = [*reply.get("errors", ()), *further["errors"]]


def show_app(client: Client, output: str, name: AppName) -> None:
    reply = find_app(client, name)
    is_absent = field_of(reply, "gitOpsApp") is None and not client.has_errors
    if is_absent and palette.show_palette_app(client, output, name):
        return
    known = require_app(client, name, reply)
    reply = client.ask(_DOCUMENT, **name._asdict(), id=known["id"], service=known["service"])
    app = read(require_app(client, name, reply), _App)
    found = field_of(reply, "gitOpsService")
    service = read(found, services.Service) if found else None
    if earlier := _promoted_from(app, service):
        _add_reply(reply, client.ask(_PROMOTION, id=app.id, earlier=earlier.id))
    if output == "json":
        print_reply(reply, indent=True)
        return

    sections: dict[str, Sequence[Cell]] = {
        "Cause": _causes(app),
        "Blockers": _reasons(app.blockers),
        "Findings": _reasons(app.findings),
        "Palette": palette.state_lines(app.palette) if app.palette else palette.tie_lines(app.palette_matches or ()),
        "Drift (live → desired)": entry_lines(object_entries((app.live and app.live.drift) or [])),
        "In git, and not deployed": _pending(app),
        "Last edits of the spec": _spec_edits(field_of(reply, "gitOpsEvents")),
        "Last deploys": _last_deploys(field_of(reply, "gitOpsDeploys")),
        "Environments": _environments(service),
    }
    if earlier and (promotion := field_of(reply, "gitOpsCompare")):
        lines = deploys.comparison_lines(read(promotion, deploys.Comparison))
        sections[f"Differences from this app to {earlier.name}"] = lines
    print_lines(_summary(app))
    for title, section in sections.items():
        if section:
            print_lines(["", Text(f"{title}:", bold=True), *indented(section)])

"""The `sync` and `rollback` commands. Each shows what would change, asks Argo CD for it, and waits for the result."""

import time
from datetime import timedelta
from typing import NamedTuple

import click

from gateway.cli.terminal.client import PLANES, Client, Json, Record, errors_of, field_of, read
from gateway.cli.terminal.deploys import COMPARISON_FRAGMENT, Comparison, comparison_lines, short_revision
from gateway.cli.terminal.failures import AppFailed, CommandError, TimedOut, Unavailable
from gateway.cli.terminal.names import LOCATOR_ARGUMENTS, LOCATOR_VARIABLES, AppName, require_app
from gateway.cli.terminal.output import Text, indented, note, print_lines
from gateway.cli.terminal.times import short_duration

_POLL_SECONDS = 0.5
_REQUEST_SECONDS = 45
_LAG_SECONDS = 5  # Another replica may still show the operation before ours for this long.
_COMMITS_LISTED = 100  # by a comparison

_OPERATION = "operation { phase message revision startedAt automated }"
_APP = f"""query App({LOCATOR_VARIABLES}, $findsTarget: Boolean! = false) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{
    id uid automated allowedActions
    sources {{ targetRevision }}
    history {{ deployId revision }}
    lastGoodDeploy @include(if: $findsTarget) {{ deployId revision }}
    parent {{ name }}
    appSet {{ name }}
    rollout {{ status }}
    {_OPERATION}
  }}
  {PLANES}
}}"""
_CHANGES = "...Comparison leaving: objects(prune: $prune) { kind name difference keptBecause }"
_PENDING = f"""query Pending({LOCATOR_VARIABLES}, $revision: String, $prune: Boolean!) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{ pendingChanges(revision: $revision) {{ {_CHANGES} }} }}
}}{COMPARISON_FRAGMENT}"""
_BACK = f"""query Back($id: ID!, $deployId: Int!, $prune: Boolean!) {{
  gitOpsCompare(from: $id, to: $id, toDeploy: $deployId) {{ {_CHANGES} }}
}}{COMPARISON_FRAGMENT}"""
_SYNC = """mutation Sync($id: ID!, $revision: String, $prune: Boolean!) {
  gitOpsSync(id: $id, revision: $revision, prune: $prune) { __typename }
}"""
_ROLLBACK = """mutation Rollback($id: ID!, $deployId: Int!, $appUid: String, $prune: Boolean!) {
  gitOpsRollback(id: $id, deployId: $deployId, appUid: $appUid, prune: $prune) { __typename }
}"""
_PROGRESS = f"""query Progress({LOCATOR_VARIABLES}) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{ stale operationRequested {_OPERATION} }}
}}"""
_WHY_KEPT = {
    "PRUNE_OFF": "stays in the cluster. --prune deletes it",
    "PRUNE_FALSE": "stays in the cluster, since it has Prune=false",
    "PRUNE_CONFIRM": "is deleted only once someone confirms that, since it has Prune=confirm",
}


class Options(NamedTuple):
    prune: bool
    dry_run: bool
    timeout: timedelta


class _Named(Record, frozen=True):
    name: str


class _Source(Record, frozen=True):
    target_revision: str | None


class _Deploy(Record, frozen=True):
    deploy_id: int
    revision: str | None


class _Operation(Record, frozen=True):
    phase: str
    message: str | None
    revision: str | None
    started_at: str | None
    automated: bool


class _App(Record, frozen=True):
    id: str
    uid: str | None
    automated: bool
    allowed_actions: list[str]
    sources: list[_Source]
    history: list[_Deploy]
    parent: _Named | None
    app_set: _Named | None
    rollout: Json | None
    operation: _Operation | None
    last_good_deploy: _Deploy | None = None


class _Progress(Record, frozen=True):
    stale: bool
    operation_requested: bool
    operation: _Operation | None


def sync_app(client: Client, name: AppName, revision: str | None, options: Options) -> None:
    app = _find(client, name)
    # A sync goes to the head of the target, which Argo CD may not have compared yet.
    targets = {source.target_revision or "HEAD" for source in app.sources}
    shown = revision or (targets.pop() if len(app.sources) == 1 else None)
    print_lines(
        [Text(f"Sync {name} to {shown or 'the revisions that Argo CD last compared, or newer ones'}", bold=True)]
    )
    reply = _ask_for_changes(client, _PENDING, **name._asdict(), revision=shown, prune=options.prune)
    _print_changes((field_of(reply, "gitOpsApp") or {}).get("pendingChanges"))
    if options.dry_run:
        if revision and revision != app.sources[0].target_revision and app.automated:
            client.add_warning("auto-sync is on, so a sync to another revision than its target would be refused")
        _end_dry_run(client, app, "SYNC")
        return
    _request(client, _SYNC, id=app.id, revision=revision, prune=options.prune)
    _wait_for_result(client, name, app.operation, options.timeout)


def roll_back(client: Client, name: AppName, deploy_id: int | None, options: Options) -> None:
    app = _find(client, name, finds_target=deploy_id is None)
    target = _target(client, name, app, deploy_id)
    print_lines([Text(f"Roll {name} back to #{target.deploy_id} {short_revision(target.revision)}", bold=True)])
    reply = _ask_for_changes(client, _BACK, id=app.id, deployId=target.deploy_id, prune=options.prune)
    changes = _print_changes(field_of(reply, "gitOpsCompare"))
    if app.automated:
        raise CommandError(f"auto-sync would undo the rollback, so it is refused. {_advice(app, changes)}")
    if app.rollout and app.app_set:
        undone = (
            f"the RollingSync of ApplicationSet {app.app_set.name} will undo the rollback when it next syncs the app"
        )
        client.add_warning(f"{undone}. {_advice(app, changes)}")
    if options.dry_run:
        _end_dry_run(client, app, "ROLLBACK")
        return
    _request(client, _ROLLBACK, id=app.id, deployId=target.deploy_id, appUid=app.uid, prune=options.prune)
    _wait_for_result(client, name, app.operation, options.timeout)


def _find(client: Client, name: AppName, *, finds_target: bool = False) -> _App:
    return read(require_app(client, name, client.ask(_APP, **name._asdict(), findsTarget=finds_target)), _App)


def _target(client: Client, name: AppName, app: _App, deploy_id: int | None) -> _Deploy:
    if not app.history:
        raise CommandError(f"{name} has no deploy in Argo CD's history to roll back to")
    listed = ", ".join(str(deploy.deploy_id) for deploy in app.history)
    if deploy_id is not None:
        # `history` has only the latest ten, so the gateway decides whether another exists.
        return next((each for each in app.history if each.deploy_id == deploy_id), _Deploy(deploy_id, None))
    if app.last_good_deploy:
        return app.last_good_deploy
    cause = "the last good deploy is not known" if client.has_errors else "no GOOD deploy differs from what runs"
    raise CommandError(f"{cause}. Name one of {name}'s deploys, which `changes {name}` lists: {listed}")


def _ask_for_changes(client: Client, document: str, **variables: object) -> Json:
    """Return the reply. An outage of git is only a warning, since it must not stand in the way of a rollback."""
    reply = client.connection.execute(document, variables, None)
    for error in errors_of(reply):
        if error.extensions.code in ("BAD_USER_INPUT", "NOT_FOUND") and len(error.path or ()) < 3:
            raise CommandError(error.message)
        client.add_warning(error.message)
    return reply


def _print_changes(found: Json | None) -> Comparison | None:
    if found is None:
        print_lines(indented([Text("What would change is not known.", dim=True)]))
        return None
    remarks = []
    for position, change in enumerate(found["leaving"] or ()):
        found["objects"][position]["difference"] = change["difference"]
        if cause := _WHY_KEPT.get(change["keptBecause"]):
            remarks.append(f"{change['kind']}/{change['name']} {cause}.")
    changes = read(found, Comparison)
    print_lines(indented([*comparison_lines(changes), *remarks]))
    return changes


def _advice(app: _App, changes: Comparison | None) -> str:
    """Say how to make the rollback in git, where automation will not undo it."""
    owner = app.parent and f"the parent app {app.parent.name}"
    if app.app_set:
        owner = f"ApplicationSet {app.app_set.name}"
    steps = []
    if changes and changes.removed_commits:
        steps.append(f"run `git revert {' '.join(commit.sha[:12] for commit in changes.removed_commits)}`")
    if changes and changes.settings:
        paths = ", ".join(setting.path for setting in changes.settings)
        steps.append(f"see that {paths} is set back in {f'the source of {owner}' if owner else 'the Application'}")
    advice = f"To go back for good, {', and '.join(steps) or 'revert the change in git. Its commit is not known'}."
    if changes and changes.removed_commits and len(changes.removed_commits) >= _COMMITS_LISTED:
        advice += " Those are only the newest commits."
    if app.automated and owner:
        advice += f" Do not only switch auto-sync off, since {owner} may switch it on again."
    return advice


def _end_dry_run(client: Client, app: _App, action: str) -> None:
    if action not in app.allowed_actions:
        client.add_warning(f"a {action.lower()} would be refused: writes are off, or you lack the right to it")
    note("This was a dry run, so nothing was written.")


def _request(client: Client, document: str, **variables: object) -> None:
    """Send the mutation once. It is never repeated, since a lost reply does not mean that nothing was written."""
    try:
        reply = client.ask(document, **variables)
    except Unavailable as error:
        raise CommandError(f"it is not known whether the request was written: {error.message}") from None
    if not any((reply.get("data") or {}).values()):
        raise click.exceptions.Exit(1)


def _wait_for_result(client: Client, name: AppName, before: _Operation | None, timeout: timedelta) -> None:
    """Return once the requested operation has succeeded. Raises AppFailed or TimedOut otherwise."""
    if not timeout:
        print_lines(["Argo CD has the request."])
        return
    started = time.monotonic()
    deadline = started + timeout.total_seconds()
    previous = None
    while isinstance(result := _look(client, name, before if time.monotonic() < started + _LAG_SECONDS else None), str):
        if time.monotonic() >= deadline:
            waited = short_duration(timeout.total_seconds())
            raise TimedOut(f"the sync of {name} has not ended after {waited}, and goes on: {result}")
        if result != previous:
            note(f"Waiting for {name}: {result}")
        previous = result
        client.connection.pause(_POLL_SECONDS)
    if result.automated:
        raise CommandError(f"an automatic sync of {name} has followed, so the result of this one is not known")
    if result.phase != "Succeeded":
        raise AppFailed(f"the sync of {name} ended as {result.phase}: {result.message}")
    print_lines([f"{name} was synced to {short_revision(result.revision)}."])


def _look(client: Client, name: AppName, before: _Operation | None) -> _Operation | str:
    """Return the operation if it has ended, or else what there is to wait for."""
    try:
        reply = client.connection.execute(_PROGRESS, name._asdict(), _REQUEST_SECONDS)
    except Unavailable as error:
        return error.message
    found = field_of(reply, "gitOpsApp")
    if found is None:
        if errors := errors_of(reply):
            return errors[0].message
        raise CommandError(f"{name} no longer exists, or you may no longer see it")
    progress = read(found, _Progress)
    operation = progress.operation
    if progress.stale:
        return "its plane is stale"
    if operation is None or operation == before:
        return "Argo CD has not started the sync"
    if progress.operation_requested or operation.phase in ("Running", "Terminating"):
        return operation.message or "the sync is running"
    return operation

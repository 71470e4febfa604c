"""Reads and completes the name of an app, and reports one that does not exist."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import click

from gateway.cli.terminal.client import PLANES, Client, Json, field_of, planes_of, warnings_of
from gateway.cli.terminal.failures import CommandError, NoSuchApp

LOCATOR_VARIABLES = "$name: String!, $namespace: String, $plane: String"
LOCATOR_ARGUMENTS = "name: $name, namespace: $namespace, plane: $plane"

_FIND_APP = f"query FindApp({LOCATOR_VARIABLES}) {{ gitOpsApp({LOCATOR_ARGUMENTS}) {{ id service }} {PLANES} }}"
_MATCHING_NAMES = "query Names($part: String) { gitOpsApps(where: {search: $part}, first: 1000) { nodes { name } } }"
_COMPLETION_SECONDS = 3


class AppName(NamedTuple):
    """What the user called an app. Its fields are the variables of LOCATOR_VARIABLES."""

    name: str
    namespace: str | None = None
    plane: str | None = None

    def __str__(self) -> str:
        return "/".join(part for part in (self.plane, self.namespace, self.name) if part)


def read_app_name(text: str) -> AppName:
    """Read NAME, NAMESPACE/NAME, PLANE/NAMESPACE/NAME or an id. A plane's name may itself hold slashes."""
    parts = text.strip().removeprefix("GitOpsApp:").removeprefix("CdApp:").rsplit("/", 2)
    if not all(parts):
        raise click.BadParameter("expected NAME, NAMESPACE/NAME or PLANE/NAMESPACE/NAME", param_hint="APP")
    return AppName(*reversed(parts))


def find_app(client: Client, app: AppName) -> Json:
    """Return a reply for `require_app` that has only the app's `id` and `service`."""
    return client.ask(_FIND_APP, **app._asdict())


def no_such_app(app: AppName, reply: Json) -> NoSuchApp:
    """Return the error for a reply whose `gitOpsApp` is null, with the names that the gateway suggests."""
    nearest = next((warning.nearest for warning in warnings_of(reply) if warning.path == ["gitOpsApp"]), [])
    suggestion = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    return NoSuchApp(f"there is no app {app}, or you may not see it.{suggestion}")


def require_app(client: Client, app: AppName, reply: Json) -> Json:
    """Return the reply's `gitOpsApp`. Raises NoSuchApp only if it is certain that there is none."""
    if found := field_of(reply, "gitOpsApp"):
        return dict(found)
    if client.has_errors:
        raise click.exceptions.Exit(1)
    if any(plane.stale and app.plane in (None, plane.name) for plane in planes_of(reply)):
        raise CommandError(f"{app} was not found, but it may exist on a plane that is stale")
    raise no_such_app(app, reply)


def app_filter(**terms: Sequence[str] | None) -> Mapping[str, object]:
    """Return a `where` argument without the flags that were not given."""
    return {name: value for name, value in terms.items() if value}


def complete_app_name(url: str, start: str) -> list[str]:
    """List the names that begin as given. A shell has no place for an error, so a failure gives none."""
    from gateway.cli.terminal.remote import RemoteGateway

    try:
        reply = RemoteGateway(url).execute(_MATCHING_NAMES, {"part": start}, _COMPLETION_SECONDS)
    except click.ClickException:
        return []
    nodes = (field_of(reply, "gitOpsApps") or {}).get("nodes", ())
    return sorted({node["name"] for node in nodes if node["name"].startswith(start) and node["name"].isprintable()})

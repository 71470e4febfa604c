"""Reads the name of an app, and finds the nearest name to one that is misspelt."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import click

from gateway.cli.terminal.client import PAGE, Client, Json, field_of, planes_of
from gateway.cli.terminal.failures import CommandError, NoSuchApp

LOCATOR_VARIABLES = "$name: String!, $namespace: String, $plane: String"
LOCATOR_ARGUMENTS = "name: $name, namespace: $namespace, plane: $plane"

_NAMES = f"""query Names($first: Int!, $after: String) {{
  gitOpsApps(first: $first, after: $after) {{ {PAGE} stale nodes {{ plane namespace name }} }}
}}"""
_MATCHING_NAMES = "query Names($part: String) { gitOpsApps(where: {search: $part}, first: 1000) { nodes { name } } }"
_VALUES = "query Values($facet: GitOpsAppFacet!) { gitOpsCounts(by: $facet) { value } }"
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


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence with the nearest known words, or nothing. Words that contain this one come first."""
    by_lower_case = {name.lower(): name for name in known}
    containing = sorted(sorted(name for name in by_lower_case if word.lower() in name), key=len)[:3]
    nearest = containing or difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {' or '.join(by_lower_case[name] for name in nearest)}?" if nearest else ""


def no_such_app(client: Client, app: AppName) -> NoSuchApp:
    connection = field_of(client.ask_pages(_NAMES, "gitOpsApps", page_size=1000), "gitOpsApps")
    known = [AppName(**node) for node in connection["nodes"]] if connection else []
    # If the name exists, then its namespace or its plane is what is wrong.
    names = [str(each) for each in known if each.name == app.name] or [each.name for each in known]
    return NoSuchApp(f"there is no app {app}, or you may not see it.{did_you_mean(app.name, names)}")


def require_app(client: Client, app: AppName, reply: Json) -> Json:
    """Return the reply's `gitOpsApp`. Raises NoSuchApp only if it is certain that there is none."""
    if found := field_of(reply, "gitOpsApp"):
        return dict(found)
    if client.has_errors:
        raise click.exceptions.Exit(1)
    if any(plane.stale and app.plane in (None, plane.name) for plane in planes_of(reply)):
        raise CommandError(f"{app} was not found, but it may exist on a plane that is stale")
    raise no_such_app(client, app)


def warn_of_unknown_values(client: Client, facet: str, given: Sequence[str]) -> None:
    """Warn of each project or service that no app has, since an empty list would read as "all is well"."""
    if not given:
        return
    counts = field_of(client.ask(_VALUES, facet=facet), "gitOpsCounts")
    if counts is None:
        return
    known = {count["value"] for count in counts if count["value"]}
    for value in given:
        if value not in known:
            client.add_warning(f"no app that you see has the {facet.lower()} {value}.{did_you_mean(value, known)}")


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

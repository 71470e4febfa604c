"""Takes one look at the apps that `wait` waits for. The gateway's field `readiness` decides about each."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from gateway.cli.terminal.client import PAGE, PLANES, Client, Json, Record, errors_of, field_of, planes_of, read
from gateway.cli.terminal.failures import CommandError, NoSuchApp, Unavailable
from gateway.cli.terminal.names import LOCATOR_ARGUMENTS, LOCATOR_VARIABLES, AppName, no_such_app

_PAGE_SIZE = 1_000
_PASSING_ERRORS = ("SOURCE_UNAVAILABLE", "LIMIT_EXCEEDED")
_APP = (
    "plane namespace name revision readiness(commit: $commit, palette: $palette) { state reason provisional warning }"
)
_NAMED = f"""query Wait({LOCATOR_VARIABLES}, $commit: String, $palette: Boolean!) {{
  gitOpsApp({LOCATOR_ARGUMENTS}) {{ {_APP} }}
  {PLANES}
}}"""
_SELECTED = f"""query Wait($where: GitOpsAppFilter, $after: String, $commit: String, $palette: Boolean!) {{
  gitOpsApps(where: $where, first: {_PAGE_SIZE}, after: $after) {{ {PAGE} nodes {{ {_APP} }} }}
  {PLANES}
}}"""
_CHANGED = f"""query Wait($where: GitOpsAppFilter, $repository: String!, $commit: String!, $palette: Boolean!) {{
  gitOpsCommitProgress(repoUrl: $repository, commit: $commit, where: $where) {{ tracked app {{ {_APP} }} }}
  gitOpsAwaitedApps(repoUrl: $repository, commit: $commit, where: $where) {{ name }}
  {PLANES}
}}"""
_REPOSITORIES = f"""query Repositories($after: String) {{
  gitOpsApps(first: {_PAGE_SIZE}, after: $after) {{ {PAGE} nodes {{ sources {{ repoUrl chart }} }} }}
}}"""


class Readiness(Record, frozen=True):
    state: Literal["READY", "WAITING", "FAILED"]
    reason: str | None
    provisional: bool = False
    warning: str | None = None


class _App(Record, frozen=True):
    plane: str
    namespace: str
    name: str
    revision: str | None
    readiness: Readiness | None


class Seen(NamedTuple):
    """One app, or one thing that keeps the list of apps from being known."""

    readiness: Readiness
    revision: str | None = None
    absence: NoSuchApp | None = None  # what to say if an app that is awaited never comes


Look = dict[str, Seen]  # by what to call each


def waiting(reason: str) -> Seen:
    return Seen(Readiness("WAITING", reason))


class Awaited(Protocol):
    def look(self, seconds: float) -> Look:
        """Raise Unavailable for a failure that may pass, and another CommandError for one that will not."""


class NamedApps:
    def __init__(self, client: Client, names: Sequence[AppName], commit: str | None, *, palette: bool) -> None:
        self._client, self._names, self._commit, self._palette = client, names, commit, palette
        self._were_found: set[AppName] = set()

    def look(self, seconds: float) -> Look:
        return {str(name): self._look_at(name, seconds) for name in self._names}

    def _look_at(self, name: AppName, seconds: float) -> Seen:
        variables = {**name._asdict(), "commit": self._commit, "palette": self._palette}
        reply = _ask(self._client, _NAMED, variables, seconds)
        if found := field_of(reply, "gitOpsApp"):
            self._were_found.add(name)
            return _seen(read(found, _App), reply, ["gitOpsApp"])
        if errors := errors_of(reply):
            return waiting(errors[0].message)
        for plane in planes_of(reply):
            if plane.stale and name.plane in (None, plane.name):
                return waiting(f"it was not found, but plane {plane.name} is stale")
        absence = no_such_app(name, reply)
        if self._commit is None or name in self._were_found:
            raise absence
        return waiting("it does not exist yet")._replace(absence=absence)


class SelectedApps:
    def __init__(self, client: Client, where: Mapping[str, object], *, palette: bool) -> None:
        self._client, self._where, self._palette = client, where, palette

    def look(self, seconds: float) -> Look:
        apps: list[tuple[_App, Seen]] = []
        unknown: Look = {}
        for reply in _pages(self._client, _SELECTED, {"where": self._where, "palette": self._palette}, seconds):
            for index, app in enumerate(read(field_of(reply, "gitOpsApps")["nodes"], list[_App])):
                apps.append((app, _seen(app, reply, ["gitOpsApps", "nodes", index])))
            unknown |= _stale_planes(reply)
        if not apps and not unknown:
            raise NoSuchApp("no app that you may see matches the selector")
        return _by_name(apps) | unknown


class ChangedApps:
    """The apps that a commit changes, apart from those that follow another branch or a tag."""

    def __init__(
        self, client: Client, where: Mapping[str, object], commit: str, repository: str | None, *, palette: bool
    ) -> None:
        self._client, self._where, self._commit, self._palette = client, where, commit, palette
        self._repositories = [repository] if repository else []

    def look(self, seconds: float) -> Look:
        self._repositories = self._repositories or _likely_repositories(self._client, seconds)
        reason = "no app that you may see reads a git repository"
        for repository in self._repositories:
            variables = {
                "where": self._where,
                "repository": repository,
                "commit": self._commit,
                "palette": self._palette,
            }
            reply = _ask(self._client, _CHANGED, variables, seconds, passing=("NOT_FOUND", *_PASSING_ERRORS))
            if field_of(reply, "gitOpsAwaitedApps") or field_of(reply, "gitOpsCommitProgress") is not None:
                self._repositories = [repository]
                return self._read(reply)
            reason = _why_no_commit(reply)
        return {"the commit": waiting(reason)}

    def _read(self, reply: Json) -> Look:
        apps = []
        changed = field_of(reply, "gitOpsCommitProgress") or ()
        for index, each in enumerate(changed):
            if each["tracked"]:
                app = read(each["app"], _App)
                apps.append((app, _seen(app, reply, ["gitOpsCommitProgress", index, "app"])))
        awaited = field_of(reply, "gitOpsAwaitedApps")
        if awaited is None:
            return _by_name(apps) | {"the commit": waiting(_why_no_commit(reply))}
        to_come = {app["name"]: waiting("its ApplicationSet has not created it yet") for app in awaited}
        seen = to_come | _by_name(apps) | _stale_planes(reply)
        if changed and not seen:
            more = f" and {len(changed) - 1:,} more" if changed[1:] else ""
            self._client.add_warning(
                f"the commit would change {changed[0]['app']['name']}{more}, but is on no revision that they follow. "
                "After a squash or a cherry-pick, give the new commit's id"
            )
        return seen


def _ask(
    client: Client,
    document: str,
    variables: Mapping[str, object],
    seconds: float,
    passing: Sequence[str] = _PASSING_ERRORS,
) -> Json:
    """Return the reply, unless it has an error that asking again will not cure."""
    reply = client.connection.execute(document, variables, seconds)
    has_data = any(value is not None for name, value in (reply.get("data") or {}).items() if name != "gitOpsPlanes")
    for error in errors_of(reply):
        code = error.extensions.code
        is_for_good = client.connection.is_snapshot and code in _PASSING_ERRORS
        if has_data and not error.path:
            client.add_warning(error.message)
        elif code not in passing or is_for_good or "data" not in reply:
            raise CommandError(error.message)
    return reply


def _pages(client: Client, document: str, variables: Mapping[str, object], seconds: float) -> list[Json]:
    """Return each page of `gitOpsApps`. Unlike `Client.ask_pages`, it keeps no error, since the next look may work."""
    replies: list[Json] = []
    after = None
    while True:
        replies.append(_ask(client, document, {**variables, "after": after}, seconds))
        page = field_of(replies[-1], "gitOpsApps")
        if page is None:
            raise Unavailable(errors_of(replies[-1])[0].message)
        if not page["pageInfo"]["hasNextPage"]:
            return replies
        after = page["pageInfo"]["endCursor"]


def _likely_repositories(client: Client, seconds: float) -> list[str]:
    """Return the checkout's origin if an app uses it, and otherwise every repository that an app uses."""
    from gateway.cli.terminal.checkout import origin_url
    from gateway.formats.git_hosts import repository_key

    pages = _pages(client, _REPOSITORIES, {}, seconds)
    sources = [source for page in pages for app in field_of(page, "gitOpsApps")["nodes"] for source in app["sources"]]
    urls = {source["repoUrl"] for source in sources if not source["chart"]}
    by_key = {repository_key(url): url for url in sorted(urls) if not url.startswith("oci://")}
    origin = by_key.get(repository_key(origin_url() or ""))
    return [origin] if origin else list(by_key.values())


def _seen(app: _App, reply: Json, path: list[str | int]) -> Seen:
    if app.readiness:
        return Seen(app.readiness, app.revision)
    causes = (error.message for error in errors_of(reply) if error.path == [*path, "readiness"])
    return waiting(next(causes, "its readiness is not known"))


def _why_no_commit(reply: Json) -> str:
    """Return the reply's error without the argument's name, which the line that shows it already has."""
    return errors_of(reply)[0].message.removeprefix("commit: ")


def _stale_planes(reply: Json) -> Look:
    """Wait for each stale plane, since it may have apps that are not listed."""
    return {f"plane {plane.name}": waiting(f"it is stale: {plane.reason}") for plane in planes_of(reply) if plane.stale}


def _by_name(apps: list[tuple[_App, Seen]]) -> Look:
    """Call the apps by their names, or in full if two have the same one."""
    by_name = {app.name: seen for app, seen in apps}
    if len(by_name) == len(apps):
        return by_name
    return {str(AppName(app.name, app.namespace, app.plane)): seen for app, seen in apps}

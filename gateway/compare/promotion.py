"""Follows a change from one environment to the next: which apps have deployed a commit, and how two apps differ."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from gateway.compare import State, deployed_state
from gateway.errors import Ambiguous, BadUserInput, GatewayError, NotFound, SourceUnavailable
from gateway.fleet.view import APP_TYPES, FleetView
from gateway.joins.gate import AppRead, require_if_strict
from gateway.joins.joins import Joins
from gateway.joins.rendering import AppState, read_inputs
from gateway.model.application import App, PinnedSource, PinnedSources, primary
from gateway.render.inputs.records import Inputs, Role
from gateway.runtime.yielding import LoopYielder
from gateway.search.filters import read_id
from gateway.sources.git import GitStore, Remote

_COMMIT_ID = re.compile(r"[0-9a-fA-F]{4,40}")

Containment = bool | GatewayError | None


class RevisionKind(Enum):
    """Which of an app's revisions is searched for a commit."""

    DEPLOYED = auto()
    COMPARED = auto()
    FAILED = auto()


class _Deployed(NamedTuple):
    """A commit that an app has deployed, was compared with, or failed to sync to."""

    remote: Remote
    commit: str


class _Found(NamedTuple):
    """The commit that an id stands for in one repository, and whether a deployed commit has it."""

    commit: str
    is_contained: bool


def read_commit_id(text: str) -> str:
    if not _COMMIT_ID.fullmatch(text.strip()):
        raise BadUserInput("commit: expected a commit id of 4 to 40 hexadecimal digits, not a branch or a tag")
    return text.strip().lower()


def last_deployed_state(view: FleetView, id: str, argument: str) -> State:
    """Return the last deploy of the app that one of gitOpsCompare's arguments names."""
    app = view.app(read_id(id, APP_TYPES, argument))
    if app is None:
        raise NotFound(f"{argument}: there is no such app, or the caller may not see it")
    if not app.deploys:
        cause = "its history is empty" if app.applied_revision else "it has never been deployed"
        raise NotFound(f"{argument}: {app.id} has no deploy to compare: {cause}")
    return deployed_state(app, app.deploys[0])


async def contain_commit(joins: Joins, apps: Sequence[App], *, commit: str, at: RevisionKind) -> list[Containment]:
    """Tell, for each app, whether that revision has the commit. The apps of one repository share git's processes."""
    if at is RevisionKind.DEPLOYED:
        deployed_by_app = await _deployed_commits(joins, apps)
    else:
        deployed_by_app = await _undeployed_commits(joins, apps, at)
    commits_by_remote: defaultdict[Remote, set[str]] = defaultdict(set)
    for deployed in deployed_by_app:
        for each in deployed:
            if isinstance(each, _Deployed):
                commits_by_remote[each.remote].add(each.commit)
    searches = (_search(joins.external.git, remote, commit, list(own)) for remote, own in commits_by_remote.items())
    found = dict(zip(commits_by_remote, await asyncio.gather(*searches), strict=True))

    results = []
    yielder = LoopYielder()
    for deployed in deployed_by_app:
        outcomes = [found[each.remote].get(each.commit) if isinstance(each, _Deployed) else each for each in deployed]
        results.append(_combine(commit, outcomes))
        await yielder.yield_if_due()
    return results


async def _deployed_commits(joins: Joins, apps: Sequence[App]) -> list[list[_Deployed | GatewayError]]:
    """List the commits of each app's last deploy, with an error in the place of one that is not known."""
    results: list[list[_Deployed | GatewayError]] = []
    yielder = LoopYielder()
    await joins.derived.prepare(AppRead(app, app.deploys[0] if app.deploys else None) for app in apps)
    for app in apps:
        try:
            results.append([_deployed(joins, app, each) for each in _last_sources(joins, app) if each.source.is_git])
        except GatewayError as error:
            results.append([error.with_traceback(None)])
        await yielder.yield_if_due()

    # People commit to the dry source, and a hydrated commit does not descend from the one that it was made from.
    hydrated = [index for index, app in enumerate(apps) if app.hydrator and app.applied_revision]
    states = [AppState(apps[index], apps[index].deploys[0]) for index in hydrated if apps[index].deploys]
    inputs_by_app = dict(zip((state.app.id for state in states), await read_inputs(joins, states), strict=True))
    for index in hydrated:
        app = apps[index]
        results[index] += _dry_commits(app, inputs_by_app.get(app.id) or _no_history(app))
    return results


async def _undeployed_commits(
    joins: Joins, apps: Sequence[App], at: RevisionKind
) -> list[list[_Deployed | GatewayError]]:
    """List the commits that each app was compared with, or those of its failed sync."""
    results: list[list[_Deployed | GatewayError]] = []
    hydrated = []
    yielder = LoopYielder()
    await joins.derived.prepare(map(AppRead, apps))
    for index, app in enumerate(apps):
        sources = app.compared if at is RevisionKind.COMPARED else _failed_sources(app)
        resolved = [each for each in sources if each.source.is_git and each.revision]
        try:
            require_if_strict(joins.view, app)
            results.append([_deployed(joins, app, each) for each in resolved])
            if app.hydrator and resolved and sources == app.compared:
                hydrated.append(index)
        except GatewayError as error:
            results.append([error.with_traceback(None)])
        await yielder.yield_if_due()

    all_inputs = await read_inputs(joins, [AppState(apps[index]) for index in hydrated])
    for index, inputs in zip(hydrated, all_inputs, strict=True):
        results[index] += _dry_commits(apps[index], inputs)
    return results


def _failed_sources(app: App) -> PinnedSources:
    """Return what the last real sync attempted, if it failed. An operation keeps only its primary source's revision."""
    operation = app.operation
    if operation and operation.failed and not operation.dry_run:
        if app.auto_sync.attempted_revisions:
            return app.compared
        revision = operation.revision
    else:
        revision = app.partial_apply.revision if app.partial_apply else None
    first = primary(app.compared)
    return (PinnedSource(first.source, revision),) if first else ()


def _dry_commits(app: App, inputs: Inputs | GatewayError) -> list[_Deployed | GatewayError]:
    if isinstance(inputs, GatewayError):
        return [inputs]
    if trees := [each.tree for each in inputs.repositories if each.role is Role.SOURCE]:
        return [_Deployed(tree.remote, tree.commit) for tree in trees]
    return [SourceUnavailable(f"the dry commit of {app.name} is not known: {inputs.reason}")]


def _last_sources(joins: Joins, app: App) -> PinnedSources:
    if app.deploys:
        require_if_strict(joins.view, app, app.deploys[0])
        return app.deploys[0].sources
    if app.applied_revision is None:
        return ()
    # With `revisionHistoryLimit: 0`, the last operation tells the revision of the first source only.
    if len(app.sources) != 1:
        raise _no_history(app)
    return (PinnedSource(app.sources[0].source, app.applied_revision),)


def _no_history(app: App) -> SourceUnavailable:
    return SourceUnavailable(f"the commits that {app.name} has deployed are not known: its history is empty")


def _deployed(joins: Joins, app: App, pinned: PinnedSource) -> _Deployed | GatewayError:
    if not pinned.revision:
        return SourceUnavailable(f"the last deploy of {app.name} records no commit of {pinned.source.repo_url}")
    try:
        return _Deployed(joins.remote(app, pinned), pinned.revision)
    except GatewayError as error:
        return error.with_traceback(None)


async def _search(git: GitStore, remote: Remote, wanted: str, deployed: list[str]) -> dict[str, _Found | GatewayError]:
    """Look for a commit in the history of each deployed commit. The result is empty if the repository lacks it."""
    # Reading the deployed commits fetches them, and so their history, before an abbreviation is looked up.
    full_ids = await git.full_ids(remote, deployed)
    results: dict[str, _Found | GatewayError] = {
        name: full_id for name, full_id in zip(deployed, full_ids, strict=True) if isinstance(full_id, GatewayError)
    }
    present = [name for name in deployed if name not in results]
    try:
        commit = await git.find_commit(remote, wanted) if present else None
    except GatewayError as error:
        return dict.fromkeys(present, error.with_traceback(None)) | results
    if commit:
        answers = await git.are_ancestors(remote, [(commit, name) for name in present])
        for name, answer in zip(present, answers, strict=True):
            results[name] = answer if isinstance(answer, GatewayError) else _Found(commit, answer)
    return results


def _combine(wanted: str, outcomes: list[_Found | GatewayError | None]) -> Containment:
    """One source that has the commit is enough. Without one, a source that could not be read leaves it unknown."""
    found = [each for each in outcomes if isinstance(each, _Found)]
    errors = [each for each in outcomes if isinstance(each, GatewayError)]
    if ambiguous := next((error for error in errors if isinstance(error, Ambiguous)), None):
        return ambiguous
    if len({each.commit for each in found}) > 1:
        return Ambiguous(f"commit: {wanted} stands for different commits in the app's repositories; give more digits")
    if any(each.is_contained for each in found):
        return True
    if errors:
        return errors[0]
    return False if found else None

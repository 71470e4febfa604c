"""Follows a change from one environment to the next: which apps have deployed a commit, and how two apps differ."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from gateway.errors import Ambiguous, BadUserInput, GatewayError, SourceUnavailable
from gateway.joins.git_history import GitHistory
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.sources import PinnedSource
from gateway.render.inputs.records import Inputs, Role
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import Remote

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


async def contain_commit(joins: Joins, apps: Sequence[App], *, commit: str, at: RevisionKind) -> list[Containment]:
    """Tell, for each app, whether that revision has the commit. The apps of one repository share git's processes."""
    deployed_by_app = await _commits_of(joins, apps, at)
    commits_by_remote: defaultdict[Remote, set[str]] = defaultdict(set)
    for deployed in deployed_by_app:
        for each in deployed:
            if isinstance(each, _Deployed):
                commits_by_remote[each.remote].add(each.commit)
    searches = (_search(joins.git, remote, commit, list(own)) for remote, own in commits_by_remote.items())
    found = dict(zip(commits_by_remote, await asyncio.gather(*searches), strict=True))

    results = []
    yielder = LoopYielder()
    for deployed in deployed_by_app:
        outcomes = [found[each.remote].get(each.commit) if isinstance(each, _Deployed) else each for each in deployed]
        results.append(_combine(commit, outcomes))
        await yielder.yield_if_due()
    return results


async def _commits_of(joins: Joins, apps: Sequence[App], at: RevisionKind) -> list[list[_Deployed | GatewayError]]:
    """List the commits of that revision of each app, with an error in the place of one that is not known."""
    results: list[list[_Deployed | GatewayError]] = [[] for _ in apps]
    in_git: list[tuple[int, PinnedSource]] = []
    hydrated: dict[int, AppState] = {}
    for index, state in enumerate(await map_each(apps, partial(_state_at, joins, at))):
        if isinstance(state, GatewayError):
            results[index].append(state)
            continue
        sources = [each for each in state.sources if each.source.is_git and (each.revision or state.is_past)]
        in_git += ((index, pinned) for pinned in sources)
        if state.app.hydrator and sources:
            hydrated[index] = state

    remotes = await joins.remotes([(apps[index], pinned.source) for index, pinned in in_git])
    for (index, pinned), remote in zip(in_git, remotes, strict=True):
        results[index].append(_deployed(apps[index], pinned, remote))

    # People commit to the dry source, and a hydrated commit does not descend from the one that it was made from.
    readable = {index: state for index, state in hydrated.items() if _has_known_dry_source(state, at)}
    for index, inputs in zip(readable, await joins.inputs(list(readable.values())), strict=True):
        results[index] += _dry_commits(apps[index], inputs)
    if at is RevisionKind.DEPLOYED:
        for index in hydrated.keys() - readable.keys():
            results[index].append(_no_history(apps[index]))
    return results


def _state_at(joins: Joins, at: RevisionKind, app: App) -> AppState:
    if at is RevisionKind.DEPLOYED:
        state = _last_applied(app)
    else:
        state = AppState.compared(app) if at is RevisionKind.COMPARED else AppState.failed_sync(app)
    joins.gate.require_if_strict(state)
    return state


def _last_applied(app: App) -> AppState:
    if app.applied_revision and not app.applied.sources:
        raise _no_history(app)
    return AppState.applied(app)


def _has_known_dry_source(state: AppState, at: RevisionKind) -> bool:
    return state.is_past if at is RevisionKind.DEPLOYED else state.sources == state.app.compared


def _dry_commits(app: App, inputs: Inputs | GatewayError) -> list[_Deployed | GatewayError]:
    if isinstance(inputs, GatewayError):
        return [inputs]
    if trees := [each.tree for each in inputs.repositories if each.role is Role.SOURCE]:
        return [_Deployed(tree.remote, tree.commit) for tree in trees]
    return [SourceUnavailable(f"the dry commit of {app.name} is not known: {inputs.reason}")]


def _no_history(app: App) -> SourceUnavailable:
    return SourceUnavailable(f"the commits that {app.name} has deployed are not known: its history is empty")


def _deployed(app: App, pinned: PinnedSource, remote: Remote | GatewayError) -> _Deployed | GatewayError:
    if not pinned.revision:
        return SourceUnavailable(f"the last deploy of {app.name} records no commit of {pinned.source.repo_url}")
    return remote if isinstance(remote, GatewayError) else _Deployed(remote, pinned.revision)


async def _search(
    git: GitHistory, remote: Remote, wanted: str, deployed: list[str]
) -> dict[str, _Found | GatewayError]:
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

"""Gets the inputs of many apps: from memory, by carrying them over a commit, or else from git."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.fleet.joins import Joins
from gateway.fleet.rendering import AppState, read_inputs
from gateway.fleet.repository_access import require_app_repositories, require_repositories
from gateway.fleet.search.memory import AppSettings, KnownInputs
from gateway.model.application import App, PinnedSources, looks_like_commit
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import CommitRange, Difference, GitStore, Remote
from gateway.values.inputs.footprints import Footprint, PathSet
from gateway.values.inputs.records import Inputs, PackageReason, joined_reasons


class _Move(NamedTuple):
    remote: Remote
    earlier: str
    later: str


class _MovedApp(NamedTuple):
    position: int
    known: KnownInputs
    checks: list[tuple[Footprint, _Move]]


async def known_inputs(joins: Joins, apps: Sequence[App]) -> list[KnownInputs | GatewayError]:
    """Return each app's inputs at its compared revisions, or an error if they cannot be read or may not be shown."""
    view, memory = joins.view, joins.external.search
    results: dict[int, KnownInputs | GatewayError] = {}
    moved: list[_MovedApp] = []
    async for positions in in_chunks(range(len(apps))):
        for position in positions:
            app = apps[position]
            known = memory.of(view.installation_for(app)).inputs.get(app.id)
            if known is None or known.settings != AppSettings.of(app):
                continue
            try:
                require_app_repositories(view, app)
                if known.remote_base_urls:
                    require_repositories(view, app, app.effective_project, known.remote_base_urls)
            except GatewayError:
                continue  # Reading the app reports it.
            if known.sources == app.compared:
                results[position] = known
            elif known.can_carry_over and (checks := _checks(known, app.compared)) is not None:
                moved.append(_MovedApp(position, known, checks))
    if moved:
        results |= await _carry_over(joins.external.git, apps, moved)
    if len(results) < len(apps):
        missing = [position for position in range(len(apps)) if position not in results]
        results.update(zip(missing, await _read(joins, [apps[position] for position in missing]), strict=True))
    return [results[position] for position in range(len(apps))]


def _checks(known: KnownInputs, sources: PinnedSources) -> list[tuple[Footprint, _Move]] | None:
    """Pair each footprint with the moves that must leave it alone. Return None if more than commits has changed."""
    if len(known.sources) != len(sources):
        return None
    checks = []
    for old, new in zip(known.sources, sources, strict=True):
        source = old.source
        if source != new.source:
            return None
        if old.revision == new.revision:
            continue
        if not (old.revision and new.revision and source.is_git and looks_like_commit(new.revision)):
            return None
        for footprint in known.footprints:
            if footprint.repo_url == source.repo_url:
                checks.append((footprint, _Move(footprint.remote, old.revision, new.revision)))
    return checks


async def _carry_over(git: GitStore, apps: Sequence[App], moved: list[_MovedApp]) -> dict[int, KnownInputs]:
    """Return, by position, the inputs that still hold. Every file that decides which files are inputs is one itself."""
    diffs = await _diffs(git, {move for each in moved for _, move in each.checks})
    carried = {}
    async for chunk in in_chunks(moved):
        for position, known, checks in chunk:
            for footprint, move in checks:
                diff = diffs.get(move)
                if diff is None or diff.touches(footprint):
                    break
            else:
                known.sources = apps[position].compared
                carried[position] = known
    return carried


async def _diffs(git: GitStore, moves: set[_Move]) -> dict[_Move, PathSet]:
    """Return the paths that each move changed. One whose commits cannot be compared is left out."""
    diffs = {}

    async def compare(remote: Remote) -> None:
        own = [move for move in moves if move.remote is remote]
        ranges = [CommitRange(move.earlier, move.later, ("",)) for move in own]
        for move, changes in zip(own, await git.changed_files(remote, ranges), strict=True):
            if not isinstance(changes, GatewayError):
                entries = (change.path for change in changes if change.difference is not Difference.MODIFIED)
                diffs[move] = PathSet((change.path for change in changes), entries)

    await asyncio.gather(*map(compare, {move.remote for move in moves}))
    return diffs


async def _read(joins: Joins, apps: list[App]) -> list[KnownInputs | GatewayError]:
    # These are taken first, so that a result never lands in the records of an installation that came later.
    records = [joins.external.search.of(joins.view.installation_for(app)).inputs for app in apps]
    found = await read_inputs(joins, [AppState(app) for app in apps])
    results: list[KnownInputs | GatewayError] = []
    async for chunk in in_chunks(list(zip(apps, records, found, strict=True))):
        for app, by_id, inputs in chunk:
            if isinstance(inputs, GatewayError):
                results.append(inputs)
                continue
            known = _summarize(app, inputs)
            results.append(known)
            # A source without a revision is read at the head, which moves without a change to the app.
            if not inputs.may_change and all(pinned.revision for pinned in app.compared):
                by_id[app.id] = known
    return results


def unread_reason(inputs: Inputs) -> str | None:
    """Say why the app may read other files in git too. A packaged chart that is not read is no such reason."""
    return joined_reasons(tuple(each for each in inputs.reasons if not isinstance(each, PackageReason)))


def _summarize(app: App, inputs: Inputs) -> KnownInputs:
    reason = unread_reason(inputs)
    return KnownInputs(
        AppSettings.of(app),
        app.compared,
        tuple(map(Footprint.of, inputs.repositories)),
        inputs.remote_base_urls,
        reason,
        # A hydrated commit itself names the dry commit.
        can_carry_over=not (reason or inputs.uses_revision or app.hydrator),
    )

"""Rules out, from inputs that are known already, the apps whose files a commit leaves alone.

In a large repository that is nearly every app, and following the commit to each would take seconds.
"""

import asyncio
from collections.abc import Sequence

from gateway.compare.progress.commits import Change
from gateway.compare.progress.edits import Readers
from gateway.errors import GatewayError
from gateway.model.application import App
from gateway.model.sources import PinnedSource
from gateway.render.inputs.moves import MovedInputs
from gateway.render.inputs.paths import InputPaths
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import Remote

AppInputs = tuple[App, Sequence[InputPaths]]  # all that it reads at its compared revisions


async def untouched_apps(readers: Readers, known: Sequence[AppInputs]) -> set[str]:
    """Return the ids of apps that read the commit's repository and none of its changes. Others may be untouched too."""
    changes = await _changes(readers, known)
    candidates: list[tuple[App, Sequence[InputPaths], Change]] = []
    async for chunk in in_chunks(known):
        for app, inputs in chunk:
            own = {changes.get(paths.remote) for paths in inputs if readers.is_wanted(paths.repo_url)}
            change = own.pop() if len(own) == 1 else None
            if change is None or not app.sources_compared or not all(pinned.revision for pinned in app.compared):
                continue
            if not any(change.paths.touches(paths) for paths in inputs if paths.remote == change.remote):
                candidates.append((app, inputs, change))

    # At the commit, an app that lacks it may have other inputs than the known ones.
    has_commit = await _ancestry(readers, candidates)
    untouched: set[str] = set()
    behind: dict[str, MovedInputs] = {}
    async for some in in_chunks(candidates):
        for app, inputs, change in some:
            if all(has_commit[change, revision] for revision in _revisions(readers, app)):
                untouched.add(app.id)
            else:
                at_commit = (
                    PinnedSource(each.source, change.commit) if _is_wanted(readers, each) else each
                    for each in app.compared
                )
                behind[app.id] = MovedInputs(inputs, app.compared, tuple(at_commit))
    are_untouched = await readers.joins.are_untouched(list(behind.values()))
    return untouched | {id for id, is_untouched in zip(behind, are_untouched, strict=True) if is_untouched}


async def _changes(readers: Readers, known: Sequence[AppInputs]) -> dict[Remote, Change | None]:
    changes = {}
    for remote in {paths.remote for _, inputs in known for paths in inputs if readers.is_wanted(paths.repo_url)}:
        try:
            changes[remote] = await readers.commits.change(remote)
        except GatewayError:
            continue  # Following the commit to each of its apps reports this.
    return changes


async def _ancestry(
    readers: Readers, candidates: Sequence[tuple[App, Sequence[InputPaths], Change]]
) -> dict[tuple[Change, str], bool]:
    """Tell for each revision whether it is known to have the commit."""
    wanted = list({(change, revision) for app, _, change in candidates for revision in _revisions(readers, app)})
    found = await asyncio.gather(*(readers.commits.is_in(*each) for each in wanted), return_exceptions=True)
    return {each: has_commit is True for each, has_commit in zip(wanted, found, strict=True)}


def _revisions(readers: Readers, app: App) -> list[str]:
    return [pinned.revision or "" for pinned in app.compared if _is_wanted(readers, pinned)]


def _is_wanted(readers: Readers, pinned: PinnedSource) -> bool:
    return pinned.source.is_git and readers.is_wanted(pinned.source.repo_url)

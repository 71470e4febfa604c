"""Tells which results still hold after a branch has moved, with one diff for all the apps on it.

Every file that decides which files are inputs is itself an input, so a diff is enough to tell.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.model.application import looks_like_commit
from gateway.model.sources import PinnedSources
from gateway.render.inputs.paths import ChangedPaths, InputPaths
from gateway.runtime.results import lookup_by_group
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import CommitRange, Remote
from gateway.sources.git.store import GitStore


class Move(NamedTuple):
    remote: Remote
    earlier: str
    later: str


class MovedInputs(NamedTuple):
    """An app's inputs at its earlier sources, and its later sources."""

    inputs: Sequence[InputPaths]
    earlier: PinnedSources
    later: PinnedSources


async def diff_moves(git: GitStore, moves: Iterable[Move]) -> dict[Move, ChangedPaths]:
    """Return the paths that each move changed. One whose commits cannot be compared is left out."""
    wanted = {move: (move.remote, CommitRange(move.earlier, move.later, ("",))) for move in set(moves)}
    diffs = await lookup_by_group(git.changed_files, wanted.values())
    changes = {move: diffs[key] for move, key in wanted.items()}
    return {move: ChangedPaths.of(diff) for move, diff in changes.items() if not isinstance(diff, GatewayError)}


async def are_untouched(git: GitStore, apps: Sequence[MovedInputs]) -> list[bool]:
    """Tell, for each app, whether only commits changed in its sources, and none of them touched its inputs."""
    checks: list[list[tuple[InputPaths, Move]] | None] = []
    async for chunk in in_chunks(apps):
        checks += map(_checks, chunk)
    diffs = await diff_moves(git, (move for own in checks for _, move in own or ()))

    def passes(own: list[tuple[InputPaths, Move]] | None) -> bool:
        return own is not None and all(move in diffs and not diffs[move].touches(paths) for paths, move in own)

    results: list[bool] = []
    async for some in in_chunks(checks):
        results += map(passes, some)
    return results


def _checks(app: MovedInputs) -> list[tuple[InputPaths, Move]] | None:
    """Pair the inputs with the moves that must leave them alone. Return None if more than commits has changed."""
    if len(app.earlier) != len(app.later):
        return None
    checks = []
    for old, new in zip(app.earlier, app.later, strict=True):
        if old.source != new.source:
            return None
        if old.revision == new.revision:
            continue
        if not (old.revision and new.revision and old.source.is_git and looks_like_commit(new.revision)):
            return None
        for paths in app.inputs:
            if paths.repo_url == old.source.repo_url:
                checks.append((paths, Move(paths.remote, old.revision, new.revision)))
    return checks

"""Carries an app's inputs over to a later commit that changed none of them, without following its files again.

Every file that decides which files are inputs is itself an input. So when a branch moves, one diff of its two commits
serves all the apps on it.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from gateway.errors import GatewayError
from gateway.model.application import PinnedSource, looks_like_commit
from gateway.render.inputs.records import Inputs, RepoInputs, Role, parents, under
from gateway.render.inputs.request import RenderRequest
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import CommitRange, Difference, GitStore, Remote

MAX_REMEMBERED_APPS = 50_000


class _Move(NamedTuple):
    remote: Remote
    earlier: str
    later: str


class _Candidate(NamedTuple):
    inputs: Inputs  # at the earlier commits
    moves: list[_Move]  # one for each of its repositories


class _Diff(NamedTuple):
    changed: frozenset[str]
    in_order: tuple[str, ...]
    added_or_removed: tuple[str, ...]  # sorted

    def leaves_alone(self, inputs: RepoInputs) -> bool:
        # Whatever its name, a new entry in a listed folder may be a symlink or a submodule that leads to inputs.
        if any(under(self.added_or_removed, folder.path) for folder in inputs.folders):
            return False
        if len(self.changed) <= len(inputs.whole):
            return not any(map(inputs.touches, self.changed))
        return not any(
            inputs.touches(path)
            for root in inputs.roots
            for path in (*self.changed.intersection((root, *parents(root))), *under(self.in_order, root))
        )


_NO_DIFF = _Diff(frozenset(), (), ())


class InputsReuse:
    """`cached` gives what the cache of inputs holds for a request, without fetching."""

    def __init__(self, git: GitStore, cached: Callable[[RenderRequest], object]) -> None:
        self._git, self._cached = git, cached
        # The key is only a hash, to save memory. `_candidate` compares the requests themselves.
        self._last_read: LRUCache[int, RenderRequest] = LRUCache(MAX_REMEMBERED_APPS)

    async def carry_over(self, requests: Sequence[RenderRequest]) -> dict[RenderRequest, Inputs]:
        """Return the inputs of those requests for which the same app's last inputs still hold."""
        yielder = LoopYielder()
        candidates: dict[RenderRequest, _Candidate] = {}
        for request in requests:
            if candidate := self._candidate(request):
                candidates[request] = candidate
            await yielder.yield_if_due()
        diffs = await self._diffs({move for candidate in candidates.values() for move in candidate.moves})
        carried = {}
        for request, (inputs, moves) in candidates.items():
            pairs = list(zip(inputs.repositories, moves, strict=True))
            if all(move in diffs and diffs[move].leaves_alone(each) for each, move in pairs):
                moved = (dataclasses.replace(each, tree=each.tree._replace(commit=move.later)) for each, move in pairs)
                carried[request] = dataclasses.replace(inputs, repositories=tuple(moved))
            await yielder.yield_if_due()
        return carried

    def _candidate(self, request: RenderRequest) -> _Candidate | None:
        """Find the same app's last inputs, and remember this request in their place."""
        if request.values.is_deploy or request.values.hydrator:
            return None  # Deploys lie far apart, and a hydrated commit itself names the dry commit.
        key = _without_commits(request)
        last = self._last_read.get(hash(key))
        self._last_read[hash(key)] = request
        inputs = self._cached(last) if last else None
        if last is None or not isinstance(inputs, Inputs) or _without_commits(last) != key:
            return None
        if inputs.reasons or inputs.uses_revision or inputs.may_change:  # A reason names its commit.
            return None
        steps = {
            (old.source.repo_url, old.revision): new.revision or ""
            for old, new in zip(last.values.sources, request.values.sources, strict=True)
            if old.source.is_git
        }
        later = {(each.source.repo_url, each.revision) for each in request.values.sources if each.source.is_git}
        # Sources at one commit share their inputs, so they must all move together.
        if later != {(url, commit) for (url, _), commit in steps.items()} or len(later) != len(steps):
            return None
        if not all(map(looks_like_commit, steps.values())):
            return None
        moves = []
        for each in inputs.repositories:
            remote, commit, url = each.tree
            moves.append(_Move(remote, commit, commit if each.role is Role.REMOTE_BASE else steps[url, commit]))
        return _Candidate(inputs, moves)

    async def _diffs(self, moves: set[_Move]) -> dict[_Move, _Diff]:
        """Compare the commits of each move. One that cannot be compared is left out."""
        diffs = {move: _NO_DIFF for move in moves if move.earlier == move.later}

        async def compare(remote: Remote) -> None:
            own = [move for move in moves if move.remote is remote and move not in diffs]
            ranges = [CommitRange(move.earlier, move.later, ("",)) for move in own]
            for move, changes in zip(own, await self._git.changed_files(remote, ranges), strict=True):
                if not isinstance(changes, GatewayError):
                    paths = sorted(change.path for change in changes)
                    entries = sorted(change.path for change in changes if change.difference is not Difference.MODIFIED)
                    diffs[move] = _Diff(frozenset(paths), tuple(paths), tuple(entries))

        await asyncio.gather(*map(compare, {move.remote for move in moves - diffs.keys()}))
        return diffs


def _without_commits(request: RenderRequest) -> RenderRequest:
    sources = tuple(PinnedSource(each.source, None) if each.source.is_git else each for each in request.values.sources)
    return replace(request, values=replace(request.values, sources=sources))

"""Carries an app's cached inputs over to a later commit that changed none of them."""

import dataclasses
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from gateway.model.sources import PinnedSource, PinnedSources
from gateway.render.inputs.moves import MovedInputs, are_untouched
from gateway.render.inputs.records import Inputs, RepoInputs, Role
from gateway.render.request import RenderRequest
from gateway.runtime.yielding import in_chunks
from gateway.sources.git.store import GitStore

MAX_REMEMBERED_APPS = 50_000


class Successor(NamedTuple):
    """A request, with the same app's last one."""

    request: RenderRequest
    earlier: RenderRequest
    inputs: Inputs  # of the earlier one
    moved: MovedInputs


class InputsReuse:
    """`cached` gives what the cache of inputs holds for a request, without fetching."""

    def __init__(self, git: GitStore, cached: Callable[[RenderRequest], object]) -> None:
        self._git, self._cached = git, cached
        # The key is only a hash, to save memory. `_last_inputs` compares the requests themselves.
        self._last_read: LRUCache[int, RenderRequest] = LRUCache(MAX_REMEMBERED_APPS)

    async def carry_over(self, requests: Sequence[RenderRequest]) -> dict[RenderRequest, Inputs]:
        """Return the inputs of those requests for which the same app's last inputs still hold."""
        carried = {}
        async for chunk in in_chunks(await self.unchanged(requests)):
            for request, _, inputs, moved in chunk:
                carried[request] = _at_later_commits(inputs, moved)
        return carried

    async def unchanged(self, requests: Sequence[RenderRequest]) -> list[Successor]:
        """Return the requests that read the same as the same app's last request."""
        candidates: list[Successor] = []
        async for chunk in in_chunks(requests):
            for request in chunk:
                if last := self._last_inputs(request):
                    earlier, inputs = last
                    moved = MovedInputs(inputs.input_paths, earlier.sources, request.sources)
                    candidates.append(Successor(request, earlier, inputs, moved))
        untouched = await are_untouched(self._git, [each.moved for each in candidates])
        return list(compress(candidates, untouched))

    def _last_inputs(self, request: RenderRequest) -> tuple[RenderRequest, Inputs] | None:
        """Find the same app's last request and its inputs, and remember this request in their place."""
        if request.is_deploy or request.hydrator:
            return None  # Deploys lie far apart, and a hydrated commit itself names the dry commit.
        key = _without_commits(request)
        last = self._last_read.get(hash(key))
        self._last_read[hash(key)] = request
        if last is None or _without_commits(last) != key or not _move_together(last.sources, request.sources):
            return None
        inputs = self._cached(last)
        if not isinstance(inputs, Inputs) or inputs.uses_revision or inputs.may_change:
            return None
        return None if inputs.reasons else (last, inputs)  # A reason names its commit.


def _move_together(earlier: PinnedSources, later: PinnedSources) -> bool:
    """Tell whether the same sources share a commit before and after, since those have their inputs in one record."""
    old = [(pinned.source.repo_url, pinned.revision) for pinned in earlier]
    new = [(pinned.source.repo_url, pinned.revision) for pinned in later]
    moves = set(zip(old, new, strict=True))
    return len(moves) == len(set(old)) == len(set(new))


def _at_later_commits(inputs: Inputs, moved: MovedInputs) -> Inputs:
    pairs = zip(moved.earlier, moved.later, strict=True)
    later_commits = {(old.source.repo_url, old.revision): new.revision or "" for old, new in pairs}

    def at_later_commit(part: RepoInputs) -> RepoInputs:
        if part.role is Role.REMOTE_BASE:
            return part
        commit = later_commits[part.tree.repo_url, part.tree.commit]
        return dataclasses.replace(part, tree=part.tree._replace(commit=commit))

    return dataclasses.replace(inputs, repositories=tuple(map(at_later_commit, inputs.repositories)))


def _without_commits(request: RenderRequest) -> RenderRequest:
    sources = tuple(PinnedSource(each.source, None) if each.source.is_git else each for each in request.sources)
    return replace(request, sources=sources)

"""Pins the sources of an app that Argo CD has never compared to the heads of their `targetRevision`.

Whatever reads an app's files calls `resolve_heads` first. The commits become part of the request, which keys the
caches, so an answer follows the head without any cache having to be cleared.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gateway.errors import GatewayError, SourceUnavailable
from gateway.formats.semver import is_fixed_revision, is_version
from gateway.model.sources import PinnedSource, PinnedSources, Source
from gateway.render.request import ProjectRepoScope, RenderRequest
from gateway.render.unsupported import head_doubt
from gateway.runtime.yielding import LoopYielder, in_chunks
from gateway.sources.charts import ChartRequest
from gateway.sources.charts.store import ChartStore
from gateway.sources.git.store import GitStore


class _Target(NamedTuple):
    """A revision to look up. It leaves out the rest of the source, so that many apps share one look-up."""

    fetch_url: str
    is_git: bool
    chart: str | None
    revision: str | None
    tag_prefix: str | None
    scope: ProjectRepoScope
    doubt: str | None  # why it is not looked up

    @classmethod
    def of(cls, source: Source, request: RenderRequest) -> "_Target":
        chart, scope = source.chart or None, request.scope
        doubt = head_doubt(source, scope.project, scope.installation)
        return cls(source.fetch_url, source.is_git, chart, source.target_revision, source.tag_prefix, scope, doubt)


async def resolve_heads(
    git: GitStore, requests: Sequence[RenderRequest], charts: ChartStore | None = None
) -> list[RenderRequest]:
    """Return the requests in order, with revisions filled in for those that are `at_head`.

    A source whose head cannot be learnt raises nothing. It stays without a revision, and `unresolved` says why.
    Without `charts`, that is so for every chart whose version is a range.
    """
    resolved = list(requests)
    pending = [index for index, request in enumerate(requests) if request.at_head]
    targets: set[_Target] = set()
    async for chunk in in_chunks(pending):
        targets.update(_Target.of(source, requests[index]) for index in chunk for source in _sources(requests[index]))
    heads = dict(zip(targets, await asyncio.gather(*(_head(git, charts, target) for target in targets)), strict=True))
    yielder = LoopYielder()
    for index in pending:
        resolved[index] = _pinned(requests[index], heads)
        await yielder.yield_if_due()
    return resolved


async def with_git_heads(git: GitStore, request: RenderRequest) -> PinnedSources:
    """Return the request's sources, with the head for each git source that has no commit, if that can be learnt."""
    sources = []
    for pinned in request.sources:
        source, revision = pinned.source, pinned.revision
        if source.is_git and not revision:
            head = await _head(git, None, _Target.of(source, request))
            revision = head if isinstance(head, str) else None
        sources.append(PinnedSource(source, revision))
    return tuple(sources)


async def missing_revisions(
    git: GitStore, charts: ChartStore, requests: Sequence[RenderRequest]
) -> list[list[str | GatewayError]]:
    """Return a revision for each source of each request: its own, else its head, else why that is not known."""
    targets = {
        _Target.of(each.source, request) for request in requests for each in request.sources if not each.revision
    }
    heads = dict(zip(targets, await asyncio.gather(*(_head(git, charts, target) for target in targets)), strict=True))
    return [
        [each.revision or heads[_Target.of(each.source, request)] for each in request.sources] for request in requests
    ]


def without_commits(request: RenderRequest, reason: str) -> RenderRequest:
    """Return a request that reads nothing from git, to learn what the spec alone says once reading has failed."""
    sources = tuple(PinnedSource(each.source, None) if each.source.is_git else each for each in request.sources)
    hydrator = request.hydrator and replace(request.hydrator, dry_revision=None)
    return replace(request, sources=sources, hydrator=hydrator, unresolved=reason)


def _sources(request: RenderRequest) -> list[Source]:
    """List the request's sources, followed by its hydrator's dry source if it has one."""
    sources = [pinned.source for pinned in request.sources]
    return [*sources, request.hydrator.dry_source] if request.hydrator else sources


async def _head(git: GitStore, charts: ChartStore | None, target: _Target) -> str | GatewayError:
    if target.doubt:
        return SourceUnavailable(target.doubt)
    if not target.is_git and charts is None:
        if target.revision and is_fixed_revision(target.revision):
            return target.revision
        return SourceUnavailable(f"{(target.revision or '')[:100]!r} is not an exact chart version or a digest")
    try:
        if charts and not target.is_git:
            if target.chart and target.revision and is_version(target.revision):
                return target.revision  # Argo CD records it as it is, and the repository need not be readable for that.
            repository = charts.repository(target.fetch_url, target.scope.project, target.scope.installation)
            return await charts.revision(ChartRequest(repository, target.chart, target.revision or ""))
        remote = git.remote(target.fetch_url, target.scope.project, target.scope.installation)
        return (await git.head(remote, target.revision, target.tag_prefix)).commit
    except GatewayError as error:
        return error


def _pinned(request: RenderRequest, heads: dict[_Target, str | GatewayError]) -> RenderRequest:
    sources = _sources(request)
    found = [heads[_Target.of(source, request)] for source in sources]
    revisions = [head if isinstance(head, str) else None for head in found]
    reasons = dict.fromkeys(str(head) for head in found if isinstance(head, GatewayError))
    return replace(
        request,
        sources=tuple(map(PinnedSource, sources, revisions))[: len(request.sources)],
        hydrator=request.hydrator and replace(request.hydrator, dry_revision=revisions[-1]),
        unresolved="; ".join(reasons) or None,
    )

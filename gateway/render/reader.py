"""Answers, for batches of requests, what an app reads and renders. Its caches share one limit on memory."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from cachetools import FIFOCache, LRUCache
from msgspec.structs import replace

from gateway.errors import GatewayError
from gateway.model.capabilities import UNKNOWN_CAPABILITIES
from gateway.render.app_inputs import find_inputs
from gateway.render.app_plans import plan_manifests
from gateway.render.batch_files import BatchFileReader, FileTree, Requests
from gateway.render.heads import resolve_heads, without_commits
from gateway.render.helm.merging import DefaultsByContent, ValuesMerger
from gateway.render.helm.results import Declaration, HelmValues
from gateway.render.helm.used_charts import UsedCharts, find_charts
from gateway.render.helm.value_files import expected_value_files
from gateway.render.helm.versions import HelmVersion
from gateway.render.inputs.records import Inputs
from gateway.render.inputs.reuse import InputsReuse
from gateway.render.manifests.builds import Builder
from gateway.render.manifests.plans import Plans
from gateway.render.manifests.records import Manifests
from gateway.render.manifests.surveys import Survey
from gateway.render.options import DEFAULT_MAX_MEMORY_BYTES
from gateway.render.parsed_files import ParsedFiles
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceType, type_from_files
from gateway.runtime.cache import BatchCache
from gateway.runtime.results import fetch_results, map_each
from gateway.runtime.yielding import in_chunks
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import Remote
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker

T = TypeVar("T")

_ENTRY_BYTES = 900
_new_cache = partial(BatchCache, max_batch=2_000)  # A request holds about 5 KB until its batch ends.


def _size(result: object) -> int:
    if isinstance(result, Declaration | HelmValues):
        return result.size
    return _ENTRY_BYTES + (result.size if isinstance(result, Inputs | Plans) else 0)


def _git_urls(request: RenderRequest) -> frozenset[str]:
    """Name the repositories that a request waits for. Only requests that wait for the same ones share a batch."""
    return frozenset(pinned.source.repo_url for pinned in request.sources if pinned.source.is_git)


def _git_and_chart_urls(request: RenderRequest) -> frozenset[str]:
    return frozenset(pinned.source.repo_url for pinned in request.sources)


def _with_capabilities(request: RenderRequest) -> RenderRequest:
    """Add the cluster's version and APIs to the key. Only plans have them, so a new CRD drops no values."""
    return replace(request, capabilities=request.scope.installation.capabilities_of(request.cluster))


def _lifetime(result: HelmValues | UsedCharts | Plans | None) -> float | None:
    return result.lifetime if result else None


def _none_if_it_may_change(result: Inputs | Survey) -> float | None:
    """Drop at once what rests on a tag or on a failed remote. Its rendering stays cached, by content."""
    return 0 if result.may_change else None


async def _ask_for_value_files(
    files: BatchFileReader, requests: Requests, ask: Callable[[FileTree, str], None], at_most: int | None = None
) -> None:
    """Have the first round fetch each app's own files, so that an app with a shared chart need not start again."""
    async for chunk in in_chunks(requests, 200):
        for request in chunk:
            for tree, path in expected_value_files(files, request)[:at_most]:
                ask(tree, path)


class RenderReader:
    """Serves requests from its caches, and reads the rest from git and chart repositories.

    The `get_*` methods take any request. The caches take only requests whose revisions are known, so to `peek` at one
    that is `at_head` always misses. Each cache counts a parsed file in full although they share it, so together they
    use well under `max_memory_bytes`.
    """

    def __init__(
        self,
        git: GitStore,
        masker: Masker,
        max_memory_bytes: int = DEFAULT_MAX_MEMORY_BYTES,
        helm_version: HelmVersion | None = None,
        charts: ChartStore | None = None,
        renderers: Renderers | None = None,
        lender: "RenderReader | None" = None,
    ) -> None:
        self._git, self._charts, self._masker, self._helm_version = git, charts, masker, helm_version
        self._defaults = DefaultsByContent()

        def percent(share: float) -> int:
            return int(max_memory_bytes * share / 100)

        self._parsed_files = ParsedFiles(percent(15))
        # First in, first out makes a hit cheapest, and lets the objects that a batch shares leave with that batch.
        self.declarations: BatchCache[RenderRequest, Declaration | None] = _new_cache(
            self._read_declarations, FIFOCache(percent(15), _size), _git_urls
        )
        self.helm_values: BatchCache[RenderRequest, HelmValues | None] = _new_cache(
            self._read_helm_values, FIFOCache(percent(22.5), _size), _git_and_chart_urls, _lifetime
        )
        self.source_types: BatchCache[RenderRequest, SourceType | None] = _new_cache(
            partial(self._read, type_from_files), FIFOCache(percent(2.5), _size), _git_urls
        )
        self._used_charts: BatchCache[RenderRequest, UsedCharts] = _new_cache(
            partial(self._read, find_charts, packages=True),
            FIFOCache(percent(1), _size),
            _git_and_chart_urls,
            _lifetime,
        )
        self._inputs: BatchCache[RenderRequest, Inputs] = _new_cache(
            self._read_inputs, LRUCache(percent(15), _size), _git_urls, _none_if_it_may_change
        )
        self._plans: BatchCache[RenderRequest, Plans] = _new_cache(
            self._read_plans,
            LRUCache(percent(5), _size),
            _git_and_chart_urls,
            _lifetime,
        )
        self._reuse = InputsReuse(git, self._inputs.peek)
        self._plans_reuse = InputsReuse(git, self._inputs_of_reusable_plans)
        self._builder: Builder = Builder(
            git, masker, renderers or Renderers(), percent(24), lender._builder if lender else None
        )
        self._surveys: BatchCache[RenderRequest, Survey] = _new_cache(
            self._read_surveys, LRUCache(percent(10), _size), _git_and_chart_urls, _none_if_it_may_change
        )

    async def close(self) -> None:
        caches = (self.declarations, self.helm_values, self.source_types, self._used_charts, self._inputs, self._plans)
        await asyncio.gather(self._builder.close(), self._surveys.close(), *(cache.close() for cache in caches))

    async def get_declarations(self, requests: Requests) -> list[Declaration | GatewayError | None]:
        return await self._get_or_none(self.declarations, requests)

    async def get_source_types(self, requests: Requests) -> list[SourceType | GatewayError | None]:
        return await self._get_or_none(self.source_types, requests)

    async def get_helm_values(self, requests: Requests) -> list[HelmValues | GatewayError | None]:
        """Get each request's values. A request `at_head` never gives an error, only values that are incomplete."""
        requests = await resolve_heads(self._git, requests, self._charts)
        results = await self.helm_values.get_many(requests)
        from_spec = {
            index: without_commits(request, str(result))
            for index, (request, result) in enumerate(zip(requests, results, strict=True))
            if request.at_head and isinstance(result, GatewayError)
        }
        for index, result in zip(from_spec, await self.helm_values.get_many(from_spec.values()), strict=True):
            results[index] = result if isinstance(result, HelmValues) else HelmValues.unknown(str(results[index]))
        return results

    async def get_charts(self, requests: Requests) -> list[UsedCharts | GatewayError]:
        return await self._used_charts.get_many(await resolve_heads(self._git, requests, self._charts))

    async def get_inputs(self, requests: Requests) -> list[Inputs | GatewayError]:
        return await self._inputs.get_many(await self._with_remotes(requests))

    async def get_manifests(self, requests: Requests) -> list[Manifests | GatewayError | None]:
        """Render each request. The result is None for an app that has no source."""
        keys = await map_each(await self._with_remotes(requests), _with_capabilities)
        return await self._builder.render(await fetch_results(keys, self._plans.get_many))

    async def get_surveys(self, requests: Requests) -> list[Survey | GatewayError]:
        keys = await map_each(await self._with_remotes(requests), _with_capabilities)
        return await fetch_results(keys, self._surveys.get_many)

    async def _read_surveys(self, requests: Requests) -> list[Survey | GatewayError]:
        return await self._builder.survey(await self._plans.get_many(requests))

    async def _get_or_none(
        self, cache: BatchCache[RenderRequest, T | None], requests: Requests
    ) -> list[T | GatewayError | None]:
        """Get each request's result. A request `at_head` gives None in place of an error."""
        results = await cache.get_many(await resolve_heads(self._git, requests))
        return [
            None if request.at_head and isinstance(result, GatewayError) else result
            for request, result in zip(requests, results, strict=True)
        ]

    async def _with_remotes(self, requests: Requests) -> list[RenderRequest]:
        """Make each request's remotes part of its key. Inputs hold them, and must not keep old credentials in use."""
        keys: list[RenderRequest] = []
        async for chunk in in_chunks(await resolve_heads(self._git, requests, self._charts)):
            keys += (replace(request, remotes=self._remotes(request)) for request in chunk)
        return keys

    def _remotes(self, request: RenderRequest) -> tuple[Remote, ...]:
        remotes, scope = [], request.scope
        for pinned in request.sources:
            if pinned.source.is_git:
                with suppress(GatewayError):  # Reading the source reports it.
                    remotes.append(self._git.remote(pinned.source.fetch_url, scope.project, scope.installation))
        return tuple(remotes)

    def _files(self, *, packages: bool) -> BatchFileReader:
        return BatchFileReader(self._git, self._parsed_files, self._charts if packages else None)

    async def _read(
        self, job: Callable[[BatchFileReader, RenderRequest], T], requests: Requests, *, packages: bool = False
    ) -> list[T | GatewayError]:
        files = self._files(packages=packages)
        return await files.run_batch(partial(job, files), requests)

    async def _read_declarations(self, requests: Requests) -> list[Declaration | GatewayError | None]:
        files = self._files(packages=False)
        await _ask_for_value_files(files, requests, files.prefetch, at_most=1)
        merger = ValuesMerger(files, self._masker, self._helm_version, self._defaults)
        return await files.run_batch(merger.declaration, requests)

    async def _read_helm_values(self, requests: Requests) -> list[HelmValues | GatewayError | None]:
        files = self._files(packages=True)
        await _ask_for_value_files(files, requests, files.prefetch)
        merger = ValuesMerger(files, self._masker, self._helm_version, self._defaults)
        return await files.run_batch(merger.helm_values, requests)

    async def _read_inputs(self, requests: Requests) -> list[Inputs | GatewayError]:
        found: dict[RenderRequest, Inputs | GatewayError] = dict(await self._reuse.carry_over(requests))
        rest = [request for request in requests if request not in found]
        files = self._files(packages=False)
        await _ask_for_value_files(files, rest, files.prefetch_resolved)
        found.update(zip(rest, await files.run_batch(partial(find_inputs, files), rest), strict=True))
        return [found[request] for request in requests]

    async def _read_plans(self, requests: Requests) -> list[Plans | GatewayError]:
        """Plan the requests, except where a commit has changed no input of plans that are already rendered."""
        found: dict[RenderRequest, Plans | GatewayError] = {}
        for successor in await self._plans_reuse.unchanged(requests):
            if isinstance(plans := self._plans.peek(successor.earlier), Plans):
                found[successor.request] = plans
        rest = [request for request in requests if request not in found]
        planned, all_inputs = await asyncio.gather(
            self._read(plan_manifests, rest, packages=True),
            self._inputs.get_many(replace(request, capabilities=UNKNOWN_CAPABILITIES) for request in rest),
        )
        for request, result, inputs in zip(rest, planned, all_inputs, strict=True):
            found[request] = result
            if isinstance(result, Plans) and isinstance(inputs, Inputs):
                found[request] = dataclasses.replace(result, inputs=inputs)
        return [found[request] for request in requests]

    def _inputs_of_reusable_plans(self, request: RenderRequest) -> Inputs | None:
        """Return the inputs of cached plans that gave no reason or error, since those would name the old commit."""
        plans = self._plans.peek(request)
        if isinstance(plans, Plans) and not plans.may_change and self._builder.has_rendered(plans):
            return plans.inputs
        return None

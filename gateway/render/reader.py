"""Reads the inputs and manifests of apps in batches, and caches them within a memory limit."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from cachetools import LRUCache
from msgspec.structs import replace

from gateway.errors import GatewayError, InvalidSourceData
from gateway.render.heads import resolve_heads
from gateway.render.inputs.path_reader import ParsedBlobs, PathReader
from gateway.render.inputs.records import Inputs
from gateway.render.inputs.request import RenderRequest
from gateway.render.inputs.reuse import InputsReuse
from gateway.render.inputs.sources import find_inputs
from gateway.render.kustomize.program import Kustomize
from gateway.render.manifests.builds import Builder
from gateway.render.manifests.plans import Build, SourcePlan, plan_manifests
from gateway.render.manifests.records import Manifests
from gateway.render.manifests.slots import RenderSlots
from gateway.render.parsed_files import ParsedFiles
from gateway.render.request import ValuesRequest
from gateway.runtime.cache import MISS, BatchCache
from gateway.runtime.yielding import LoopYielder, in_chunks
from gateway.sources.charts import ChartStore
from gateway.sources.git import GitStore, Remote
from gateway.values.masking import Masker

T = TypeVar("T")
Plans = tuple[SourcePlan, ...]

DEFAULT_MAX_MEMORY_BYTES = 96 * 2**20
_BUILDS_PREFETCHED = 32
_ENTRY_BYTES = 900
_PATH_BYTES = 40  # The text itself is mostly shared.


def _size(result: Inputs | Plans | Manifests | GatewayError) -> int:
    if isinstance(result, Inputs):
        paths = sum(len(each.whole) + len(each.paths) for each in result.repositories)
        return _ENTRY_BYTES + paths * _PATH_BYTES + sum(map(len, result.reasons))
    if isinstance(result, tuple):
        return _ENTRY_BYTES + sum(plan.build.size for plan in result if plan.build)
    return _ENTRY_BYTES + (result.size if isinstance(result, Manifests) else 0)


def _repositories(request: RenderRequest) -> frozenset[str]:
    """Name the repositories that a request waits for. Only requests that wait for the same ones share a batch."""
    return frozenset(pinned.source.repo_url for pinned in request.values.sources if pinned.source.is_git)


class RenderReader:
    def __init__(
        self,
        git: GitStore,
        masker: Masker,
        kustomize: Kustomize | None,
        max_memory_bytes: int = DEFAULT_MAX_MEMORY_BYTES,
        charts: ChartStore | None = None,
        slots: RenderSlots | None = None,
    ) -> None:
        self.kustomize = kustomize
        self.slots = slots or RenderSlots()
        self._git, self._charts = git, charts
        tenth = max_memory_bytes // 10
        self._parsed_files, self._parsed_blobs = ParsedFiles(tenth // 2), ParsedBlobs(tenth // 2)
        self._builder = Builder(git, masker, kustomize, self.slots)
        # What rests on a tag or on a failed remote is dropped at once. Its rendering stays cached, by content.
        self._inputs: BatchCache[RenderRequest, Inputs] = BatchCache(
            self._find_inputs,
            LRUCache(3 * tenth, _size),
            _repositories,
            lambda inputs: 0 if inputs.may_change else None,
        )
        self._reuse = InputsReuse(git, self._inputs.peek)
        self._plans: BatchCache[RenderRequest, Plans] = BatchCache(
            partial(self._read, plan_manifests),
            LRUCache(tenth, _size),
            _repositories,
            lambda plans: 0 if any(plan.may_change for plan in plans) else None,
        )
        self._builds: BatchCache[Build, Manifests] = BatchCache(
            self._build, LRUCache(5 * tenth, _size), stops_unwanted_work=True
        )

    async def close(self) -> None:
        await asyncio.gather(self._inputs.close(), self._plans.close(), self._builds.close())

    async def get_inputs(self, requests: Sequence[RenderRequest]) -> list[Inputs | GatewayError]:
        return await self._inputs.get_many(await self._with_heads(requests))

    async def get_manifests(self, requests: Sequence[RenderRequest]) -> list[Manifests | GatewayError | None]:
        """Render each request. The result is None for an app that has no Kustomize or directory source."""
        planned = await self._plans.get_many(await self._with_heads(requests))
        every_plan = [plan for plans in planned if not isinstance(plans, GatewayError) for plan in plans]
        builds = list(dict.fromkeys(plan.build for plan in every_plan if plan.build))
        built = await self._build_all(builds)
        version = None
        if self.kustomize and any(plan.version for plan in every_plan):
            version = await asyncio.to_thread(getattr, self.kustomize, "version")
        results: list[Manifests | GatewayError | None] = []
        yielder = LoopYielder()
        for plans in planned:
            results.append(plans if isinstance(plans, GatewayError) else _combine(plans, built, version))
            await yielder.yield_if_due()
        return results

    async def _build_all(self, builds: list[Build]) -> dict[Build, Manifests | GatewayError]:
        """Ask for a few builds at a time, so that a large query takes turns with a later small one."""
        built: dict[Build, Manifests | GatewayError] = {}

        async def ask_in_turn(waiting: Iterator[Build]) -> None:
            for build in waiting:
                (built[build],) = await self._builds.get_many([build])

        async for chunk in in_chunks(builds, _BUILDS_PREFETCHED):
            await self._builder.prefetch([build for build in chunk if self._builds.peek(build) is MISS])
            waiting = iter(chunk)
            # One more than the renderers, so that the next build's files are read while those run.
            await asyncio.gather(*(ask_in_turn(waiting) for _ in range(self.slots.concurrency + 1)))
        return built

    async def _build(self, builds: list[Build]) -> list[Manifests | GatewayError]:
        return [await self._builder.build(build) for build in builds]

    async def _with_heads(self, requests: Sequence[RenderRequest]) -> list[RenderRequest]:
        pinned = await resolve_heads(self._git, [request.values for request in requests], self._charts)
        keys: list[RenderRequest] = []
        async for chunk in in_chunks(list(zip(requests, pinned, strict=True))):
            keys += (replace(request, values=values, remotes=self._remotes(values)) for request, values in chunk)
        return keys

    def _remotes(self, request: ValuesRequest) -> tuple[Remote, ...]:
        remotes, scope = [], request.scope
        for pinned in request.sources:
            if pinned.source.is_git:
                with suppress(GatewayError):  # Reading the source reports it.
                    remotes.append(self._git.remote(pinned.source.fetch_url, scope.project, scope.installation))
        return tuple(remotes)

    async def _find_inputs(self, requests: list[RenderRequest]) -> list[Inputs | GatewayError]:
        found: dict[RenderRequest, Inputs | GatewayError] = dict(await self._reuse.carry_over(requests))
        rest = [request for request in requests if request not in found]
        found.update(zip(rest, await self._read(find_inputs, rest), strict=True))
        return [found[request] for request in requests]

    async def _read(
        self, job: Callable[[PathReader, RenderRequest], T], requests: list[RenderRequest]
    ) -> list[T | GatewayError]:
        reader = PathReader(self._git, self._parsed_files, self._parsed_blobs)
        return await reader.run_batch(partial(job, reader), requests)


def _combine(
    plans: Plans, built: dict[Build, Manifests | GatewayError], version: str | None
) -> Manifests | GatewayError | None:
    """Join the results of an app's sources."""
    if not plans:
        return None
    parts: list[Manifests] = []
    reasons: list[str] = []
    for plan in plans:
        reasons += plan.reasons
        result = built[plan.build] if plan.build else Manifests()
        if isinstance(result, InvalidSourceData) and plan.reasons:
            # The failure may be due to what was left out, such as a patch whose target is in a remote base.
            reasons.append(f"the rest of {plan.subject} is not rendered: {result}")
        elif isinstance(result, GatewayError):
            return type(result)(f"{plan.subject}: {result}")
        else:
            parts.append(result)
            reasons += result.reasons
        if plan.version and plan.version.removeprefix("v") != version:
            ours = f"has {version}" if version else "has another"
            reasons.append(f"{plan.subject} asks for kustomize {plan.version[:50]}, and the gateway {ours}")
    return Manifests(
        objects=tuple(item for part in parts for item in part.objects),
        unmasked=tuple(item for part in parts for item in part.unmasked),
        images=tuple(sorted({image for part in parts for image in part.images})),
        reasons=tuple(dict.fromkeys(reasons)),
        remote_bases=tuple(base for plan in plans for base in plan.remote_bases),
    )

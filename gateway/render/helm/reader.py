"""Reads declarations, Helm values and source types from git in batches, and caches them within a memory limit."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from cachetools import FIFOCache

from gateway.errors import GatewayError
from gateway.render.batch_files import BatchFileReader
from gateway.render.heads import resolve_heads, without_commits
from gateway.render.helm.merging import DefaultsByContent, ValuesMerger
from gateway.render.helm.results import Declaration, HelmValues
from gateway.render.helm.used_charts import UsedCharts, find_charts
from gateway.render.helm.versions import HelmVersion
from gateway.render.parsed_files import ParsedFiles
from gateway.render.request import ValuesRequest
from gateway.render.source_types import SourceType, type_from_files
from gateway.runtime.cache import BatchCache
from gateway.sources.charts import ChartStore
from gateway.sources.git import GitStore
from gateway.values.masking import Masker

T = TypeVar("T")

DEFAULT_MAX_MEMORY_BYTES = 96 * 2**20
_SMALL_ENTRY_BYTES = 800


def _size(result: object) -> int:
    return result.size if isinstance(result, Declaration | HelmValues) else _SMALL_ENTRY_BYTES


def _repositories(request: ValuesRequest) -> frozenset[str]:
    """Name the repositories that a request waits for. Only requests that wait for the same ones share a batch."""
    return frozenset(pinned.source.repo_url for pinned in request.sources if pinned.source.is_git)


def _repositories_and_charts(request: ValuesRequest) -> frozenset[str]:
    return frozenset(pinned.source.repo_url for pinned in request.sources)


def _lifetime(values: HelmValues | UsedCharts | None) -> float | None:
    return values.lifetime if values else None


class ValuesReader:
    """Serves requests from its caches, and reads the rest from git in batches.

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
    ) -> None:
        self._charts = charts
        self._git, self._masker, self._helm_version = git, masker, helm_version
        self._parsed_files = ParsedFiles(max_memory_bytes // 4)
        self._defaults = DefaultsByContent()
        # First in, first out makes a hit cheapest, and lets the objects that a batch shares leave with that batch.
        self.declarations: BatchCache[ValuesRequest, Declaration | None] = BatchCache(
            self._read_declarations, FIFOCache(max_memory_bytes * 3 // 10, _size), _repositories
        )
        self.helm_values: BatchCache[ValuesRequest, HelmValues | None] = BatchCache(
            self._read_helm_values, FIFOCache(max_memory_bytes * 9 // 20, _size), _repositories_and_charts, _lifetime
        )
        self.source_types: BatchCache[ValuesRequest, SourceType | None] = BatchCache(
            self._read_source_types, FIFOCache(max_memory_bytes // 20, _size), _repositories
        )
        self._used_charts: BatchCache[ValuesRequest, UsedCharts] = BatchCache(
            self._read_charts, FIFOCache(max_memory_bytes // 50, _size), _repositories_and_charts, _lifetime
        )

    async def get_declarations(self, requests: Sequence[ValuesRequest]) -> list[Declaration | GatewayError | None]:
        return await self._get_or_none(self.declarations, requests)

    async def get_source_types(self, requests: Sequence[ValuesRequest]) -> list[SourceType | GatewayError | None]:
        return await self._get_or_none(self.source_types, requests)

    async def get_helm_values(self, requests: Sequence[ValuesRequest]) -> list[HelmValues | GatewayError | None]:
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

    async def get_charts(self, requests: Sequence[ValuesRequest]) -> list[UsedCharts | GatewayError]:
        return await self._used_charts.get_many(await resolve_heads(self._git, requests, self._charts))

    async def _get_or_none(
        self, cache: BatchCache[ValuesRequest, T | None], requests: Sequence[ValuesRequest]
    ) -> list[T | GatewayError | None]:
        """Get each request's result. A request `at_head` gives None in place of an error."""
        results = await cache.get_many(await resolve_heads(self._git, requests))
        return [
            None if request.at_head and isinstance(result, GatewayError) else result
            for request, result in zip(requests, results, strict=True)
        ]

    def _merger(self, reader: BatchFileReader) -> ValuesMerger:
        return ValuesMerger(reader, self._masker, self._helm_version, self._defaults)

    async def _read_declarations(self, requests: list[ValuesRequest]) -> list[Declaration | GatewayError | None]:
        reader = BatchFileReader(self._git, self._parsed_files)
        return await reader.run_batch(self._merger(reader).declaration, requests)

    async def _read_helm_values(self, requests: list[ValuesRequest]) -> list[HelmValues | GatewayError | None]:
        reader = BatchFileReader(self._git, self._parsed_files, self._charts)
        return await reader.run_batch(self._merger(reader).helm_values, requests)

    async def _read_source_types(self, requests: list[ValuesRequest]) -> list[SourceType | GatewayError | None]:
        reader = BatchFileReader(self._git, self._parsed_files)
        return await reader.run_batch(partial(type_from_files, reader), requests)

    async def _read_charts(self, requests: list[ValuesRequest]) -> list[UsedCharts | GatewayError]:
        reader = BatchFileReader(self._git, self._parsed_files, self._charts)
        return await reader.run_batch(partial(find_charts, reader), requests)

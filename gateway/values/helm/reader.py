"""Declarations and Helm values, read from git in batches and kept within a bound."""

from cachetools import FIFOCache

from gateway.errors import GatewayError
from gateway.runtime.cache import BatchCache
from gateway.sources.git import GitStore
from gateway.values.batch_files import BatchFileReader, ParsedFiles
from gateway.values.helm.merging import ValuesMerger
from gateway.values.helm.results import Declaration, HelmValues
from gateway.values.masking import Masker
from gateway.values.request import ValuesRequest

DEFAULT_MAX_MEMORY_BYTES = 96 * 2**20


def _size(result: Declaration | HelmValues | GatewayError | None) -> int:
    return 800 if result is None or isinstance(result, GatewayError) else result.size


def _repositories(request: ValuesRequest) -> frozenset[str]:
    """Name the repositories that a request waits for. Only requests that wait for the same ones share a batch."""
    return frozenset(pinned.source.repo_url for pinned in request.sources if pinned.source.is_git)


class ValuesReader:
    """The three caches each count a parsed file in full, so together they use well under `max_memory_bytes`."""

    def __init__(self, git: GitStore, masker: Masker, max_memory_bytes: int = DEFAULT_MAX_MEMORY_BYTES) -> None:
        self._git, self._masker = git, masker
        self._parsed_files = ParsedFiles(max_memory_bytes // 4)
        # First in, first out: a hit costs least, and what a batch shares leaves with that batch.
        self.declarations: BatchCache[ValuesRequest, Declaration | None] = BatchCache(
            self._read_declarations, FIFOCache(max_memory_bytes * 3 // 10, _size), _repositories
        )
        self.helm_values: BatchCache[ValuesRequest, HelmValues | None] = BatchCache(
            self._read_helm_values, FIFOCache(max_memory_bytes * 9 // 20, _size), _repositories
        )

    async def _read_declarations(self, requests: list[ValuesRequest]) -> list[Declaration | GatewayError | None]:
        reader = BatchFileReader(self._git, self._parsed_files)
        return await reader.run_batch(ValuesMerger(reader, self._masker).declaration, requests)

    async def _read_helm_values(self, requests: list[ValuesRequest]) -> list[HelmValues | GatewayError | None]:
        reader = BatchFileReader(self._git, self._parsed_files)
        return await reader.run_batch(ValuesMerger(reader, self._masker).helm_values, requests)

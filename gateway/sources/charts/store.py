"""The entry point for reading packaged charts: from a repository, a name and a version to an archive."""

import asyncio
import hashlib
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Generic, NamedTuple, Self, TypeVar, cast

from cachetools import LRUCache, TTLCache

from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.formats.semver import highest_version, is_version
from gateway.model.installation import Installation, RepoSecret
from gateway.sources.charts.archives import ChartArchive, unpack
from gateway.sources.charts.helm_repository import (
    Download,
    IndexReader,
    KnownIndex,
    download_archive,
    read_mirrored_archive,
)
from gateway.sources.charts.index import IndexEntry
from gateway.sources.charts.records import DEFAULT_CHART_MEMORY_BYTES, RECHECK_SECONDS, ChartRequest, Package
from gateway.sources.charts.registry import DIGEST, TAG, Artifact, Registry
from gateway.sources.charts.repositories import OCI_SCHEME, ChartRepositories, ChartRepository, parse_chart_address
from gateway.sources.charts.republishing import SeenVersions
from gateway.sources.charts.steps import Steps
from gateway.sources.charts.transport import Transport
from gateway.sources.git import GitOptions
from gateway.sources.git.progress import Progress

T = TypeVar("T")

_ENTRY_BYTES = 1_000
_TAG_BYTES = 80
_MAX_LOCATIONS = 10_000
_AUTHORIZATION_SECONDS = 300  # A token that expires sooner is refused, and then renewed.
_REGISTRY_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


class _Location(NamedTuple):
    """Where the archive of one version is."""

    repository: ChartRepository
    version: str
    digest: str  # SHA-256 in hexadecimal, or empty if the index gives none
    url: str = ""  # as the index writes it; empty for a registry's layer
    is_chart: bool = True


class _CheckedLocation(NamedTuple):
    location: _Location
    checked_at: float


class _KnownArchive(NamedTuple):
    """An archive, with what tells whether it has changed."""

    archive: ChartArchive
    digest: str  # of the bytes that were read, whatever the index lists
    conditions: dict[str, str]  # the headers of a conditional request
    read_at: float

    @property
    def size(self) -> int:
        return self.archive.size + _ENTRY_BYTES

    def differs_from(self, location: _Location) -> bool:
        return location.digest not in ("", self.digest)


class _Listing(NamedTuple, Generic[T]):
    """An index, a list of tags or a manifest."""

    value: T
    read_at: float
    size: int


class ChartStore:
    """Reads charts under git's allow-list, mirrors and time limits. Half its memory is for archives."""

    def __init__(self, options: GitOptions, max_memory_bytes: int = DEFAULT_CHART_MEMORY_BYTES) -> None:
        self.options = options
        self._repositories = ChartRepositories(options)
        self._steps = Steps(options)
        half = max_memory_bytes // 2
        self._index_reader = IndexReader(half - _ENTRY_BYTES)
        self._listings = LRUCache[Hashable, _Listing[object]](half, lambda listing: listing.size)
        self._archives = LRUCache[Hashable, _KnownArchive](half, lambda known: known.size)
        self._locations = LRUCache[ChartRequest, _CheckedLocation](_MAX_LOCATIONS)
        self._seen = SeenVersions(_MAX_LOCATIONS)
        self._authorizations: TTLCache[ChartRepository, str] = TTLCache(_MAX_LOCATIONS, _AUTHORIZATION_SECONDS)
        self._unpacking = asyncio.Semaphore(2)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._steps.close()

    def repository(
        self,
        url: str,
        project: str,
        installation: Installation,
        *,
        passes_credentials: bool = False,
        is_dependency: bool = False,
    ) -> ChartRepository:
        """Decide whether a project may read `url`, as a source or a Chart.yaml writes it, and with which credentials.

        Raises Forbidden if it may not, and SourceUnavailable if the projects are unknown.
        """
        return self._repositories.get(
            url, project, installation, passes_credentials=passes_credentials, is_dependency=is_dependency
        )

    async def get(self, request: ChartRequest) -> Package:
        """Return the archive that Helm would pull today. Raises a GatewayError that names the host."""
        checked, now = self._locations.get(request), time.monotonic()
        if checked and not request.is_digest and now - checked.checked_at >= RECHECK_SECONDS:
            try:
                return await self._get(request, None, rechecks=True)
            except GatewayError:  # An exact version outlasts an outage of its repository.
                checked = self._locations[request] = checked._replace(checked_at=now)
        return await self._get(request, checked, rechecks=False)

    async def _get(self, request: ChartRequest, checked: _CheckedLocation | None, *, rechecks: bool) -> Package:
        async with self._deadline(request):
            checked = checked or _CheckedLocation(await self._locate_or_fail(request), time.monotonic())
            location = checked.location
            try:
                known = await self._archive(location, request, rechecks=rechecks)
            except (SourceUnavailable, InvalidSourceData):
                self._locations.pop(request, None)  # The version may have moved, or have been published again.
                raise
            has_stale_digest = known.differs_from(location)
            if has_stale_digest:
                self._locations.pop(request, None)
            elif request.is_fixed:
                self._locations[request] = checked
            was_republished = self._seen.note(request._replace(version=location.version), known.archive, known.digest)
            return Package(location.version, known.archive, has_stale_digest, was_republished)

    async def revision(self, request: ChartRequest) -> str:
        """Return the revision that Argo CD would record for a `targetRevision`, by the last listing."""
        if _is_recorded_as_written(request):
            return request.version
        async with self._deadline(request):
            return (await self._locate_or_fail(request)).version

    async def current_revision(self, request: ChartRequest) -> str | None:
        """Ask the repository for that revision at this moment. Return None if nothing matches.

        Raises Forbidden if a mirror stands in for the repository, since a mirror may be out of date.
        """
        if _is_recorded_as_written(request):
            return request.version
        if request.repository.mirror:
            raise Forbidden(f"repository {request.repository.url} is not contacted: a --git-mirror stands in for it")
        location = await self._locate(request, time.monotonic())
        return location.version if location else None

    @asynccontextmanager
    async def _deadline(self, request: ChartRequest) -> AsyncIterator[None]:
        """Bound the wait for all of a request's steps together."""
        seconds = self.options.wait_seconds
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            url = request.repository.url
            raise SourceUnavailable(f"repository {url} is taking over {seconds:.3g} s; ask again later") from None

    async def _locate_or_fail(self, request: ChartRequest) -> _Location:
        # A version that the last listing lacks may have just been published, so a miss trusts it for less long.
        for max_age in (self.options.poll_seconds, self.options.retry_seconds):
            if location := await self._locate(request, time.monotonic() - max_age):
                return location
        raise SourceUnavailable(f"{request.repository.url} does not have {_describe(request)}")

    async def _locate(self, request: ChartRequest, since: float) -> _Location | None:
        """Find the request's archive by listings that were read after `since`."""
        repository = request.repository
        if repository.is_registry:
            return await self._locate_in_registry(request, since)
        known = await self._listing(repository, "index", since, lambda progress: self._read_index(repository, progress))
        chart = request.chart or repository.url.rpartition("/")[2]
        entry = await asyncio.to_thread(_choose_entry, known, chart, request.version)
        if entry is None:
            return None
        if entry.url.startswith(OCI_SCHEME) and not repository.mirror:
            return await self._follow_to_registry(repository, entry, since)
        return _Location(repository, entry.version, entry.digest, entry.url)

    async def _locate_in_registry(self, request: ChartRequest, since: float) -> _Location | None:
        repository, chart, version = request
        if chart is not None:
            if not _REGISTRY_NAME.fullmatch(chart):
                raise InvalidSourceData(f"{chart[:100]!r} cannot be the name of a chart in {repository.url}")
            repository = replace(repository, url=f"{repository.url}/{chart}")
            self._repositories.allow_list.check(parse_chart_address(repository.url))
        # In a registry a plain version, even `1.2`, is only ever a tag. An oci:// source tries anything as a tag first.
        is_range = not (request.is_fixed or is_version(version))
        artifact = None if is_range and chart else await self._artifact(repository, version, since)
        if artifact is None and is_range:
            tags = await self._listing(repository, "tags", since, lambda at: self._registry(repository, at).tags())
            versions = [tag.replace("_", "+") for tag in tags]
            chosen = await asyncio.to_thread(_choose_version, version, versions)
            version = chosen or ""
            artifact = await self._artifact(repository, version, since)
        if artifact is None:
            return None
        layer = artifact.layer.removeprefix("sha256:")
        return _Location(repository, version if chart else artifact.digest, layer, is_chart=artifact.is_chart)

    async def _follow_to_registry(
        self, listed_in: ChartRepository, entry: IndexEntry, since: float
    ) -> _Location | None:
        """Find an archive that an index places in a registry, as `oci://host/name:tag`. No credentials follow."""
        folder, _, last = entry.url.rpartition("/")
        name, _, tag = last.partition(":")
        try:
            address = parse_chart_address(f"{folder}/{name}")
            self._repositories.allow_list.check(address)
        except Forbidden:
            message = f"the index of {listed_in.url} names an OCI registry that no --git-allow pattern permits"
            raise Forbidden(message) from None
        registry = replace(listed_in, url=address.url, secret=RepoSecret("", ""))
        artifact = await self._artifact(registry, tag or entry.version, since)
        return _Location(registry, entry.version, artifact.layer.removeprefix("sha256:")) if artifact else None

    async def _artifact(self, repository: ChartRepository, version: str, since: float) -> Artifact | None:
        reference = version.replace("+", "_")  # A tag cannot hold a plus sign.
        if not (TAG.fullmatch(reference) or DIGEST.fullmatch(reference)):
            return None
        subject = ("manifest", reference)
        return await self._listing(
            repository, subject, since, lambda progress: self._registry(repository, progress).artifact(reference)
        )

    async def _read_index(self, repository: ChartRepository, progress: Progress) -> KnownIndex:
        listing = self._listings.get((repository, "index"))
        known = cast(KnownIndex, listing.value) if listing else None
        if repository.mirror:
            return await self._index_reader.read_mirror(repository.url, repository.mirror, known)
        return await self._index_reader.download(self._transport(repository, progress), known)

    async def _listing(
        self, repository: ChartRepository, subject: Hashable, since: float, read: Callable[[Progress], Awaitable[T]]
    ) -> T:
        """Return a listing from memory if it was read after `since`. An older one is never used, even in an outage."""

        async def read_and_keep(progress: Progress) -> T:
            value = await read(progress)
            listing = _Listing[object](value, time.monotonic(), _listing_size(value))
            if listing.size <= self._listings.maxsize:
                self._listings[repository, subject] = listing
            return value

        known = self._listings.get((repository, subject))
        if known and known.read_at > since:
            return cast(T, known.value)
        return await self._steps.run(repository, subject, read_and_keep)

    async def _archive(self, location: _Location, request: ChartRequest, *, rechecks: bool) -> _KnownArchive:
        """Return the archive at a location, from memory unless it may have been replaced since."""
        # Helm never checks an index's digest, so it may be that of another archive. Only with the URL is it a key.
        repository = location.repository
        subject = ("archive", location.url, location.digest, location.is_chart)
        known = self._archives.get((repository, subject))

        async def read_and_keep(progress: Progress) -> _KnownArchive:
            read = await self._read_archive(location, _describe(request), known, progress)
            if read.size <= self._archives.maxsize:
                self._archives[repository, subject] = read
            return read

        if known:
            is_trusted = request.is_fixed and not rechecks and not known.differs_from(location)
            if repository.is_registry or is_trusted or known.read_at > time.monotonic() - self.options.poll_seconds:
                return known
        return await self._steps.run(repository, subject, read_and_keep)

    async def _read_archive(
        self, location: _Location, what: str, known: _KnownArchive | None, progress: Progress
    ) -> _KnownArchive:
        """Revalidate or fetch an archive, and unpack it if it has changed."""
        name = f"{what} from {location.repository.url}"
        download = await self._download(location, what, known.conditions if known else {}, progress)
        if download is None:
            assert known
            return known._replace(read_at=time.monotonic())
        digest = hashlib.sha256(download.packed).hexdigest()
        if location.repository.is_registry and digest != location.digest:
            raise InvalidSourceData(f"{name}: does not match the digest that the repository lists")
        if known and known.digest == digest:
            archive = known.archive
        else:
            async with self._unpacking:
                archive = await asyncio.to_thread(unpack, download.packed, name, is_chart=location.is_chart)
        return _KnownArchive(archive, digest, download.conditions, time.monotonic())

    async def _download(
        self, location: _Location, what: str, conditions: dict[str, str], progress: Progress
    ) -> Download | None:
        repository = location.repository
        if repository.mirror:
            packed = await asyncio.to_thread(
                read_mirrored_archive, repository.url, repository.mirror, location.url, what
            )
        elif repository.is_registry:
            packed = await self._registry(repository, progress).layer(f"sha256:{location.digest}", what)
        else:
            return await download_archive(self._transport(repository, progress), location.url, what, conditions)
        return Download(packed, {})

    def _transport(self, repository: ChartRepository, progress: Progress) -> Transport:
        return Transport(repository, self._repositories.allow_list, progress)

    def _registry(self, repository: ChartRepository, progress: Progress) -> Registry:
        return Registry(self._transport(repository, progress), self._authorizations)


def _is_recorded_as_written(request: ChartRequest) -> bool:
    """Argo CD records a plain chart version without looking it up, even `1.2`, which Helm then takes for a range."""
    return request.is_fixed or (request.chart is not None and is_version(request.version))


def _choose_version(wanted: str, versions: list[str]) -> str | None:
    """Choose as `helm pull --version` does: the very same text, else the highest version in the range."""
    return wanted if wanted in versions else highest_version(wanted or "*", versions)


def _choose_entry(known: KnownIndex, chart: str, wanted: str) -> IndexEntry | None:
    entries = known.index.entries(chart)
    version = _choose_version(wanted, [entry.version for entry in entries])
    return next((entry for entry in entries if entry.version == version), None)


def _describe(request: ChartRequest) -> str:
    name = f"chart {request.chart[:100]}" if request.chart else "the artifact"
    return f"{name} {request.version[:100]}".strip()


def _listing_size(value: object) -> int:
    if isinstance(value, KnownIndex):
        return _ENTRY_BYTES + value.index.size
    return _ENTRY_BYTES + (len(value) * _TAG_BYTES if isinstance(value, tuple) else 0)

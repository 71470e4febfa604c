"""Reads the index and the archives of a Helm repository, or of the folder that mirrors one."""

import asyncio
import hashlib
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

import aiohttp

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.sources.charts.archives import MAX_ARCHIVE_BYTES
from gateway.sources.charts.index import MAX_INDEX_BYTES, Index, read_index
from gateway.sources.charts.transport import Transport

_LARGE_INDEX_BYTES = 4 << 20
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@dataclass(frozen=True, repr=False)
class KnownIndex:
    """An index, with what tells whether it has changed."""

    index: Index
    digest: str
    conditions: dict[str, str] = field(default_factory=dict)  # the headers of a conditional request


class Download(NamedTuple):
    packed: bytes
    conditions: dict[str, str]  # the headers of a conditional request


class IndexReader:
    """Reads indexes in threads. Large ones take turns, so that they leave threads for everything else."""

    def __init__(self, max_kept_bytes: int) -> None:
        self._max_kept_bytes = max_kept_bytes
        self._large = asyncio.Semaphore(2)

    async def download(self, transport: Transport, known: KnownIndex | None) -> KnownIndex:
        """Revalidate or fetch an index. It passes through a temporary file, so a slow server occupies no thread."""
        url, name = transport.base / "index.yaml", f"{transport.repository.url}/index.yaml"
        digest = hashlib.sha256()
        conditions = known.conditions if known else {}
        try:
            with tempfile.TemporaryFile() as file:
                async with transport.get(url, transport.password_for(url), conditions) as response:
                    if known and response.status == HTTPStatus.NOT_MODIFIED:
                        return known
                    async for chunk in transport.chunks(response, "index.yaml", MAX_INDEX_BYTES):
                        digest.update(chunk)
                        file.write(chunk)
                    conditions = _conditions_from(response)
                if known and known.digest == digest.hexdigest():
                    return replace(known, conditions=conditions)
                return KnownIndex(await self._parse(file, name), digest.hexdigest(), conditions)
        except OSError as error:
            raise SourceUnavailable(f"{name} cannot be kept in a temporary file: {error.strerror}") from None

    async def read_mirror(self, url: str, folder: Path, known: KnownIndex | None) -> KnownIndex:
        name = f"index.yaml in the --git-mirror of {url}"
        try:
            with (folder / "index.yaml").open("rb") as file:
                digest = (await asyncio.to_thread(hashlib.file_digest, file, "sha256")).hexdigest()
                return known if known and known.digest == digest else KnownIndex(await self._parse(file, name), digest)
        except OSError as error:
            raise SourceUnavailable(f"{name} cannot be read: {error.strerror}") from None

    async def _parse(self, file: IO[bytes], name: str) -> Index:
        """Parse a file that has been read or written to its end. Closing the file stops the thread."""
        async with self._large if file.tell() > _LARGE_INDEX_BYTES else nullcontext():
            file.seek(0)
            return await asyncio.to_thread(read_index, file, name, self._max_kept_bytes)


def _conditions_from(response: aiohttp.ClientResponse) -> dict[str, str]:
    """Return the headers that ask whether this reply has changed."""
    given = {asked: response.headers.get(header, "") for header, asked in _VALIDATORS.items()}
    return {name: text for name, text in given.items() if text and text.isprintable()}


async def download_archive(
    transport: Transport, written_url: str, what: str, conditions: dict[str, str]
) -> Download | None:
    """Fetch an archive. Return None if the `conditions` of an earlier download show that it has not changed."""
    url = transport.checked(transport.base, written_url, f"the URL for {what} in the index")
    async with transport.get(
        url, transport.password_for(url), conditions | {"Accept-Encoding": "identity"}
    ) as response:
        if conditions and response.status == HTTPStatus.NOT_MODIFIED:
            return None
        return Download(await transport.body(response, what, MAX_ARCHIVE_BYTES), _conditions_from(response))


def read_mirrored_archive(url: str, folder: Path, written_url: str, what: str) -> bytes:
    """Read an archive from a mirror: by its path if the index places it in the repository, else by its file name."""
    path = unquote(written_url.removeprefix(f"{url}/").partition("?")[0])
    if "://" in path or path.startswith("/"):
        path = path.rpartition("/")[2]
    name = f"{what} in the --git-mirror of {url}"
    try:
        file = (folder / path).resolve()
        if not file.is_relative_to(folder.resolve()):
            raise InvalidSourceData(f"{name} lies outside that folder")
        if file.stat().st_size > MAX_ARCHIVE_BYTES:
            raise InvalidSourceData(f"{name} is over {MAX_ARCHIVE_BYTES >> 20} MB")
        return file.read_bytes()
    except OSError as error:
        raise SourceUnavailable(f"{name} cannot be read: {error.strerror}") from None
    except ValueError:
        raise InvalidSourceData(f"{name} has no valid path") from None

"""Unpacks a chart's archive in memory, within bounds. Nothing in it is ever written to disk."""

import gzip
import hashlib
import io
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.sources.git import MAX_FILE_BYTES, File

MAX_ARCHIVE_BYTES = 16 << 20
MAX_UNPACKED_BYTES = 32 << 20
MAX_NESTED_BYTES = 64 << 20
MAX_MEMBERS = 20_000
_SUBCHART_ARCHIVE = re.compile(r"(?:^|/)charts/(?![._])[^/]*\.tgz\Z")
_GZIP_MAGIC = b"\x1f\x8b"
_FILE_OVERHEAD_BYTES = 300


class _StoredFile(NamedTuple):
    digest: str
    compressed: bytes  # Most of a chart is templates and CRDs, which values never need.
    size: int


@dataclass(frozen=True, eq=False, repr=False)
class ChartArchive:
    """The regular files of an archive, by path from the chart's folder."""

    files: dict[str, _StoredFile]
    size: int  # approximate bytes in memory

    def file(self, path: str, name: str) -> File | None:
        """Return a file, or None if there is none. `name` is used in error messages."""
        stored = self.files.get(path)
        if stored is None:
            return None
        if stored.size > MAX_FILE_BYTES:
            raise InvalidSourceData(f"{name} is over {MAX_FILE_BYTES >> 20} MB")
        return File(blob=stored.digest, content=zlib.decompress(stored.compressed))


def unpack(packed: bytes, name: str, *, is_chart: bool) -> ChartArchive:
    """Read a chart, whose files lie in one top folder, or another OCI artifact, whose files lie at the top."""
    files = {}
    tar = _decompress(packed, name) if is_chart or packed.startswith(_GZIP_MAGIC) else packed
    _check_nested(tar, name)
    for member, content in _members(tar, name):
        path = _normalized(member)
        if path.startswith(("/", "../")):
            raise InvalidSourceData(f"{name}: holds a path that leads out of the archive")
        if is_chart:
            path = path.partition("/")[2]
        files[path] = _StoredFile(hashlib.sha256(content).hexdigest(), zlib.compress(content, 1), len(content))
    if is_chart and "Chart.yaml" not in files:
        raise InvalidSourceData(f"{name}: holds no Chart.yaml")
    size = sum(_FILE_OVERHEAD_BYTES + len(path) + len(stored.compressed) for path, stored in files.items())
    return ChartArchive(files, size)


def regular_files(packed: bytes, name: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each regular file of a .tgz archive."""
    return _members(_decompress(packed, name), name)


def _check_nested(tar: bytes, name: str) -> None:
    """Bound the subcharts' archives all together, since a small chart can hold hundreds that are each at the limit."""
    pending, total = [tar], len(tar)
    while pending:
        for member, content in _members(pending.pop(), name):
            if _SUBCHART_ARCHIVE.search(_normalized(member)):
                pending.append(_decompress(content, f"a subchart of {name}"))
                total += len(pending[-1])
                if total > MAX_NESTED_BYTES:
                    limit = f"{MAX_NESTED_BYTES >> 20} MB"
                    raise InvalidSourceData(f"{name}: unpacks to over {limit} with the archives inside it")


def _normalized(member: str) -> str:
    return posixpath.normpath(member.replace("\\", "/"))  # Helm accepts archives that were made on Windows.


def _decompress(packed: bytes, name: str) -> bytes:
    try:
        tar = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InvalidSourceData(f"{name}: not a chart archive") from None
    if len(tar) > MAX_UNPACKED_BYTES:
        raise InvalidSourceData(f"{name}: unpacks to over {MAX_UNPACKED_BYTES >> 20} MB")
    return tar


def _members(tar: bytes, name: str) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_MEMBERS:
                    raise InvalidSourceData(f"{name}: holds over {MAX_MEMBERS:,} files")
                if member.isfile() and not member.issparse():
                    yield member.name, tar[member.offset_data : member.offset_data + member.size]
    except (ValueError, OverflowError, RecursionError, tarfile.TarError):
        raise InvalidSourceData(f"{name}: not a chart archive") from None

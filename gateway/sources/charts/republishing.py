"""Notices that a chart's version has been published again with other files."""

from typing import NamedTuple

from cachetools import LRUCache

from gateway.sources.charts.archives import ChartArchive
from gateway.sources.charts.records import ChartRequest


class _Seen(NamedTuple):
    digest: str  # of the archive, which also differs if the same files are packed again
    files: int  # a hash of their names and contents
    was_republished: bool


class SeenVersions:
    def __init__(self, max_versions: int) -> None:
        self._seen = LRUCache[ChartRequest, _Seen](max_versions)

    def note(self, version: ChartRequest, archive: ChartArchive, digest: str) -> bool:
        """Remember what a version holds, and tell whether it has ever held other files."""
        seen = self._seen.get(version)
        if seen is None or seen.digest != digest:
            files = hash(frozenset((path, stored.digest) for path, stored in archive.files.items()))
            was_republished = seen is not None and (seen.was_republished or seen.files != files)
            seen = self._seen[version] = _Seen(digest, files, was_republished)
        return seen.was_republished

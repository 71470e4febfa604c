"""An Application's sources, and the revisions that are recorded beside them."""

from typing import Any

import msgspec

from gateway.formats.json import as_go_writes
from gateway.formats.urls import normalize_repo_url
from gateway.model.hidden import Hidden
from gateway.model.metadata import Record


def _without_nulls(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}


class Source(Record, frozen=True):
    """One entry of `sources`. It is hashable, so it can key a cache. Its URLs have no credentials."""

    repo_url: str
    path: str | None = None
    chart: str | None = None
    ref: str | None = None
    target_revision: str | None = None
    name: str | None = None
    # Each tool's settings are JSON with sorted keys, so that equal settings are equal bytes.
    helm: bytes | None = None
    kustomize: bytes | None = None
    directory: bytes | None = None
    plugin: bytes | None = None
    value_files: tuple[str, ...] = ()
    # `repoURL` as written. It is set only if credentials were removed from it or from a URL in the settings.
    written_url: Hidden[str] | None = None
    tag_prefix: str | None = None  # of the tags among which `target_revision`, a version or a range, is looked up
    unknown_fields: tuple[str, ...] = ()  # the names of the other fields that are set, outside the tools' settings

    @property
    def fetch_url(self) -> str:
        """The URL to fetch from. It may hold a password, so it must never reach a reply, a log or a database."""
        return (self.written_url and self.written_url.reveal()) or self.repo_url

    @property
    def is_git(self) -> bool:
        return not self.chart and not self.repo_url.startswith("oci://")

    @property
    def renders(self) -> bool:
        return bool(self.path or not self.ref or not self.is_git)

    def is_in_repository_of(self, other: "Source") -> bool:
        return normalize_repo_url(self.repo_url) == normalize_repo_url(other.repo_url)

    def as_recorded(self) -> "Source":
        """Return the source as a status would show it: Argo CD's merge patch drops the nulls of `valuesObject`."""
        if not self.helm or b":null" not in self.helm:
            return self
        return msgspec.structs.replace(self, helm=msgspec.json.encode(_without_nulls(msgspec.json.decode(self.helm))))

    def is_same_as(self, recorded: "Source") -> bool:
        """Tell whether a status records this source. Argo CD leaves settings such as `skipCrds: false` out of it."""
        return self == recorded or self.without_empty_settings() == recorded.without_empty_settings()

    def without_empty_settings(self) -> list[Any]:
        tools = (self.helm, self.kustomize, self.directory, self.plugin)
        settings = [msgspec.json.decode(tool) if tool else None for tool in tools]
        place = [self.repo_url, self.path, self.chart, self.ref, self.target_revision, self.tag_prefix]
        return [as_go_writes(value) for value in (*place, *settings)]

    def __repr__(self) -> str:
        return f"Source({self.repo_url!r}, path={self.path!r}, chart={self.chart!r})"


class PinnedSource(Record, frozen=True):
    """A source with the revision recorded beside it: a commit, a chart version or a digest."""

    source: Source
    revision: str | None


PinnedSources = tuple[PinnedSource, ...]


def primary(sources: PinnedSources) -> PinnedSource | None:
    """Return the first source that renders something or, if none does, the first source."""
    for pinned in sources:
        if pinned.source.renders:
            return pinned
    return sources[0] if sources else None


def is_same_state(one: PinnedSources, other: PinnedSources) -> bool:
    """Tell whether two lists have the same revisions and settings, however a status has recorded them."""
    if one == other:
        return True
    if [pinned.revision for pinned in one] != [pinned.revision for pinned in other]:
        return False
    return all(a.source.as_recorded().is_same_as(b.source.as_recorded()) for a, b in zip(one, other, strict=True))

"""What a parent app and an ApplicationSet have in common: each declares an object, and has versions in git."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from gateway.compare.edits import Location
from gateway.errors import InvalidSourceData
from gateway.formats.json import as_go_writes
from gateway.model import application_wire as wire
from gateway.model.source_decoding import SourceDecoder
from gateway.model.sources import Source
from gateway.values.parsing import Values

_TOOLS = ("helm", "kustomize", "directory", "plugin")


class NotTraceable(Exception):
    """The edits cannot be found, though no source has failed. The message says why."""


class Track(NamedTuple):
    """What a version reads from one repository, and at which commit."""

    location: Location
    commit: str


class Version(Protocol):
    """A declarer with given settings, at given commits."""

    @property
    def settings(self) -> Values:
        """What the declarer's own declarer decides, in the form that `Declarer.settings_in` gives."""

    async def tracks(self) -> list[Track]: ...

    def at(self, track: Track, commit: str) -> "Version":
        """Return the version with one of its tracks at another commit."""

    async def with_spec(self, spec: Values, earlier: "Version") -> "Version":
        """Return the version with another spec. `earlier` may know the commit of a revision that the spec names."""

    async def declared(self) -> Values | None:
        """Return the spec that it gives the object, or None if it has no such object.

        Raises InvalidSourceData if this version does not render.
        """


class Declarer(Protocol):
    """An app or a set, as the declarer of one object."""

    @property
    def label(self) -> str: ...

    @property
    def keeps_history(self) -> bool:
        """Whether Argo CD records which versions it has applied."""

    def settings_in(self, spec: Values) -> Values:
        """Reduce a spec of the declared object to what is compared."""

    async def is_in_git(self) -> bool:
        """Tell whether a commit can change what it declares."""

    async def applied_at(self, seconds: float) -> list[Version]:
        """List the versions that are known to have been in effect at that second, newest first."""

    async def newest_for(self, seconds: float) -> Version:
        """Return the version whose history holds any other that was in effect at that second."""

    async def refresh(self) -> bool:
        """Look for commits that Argo CD may have seen before the gateway. Tell whether there are any."""

    def own_declarer(self) -> "Declarer | None": ...


def sources_in(spec: Values) -> list[Source]:
    try:
        return SourceDecoder().of(msgspec.json.decode(msgspec.json.encode(spec), type=wire.RawSourced))
    except (msgspec.MsgspecError, TypeError):
        raise InvalidSourceData("the sources of the declared Application are not valid") from None


def source_settings(sources: Sequence[Source]) -> Values:
    """Write sources in one form, whether they come from git or from a status, which leaves out what is empty."""
    return {"sources": [_settings(source.as_recorded()) for source in sources]}


def _settings(source: Source) -> Values:
    fields: dict[str, Any] = {
        "repoURL": source.repo_url,
        "path": source.path,
        "chart": source.chart,
        "ref": source.ref,
        "targetRevision": source.target_revision,
    }
    fields |= {tool: msgspec.json.decode(block) for tool in _TOOLS if (block := getattr(source, tool))}
    values = fields.get("helm", {}).get("valuesObject")  # In here, false and 0 are kept.
    return (as_go_writes(fields) or {}) | ({"valuesObject": values} if values else {})

"""The forms of the ledger's binary columns.

They are part of the stored format, and so are kept apart from the model's records, which may change freely. A field
may be added at the end with a default. Any other change needs a migration.
"""

import hashlib
import zlib
from functools import cache
from typing import Any, TypeVar

import msgspec

from gateway.model.application import Destination
from gateway.model.nulls import Nulls
from gateway.model.resources import ObjectKey
from gateway.model.sources import Source

T = TypeVar("T")

_PLAIN, _COMPRESSED = b"j", b"z"
_COMPRESS_FROM_BYTES = 300
_SORTED = msgspec.json.Encoder(order="deterministic")


class _Stored(msgspec.Struct, array_like=True, gc=False):
    pass


class StoredSource(_Stored):
    """A source with its credentials masked. The tools' settings are JSON text."""

    repo_url: str
    path: str | None
    chart: str | None
    ref: str | None
    target_revision: str | None
    name: str | None
    helm: str | None
    kustomize: str | None
    directory: str | None
    plugin: str | None
    value_files: tuple[str, ...]
    tag_prefix: str | None = None
    unknown_fields: tuple[str, ...] = ()

    def as_written(self) -> tuple[object, ...]:
        """Return the fields to store. The later ones are left out unless set, so that format 0001's digests hold."""
        fields = msgspec.structs.astuple(self)
        return fields if self.tag_prefix or self.unknown_fields else fields[:-2]

    def restore(self) -> Source:
        return Source(
            repo_url=self.repo_url,
            path=self.path,
            chart=self.chart,
            ref=self.ref,
            target_revision=self.target_revision,
            name=self.name,
            helm=self.helm.encode() if self.helm else None,
            kustomize=self.kustomize.encode() if self.kustomize else None,
            directory=self.directory.encode() if self.directory else None,
            plugin=self.plugin.encode() if self.plugin else None,
            value_files=self.value_files,
            tag_prefix=self.tag_prefix,
            unknown_fields=self.unknown_fields,
        )


class StoredResource(_Stored):
    """What a sync did to one object. Its images are kept apart, so that most syncs of an app share one list."""

    group: str | None
    kind: str
    namespace: str | None
    name: str
    hook_type: str | None
    failed: bool
    message: str | None


class StoredAttempt(_Stored):
    """The state that a sync applied or tried to apply, if it left no deploy."""

    revisions: list[str | None]
    sources: int  # the digest of a blob that holds a list of StoredSource
    secrets: int  # as in `StoredDeploy`
    previous_seq: int  # of the deploy or release that ran before it


class StoredOperation(_Stored):
    phase: str
    message: str | None
    started_at: int | None
    finished_at: int | None
    revision: str | None
    dry_run: bool
    partial: bool
    automated: bool
    initiated_by: str | None
    retry_count: int
    resources: int | None  # the digest of a blob that holds a list of StoredResource
    images: dict[int, list[str]]  # by position in that list
    attempt: StoredAttempt | None = None


class StoredChange(_Stored, omit_defaults=True):
    path: str
    before: Any
    after: Any
    changed_by: str | None = None


class StoredProfile(_Stored):
    name: str | None = None
    version: str | None = None
    observed_version: str | None = None


class StoredCounterpart(_Stored):
    """An app's Palette counterpart. The default is an app that has none."""

    id: str | None = None
    ready: bool | None = None
    synced: bool | None = None
    profile: StoredProfile | None = msgspec.field(default_factory=StoredProfile)  # None if it could not be resolved
    ready_changed_at: int | None = None
    synced_changed_at: int | None = None


class PaletteDetail(_Stored):
    counterpart: StoredCounterpart
    seen_at: float
    unwatched_since: int | None = None  # in a PALETTE_GAP row


class Detail(_Stored):
    """The details of an event, besides the app's state."""

    operation: StoredOperation | None = None
    changes: list[StoredChange] = []
    earlier_project: str | None = None  # set if the event moved the app from that project
    palette: PaletteDetail | None = None  # in the rows of PALETTE_KINDS


class LastDeploy(_Stored):
    seq: int
    deploy_id: int
    started_at: int | None
    revision: str | None
    state_since: int  # the seq of the app's first deploy with the same revisions and settings


class StoredState(_Stored):
    """Some sources at their revisions, within a StoredApplied."""

    revisions: list[str | None]
    settings: int  # a position in `StoredApplied.settings`
    is_masked: bool
    like_deploy: tuple[int, str | None] | None  # the id and time of a history entry with the very same settings
    like_operation: int | None  # identifies an operation with the very same settings


class StoredPart(_Stored):
    state: StoredState | None
    objects: list[ObjectKey]


class StoredApplied(_Stored):
    """An app's `Applied`, and what else the next observation needs to follow it. None is a state with no sources."""

    sources: StoredState | None
    revision: str | None
    started_at: str | None
    finished_at: str | None
    is_in_history: bool
    destination: tuple[str | None, str | None, str | None] | None  # its server, name and namespace
    previous: StoredState | None
    hooks: StoredState | None
    parts: list[StoredPart]
    matched: StoredState | None
    replaced: dict[int, StoredState | None]  # by deploy id: its `Deploy.replaced`
    settings: list[list[StoredSource]]  # each once, since most states differ only in their revisions
    newest_deploy: tuple[int, str | None] | None  # its id and time
    operation: int | None  # a digest of how far the operation had come
    early_comparison: (
        tuple[str, str] | None
    )  # the ends of the sync and of the comparison, if `matched` may be premature
    nulls: Nulls | None = None
    spec_nulls: Nulls = ()
    deploy_nulls: dict[int, Nulls] = {}  # by deploy id, only for an app that uses nulls
    destinations: dict[int, Destination] = {}  # by deploy id: its `Deploy.destination`
    some_hooks: StoredPart | None = None
    drifted: list[ObjectKey] = []
    out_of_sync: StoredPart | None = None


class LastKnownState(_Stored):
    """What the ledger last knew of an app, with which the next observation is compared. It is `apps.memory`."""

    identity_digest: int = 0
    identity_id: int = 0
    project_key_id: int = 0
    project: str = ""
    at: int = 0  # the time of the newest row that records the app's state
    health: str | None = None
    sync: str | None = None
    spec: Any = None  # masked
    uncompared_secrets: list[str] = []  # the paths of masked values that were edited since Argo CD last compared
    deploy: LastDeploy | None = None
    entry: tuple[int, int] | None = None  # the time and id of the newest entry seen in Argo CD's history
    history_since: int | None = None  # the time of the oldest entry that Argo CD still has
    secrets: dict[int, int] = {}  # by deploy id: its `StoredDeploy.secrets`
    rollbacks: dict[int, int] = {}  # by deploy id: the id of the deploy that it rolled back to
    operation: tuple[str | None, str] | None = None  # the start and phase of the operation last seen
    finished: str | None = None  # identifies the operation that was recorded last, until another starts
    finished_start: int = 0
    finished_count: int = 0  # how many operations were recorded with that start
    partial_apply: tuple[str | None, str | None] | None = None  # its revision and message
    has_older_masks: bool = False  # `spec` may hide values that today's rules show
    release: LastDeploy | None = None  # the last one that a partial sync brought, unless a deploy has followed it
    applied: StoredApplied | None = None  # None until the first observation after an upgrade from format 0001 or 0002

    @property
    def running(self) -> LastDeploy | None:
        """The last deploy or release."""
        return self.release or self.deploy


def pack(value: object) -> bytes:
    text = msgspec.json.encode(value)
    if len(text) < _COMPRESS_FROM_BYTES:
        return _PLAIN + text
    return _COMPRESSED + zlib.compress(text, 1)


@cache
def _decoder(form: Any) -> msgspec.json.Decoder[Any]:
    """Keep each decoder, since making one for a type such as `list[str]` takes longer than decoding."""
    return msgspec.json.Decoder(form)


def unpack(data: bytes, form: type[T]) -> T:
    text = zlib.decompress(data[1:]) if data[:1] == _COMPRESSED else data[1:]
    value: T = _decoder(form).decode(text)  # type: ignore[arg-type]
    return value


def digest(value: object, size: int = 8) -> bytes:
    return hashlib.blake2b(_SORTED.encode(value), digest_size=size).digest()


def number_digest(value: object) -> int:
    """Return a digest that fits a BIGINT column. Digests are only ever compared within one app."""
    return int.from_bytes(digest(value), signed=True)


def storable(text: str | None) -> str | None:
    """Replace NUL, which Kubernetes accepts in a string and PostgreSQL does not."""
    return text and text.replace("\0", "\ufffd")

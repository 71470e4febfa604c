"""An Application's last sync attempt, and what it did to each object."""

import sys
from collections.abc import Sequence

import lz4.block
import msgspec

from gateway.formats.times import Timestamp
from gateway.model.application_wire import RawSyncedResource
from gateway.model.metadata import Record, read_message
from gateway.model.sources import PinnedSources

_FAILED_PHASES = ("Failed", "Error")
_NO_MANIFEST = ("Pruned", "PruneSkipped")  # For these, Argo CD reports the images of the live object.
_NOT_APPLIED = (*_NO_MANIFEST, "SyncFailed")


class SyncedResource(Record, frozen=True, array_like=True):
    group: str | None
    kind: str
    namespace: str | None
    name: str
    hook_type: str | None
    failed: bool
    message: str | None
    images: Sequence[str]
    is_done: bool = False  # The object was applied or pruned, or the hook ran and succeeded.


_PACKED = msgspec.msgpack.Decoder(list[SyncedResource])


class Operation(Record, frozen=True, kw_only=True):
    phase: str
    message: str | None
    started_at: Timestamp | None
    finished_at: Timestamp | None
    revision: str | None
    sources: PinnedSources = ()  # what it tried to apply; empty if it ended before it had a result
    dry_run: bool = False
    partial: bool = False
    self_heal: bool = False
    skips_hooks: bool = False
    changed_objects: bool = False  # It applied or pruned an object that is no hook.
    skips_synced: bool = False  # ApplyOutOfSyncOnly, with which `resources` lacks the objects that were in sync
    automated: bool = False
    initiated_by: str | None = None
    retry_count: int = 0
    # Every app has a dozen of these and few queries ask for them, so they are held compressed.
    packed_resources: bytes = b""
    images: tuple[str, ...] = ()  # of the objects that it applied, kept apart so that a search unpacks nothing

    @property
    def failed(self) -> bool:
        return self.phase in _FAILED_PHASES

    @property
    def is_running(self) -> bool:
        return self.phase in ("Running", "Terminating")

    @property
    def awaits_retry(self) -> bool:
        """Whether an attempt has failed and another is due. Argo CD then sets `finishedAt` and stays Running."""
        return self.phase == "Running" and self.finished_at is not None

    @property
    def applied_in_full(self) -> bool:
        return self.phase == "Succeeded" and not self.dry_run and not self.partial

    @property
    def resources(self) -> list[SyncedResource]:
        """What happened to each object and hook. Each call decodes them again."""
        if not self.packed_resources:
            return []
        return _PACKED.decode(lz4.block.decompress(self.packed_resources))


class PartialApply(Record, frozen=True):
    """A sync that changed objects and then failed, so that the cluster no longer runs the last deploy."""

    revision: str | None
    message: str | None


def applied_images(resources: Sequence[RawSyncedResource] | None) -> tuple[str, ...]:
    """Return the value for `Operation.images`."""
    applied = [raw.images for raw in resources or () if raw.images and raw.status not in _NOT_APPLIED]
    return tuple(sorted({sys.intern(image) for images in applied for image in images})) if applied else ()


def pack_resources(resources: Sequence[RawSyncedResource] | None) -> bytes:
    """Return the value for `Operation.packed_resources`, with no credentials in its messages."""
    if not resources:
        return b""
    records = [
        SyncedResource(
            raw.group or None,
            raw.kind,
            raw.namespace or None,
            raw.name,
            raw.hook_type or None,
            # Argo CD also sets hookPhase on an ordinary object that was applied and then became Degraded.
            raw.status == "SyncFailed" or raw.hook_phase in _FAILED_PHASES,
            read_message(raw.message),
            () if raw.status in _NO_MANIFEST else raw.images or (),
            raw.hook_phase == "Succeeded" if raw.hook_type else raw.status in ("Synced", "Pruned"),
        )
        for raw in resources
    ]
    # LZ4 and not zlib, which would add a third to the time that an Application takes to decode.
    packed: bytes = lz4.block.compress(msgspec.msgpack.encode(records))
    return packed

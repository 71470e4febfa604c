"""An Application's last sync attempt, and what it did to each object."""

import zlib
from collections.abc import Sequence

import msgspec

from gateway.formats.times import Timestamp
from gateway.model.application_wire import RawSyncedResource
from gateway.model.metadata import Record, read_message

_FAILED_PHASES = ("Failed", "Error")
# Raw deflate with a 1 KiB window and a small table. With zlib's defaults, setting up takes longer than compressing.
_WINDOW_BITS = -10
_MEMORY_LEVEL = 3


class SyncedResource(Record, frozen=True, array_like=True):
    group: str | None
    kind: str
    namespace: str | None
    name: str
    hook_type: str | None
    failed: bool
    message: str | None
    images: Sequence[str]


_PACKED = msgspec.msgpack.Decoder(list[SyncedResource])


class Operation(Record, frozen=True, kw_only=True):
    phase: str
    message: str | None
    started_at: Timestamp | None
    finished_at: Timestamp | None
    revision: str | None
    dry_run: bool = False
    partial: bool = False
    automated: bool = False
    initiated_by: str | None = None
    retry_count: int = 0
    # Every app has a dozen of these and few queries ask for them, so they are held compressed.
    packed_resources: bytes = b""

    @property
    def failed(self) -> bool:
        return self.phase in _FAILED_PHASES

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
        return _PACKED.decode(zlib.decompress(self.packed_resources, _WINDOW_BITS))


class PartialApply(Record, frozen=True):
    """A sync that changed objects and then failed, so that the cluster no longer runs the last deploy."""

    revision: str | None
    message: str | None


def pack_resources(resources: Sequence[RawSyncedResource] | None) -> bytes:
    """Returns the value for `Operation.packed_resources`, with no credentials in its messages."""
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
            raw.images or (),
        )
        for raw in resources
    ]
    compressor = zlib.compressobj(zlib.Z_BEST_SPEED, zlib.DEFLATED, _WINDOW_BITS, _MEMORY_LEVEL)
    return compressor.compress(msgspec.msgpack.encode(records)) + compressor.flush()

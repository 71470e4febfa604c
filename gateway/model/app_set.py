"""An Argo CD ApplicationSet."""

from typing import Any

import msgspec

from gateway.model.application import App
from gateway.model.hidden import Hidden
from gateway.model.metadata import Condition, RawCondition, RawMetadata, Record, WireStruct, object_id, read_conditions
from gateway.model.rollout import RawApplicationStatus, Rollout, read_rollout
from gateway.model.source_decoding import without_credentials_anywhere


class AppSet(Record, frozen=True, cache_hash=True):  # It is hashed for each of its apps when they are grouped.
    id: str
    uid: str | None
    plane: str
    namespace: str
    name: str
    project: str  # the template's, unrendered, which is what Argo CD's access rules use
    spec_without_credentials: bytes  # JSON with sorted keys, so that equal specs are equal bytes
    conditions: tuple[Condition, ...]
    rolling_sync: bool = False
    written_spec: Hidden[bytes] | None = None  # set only if a URL in the spec has credentials
    rollout: Rollout | None = None  # set only while the controller runs the RollingSync
    has_finalizer: bool = False  # so the controller sees the set before it is deleted

    @property
    def spec(self) -> bytes:
        """The spec to evaluate. Its URLs may hold passwords, so it must never reach a reply, a log or a database."""
        return (self.written_spec and self.written_spec.reveal()) or self.spec_without_credentials

    def owns(self, app: App) -> bool:
        """Say whether this set owns the app. UIDs count too, since a set may be made again under its old name."""
        named = app.app_set_name == self.name and app.namespace == self.namespace
        return named and (not app.app_set_uid or not self.uid or app.app_set_uid == self.uid)

    @property
    def sort_key(self) -> str:
        return f"{self.plane}\0{self.namespace}\0{self.name}"


class _RawStatus(WireStruct):
    conditions: list[RawCondition] | None = None
    application_status: list[RawApplicationStatus] | None = None


class _RawAppSet(WireStruct):
    metadata: RawMetadata
    spec: dict[str, Any] | None = None
    status: _RawStatus | None = None


def decode_app_set(data: bytes | msgspec.Raw, plane: str) -> AppSet:
    raw = msgspec.json.decode(data, type=_RawAppSet)
    namespace, name = raw.metadata.namespace or "", raw.metadata.name
    match raw.spec:
        case {"template": {"spec": {"project": str(project)}}} if project:
            pass
        case _:
            project = "default"
    strategy = (raw.spec or {}).get("strategy")
    rolling_sync = isinstance(strategy, dict) and strategy.get("type") == "RollingSync"
    statuses = raw.status.application_status if raw.status else None
    written = msgspec.json.encode(raw.spec or {}, order="sorted")
    clean = msgspec.json.encode(without_credentials_anywhere(raw.spec or {}), order="sorted")
    return AppSet(
        object_id("GitOpsAppSet", plane, namespace, name),
        raw.metadata.uid,
        plane,
        namespace,
        name,
        project,
        clean,
        read_conditions(raw.status.conditions if raw.status else None),
        rolling_sync,
        None if clean == written else Hidden.of(written),
        read_rollout(strategy, statuses) if rolling_sync and statuses else None,
        bool(raw.metadata.finalizers),
    )

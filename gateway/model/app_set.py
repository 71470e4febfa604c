"""An Argo CD ApplicationSet."""

from typing import Any

import msgspec

from gateway.model.application import App
from gateway.model.metadata import Condition, RawCondition, RawMetadata, Record, WireStruct, object_id, read_conditions


class AppSet(Record, frozen=True):
    id: str
    uid: str | None
    plane: str
    namespace: str
    name: str
    project: str  # the template's, unrendered, which is what Argo CD's access rules use
    spec: bytes  # JSON with sorted keys, so that equal specs are equal bytes
    conditions: tuple[Condition, ...]
    rolling_sync: bool = False

    def owns(self, app: App) -> bool:
        """A set that was deleted and made again under its old name does not own the old one's apps."""
        named = app.app_set_name == self.name and app.namespace == self.namespace
        return named and (not app.app_set_uid or not self.uid or app.app_set_uid == self.uid)

    @property
    def sort_key(self) -> str:
        return f"{self.plane}\0{self.namespace}\0{self.name}"


class _RawStatus(WireStruct):
    conditions: list[RawCondition] | None = None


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
    return AppSet(
        object_id("GitOpsAppSet", plane, namespace, name),
        raw.metadata.uid,
        plane,
        namespace,
        name,
        project,
        msgspec.json.encode(raw.spec or {}, order="sorted"),
        read_conditions(raw.status.conditions if raw.status else None),
        isinstance(strategy, dict) and strategy.get("type") == "RollingSync",
    )

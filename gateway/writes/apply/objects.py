"""Names Kubernetes objects, and gives the order and the stages in which they are applied."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

Object = dict[str, Any]
GroupKind = tuple[str, str]  # the core group is ""

CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
SERVICE = ("", "Service")
JOB = ("batch", "Job")
RBAC_GROUP = "rbac.authorization.k8s.io"

_FIRST = (
    *("CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterClass", "RuntimeClass", "PriorityClass"),
    *("StorageClass", "VolumeSnapshotClass", "IngressClass", "GatewayClass", "ClusterRoleBinding", "ResourceQuota"),
    *("ServiceAccount", "Role", "RoleBinding", "ConfigMap", "Secret", "Service", "LimitRange", "Deployment"),
    *("StatefulSet", "CronJob", "PodDisruptionBudget"),
)
_RANKS = {kind: rank for rank, kind in enumerate(_FIRST, -len(_FIRST))} | {
    "MutatingWebhookConfiguration": 1,
    "ValidatingWebhookConfiguration": 2,
}
AWAITED_STAGES = (1, 2)


class Identity(NamedTuple):
    """Two manifests with the same identity are the same object, whatever their API versions."""

    group: str
    kind: str
    namespace: str
    name: str


class ObjectRef(NamedTuple):
    api_version: str
    kind: str
    namespace: str  # empty if cluster-scoped
    name: str

    @classmethod
    def of(cls, item: Object) -> "ObjectRef":
        metadata = item["metadata"]
        return cls(item["apiVersion"], item["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def group_kind(self) -> GroupKind:
        return self.api_version.rpartition("/")[0], self.kind

    @property
    def identity(self) -> Identity:
        return Identity(*self.group_kind, self.namespace, self.name)

    @property
    def subject(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


def apply_order(ref: ObjectRef) -> tuple[int, Identity]:
    return _RANKS.get(ref.kind, 0), ref.identity


def stage_of(ref: ObjectRef, custom_kinds: Collection[GroupKind]) -> int:
    if ref.group_kind in (CRD, NAMESPACE, (RBAC_GROUP, "ClusterRole")):
        return 1
    if ref.kind.endswith("Class"):
        return 2
    return 3 if ref.group_kind in custom_kinds else 4


def dig(value: Any, *keys: str) -> Any:
    """Return the value under nested keys, or None if a step is missing or is not a map."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def maps_in(value: Any, *keys: str) -> list[Object]:
    """Return the maps in the list under nested keys."""
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def is_marked(selector: Mapping[str, str], *items: Object | None) -> bool:
    """Say whether any pair of the selector is a label or an annotation of any item. Values ignore case."""
    return any(
        value and (dig(item, "metadata", section, key) or "").lower() == value.lower()
        for key, value in selector.items()
        for item in items
        for section in ("labels", "annotations")
    )


def with_metadata(item: Object, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Object:
    """Copy the object, with these labels and annotations merged into its top-level metadata."""
    metadata = dict(item["metadata"])
    for section, given in (("labels", labels), ("annotations", annotations)):
        if given:
            metadata[section] = {**(metadata.get(section) or {}), **given}
    return item | {"metadata": metadata}


_SERVER_SET = ("managedFields", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink")


def without_server_fields(item: Object) -> Object:
    """Copy the object without its status and the metadata that only the server writes."""
    metadata = {key: value for key, value in item["metadata"].items() if key not in _SERVER_SET}
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}

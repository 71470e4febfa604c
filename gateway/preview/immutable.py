"""Finds the edits that Kubernetes refuses to make to an existing object."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway.formats.json import as_go_writes
from gateway.runtime.cache import MISS
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

_ASSIGNED = object()  # The cluster fills the field in, so only two written values are known to differ.


class _Field(NamedTuple):
    path: str
    default: Any = None


_SELECTOR = _Field("spec.selector")
_ROLE_REF = (_Field("roleRef.kind"), _Field("roleRef.name"))
_FIELDS: dict[tuple[str, str], tuple[_Field, ...]] = {
    ("", "ConfigMap"): (),
    ("", "PersistentVolumeClaim"): (
        _Field("spec.accessModes"),
        _SELECTOR,
        _Field("spec.storageClassName", _ASSIGNED),
        _Field("spec.volumeMode", "Filesystem"),
        _Field("spec.volumeName", _ASSIGNED),
    ),
    ("", "Secret"): (_Field("type", "Opaque"),),
    ("", "Service"): (_Field("spec.clusterIP", _ASSIGNED),),
    ("apiextensions.k8s.io", "CustomResourceDefinition"): (_Field("spec.scope"), _Field("spec.names.kind")),
    ("apps", "DaemonSet"): (_SELECTOR,),
    ("apps", "Deployment"): (_SELECTOR,),
    ("apps", "ReplicaSet"): (_SELECTOR,),
    ("apps", "StatefulSet"): (
        _Field("spec.podManagementPolicy", "OrderedReady"),
        _SELECTOR,
        _Field("spec.serviceName"),
        _Field("spec.volumeClaimTemplates"),
    ),
    ("batch", "Job"): (_Field("spec.completionMode", "NonIndexed"), _SELECTOR, _Field("spec.template")),
    ("networking.k8s.io", "IngressClass"): (_Field("spec.controller"),),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): _ROLE_REF,
    ("rbac.authorization.k8s.io", "RoleBinding"): _ROLE_REF,
    ("scheduling.k8s.io", "PriorityClass"): (_Field("value"), _Field("preemptionPolicy", "PreemptLowerPriority")),
    ("storage.k8s.io", "StorageClass"): (
        _Field("parameters"),
        _Field("provisioner"),
        _Field("reclaimPolicy", "Delete"),
        _Field("volumeBindingMode", "Immediate"),
    ),
}
_FROZEN_DATA = (_Field("binaryData"), _Field("data"), _Field("stringData"), _Field("immutable"))


def has_immutable_fields(group: str, kind: str) -> bool:
    return (group, kind) in _FIELDS


def immutable_edits(group: str, kind: str, before: Values, after: Values) -> Iterator[str]:
    """Yield the path of each field that differs and may not change."""
    fields = _FIELDS.get((group, kind), ())
    if kind in ("ConfigMap", "Secret") and before.get("immutable") is True:
        fields += _FROZEN_DATA
    if kind == "Service" and "ExternalName" in (_value(side, _Field("spec.type")) for side in (before, after)):
        return
    for field in fields:
        old, new = _value(before, field), _value(after, field)
        becomes_headless = field.path == "spec.clusterIP" and new == "None"
        if old != new and (becomes_headless or _ASSIGNED not in (old, new)):
            yield field.path


def _value(item: Values, field: _Field) -> Any:
    found = nested_value_at(item, tuple(field.path.split(".")))
    return field.default if found is MISS else as_go_writes(found) or field.default

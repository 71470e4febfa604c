"""Drops each object that a later one of the same name overrides, since Argo CD applies only the last."""

from dataclasses import replace

from gateway.render.helm.generated import GENERATED
from gateway.render.manifests.images import images_in
from gateway.render.manifests.records import Manifests
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

ObjectKey = tuple[str, str, str, str]  # group, kind, namespace and name

# Argo CD ignores the namespace that a manifest gives to one of these. Of other kinds, only the cluster knows the scope.
_CLUSTER_SCOPED = {
    "": ("Namespace", "Node", "PersistentVolume"),
    "admissionregistration.k8s.io": (
        *("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
        *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
    ),
    "apiextensions.k8s.io": ("CustomResourceDefinition",),
    "apiregistration.k8s.io": ("APIService",),
    "networking.k8s.io": ("IngressClass",),
    "node.k8s.io": ("RuntimeClass",),
    "rbac.authorization.k8s.io": ("ClusterRole", "ClusterRoleBinding"),
    "scheduling.k8s.io": ("PriorityClass",),
    "storage.k8s.io": ("CSIDriver", "StorageClass"),
}


def object_key(item: Values, own_namespace: str | None) -> ObjectKey:
    """Return what Argo CD knows the object by. A part that is absent is ""."""
    group, kind = str(item.get("apiVersion") or "").rpartition("/")[0], str(item.get("kind") or "")
    namespace = nested_value_at(item, ("metadata", "namespace"))
    name = nested_value_at(item, ("metadata", "name"))
    if kind in _CLUSTER_SCOPED.get(group, ()):
        namespace = ""
    elif not namespace or type(namespace) is not str:
        namespace = own_namespace or ""
    return group, kind, namespace, name if type(name) is str else ""


def without_overridden(manifests: Manifests, own_namespace: str | None) -> Manifests:
    """Keep the last object of each name. Objects with a `generateName`, or a random part in their name, all stay."""
    last: dict[ObjectKey | int, int] = {}
    for position, item in enumerate(manifests.unmasked):
        key = object_key(item, own_namespace)
        has_fixed_name = key[-1] and GENERATED not in key[-1]
        last[key if has_fixed_name else position] = position
    if len(last) == len(manifests.unmasked):
        return manifests
    kept = sorted(last.values())
    objects = tuple(manifests.objects[position] for position in kept)
    unmasked = tuple(manifests.unmasked[position] for position in kept)
    return replace(manifests, objects=objects, unmasked=unmasked, images=tuple(sorted(set(images_in(objects)))))

"""Identifies an object as Argo CD does."""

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


def is_cluster_scoped(group: str, kind: str) -> bool:
    """Tell whether the kind is one of Kubernetes' own that have no namespace."""
    return kind in _CLUSTER_SCOPED.get(group, ())


def object_key(item: Values, own_namespace: str | None) -> ObjectKey:
    """Return what Argo CD knows the object by. A part that is absent is ""."""
    group, kind = str(item.get("apiVersion") or "").rpartition("/")[0], str(item.get("kind") or "")
    namespace = nested_value_at(item, ("metadata", "namespace"))
    name = nested_value_at(item, ("metadata", "name"))
    if is_cluster_scoped(group, kind):
        namespace = ""
    elif not namespace or type(namespace) is not str:
        namespace = own_namespace or ""
    return group, kind, namespace, name if type(name) is str else ""

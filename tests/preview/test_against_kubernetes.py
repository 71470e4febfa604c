"""The edits that are called immutable are exactly those that a real API server refuses."""

import copy

from gateway.preview.immutable import _FIELDS, immutable_edits
from tests.lab.crds import crd
from tests.lab.fleet import resource

POD = {"metadata": {"labels": {"a": "1", "b": "2"}}, "spec": {"containers": [{"name": "run", "image": "run:1"}]}}
WORKLOAD = {"selector": {"matchLabels": {"a": "1"}}, "template": POD}
WORKLOAD_EDITS = [("spec.selector.matchLabels.b", "2"), ("spec.template.metadata.labels.c", "3")]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
ROLE = {"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}}
ROLE_EDITS = [("roleRef.name", "edit"), ("subjects", [{"kind": "User", "name": "ann"}])]
DATA_EDITS = [("data.a", "Yg=="), ("metadata.labels.a", "1")]
# Each has an apiVersion, a kind, the rest of the object, and edits of it.
CASES = [
    *(("apps/v1", kind, {"spec": WORKLOAD}, WORKLOAD_EDITS) for kind in ("Deployment", "DaemonSet", "ReplicaSet")),
    (
        "apps/v1",
        "StatefulSet",
        {"spec": WORKLOAD | {"serviceName": "one"}},
        [
            *WORKLOAD_EDITS,
            *(("spec.serviceName", "two"), ("spec.replicas", 3)),
            *(("spec.podManagementPolicy", "Parallel"), ("spec.podManagementPolicy", "OrderedReady")),
            ("spec.volumeClaimTemplates", [{"metadata": {"name": "data"}, "spec": CLAIM}]),
            ("spec.volumeClaimTemplates", []),
        ],
    ),
    (
        "batch/v1",
        "Job",
        {"spec": {"completions": 1, "template": POD | {"spec": POD["spec"] | {"restartPolicy": "Never"}}}},
        [
            ("spec.template.spec.restartPolicy", "OnFailure"),
            ("spec.completionMode", "Indexed"),
            ("spec.parallelism", 2),
        ],
    ),
    ("v1", "Service", {"spec": {"ports": [{"port": 80}]}}, [("spec.clusterIP", "None"), ("spec.selector.a", "1")]),
    (
        "v1",
        "PersistentVolumeClaim",
        {"spec": CLAIM | {"storageClassName": "slow"}},
        [
            *(("spec.accessModes", ["ReadWriteMany"]), ("spec.storageClassName", "fast"), ("spec.volumeName", "one")),
            *(("spec.volumeMode", "Block"), ("spec.volumeMode", "Filesystem"), ("spec.selector.matchLabels.a", "1")),
        ],
    ),
    ("v1", "ConfigMap", {"data": {"a": "YQ=="}}, [*DATA_EDITS, ("immutable", True)]),
    ("v1", "ConfigMap", {"data": {"a": "YQ=="}, "immutable": True}, [*DATA_EDITS, ("immutable", False)]),
    ("v1", "Secret", {"data": {"a": "YQ=="}}, [*DATA_EDITS, ("type", "Opaque"), ("type", "example.test/own")]),
    ("v1", "Secret", {"data": {"a": "YQ=="}, "immutable": True}, DATA_EDITS),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", ROLE, [*ROLE_EDITS, ("roleRef.kind", "Role")]),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", ROLE, ROLE_EDITS),
    ("networking.k8s.io/v1", "IngressClass", {"spec": {"controller": "a.test/a"}}, [("spec.controller", "a.test/b")]),
    (
        "scheduling.k8s.io/v1",
        "PriorityClass",
        {"value": 1},
        [("value", 2), ("preemptionPolicy", "Never"), ("description", "a")],
    ),
    (
        "storage.k8s.io/v1",
        "StorageClass",
        {"provisioner": "a.test/a"},
        [
            *(("provisioner", "a.test/b"), ("parameters.a", "1"), ("allowVolumeExpansion", True)),
            *(("reclaimPolicy", "Retain"), ("reclaimPolicy", "Delete"), ("volumeBindingMode", "WaitForFirstConsumer")),
        ],
    ),
    (
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        crd("immutable.example.test", "Thing"),
        [("spec.scope", "Cluster"), ("spec.names.kind", "Other"), ("spec.names.shortNames", ["th"])],
    ),
]


def edited(item, path, value):
    *parents, last = path.split(".")
    result = inner = copy.deepcopy(item)
    for name in parents:
        inner = inner.setdefault(name, {})
    inner[last] = value
    return result


def test_each_edit_is_refused_exactly_if_it_is_called_immutable(kubernetes):
    kubernetes.apply(resource("v1", "Namespace", "immutable"))
    said, refused = {}, {}
    for number, (api_version, kind, rest, edits) in enumerate(CASES):
        group, plural = api_version.rpartition("/")[0], kind.lower() + ("es" if kind.endswith("s") else "s")
        is_global = kind.endswith("Class") or kind.startswith(("Cluster", "Custom"))
        path = f"/{'apis' if group else 'api'}/{api_version}/{'' if is_global else 'namespaces/immutable/'}{plural}"
        item = resource(api_version, kind, f"immutable-{number}") | rest
        if kind == "CustomResourceDefinition":
            kubernetes.install(item)
        else:
            assert kubernetes.request("POST", path, item)[0] == 201, kind
        for field, value in edits:
            after, key = edited(item, field, value), (number, kind, field, str(value))
            said[key] = bool(list(immutable_edits(group, kind, item, after)))
            status, body = kubernetes.request("PATCH", f"{path}/{item['metadata']['name']}?dryRun=All", after)
            assert status in (200, 422), body
            refused[key] = status == 422
    assert said == refused
    assert {kind for _, kind, _, _ in CASES} == {kind for _, kind in _FIELDS}

import pytest

from gateway.writes.apply import argocd_readers
from gateway.writes.apply.readiness import compute_status
from tests.lab.fleet import resource

ARGO = "argoproj.io/v1alpha1"
SOURCE = {"repoURL": "https://git.example/cfg", "path": "web"}
DESTINATION = {"name": "prod"}


def item(api_version, kind, spec=None, *conditions, **status):
    """Each condition is `Type=Status`, or `Type=Status=Reason`."""
    listed = [dict(zip(("type", "status", "reason"), text.split("="), strict=False)) for text in conditions]
    return resource(api_version, kind, "a", generation=2) | {"spec": spec, "status": {"conditions": listed} | status}


def app(sync="Synced", health="Healthy", *conditions, source=SOURCE, api_version=ARGO):
    compared = {"status": sync, "comparedTo": {"source": SOURCE, "destination": DESTINATION}}
    spec = {"source": source, "destination": DESTINATION}
    return item(api_version, "Application", spec, *conditions, sync=compared, health={"status": health})


def managed(generation):
    conditions = [{"type": name, "status": "True", "observedGeneration": generation} for name in ("Ready", "Synced")]
    return item("s3.example.test/v1", "Bucket", {"forProvider": {}}, conditions=conditions)


ROLLED = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}
DONE = ("Available=True", "Progressing=True=NewReplicaSetAvailable")
DEADLINE = {"progressDeadlineSeconds": 600}
DAEMONS = dict.fromkeys(("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"), 2)
PARTITION = {"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}
CASES = {
    "Current": [
        app(),
        app(source=SOURCE | {"targetRevision": "", "directory": {"recurse": False}}),
        item(ARGO, "ApplicationSet", {}, "ErrorOccurred=False", "ResourcesUpToDate=True"),
        item(ARGO, "AppProject"),
        managed(2),
        item("pkg.crossplane.io/v1", "Provider", {}, "Installed=True", "Healthy=True"),
        item("palette.crossplane.io/v1beta1", "ProviderConfig"),
        item("apps/v1", "Deployment", DEADLINE, *DONE, **ROLLED),
        item("apps/v1", "StatefulSet", PARTITION, replicas=3, readyReplicas=3, updatedReplicas=1),
        item("apps/v1", "StatefulSet", {"updateStrategy": {"type": "OnDelete"}}),
        item("apps/v1", "DaemonSet", observedGeneration=2, desiredNumberScheduled=2, **DAEMONS),
        item("apps/v1", "ReplicaSet", fullyLabeledReplicas=1, **ROLLED),
        item("v1", "Pod", {}, "Ready=True", phase="Running"),
        item("v1", "PersistentVolumeClaim", phase="Bound"),
    ],
    "InProgress": [
        app("OutOfSync"),
        app(health="Progressing"),
        app("OutOfSync", "Degraded"),
        app("Synced", "Healthy", "InvalidSpecError"),
        app(source=SOURCE | {"path": "moved"}),
        app("Synced", "Degraded", source=SOURCE | {"path": "mended"}),
        app() | {"operation": {"sync": {}}},
        app("OutOfSync", api_version="apps.hanzo.ai/v1"),
        item(ARGO, "ApplicationSet"),
        item(ARGO, "ApplicationSet", {}, "ErrorOccurred=True", "ResourcesUpToDate=True"),
        managed(1),
        item("virtual.palette.crossplane.io/v1alpha1", "Cluster", {}, "Ready=True", "Synced=False"),
        item("pkg.crossplane.io/v1", "Provider", {}, "Installed=True"),
        item("apiextensions.crossplane.io/v2", "CompositeResourceDefinition"),
        item("apps/v1", "Deployment", DEADLINE, *DONE, **ROLLED | {"replicas": 2}),
        item("apps/v1", "Deployment", DEADLINE, "Available=True", **ROLLED),
        item("apps/v1", "StatefulSet", {}, currentReplicas=1, currentRevision="a", updateRevision="b", **ROLLED),
        item("apps/v1", "DaemonSet", observedGeneration=2, desiredNumberScheduled=3, **DAEMONS),
        item("apps/v1", "ReplicaSet", {}, "ReplicaFailure=True", fullyLabeledReplicas=1, **ROLLED),
        item("v1", "Service", {"type": "LoadBalancer"}),
        item("a/v1", "Widget", {}, "Reconciling=True", "Ready=True"),
    ],
    "Failed": [
        app(health="Degraded"),
        app("OutOfSync", "Missing", "SyncError"),
        item("batch/v1", "Job", {}, "Failed=True"),
        item("v1", "Pod", phase="Failed"),
        item("a/v1", "Widget", {}, "Stalled=True"),
    ],
    "Unknown": [item("a/v1", "Widget", observedGeneration="2")],
    "Terminating": [resource("v1", "ConfigMap", "a", deletionTimestamp="2026-12-01T10:00:00Z")],
}


@pytest.mark.parametrize(("status", "found"), [(status, found) for status, cases in CASES.items() for found in cases])
def test_verdicts(status, found):
    assert compute_status(found).status == status


def test_argo_cd_under_another_group():
    behind = app("OutOfSync", api_version="cd.example.test/v1")
    assert compute_status(behind, argocd_readers("cd.example.test")).status == "InProgress"

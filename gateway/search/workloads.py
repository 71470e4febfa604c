"""Sorts an app's workloads into those whose images Argo CD has told, and those that have to be rendered."""

from operator import attrgetter

from gateway.model.application import App
from gateway.model.applied import is_assessed
from gateway.model.image_reports import last_reports
from gateway.model.metadata import Record
from gateway.model.resources import ManagedResource
from gateway.model.sources import is_same_state

_KEEPING_PODS = frozenset(
    ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Rollout", "DeploymentConfig")
)
_REPORTED_KINDS = _KEEPING_PODS | {"Pod", "Job", "CronJob"}  # A sync reports the images of each of these.
# The custom resources that name images of their own, by API group. A sync's report has none for most of them.
_CUSTOM_KINDS = {
    "acid.zalan.do": ("postgresql",),
    "agent.k8s.elastic.co": ("Agent",),
    "apm.k8s.elastic.co": ("ApmServer",),
    "argoproj.io": ("ClusterWorkflowTemplate", "CronWorkflow", "EventSource", "Sensor", "Workflow", "WorkflowTemplate"),
    "beat.k8s.elastic.co": ("Beat",),
    "elasticsearch.k8s.elastic.co": ("Elasticsearch",),
    "flink.apache.org": ("FlinkDeployment",),
    "k8s.keycloak.org": ("Keycloak",),
    "kafka.strimzi.io": ("Kafka", "KafkaBridge", "KafkaConnect", "KafkaMirrorMaker2"),
    "keda.sh": ("ScaledJob",),
    "kibana.k8s.elastic.co": ("Kibana",),
    "logstash.k8s.elastic.co": ("Logstash",),
    "monitoring.coreos.com": ("Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"),
    "opentelemetry.io": ("Instrumentation", "OpenTelemetryCollector"),
    "pkg.crossplane.io": ("Configuration", "Function", "Provider"),
    "postgresql.cnpg.io": ("Cluster", "ClusterImageCatalog", "ImageCatalog"),
    "rabbitmq.com": ("RabbitmqCluster",),
    "serving.knative.dev": ("Service",),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkApplication"),
    "tekton.dev": ("Pipeline", "StepAction", "Task"),
    "triggers.tekton.dev": ("TriggerTemplate",),
}


class KnownImages(Record, frozen=True):
    """What an app's record tells of its images."""

    evidence: object  # the parts of the record that the rest is worked out from
    images: tuple[str, ...]  # of its Pods, and of each object's last report
    # Workloads are named by their positions in `App.managed_resources`, which spares a record for each.
    unreported: tuple[int, ...]  # the workloads that neither accounts for
    doubt: str | None  # why it may have other images, which rendering would not show
    idle: tuple[int, ...] = ()  # They have a report, which leaves out `initContainers`, and no Pod.


_REPORTS = ("sync", "health", "images", "operation", "earlier_reports", "resource_table")
_evidence_if_synced = attrgetter(*_REPORTS)
_evidence_of_drift = attrgetter(*_REPORTS, "compared", "applied", "reconciled_at")


def known_images(app: App, earlier: KnownImages | None = None) -> KnownImages:
    """Read the app's record. `earlier` usually still holds, as after a commit for another app."""
    evidence = _evidence_if_synced(app) if app.sync == "Synced" else _evidence_of_drift(app)
    if earlier and earlier.evidence == evidence:
        return KnownImages(evidence, earlier.images, earlier.unreported, earlier.doubt, earlier.idle)
    reports = last_reports(app)
    reported = (image for report in reports.values() for image in report.images)
    images = tuple({*app.images, *reported, *(app.operation.images if app.operation else ())})
    if not images and app.sync in (None, "Unknown"):
        return KnownImages(evidence, (), (), "Argo CD has not compared it, and reports no images")
    workloads = {position: each for position, each in enumerate(app.managed_resources) if _is_workload(each)}
    if _pods_tell_all(app, list(workloads.values())):
        return KnownImages(evidence, images, (), None)

    unreported, idle, doubt = [], [], None
    for position, workload in workloads.items():
        report = reports.get((workload.group, workload.kind, workload.namespace, workload.name))
        if report is None and not _is_yet_to_be_created(app, workload):
            unreported.append(position)
        has_pods = report is not None and set(report.images) <= set(app.images)
        if report and not has_pods:
            idle.append(position)
        if _has_drifted(app, workload) and not has_pods:
            doubt = f"{workload.kind}/{workload.name} was changed outside its source, and may have no Pod"
    return KnownImages(evidence, images, tuple(unreported), doubt, tuple(idle))


def _is_workload(resource: ManagedResource) -> bool:
    return resource.kind in _REPORTED_KINDS or resource.kind in _CUSTOM_KINDS.get(resource.group or "", ())


def _pods_tell_all(app: App, workloads: list[ManagedResource]) -> bool:
    """Tell whether the app's Pods can only be those of its one workload, whose rollout has finished."""
    has_one = len(workloads) == 1 and workloads[0].kind in _KEEPING_PODS
    return has_one and bool(app.images) and app.health in ("Healthy", None)


def _is_yet_to_be_created(app: App, workload: ManagedResource) -> bool:
    """Tell whether a workload without a report is only in the source, since the last sync reported on all objects."""
    operation = app.operation
    if not (operation and operation.images and operation.applied_in_full and not operation.skips_synced):
        return False
    return workload.kind in _REPORTED_KINDS and workload.sync == "OutOfSync" and not workload.requires_pruning


def _has_drifted(app: App, workload: ManagedResource) -> bool:
    """Tell whether the workload differs from a source that was applied, so that someone has edited it."""
    if workload.sync != "OutOfSync" or workload.requires_pruning or workload.health == "Missing":
        return False
    return is_assessed(app) and is_same_state(app.compared, app.applied.latest)

"""Decides whether an object has reached what its spec asks for, by general rules and those of Kubernetes' kinds."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from gateway.formats.times import parse_time
from gateway.writes.apply.objects import CRD, JOB, SERVICE, GroupKind, Object, ObjectRef, dig, maps_in
from gateway.writes.apply.readiness_argocd_crossplane import argocd_or_crossplane_rule
from gateway.writes.apply.status import CURRENT, Reader, Status, Verdict, condition, current_if, described, holds

_SCHEDULING_GRACE = timedelta(seconds=15)
_NO_PROGRESS_DEADLINE = (None, 2**31 - 1)


def compute_status(item: Object, readers: Mapping[GroupKind, Reader] | None = None) -> Verdict:
    kind = ObjectRef.of(item).group_kind
    if dig(item, "metadata", "deletionTimestamp"):
        return Verdict(Status.TERMINATING)
    if readers and kind in readers:
        return readers[kind](item)
    generation, observed = dig(item, "metadata", "generation"), dig(item, "status", "observedGeneration")
    if generation is not None and observed is not None:
        if type(observed) is not int:
            return Verdict(Status.UNKNOWN, "status.observedGeneration is not an integer")
        if observed != generation:
            return Verdict(Status.IN_PROGRESS, f"generation {generation} has not been observed")
    for found in maps_in(item, "status", "conditions"):
        if found.get("status") == "True" and found.get("type") in ("Reconciling", "Stalled"):
            return Verdict(Status.FAILED if found["type"] == "Stalled" else Status.IN_PROGRESS, described(found))
    return (_READERS.get(kind) or argocd_or_crossplane_rule(kind, item) or _by_ready_condition)(item)


def _by_ready_condition(item: Object) -> Verdict:
    ready = condition(item, "Ready")
    return current_if(ready.get("status") not in ("False", "Unknown"), described(ready))


def _count(item: Object, counter: str) -> int:
    return int(dig(item, "status", counter) or 0)


def _wanted(item: Object) -> int:
    replicas = dig(item, "spec", "replicas")
    return 1 if replicas is None else int(replicas)


def _missing_replicas(item: Object, wanted: int, *counters: str) -> str:
    """Describe the first counter that is short of `wanted`, or an old replica that is left. Empty if all is done."""
    if _count(item, "replicas") > wanted:
        return f"{_count(item, 'replicas') - wanted} replicas are yet to go"
    return next((f"{name} is {_count(item, name)} of {wanted}" for name in counters if _count(item, name) < wanted), "")


def _deployment(item: Object) -> Verdict:
    progressing = condition(item, "Progressing")
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return Verdict(Status.FAILED, described(progressing))
    if short := _missing_replicas(
        item, _wanted(item), "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"
    ):
        return Verdict(Status.IN_PROGRESS, short)
    rolled_out = holds(item, "Progressing") and progressing.get("reason") == "NewReplicaSetAvailable"
    waived = dig(item, "spec", "progressDeadlineSeconds") in _NO_PROGRESS_DEADLINE
    return current_if(holds(item, "Available") and (rolled_out or waived), "the rollout has not finished")


def _stateful_set(item: Object) -> Verdict:
    strategy, wanted = dig(item, "spec", "updateStrategy"), _wanted(item)
    if dig(strategy, "type") == "OnDelete":
        return CURRENT
    if short := _missing_replicas(item, wanted, "replicas", "readyReplicas"):
        return Verdict(Status.IN_PROGRESS, short)
    if (partition := dig(strategy, "rollingUpdate", "partition")) is not None:
        return current_if(_count(item, "updatedReplicas") >= wanted - partition, "the partition is not yet updated")
    one_revision = dig(item, "status", "currentRevision") == dig(item, "status", "updateRevision")
    return current_if(one_revision and _count(item, "currentReplicas") >= wanted, "the rollout has not finished")


def _daemon_set(item: Object) -> Verdict:
    wanted = dig(item, "status", "desiredNumberScheduled")
    if wanted is None or dig(item, "status", "observedGeneration") is None:
        return Verdict(Status.IN_PROGRESS, "its controller has not seen it")
    counters = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
    short = _missing_replicas(item, wanted, *counters)
    return current_if(not short, short)


def _replica_set(item: Object) -> Verdict:
    if holds(item, "ReplicaFailure"):
        return Verdict(Status.IN_PROGRESS, described(condition(item, "ReplicaFailure")))
    short = _missing_replicas(item, _wanted(item), "fullyLabeledReplicas", "availableReplicas", "readyReplicas")
    return current_if(not short, short)


def is_crash_looping(pod: Object) -> bool:
    reasons = (dig(status, "state", "waiting", "reason") for status in maps_in(pod, "status", "containerStatuses"))
    return dig(pod, "status", "phase") == "Running" and not holds(pod, "Ready") and "CrashLoopBackOff" in reasons


def _pod(item: Object) -> Verdict:
    phase, scheduled = dig(item, "status", "phase"), condition(item, "PodScheduled")
    if phase == "Failed":
        return Verdict(Status.FAILED, "its phase is Failed")
    if is_crash_looping(item):
        return Verdict(Status.FAILED, "a container is in CrashLoopBackOff")
    if phase == "Pending" and scheduled.get("reason") == "Unschedulable":
        age = datetime.now(UTC) - parse_time(item["metadata"]["creationTimestamp"])
        return Verdict(Status.FAILED if age > _SCHEDULING_GRACE else Status.IN_PROGRESS, described(scheduled))
    if phase not in (None, "Pending", "Running", "Succeeded"):
        return Verdict(Status.UNKNOWN, f"its phase is {phase}")
    return current_if(phase == "Succeeded" or (phase == "Running" and holds(item, "Ready")), "it is not ready")


def _job(item: Object) -> Verdict:
    if holds(item, "Failed"):
        return Verdict(Status.FAILED, described(condition(item, "Failed")))
    return current_if(holds(item, "Complete"), "it has not completed")


def _definition(item: Object) -> Verdict:
    for found in (condition(item, "NamesAccepted"), condition(item, "Established")):
        if found.get("status") == "False" and found.get("reason") != "Installing":
            return Verdict(Status.FAILED, described(found))
    return current_if(holds(item, "Established"), "it is not established")


def _service(item: Object) -> Verdict:
    is_balancer = dig(item, "spec", "type") == "LoadBalancer"
    return current_if(not is_balancer or dig(item, "spec", "clusterIP"), "it has no cluster IP")


_READERS: dict[GroupKind, Reader] = {
    CRD: _definition,
    JOB: _job,
    SERVICE: _service,
    ("", "Pod"): _pod,
    ("", "PersistentVolumeClaim"): lambda item: current_if(dig(item, "status", "phase") == "Bound", "it is not bound"),
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
}

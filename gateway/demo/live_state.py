"""What argocd-server would say of the demo's apps, in the shape of its replies."""

import hashlib
import json
from typing import NamedTuple

from gateway.demo import rollout, services
from gateway.demo.argocd import Manifest
from gateway.model.application import App
from gateway.model.resources import ManagedResource


class _Event(NamedTuple):
    type: str
    reason: str
    message: str
    times: int = 1


class _PodState(NamedTuple):
    health: str
    reason: str
    message: str
    events: tuple[_Event, ...]  # oldest first


_STARTED = _Event("Normal", "Started", "Started container {name}")
_RUNNING = _PodState("Healthy", "Running", "", ())
# The state of a Deployment's last Pod, by the Deployment's health. The Degraded app's release halved its memory limit.
_LAST_POD = {
    "Degraded": _PodState(
        "Degraded",
        "OOMKilled",
        "back-off 5m0s restarting failed container={name} pod={pod}",
        (
            _STARTED._replace(times=9),
            _Event("Warning", "BackOff", "Back-off restarting failed container {name} in pod {pod}", 131),
        ),
    ),
    "Progressing": _PodState(
        "Progressing",
        "Running",
        "",
        (_STARTED, _Event("Warning", "Unhealthy", "Readiness probe failed: connection refused", 40)),
    ),
}


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _ref(group: str | None, kind: str, namespace: str | None, name: str) -> Manifest:
    return {"group": group or "", "kind": kind, "namespace": namespace or "", "name": name}


def _node(ref: Manifest, health: str | None, message: str | None = None, owner: Manifest | None = None) -> Manifest:
    state = {"status": health or "", "message": message or ""}
    return ref | {"uid": _digest(ref)[:32], "health": state, "parentRefs": [owner] if owner else []}


def _image(values: Manifest) -> str:
    return "{repository}:{tag}".format_map(values["image"])


def _values_history(app: App) -> list[Manifest]:
    return services.values_history(app.name) or rollout.values_history(app.name)


def _deployed_values(app: App) -> Manifest:
    """Return the values of the release that runs, which are empty for an app whose values never changed."""
    return next((values for values in reversed(_values_history(app)) if _image(values) in app.images), {})


def _owned_nodes(app: App, deployment: ManagedResource, owner: Manifest) -> list[Manifest]:
    """Return a Deployment's ReplicaSet and Pods."""
    name = f"{deployment.name}-{_digest(app.images)[:9]}"
    replica_set = _ref("apps", "ReplicaSet", deployment.namespace, name)
    last_pod = _LAST_POD.get(deployment.health or "", _RUNNING)
    nodes = [_node(replica_set, "Healthy" if last_pod is _RUNNING else "Progressing", owner=owner)]
    states = [_RUNNING] * (_deployed_values(app).get("replicas", 1) - 1) + [last_pod]
    for number, state in enumerate(states):
        pod = _ref(None, "Pod", deployment.namespace, f"{name}-{_digest(name, number)[:5]}")
        message = state.message.format(name=deployment.name, pod=pod["name"])
        ready = "1/1" if state is _RUNNING else "0/1"
        info = [{"name": "Status Reason", "value": state.reason}, {"name": "Containers", "value": ready}]
        nodes.append(_node(pod, state.health, message, replica_set) | {"info": info, "images": app.images})
    return nodes


def resource_tree(app: App) -> Manifest:
    nodes = []
    for resource in app.managed_resources:
        ref = _ref(resource.group, resource.kind, resource.namespace, resource.name)
        nodes.append(_node(ref, resource.health, resource.message))
        if resource.kind == "Deployment":
            nodes += _owned_nodes(app, resource, ref)
    return {"nodes": nodes}


def events(app: App, uid: str) -> Manifest:
    """Return a resource's events. Only a failing Pod has any, since a cluster forgets them after an hour."""
    items = []
    for node in resource_tree(app)["nodes"]:
        state = _LAST_POD.get(node["health"]["status"])
        if state and node["kind"] == "Pod" and node["uid"] == uid:
            container = node["name"].rsplit("-", 2)[0]
            for event in state.events:
                message = event.message.format(name=container, pod=node["name"])
                item = {"type": event.type, "reason": event.reason, "message": message, "count": event.times}
                items.append(item | {"lastTimestamp": app.reconciled_at})
    return {"items": items}


def _deployment_json(name: str, values: Manifest) -> str:
    timeout = {"name": "TIMEOUT_SECONDS", "value": str(values.get("timeoutSeconds", 30))}
    container = {"name": name, "image": _image(values), "env": [timeout]}
    return json.dumps({"spec": {"replicas": values["replicas"], "template": {"spec": {"containers": [container]}}}})


def managed_resources(app: App) -> Manifest:
    """Compare the release that runs with the newest in git. Objects that are the same on both sides are left out."""
    deployed, items = _deployed_values(app), []
    for resource in app.managed_resources:
        if deployed and resource.kind == "Deployment" and resource.sync == "OutOfSync":
            live = _deployment_json(resource.name, deployed)
            desired = _deployment_json(resource.name, _values_history(app)[-1])
            ref = _ref(resource.group, resource.kind, resource.namespace, resource.name)
            live_states = {"liveState": live, "normalizedLiveState": live}
            items.append(ref | live_states | {"targetState": desired, "predictedLiveState": desired, "modified": True})
    return {"items": items}

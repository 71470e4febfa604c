"""Decodes Argo CD's replies into records. Each decoder raises ValueError for a reply of another shape."""

from collections.abc import Callable
from typing import Any

import msgspec

from gateway.formats.times import Timestamp, read_timestamp
from gateway.model.metadata import Record

Mask = Callable[[str], str]
Manifest = dict[str, Any]

_ABSENT = msgspec.Raw(b'"null"')  # the state of an object that does not exist, or is not desired


class LiveResource(Record, frozen=True):
    group: str | None
    kind: str
    namespace: str | None
    name: str
    uid: str | None  # None for an object that is desired but does not exist
    health: str | None
    message: str | None
    images: tuple[str, ...]
    parent: str | None


class KubernetesEvent(Record, frozen=True):
    type: str
    reason: str | None
    message: str | None
    count: int
    at: Timestamp | None


class DriftedObject(Record, frozen=True):
    """An object that differs from its source. Argo CD has hidden a Secret's values, but nothing else is masked."""

    group: str | None
    kind: str
    namespace: str | None
    name: str
    live: Manifest | None
    desired: Manifest | None
    size: int  # of both sides, as JSON


class _Wire(msgspec.Struct, rename="camel"):
    """A part of a reply. Argo CD leaves out empty fields, and writes some empty lists as null."""


class _Ref(_Wire):
    kind: str
    name: str
    group: str = ""
    namespace: str = ""


class _Health(_Wire):
    status: str = ""
    message: str = ""


class _Info(_Wire):
    name: str = ""
    value: str = ""


class _Node(_Ref):
    uid: str = ""
    health: _Health | None = None
    info: list[_Info] | None = None
    images: list[str] | None = None
    parent_refs: list[_Ref] | None = None


class _Tree(_Wire):
    nodes: list[_Node] | None = None


class _Series(_Wire):
    count: int = 0
    last_observed_time: str | None = None


class _Event(_Wire):
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 0
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None
    series: _Series | None = None


class _Events(_Wire):
    items: list[_Event] | None = None


class _Comparison(_Ref):
    modified: bool = False
    # Each state is JSON within a string. Most objects have not drifted, so their strings are never decoded.
    live_state: msgspec.Raw = _ABSENT
    target_state: msgspec.Raw = _ABSENT
    normalized_live_state: msgspec.Raw = _ABSENT
    predicted_live_state: msgspec.Raw = _ABSENT


class _Comparisons(_Wire):
    items: list[_Comparison] | None = None


class _Manifests(_Wire):
    manifests: list[str] | None = None  # each is JSON


class _Version(msgspec.Struct, rename="pascal"):
    version: str


def _message(node: _Node, health: _Health) -> str:
    """Put a Pod's reason, which Argo CD gives apart as kubectl's STATUS column, before its health message."""
    info = {item.name: item.value for item in node.info or ()}
    reason = info.get("Status Reason", "")
    if health.status == "Healthy" or reason in health.message:
        return health.message
    if reason == "Running" and "Containers" in info:
        reason = f"Running, with {info['Containers']} containers ready"
    return f"{reason}: {health.message}" if health.message else reason


def _resource(node: _Node, mask: Mask) -> LiveResource:
    health = node.health
    if health is None and not node.uid:
        health = _Health("Missing")  # Argo CD says so itself only from 3.2.
    message = _message(node, health) if health else ""
    owner = node.parent_refs[0] if node.parent_refs else None
    return LiveResource(
        group=node.group or None,
        kind=node.kind,
        namespace=node.namespace or None,
        name=node.name,
        uid=node.uid or None,
        health=health.status if health and health.status else None,
        message=mask(message) if message else None,
        images=tuple(sorted(node.images)) if node.images else (),
        parent=f"{owner.kind}/{owner.name}" if owner else None,
    )


def _sort_key(ref: _Ref) -> tuple[str, ...]:
    return ref.kind, ref.group, ref.namespace, ref.name


def decode_tree(body: bytes, mask: Mask) -> tuple[LiveResource, ...]:
    """Return each resource once. Argo CD repeats one that it reaches through several owners."""
    nodes = {_sort_key(node): node for node in msgspec.json.decode(body, type=_Tree).nodes or ()}
    return tuple(_resource(nodes[key], mask) for key in sorted(nodes))


def _event(event: _Event, mask: Mask) -> KubernetesEvent:
    """Read an event of either Kubernetes API. The newer one, which the scheduler uses, counts repeats in `series`."""
    series = event.series or _Series()
    at = series.last_observed_time or event.last_timestamp or event.event_time or event.first_timestamp
    return KubernetesEvent(
        type=event.type or "Normal",
        reason=event.reason or None,
        message=mask(event.message) or None,
        count=series.count or event.count or 1,
        at=read_timestamp(at),
    )


def decode_events(body: bytes, mask: Mask) -> tuple[KubernetesEvent, ...]:
    """Return the events, newest first. Kubernetes lists one object's events in the order of their creation."""
    events = [_event(event, mask) for event in reversed(msgspec.json.decode(body, type=_Events).items or [])]
    return tuple(sorted(events, key=lambda event: event.at or "", reverse=True))


_MANIFEST: msgspec.json.Decoder[Manifest | None] = msgspec.json.Decoder(Manifest | None)


def _manifest(state: msgspec.Raw) -> Manifest | None:
    return _MANIFEST.decode(msgspec.json.decode(state, type=str))


def decode_drift(body: bytes) -> tuple[DriftedObject, ...]:
    """Return the objects that differ. Argo CD does not count one that only awaits pruning as modified."""
    drifted = []
    for item in sorted(msgspec.json.decode(body, type=_Comparisons).items or (), key=_sort_key):
        exists, is_desired = item.live_state != _ABSENT, item.target_state != _ABSENT
        if not item.modified and exists == is_desired:
            continue
        live = _manifest(item.normalized_live_state if is_desired else item.live_state) if exists else None
        desired = _manifest(item.predicted_live_state if exists else item.target_state) if is_desired else None
        size = len(item.normalized_live_state) + len(item.predicted_live_state)
        group, namespace = item.group or None, item.namespace or None
        drifted.append(DriftedObject(group, item.kind, namespace, item.name, live, desired, size))
    return tuple(drifted)


def decode_manifests(body: bytes) -> tuple[Manifest, ...]:
    """Return the rendered objects. Argo CD has hidden a Secret's values, but nothing else is masked."""
    objects = map(_MANIFEST.decode, msgspec.json.decode(body, type=_Manifests).manifests or ())
    return tuple(filter(None, objects))


def decode_version(body: bytes) -> str:
    return msgspec.json.decode(body, type=_Version).version

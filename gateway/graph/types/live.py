"""What Argo CD's API says of an app's objects in their cluster."""

from collections.abc import Sequence
from typing import Annotated

import strawberry

from gateway.compare.objects import ObjectChange
from gateway.graph.context import Info
from gateway.graph.live_loaders import AppResource, LiveApp
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.object_changes import GitOpsObjectChange
from gateway.graph.types.scalars import DateTime
from gateway.model.application import App
from gateway.sources.argocd_api import KubernetesEvent

_UNHEALTHY = strawberry.argument(description="Keeps only the objects whose health is known and is not Healthy.")


def live_state(root: App, info: Info) -> LiveApp | None:
    return info.context.live.open(root, in_subscription=info.context.in_subscription)


async def _resources(root: LiveApp, info: Info, unhealthy: Annotated[bool, _UNHEALTHY] = False) -> list[AppResource]:
    return await info.context.live.resources(root, unhealthy=unhealthy)


def _drift(root: LiveApp, info: Info) -> Answer[list[ObjectChange]]:
    return info.context.live.drift(root)


def _events(root: AppResource, info: Info, first: int = 10) -> Answer[Sequence[KubernetesEvent]]:
    return info.context.live.events(root, first)


@strawberry.type(
    description="A Kubernetes Event about an object, read through Argo CD's API. By default, a cluster keeps events "
    "for an hour."
)
class GitOpsKubernetesEvent:
    type: str = attribute("The event's type: Normal or Warning.")
    reason: str | None = attribute("The short code for the cause, such as BackOff. Null if the event has none.")
    message: str | None = attribute("The event's message, with credentials masked. Null if it has none.")
    count: int = attribute("How many times the event has happened.")
    at: DateTime | None = attribute("When the event last happened. Null if it records no time.")


@strawberry.type(description="An object in an app's resource tree, as Argo CD's API reports it.")
class GitOpsLiveResource:
    group: str | None = attribute("The object's API group. Null for the core group.", of="resource.group")
    kind: str = attribute("The object's kind.", of="resource.kind")
    namespace: str | None = attribute(
        "The object's namespace. Null for a cluster-scoped object.", of="resource.namespace"
    )
    name: str = attribute("The object's name.", of="resource.name")
    health: str | None = attribute(
        "The object's health as Argo CD reports it. Null if its kind has no health check.", of="resource.health"
    )
    message: str | None = attribute(
        "Argo CD's message about the health, with credentials masked. For a Pod that is not Healthy, it also has the "
        "reason, such as CrashLoopBackOff. Null if there is none.",
        of="resource.message",
    )
    images: list[str] = attribute("The images of a Pod's containers. Empty for other kinds.", of="resource.images")
    parent: str | None = attribute(
        "The object's first owner, as `Kind/name`. Null if it has no owner.", of="resource.parent"
    )
    events: list[GitOpsKubernetesEvent] | None = async_field(
        _events,
        "The object's Kubernetes events, newest first. Each object costs one call to its cluster, so prefer "
        "`resources(unhealthy: true)`. Null, with an error, if they cannot be read.",
        size=10,
    )


@strawberry.type(
    description="An app's objects in their cluster, read from Argo CD's API. A field that cannot be read is null, "
    "with an error that says why."
)
class GitOpsLiveState:
    resources: list[GitOpsLiveResource] | None = async_field(
        _resources,
        "The app's objects and everything that they own, such as Pods, ordered by kind, namespace and name. An object "
        "that should exist but does not has the health Missing.",
        size=10,
    )
    drift: list[GitOpsObjectChange] | None = async_field(
        _drift,
        "The objects that a sync would change, as of Argo CD's last comparison. In each field, `before` is the live "
        "value and `after` is the desired one. A REMOVED object is deleted only if the sync prunes.",
        size=10,
    )

"""What Argo CD's API says of an app's objects in their cluster."""

from collections.abc import Sequence
from typing import Annotated

import strawberry

from gateway.graph.context import Info
from gateway.graph.live_loaders import AppResource, LiveApp
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.object_changes import GitOpsObjectChange
from gateway.graph.types.scalars import DateTime
from gateway.model.application import App
from gateway.sources.argocd_api import KubernetesEvent
from gateway.values.changes.objects import ObjectChange

_UNHEALTHY = strawberry.argument(description="Keep only those whose health is known and is not Healthy.")


def live_state(root: App, info: Info) -> LiveApp | None:
    return info.context.live.open(root, in_subscription=info.context.in_subscription)


async def _resources(root: LiveApp, info: Info, unhealthy: Annotated[bool, _UNHEALTHY] = False) -> list[AppResource]:
    return await info.context.live.resources(root, unhealthy=unhealthy)


def _drift(root: LiveApp, info: Info) -> Answer[list[ObjectChange]]:
    return info.context.live.drift(root)


def _events(root: AppResource, info: Info, first: int = 10) -> Answer[Sequence[KubernetesEvent]]:
    return info.context.live.events(root, first)


@strawberry.type(description="A Kubernetes Event. Clusters keep them for an hour by default.")
class GitOpsKubernetesEvent:
    type: str = attribute("Normal or Warning.")
    reason: str | None
    message: str | None = attribute("Credentials in it are masked.")
    count: int = attribute("How often it has happened.")
    at: DateTime | None = attribute("When it last happened.")


@strawberry.type(description="An object in an app's resource tree.")
class GitOpsLiveResource:
    group: str | None = attribute("Null for the core group.", of="resource.group")
    kind: str = attribute(of="resource.kind")
    namespace: str | None = attribute("Null for a cluster-scoped object.", of="resource.namespace")
    name: str = attribute(of="resource.name")
    health: str | None = attribute("Verbatim. Null for a kind that has no health check.", of="resource.health")
    message: str | None = attribute(
        "Argo CD's health message, masked. A Pod that is not Healthy also has its reason, such as CrashLoopBackOff.",
        of="resource.message",
    )
    images: list[str] = attribute("Of a Pod's containers. Empty for other kinds.", of="resource.images")
    parent: str | None = attribute("`Kind/name` of its first owner. Null if it has none.", of="resource.parent")
    events: list[GitOpsKubernetesEvent] | None = async_field(
        _events, "Newest first. Each resource costs a call to its cluster, so prefer `unhealthy: true`.", size=10
    )


@strawberry.type(description="From Argo CD's API. A field that cannot be read is null, with an error that says why.")
class GitOpsLiveState:
    resources: list[GitOpsLiveResource] | None = async_field(
        _resources,
        "The app's objects and all that they own, such as Pods, by kind, namespace and name. "
        "An object that is desired but does not exist has the health Missing.",
        size=10,
    )
    drift: list[GitOpsObjectChange] | None = async_field(
        _drift,
        "What a sync would alter, as of Argo CD's last comparison: `before` is live and `after` is desired. "
        "A REMOVED object goes only if the sync prunes.",
        size=10,
    )

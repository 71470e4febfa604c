"""A service, and its apps in each environment."""

import strawberry

from gateway.fleet.services import Environment, Service, environments_of
from gateway.graph.context import Info
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.fields import attribute, sync_field


def _environments(root: Service, info: Info) -> list[Environment]:
    return environments_of(info.context.view, root)


@strawberry.type(description="The apps of one service that run in one environment.")
class GitOpsEnvironment:
    name: str | None = attribute(
        "Null for the apps that have no environment, and for those whose environment is unknown, as an error then says."
    )
    apps: list[GitOpsApp] = attribute("By plane, namespace, then name. Never empty.", size=1)


@strawberry.federation.type(
    keys=["name"], description="The apps that have the same `service`, on every plane, as far as the caller sees them."
)
class GitOpsService:
    name: str
    environments: list[GitOpsEnvironment] = sync_field(
        _environments, "In the order of --environment, then by name. The apps with none come last.", size=3
    )

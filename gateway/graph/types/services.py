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
        "The environment's name. Null for the apps that have no environment. Apps whose environment is unknown are "
        "listed under null too, and an error then says so."
    )
    apps: list[GitOpsApp] = attribute(
        "The apps, ordered by plane, namespace and name. There is always at least one.", size=1
    )
    health: str | None = attribute(
        "The worst health of its apps, in the order Healthy, Suspended, Progressing, Missing, Degraded, Unknown. An "
        "app that Argo CD has not assessed counts as Unknown. Null if it has assessed none."
    )
    versions: list[str] = attribute(
        "What a person would call the version that runs here: the `versions` of its apps, each once. Several, if its "
        "apps differ.",
        size=1,
    )


@strawberry.federation.type(
    keys=["name"],
    description="A service is the set of apps that have the same `service`, on all planes. It holds only the apps "
    "that the caller may see.",
)
class GitOpsService:
    name: str = attribute("The `service` that its apps share.")
    environments: list[GitOpsEnvironment] = sync_field(
        _environments,
        "The service's apps, grouped by environment. Environments are in the order of --environment, and any others "
        "follow by name. The apps that have no environment come last.",
        size=3,
    )

"""The `doctor` command's checks of Argo CD's API, and of the resource health that is missing without it."""

from collections.abc import AsyncIterator, Iterator

from gateway.app import Gateway
from gateway.cli.checks import Check
from gateway.errors import GatewayError
from gateway.fleet.plane import Plane
from gateway.model.application import App
from gateway.model.namespaces import Management
from gateway.settings import Settings
from gateway.sources.argocd_api import AppRequest, ArgoCdApi

_KINDS_WITH_HEALTH = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), (None, "Service")}
_REMEDY = "check --argocd-url, --argocd-ca-file and --argocd-token-file (docs/live-state.md)"


def _resource_health(plane: Plane) -> Iterator[Check]:
    resources = (resource for app in plane.apps.values() for resource in app.managed_resources)
    healths = {resource.health for resource in resources if (resource.group, resource.kind) in _KINDS_WITH_HEALTH}
    if healths == {None}:
        yield Check(
            "warning",
            f"plane {plane.name}: resource health",
            "missing, since Argo CD 3 keeps it out of the Application by default, so a Degraded app names no cause",
            'pass --argocd-url and select `live`, or set controller.resource.health.persist: "true" in '
            "argocd-cmd-params-cm and restart the application controller (docs/live-state.md)",
        )


def _app_to_try(plane: Plane) -> App | None:
    compared = (app for app in plane.apps.values() if app.sync in ("Synced", "OutOfSync"))
    return next((app for app in compared if plane.installation.management_of(app) is Management.MANAGED), None)


async def _api(plane: Plane, api: ArgoCdApi, settings: Settings) -> Check:
    subject = f"plane {plane.name}: Argo CD API"
    try:
        reachable = f"{await api.version()} is reachable"
    except GatewayError as error:
        return Check("problem", subject, str(error), _REMEDY)
    if settings.authenticates and not api.options.token_file:
        if settings.kubernetes_auth:
            detail = f"{reachable}, but callers with Kubernetes tokens get no `live`"
            return Check("warning" if settings.oidc_issuer else "problem", subject, detail, "pass --argocd-token-file")
        return Check("ok", subject, f"{reachable}; callers' own tokens are forwarded, so none was tried")
    app = _app_to_try(plane)
    if app is None:
        return Check("warning", subject, f"{reachable}, but there is no compared app to try")
    (tree,) = await api.trees.get_many([AppRequest.of(app, None)])
    if isinstance(tree, GatewayError):
        return Check("problem", subject, str(tree), _REMEDY)
    return Check("ok", subject, f"{reachable}, and gave the resource tree of {app.name}")


async def check_argocd_apis(gateway: Gateway) -> AsyncIterator[Check]:
    for plane in gateway.fleet.planes.values():
        if api := gateway.services.live.apis.get(plane.name):
            yield await _api(plane, api, gateway.settings)
        else:
            for check in _resource_health(plane):
                yield check

"""The `doctor` command's checks of Argo CD's release and API, and of the resource health that is missing without it."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from itertools import islice, zip_longest

from gateway.cli.doctor.records import Check
from gateway.cli.doctor.release import check_release
from gateway.errors import GatewayError
from gateway.fleet.plane import Plane
from gateway.model.application import App
from gateway.model.namespaces import Management
from gateway.settings import Settings
from gateway.sources.argocd_api import AppRequest, ArgoCdApi
from gateway.startup.app import Gateway

_KINDS_WITH_HEALTH = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), (None, "Service")}
_APPS_TRIED = 20
_REMEDY = "check --argocd-url, --argocd-ca-file and --argocd-token-file (docs/argocd.md)"


def _resource_health(plane: Plane) -> Iterator[Check]:
    resources = (resource for app in plane.apps.values() for resource in app.resource_table.states)
    healths = {resource.health for resource in resources if (resource.group, resource.kind) in _KINDS_WITH_HEALTH}
    if healths == {None}:
        yield Check(
            "warning",
            f"plane {plane.name}: resource health",
            "missing, since Argo CD 3 keeps it out of the Application by default, so a Degraded app names no cause",
            'pass --argocd-url and select `live`, or set controller.resource.health.persist: "true" in '
            "argocd-cmd-params-cm and restart the application controller (docs/argocd.md)",
        )


def _apps_to_try(plane: Plane) -> list[App]:
    """Choose compared apps from each project in turn, since an account's rights usually go by project."""
    by_project = defaultdict[str, list[App]](list)
    for app in plane.app_index.ordered():
        if app.sync in ("Synced", "OutOfSync") and plane.installation.management_of(app) is Management.MANAGED:
            by_project[app.effective_project].append(app)
    in_turn = (app for turn in zip_longest(*by_project.values()) for app in turn if app)
    return list(islice(in_turn, _APPS_TRIED))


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
    apps = _apps_to_try(plane)
    if not apps:
        return Check("warning", subject, f"{reachable}, but there is no compared app to try")
    trees = await api.trees.get_many([AppRequest.of(app, None) for app in apps])
    errors = [tree for tree in trees if isinstance(tree, GatewayError)]
    detail = f"{reachable}, and gave the resource trees of {len(apps) - len(errors)} of {len(apps)} apps tried"
    if errors:
        return Check("problem" if len(errors) == len(apps) else "warning", subject, f"{detail}. {errors[0]}", _REMEDY)
    return Check("ok", subject, detail)


async def check_argocd_apis(gateway: Gateway) -> AsyncIterator[Check]:
    for plane in gateway.fleet.planes.values():
        if plane.installed:
            yield check_release(plane)
        if api := gateway.services.live.apis.get(plane.name):
            yield await _api(plane, api, gateway.settings)
        else:
            for check in _resource_health(plane):
                yield check

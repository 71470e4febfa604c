"""The `doctor` command's counts of the apps that have a service and an environment."""

from collections.abc import Iterator

from gateway.cli.doctor.records import Check
from gateway.fleet.services import environment_or_warning
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView


def check_naming(fleet: Fleet) -> Iterator[Check]:
    """Count them. Neither is required, so a low count is no warning."""
    apps = [app for plane in fleet.planes.values() for app in plane.apps.values()]
    if not apps:
        return
    view = FleetView(fleet)

    with_service = sum(view.naming.declared_service(app) is not None for app in apps)
    detail = f"{with_service:,} of {len(apps):,} apps have a --service-key"
    if with_service < len(apps):
        detail += "; for the others, the app's name is the service"
    yield Check("ok", "services", detail)

    with_environment = sum(environment_or_warning(view, app) is not None for app in apps)
    detail = f"{with_environment:,} of {len(apps):,} apps have an --environment-key, or a cluster Secret that has one"
    if view.warnings:
        remedy = "label the other apps, or let the gateway read cluster Secrets (docs/guides/release.md)"
        yield Check("warning", "environments", f"{detail}; {next(iter(view.warnings))}", remedy)
    else:
        yield Check("ok", "environments", detail)

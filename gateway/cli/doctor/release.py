"""The `doctor` command's check of which release of Argo CD a plane runs."""

from gateway.cli.doctor.records import Check
from gateway.fleet.plane import Plane
from gateway.model.releases import ASSUMED_RELEASE, BEFORE_3_5


def check_release(plane: Plane) -> Check:
    """Say which release was found, and how. The gateway works without one, so this is never a warning."""
    subject = f"plane {plane.name}: release of Argo CD"
    assumed = "{}.{} is assumed".format(*ASSUMED_RELEASE)
    remedy = "to name it, pass --argocd-url or label argocd-cm (docs/argocd.md)"
    if plane.runs_a_fork:
        return Check("ok", subject, f"a fork, whose version numbers are not Argo CD's, so {assumed}")
    found = plane.argocd_version
    if found is None:
        return Check("ok", subject, f"not known, so {assumed}", remedy)
    detail = f"{found.version}, from {found.source.value}"
    if found.version == BEFORE_3_5:
        return Check("ok", subject, f"{detail}, so Helm 3 renders and {assumed}", remedy)
    return Check("ok", subject, detail)

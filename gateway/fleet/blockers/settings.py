"""What the set-up of Argo CD and of an app's cluster says about whether the app is reconciled."""

from gateway.fleet.clusters import secrets_of
from gateway.model.application import App
from gateway.model.argocd_settings import Answer
from gateway.model.installation import Installation
from gateway.model.notes import argocd_annotation
from gateway.model.releases import CLUSTERS_SKIP_RECONCILE
from gateway.model.unsupported import reasons_for

_GO_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def skip_reason(installation: Installation, app: App) -> str | None:
    """Say which `skip-reconcile` annotation has Argo CD leave the app alone. Its status then stays as it was."""
    if app.packed_notes and argocd_annotation(app.annotations, "skip-reconcile") in _GO_TRUE:
        return "Its skip-reconcile annotation tells Argo CD to leave it alone."
    secrets = secrets_of(installation, app.destination)
    is_skipped = any(argocd_annotation(each.annotations, "skip-reconcile") in _GO_TRUE for each in secrets)
    if is_skipped and installation.has(CLUSTERS_SKIP_RECONCILE):
        return "The skip-reconcile annotation on its cluster's Secret tells Argo CD to leave the cluster's apps alone."
    return None


def blocker_doubts(installation: Installation, app: App) -> list[str]:
    """Name the settings that may hold the app in a way that the gateway does not know."""
    of_cluster = (setting for each in secrets_of(installation, app.destination) for setting in each.unsupported)
    return reasons_for(Answer.BLOCKERS, (*of_cluster, *installation.unsupported_settings))

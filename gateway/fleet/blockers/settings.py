"""What the set-up of Argo CD and of an app's cluster says about whether the app is reconciled."""

from datetime import UTC, datetime

from gateway.fleet.clusters import secrets_of
from gateway.formats.times import seconds_between, to_timestamp
from gateway.model.application import App
from gateway.model.argocd_settings import Answer
from gateway.model.installation import Installation
from gateway.model.notes import argocd_annotation
from gateway.model.releases import CLUSTERS_SKIP_RECONCILE
from gateway.model.unsupported import reasons_for

_GO_TRUE = ("1", "t", "T", "true", "True", "TRUE")
_MISSED_COMPARISONS = 3
_LEAST_SILENCE_SECONDS = 600  # A busy controller is often a few minutes late.


def skip_reason(installation: Installation, app: App) -> str | None:
    """Say which `skip-reconcile` annotation has Argo CD leave the app alone. Its status then stays as it was."""
    if app.packed_notes and argocd_annotation(app.annotations, "skip-reconcile") in _GO_TRUE:
        return "Its skip-reconcile annotation tells Argo CD to leave it alone."
    secrets = secrets_of(installation, app.destination)
    is_skipped = any(argocd_annotation(each.annotations, "skip-reconcile") in _GO_TRUE for each in secrets)
    if is_skipped and installation.has(CLUSTERS_SKIP_RECONCILE):
        return "The skip-reconcile annotation on its cluster's Secret tells Argo CD to leave the cluster's apps alone."
    return None


def skip_doubt(installation: Installation, app: App) -> str | None:
    """Say why the cluster's unreadable Secret may have `skip-reconcile`. A recent comparison rules that out."""
    if not (installation.secrets_error and installation.in_cluster and app.reconciled_at):
        return None
    period = installation.reconciliation_seconds
    if not installation.has(CLUSTERS_SKIP_RECONCILE) or (period is None and app.sync == "Synced"):
        return None
    silence = seconds_between(app.reconciled_at, to_timestamp(datetime.now(UTC)))
    if silence < max(_LEAST_SILENCE_SECONDS, _MISSED_COMPARISONS * (period or 0)):
        return None
    return (
        "Argo CD has not compared the app for a long time, and its cluster's Secret, which may have skip-reconcile, "
        f"cannot be read: {installation.secrets_error}"
    )


def blocker_doubts(installation: Installation, app: App) -> list[str]:
    """Name the settings that may hold the app in a way that the gateway does not know."""
    of_cluster = (setting for each in secrets_of(installation, app.destination) for setting in each.unsupported)
    doubts = reasons_for(Answer.BLOCKERS, (*of_cluster, *installation.unsupported_settings))
    may_be_skipped = skip_doubt(installation, app)
    return [may_be_skipped, *doubts] if may_be_skipped else doubts

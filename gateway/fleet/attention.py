"""Tells which apps need a person's attention, and which of them first."""

from gateway.model.application import App


def urgency(app: App) -> int:
    """Rank an app from 0, if nothing is amiss, to 6. What is not known ranks above what is only behind."""
    operation = app.operation
    if app.health == "Degraded":
        return 6
    if operation and operation.phase in ("Failed", "Error") and not operation.dry_run:
        return 5
    if app.health == "Missing":
        return 4
    if app.health not in ("Healthy", "Suspended", "Progressing") or app.sync not in ("Synced", "OutOfSync"):
        return 3
    if app.health == "Progressing":
        return 2
    return 1 if app.sync == "OutOfSync" else 0

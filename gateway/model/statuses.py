"""The values that Argo CD writes for an application's health, sync status and operation phase."""

HEALTH_STATUSES = ("Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown")  # from best to worst
SYNC_STATUSES = ("Synced", "OutOfSync", "Unknown")
OPERATION_PHASES = ("Running", "Terminating", "Succeeded", "Failed", "Error")

"""The settings of an Application that decide whether Argo CD deletes its objects."""

from functools import cache

from gateway.model import application_wire as wire
from gateway.model.metadata import Record

_FINALIZER_PREFIX = "resources-finalizer."  # then Argo CD's domain, and perhaps /foreground or /background


class DeletionRules(Record, frozen=True):
    prunes: bool = False  # An automated sync deletes the objects that have left git.
    allows_empty: bool = False  # It does so even if none would be left.
    cascades: bool = False  # Deleting the Application deletes its objects.
    prune_option: str | None = None  # `Prune` among the sync options: the default for each object
    delete_option: str | None = None  # likewise `Delete`


NO_DELETIONS = DeletionRules()
_shared = cache(DeletionRules)  # There are few combinations, so a fleet shares a few records.


def read_deletion_rules(app: wire.RawApplication, *, automated: bool) -> DeletionRules:
    policy = app.spec.sync_policy if app.spec else None
    finalizers = app.metadata.finalizers
    if policy is None and not finalizers:
        return NO_DELETIONS
    automation = policy.automated if policy and automated else None
    options = (policy and policy.sync_options) or ()
    return _shared(
        bool(automation and automation.prune),
        bool(automation and automation.allow_empty),
        any(name.startswith(_FINALIZER_PREFIX) for name in finalizers or ()),
        next((value for value in ("false", "confirm") if f"Prune={value}" in options), None),
        next((value for value in ("false", "confirm") if f"Delete={value}" in options), None),
    )

"""The settings of an Application that decide whether its objects are deleted with it."""

from functools import lru_cache

from gateway.model import application_wire as wire
from gateway.model.auto_sync import sync_option
from gateway.model.metadata import Record

_FINALIZER_PREFIX = "resources-finalizer."  # then Argo CD's domain, and perhaps /foreground or /background


class DeletionRules(Record, frozen=True):
    cascades: bool = False  # Deleting the Application deletes its objects.
    delete_option: str | None = None  # `Delete` among the sync options: the default for each object


NO_DELETIONS = DeletionRules()
_shared = lru_cache(maxsize=64)(DeletionRules)  # There are few combinations, so a fleet shares a few records.


def read_deletion_rules(app: wire.RawApplication) -> DeletionRules:
    policy = app.spec.sync_policy if app.spec else None
    finalizers, options = app.metadata.finalizers, policy.sync_options if policy else None
    if not (finalizers or options):
        return NO_DELETIONS
    cascades = any(name.startswith(_FINALIZER_PREFIX) for name in finalizers or ())
    return _shared(cascades, sync_option(options or (), "Delete"))

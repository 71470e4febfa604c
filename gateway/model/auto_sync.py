"""The facts on which the application controller decides whether to start a sync."""

from gateway.model.metadata import Record


class AutoSyncFacts(Record, frozen=True):
    """A Synced app has the defaults, unless an operation is requested or its last one did not succeed."""

    prune: bool = False
    allow_empty: bool = False
    operation_requested: bool = False
    has_objects_to_prune: bool = False
    only_pruning_is_left: bool = False
    would_prune_everything: bool = False
    attempted_sources: bool = False  # The last operation was for the sources in today's spec.
    attempted_revisions: bool = False  # The last operation was for the revisions that were last compared.

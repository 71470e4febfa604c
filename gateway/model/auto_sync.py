"""The facts on which the application controller decides whether to start a sync."""

from gateway.model.metadata import Record


class AutoSyncFacts(Record, frozen=True):
    """They are read only for an app that is not Synced. A Synced app has the defaults."""

    prune: bool = False
    allow_empty: bool = False
    operation_requested: bool = False
    only_pruning_is_left: bool = False
    would_prune_everything: bool = False
    attempted_sources: bool = False  # The last operation was for the sources in today's spec.
    attempted_revisions: bool = False  # The last operation was for the revisions that were last compared.

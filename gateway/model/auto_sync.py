"""The facts on which the application controller decides whether to start a sync."""

from collections.abc import Iterable

from gateway.model.metadata import Record


class AutoSyncFacts(Record, frozen=True):
    """A Synced app has only the first four, unless an operation is requested or its last one did not succeed."""

    prune: bool = False
    prune_option: str | None = None  # what `Prune=` says among the app's sync options
    automated_sync_pruned: bool = False  # The last operation was an automatic one, with prune.
    allow_empty: bool = False
    operation_requested: bool = False
    has_objects_to_prune: bool = False
    only_pruning_is_left: bool = False
    pruning_was_refused: bool = False  # The last operation had prune, and skipped each object that is left to prune.
    would_prune_everything: bool = False
    attempted_sources: bool = False  # The last operation was for the sources in today's spec.
    attempted_revisions: bool = False  # The last operation was for the revisions that were last compared.


def sync_option(options: Iterable[str], wanted: str) -> str | None:
    """Return the value of one of these sync options, such as `false` for `Prune`."""
    for option in options:
        name, _, value = option.strip().partition("=")
        if name == wanted:
            return value
    return None

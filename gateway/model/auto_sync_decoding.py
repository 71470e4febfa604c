"""Reads from an Application the facts that decide whether auto-sync starts."""

from functools import cache

from gateway.model import application_wire as wire
from gateway.model.auto_sync import AutoSyncFacts
from gateway.model.source_decoding import SourceDecoder
from gateway.model.sources import Source

_shared = cache(AutoSyncFacts)  # There are few combinations, so a fleet shares a few records.
_SYNCED = AutoSyncFacts()


def _revisions(holder: wire.RawSyncResult | wire.RawSync) -> list[str]:
    return holder.revisions or [holder.revision or ""]


def read_auto_sync_facts(app: wire.RawApplication, declared: list[Source], sources: SourceDecoder) -> AutoSyncFacts:
    status = app.status or wire.RawStatus()
    sync = status.sync or wire.RawSync()
    state = status.operation_state
    if sync.status == "Synced" and app.operation is None and (state is None or state.phase == "Succeeded"):
        return _SYNCED
    policy = app.spec.sync_policy if app.spec else None
    automation = (policy and policy.automated) or wire.RawAutomated()
    resources = status.resources or ()
    result = state.sync_result if state else None
    # The controller counts an operation that ended without a result as an attempt at whatever is wanted.
    same_sources = state is not None and (result is None or sources.of(result) == declared)
    same_revisions = result is None or _revisions(result) == _revisions(sync)
    return _shared(
        prune=bool(automation.prune),
        allow_empty=bool(automation.allow_empty),
        operation_requested=app.operation is not None,
        has_objects_to_prune=any(raw.requires_pruning for raw in resources),
        only_pruning_is_left=all(raw.status == "Synced" or raw.requires_pruning for raw in resources),
        would_prune_everything=all(raw.requires_pruning for raw in resources),
        attempted_sources=same_sources,
        attempted_revisions=same_revisions,
    )

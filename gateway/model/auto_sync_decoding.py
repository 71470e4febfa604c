"""Reads from an Application the facts that decide whether auto-sync starts."""

from collections.abc import Sequence
from functools import lru_cache

from gateway.model import application_wire as wire
from gateway.model.auto_sync import AutoSyncFacts, sync_option
from gateway.model.source_decoding import SourceDecoder
from gateway.model.sources import Source

_shared = lru_cache(maxsize=1024)(AutoSyncFacts)  # There are few combinations, so a fleet shares a few records.


def _revisions(holder: wire.RawSyncResult | wire.RawSync) -> list[str]:
    return holder.revisions or [holder.revision or ""]


def _skipped_all_pruning(result: wire.RawSyncResult | None, resources: Sequence[wire.RawResource]) -> bool:
    left = {(raw.kind, raw.namespace or "", raw.name) for raw in resources if raw.requires_pruning}
    if not left or result is None:
        return False
    skipped = (raw for raw in result.resources or () if raw.status == "PruneSkipped")
    # A result gives the destination's namespace to an object that has none.
    return left <= {(raw.kind, namespace, raw.name) for raw in skipped for namespace in (raw.namespace, "")}


def read_auto_sync_facts(app: wire.RawApplication, declared: list[Source], sources: SourceDecoder) -> AutoSyncFacts:
    status = app.status or wire.RawStatus()
    sync = status.sync or wire.RawSync()
    state = status.operation_state
    policy = app.spec.sync_policy if app.spec else None
    automation = (policy and policy.automated) or wire.RawAutomated()
    option = sync_option(policy.sync_options, "Prune") if policy and policy.sync_options else None
    request = state.operation if state else None
    had_prune = bool(request and request.sync and request.sync.prune)
    was_automated = bool(request and request.initiated_by and request.initiated_by.automated)
    if sync.status == "Synced" and app.operation is None and (state is None or state.phase == "Succeeded"):
        return _shared(bool(automation.prune), option, had_prune and was_automated, bool(automation.allow_empty))
    resources = status.resources or ()
    result = state.sync_result if state else None
    # The controller counts an operation that ended without a result as an attempt at whatever is wanted.
    same_sources = state is not None and (result is None or sources.of(result) == declared)
    same_revisions = result is None or _revisions(result) == _revisions(sync)
    return _shared(
        prune=bool(automation.prune),
        prune_option=option,
        automated_sync_pruned=had_prune and was_automated,
        pruning_was_refused=had_prune and _skipped_all_pruning(result, resources),
        allow_empty=bool(automation.allow_empty),
        operation_requested=app.operation is not None,
        has_objects_to_prune=any(raw.requires_pruning for raw in resources),
        only_pruning_is_left=all(raw.status == "Synced" or raw.requires_pruning for raw in resources),
        would_prune_everything=all(raw.requires_pruning for raw in resources),
        attempted_sources=same_sources,
        attempted_revisions=same_revisions,
    )

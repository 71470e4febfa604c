"""Decodes what an Application has deployed and attempted: its history and its last operation."""

import sys
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from gateway.formats.semver import is_fixed_revision, is_version
from gateway.formats.times import Timestamp, read_timestamp
from gateway.formats.urls import normalize_repo_url
from gateway.model import application_wire as wire
from gateway.model.application import Deploy, looks_like_commit
from gateway.model.metadata import intern_or_none, read_message
from gateway.model.operation import Operation, PartialApply, applied_images, pack_resources
from gateway.model.source_decoding import SourceDecoder
from gateway.model.sources import PinnedSource, PinnedSources, Source, primary


class _State(NamedTuple):
    """What a sync deploys: the revisions of its sources, and their settings."""

    revisions: tuple[str, ...]
    settings: tuple[Source, ...]


def _shared_time(text: str | None) -> Timestamp | None:
    """Share a time: the last operation has those of its deploy, and one commit deploys many apps in the same second."""
    return intern_or_none(read_timestamp(text))


def _resolved(revision: str | None, source: Source | None, requested: Sequence[str | None] = ()) -> str | None:
    """Return the revision, or None where Argo CD failed early and recorded the branch or range it was asked for."""
    if not revision:
        return None
    if looks_like_commit(revision):
        return sys.intern(revision)
    if source and not source.is_git and (is_version(revision) or is_fixed_revision(revision)):
        is_tag = source.repo_url.startswith("oci://") and not source.chart and ":" not in revision
        return None if is_tag else revision
    return None if revision in ("HEAD", source and source.target_revision, *requested) else revision


def pair_revisions(
    sources: list[Source], recorded: wire.RawSourced | wire.RawSync, requested: Sequence[str | None] = ()
) -> tuple[PinnedSources, str | None]:
    """Pair sources with the revisions recorded for them. Also returns the primary source's revision."""
    revisions = recorded.revisions or [recorded.revision or ""]
    if len(sources) == 1:
        revision = _resolved(revisions[0], sources[0], requested)
        return (PinnedSource(sources[0], revision),), revision
    pinned = tuple(
        PinnedSource(source, _resolved(revision, source, requested))
        for source, revision in zip_longest(sources, revisions[: len(sources)] if recorded.revisions else ())
    )
    first = primary(pinned)
    return pinned, first.revision if first else _resolved(revisions[0], None, requested)


def _revisions(recorded: wire.RawSourced) -> tuple[str, ...]:
    if recorded.revisions:
        return tuple(recorded.revisions)
    return (recorded.revision,) if recorded.revision else ()


def _settings(source: Source) -> Source:
    """Leave out what cannot change the rendering, so that pinning `targetRevision` to an old commit is a rollback."""
    url = normalize_repo_url(source.repo_url)
    return msgspec.structs.replace(
        source, repo_url=url, target_revision=None, tag_prefix=None, name=None, written_url=None
    )


def _state(recorded: wire.RawSourced, sources: SourceDecoder) -> _State:
    return _State(_revisions(recorded), tuple(map(_settings, sources.of(recorded))))


def _rollbacks(history: list[wire.RawDeploy], sources: SourceDecoder) -> list[int | None]:
    """Return, for each entry, the id of the latest earlier deploy that it rolled back to.

    A deploy is a rollback when its state was first deployed earlier than the state that it replaces. So in A, B, A, B
    the third is one, and the fourth is not.
    """
    targets: list[int | None] = [None] * len(history)
    if len({tuple(raw.revisions) if raw.revisions else raw.revision for raw in history}) == len(history):
        return targets  # No revision recurs, which is the usual case.
    first_position: dict[Hashable, int] = {}
    latest_id: dict[Hashable, int] = {}
    replaced_since = 0
    for position, raw in enumerate(history):
        state = _state(raw, sources) if _revisions(raw) else position  # An unknown state equals no other.
        since = first_position.setdefault(state, position)
        if since < replaced_since:
            targets[position] = latest_id[state]
        latest_id[state] = raw.id
        replaced_since = since
    return targets


def read_deploys(history: list[wire.RawDeploy], sources: SourceDecoder) -> tuple[Deploy, ...]:
    """Return the history, newest first."""
    deploys: list[Deploy] = []
    for raw, rollback_of in zip(history, _rollbacks(history, sources), strict=True):
        pinned, revision = pair_revisions(sources.of(raw), raw)
        by = raw.initiated_by
        deploys.append(
            Deploy(
                raw.id,
                revision,
                _shared_time(raw.deploy_started_at),
                _shared_time(raw.deployed_at),
                bool(by and by.automated),
                intern_or_none(by.username) if by else None,
                rollback_of,
                pinned,
            )
        )
    return tuple(reversed(deploys))


def read_operation(
    state: wire.RawOperationState | None, declared: list[Source], sources: SourceDecoder
) -> Operation | None:
    if state is None or not state.phase:
        return None
    asked = state.operation or wire.RawRequest()
    request = asked.sync or wire.RawSyncRequest()
    by = asked.initiated_by or wire.RawInitiator()
    attempted: PinnedSources = ()
    revision = None
    if result := state.sync_result:
        # Once the sync has succeeded, whatever was asked for has been resolved.
        requested = () if state.phase == "Succeeded" else (request.revision, *(request.revisions or ()))
        attempted, revision = pair_revisions(sources.of(result) or declared, result, requested)
    results = (result and result.resources) or ()
    message = read_message(state.message)
    return Operation(
        phase=sys.intern(state.phase),
        message=intern_or_none(message) if state.phase == "Succeeded" else message,
        started_at=_shared_time(state.started_at),
        finished_at=_shared_time(state.finished_at),
        revision=revision,
        sources=attempted,
        dry_run=bool(request.dry_run),
        partial=bool(request.resources),
        self_heal=bool(request.resources and by.automated and request.auto_heal_attempts_count),
        skips_hooks=request.sync_strategy is not None and request.sync_strategy.apply is not None,
        changed_objects=any(raw.status in ("Synced", "Pruned") and not raw.hook_type for raw in results),
        skips_synced="ApplyOutOfSyncOnly=true" in (request.sync_options or ()),
        automated=bool(by.automated),
        initiated_by=intern_or_none(by.username),
        retry_count=state.retry_count or 0,
        packed_resources=pack_resources(result.resources) if result else b"",
        images=applied_images(result.resources) if result and not request.dry_run else (),
    )


def read_partial_apply(
    status: wire.RawStatus, operation: Operation | None, sources: SourceDecoder
) -> PartialApply | None:
    """Describe the last operation if it applied or pruned an object for a state not yet deployed, and then failed."""
    if operation is None or operation.dry_run or not (operation.failed or operation.awaits_retry):
        return None
    result = status.operation_state and status.operation_state.sync_result
    if not result or not operation.changed_objects:
        return None
    if status.history and _state(result, sources) == _state(status.history[-1], sources):
        return None  # It applied the last deploy again, so that is still what runs.
    return PartialApply(operation.revision, operation.message)

"""From an Application's JSON to its record: which source counts, and which revision means what."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

import msgspec

from gateway.formats.times import read_timestamp
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model import application_wire as wire
from gateway.model.application import (
    App,
    Deploy,
    Destination,
    Hydrator,
    ManagedResource,
    Operation,
    PinnedSource,
    PinnedSources,
    Source,
    looks_like_commit,
    primary,
)
from gateway.model.metadata import Condition, intern_or_none, object_id, read_conditions, read_message
from gateway.model.source_decoding import NO_SOURCE, SourceDecoder, read_source

_APPLICATION = msgspec.json.Decoder(wire.RawApplication)
_EXACT_VERSION = re.compile(r"v?\d+(\.\d+){0,2}([-+][\w.+-]+)?|sha256:[0-9a-f]+")


def _resolved(revision: str | None, source: Source | None, requested: Sequence[str | None] = ()) -> str | None:
    """None where Argo CD failed early and recorded the branch or range it was asked for."""
    if not revision:
        return None
    if looks_like_commit(revision):
        return sys.intern(revision)
    if source and not source.is_git and _EXACT_VERSION.fullmatch(revision):
        is_tag = source.repo_url.startswith("oci://") and not source.chart and ":" not in revision
        return None if is_tag else revision
    return None if revision in ("HEAD", source and source.target_revision, *requested) else revision


def _pair_revisions(
    sources: list[Source], recorded: wire.RawSourced | wire.RawSync, requested: Sequence[str | None] = ()
) -> tuple[PinnedSources, str | None]:
    """Pair sources with the revisions recorded for them, and give the primary one's."""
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


def _declared(
    spec: wire.RawSpec, status: wire.RawStatus, sources: SourceDecoder
) -> tuple[list[Source], Hydrator | None]:
    dry = spec.source_hydrator and sources.one(spec.source_hydrator.dry_source)
    if not spec.source_hydrator or not dry:
        return sources.of(spec), None
    target = spec.source_hydrator.sync_source
    url = target.repo_url or dry.fetch_url
    deployed = read_source(wire.RawSource(repo_url=url, path=target.path, target_revision=target.target_branch))
    last = (status.source_hydrator and status.source_hydrator.last_successful_operation) or wire.RawHydration()
    return [deployed], Hydrator(dry, intern_or_none(last.dry_sha), intern_or_none(last.hydrated_sha))


def _origin(source: Source) -> tuple[str, str | None]:
    return normalize_repo_url(source.repo_url), source.chart


def _with_nulls(recorded: list[Source], declared: list[Source]) -> list[Source]:
    """A null deletes a chart's default, and only the spec keeps it."""
    written = {source.as_recorded(): source for source in declared}
    return [written.get(source, source) for source in recorded]


def _with_compared_revisions(declared: list[Source], compared: PinnedSources) -> PinnedSources:
    if declared == [pinned.source for pinned in compared]:
        return compared
    return tuple(
        PinnedSource(source, then.revision if then and _origin(then.source) == _origin(source) else None)
        for source, then in zip_longest(declared, compared[: len(declared)])
    )


@lru_cache(maxsize=256)
def _source_types(reported: tuple[str | None, ...], count: int) -> tuple[str | None, ...]:
    """Returns one type for each of `count` sources. It is cached so that a fleet shares a few tuples."""
    if len(reported) != count:
        return (None,) * count  # The status describes another list of sources.
    return tuple(name or None for name in reported)


def _deploys(history: list[wire.RawDeploy], sources: SourceDecoder) -> tuple[Deploy, ...]:
    deploys: list[Deploy] = []
    latest_with: dict[object, int] = {}
    previous: object = None
    for raw in history:
        pinned, revision = _pair_revisions(sources.of(raw), raw)
        landed = tuple(raw.revisions or ()) or raw.revision
        by = raw.initiated_by
        deploys.append(
            Deploy(
                raw.id,
                revision,
                read_timestamp(raw.deploy_started_at),
                read_timestamp(raw.deployed_at),
                bool(by and by.automated),
                intern_or_none(by.username) if by else None,
                latest_with.get(landed) if landed and landed != previous else None,
                pinned,
            )
        )
        latest_with[landed], previous = raw.id, landed
    return tuple(reversed(deploys))


def _operation(
    state: wire.RawOperationState | None, declared: list[Source], sources: SourceDecoder
) -> Operation | None:
    if state is None or not state.phase:
        return None
    revision = None
    if result := state.sync_result:
        request = (state.operation and state.operation.sync) or wire.RawSyncRequest()
        # Once it has succeeded, whatever was asked for has been resolved.
        requested = () if state.phase == "Succeeded" else (request.revision, *(request.revisions or ()))
        _, revision = _pair_revisions(sources.of(result) or declared, result, requested)
    return Operation(
        sys.intern(state.phase),
        read_message(state.message),
        read_timestamp(state.started_at),
        read_timestamp(state.finished_at),
        revision,
    )


def _applied_in_full(state: wire.RawOperationState | None) -> bool:
    if state is None or state.phase != "Succeeded":
        return False
    request = state.operation and state.operation.sync
    return not (request and (request.dry_run or request.resources))


def _resource(raw: wire.RawResource) -> ManagedResource:
    health = raw.health
    return ManagedResource(
        intern_or_none(raw.group),
        sys.intern(raw.kind),
        intern_or_none(raw.namespace),
        raw.name,
        intern_or_none(raw.status),
        intern_or_none(health.status) if health else None,
        read_message(health.message) if health else None,
    )


def _health_message(
    health: wire.RawHealth,
    resources: tuple[ManagedResource, ...],
    conditions: tuple[Condition, ...],
    operation: Operation | None,
) -> str | None:
    if health.status == "Healthy":
        return None
    unwell = [resource for resource in resources if resource.health != "Healthy"]
    reasons = (
        read_message(health.message),
        *(resource.message for resource in unwell if resource.health == health.status),
        *(resource.message for resource in unwell),
        *(condition.message for condition in conditions if condition.type.endswith("Error")),
        operation.message if operation and operation.failed else None,
    )
    return next(filter(None, reasons), None)


def decode_application(data: bytes | msgspec.Raw, plane: str) -> App:
    raw = _APPLICATION.decode(data)
    meta, spec, status = raw.metadata, raw.spec or wire.RawSpec(), raw.status or wire.RawStatus()
    sync, health = status.sync or wire.RawSync(), status.health or wire.RawHealth()
    namespace = sys.intern(meta.namespace or "")

    sources = SourceDecoder()
    declared, hydrator = _declared(spec, status, sources)
    compared, revision = _pair_revisions(_with_nulls(sources.of(sync.compared_to), declared) or declared, sync)
    current = _with_compared_revisions(declared, compared)
    main = first.source if (first := primary(current)) else NO_SOURCE
    edited = [hydrator.dry_source] if hydrator else declared

    deploys = _deploys(status.history or [], sources)
    operation = _operation(status.operation_state, declared, sources)
    applied = deploys[0].revision if deploys else None
    if not deploys and operation and _applied_in_full(status.operation_state):
        applied = operation.revision

    automation = spec.sync_policy.automated if spec.sync_policy else None
    automated = automation is not None and automation.enabled is not False
    target = spec.destination or wire.RawDestination()
    owner = meta.controller
    app_set = owner if owner and owner.kind == "ApplicationSet" else None
    conditions = read_conditions(status.conditions)
    resources = tuple(map(_resource, status.resources or ()))
    return App(
        id=object_id("GitOpsApp", plane, namespace, meta.name),
        sort_key=f"{plane}\0{namespace}\0{meta.name}",
        uid=meta.uid,
        plane=plane,
        namespace=namespace,
        name=meta.name,
        labels=meta.labels or {},
        app_set_name=intern_or_none(app_set.name) if app_set else None,
        app_set_uid=intern_or_none(app_set.uid) if app_set else None,
        project=intern_or_none(spec.project),
        destination=Destination(
            intern_or_none(without_credentials(target.server or "")),
            intern_or_none(target.name),
            intern_or_none(target.namespace),
        ),
        automated=automated,
        self_heal=automated and bool(automation and automation.self_heal),
        sources=current,
        compared=compared,
        source_types=_source_types(tuple(status.source_types or (status.source_type,)), len(compared)),
        hydrator=hydrator,
        repo_url=main.repo_url or None,
        path=main.path,
        target_revision=main.target_revision,
        values_file=next((source.value_files[0] for source in edited if source.value_files), None),
        revision=revision,
        applied_revision=applied,
        sync=intern_or_none(sync.status),
        health=intern_or_none(health.status),
        health_changed_at=read_timestamp(health.last_transition_time),
        message=_health_message(health, resources, conditions, operation),
        reconciled_at=read_timestamp(status.reconciled_at),
        deploys=deploys,
        operation=operation,
        conditions=conditions,
        managed_resources=resources,
        images=tuple((status.summary and status.summary.images) or ()),
    )

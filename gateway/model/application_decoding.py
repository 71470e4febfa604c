"""Decodes an Application's JSON into its record."""

import sys
from functools import lru_cache
from itertools import zip_longest

import msgspec

from gateway.formats.times import read_timestamp
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model import application_wire as wire
from gateway.model.application import NOTHING_APPLIED, App, Destination, Hydrator, comparison_error, deletion_error
from gateway.model.applied import applied_state
from gateway.model.auto_sync_decoding import read_auto_sync_facts
from gateway.model.deletion import read_deletion_rules
from gateway.model.history_decoding import pair_revisions, read_deploys, read_operation, read_partial_apply
from gateway.model.metadata import Condition, intern_or_none, object_id, read_conditions, read_message
from gateway.model.notes import pack_notes
from gateway.model.operation import Operation
from gateway.model.resources import ResourceState, read_resources
from gateway.model.source_decoding import NO_SOURCE, SourceDecoder, read_source
from gateway.model.sources import PinnedSource, PinnedSources, Source, primary

_APPLICATION = msgspec.json.Decoder(wire.RawApplication)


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
    """Swap each recorded source for its twin in the spec, which alone keeps the nulls that delete chart defaults."""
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
    """Return one type for each of `count` sources. It is cached so that a fleet shares a few tuples."""
    if len(reported) != count:
        return (None,) * count  # The status describes another list of sources.
    return tuple(name or None for name in reported)


@lru_cache(maxsize=4096)
def _destination(server: str, name: str | None, namespace: str | None) -> Destination:
    """Return one shared record for all apps with the same destination, to save memory."""
    return Destination(intern_or_none(server), intern_or_none(name), intern_or_none(namespace))


@lru_cache(maxsize=1024)
def _shared_labels(labels: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Return one shared map for all apps with the same labels, to save memory."""
    return {sys.intern(key): sys.intern(value) for key, value in labels}


def _read_destination(raw: wire.RawDestination) -> Destination:
    return _destination(without_credentials(raw.server or ""), raw.name, raw.namespace)


def _compared_destination(raw: wire.RawDestination | None, declared: Destination) -> Destination:
    """Return the destination in the status. Some releases add the server that they inferred from a cluster's name."""
    if raw is None or not (raw.server or raw.name):
        return declared
    if raw.name and not declared.server:
        return _destination("", raw.name, raw.namespace)
    return _read_destination(raw)


def _message(
    health: wire.RawHealth,
    resources: tuple[ResourceState, ...],
    conditions: tuple[Condition, ...],
    operation: Operation | None,
) -> str | None:
    """Say what is wrong with the app, from the first place that has a message."""
    if health.status == "Healthy":
        # Health describes the live objects, so an app that cannot be compared or deleted may still read Healthy.
        error = comparison_error(conditions) or deletion_error(conditions)
        return error.message if error else None
    unhealthy = [resource for resource in resources if resource.health != "Healthy"]
    reasons = (
        read_message(health.message),
        *(resource.message for resource in unhealthy if resource.health == health.status),
        *(resource.message for resource in unhealthy),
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
    compared, revision = pair_revisions(_with_nulls(sources.of(sync.compared_to), declared) or declared, sync)
    current = _with_compared_revisions(declared, compared)
    main = first.source if (first := primary(current)) else NO_SOURCE
    edited = [hydrator.dry_source] if hydrator else declared

    deploys = read_deploys(status.history or [], sources)
    operation = read_operation(status.operation_state, declared, sources)

    automation = spec.sync_policy.automated if spec.sync_policy else None
    automated = automation is not None and automation.enabled is not False
    destination = _read_destination(spec.destination or wire.RawDestination())
    compared_to = sync.compared_to.destination if sync.compared_to else None
    owner = meta.controller
    app_set = owner if owner and owner.kind == "ApplicationSet" else None
    conditions = read_conditions(status.conditions)
    resources = read_resources(status.resources or [])
    app = App(
        id=object_id("GitOpsApp", plane, namespace, meta.name),
        sort_key=f"{plane}\0{namespace}\0{meta.name}",
        uid=meta.uid,
        plane=plane,
        namespace=namespace,
        name=sys.intern(meta.name),  # An ApplicationSet's row for the app has it too.
        labels=_shared_labels(tuple(meta.labels.items()) if meta.labels else ()),
        packed_notes=pack_notes(raw),
        app_set_name=intern_or_none(app_set.name) if app_set else None,
        app_set_uid=intern_or_none(app_set.uid) if app_set else None,
        project=intern_or_none(spec.project),
        destination=destination,
        compared_destination=_compared_destination(compared_to, destination),
        automated=automated,
        self_heal=automated and bool(automation and automation.self_heal),
        auto_sync=read_auto_sync_facts(raw, declared, sources),
        sources=current,
        compared=compared,
        source_types=_source_types(tuple(status.source_types or (status.source_type,)), len(compared)),
        hydrator=hydrator,
        repo_url=main.repo_url or None,
        path=main.path,
        target_revision=main.target_revision,
        values_file=next((source.value_files[0] for source in edited if source.value_files), None),
        revision=revision,
        applied=NOTHING_APPLIED,
        sync=intern_or_none(sync.status),
        health=intern_or_none(health.status),
        health_changed_at=read_timestamp(health.last_transition_time),
        message=_message(health, resources.states, conditions, operation),
        reconciled_at=read_timestamp(status.reconciled_at),
        deploys=deploys,
        operation=operation,
        partial_apply=read_partial_apply(status, operation, sources),
        deletion_requested_at=read_timestamp(meta.deletion_timestamp),
        conditions=conditions,
        resource_table=resources,
        images=tuple((status.summary and status.summary.images) or ()),
        generate_paths=_generate_paths(meta.annotations) if meta.annotations else None,
        ignores_differences=bool(spec.ignore_differences),
        deletion_rules=read_deletion_rules(raw),
    )
    return msgspec.structs.replace(app, applied=applied_state(app))


def _generate_paths(annotations: dict[str, str]) -> str | None:
    """Read the manifest-generate-paths annotation, whose prefix depends on Argo CD's API group."""
    for key in annotations:
        if key.endswith("/manifest-generate-paths"):
            return sys.intern(annotations[key])
    return None

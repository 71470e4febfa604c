"""Stores what is applied for an app, and makes from that the earlier record that `model/following.py` needs.

Masked values are never stored. So a state also names the history entry or the operation that has the same settings, and
gets its values back from there for as long as the Application shows it.
"""

from collections.abc import Callable

from msgspec.structs import replace

from gateway.formats.times import seconds_between
from gateway.ledger.redaction import RedactedSource
from gateway.ledger.stored import LastKnownState, StoredApplied, StoredPart, StoredSource, StoredState, number_digest
from gateway.model.application import App, Applied, Deploy, Destination, Part
from gateway.model.applied import SETTLING_SECONDS
from gateway.model.nulls import nulls_in, with_nulls
from gateway.model.operation import Operation, PartialApply
from gateway.model.sources import PinnedSource, PinnedSources, Source


class RememberedApp:
    """What the ledger last knew of an app, read with the help of a record of the same app."""

    def __init__(self, last_known: LastKnownState, stored: StoredApplied, app: App) -> None:
        self._stored, self._app = stored, app
        self.masked: set[PinnedSources] = set()  # the states of `record` that still hold masks
        self.record = replace(
            app,
            sources=self._spec_sources(),
            applied=self._applied(),
            deploys=self._deploys(),
            operation=self._operation(),
            partial_apply=PartialApply(*last_known.partial_apply) if last_known.partial_apply else None,
            sync=last_known.sync,
            reconciled_at=stored.early_comparison[1] if stored.early_comparison else None,
        )

    def is_current(self, app: App) -> bool:
        """Tell whether a record knows nothing that is not stored. That spares most observations the masking."""
        record = self.record
        is_same = (app.applied, app.deploys, app.operation) == (record.applied, record.deploys, record.operation)
        is_same = is_same and nulls_in(app.sources) == self._stored.spec_nulls
        return is_same and _early_comparison(app) == self._stored.early_comparison

    def _spec_sources(self) -> PinnedSources:
        """Return the record's sources, with the nulls that the spec had then."""
        sources, nulls = self._app.sources, self._stored.spec_nulls
        if nulls_in(sources) == nulls:
            return sources
        return with_nulls(tuple(PinnedSource(each.source.as_recorded(), each.revision) for each in sources), nulls)

    def _applied(self) -> Applied:
        stored = self._stored
        return Applied(
            sources=self._state(stored.sources),
            revision=stored.revision,
            started_at=stored.started_at,
            finished_at=stored.finished_at,
            is_in_history=stored.is_in_history,
            destination=Destination(*stored.destination) if stored.destination else None,
            nulls=stored.nulls,
            previous=self._state(stored.previous),
            hooks=self._state(stored.hooks),
            some_hooks=self._part(stored.some_hooks) if stored.some_hooks else None,
            parts=tuple(map(self._part, stored.parts)),
            drifted=frozenset(stored.drifted),
            out_of_sync=self._part(stored.out_of_sync) if stored.out_of_sync else None,
            matched=self._state(stored.matched),
        )

    def _deploys(self) -> tuple[Deploy, ...]:
        """Return the entries of the history that were there already."""
        marks = list(map(_deploy_mark, self._app.deploys))
        if self._stored.newest_deploy not in marks:
            return ()
        return tuple(map(self._deploy, self._app.deploys[marks.index(self._stored.newest_deploy) :]))

    def _deploy(self, deploy: Deploy) -> Deploy:
        stored, number = self._stored, deploy.deploy_id
        if number in stored.replaced:
            deploy = replace(deploy, replaced=self._state(stored.replaced[number]))
        if number in stored.destinations:
            deploy = replace(deploy, destination=stored.destinations[number])
        if number in stored.deploy_nulls:
            deploy = replace(deploy, nulls=stored.deploy_nulls[number])
        return deploy

    def _operation(self) -> Operation | None:
        """Return the record's own operation if it has not moved on. Of another, only the end may be known."""
        stored = self._stored
        if _operation_digest(self._app.operation) == stored.operation:
            return self._app.operation
        finished_at = stored.early_comparison[0] if stored.early_comparison else None
        return Operation(phase="Succeeded", message=None, started_at=None, finished_at=finished_at, revision=None)

    def _part(self, part: StoredPart) -> Part:
        return Part(self._state(part.state), frozenset(part.objects))

    def _state(self, state: StoredState | None) -> PinnedSources:
        if state is None:
            return ()
        if like := self._like(state):
            return tuple(map(PinnedSource, _settings(like), state.revisions))
        sources = map(self._source, self._stored.settings[state.settings])
        restored = tuple(map(PinnedSource, sources, state.revisions))
        if state.is_masked:
            self.masked.add(restored)
        return restored

    def _like(self, state: StoredState) -> PinnedSources:
        """Return the sources in the Application that are known to have the state's settings."""
        for deploy in self._app.deploys:
            if _deploy_mark(deploy) == state.like_deploy:
                return deploy.sources
        operation = self._app.operation
        if operation and state.like_operation and _operation_mark(operation) == state.like_operation:
            return operation.sources
        return ()

    def _source(self, stored: StoredSource) -> Source:
        """Prefer the record's own source, which also has what is never stored, such as the credentials in its URL."""
        source = stored.restore()
        operation = self._app.operation
        for pinned in (*(operation.sources if operation else ()), *self._app.compared):
            if replace(pinned.source, written_url=None, tag_prefix=None, unknown_fields=()) == source:
                return pinned.source
        return source


def store_applied(app: App, redact: Callable[[Source], RedactedSource], masked: set[PinnedSources]) -> StoredApplied:
    """Return the stored form of what a record knows. `masked` has those of its states that hold masks already."""
    applied, destination = app.applied, app.applied.destination
    settings: list[list[StoredSource]] = []

    def state(sources: PinnedSources) -> StoredState | None:
        if not sources:
            return None
        own = _settings(sources)
        redacted = list(map(redact, own))
        stored = [each.stored for each in redacted]
        if stored not in settings:
            settings.append(stored)
        like_deploy = next((deploy for deploy in app.deploys if _settings(deploy.sources) == own), None)
        like_operation = None
        if not like_deploy and app.operation and _settings(app.operation.sources) == own:
            like_operation = _operation_mark(app.operation)
        return StoredState(
            revisions=[pinned.revision for pinned in sources],
            settings=settings.index(stored),
            is_masked=sources in masked or any(each.hidden for each in redacted),
            like_deploy=_deploy_mark(like_deploy) if like_deploy else None,
            like_operation=like_operation,
        )

    def part(each: Part) -> StoredPart:
        return StoredPart(state(each.sources), sorted(each.objects))

    with_known_nulls = app.deploys if app.uses_nulls else ()
    return StoredApplied(
        sources=state(applied.sources),
        revision=applied.revision,
        started_at=applied.started_at,
        finished_at=applied.finished_at,
        is_in_history=applied.is_in_history,
        destination=(destination.server, destination.name, destination.namespace) if destination else None,
        previous=state(applied.previous),
        hooks=state(applied.hooks),
        some_hooks=part(applied.some_hooks) if applied.some_hooks else None,
        parts=list(map(part, applied.parts)),
        drifted=sorted(applied.drifted),
        out_of_sync=part(applied.out_of_sync) if applied.out_of_sync else None,
        matched=state(applied.matched),
        replaced={deploy.deploy_id: state(deploy.replaced) for deploy in app.deploys if deploy.replaced},
        settings=settings,
        newest_deploy=_deploy_mark(app.deploys[0]) if app.deploys else None,
        operation=_operation_digest(app.operation),
        early_comparison=_early_comparison(app),
        nulls=applied.nulls,
        spec_nulls=nulls_in(app.sources),
        deploy_nulls={each.deploy_id: each.nulls for each in with_known_nulls if each.nulls is not None},
        destinations={deploy.deploy_id: deploy.destination for deploy in app.deploys if deploy.destination},
    )


def have_same_sources(one: StoredApplied, other: StoredApplied) -> bool:
    """Tell whether the two have applied the same revisions and settings, apart from any masked value."""
    if one.sources is None or other.sources is None:
        return False
    has_same_settings = one.settings[one.sources.settings] == other.settings[other.sources.settings]
    return has_same_settings and one.sources.revisions == other.sources.revisions


def _settings(sources: PinnedSources) -> list[Source]:
    return [pinned.source for pinned in sources]


def _deploy_mark(deploy: Deploy) -> tuple[int, str | None]:
    return deploy.deploy_id, deploy.deployed_at


def _operation_mark(operation: Operation) -> int:
    """Return a number that an operation keeps while it runs. Times are whole seconds, so two may share a start."""
    revisions = [pinned.revision for pinned in operation.sources]
    return number_digest((operation.started_at, operation.dry_run, operation.partial, revisions))


def _operation_digest(operation: Operation | None) -> int | None:
    """Return a number that changes whenever the operation has applied more, or has ended."""
    if operation is None:
        return None
    progress = (operation.phase, operation.finished_at, operation.changed_objects)
    return number_digest((_operation_mark(operation), *progress))


def _early_comparison(app: App) -> tuple[str, str] | None:
    """Return the times only while they matter. Otherwise every comparison by Argo CD would cost a write."""
    finished_at = app.operation.finished_at if app.operation else None
    if not (app.applied.matched and finished_at and app.reconciled_at):
        return None
    is_early = 0 <= seconds_between(finished_at, app.reconciled_at) < SETTLING_SECONDS
    return (finished_at, app.reconciled_at) if is_early else None

"""Compares an observation of an app with its last known state, and says what happened. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec

from gateway.formats.urls import normalize_repo_url
from gateway.ledger.applied import RememberedApp, have_same_sources, store_applied
from gateway.ledger.marks import finished_mark, history_entry, newest_entry, operation_mark, seconds_or_none
from gateway.ledger.observations import Arrival, Observation
from gateway.ledger.older_masks import with_masks_filled
from gateway.ledger.recall import amended_from_older_format
from gateway.ledger.records import RELEASE_ID, STATE, EventKind
from gateway.ledger.redaction import HiddenValues, RedactedSource, Redactor
from gateway.ledger.stored import (
    Detail,
    LastDeploy,
    LastKnownState,
    StoredApplied,
    StoredAttempt,
    StoredChange,
    StoredOperation,
    StoredResource,
    StoredSource,
    number_digest,
)
from gateway.model.application import App, Deploy
from gateway.model.following import following
from gateway.model.operation import Operation
from gateway.model.sources import PinnedSources, Source
from gateway.values.diff import ValueChange, changed_leaves, with_writers
from gateway.values.masking import MASK
from gateway.values.paths import format_path

_FINISHED_PHASES = ("Succeeded", "Failed", "Error")
CLOCK_SKEW_SECONDS = 300  # A time in an object that is further ahead than this is not believed.


class NewEvent(NamedTuple):
    seq: int
    kind: int
    at: int
    distinction: object  # tells it apart from the app's other events of its kind, and is the same on every replica
    health: str | None
    sync: str | None
    deploy_seq: int | None
    detail: Detail | None


class NewDeploy(NamedTuple):
    seq: int
    at: int
    deploy: Deploy
    sources: int  # the digest of their blob
    secrets: int
    state: int
    state_since: int
    previous_seq: int | None


class EarlierState(NamedTuple):
    """The deploys of an app that had one state: the same revisions and settings."""

    first_seq: int
    last_deploy_id: int  # RELEASE_ID if only releases had it


class Earlier(Protocol):
    """What is already recorded of the app."""

    def states(self, *, has_stored_rows: bool) -> dict[int, EarlierState]: ...

    def has_deploy(self, deploy: Deploy) -> bool: ...

    def has_operation(self, started: int) -> bool: ...


@dataclass
class Outcome:
    """The rows to write for one observation."""

    last_known: LastKnownState
    events: list[NewEvent] = field(default_factory=list)
    deploys: list[NewDeploy] = field(default_factory=list)
    blobs: dict[int, object] = field(default_factory=dict)  # by digest
    finished_deploy: tuple[int, Detail] | None = None  # the seq of a deploy whose operation has now ended
    missing: list[tuple[int, int]] = field(default_factory=list)  # the first and last second of unseen deploys
    deleted_at: int | None = None
    lacks_syncs: bool = False  # some were left out after one that was dated ahead


class Transition:
    """Works out one Outcome. `at` is the best known time of the change, for an event that has none of its own."""

    def __init__(
        self,
        observation: Observation,
        before: LastKnownState | None,
        at: int,
        redactor: Redactor,
        seqs: Iterator[int],
        earlier: Earlier,
    ) -> None:
        self._observation, self._app = observation, observation.app
        self._is_new = before is None
        self._last_known = msgspec.structs.replace(before) if before else LastKnownState()
        self._at = max(at, self._last_known.at)
        self._redactor, self._seqs, self._earlier = redactor, seqs, earlier
        self._outcome = Outcome(self._last_known)
        self._redacted: dict[Source, RedactedSource] = {}
        self._states: dict[int, EarlierState] | None = None
        self._is_listed = observation.arrival is Arrival.LISTED

    def run(self, *, identity_changed: bool) -> Outcome:
        app, last_known = self._app, self._last_known
        earlier_health, earlier_sync = last_known.health, last_known.sync
        known, stored = self._followed()
        if self._is_listed:
            # Events that are recovered from Argo CD's history have no known health or sync status.
            last_known.health = last_known.sync = None
        if self._is_new:
            self._note_creation()
        self._outcome.lacks_syncs = self._follows_ignored_syncs()
        self._note_history()
        self._note_operation()
        self._note_applied(known, stored)
        self._note_partial_apply(known)
        has_deployed = bool(self._outcome.deploys)
        if self._is_new or self._is_listed:
            last_known.health, last_known.sync = app.health, app.sync
        else:
            last_known.health, last_known.sync = earlier_health, earlier_sync
        if not self._is_new:
            self._note_status(earlier_health, earlier_sync)
        self._note_spec()
        if self._observation.deleted:
            self._outcome.deleted_at = self._add(EventKind.DELETED.value, self._in_order(self._at), None).at
        elif self._outcome.events or identity_changed or has_deployed or self._is_new:
            self._note_state()
        return self._outcome

    def _add(self, kind: int, at: int, distinction: object, detail: Detail | None = None, seq: int = 0) -> NewEvent:
        last_known = self._last_known
        deploy_seq = last_known.running.seq if last_known.running else None
        event = NewEvent(
            seq or next(self._seqs), kind, at, distinction, last_known.health, last_known.sync, deploy_seq, detail
        )
        self._outcome.events.append(event)
        last_known.at = max(last_known.at, at)
        return event

    def _believed(self, seconds: int | None) -> int:
        """Return a time from the Application or, if it is missing or implausible, the time of this change."""
        if seconds is None or not 0 < seconds <= self._observation.seen_at + CLOCK_SKEW_SECONDS:
            return self._at
        return seconds

    def _in_order(self, at: int) -> int:
        """Keep a change of state from being dated before the one that it follows."""
        return max(at, self._last_known.at)

    def _note_state(self) -> None:
        """Add a row for the app's present state, unless its newest row already tells that."""
        last_known = self._last_known
        last = self._outcome.events[-1] if self._outcome.events else None
        if not last or last.at < last_known.at or (last.health, last.sync) != (last_known.health, last_known.sync):
            self._add(STATE, self._in_order(self._at), None)

    def _note_creation(self) -> None:
        if not self._is_listed:
            self._last_known.health, self._last_known.sync = self._app.health, self._app.sync
        if self._observation.created_at or not self._is_listed:
            self._add(EventKind.CREATED.value, self._believed(self._observation.created_at), None)

    # Deploys

    def _note_history(self) -> None:
        last_known, history = self._last_known, self._app.deploys[::-1]
        if not history:
            last_known.history_since = None
            return
        entries = [history_entry(deploy) for deploy in history]
        first_new = self._first_new_entry(history, entries)
        known_until = last_known.at
        kept = {deploy.deploy_id for deploy in history[:first_new]}
        last_known.secrets = {id: number for id, number in last_known.secrets.items() if id in kept}
        last_known.rollbacks = {id: target for id, target in last_known.rollbacks.items() if id in kept}
        for position in range(first_new, len(history)):
            deploy = history[position]
            expected_id = last_known.entry[1] + 1 if last_known.entry else 0
            # In an unbroken watch no entry can have been missed, even if the ids start again.
            is_unbroken = not (self._is_listed or self._is_new)
            skips_ids = self._skips_ids(entries[position])
            self._outcome.lacks_syncs |= skips_ids
            follows = deploy.deploy_id == expected_id or (is_unbroken and not skips_ids)
            if not follows:
                self._note_missing_deploys(deploy, known_until)
            self._add_deploy(deploy, history[:position], follows=follows)
            last_known.entry, known_until = entries[position], last_known.at
        last_known.history_since = min(entries)[0]

    def _first_new_entry(self, history: tuple[Deploy, ...], entries: list[tuple[int, int]]) -> int:
        """Return how many of the entries, oldest first, are already recorded."""
        last = self._last_known.entry
        if last is None:
            return 0
        if last in entries:
            return entries.index(last) + 1
        # The history was trimmed, cleared or restored. An earlier time proves nothing, since a clock may be wrong.
        for position in reversed(range(len(entries))):
            if entries[position] <= last and self._earlier.has_deploy(history[position]):
                return position + 1
        return 0

    def _skips_ids(self, entry: tuple[int, int]) -> bool:
        """Tell whether the ids jump after a deploy that is dated later. Format 0001 left out the ones after it."""
        last = self._last_known.entry
        return last is not None and entry[0] <= last[0] and entry[1] > last[1] + 1

    def _note_missing_deploys(self, before: Deploy, known_until: int) -> None:
        last, until = self._last_known.entry, self._time_of(before)
        since = min(last[0], known_until) if last else self._observation.created_at or 0
        self._outcome.missing.append((min(since, until), until))

    def _time_of(self, deploy: Deploy) -> int:
        return self._believed(seconds_or_none(deploy.deployed_at or deploy.started_at))

    def _add_deploy(self, deploy: Deploy, earlier: tuple[Deploy, ...], *, follows: bool) -> None:
        last_known, seq = self._last_known, next(self._seqs)
        new = self._add_deploy_row(seq, deploy, earlier, follows=follows)
        last_known.deploy, last_known.release = _last_deploy(new), None
        if new.secrets:
            last_known.secrets = last_known.secrets | {deploy.deploy_id: new.secrets}
        if (target := new.deploy.rollback_of) is not None and target != RELEASE_ID:
            last_known.rollbacks = last_known.rollbacks | {deploy.deploy_id: target}
        self._add(EventKind.DEPLOYED.value, new.at, (deploy.deploy_id, deploy.deployed_at), seq=seq)

    def _add_deploy_row(self, seq: int, deploy: Deploy, earlier: tuple[Deploy, ...], *, follows: bool) -> NewDeploy:
        running, at = self._last_known.running, self._time_of(deploy)
        sources = [self._redact(pinned.source).stored for pinned in deploy.sources]
        secrets = self._secrets_number(deploy.sources, earlier, seq)
        revisions = [pinned.revision for pinned in deploy.sources] or [deploy.revision]
        state = deploy_state(revisions, sources, secrets, seq)

        if self._states is None:
            self._states = self._earlier.states(has_stored_rows=running is not None)
        same = self._states.get(state)
        state_since = same.first_seq if same else seq
        is_rollback = running is not None and state_since < running.state_since
        rollback_of = same.last_deploy_id if same and is_rollback else None
        if not same or deploy.deploy_id != RELEASE_ID:
            self._states[state] = EarlierState(state_since, deploy.deploy_id)

        previous_seq = running.seq if running and follows else None
        recorded = msgspec.structs.replace(deploy, rollback_of=rollback_of)
        written = self._blob([source.as_written() for source in sources])
        new = NewDeploy(seq, at, recorded, written, secrets, state, state_since, previous_seq)
        self._outcome.deploys.append(new)
        return new

    def _secrets_number(self, sources: PinnedSources, earlier: tuple[Deploy, ...], seq: int) -> int:
        """Give the sources' masked values the number of a listed deploy that has the same ones, or a new one."""
        hidden = self._hidden(sources)
        if not any(hidden):
            return 0
        for other in reversed(earlier):
            if other.deploy_id in self._last_known.secrets and self._hidden(other.sources) == hidden:
                return self._last_known.secrets[other.deploy_id]
        return seq

    def _redact(self, source: Source) -> RedactedSource:
        if source not in self._redacted:
            self._redacted[source] = self._redactor.source(source)
        return self._redacted[source]

    def _hidden(self, sources: PinnedSources) -> list[HiddenValues]:
        return [self._redact(pinned.source).hidden for pinned in sources]

    def _blob(self, content: object) -> int:
        key = number_digest(content)
        self._outcome.blobs[key] = content
        return key

    # Operations

    def _follows_ignored_syncs(self) -> bool:
        """Tell whether format 0001 was ignoring the app's syncs, since they started before one that was dated ahead."""
        last_known, operation = self._last_known, self._app.operation
        if not last_known.has_older_masks or operation is None:
            return False
        started = seconds_or_none(operation.started_at) or 0
        return started < last_known.finished_start and not self._earlier.has_operation(started)

    def _note_operation(self) -> None:
        """Record an operation once, when it has ended. Retries keep it Running, so they are not seen here."""
        last_known, operation = self._last_known, self._app.operation
        last_known.operation = operation_mark(operation)
        if operation is None:
            return
        if operation.phase not in _FINISHED_PHASES:
            last_known.finished = None
            return
        started = seconds_or_none(operation.started_at) or 0
        mark = finished_mark(operation)
        if mark == last_known.finished:
            return
        if started < last_known.finished_start and self._earlier.has_operation(started):
            return  # The app was restored to an earlier state. If it was not, one of the two clocks was wrong.
        last_known.finished_count = last_known.finished_count + 1 if started == last_known.finished_start else 1
        last_known.finished = mark
        last_known.finished_start = started

        if operation.applied_in_full:
            if not self._app.deploys:
                self._add_deploy_without_history(operation)
            if last_known.deploy and last_known.deploy.started_at == seconds_or_none(operation.started_at):
                self._outcome.finished_deploy = (last_known.deploy.seq, Detail(self._stored_operation(operation)))
            return
        kind = EventKind.SYNC_FAILED if operation.failed and not operation.dry_run else EventKind.SYNC_WITHOUT_DEPLOY
        at = self._believed(seconds_or_none(operation.finished_at))
        seq = next(self._seqs)
        stored = msgspec.structs.replace(self._stored_operation(operation), attempt=self._attempt(operation, seq))
        self._add(kind.value, at, (started, last_known.finished_count), Detail(stored), seq)

    def _attempt(self, operation: Operation, seq: int) -> StoredAttempt | None:
        running = self._last_known.running
        if operation.dry_run or not operation.revision or running is None:
            return None
        return StoredAttempt(
            revisions=[pinned.revision for pinned in operation.sources],
            sources=self._blob([self._redact(pinned.source).stored for pinned in operation.sources]),
            secrets=self._secrets_number(operation.sources, self._app.deploys[::-1], seq),
            previous_seq=running.seq,
        )

    def _add_deploy_without_history(self, operation: Operation) -> None:
        """With `revisionHistoryLimit: 0` Argo CD writes no entry, so the ledger numbers the deploy itself."""
        last = self._last_known.deploy
        deploy = _deploy_of(operation, last.deploy_id + 1 if last else 0)
        if self._is_listed:
            self._note_missing_deploys(deploy, self._last_known.at)
        self._add_deploy(deploy, (), follows=not self._is_listed)

    def _stored_operation(self, operation: Operation) -> StoredOperation:
        resources, text = operation.resources, self._redactor.text
        stored = [
            StoredResource(
                each.group, each.kind, each.namespace, each.name, each.hook_type, each.failed, text(each.message)
            )
            for each in resources
        ]
        return StoredOperation(
            phase=operation.phase,
            message=text(operation.message),
            started_at=seconds_or_none(operation.started_at),
            finished_at=seconds_or_none(operation.finished_at),
            revision=operation.revision,
            dry_run=operation.dry_run,
            partial=operation.partial,
            automated=operation.automated,
            initiated_by=operation.initiated_by,
            retry_count=operation.retry_count,
            resources=self._blob(stored) if stored else None,
            images={position: list(each.images) for position, each in enumerate(resources) if each.images},
        )

    # What is applied

    def _followed(self) -> tuple[App, StoredApplied]:
        """Return the record with what the earlier observations told, and the stored form of what is applied."""
        app, last_known = self._app, self._last_known
        if last_known.applied is None:
            is_same_deploy = not app.deploys or newest_entry(app.deploys) == last_known.entry
            known = amended_from_older_format(app, last_known) if is_same_deploy else app
            return known, store_applied(known, self._redact, set())
        remembered = RememberedApp(last_known, last_known.applied, app)
        known = following(remembered.record, app)
        if remembered.is_current(known):
            return known, last_known.applied
        return known, store_applied(known, self._redact, remembered.masked)

    def _note_applied(self, known: App, stored: StoredApplied) -> None:
        last_known, operation, applied = self._last_known, known.operation, known.applied
        before, last_known.applied = last_known.applied, stored
        if operation is None or not operation.partial or applied.is_in_history:
            return
        if (applied.started_at, applied.sources) != (operation.started_at, operation.sources):
            return
        if before and before.sources and not self._outcome.deploys:
            is_new = not have_same_sources(before, stored)
        else:
            # If nothing is known to have run before, the sync may only have repaired drift.
            running = last_known.running
            is_new = running is not None and (bool(applied.previous) or running.revision != applied.revision)
        if is_new:
            self._add_release(operation)

    def _add_release(self, operation: Operation) -> None:
        """Store a release under its sync's event or, if it turns out to be whole only later, a row of state."""
        release, events = _deploy_of(operation, RELEASE_ID), self._outcome.events
        if not events or events[-1].kind != EventKind.SYNC_WITHOUT_DEPLOY.value:
            self._add(STATE, self._in_order(self._time_of(release)), None)
        seq = events[-1].seq
        events[-1] = events[-1]._replace(deploy_seq=seq)
        new = self._add_deploy_row(seq, release, self._app.deploys[::-1], follows=True)
        self._last_known.release = _last_deploy(new)

    def _note_partial_apply(self, known: App) -> None:
        partial = known.partial_apply
        self._last_known.partial_apply = (partial.revision, self._redactor.text(partial.message)) if partial else None

    # State

    def _note_status(self, health: str | None, sync: str | None) -> None:
        app, last_known = self._app, self._last_known
        if app.health != health:
            last_known.health = app.health
            changed_at = seconds_or_none(app.health_changed_at)
            at = self._believed(changed_at) if changed_at and changed_at >= last_known.at - 1 else self._at
            self._add_change(EventKind.HEALTH_CHANGED, at, Detail(changes=[StoredChange("health", health, app.health)]))
        if app.sync != sync:
            last_known.sync = app.sync
            detail = Detail(changes=[StoredChange("sync", sync, app.sync)])
            self._add_change(EventKind.SYNC_STATUS_CHANGED, self._at, detail)

    def _add_change(self, kind: EventKind, at: int, detail: Detail) -> None:
        self._add(kind.value, self._in_order(at), self._observation.version or self._observation.seen_at, detail)

    def _note_spec(self) -> None:
        last_known, written = self._last_known, self._observation.spec
        before, earlier_project = last_known.spec, last_known.project
        last_known.project = self._app.effective_project
        if written is None:
            return
        last_known.spec = self._redactor.spec(written)
        if last_known.has_older_masks:
            before = with_masks_filled(before, last_known.spec)
            last_known.has_older_masks = False
        already_noted = last_known.uncompared_secrets
        last_known.uncompared_secrets = self._uncompared_secrets()
        if before is None:
            return
        changes = []
        if before != last_known.spec:
            old, new = {"spec": before}, {"spec": last_known.spec}
            changes = changed_leaves(old, new, old, new)
        listed = {*already_noted, *(change.path for change in changes)}
        changes += [ValueChange(path, MASK, MASK) for path in last_known.uncompared_secrets if path not in listed]
        if changes:
            moved_from = earlier_project if earlier_project != last_known.project else None
            changes = with_writers(changes, self._observation.managed_fields(), {"spec": written})
            stored = [StoredChange(each.path, each.before, each.after, each.changed_by) for each in changes]
            self._add_change(EventKind.SPEC_CHANGED, self._at, Detail(changes=stored, earlier_project=moved_from))

    def _uncompared_secrets(self) -> list[str]:
        """Find the masked values that were just edited: the status still has the sources as they were before."""
        app, paths = self._app, set()
        has_several = bool((self._observation.spec or {}).get("sources"))
        for position, (now, then) in enumerate(zip(app.sources, app.compared, strict=False)):
            if now.source == then.source or app.hydrator:
                continue
            new, old = self._redact(now.source).hidden, self._redact(then.source).hidden
            place = ("spec", "sources", position) if has_several else ("spec", "source")
            for path in new.keys() & old.keys():
                if new[path] != old[path]:
                    paths.add(format_path(place + _setting_path(path)))
        return sorted(paths)


def _setting_path(path: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Cut a path that leads into a setting's YAML text, which is one leaf of the spec."""
    if path[:2] == ("helm", "values"):
        return path[:2]
    return path[:4] if path[:2] == ("kustomize", "patches") else path


def _deploy_of(operation: Operation, deploy_id: int) -> Deploy:
    return Deploy(
        deploy_id=deploy_id,
        revision=operation.revision,
        started_at=operation.started_at,
        deployed_at=operation.finished_at,
        automated=operation.automated,
        initiated_by=operation.initiated_by,
        rollback_of=None,
        sources=operation.sources,
    )


def _last_deploy(new: NewDeploy) -> LastDeploy:
    deploy = new.deploy
    return LastDeploy(new.seq, deploy.deploy_id, seconds_or_none(deploy.started_at), deploy.revision, new.state_since)


def deploy_state(revisions: list[str | None], sources: list[StoredSource], secrets: int, seq: int) -> int:
    """Return a number that an app's deploys share if they have the same revisions and settings."""
    if not any(revisions):
        return number_digest(seq)  # Without a revision, it is not known to equal any other deploy.
    settings = [_settings(source) for source in sources]
    return number_digest((revisions, settings, secrets))


def _settings(source: StoredSource) -> tuple[object, ...]:
    """Leave out what cannot change the rendering, so that pinning `targetRevision` to an old commit is a rollback."""
    url = normalize_repo_url(source.repo_url)
    reduced = msgspec.structs.replace(source, repo_url=url, target_revision=None, tag_prefix=None, name=None)
    return reduced.as_written()

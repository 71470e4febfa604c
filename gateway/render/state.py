"""An app's state: its sources at some revisions. Whatever reads, renders or compares an app is given one of these."""

from msgspec.structs import replace

from gateway.formats.times import Timestamp
from gateway.model.application import App, Deploy
from gateway.model.metadata import Record
from gateway.model.nulls import nulls_in, with_nulls
from gateway.model.sources import PinnedSource, PinnedSources, Source, primary
from gateway.model.trust import Trust


class AppState(Record, frozen=True):
    app: App  # for its name, project and destination
    sources: PinnedSources
    deploy: Deploy | None = None  # set if these are the sources of a deploy
    is_past: bool = False  # The sources are those that a status recorded for a sync, and not today's spec.
    position: int | None = None  # the one source that is asked about; None for the app as a whole
    at_head: bool = False  # Argo CD has never compared these sources, so they are read at their targets' heads
    trust: Trust | None = None  # set for a proposal, which may use no other credentials or clusters
    unresolved: str | None = None  # why a proposal has a source without a revision
    is_absent: bool = False  # The app does not exist in this state, so it has no objects.
    knows_nulls: bool = False  # These past sources have the nulls of `valuesObject` that were written.

    @classmethod
    def compared(cls, app: App) -> "AppState":
        """Return what Argo CD last compared with the cluster."""
        never_compared = app.sync is None and not any(pinned.revision for pinned in app.compared)
        return cls(app, app.compared, at_head=never_compared)

    @classmethod
    def deployed(cls, app: App, deploy: Deploy) -> "AppState":
        if deploy.destination and deploy.destination != app.destination:
            app = replace(app, destination=deploy.destination)
        sources = with_nulls(deploy.sources, deploy.nulls)
        return cls(app, sources, deploy, is_past=True, knows_nulls=deploy.nulls is not None)

    @classmethod
    def applied(cls, app: App) -> "AppState":
        """Return the last state to which a sync brought every object. It has no sources if none is known."""
        applied = app.applied
        if applied.destination and applied.destination != app.destination:
            app = replace(app, destination=applied.destination)
        deploy = app.deploys[0] if applied.is_in_history and app.deploys else None
        nulls = deploy.nulls if deploy and applied.nulls is None else applied.nulls
        return cls(app, with_nulls(applied.sources, nulls), deploy, is_past=True, knows_nulls=nulls is not None)

    @classmethod
    def earlier(cls, app: App, sources: PinnedSources) -> "AppState":
        """Return another state that a sync applied or tried to apply."""
        return cls.compared(app) if sources == app.compared else cls(app, sources, is_past=True)

    @classmethod
    def declared(cls, app: App) -> "AppState":
        """Return today's spec, each source with the revision that Argo CD last compared in its position."""
        return replace(cls.compared(app), sources=app.sources)

    @classmethod
    def pending(cls, app: App) -> "AppState":
        """Return what a sync would apply.

        A source whose `targetRevision` was edited since the comparison has no revision yet.
        """
        compared_targets = dict(enumerate(_target(pinned.source) for pinned in app.compared))
        sources = []
        for position, pinned in enumerate(app.sources):
            has_same_target = _target(pinned.source) == compared_targets.get(position)
            sources.append(pinned if has_same_target else PinnedSource(pinned.source, None))
        return replace(cls.compared(app), sources=tuple(sources))

    @classmethod
    def failed_sync(cls, app: App) -> "AppState":
        """Return what the last real sync attempted, if it failed. It has no sources otherwise."""
        operation = app.operation
        if operation and operation.failed and not operation.dry_run:
            return cls(app, operation.sources)
        first = primary(app.compared)
        if app.partial_apply is None or first is None:
            return cls(app, ())
        # A later operation has replaced it. The ledger remembers only its primary source's revision.
        remembered = (PinnedSource(first.source, app.partial_apply.revision),)
        return cls(app, next(filter(None, reversed(app.applied.mixed_with)), remembered))

    @classmethod
    def proposed(cls, app: App, sources: PinnedSources, trust: Trust | None) -> "AppState":
        """Return the app at the base of a proposed change, or after it. A hydrated app is read at its dry source."""
        if app.hydrator:
            app = replace(app, hydrator=None, compared=(), source_types=())
        return cls(app, sources, trust=trust)

    @classmethod
    def absent(cls, app: App) -> "AppState":
        """Return the state before an app is created, or after it is deleted."""
        return cls(replace(app, hydrator=None), (), is_absent=True)

    @property
    def may_lack_nulls(self) -> bool:
        """Whether these are recorded sources whose nulls are not known, of an app that uses nulls."""
        if self.knows_nulls or not self.is_past:
            return False
        has_values_object = any(b'"valuesObject"' in (pinned.source.helm or b"") for pinned in self.sources)
        return has_values_object and self.app.uses_nulls and not nulls_in(self.sources)

    @property
    def may_be_of_other_project(self) -> bool:
        """Whether this is a deploy in Argo CD's history, which records no project, and not what is Synced today."""
        deploys = self.app.deploys
        return self.deploy in deploys and not (self.app.sync == "Synced" and self.deploy == deploys[0])

    @property
    def synced_at(self) -> Timestamp | None:
        """When a past state was applied, if that is known."""
        if self.deploy:
            return self.deploy.deployed_at
        is_applied = self.is_past and self.sources == self.app.applied.sources
        return self.app.applied.finished_at if is_applied else None

    @property
    def label(self) -> str:
        if self.deploy:
            return f"deploy {self.deploy.deploy_id} of {self.app.name}"
        if self.is_past:
            return f"an earlier sync of {self.app.name}"
        return f"the next sync of {self.app.name}"

    def each_rendering_source(self) -> list["AppState"]:
        """Narrow the state to each source that renders something, which a source with only a `ref` does not."""
        return [replace(self, position=at) for at, pinned in enumerate(self.sources) if pinned.source.renders]


class StateSource(Record, frozen=True):
    """One source of a state, as the schema lists it."""

    state: AppState
    position: int

    @classmethod
    def all_of(cls, state: AppState) -> list["StateSource"]:
        return [cls(state, position) for position in range(len(state.sources))]

    @property
    def source(self) -> Source:
        return self.state.sources[self.position].source

    @property
    def revision(self) -> str | None:
        return self.state.sources[self.position].revision

    @property
    def reported_type(self) -> str | None:
        """The type in the app's status, if the status is about this very source and revision."""
        is_compared = self._compared == self.state.sources[self.position]
        return self.state.app.source_types[self.position] if is_compared else None

    @property
    def _compared(self) -> PinnedSource | None:
        compared = self.state.app.compared
        return compared[self.position] if self.position < len(compared) else None

    def to_read(self) -> AppState:
        """Return the state in which this source is read.

        The spec may have been edited since it was compared. While the repository, path and chart in this position are
        the same, the source is read as it was compared, like the app's own values. Otherwise it is read at the head.
        """
        app, compared = self.state.app, self._compared
        if self.state.is_past:
            return replace(self.state, position=self.position)
        if compared and _location(compared.source) == _location(self.source):
            return replace(AppState.compared(app), position=self.position)
        unpinned = tuple(PinnedSource(pinned.source, None) for pinned in self.state.sources)
        return AppState(app, unpinned, position=self.position, at_head=True)


def _target(source: Source) -> tuple[str | None, ...]:
    return source.target_revision, source.tag_prefix


def _location(source: Source) -> tuple[str | None, ...]:
    return source.repo_url, source.path, source.chart

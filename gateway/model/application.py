"""An Argo CD Application, reduced to what is served."""

import re
from functools import lru_cache

from gateway.formats.times import Timestamp
from gateway.model.auto_sync import AutoSyncFacts
from gateway.model.deletion import NO_DELETIONS, DeletionRules
from gateway.model.hidden import Hidden
from gateway.model.metadata import Condition, Record, object_id
from gateway.model.notes import unpack_annotations
from gateway.model.nulls import Nulls, nulls_in
from gateway.model.operation import Operation, PartialApply, SyncedResource
from gateway.model.resources import ManagedResource, ObjectKey, ResourceTable
from gateway.model.sources import PinnedSources, Source

_COMMIT_ID = re.compile(r"[0-9a-f]{7,64}", re.IGNORECASE)

_COMPARISON_ERRORS = ("ComparisonError", "InvalidSpecError", "UnknownError")


def comparison_error(conditions: tuple[Condition, ...]) -> Condition | None:
    """Return the first condition that stops Argo CD from comparing the app with its source."""
    for condition in conditions:
        if condition.type in _COMPARISON_ERRORS:
            return condition
    return None


def deletion_error(conditions: tuple[Condition, ...]) -> Condition | None:
    for condition in conditions:
        if condition.type == "DeletionError":
            return condition
    return None


@lru_cache(maxsize=1024)  # A fleet's histories name the same few commits again and again.
def looks_like_commit(revision: str) -> bool:
    return _COMMIT_ID.fullmatch(revision) is not None


class Destination(Record, frozen=True):
    server: str | None
    name: str | None
    namespace: str | None


class Deploy(Record, frozen=True):
    deploy_id: int
    revision: str | None
    started_at: Timestamp | None
    deployed_at: Timestamp | None
    automated: bool
    initiated_by: str | None
    rollback_of: int | None
    sources: PinnedSources
    replaced: PinnedSources = ()  # the release that a partial sync had brought since the deploy before, if one had
    # Argo CD's history lacks these two. They come from the spec as it was watched.
    destination: Destination | None = None  # set once the app has left it
    nulls: Nulls | None = None  # None if they are not known


class Part(Record, frozen=True):
    """Some of an app's objects, with the state that a sync wrote them from, or that they were compared with."""

    sources: PinnedSources  # empty if they are not known
    objects: frozenset[ObjectKey]


class Applied(Record, frozen=True, kw_only=True):
    """What Argo CD has put in the cluster for an app. `model/applied.py` works it out."""

    sources: PinnedSources = ()  # the last state to which a sync brought every object; empty if none is known
    revision: str | None = None
    started_at: Timestamp | None = None
    finished_at: Timestamp | None = None
    is_in_history: bool = False  # That sync is the newest entry of the history.
    destination: Destination | None = None  # None if it is not known
    nulls: Nulls | None = None  # None if they are not known
    previous: PinnedSources = ()  # the state that it replaced
    hooks: PinnedSources = ()  # the last state whose hooks ran; empty after a sync that ran only some of another's
    some_hooks: Part | None = None  # while `hooks` is empty: those that succeeded in that sync
    parts: tuple[Part, ...] = ()  # what later syncs wrote, that failed, are running or were limited to some objects
    drifted: frozenset[ObjectKey] = frozenset()  # the objects whose sync status has shown a change that no sync made
    out_of_sync: Part | None = None  # what Argo CD last found to differ, and from which state, if no sync has followed
    # A later state in which Argo CD found the app Synced with no sync. It usually renders the same objects. It does not
    # if they were applied in another way, as when an edit by hand is committed afterwards.
    matched: PinnedSources = ()

    @property
    def mixed_with(self) -> tuple[PinnedSources, ...]:
        """The other states of which the cluster has objects. One whose sources are not known is empty."""
        return tuple(part.sources for part in self.parts)

    @property
    def latest(self) -> PinnedSources:
        """The newest state that the cluster's ordinary objects are known to have agreed with."""
        return self.matched or self.sources


NOTHING_APPLIED = Applied()


class Hydrator(Record, frozen=True):
    """The source that people edit, from which the deployed branch is hydrated. Only the last hydration is recorded."""

    dry_source: Source
    dry_revision: str | None
    hydrated_revision: str | None


class App(Record, frozen=True, kw_only=True):
    id: str
    sort_key: str  # plane, namespace, then name
    uid: str | None
    plane: str
    namespace: str
    name: str
    labels: dict[str, str]
    packed_notes: Hidden[bytes] | None  # its annotations and links
    app_set_name: str | None
    app_set_uid: str | None
    project: str | None
    destination: Destination
    compared_destination: Destination  # the one that `sync` is the result for
    automated: bool
    self_heal: bool
    auto_sync: AutoSyncFacts
    sources: PinnedSources  # today's spec; a revision only where it was compared for that same repository
    compared: PinnedSources  # the sources that `sync` is the result for
    # Helm, Kustomize, Directory or Plugin, as Argo CD detected it, for each of `compared`. None where it has not said.
    source_types: tuple[str | None, ...]
    hydrator: Hydrator | None
    repo_url: str | None
    path: str | None
    target_revision: str | None
    values_file: str | None
    revision: str | None
    applied: Applied
    sync: str | None
    health: str | None
    health_changed_at: Timestamp | None
    message: str | None
    reconciled_at: Timestamp | None
    deploys: tuple[Deploy, ...]  # newest first
    operation: Operation | None
    partial_apply: PartialApply | None
    deletion_requested_at: Timestamp | None
    conditions: tuple[Condition, ...]
    resource_table: ResourceTable
    images: tuple[str, ...]
    earlier_reports: tuple[SyncedResource, ...] = ()  # of the workloads that the last operation does not report on
    generate_paths: str | None = None  # the manifest-generate-paths annotation
    ignores_differences: bool = False  # The spec has `ignoreDifferences`, so a Synced app may differ from git.
    deletion_rules: DeletionRules = NO_DELETIONS

    @property
    def cd_id(self) -> str:
        return object_id("CdApp", self.plane, self.namespace, self.name)

    @property
    def annotations(self) -> dict[str, str]:
        """The annotations as written, which must be masked before they are served. Each call decodes them again."""
        return unpack_annotations(self.packed_notes)

    @property
    def effective_project(self) -> str:
        return self.project or "default"

    @property
    def applied_revision(self) -> str | None:
        return self.applied.revision

    @property
    def uses_nulls(self) -> bool:
        """Whether its `valuesObject` has a null, or is known to have had one."""
        return bool(nulls_in(self.sources) or self.applied.nulls or any(deploy.nulls for deploy in self.deploys))

    @property
    def phase(self) -> str | None:
        return self.operation.phase if self.operation else None

    @property
    def resources(self) -> int:
        return len(self.resource_table.states)

    @property
    def managed_resources(self) -> list[ManagedResource]:
        """The objects that Argo CD manages. Each call unpacks them again, so a search should use `resource_table`."""
        return self.resource_table.unpack()

    @property
    def operation_requested(self) -> bool:
        return self.auto_sync.operation_requested

    @property
    def sources_compared(self) -> bool:
        """Whether the status is about the sources and the destination that the spec has now."""
        if self.reconciled_at is None or len(self.sources) != len(self.compared):
            return False
        if self.destination != self.compared_destination:
            return False
        if self.hydrator:
            return True  # Its status records the hydrated branch, which an edit of the dry source leaves as it is.
        return all(now.source.is_same_as(then.source) for now, then in zip(self.sources, self.compared, strict=True))

    @property
    def operation_message(self) -> str | None:
        return self.operation.message if self.operation else None

    def instance_name(self, control_namespace: str) -> str:
        """Return the name that Argo CD gives the app in tracking ids and in ARGOCD_APP_NAME."""
        return self.name if self.namespace == control_namespace else f"{self.namespace}_{self.name}"

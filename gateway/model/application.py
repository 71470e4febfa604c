"""An Argo CD Application, reduced to what is served."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from gateway.formats.json import as_go_writes
from gateway.formats.times import Timestamp
from gateway.model.auto_sync import AutoSyncFacts
from gateway.model.hidden import Hidden
from gateway.model.metadata import Condition, Record, object_id
from gateway.model.notes import unpack_annotations
from gateway.model.operation import Operation, PartialApply
from gateway.model.resources import ManagedResource, ResourceTable

_COMMIT_ID = re.compile(r"[0-9a-f]{7,64}", re.IGNORECASE)

# Caches are looked up by these fields of an app, which is far quicker while each stays the same object.
_CACHE_KEYS = ("id", "labels", "packed_notes")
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


def _without_nulls(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}


class Source(Record, frozen=True):
    """One entry of `sources`. It is hashable, so it can key a cache. Its URLs have no credentials."""

    repo_url: str
    path: str | None = None
    chart: str | None = None
    ref: str | None = None
    target_revision: str | None = None
    name: str | None = None
    # Each tool's settings are JSON with sorted keys, so that equal settings are equal bytes.
    helm: bytes | None = None
    kustomize: bytes | None = None
    directory: bytes | None = None
    plugin: bytes | None = None
    value_files: tuple[str, ...] = ()
    # `repoURL` as written. It is set only if credentials were removed from it or from a URL in the settings.
    written_url: Hidden[str] | None = None
    tag_prefix: str | None = None  # of the tags among which `target_revision`, a version or a range, is looked up
    unknown_fields: tuple[str, ...] = ()  # the names of the other fields that are set, outside the tools' settings

    @property
    def fetch_url(self) -> str:
        """The URL to fetch from. It may hold a password, so it must never reach a reply, a log or a database."""
        return (self.written_url and self.written_url.reveal()) or self.repo_url

    @property
    def is_git(self) -> bool:
        return not self.chart and not self.repo_url.startswith("oci://")

    @property
    def renders(self) -> bool:
        return bool(self.path or not self.ref or not self.is_git)

    def as_recorded(self) -> "Source":
        """Return the source as a status would show it: Argo CD's merge patch drops the nulls of `valuesObject`."""
        if not self.helm or b":null" not in self.helm:
            return self
        return msgspec.structs.replace(self, helm=msgspec.json.encode(_without_nulls(msgspec.json.decode(self.helm))))

    def is_same_as(self, recorded: "Source") -> bool:
        """Tell whether a status records this source. Argo CD leaves settings such as `skipCrds: false` out of it."""
        return self == recorded or self._without_empty_settings() == recorded._without_empty_settings()

    def _without_empty_settings(self) -> list[Any]:
        tools = (self.helm, self.kustomize, self.directory, self.plugin)
        settings = [msgspec.json.decode(tool) if tool else None for tool in tools]
        place = [self.repo_url, self.path, self.chart, self.ref, self.target_revision, self.tag_prefix]
        return [as_go_writes(value) for value in (*place, *settings)]

    def __repr__(self) -> str:
        return f"Source({self.repo_url!r}, path={self.path!r}, chart={self.chart!r})"


class PinnedSource(Record, frozen=True):
    """A source with the revision recorded beside it: a commit, a chart version or a digest."""

    source: Source
    revision: str | None


PinnedSources = tuple[PinnedSource, ...]


def primary(sources: PinnedSources) -> PinnedSource | None:
    """Return the first source that renders something or, if none does, the first source."""
    for pinned in sources:
        if pinned.source.renders:
            return pinned
    return sources[0] if sources else None


class Deploy(Record, frozen=True):
    deploy_id: int
    revision: str | None
    started_at: Timestamp | None
    deployed_at: Timestamp | None
    automated: bool
    initiated_by: str | None
    rollback_of: int | None
    sources: PinnedSources


def _with_rollbacks_of(earlier: tuple[Deploy, ...], deploys: tuple[Deploy, ...]) -> tuple[Deploy, ...]:
    """Keep each deploy's `rollback_of` as it was inferred earlier, when the history reached further back."""
    known = {(deploy.deploy_id, deploy.deployed_at, deploy.revision): deploy.rollback_of for deploy in earlier}
    kept = []
    for deploy in deploys:
        target = known.get((deploy.deploy_id, deploy.deployed_at, deploy.revision), deploy.rollback_of)
        kept.append(deploy if target == deploy.rollback_of else msgspec.structs.replace(deploy, rollback_of=target))
    return tuple(kept)


class Destination(Record, frozen=True):
    server: str | None
    name: str | None
    namespace: str | None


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
    applied_revision: str | None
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
    generate_paths: str | None = None  # the manifest-generate-paths annotation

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
        """Whether the status is about the sources that the spec has now."""
        if self.reconciled_at is None or len(self.sources) != len(self.compared):
            return False
        if self.hydrator:
            return True  # Its status records the hydrated branch, which an edit of the dry source leaves as it is.
        return all(now.source.is_same_as(then.source) for now, then in zip(self.sources, self.compared, strict=True))

    @property
    def operation_message(self) -> str | None:
        return self.operation.message if self.operation else None

    def following(self, earlier: "App") -> "App":
        """Return this record with what the record before it knew, and the Application no longer tells.

        An Application describes only its last operation and its last few deploys. A dry run or a retry erases a failed
        sync from it, while the objects that the sync applied stay in the cluster.
        """
        if self.uid != earlier.uid:
            return self
        known = {name: kept for name in _CACHE_KEYS if (kept := getattr(earlier, name)) == getattr(self, name)}
        deploys = self.deploys if self.deploys == earlier.deploys else _with_rollbacks_of(earlier.deploys, self.deploys)
        if deploys != self.deploys:
            known["deploys"] = deploys
        has_deployed = (deploys and deploys[:1] != earlier.deploys[:1]) or (
            self.operation and self.operation.applied_in_full
        )
        if not has_deployed and earlier.partial_apply and not self.partial_apply:
            known["partial_apply"] = earlier.partial_apply
        if not has_deployed and earlier.applied_revision and not self.applied_revision:
            known["applied_revision"] = earlier.applied_revision
        return msgspec.structs.replace(self, **known)

    def instance_name(self, control_namespace: str) -> str:
        """Return the name that Argo CD gives the app in tracking ids and in ARGOCD_APP_NAME."""
        return self.name if self.namespace == control_namespace else f"{self.namespace}_{self.name}"

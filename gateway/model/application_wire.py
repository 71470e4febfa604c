"""The parts of an Application that are read, as Kubernetes sends them."""

from typing import Annotated, Any

import msgspec

from gateway.model.metadata import RawCondition, RawMetadata, WireStruct

ABSENT = msgspec.Raw(b"null")


class RawSource(WireStruct):
    repo_url: str | None = msgspec.field(name="repoURL", default=None)
    path: str | None = None
    chart: str | None = None
    ref: str | None = None
    target_revision: str | None = None
    tag_prefix: str | None = None
    name: str | None = None
    helm: dict[str, Any] | None = None
    kustomize: dict[str, Any] | None = None
    directory: dict[str, Any] | None = None
    plugin: dict[str, Any] | None = None


class RawSourced(WireStruct):
    """Anything that has sources. They stay raw here, so that a source that an app repeats is decoded only once."""

    source: msgspec.Raw = ABSENT
    sources: list[msgspec.Raw] | None = None
    revision: str | None = None
    revisions: list[str] | None = None


class RawSyncSource(WireStruct):
    repo_url: str | None = msgspec.field(name="repoURL", default=None)
    target_branch: str | None = None
    path: str | None = None


class RawHydrator(WireStruct):
    dry_source: msgspec.Raw
    sync_source: RawSyncSource


class RawDestination(WireStruct):
    server: str | None = None
    name: str | None = None
    namespace: str | None = None


class RawAutomated(WireStruct):
    enabled: bool | None = None
    self_heal: bool | None = None
    prune: bool | None = None
    allow_empty: bool | None = None


class RawSyncPolicy(WireStruct):
    automated: RawAutomated | None = None
    sync_options: list[str] | None = None


class RawInfo(WireStruct):
    name: str = ""
    value: str = ""


class RawSpec(RawSourced):
    project: str | None = None
    source_hydrator: RawHydrator | None = None
    destination: RawDestination | None = None
    sync_policy: RawSyncPolicy | None = None
    info: list[RawInfo] | None = None
    ignore_differences: list[msgspec.Raw] | None = None


class RawComparedTo(RawSourced):
    destination: RawDestination | None = None


class RawSync(WireStruct):
    status: str | None = None
    revision: str | None = None
    revisions: list[str] | None = None
    compared_to: RawComparedTo | None = None


class RawHealth(WireStruct):
    status: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class RawInitiator(WireStruct):
    username: str | None = None
    automated: bool | None = None


class RawDeploy(RawSourced):
    id: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    deploy_started_at: str | None = None
    deployed_at: str | None = None
    initiated_by: RawInitiator | None = None


class RawSyncStrategy(WireStruct):
    apply: dict[str, Any] | None = None  # Unlike the default, it runs no hooks.


class RawSyncRequest(RawSourced):
    auto_heal_attempts_count: int | None = None
    sync_strategy: RawSyncStrategy | None = None
    dry_run: bool | None = None
    prune: bool | None = None
    resources: list[msgspec.Raw] | None = None
    sync_options: list[str] | None = None


class RawRequest(WireStruct):
    sync: RawSyncRequest | None = None
    initiated_by: RawInitiator | None = None


class RawSyncedResource(WireStruct):
    kind: str = ""
    name: str = ""
    group: str | None = None
    namespace: str | None = None
    status: str | None = None  # Synced, SyncFailed, Pruned or PruneSkipped
    message: str | None = None
    hook_type: str | None = None
    hook_phase: str | None = None
    images: list[str] | None = None


class RawSyncResult(RawSourced):
    resources: list[RawSyncedResource] | None = None


class RawOperationState(WireStruct):
    phase: str | None = None
    message: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    operation: RawRequest | None = None
    sync_result: RawSyncResult | None = None
    retry_count: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None


class RawResource(WireStruct):
    kind: str = ""
    name: str = ""
    group: str | None = None
    namespace: str | None = None
    status: str | None = None
    health: RawHealth | None = None
    requires_pruning: bool | None = None
    requires_deletion_confirmation: bool | None = None


class RawSummary(WireStruct):
    external_urls: list[str] | None = msgspec.field(name="externalURLs", default=None)
    images: list[str] | None = None


class RawHydration(WireStruct):
    dry_sha: str | None = msgspec.field(name="drySHA", default=None)
    hydrated_sha: str | None = msgspec.field(name="hydratedSHA", default=None)


class RawHydratorStatus(WireStruct):
    last_successful_operation: RawHydration | None = None


class RawStatus(WireStruct):
    sync: RawSync | None = None
    health: RawHealth | None = None
    reconciled_at: str | None = None
    history: list[RawDeploy] | None = None
    operation_state: RawOperationState | None = None
    conditions: list[RawCondition] | None = None
    resources: list[RawResource] | None = None
    summary: RawSummary | None = None
    source_hydrator: RawHydratorStatus | None = None
    source_type: str | None = None
    source_types: list[str] | None = None


class RawApplication(WireStruct):
    metadata: RawMetadata
    spec: RawSpec | None = None
    status: RawStatus | None = None
    operation: RawRequest | None = None  # set from a request until the operation ends

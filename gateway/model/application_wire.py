"""The parts of an Application that are read, as Kubernetes sends them."""

from typing import Annotated, Any

import msgspec

from gateway.model.metadata import RawCondition, RawMetadata, Wire

ABSENT = msgspec.Raw(b"null")


class RawSource(Wire):
    repo_url: str | None = msgspec.field(name="repoURL", default=None)
    path: str | None = None
    chart: str | None = None
    ref: str | None = None
    target_revision: str | None = None
    helm: dict[str, Any] | None = None
    kustomize: dict[str, msgspec.Raw] | None = None
    directory: dict[str, msgspec.Raw] | None = None
    plugin: dict[str, msgspec.Raw] | None = None


class RawSourced(Wire):
    """Sources stay undecoded here: one app repeats the same source a dozen times, and it is decoded once."""

    source: msgspec.Raw = ABSENT
    sources: list[msgspec.Raw] | None = None
    revision: str | None = None
    revisions: list[str] | None = None


class RawSyncSource(Wire):
    repo_url: str | None = msgspec.field(name="repoURL", default=None)
    target_branch: str | None = None
    path: str | None = None


class RawHydrator(Wire):
    dry_source: msgspec.Raw
    sync_source: RawSyncSource


class RawDestination(Wire):
    server: str | None = None
    name: str | None = None
    namespace: str | None = None


class RawAutomated(Wire):
    enabled: bool | None = None
    self_heal: bool | None = None


class RawSyncPolicy(Wire):
    automated: RawAutomated | None = None


class RawSpec(RawSourced):
    project: str | None = None
    source_hydrator: RawHydrator | None = None
    destination: RawDestination | None = None
    sync_policy: RawSyncPolicy | None = None


class RawSync(Wire):
    status: str | None = None
    revision: str | None = None
    revisions: list[str] | None = None
    compared_to: RawSourced | None = None


class RawHealth(Wire):
    status: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class RawInitiator(Wire):
    username: str | None = None
    automated: bool | None = None


class RawDeploy(RawSourced):
    id: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    deploy_started_at: str | None = None
    deployed_at: str | None = None
    initiated_by: RawInitiator | None = None


class RawSyncRequest(RawSourced):
    dry_run: bool | None = None
    resources: list[msgspec.Raw] | None = None


class RawRequest(Wire):
    sync: RawSyncRequest | None = None


class RawOperationState(Wire):
    phase: str | None = None
    message: str | None = None
    started_at: str | None = None
    finished_at: str | None = None
    operation: RawRequest | None = None
    sync_result: RawSourced | None = None


class RawResource(Wire):
    kind: str = ""
    name: str = ""
    group: str | None = None
    namespace: str | None = None
    status: str | None = None
    health: RawHealth | None = None


class RawSummary(Wire):
    images: list[str] | None = None


class RawHydration(Wire):
    dry_sha: str | None = msgspec.field(name="drySHA", default=None)
    hydrated_sha: str | None = msgspec.field(name="hydratedSHA", default=None)


class RawHydratorStatus(Wire):
    last_successful_operation: RawHydration | None = None


class RawStatus(Wire):
    sync: RawSync | None = None
    health: RawHealth | None = None
    reconciled_at: str | None = None
    history: list[RawDeploy] | None = None
    operation_state: RawOperationState | None = None
    conditions: list[RawCondition] | None = None
    resources: list[RawResource] | None = None
    summary: RawSummary | None = None
    source_hydrator: RawHydratorStatus | None = None


class RawApplication(Wire):
    metadata: RawMetadata
    spec: RawSpec | None = None
    status: RawStatus | None = None

"""Decodes an Application for an operation. Sources stay as written, because they are copied into the request."""

from typing import Any

import msgspec

from gateway.model.application_wire import RawAutomated, RawDestination, RawHydrator
from gateway.model.metadata import WireStruct

Json = dict[str, Any]


class Metadata(WireStruct):
    name: str
    namespace: str
    uid: str
    resource_version: str
    deletion_timestamp: str | None = None
    annotations: dict[str, str] | None = None


class SyncPolicy(WireStruct):
    automated: RawAutomated | None = None
    sync_options: list[str] | None = None
    retry: Json | None = None


class Spec(WireStruct):
    project: str | None = None
    destination: RawDestination | None = None
    source: Json | None = None
    sources: list[Json] | None = None
    source_hydrator: RawHydrator | None = None
    sync_policy: SyncPolicy | None = None


class Application(WireStruct):
    api_version: str
    metadata: Metadata
    spec: Spec = msgspec.field(default_factory=Spec)
    operation: Json | None = None
    status: Json | None = None

    @property
    def project(self) -> str:
        return self.spec.project or "default"

    @property
    def policy(self) -> SyncPolicy:
        return self.spec.sync_policy or SyncPolicy()

    @property
    def automated(self) -> bool:
        return self.policy.automated is not None and self.policy.automated.enabled is not False

    @property
    def is_multi_source(self) -> bool:
        """Say whether the app uses `sources`. Argo CD takes `revisions` for it even if the list has one entry."""
        return bool(self.spec.sources) and self.spec.source_hydrator is None

    @property
    def sources(self) -> list[Json]:
        """Return the sources that get deployed. For a hydrated app that is the hydrated branch."""
        if hydrator := self.spec.source_hydrator:
            target = hydrator.sync_source
            url = target.repo_url or msgspec.json.decode(hydrator.dry_source, type=Json).get("repoURL")
            return [{"repoURL": url, "path": target.path or "", "targetRevision": target.target_branch or ""}]
        return self.spec.sources or ([self.spec.source] if self.spec.source else [])

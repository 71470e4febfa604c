"""What may be asked of Argo CD. A request is also the key under which its answer is cached."""

from typing import NamedTuple, Self

from gateway.model.application import App, Destination
from gateway.model.metadata import Record
from gateway.model.sources import Source


class ResourceRef(NamedTuple):
    namespace: str | None
    name: str
    uid: str


class Rendering(NamedTuple):
    """The revision at which each of an app's sources is to be rendered."""

    revisions: tuple[str, ...]
    # Not sent. Argo CD renders with the spec that it has, so an answer does not hold for an edited one.
    spec: tuple[Destination, tuple[Source, ...]]


class AppRequest(Record, frozen=True, cache_hash=True):
    namespace: str
    name: str
    project: str
    # Not sent. It keeps an app that was recreated, or has changed since, from getting an earlier answer.
    version: tuple[str | None, ...]
    forwarded_token: str | None  # so no answer is shared between two tokens
    resource: ResourceRef | None = None  # whose events are wanted
    rendering: Rendering | None = None  # whose manifests are wanted

    def __repr__(self) -> str:
        return f"AppRequest({self.namespace}/{self.name})"

    @classmethod
    def of(cls, app: App, forwarded_token: str | None, resource: ResourceRef | None = None) -> Self:
        version = (app.uid, app.revision, app.sync, app.health, app.phase, app.reconciled_at)
        return cls(app.namespace, app.name, app.effective_project, version, forwarded_token, resource)

    @property
    def query(self) -> dict[str, str | list[str]]:
        """The URL's parameters. Given the project, Argo CD refuses an app that has moved since our policy check."""
        query: dict[str, str | list[str]] = {"appNamespace": self.namespace, "project": self.project}
        if self.resource:
            query["resourceNamespace"] = self.resource.namespace or ""
            query["resourceName"] = self.resource.name
            query["resourceUID"] = self.resource.uid
        if self.rendering:
            # Argo CD reads the first for a spec with `source`, and the other two for one with `sources`.
            revisions = list(self.rendering.revisions)
            query["revision"] = revisions[0]
            query["revisions"] = revisions
            query["sourcePositions"] = [str(position) for position in range(1, len(revisions) + 1)]
        return query

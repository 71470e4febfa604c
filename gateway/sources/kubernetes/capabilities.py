"""Finds a cluster's version and APIs by discovery, as Argo CD's cluster cache does."""

from collections.abc import Iterator

from gateway.errors import SourceUnavailable
from gateway.model.capabilities import Capabilities, kube_version_in
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.discovery import get_document, is_ready

# Aggregated discovery lists every group's resources in one reply. Kubernetes 1.27 to 1.29 have only its beta version.
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_ACCEPT = {"Accept": f"{_AGGREGATED.format('v2')},{_AGGREGATED.format('v2beta1')},application/json"}


class _ServerVersion(WireStruct):
    git_version: str


class _Kind(WireStruct):
    kind: str = ""


class _Resource(WireStruct):
    response_kind: _Kind | None = None
    verbs: list[str] | None = None
    subresources: "list[_Resource] | None" = None


class _Version(WireStruct):
    version: str
    freshness: str = ""  # "Stale" if an extension server does not answer, and then client-go leaves it out
    resources: list[_Resource] | None = None


class _Metadata(WireStruct):
    name: str = ""  # empty for the core group


class _Group(WireStruct):
    metadata: _Metadata | None = None
    versions: list[_Version] | None = None


class _Groups(WireStruct):
    items: list[_Group] | None = None  # None from a server that lacks aggregated discovery


def _watchable_kinds(resources: list[_Resource] | None) -> Iterator[str]:
    for resource in resources or ():
        kind = resource.response_kind.kind if resource.response_kind else ""
        if kind and {"list", "watch"}.issubset(resource.verbs or ()):
            yield kind
        yield from _watchable_kinds(resource.subresources)


def _api_versions(groups: list[_Group]) -> Iterator[str]:
    for group in groups:
        prefix = f"{group.metadata.name}/" if group.metadata and group.metadata.name else ""
        current = (version for version in group.versions or () if version.freshness != "Stale")
        for version in current:
            for kind in _watchable_kinds(version.resources):
                yield f"{prefix}{version.version}"
                yield f"{prefix}{version.version}/{kind}"


async def discover_capabilities(client: Client, timeout: float) -> Capabilities:
    """Return the cluster's version and APIs, in four requests. Without aggregated discovery the APIs are unknown."""
    if not await is_ready(client, timeout):
        raise SourceUnavailable(f"Plane {client.name}: discovering its APIs: the server is not ready")
    server = await get_document(client, "/version", _ServerVersion, timeout)
    core = await get_document(client, "/api", _Groups, timeout, _ACCEPT)
    named = await get_document(client, "/apis", _Groups, timeout, _ACCEPT)
    kube_version = kube_version_in(server.git_version)
    if core.items is None or named.items is None:
        return Capabilities(kube_version)
    return Capabilities(kube_version, tuple(sorted(set(_api_versions(core.items + named.items)))))

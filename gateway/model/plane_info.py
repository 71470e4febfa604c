"""What is polled about a plane, since no watched object holds it, and how that combines with what is watched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from gateway.model.capabilities import (
    IN_CLUSTER_NAME,
    IN_CLUSTER_SERVER,
    UNKNOWN_CAPABILITIES,
    Capabilities,
    ClusterInfo,
    kube_version_in,
)
from gateway.model.installation import Cluster
from gateway.model.releases import names_a_release, omits_kube_patch

_KUBE_VERSION_LABEL = "argocd.argoproj.io/kubernetes-version"


@dataclass(frozen=True)
class PlaneInfo:
    """A part is None if it is not known."""

    api_version: str | None = None  # from Argo CD's /api/version
    crd_version: str | None = None  # BEFORE_3_5 or SINCE_3_5
    own_cluster: Capabilities | None = None  # by discovery
    clusters: tuple[ClusterInfo, ...] | None = None  # from Argo CD's /api/v1/clusters


class VersionSource(Enum):
    API = "Argo CD's API"
    LABEL = "the version label of argocd-cm"
    CRD = "the schema of the Application CRD"


class FoundVersion(NamedTuple):
    version: str
    source: VersionSource


def find_argocd_version(info: PlaneInfo, label: str | None) -> FoundVersion | None:
    """Return the version from the most reliable source that names a release."""
    versions = {VersionSource.API: info.api_version, VersionSource.LABEL: label, VersionSource.CRD: info.crd_version}
    for source, version in versions.items():
        if version and names_a_release(version):
            return FoundVersion(version, source)
    return None


def capabilities_by_destination(
    info: PlaneInfo, secrets: Sequence[Cluster], argocd_version: str | None
) -> dict[str, Capabilities]:
    """Return what is known of each cluster, by its server and by its name."""
    by_server: dict[str, Capabilities] = {}
    servers_by_name = defaultdict[str, set[str]](set)
    for cluster in _most_reliable_first(info, secrets, argocd_version):
        server = cluster.server.rstrip("/")
        by_server[server] = by_server.get(server, UNKNOWN_CAPABILITIES).completed_by(cluster.capabilities)
        servers_by_name[cluster.name].add(server)
    servers_by_name.setdefault(IN_CLUSTER_NAME, {IN_CLUSTER_SERVER})
    # Argo CD refuses a destination whose name two clusters share.
    by_name = {name: by_server.get(min(servers)) for name, servers in servers_by_name.items() if len(servers) == 1}
    return {key: known for key, known in (by_name | by_server).items() if key and known and known.is_partly_known}


def _most_reliable_first(
    info: PlaneInfo, secrets: Sequence[Cluster], argocd_version: str | None
) -> Iterator[ClusterInfo]:
    if own := info.own_cluster:
        if own.kube_version and omits_kube_patch(argocd_version):
            own = replace(own, kube_version=".".join(own.kube_version.split(".")[:2]))
        yield ClusterInfo(IN_CLUSTER_SERVER, "", own)
    yield from info.clusters or ()
    for secret in secrets:
        kube_version = kube_version_in(secret.labels.get(_KUBE_VERSION_LABEL))
        yield ClusterInfo(secret.server, secret.name, Capabilities(kube_version))

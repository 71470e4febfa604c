"""Decodes Argo CD's list of clusters, of which only the names, versions and APIs are kept."""

import msgspec

from gateway.model.capabilities import Capabilities, ClusterInfo, kube_version_in
from gateway.model.metadata import WireStruct


class _Info(WireStruct):
    server_version: str | None = None
    api_versions: tuple[str, ...] | None = None


class _Cluster(WireStruct):
    server: str
    name: str | None = None
    info: _Info | None = None


class _Clusters(WireStruct):
    items: list[_Cluster] | None  # null if the account may get no cluster


def decode_clusters(body: bytes) -> tuple[ClusterInfo, ...]:
    """Decode a reply of /api/v1/clusters. Argo CD knows nothing of a cluster that it does not monitor."""
    shared: dict[str, str] = {}  # Clusters have mostly the same APIs, so one copy of each name is kept.
    clusters = []
    for cluster in msgspec.json.decode(body, type=_Clusters).items or ():
        info = cluster.info or _Info()
        api_versions = sorted(shared.setdefault(name, name) for name in info.api_versions or ())
        capabilities = Capabilities(kube_version_in(info.server_version), tuple(api_versions) or None)
        clusters.append(ClusterInfo(cluster.server, cluster.name or "", capabilities))
    return tuple(sorted(clusters, key=lambda cluster: (cluster.server, cluster.name)))

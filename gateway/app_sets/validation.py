"""Finds why the controller, or Kubernetes, would refuse a generated Application."""

import re
from collections import Counter

from gateway.app_sets.spec import Json
from gateway.model.capabilities import IN_CLUSTER_NAME, IN_CLUSTER_SERVER
from gateway.model.installation import Installation

_DNS_SUBDOMAIN = re.compile(r"(?=.{1,253}\Z)[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


class Validator:
    """Checks against one installation. What it does not know of, such as the clusters of files, refuses nothing."""

    def __init__(self, installation: Installation) -> None:
        self._projects = installation.projects if installation.in_cluster and not installation.projects_error else None
        self._knows_clusters = installation.in_cluster and not installation.secrets_error
        clusters = [(cluster.name, cluster.server.rstrip("/")) for cluster in installation.clusters]
        if installation.refuses_own_cluster:
            clusters = [(name, server) for name, server in clusters if server != IN_CLUSTER_SERVER]
        elif all(server != IN_CLUSTER_SERVER for _, server in clusters):
            clusters.append((IN_CLUSTER_NAME, IN_CLUSTER_SERVER))
        self._servers = {server for _, server in clusters}
        self._names = Counter(name for name, _ in clusters)

    def refusal(self, application: Json) -> str | None:
        """Return why the controller skips the Application, and goes on with the set's others."""
        project = application["spec"].get("project", "")
        if self._projects is not None and project not in self._projects:
            return f"its project {project[:100]!r} does not exist"
        return self.destination_fault(application)

    def destination_fault(self, application: Json) -> str | None:
        destination = application["spec"].get("destination") or {}
        server, name = destination.get("server", ""), destination.get("name", "")
        if server and name:
            return "its destination has both a server and a name"
        if not server and not name:
            return "its destination has neither a server nor a name"
        if not self._knows_clusters:
            return None
        if server:
            return (
                None if server.rstrip("/") in self._servers else "Argo CD has no cluster with its destination's server"
            )
        if self._names[name] != 1:
            return f"Argo CD has {self._names[name] or 'no'} clusters named {name[:100]!r}"
        return None


def kubernetes_refusal(application: Json) -> str | None:
    """Return why Kubernetes refuses the Application. The controller then deletes none of the set's apps."""
    metadata = application["metadata"]
    if not _DNS_SUBDOMAIN.fullmatch(metadata.get("name", "")):
        return "Kubernetes refuses its name, which must be at most 253 lower-case letters, digits, hyphens and dots"
    for key, value in metadata.get("labels", {}).items():
        prefix, slash, name = key.rpartition("/")
        is_valid_key = _LABEL_VALUE.fullmatch(name) and (not slash or _DNS_SUBDOMAIN.fullmatch(prefix))
        if not is_valid_key or (value and not _LABEL_VALUE.fullmatch(value)):
            return f"Kubernetes refuses its label {key[:100]!r}"
    return None

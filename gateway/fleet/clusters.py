"""Tells which cluster a destination means, since one app may give its name and another its server."""

from collections import defaultdict
from collections.abc import Collection
from weakref import WeakKeyDictionary

from gateway.errors import SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.formats.urls import without_credentials
from gateway.model.application import Destination
from gateway.model.capabilities import IN_CLUSTER_NAME, IN_CLUSTER_SERVER
from gateway.model.installation import Cluster, Installation


class _Directory:
    """The names and servers of one Argo CD's clusters. Servers have no final slash."""

    def __init__(self, installation: Installation) -> None:
        pairs = {(each.name, without_credentials(each.server).rstrip("/")) for each in installation.clusters}
        if not any(name == IN_CLUSTER_NAME or server == IN_CLUSTER_SERVER for name, server in pairs):
            pairs.add((IN_CLUSTER_NAME, IN_CLUSTER_SERVER))
        self.servers = defaultdict[str, set[str]](set)  # by name
        self.names = defaultdict[str, set[str]](set)  # by server
        for name, server in pairs:
            if name and server:
                self.servers[name].add(server)
                self.names[server].add(name)
        self.secrets = defaultdict[str, list[Cluster]](list)  # by server
        for each in installation.clusters:
            self.secrets[without_credentials(each.server).rstrip("/")].append(each)
        # Files that hold no Secrets are all there is to read, so nothing is missing from them.
        self.error = installation.secrets_error if installation.in_cluster else None

    def server_of(self, destination: Destination) -> str | None:
        """Return the destination's server. Argo CD refuses a name that several servers have, so that gives None."""
        if destination.server:
            return destination.server.rstrip("/")
        servers = self.servers.get(destination.name or "", ())
        return next(iter(servers)) if len(servers) == 1 else None

    def spellings(self, destination: Destination) -> set[str]:
        server = self.server_of(destination) or ""
        return {destination.name or "", server, *self.names.get(server, ())} - {""}


_DIRECTORIES: WeakKeyDictionary[Installation, _Directory] = WeakKeyDictionary()


def _directories(view: FleetView) -> dict[str, _Directory]:
    """Return each plane's directory, by the plane's name."""
    return {plane: _directory(installation) for plane, installation in view.installations().items()}


def _directory(installation: Installation) -> _Directory:
    if installation not in _DIRECTORIES:
        _DIRECTORIES[installation] = _Directory(installation)
    return _DIRECTORIES[installation]


def secrets_of(installation: Installation, destination: Destination) -> Collection[Cluster]:
    """Return the Secrets that describe the destination's cluster, as far as they can be read."""
    if not installation.clusters:
        return ()
    directory = _directory(installation)
    return directory.secrets.get(directory.server_of(destination) or "", ())


def _unreadable(plane: str, what: str, cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"plane {plane}: {what}, since cluster Secrets cannot be read: {cause}")


class WantedClusters:
    """The names and servers that a filter asks for. Make it on the event loop."""

    def __init__(self, view: FleetView, clusters: Collection[str]) -> None:
        self._directories = _directories(view)
        self._wanted = {*clusters, *(cluster.rstrip("/") for cluster in clusters)} - {""}
        self._has_server = any("://" in cluster for cluster in self._wanted)
        self._has_name = any("://" not in cluster for cluster in self._wanted - {IN_CLUSTER_NAME})
        self._known: dict[tuple[str, str | None, str | None], bool | SourceUnavailable] = {}

    def match(self, plane: str, destination: Destination) -> bool | SourceUnavailable:
        """Tell whether the destination is one of the clusters, or return why that is not known."""
        key = (plane, destination.server, destination.name)
        if key not in self._known:
            self._known[key] = self._match(plane, destination)
        return self._known[key]

    def _match(self, plane: str, destination: Destination) -> bool | SourceUnavailable:
        directory = self._directories[plane]
        if not self._wanted.isdisjoint(directory.spellings(destination)):
            return True
        lacks_name = self._has_name and destination.server
        lacks_server = self._has_server and destination.name and not directory.server_of(destination)
        if directory.error and (lacks_name or lacks_server):
            return _unreadable(plane, "a cluster's name cannot be matched with its server", directory.error)
        return False


class ClusterGroups:
    """Gives each cluster one label, for counts and reports. Make it on the event loop."""

    def __init__(self, view: FleetView) -> None:
        self._directories, self._add_warning = _directories(view), view.add_warning
        self._known: dict[tuple[str, str | None, str | None], str | None] = {}
        self._planes_with_servers: set[str] = set()
        self._planes_with_names: set[str] = set()

    def label(self, plane: str, destination: Destination) -> str | None:
        """Return the cluster's name, or its server if no name is known. The reply says if one may have two labels."""
        key = (plane, destination.server, destination.name)
        if key not in self._known:
            directory = self._directories[plane]
            names = directory.names.get(directory.server_of(destination) or "", ())
            self._known[key] = min(names, default=destination.name or directory.server_of(destination))
            if directory.error:
                self._warn_if_mixed(plane, destination, directory.error)
        return self._known[key]

    def _warn_if_mixed(self, plane: str, destination: Destination, cause: str) -> None:
        if destination.server:
            self._planes_with_servers.add(plane)
        elif destination.name not in (None, IN_CLUSTER_NAME):
            self._planes_with_names.add(plane)
        if plane in self._planes_with_servers & self._planes_with_names:
            self._add_warning(_unreadable(plane, "a cluster may be listed both by name and by server", cause))

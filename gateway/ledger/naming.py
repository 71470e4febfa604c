"""Finds a past app's service, environment and cluster, from today's settings and the labels that it had at the time."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gateway.errors import SourceUnavailable
from gateway.fleet.clusters import ClusterGroups, WantedClusters
from gateway.fleet.view import FleetView
from gateway.ledger.records import AppIdentity


class _PastCluster(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


class PastNaming:
    """Make it on the event loop. Its methods read no record of the fleet, so a database thread may call them."""

    def __init__(self, view: FleetView, clusters: Collection[str] = ()) -> None:
        """`clusters` are the names and servers that `is_in_clusters` tests for."""
        self._wanted_clusters, self._cluster_groups = WantedClusters(view, clusters), ClusterGroups(view)
        self._naming, self._add_warning = view.naming, view.add_warning
        self._installations = view.installations()

    def service(self, identity: AppIdentity) -> str:
        return self._naming.declared_service(identity.metadata) or identity.name

    def cluster(self, identity: AppIdentity) -> str | None:
        return self._cluster_groups.label(identity.project_key.plane, identity.destination)

    def is_in_clusters(self, identity: AppIdentity) -> bool:
        """Tell whether the app deployed to one of the clusters. If that is unknown, have the reply say why."""
        match = self._wanted_clusters.match(identity.project_key.plane, identity.destination)
        if isinstance(match, SourceUnavailable):
            self._add_warning(match)
        return match is True

    def environment(self, identity: AppIdentity) -> str | None:
        """Return the environment. If that is unknown, return None and have the reply say why."""
        metadata = identity.metadata
        if own := self._naming.declared_environment(metadata):
            return own
        if metadata.cluster_labels:  # Every cluster Secret has the label that gives its type.
            return self._naming.declared_environment(
                _PastCluster(metadata.cluster_labels, metadata.cluster_annotations)
            )
        # No Secret was stored, as when the app was recorded before Secrets had loaded. Today's stands in for it.
        try:
            return self._naming.cluster_environment(
                identity.destination, self._installations[identity.project_key.plane]
            )
        except SourceUnavailable as error:
            self._add_warning(error.with_traceback(None))
            return None

"""Finds a past app's service and environment, from today's settings and the labels that it had at the time."""

from collections.abc import Mapping
from typing import NamedTuple

from gateway.errors import SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.ledger.records import AppIdentity


class _PastCluster(NamedTuple):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]


class PastNaming:
    """Make it on the event loop. Its methods read no record of the fleet, so a database thread may call them."""

    def __init__(self, view: FleetView) -> None:
        self._naming, self._add_warning = view.naming, view.add_warning
        self._installations = view.installations()

    def service(self, identity: AppIdentity) -> str:
        return self._naming.declared_service(identity.metadata) or identity.name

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

"""Chooses the labels and annotations that are stored with an app, for scopes to match later."""

from collections import defaultdict
from collections.abc import Iterable

from gateway.fleet.naming import could_be_name
from gateway.ledger.observations import Observation
from gateway.ledger.records import Metadata
from gateway.ledger.redaction import Redactor
from gateway.model.application import Destination
from gateway.model.installation import Cluster


class MetadataReader:
    def __init__(self, redactor: Redactor, clusters: Iterable[Cluster]) -> None:
        self._redactor = redactor
        self._by_name: defaultdict[str, list[Cluster]] = defaultdict(list)
        self._by_server: defaultdict[str, list[Cluster]] = defaultdict(list)
        for cluster in clusters:
            self._by_name[cluster.name].append(cluster)
            self._by_server[cluster.server.rstrip("/")].append(cluster)

    def read(self, observation: Observation) -> Metadata:
        cluster = self._cluster(observation.app.destination)
        return Metadata(
            labels=observation.app.labels,
            annotations=self._names(observation.app.annotations),
            cluster_labels=cluster.labels if cluster else {},
            cluster_annotations=self._names(cluster.annotations) if cluster else {},
        )

    def _cluster(self, destination: Destination) -> Cluster | None:
        """Return the destination's Secret. If it has several, none is chosen, since they may disagree."""
        found = None
        if destination.server:
            found = self._by_server.get(destination.server.rstrip("/"))
        elif destination.name:
            found = self._by_name.get(destination.name)
        return found[0] if found and len(found) == 1 else None

    def _names(self, annotations: dict[str, str]) -> dict[str, str]:
        """Keep those that could name a service or an environment. The rest are large, or change all the time."""
        kept = {key: value for key, value in annotations.items() if could_be_name(value)}
        return self._redactor.strings(kept)

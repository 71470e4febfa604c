"""Chooses the labels and annotations that are stored with an app, for scopes to match later."""

import re
from collections.abc import Iterable

from gateway.history.ledger.observations import Observation
from gateway.history.ledger.records import Metadata
from gateway.history.ledger.redaction import Redactor
from gateway.model.installation import Cluster

# Only an annotation that could name a service or an environment is kept. The rest are large, or change all the time.
_NAME = re.compile(r"[\w][\w ./:-]{0,127}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT|\d{9,}$")


class MetadataReader:
    def __init__(self, redactor: Redactor, clusters: Iterable[Cluster]) -> None:
        self._redactor = redactor
        self._by_name: dict[str | None, Cluster] = {cluster.name: cluster for cluster in clusters if cluster.name}
        self._by_server = {cluster.server.rstrip("/"): cluster for cluster in clusters if cluster.server}

    def read(self, observation: Observation) -> Metadata:
        destination = observation.app.destination
        cluster = self._by_name.get(destination.name) or self._by_server.get((destination.server or "").rstrip("/"))
        return Metadata(
            labels=observation.app.labels,
            annotations=self._names(observation.app.annotations),
            cluster_labels=cluster.labels if cluster else {},
            cluster_annotations=self._names(cluster.annotations) if cluster else {},
        )

    def _names(self, annotations: dict[str, str]) -> dict[str, str]:
        kept = {key: value for key, value in annotations.items() if _NAME.fullmatch(value) and not _TIME.match(value)}
        return self._redactor.strings(kept)

"""Reads which service an app belongs to, and which environment it runs in, from labels and annotations."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Protocol
from weakref import WeakKeyDictionary

from gateway.errors import SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.model.application import App, Destination
from gateway.model.hidden import Hidden
from gateway.model.installation import Cluster, Installation
from gateway.model.metadata import Record
from gateway.values.masking import Masker

KARGO_STAGE = "kargo.akuity.io/authorized-stage"
DEFAULT_SERVICE_KEYS = (
    "app.kubernetes.io/name",
    "codefresh.io/product",
    "backstage.io/kubernetes-id",
    "service",
    "app",
)
DEFAULT_ENVIRONMENT_KEYS = ("env", "environment", "tags.datadoghq.com/env", KARGO_STAGE)
DEFAULT_ENVIRONMENTS = (
    *("dev", "develop", "development"),
    *("test", "testing", "qa", "uat"),
    *("stage", "staging", "stg", "preprod", "pre-prod"),
    *("prod", "production", "prd"),
)

_NAME = re.compile(r"\w[\w ./:,-]{0,127}")  # A comma separates Kargo's stages.
_TIME = re.compile(r"\d{4}-\d\d-\d\dT|\d{9,}$")


class Labelled(Protocol):
    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def annotations(self) -> Mapping[str, str]: ...


class _Declared(Record, frozen=True):
    """An app's own names, with the labels and annotations that they were read from."""

    labels: Mapping[str, str]
    packed_notes: Hidden[bytes] | None
    service: str
    environment: str | None


def could_be_name(annotation: str) -> bool:
    """Tell a name from the documents and times that annotations also hold."""
    return bool(_NAME.fullmatch(annotation)) and not _TIME.match(annotation)


def _kargo_stage(text: str) -> str | None:
    """Read `project:stage`. A list of several stages names no one environment."""
    stages = {entry.partition(":")[2].strip() for entry in text.split(",")}
    return (stages.pop() or None) if len(stages) == 1 else None


class _ClusterEnvironments:
    """The environment of each cluster Secret, by the two ways in which an app can name its destination."""

    def __init__(self, environments: Iterable[tuple[Cluster, str | None]]) -> None:
        by_name: defaultdict[str, set[str | None]] = defaultdict(set)
        by_server: defaultdict[str, set[str | None]] = defaultdict(set)
        for cluster, environment in environments:
            by_name[cluster.name].add(environment)
            by_server[cluster.server.rstrip("/")].add(environment)
        # Several Secrets may describe one cluster. If they disagree, none is chosen.
        self._by_name = {name: found.pop() for name, found in by_name.items() if name and len(found) == 1}
        self._by_server = {server: found.pop() for server, found in by_server.items() if server and len(found) == 1}

    def of(self, destination: Destination) -> str | None:
        if destination.server:
            return self._by_server.get(destination.server.rstrip("/"))
        return self._by_name.get(destination.name or "")


class Naming:
    """Applies --service-key, --environment-key and --environment."""

    def __init__(
        self,
        masker: Masker,
        service_keys: Sequence[str] = DEFAULT_SERVICE_KEYS,
        environment_keys: Sequence[str] = DEFAULT_ENVIRONMENT_KEYS,
        environments: Sequence[str] = DEFAULT_ENVIRONMENTS,
    ) -> None:
        self._masker = masker
        self._service_keys = service_keys
        self._environment_keys = environment_keys
        self._positions = {name: position for position, name in enumerate(dict.fromkeys(map(str.lower, environments)))}
        self._clusters: WeakKeyDictionary[Installation, _ClusterEnvironments] = WeakKeyDictionary()
        self._declared: dict[str, _Declared] = {}  # by app id
        self.environment_order = lru_cache(maxsize=1024)(self._environment_order)
        self._name_in_annotation = lru_cache(maxsize=4096)(self._read_annotation)

    def declared_service(self, item: Labelled) -> str | None:
        return self._first(self._service_keys, item)

    def declared_environment(self, item: Labelled) -> str | None:
        return self._first(self._environment_keys, item)

    def service(self, app: App) -> str:
        return self._declared_by(app).service

    def own_environment(self, app: App) -> str | None:
        return self._declared_by(app).environment

    def cluster_environment(self, destination: Destination, installation: Installation) -> str | None:
        """Return the environment that the destination's cluster Secret has. Raises if Secrets cannot be read."""
        # Files that hold no Secrets are all there is to read, so nothing is missing from them.
        if installation.secrets_error and installation.in_cluster and self._environment_keys:
            raise SourceUnavailable(
                f"plane {installation.plane}: the environment of an app with no --environment-key is unknown, "
                f"since cluster Secrets cannot be read: {installation.secrets_error}"
            )
        clusters = self._clusters.get(installation)
        if clusters is None:
            environments = ((cluster, self.declared_environment(cluster)) for cluster in installation.clusters)
            clusters = self._clusters[installation] = _ClusterEnvironments(environments)
        return clusters.of(destination)

    def _environment_order(self, name: str | None) -> tuple[int, str]:
        """Return a sort key: the listed environments first, then the others by name, then None."""
        listed = len(self._positions)
        if name is None:
            return listed + 1, ""
        return self._positions.get(name.lower(), listed), name

    def forget(self, app_id: str) -> None:
        self._declared.pop(app_id, None)

    def _declared_by(self, app: App) -> _Declared:
        """Read the app's own names once for each record, since that decodes its annotations."""
        known = self._declared.get(app.id)
        if known is None or known.labels is not app.labels or known.packed_notes is not app.packed_notes:
            service = self.declared_service(app) or app.name
            known = _Declared(app.labels, app.packed_notes, service, self.declared_environment(app))
            self._declared[app.id] = known
        return known

    def _first(self, keys: Sequence[str], item: Labelled) -> str | None:
        labels = item.labels
        annotations = None  # An app's annotations are decoded at each use, so they are read late and once.
        for key in keys:
            if label := labels.get(key):
                return label
            if annotations is None:
                annotations = item.annotations
            text = annotations.get(key)
            if not text or not could_be_name(text):
                continue
            if name := self._name_in_annotation(key, text):
                return name
        return None

    def _read_annotation(self, key: str, text: str) -> str | None:
        """Return the name in an annotation. One that would be masked names nothing, since names are served as is."""
        if key == KARGO_STAGE:
            return _kargo_stage(text)
        is_shown = self._masker.mask({key: without_credentials(text)})[key] == text
        return text if is_shown else None

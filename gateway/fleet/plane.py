"""Holds and indexes the records of one plane, which is one cluster that runs Argo CD."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from gateway.errors import SourceUnavailable
from gateway.fleet.feeds import Availability, StoredFeed
from gateway.fleet.index import Index
from gateway.fleet.parents import listed_app_keys
from gateway.formats.times import Timestamp, to_timestamp
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Cluster, ConfigMap, Installation, RepoSecret
from gateway.model.kinds import ConfigMapNames, FeedState, Key, Kind
from gateway.model.palette import PaletteApp, PaletteTarget
from gateway.model.plane_info import FoundVersion, PlaneInfo, capabilities_by_destination, find_argocd_version

SET_UP_KINDS = (Kind.PROJECT, Kind.SECRET, Kind.CONFIG_MAP)
TARGET_KINDS = (Kind.PALETTE_PROFILE, Kind.PALETTE_GROUP, Kind.PALETTE_CLUSTER)
_LISTED_KINDS = (Kind.APPLICATION, Kind.APP_SET, Kind.PALETTE_APP)
_PALETTE_GROUPS = Kind.PALETTE_APP.value.groups


class RecordChange(NamedTuple):
    """One record before and after a change. `old` is None for a new object, and `new` for a deleted one."""

    old: Any
    new: Any


# Called with the changed records of a kind, or with none when only its availability changed.
Listener = Callable[["Plane", Kind, Sequence[RecordChange]], None]


def managed_palette_keys(app: App) -> list[Key]:
    return [
        ((resource.namespace or "") if resource.group == _PALETTE_GROUPS[0] else "", resource.name)
        for resource in app.resource_table.of_kind("Application")
        if resource.group in _PALETTE_GROUPS
    ]


def _plural(kind: Kind) -> str:
    prefix = "Palette " if kind.value.family == "palette" else ""
    return f"{prefix}{kind.value.kind}s"


@dataclass(frozen=True)
class PlaneOptions:
    argocd_namespace: str = "argocd"
    config_maps: ConfigMapNames = ConfigMapNames()  # noqa: RUF009 - frozen
    in_cluster: bool = True
    application_namespaces: tuple[str, ...] = ()  # managed, besides those that argocd-cmd-params-cm names


class PlaneStatus(NamedTuple):
    """What any caller may know about a plane. It leads to none of the plane's records."""

    name: str
    installed: bool | None
    reason: str | None
    stale: bool
    last_contact_at: Timestamp | None


class Plane:
    """Holds what one source has read. Resolvers never hold a Plane: a FleetView gives them records and statuses."""

    def __init__(self, name: str, options: PlaneOptions, listener: Listener) -> None:
        self.name, self.options, self._listener = name, options, listener
        self.feeds: dict[Kind, list[StoredFeed]] = {kind: [] for kind in Kind}
        self.tables: dict[Kind, dict[Key, Any]] = {kind: {} for kind in Kind}
        self.availability = {kind: Availability.of([]) for kind in Kind}
        self.apps: dict[Key, App] = self.tables[Kind.APPLICATION]
        self.app_sets: dict[Key, AppSet] = self.tables[Kind.APP_SET]
        self.palette_apps: dict[Key, PaletteApp] = self.tables[Kind.PALETTE_APP]
        self.app_index: Index[App] = Index(
            {
                "name": lambda app: (app.name,),
                "project": lambda app: (app.effective_project,),
                "app_set": lambda app: (app.app_set_name,),
                "destination_namespace": lambda app: (app.destination.namespace,),
                "manages": managed_palette_keys,
                "lists_app": listed_app_keys,
            }
        )
        self.palette_index: Index[PaletteApp] = Index(
            {"annotation": lambda item: (item.annotated_app,), "tracked_by": lambda item: (item.tracked_by,)}
        )
        self.target_indexes: dict[Kind, Index[PaletteTarget]] = {
            kind: Index(
                {"uid": lambda item: (item.external_name, item.uid), "namespace": lambda item: (item.namespace,)}
            )
            for kind in TARGET_KINDS
        }
        self._indexes: dict[Kind, Index[Any]] = {
            Kind.APPLICATION: self.app_index,
            Kind.PALETTE_APP: self.palette_index,
            **self.target_indexes,
        }
        # What gateway.fleet.palette has worked out, by id, with the record that it is for. `_notify` drops what is old.
        self.cached_matches: dict[str, tuple[App, list[Any]]] = {}
        self.cached_profiles: dict[str, tuple[PaletteApp, PaletteTarget | None]] = {}
        self.info = PlaneInfo()
        self.first_polls: list[asyncio.Future[Any]] = []  # of `info`; the plane is loading until they are done
        self._installation: Installation | None = None
        self.installed: bool | None = False
        self.stale = False  # the apps are incomplete, or something that was being watched no longer is

    def feed(self, kind: Kind, scope: str) -> StoredFeed:
        feed = StoredFeed(scope, partial(self._records_changed, kind), partial(self._state_changed, kind))
        self.feeds[kind].append(feed)
        self._state_changed(kind)
        return feed

    @property
    def loading(self) -> bool:
        is_listing = any(known.loading for known in self.availability.values())
        return is_listing or not all(poll.done() for poll in self.first_polls)

    @property
    def listed_so_far(self) -> int:
        return sum(feed.listed_so_far for feeds in self.feeds.values() for feed in feeds)

    @property
    def reason(self) -> str | None:
        return self.availability[Kind.APPLICATION].reason or self._broken()

    @property
    def contacted_at(self) -> float | None:
        return max((feed.contacted_at for feed in self.feeds[Kind.APPLICATION] if feed.contacted_at), default=None)

    @property
    def last_contact_at(self) -> Timestamp | None:
        seconds = self.contacted_at
        return to_timestamp(datetime.fromtimestamp(seconds, UTC)) if seconds else None

    def status(self) -> PlaneStatus:
        return PlaneStatus(self.name, self.installed, self.reason, self.stale, self.last_contact_at)

    def unavailable(self, kind: Kind) -> SourceUnavailable:
        reason = self.availability[kind].never_loaded_reason
        return SourceUnavailable(f"plane {self.name}: reading {_plural(kind)}: {reason}")

    def describe_unread_files(self) -> list[str]:
        """Say which lists may lack objects because of a broken file, or of what `--expand` could not follow."""
        if self.options.in_cluster:
            return []
        return [
            f"plane {self.name}: {_plural(kind)} may be missing: {feed.reason}"
            for kind in _LISTED_KINDS
            for feed in self.feeds[kind]
            if feed.state is FeedState.FAILED
        ]

    def require(self, kind: Kind) -> None:
        """Raise unless every object of the kind has been seen, so that finding none means there is none."""
        if self.availability[kind].never_loaded_reason:
            raise self.unavailable(kind)

    @property
    def installation(self) -> Installation:
        if self._installation is None:
            self._installation = self._describe_installation()
        return self._installation

    def update_info(self, info: PlaneInfo) -> None:
        if info != self.info:
            self.info = info
            self._notify(Kind.CONFIG_MAP, ())  # Listeners look for a new installation after any of the set-up's kinds.

    @property
    def runs_a_fork(self) -> bool:
        """Whether the settings have another name than Argo CD's, or the projects another API group."""
        if self._argocd_cm:
            return False
        if self._config_map(self.options.config_maps.settings)[0] is not None:
            return True
        groups = {feed.scope.partition("/")[0] for feed in self.feeds[Kind.PROJECT] if feed.records}
        return self.options.in_cluster and bool(groups) and "argoproj.io" not in groups

    @property
    def argocd_version(self) -> FoundVersion | None:
        """Argo CD's version. It is None for a fork, whose version numbers are its own."""
        if self.runs_a_fork:
            return None
        return find_argocd_version(self.info, self._argocd_cm.version if self._argocd_cm else None)

    @property
    def _argocd_cm(self) -> ConfigMap | None:
        return self.tables[Kind.CONFIG_MAP].get((self.options.argocd_namespace, "argocd-cm"))

    def _broken(self) -> str | None:
        return next((known.stale_reason for known in self.availability.values() if known.stale_reason), None)

    def _state_changed(self, kind: Kind) -> None:
        self.availability[kind] = Availability.of(self.feeds[kind])
        apps = self.availability[Kind.APPLICATION]
        self.installed = None if apps.unknown else apps.served
        self.stale = apps.stale or self._broken() is not None
        self._notify(kind, ())

    def _records_changed(self, kind: Kind, keys: Iterable[Key]) -> None:
        table = self.tables[kind]
        index = self._indexes.get(kind)
        changes = []
        feeds = [feed.records for feed in self.feeds[kind] if feed.records]
        for key in keys:
            # Two API groups can hold an object of one name. The first group's counts.
            holder = next((records for records in feeds if key in records), None)
            old = table.get(key)
            new = holder[key] if holder else None
            if old is new:
                continue
            if new is None:
                del table[key]
            else:
                table[key] = new
            changes.append(RecordChange(old, new))
        if changes:
            if index:
                index.change(changes)
            self._notify(kind, changes)

    def _notify(self, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if kind in SET_UP_KINDS and self._installation:
            # Caches key on its identity, so a watch that merely reconnects must not make a new one.
            described = None if changes else self._describe_installation()
            if described is None or not described.has_same_content(self._installation):
                self._installation = described
        self._drop_cached_joins(kind, changes)
        self._listener(self, kind, changes)

    def _drop_cached_joins(self, kind: Kind, changes: Sequence[RecordChange]) -> None:
        if kind in (Kind.PALETTE_APP, Kind.PALETTE_PROFILE):
            self.cached_profiles.clear()
        if kind is Kind.PALETTE_APP or kind in SET_UP_KINDS:
            self.cached_matches.clear()
        elif kind is Kind.APPLICATION and self.cached_matches:
            for old, new in changes:
                changed = old or new
                for app in (changed, *self.app_index.find("name", changed.name)):  # An annotation may give a bare name.
                    self.cached_matches.pop(app.id, None)

    def _config_map(self, names: tuple[str, ...]) -> tuple[Mapping[str, str] | None, str | None]:
        """Return the data of the first of these ConfigMaps that exists, or else any error in looking for them."""
        for name in names:
            if found := self.tables[Kind.CONFIG_MAP].get((self.options.argocd_namespace, name)):
                return found.data, None
        return None, Availability.of(
            [feed for feed in self.feeds[Kind.CONFIG_MAP] if feed.scope in names]
        ).never_loaded_reason

    def _describe_installation(self) -> Installation:
        namespace, names = self.options.argocd_namespace, self.options.config_maps
        secrets = [secret for (at, _), secret in sorted(self.tables[Kind.SECRET].items()) if at == namespace]
        policy, policy_error = self._config_map(names.policy)
        if policy is None and not policy_error:
            policy_error = f"there is no ConfigMap {namespace}/{names.policy[0]}"
        settings, settings_error = self._config_map(names.settings)
        parameters, parameters_error = self._config_map(names.parameters)
        clusters = tuple(secret for secret in secrets if isinstance(secret, Cluster))
        found = self.argocd_version
        argocd_version = found.version if found else None
        further = self.options.application_namespaces
        checks_namespaces = self.options.in_cluster or further or parameters is not None or parameters_error
        return Installation(
            plane=self.name,
            namespace=namespace,
            in_cluster=self.options.in_cluster,
            projects={name: project for (at, name), project in self.tables[Kind.PROJECT].items() if at == namespace},
            projects_error=self.availability[Kind.PROJECT].never_loaded_reason,
            clusters=clusters,
            repo_secrets=tuple(secret for secret in secrets if isinstance(secret, RepoSecret)),
            secrets_error=self.availability[Kind.SECRET].never_loaded_reason,
            policy=policy or {},
            policy_error=policy_error,
            settings=settings or {},
            settings_error=settings_error,
            parameters=parameters or {},
            parameters_error=parameters_error,
            argocd_version=argocd_version,
            capabilities=capabilities_by_destination(self.info, clusters, argocd_version),
            further_namespaces=further if checks_namespaces else None,
            known_hosts=(self._config_map(names.known_hosts)[0] or {}).get("ssh_known_hosts", ""),
            tls_certificates=self._config_map(names.tls_certificates)[0] or {},
        )

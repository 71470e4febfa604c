"""The Kubernetes kinds that are read, and the interface through which a source stores their records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, Protocol

import msgspec

from gateway.model.app_set import decode_app_set
from gateway.model.application_decoding import decode_application
from gateway.model.installation import ARGOCD_GROUPS as ARGOCD_GROUPS
from gateway.model.installation_decoding import decode_config_map, decode_project, decode_secret
from gateway.model.palette import decode_palette_app, decode_palette_target

Key = tuple[str, str]  # namespace (empty if cluster-scoped) and name
Decoder = Callable[[bytes | msgspec.Raw, str], Any]  # (JSON, plane name) to a record or None; raises ValueError


@dataclass(frozen=True)
class KindInfo:
    kind: str
    plural: str
    decode: Decoder
    family: Literal["argocd", "palette", "core"]
    groups: tuple[str, ...] = ()  # the API groups of a Palette kind; those of Argo CD come from a setting


def _palette(kind: str, prefix: str, decode: Decoder) -> KindInfo:
    groups = (f"{prefix}.palette.m.crossplane.io", f"{prefix}.palette.crossplane.io")  # namespaced, then legacy
    return KindInfo(kind, f"{kind.lower()}s", decode, "palette", groups)


class Kind(Enum):
    APPLICATION = KindInfo("Application", "applications", decode_application, "argocd")
    APP_SET = KindInfo("ApplicationSet", "applicationsets", decode_app_set, "argocd")
    PROJECT = KindInfo("AppProject", "appprojects", decode_project, "argocd")
    SECRET = KindInfo("Secret", "secrets", decode_secret, "core")
    CONFIG_MAP = KindInfo("ConfigMap", "configmaps", decode_config_map, "core")
    PALETTE_APP = _palette("Application", "spectrocloud", decode_palette_app)
    PALETTE_PROFILE = _palette("Profile", "application", decode_palette_target)
    PALETTE_GROUP = _palette("Group", "cluster", decode_palette_target)
    PALETTE_CLUSTER = _palette("Cluster", "virtual", decode_palette_target)

    __hash__ = object.__hash__  # Enum's own is Python code, and joins look tables up by kind for every app.


@dataclass(frozen=True)
class ConfigMapNames:
    """The names of Argo CD's ConfigMaps. In each field, the first name that exists is used."""

    policy: tuple[str, ...] = ("argocd-rbac-cm",)
    settings: tuple[str, ...] = ("argocd-cm", "hanzocd-cm")
    parameters: tuple[str, ...] = ("argocd-cmd-params-cm",)
    known_hosts: tuple[str, ...] = ("argocd-ssh-known-hosts-cm",)
    tls_certificates: tuple[str, ...] = ("argocd-tls-certs-cm",)

    def all(self) -> tuple[str, ...]:
        return (*self.policy, *self.settings, *self.parameters, *self.known_hosts, *self.tls_certificates)


class FeedState(Enum):
    LOADING = "loading"  # the first list is not in yet
    LIVE = "live"
    NOT_SERVED = "not served"  # the cluster does not have this kind, so there are no such objects
    STALE = "stale"  # loaded once, and now disconnected
    FAILED = "failed"  # never loaded, because of an error
    FORBIDDEN = "forbidden"  # never loaded, because the gateway lacks a permission


class Feed(Protocol):
    """Receives one stream of records: a kind, in one API group and one scope."""

    def replace(self, records: Mapping[Key, Any]) -> None:
        """Swap in a whole list, in one step."""

    def put(self, key: Key, record: Any | None) -> None:
        """Add or change one record; None removes it."""

    def report(self, state: FeedState, reason: str | None = None) -> None:
        """Set the feed's state. Report LIVE on each contact with the server, which records the time of that contact."""

    def progress(self, loaded: int) -> None:
        """Report how many objects the list in progress has returned so far."""


class RecordStore(Protocol):
    """The part of a plane that a source writes to."""

    name: str

    def feed(self, kind: Kind, scope: str) -> Feed:
        """Open a feed in the state LOADING. `scope` tells a kind's feeds apart; for a ConfigMap it is its name."""

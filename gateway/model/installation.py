"""How one Argo CD is set up: its projects, clusters, repository credentials and ConfigMaps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import msgspec
from cachetools import LRUCache
from goduration import Duration

from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.argocd_settings import Place
from gateway.model.capabilities import UNKNOWN_CAPABILITIES, Capabilities
from gateway.model.metadata import Record
from gateway.model.namespaces import (
    APP_SET_NAMESPACES,
    APPLICATION_NAMESPACES,
    Management,
    NamespaceRules,
    namespace_patterns,
)
from gateway.model.releases import Release, is_exact, release_of
from gateway.model.sync_windows import SyncWindow
from gateway.model.trust import Trust
from gateway.model.unsupported import Unsupported, unsupported_among

ARGOCD_GROUPS = ("argoproj.io", "apps.hanzo.ai")
SECRET_TYPE_LABEL = "secret-type"
_OPTIONAL_TOOLS = ("helm", "kustomize", "jsonnet")


def key_prefix(group: str) -> str:
    """Return the prefix of Argo CD's own labels and annotations, under an API group."""
    return "argocd.argoproj.io" if group == "argoproj.io" else group


class ProjectRole(Record, frozen=True):
    name: str
    policies: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None


class DestinationRule(Record, frozen=True):
    server: str = ""
    name: str = ""
    namespace: str = ""


class KindRule(Record, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""  # only in the lists of cluster-scoped kinds


class Project(Record, frozen=True):
    namespace: str
    name: str
    source_repos: tuple[str, ...] = ()
    source_namespaces: tuple[str, ...] = ()
    roles: tuple[ProjectRole, ...] = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    sync_windows: tuple[SyncWindow, ...] = ()
    destinations: tuple[DestinationRule, ...] = ()
    permits_only_own_clusters: bool = False
    allowed_cluster_kinds: tuple[KindRule, ...] = ()
    denied_cluster_kinds: tuple[KindRule, ...] = ()
    allowed_namespaced_kinds: tuple[KindRule, ...] | None = None  # None allows all
    denied_namespaced_kinds: tuple[KindRule, ...] = ()


class Cluster(Record, frozen=True):
    """A cluster Secret, less its credentials."""

    secret_name: str
    name: str
    server: str
    project: str
    labels: dict[str, str]
    annotations: dict[str, str]
    unsupported: tuple[Unsupported, ...] = ()
    namespaces: tuple[str, ...] = ()  # the only ones that Argo CD manages there; empty for all
    cluster_resources: bool = False  # With `namespaces`, it still manages cluster-scoped objects.


class RepoSecret(Record, frozen=True):
    """A `repository` Secret, or a `repo-creds` one, whose URL is a prefix."""

    secret_name: str
    url: str
    is_prefix: bool = False
    project: str = ""
    type: str = "git"
    username: str = ""
    password: str = ""
    bearer_token: str = ""
    ssh_private_key: str = ""
    tls_client_cert_data: str = ""
    tls_client_cert_key: str = ""
    github_app_id: str = ""
    github_app_installation_id: str = ""
    github_app_private_key: str = ""
    github_app_enterprise_base_url: str = ""
    insecure: bool = False
    name: str = ""  # by which a Chart.yaml can refer to it, as @name or alias:name
    enable_oci: bool = False
    insecure_oci_force_http: bool = False
    enable_lfs: bool = False
    unsupported: tuple[Unsupported, ...] = ()

    def __repr__(self) -> str:
        return f"RepoSecret({self.secret_name!r})"


class ConfigMap(Record, frozen=True):
    name: str
    data: dict[str, str]
    version: str | None = None  # its app.kubernetes.io/version label


@dataclass(frozen=True, eq=False)
class Installation:
    """One Argo CD's set-up at one time. A change makes a new one, so its identity can key a cache.

    Each `*_error` says why that part is unknown. Unknown is not the same as empty.
    """

    plane: str
    namespace: str = "argocd"
    in_cluster: bool = True  # False for files, whose projects restrict nothing
    projects: Mapping[str, Project] = field(default_factory=dict)
    projects_error: str | None = None
    clusters: tuple[Cluster, ...] = ()
    repo_secrets: tuple[RepoSecret, ...] = ()
    secrets_error: str | None = None
    policy: Mapping[str, str] = field(default_factory=dict)  # argocd-rbac-cm
    policy_error: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)  # argocd-cm
    settings_error: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)  # argocd-cmd-params-cm
    known_hosts: str = ""  # argocd-ssh-known-hosts-cm
    tls_certificates: Mapping[str, str] = field(default_factory=dict)  # argocd-tls-certs-cm, by host
    parameters_error: str | None = None
    argocd_version: str | None = None  # such as v3.4.3, or BEFORE_3_5 or SINCE_3_5 of `releases`
    capabilities: Mapping[str, Capabilities] = field(default_factory=dict)  # by each cluster's server, and by its name
    # --application-namespace. None when no namespace is checked: files that say nothing of the managed ones.
    further_namespaces: tuple[str, ...] | None = ()
    trust: Trust | None = None  # set in the copy with which a proposal is read

    def has_same_content(self, other: "Installation") -> bool:
        return all(getattr(self, each.name) == getattr(other, each.name) for each in fields(self))

    def has(self, behaviour: Release) -> bool:
        """Tell whether this Argo CD is new enough for one of the behaviours in `releases`."""
        return release_of(self.argocd_version) >= behaviour

    @property
    def may_be_older(self) -> bool:
        """Whether an Argo CD runs here whose release is only assumed."""
        return self.in_cluster and not is_exact(self.argocd_version)

    def capabilities_of(self, cluster: str | None) -> Capabilities:
        """Return what is known of the cluster that a destination names by its `server` or its `name`."""
        return self.capabilities.get((cluster or "").rstrip("/"), UNKNOWN_CAPABILITIES)

    @cached_property
    def namespace_rules(self) -> NamespaceRules | None:
        further = self.further_namespaces
        if further is None:
            return None
        return NamespaceRules(
            home=self.namespace,
            for_apps=namespace_patterns(self.parameters.get(APPLICATION_NAMESPACES, "")) + further,
            for_app_sets=namespace_patterns(self.parameters.get(APP_SET_NAMESPACES, "")) + further,
            by_project={name: each.source_namespaces for name, each in self.projects.items() if each.source_namespaces},
            parameters_error=self.parameters_error,
            projects_error=self.projects_error,
        )

    def management_of(self, item: App | AppSet) -> Management:
        rules = self.namespace_rules
        return rules.management_of(item) if rules else Management.MANAGED

    def for_object(self, item: App | AppSet) -> "Installation":
        """Return what may be used on behalf of an object: no Secrets, unless Argo CD is known to manage it.

        The copy has a `secrets_error` of its own. That is part of the cache key of every clone and result, so
        nothing that was read with the Secrets is reused.
        """
        if item.namespace == self.namespace or not (rules := self.namespace_rules):
            return self
        management = rules.management_of(item)
        if management is Management.MANAGED:
            return self
        if management not in self._without_secrets:
            reason = f"they are withheld from this object, since {rules.explain(management)}"
            self._without_secrets[management] = replace(
                self, clusters=(), repo_secrets=(), secrets_error=reason, further_namespaces=None
            )
        return self._without_secrets[management]

    def limited_to(self, trust: Trust | None) -> "Installation":
        """Return what may be used on behalf of a proposal. None, for a spec that is in use, limits nothing."""
        if trust is None:
            return self
        if trust not in self._limited:
            clusters = tuple(each for each in self.clusters if each.secret_name not in trust.withheld_clusters)
            withheld = [each for each in self.clusters if each.secret_name in trust.withheld_clusters]
            names = {name for each in withheld for name in (each.name, each.server.rstrip("/"))}
            capabilities = {name: each for name, each in self.capabilities.items() if name not in names}
            self._limited[trust] = replace(self, trust=trust, clusters=clusters, capabilities=capabilities)
        return self._limited[trust]

    def project_for(self, url: str, project: str) -> str | None:
        """Return the project as which a repository is read, or None if it must be read without credentials."""
        return self.trust.project_for(url, project) if self.trust else project

    @cached_property
    def _limited(self) -> LRUCache[Trust, "Installation"]:
        return LRUCache(1_000)

    @cached_property
    def _without_secrets(self) -> dict[Management, "Installation"]:
        return {}

    @cached_property
    def repository_secrets_by_url(self) -> Mapping[str, Mapping[str, RepoSecret]]:
        """The `repository` Secrets by normalized URL, then by project, which is empty for an unscoped one."""
        index: dict[str, dict[str, RepoSecret]] = {}
        for secret in self.repo_secrets:
            by_project = index.setdefault(normalize_repo_url(without_credentials(secret.url)), {})
            # Argo CD takes the first scoped Secret, or the last unscoped one.
            if not secret.is_prefix and not (secret.project and secret.project in by_project):
                by_project[secret.project] = secret
        return index

    def repository_secret(self, url: str, project: str) -> RepoSecret | None:
        by_project = self.repository_secrets_by_url.get(normalize_repo_url(url), {})
        return by_project.get(project) or by_project.get("")

    @cached_property
    def disabled_tools(self) -> frozenset[str]:
        """Those of Helm, Kustomize and Jsonnet that argocd-cm switches off, by any value but `true`."""
        return frozenset(
            tool for tool in _OPTIONAL_TOOLS if self.settings.get(f"{tool}.enable", "") not in ("", "true")
        )

    @property
    def refuses_own_cluster(self) -> bool:
        """Whether argocd-cm forbids deploying to the cluster that Argo CD runs in."""
        return self.settings.get("cluster.inClusterEnabled") == "false"

    @cached_property
    def reconciliation_seconds(self) -> float | None:
        """The longest pause between two comparisons of an app, or None if Argo CD compares only on an event."""
        period = _seconds(self.settings.get("timeout.reconciliation"), default=120)
        return period + _seconds(self.settings.get("timeout.reconciliation.jitter"), default=60) if period > 0 else None

    def may_ignore_differences_of(self, app: App) -> bool:
        """Tell whether the app can be Synced while an object differs from git, by its own spec or by argocd-cm."""
        kinds = self._kinds_with_ignored_differences
        return app.ignores_differences or "all" in kinds or not kinds.isdisjoint(app.resource_table.kinds)

    @cached_property
    def _kinds_with_ignored_differences(self) -> frozenset[str]:
        """Each key ends in `group_Kind`, `Kind` or `all`. The older key's globs are all taken to match."""
        prefix = "resource.customizations.ignoreDifferences."
        kinds = {key.removeprefix(prefix).rpartition("_")[2] for key in self.settings if key.startswith(prefix)}
        if "ignoreDifferences" in self.settings.get("resource.customizations", ""):
            kinds.add("all")
        return frozenset(kinds)

    @cached_property
    def sensitive_annotations(self) -> frozenset[str]:
        """The annotations of Secrets that Argo CD hides like their data."""
        return frozenset(self.settings.get("resource.sensitive.mask.annotations", "").replace(",", " ").split())

    @cached_property
    def unsupported_settings(self) -> tuple[Unsupported, ...]:
        """The keys of argocd-cm that are unknown or not supported."""
        return unsupported_among(Place.ARGOCD_CM, self.settings)

    @cached_property
    def unsupported_repo_secrets(self) -> tuple[RepoSecret, ...]:
        """The repository Secrets with a key that affects an answer."""
        return tuple(each for each in self.repo_secrets if any(setting.rule.affects for setting in each.unsupported))

    def unsupported_of_repository(self, url: str, project: str) -> list[Unsupported]:
        """List such keys of the repository's Secret, and of each repo-creds Secret that covers it."""
        if not self.unsupported_repo_secrets:
            return []
        own, url = self.repository_secret(url, project), normalize_repo_url(url)
        return [
            setting
            for secret in self.unsupported_repo_secrets
            if secret is own or (secret.is_prefix and url.startswith(normalize_repo_url(secret.url)))
            for setting in secret.unsupported
        ]

    @property
    def lists_lfs_repositories(self) -> bool:
        """Whether argocd-cm's `repositories`, which Argo CD 2 reads, may switch Git LFS on for one."""
        return "enableLfs" in self.settings.get("repositories", "")

    def enables_lfs(self, url: str, project: str) -> bool | None:
        """Tell whether Argo CD fetches the repository's files from Git LFS. None means that it is not known."""
        if secret := self.repository_secret(url, project):
            return secret.enable_lfs
        return None if self.secrets_error or self.lists_lfs_repositories else False


def _seconds(duration: str | None, default: float) -> float:
    """Read a Go duration. Argo CD takes the default for one that it cannot read."""
    try:
        return float(Duration.parse(duration).total_seconds()) if duration else default
    except (ValueError, OverflowError):
        return default

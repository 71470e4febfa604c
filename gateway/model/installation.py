"""How one Argo CD is set up: its projects, clusters, repository credentials and ConfigMaps."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from gateway.model.metadata import RawMetadata, Record, WireStruct

SECRET_TYPE_LABEL = "secret-type"


def key_prefix(group: str) -> str:
    """The prefix of Argo CD's own labels and annotations, under an API group."""
    return "argocd.argoproj.io" if group == "argoproj.io" else group


class ProjectRole(Record, frozen=True):
    name: str
    policies: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None


class Project(Record, frozen=True):
    namespace: str
    name: str
    source_repos: tuple[str, ...] = ()
    source_namespaces: tuple[str, ...] = ()
    roles: tuple[ProjectRole, ...] = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class Cluster(Record, frozen=True):
    """A cluster Secret, less its credentials."""

    secret_name: str
    name: str
    server: str
    project: str
    labels: dict[str, str]
    annotations: dict[str, str]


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

    def __repr__(self) -> str:
        return f"RepoSecret({self.secret_name!r})"


class ConfigMap(Record, frozen=True):
    name: str
    data: dict[str, str]


@dataclass(frozen=True, eq=False)
class Installation:
    """A snapshot. A change makes a new one, so its identity can key a cache.

    Each `*_error` says why that part is unknown. Unknown is not the same as empty.
    """

    plane: str
    namespace: str = "argocd"
    in_cluster: bool = True  # False for files, whose projects fence nothing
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


class _RawProjectSpec(WireStruct):
    source_repos: tuple[str, ...] | None = None
    source_namespaces: tuple[str, ...] | None = None
    roles: tuple[ProjectRole, ...] | None = None


class _RawProject(WireStruct):
    metadata: RawMetadata
    spec: _RawProjectSpec | None = None


class _RawConfigMap(WireStruct):
    metadata: RawMetadata
    data: dict[str, str] | None = None


class _RawSecret(WireStruct):
    metadata: RawMetadata
    data: dict[str, bytes] | None = None
    string_data: dict[str, str] | None = None


def decode_project(data: bytes | msgspec.Raw, plane: str) -> Project:
    raw = msgspec.json.decode(data, type=_RawProject)
    meta, spec = raw.metadata, raw.spec or _RawProjectSpec()
    return Project(
        meta.namespace or "",
        meta.name,
        spec.source_repos or (),
        spec.source_namespaces or (),
        spec.roles or (),
        meta.labels or {},
    )


def decode_config_map(data: bytes | msgspec.Raw, plane: str) -> ConfigMap:
    raw = msgspec.json.decode(data, type=_RawConfigMap)
    return ConfigMap(raw.metadata.name, raw.data or {})


def decode_secret(data: bytes | msgspec.Raw, plane: str) -> Cluster | RepoSecret | None:
    """None for a Secret that is neither a cluster nor read access to a repository."""
    raw = msgspec.json.decode(data, type=_RawSecret)
    meta, labels = raw.metadata, raw.metadata.labels or {}
    keys = {key: value.decode(errors="replace") for key, value in (raw.data or {}).items()} | (raw.string_data or {})
    secret_type = next((value for key, value in labels.items() if key.endswith(f"/{SECRET_TYPE_LABEL}")), None)

    def text(key: str) -> str:
        return keys.get(key, "")

    if secret_type == "cluster":
        # kubectl's annotation is a copy of the whole Secret, credentials included.
        annotations = {
            key: value
            for key, value in (meta.annotations or {}).items()
            if key != "kubectl.kubernetes.io/last-applied-configuration"
        }
        return Cluster(meta.name, text("name"), text("server"), text("project"), labels, annotations)
    if secret_type not in ("repository", "repo-creds"):
        return None
    return RepoSecret(
        secret_name=meta.name,
        url=text("url"),
        is_prefix=secret_type == "repo-creds",
        project=text("project"),
        type=text("type") or "git",
        username=text("username"),
        password=text("password"),
        bearer_token=text("bearerToken"),
        ssh_private_key=text("sshPrivateKey"),
        tls_client_cert_data=text("tlsClientCertData"),
        tls_client_cert_key=text("tlsClientCertKey"),
        github_app_id=text("githubAppID"),
        github_app_installation_id=text("githubAppInstallationID"),
        github_app_private_key=text("githubAppPrivateKey"),
        github_app_enterprise_base_url=text("githubAppEnterpriseBaseUrl"),
        insecure=text("insecure").lower() in ("1", "t", "true"),
    )

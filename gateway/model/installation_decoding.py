"""Decodes the AppProjects, Secrets and ConfigMaps that set an Argo CD up."""

from collections.abc import Mapping

import msgspec

from gateway.model.argocd_settings import Place
from gateway.model.installation import (
    ARGOCD_GROUPS,
    SECRET_TYPE_LABEL,
    Cluster,
    ConfigMap,
    DestinationRule,
    KindRule,
    Project,
    ProjectRole,
    RepoSecret,
    key_prefix,
)
from gateway.model.metadata import RawMetadata, WireStruct
from gateway.model.sync_windows import SyncWindow
from gateway.model.unsupported import unsupported_among

_SECRET_TYPES = ("cluster", "repository", "repo-creds", "repository-write", "repo-write-creds", "scm-creds")


class _RawProjectSpec(WireStruct):
    source_repos: tuple[str, ...] | None = None
    source_namespaces: tuple[str, ...] | None = None
    roles: tuple[ProjectRole, ...] | None = None
    sync_windows: tuple[SyncWindow, ...] | None = None
    destinations: tuple[DestinationRule, ...] | None = None
    permit_only_project_scoped_clusters: bool | None = None
    cluster_resource_whitelist: tuple[KindRule, ...] | None = None
    cluster_resource_blacklist: tuple[KindRule, ...] | None = None
    namespace_resource_whitelist: tuple[KindRule, ...] | None = None
    namespace_resource_blacklist: tuple[KindRule, ...] | None = None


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
        spec.sync_windows or (),
        spec.destinations or (),
        bool(spec.permit_only_project_scoped_clusters),
        spec.cluster_resource_whitelist or (),
        spec.cluster_resource_blacklist or (),
        spec.namespace_resource_whitelist,
        spec.namespace_resource_blacklist or (),
    )


def decode_config_map(data: bytes | msgspec.Raw, plane: str) -> ConfigMap:
    raw = msgspec.json.decode(data, type=_RawConfigMap)
    labels = raw.metadata.labels or {}
    return ConfigMap(raw.metadata.name, raw.data or {}, labels.get("app.kubernetes.io/version"))


def _secret_type(labels: Mapping[str, str]) -> str | None:
    """Read Argo CD's `secret-type` label, passing over other tools' labels of that name."""
    for group in ARGOCD_GROUPS:
        if (secret_type := labels.get(f"{key_prefix(group)}/{SECRET_TYPE_LABEL}")) is not None:
            return secret_type
    # The sources select Secrets by label, so this one has that of another --argocd-group.
    claimed = {value for key, value in labels.items() if key.endswith(f"/{SECRET_TYPE_LABEL}")}
    known = claimed.intersection(_SECRET_TYPES)
    return known.pop() if len(known) == 1 else None


def decode_secret(data: bytes | msgspec.Raw, plane: str) -> Cluster | RepoSecret | None:
    """Decode a cluster Secret or a repository's read credentials. Returns None for any other Secret."""
    raw = msgspec.json.decode(data, type=_RawSecret)
    meta, labels = raw.metadata, raw.metadata.labels or {}
    keys = {key: value.decode(errors="replace") for key, value in (raw.data or {}).items()} | (raw.string_data or {})
    secret_type = _secret_type(labels)

    def text(key: str) -> str:
        return keys.get(key, "")

    def flag(key: str) -> bool:
        return text(key).lower() in ("1", "t", "true")

    if secret_type == "cluster":
        # kubectl's annotation is a copy of the whole Secret, credentials included.
        annotations = {
            key: value
            for key, value in (meta.annotations or {}).items()
            if key != "kubectl.kubernetes.io/last-applied-configuration"
        }
        return Cluster(
            secret_name=meta.name,
            name=text("name"),
            server=text("server"),
            project=text("project"),
            labels=labels,
            annotations=annotations,
            unsupported=unsupported_among(Place.CLUSTER, keys),
            namespaces=tuple(filter(None, map(str.strip, text("namespaces").split(",")))),
            cluster_resources=text("clusterResources") == "true",
        )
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
        insecure=flag("insecure"),
        name=text("name"),
        enable_oci=flag("enableOCI"),
        insecure_oci_force_http=flag("insecureOCIForceHttp"),
        enable_lfs=secret_type == "repository" and flag("enableLfs"),
        unsupported=unsupported_among(Place.REPOSITORY, keys),
    )

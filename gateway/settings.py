"""Declares every setting. A flag overrides a GATEWAY_* variable, which overrides a key in --config FILE."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self, get_origin

import msgspec
import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from gateway.errors import InvalidSourceData, StartupError
from gateway.fleet.naming import DEFAULT_ENVIRONMENT_KEYS, DEFAULT_ENVIRONMENTS, DEFAULT_SERVICE_KEYS
from gateway.formats.yaml import read_documents
from gateway.graph.limits import OperationLimits
from gateway.http.options import HttpOptions, StringList
from gateway.model.kinds import ARGOCD_GROUPS, ConfigMapNames
from gateway.render.options import DEFAULT_MAX_MEMORY_BYTES
from gateway.sources.argocd_api import ArgoCdOptions
from gateway.sources.charts import DEFAULT_CHART_MEMORY_BYTES
from gateway.sources.git import GitOptions
from gateway.sources.palette_api import PaletteOptions
from gateway.values.masking import DEFAULT_REFERENCE_KEYS, DEFAULT_SECRET_KEYS

_SEPARATOR = re.compile(r",(?![^{}]*})")  # not within a glob's braces


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _setting(default: Any, description: str) -> Any:
    return Field(default=default, description=description)


class SourceSettings(pydantic.BaseModel):
    """The settings that every command takes: where the data comes from, what may be written, and logging."""

    kubeconfig: Path | None = _setting(None, "A kubeconfig file, in place of KUBECONFIG or ~/.kube/config.")
    context: StringList = _setting((), "[ALIAS=]NAME: a kubeconfig context to watch, as one plane.")
    plane_name: str | None = _setting(None, "The name of a single plane, which is part of every id.")
    namespace: StringList = _setting((), "Watch only this namespace, for an account without cluster-wide rights.")
    argocd_namespace: str = _setting("argocd", "The namespace of Argo CD's projects, policy and Secrets.")
    application_namespace: StringList = _setting(
        (), "A glob of further namespaces that Argo CD manages, where argocd-cmd-params-cm does not say."
    )
    argocd_group: StringList = _setting(ARGOCD_GROUPS, "An API group of Argo CD's kinds.")
    rbac_config_map: str = _setting(ConfigMapNames.policy[0], "The ConfigMap that holds Argo CD's policy.")
    read_secrets: bool = _setting(True, "Use Argo CD's cluster and repository Secrets, if Kubernetes allows it.")
    files: StringList = _setting((), "A YAML or JSON file of manifests, or a folder of them, in place of a cluster.")
    files_exclude: StringList = _setting((), "A glob of files or folders to leave out of the --files folders.")
    expand: bool = _setting(False, "With --files, add the apps that its sets and apps of apps would create.")
    demo: bool = _setting(False, "A bundled fleet with its own git history, in place of a cluster.")

    service_key: StringList = _setting(
        DEFAULT_SERVICE_KEYS, "A label or annotation that names an app's service. The first that it has counts."
    )
    environment_key: StringList = _setting(
        DEFAULT_ENVIRONMENT_KEYS, "A label or annotation, of an app or its cluster Secret, that names its environment."
    )
    environment: StringList = _setting(
        DEFAULT_ENVIRONMENTS, "An environment's name, in any letter case, in the order of promotion."
    )

    git_allow: StringList = _setting((), "A glob of remotes to contact. Default: https, ssh, oci; none for --files.")
    git_mirror: StringList = _setting((), "URL=DIR: read a local clone or chart folder in place of that remote.")
    git_cache_dir: Path | None = _setting(None, "Keep fetched repositories here. Default: a temporary folder.")
    git_disk_bytes: PositiveInt = _setting(GitOptions.max_disk_bytes, "The most disk space for the git cache.")
    git_memory_bytes: PositiveInt = _setting(GitOptions.max_memory_bytes, "The most memory for what was read from git.")
    git_poll_seconds: PositiveFloat = _setting(GitOptions.poll_seconds, "How often a remote's branches are checked.")
    git_timeout_seconds: PositiveFloat = _setting(
        GitOptions.timeout_seconds, "How long a git process may go without progress."
    )
    chart_memory_bytes: PositiveInt = _setting(
        DEFAULT_CHART_MEMORY_BYTES, "The most memory for chart archives and indexes."
    )
    values_memory_bytes: PositiveInt = _setting(
        DEFAULT_MAX_MEMORY_BYTES, "The most memory for parsed files, values, inputs and objects together."
    )
    preview_memory_bytes: PositiveInt = _setting(128 << 20, "The most memory for what previews have read and rendered.")
    render_concurrency: PositiveInt | None = _setting(
        None, "Renderers at once, each with up to 384 MB. Default: the usable cores, 2 to 8."
    )
    preload_values: bool = _setting(True, "While serving, read ApplicationSet values and declarations in advance.")
    helm_version: Literal["auto", "3", "4"] = _setting(
        "auto", "The Helm that renders charts and merges values. auto follows each plane's Argo CD."
    )
    git_file_globbing: Literal["auto", "old", "new"] = _setting("auto", "The git files generator's glob rules.")
    secret_key_pattern: StringList = _setting(DEFAULT_SECRET_KEYS, "A regular expression for keys to mask.")
    reference_key_pattern: StringList = _setting(DEFAULT_REFERENCE_KEYS, "A regular expression for keys not to mask.")

    argocd_url: StringList = _setting((), "[PLANE=]URL: the plane's argocd-server. Switches on `live`.")
    argocd_token_file: StringList = _setting((), "[PLANE=]FILE: a token for it. Default: the caller's OIDC token.")
    argocd_ca_file: StringList = _setting((), "[PLANE=]FILE: the certificates to trust for it, not the system's.")
    argocd_cache_seconds: NonNegativeFloat = _setting(
        ArgoCdOptions.cache_seconds, "How long Argo CD's replies are cached. 0 turns the cache off."
    )
    argocd_timeout_seconds: PositiveFloat = _setting(
        ArgoCdOptions.timeout_seconds,
        "For one call to Argo CD, with its wait in the queue. At most a third of --max-operation-seconds.",
    )
    argocd_concurrency: PositiveInt = _setting(ArgoCdOptions.concurrency, "Calls at once to each argocd-server.")

    palette_url: str | None = _setting(None, "Switches on the Palette API.")
    palette_key_file: Path | None = _setting(
        None, "A file with the API key, else GATEWAY_PALETTE_KEY. No flag takes it, since others can read flags."
    )
    palette_project: StringList = _setting((), "KEY=PROJECT, where KEY is namespace/NS, provider-config/NAME or *.")
    palette_cache_seconds: PositiveFloat = _setting(
        PaletteOptions.cache_seconds, "How long Palette replies are cached."
    )
    palette_requests_per_second: PositiveFloat = _setting(
        PaletteOptions.requests_per_second, "The most requests that this replica sends to Palette."
    )

    ledger: str | None = Field(
        default=None, repr=False, description="sqlite:///FILE, postgresql://… or memory. Default: the state folder."
    )
    ledger_retention_days: int = Field(default=400, ge=1, le=36_500, description="How long the ledger keeps events.")
    ledger_queue_bytes: PositiveInt = _setting(
        32 * 2**20, "The most memory for changes that wait while the ledger is down."
    )
    settle_seconds: int = Field(
        default=1_800,
        ge=0,
        le=10**8,
        description="A deploy has failed if its app turns Degraded within this time, or stalls for it.",
    )
    undo_seconds: int = Field(
        default=86_400, ge=0, le=10**8, description="A deploy has failed if it is undone within this time."
    )

    allow_writes: bool = _setting(False, "Switches on mutations and gitOpsDiff.")
    apply_kind: StringList = _setting((), "A glob of further kinds to diff, apply and delete: group/Kind, or Kind.")
    refresh_needs: Literal["sync", "get"] = _setting("sync", "The right that gitOpsRefresh needs.")

    log_level: Literal["debug", "info", "warning", "error"] = _setting(
        "info", "The least level that is logged. The audit log is always written."
    )
    log_format: Literal["auto", "json", "text"] = _setting("auto", "auto is text on a terminal, else JSON.")


class ServerSettings(pydantic.BaseModel):
    """The settings of `serve`: where it listens, and who may call."""

    host: str = _setting(
        "127.0.0.1", "The address to listen on. Off loopback, give --oidc-issuer, --kubernetes-auth or --no-auth."
    )
    port: int = Field(default=8080, ge=0, le=65535, description="The port to listen on. 0 takes any free one.")
    oidc_issuer: str | None = _setting(None, "Accept bearer tokens from this OIDC issuer.")
    oidc_audience: StringList = _setting((), "An audience that OIDC tokens may be for.")
    oidc_client_id: str | None = _setting(
        None, "The public OIDC client that the board signs in with. It is an audience too."
    )
    oidc_scope: StringList = _setting(
        (), "A scope that the board asks for, in place of profile, email, groups and offline_access."
    )
    kubernetes_auth: bool = _setting(False, "Accept Kubernetes tokens, checked by the first plane's TokenReview.")
    kubernetes_audience: StringList = _setting((), "An audience that Kubernetes tokens must be for.")
    kubernetes_default_role: bool = _setting(False, "Give Kubernetes callers Argo CD's policy.default too.")
    strict_values: bool = _setting(False, "Objects, commits and outcomes need `repositories, get`, as values do.")
    no_auth: bool = _setting(False, "Let anyone who can connect see everything.")
    otel: bool = _setting(False, "Export traces, as the OTEL_* variables say. Needs the `otel` extra.")
    shutdown_delay_seconds: NonNegativeFloat = _setting(0, "After SIGTERM, keep answering this long while unready.")


class Settings(OperationLimits, HttpOptions, ServerSettings, SourceSettings, BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GATEWAY_", env_ignore_empty=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    palette_key: SecretStr | None = None  # never a flag, which other users of the machine could read

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _split_list(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        """Read a list setting that was given as one string: a JSON list, or entries separated by commas."""
        if not isinstance(value, str) or get_origin(cls.model_fields[str(info.field_name)].annotation) is not tuple:
            return value
        with suppress(ValueError):
            return msgspec.json.decode(value, type=list[str])
        if value.startswith('["'):
            raise ValueError("expected a JSON list of strings")
        if str(info.field_name).endswith("_pattern"):
            return [value]  # a comma is part of a regular expression
        return [part.strip() for part in _SEPARATOR.split(value) if part.strip()]

    @pydantic.field_validator("kubeconfig", "git_cache_dir", "palette_key_file")
    @classmethod
    def _expand_user(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)

    @pydantic.field_validator("helm_version", mode="before")
    @classmethod
    def _number_as_text(cls, version: object) -> object:
        """Accept `helm-version: 4` in a configuration file, which YAML reads as a number."""
        return str(version) if type(version) is int else version

    @pydantic.field_validator("cors_origin")
    @classmethod
    def _normalize_origins(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        for origin in origins:
            if not re.fullmatch(r"\*|[\w+.-]+://[^/*\s]+/?", origin):
                raise ValueError("expected an origin such as https://portal.example.com, or *")
        return tuple(origin.lower().removesuffix("/") for origin in origins)

    @pydantic.model_validator(mode="after")
    def _check_combinations(self) -> Self:
        cluster = [name for name in ("kubeconfig", "context", "namespace") if getattr(self, name)][:1]
        if len(sources := cluster + [name for name in ("files", "demo") if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(map(flag, sources))} are different sources: keep one")
        if self.files_exclude and not self.files:
            raise ValueError("--files-exclude applies only to --files: give both")
        if self.expand and not self.files:
            raise ValueError("--expand applies only to --files: give both")
        if self.ledger and not self.reads_cluster:
            raise ValueError("--ledger records a cluster: drop it, or --files and --demo")
        if self.oidc_client_id and not self.oidc_issuer:
            raise ValueError("--oidc-client-id names a client of --oidc-issuer: give both")
        if self.oidc_scope and not self.oidc_client_id:
            raise ValueError("--oidc-scope applies only to --oidc-client-id: give both")
        if bool(self.oidc_issuer) != bool(self.accepted_oidc_audiences):
            raise ValueError("--oidc-issuer and --oidc-audience go together: give both")
        if self.no_auth and self.authenticates:
            raise ValueError("--no-auth contradicts --oidc-issuer and --kubernetes-auth: keep one")
        if self.kubernetes_auth and not self.reads_cluster:
            raise ValueError("--kubernetes-auth needs a cluster to check tokens: drop it, or --files and --demo")
        if self.palette_url and not (self.palette_key or self.palette_key_file):
            raise ValueError("--palette-url needs a key: give --palette-key-file, or set GATEWAY_PALETTE_KEY")
        return self

    @property
    def authenticates(self) -> bool:
        return bool(self.oidc_issuer or self.kubernetes_auth)

    @property
    def accepted_oidc_audiences(self) -> tuple[str, ...]:
        """The board's ID tokens are for its client, so that counts as an audience."""
        return (*self.oidc_audience, self.oidc_client_id) if self.oidc_client_id else self.oidc_audience

    @property
    def auth_mode_is_set(self) -> bool:
        return self.authenticates or self.no_auth

    @property
    def reads_cluster(self) -> bool:
        return not (self.files or self.demo)

    def pairs(self, name: str) -> dict[str, str]:
        """Return a list setting whose entries are KEY=VALUE as a map. Raises StartupError for any other entry."""
        split = [entry.rpartition("=") for entry in getattr(self, name)]
        if not all(key and value for key, _, value in split):
            raise StartupError(f"{flag(name)}: expected {type(self).model_fields[name].description}")
        return {key: value for key, _, value in split}


def _read_config(path: Path) -> dict[str, Any]:
    try:
        documents = read_documents(path.read_bytes(), str(path))
    except OSError as error:
        raise StartupError(f"--config: cannot read {path}: {error.strerror}") from None
    except InvalidSourceData as error:
        raise StartupError(f"--config: {error}") from None
    if len(documents) > 1 or any(not isinstance(document.value, dict) for document in documents):
        raise StartupError(f"--config: {path} must hold one map, such as `port: 8080`")
    return {str(key).replace("-", "_"): value for document in documents for key, value in document.value.items()}


def load_settings(flags: dict[str, Any], config: Path | None = None) -> Settings:
    """Merge the file, the environment and the flags. An error names the bad setting as it was given."""
    from_file = _read_config(config) if config else {}
    if unknown := sorted(from_file.keys() - Settings.model_fields.keys()):
        raise StartupError(f"--config: {config} has no setting {unknown[0]!r}; --help lists them")
    from_file = {name: value for name, value in from_file.items() if value is not None}
    from_environment = EnvSettingsSource(Settings)()
    try:
        return Settings(**(from_file | from_environment | flags))
    except pydantic.ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        message = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            raise StartupError(message) from None
        name = str(error["loc"][0])
        elsewhere = f"GATEWAY_{name.upper()}" if name in from_environment else f"{flag(name)[2:]} in {config}"
        raise StartupError(f"{flag(name) if name in flags else elsewhere}: {message}") from None

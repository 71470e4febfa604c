"""Decides whether a project may read a chart repository, and with which credentials."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from gateway.errors import Forbidden
from gateway.formats.urls import without_credentials
from gateway.model.installation import Installation, RepoSecret
from gateway.model.projects import project_allows_repo, project_denies_repo
from gateway.model.trust import WITHHELD
from gateway.sources.git import GitOptions
from gateway.sources.git.addresses import AllowList, GitUrl, parse_address, redacted
from gateway.sources.git.credentials import has_credentials
from gateway.sources.git.remotes import check_mirror, check_project

OCI_SCHEME = "oci://"
_NAMED = re.compile(r"(?:@|alias:)(.*)", re.DOTALL)
_NO_SECRET = RepoSecret("", "")


@dataclass(frozen=True)
class ChartRepository:
    """A Helm repository or OCI registry with one set of credentials.

    It is part of every cache key, so what one set of credentials fetched is never served to another.
    """

    url: str  # holds no credentials; that of a registry starts with oci://
    mirror: Path | None = None
    secret: RepoSecret = field(default=_NO_SECRET, repr=False)
    authorities: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False)  # host and PEM
    passes_credentials: bool = False
    secrets_error: str | None = None

    @property
    def is_registry(self) -> bool:
        return self.url.startswith(OCI_SCHEME) and self.mirror is None


class ChartRepositories:
    """Applies mirrors, the allow-list and the project's rules."""

    def __init__(self, options: GitOptions) -> None:
        self.allow_list = AllowList(options.allow)
        self._mirrors = {_comparable(url): folder.expanduser().absolute() for url, folder in options.mirrors.items()}

    def get(
        self, written: str, project: str, installation: Installation, *, passes_credentials: bool, is_dependency: bool
    ) -> ChartRepository:
        written, project = written.strip(), project or "default"
        secrets = [secret for secret in installation.repo_secrets if secret.project in ("", project)]
        named = _NAMED.fullmatch(written) if is_dependency else None
        secret = _named_secret(named[1], secrets, installation) if named else None
        if secret:
            written = secret.url
        trusted_project = installation.project_for(written, project)
        if trusted_project is None:
            if secret:
                raise Forbidden(f"the repository that a dependency names has credentials, and {WITHHELD}")
            secrets = []
        elif trusted_project != project:
            project = trusted_project
            secrets = [each for each in installation.repo_secrets if each.project in ("", project)]
            secret = secret if secret in secrets else None
        shown = without_credentials(written).rstrip("/")
        if mirror := self._mirrors.get(_comparable(written)):
            _check_project(installation, project, written, shown, is_dependency)
            check_mirror(installation, shown, is_trusted=bool(trusted_project))
            return ChartRepository(shown, mirror)
        address = parse_chart_address(written)
        self.allow_list.check(address)
        _check_project(installation, project, written, address.url, is_dependency)
        return ChartRepository(
            address.url,
            None,
            _credentials(address, secret, secrets, is_dependency),
            frozenset(installation.tls_certificates.items()),
            passes_credentials,
            installation.secrets_error if trusted_project else WITHHELD,
        )


def parse_chart_address(url: str) -> GitUrl:
    """Split the URL of a chart repository. One with no scheme is a registry. Raises Forbidden for any other kind."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        scheme, rest = "oci", url
    scheme = scheme.lower()
    if scheme not in ("https", "http", "oci"):
        raise Forbidden(f"repository {redacted(url)} is not contacted: it is not an https, http or oci address")
    if scheme != "oci":
        return parse_address(url.rstrip("/"))
    address = parse_address(f"https://{rest.rstrip('/')}")
    return replace(address, url=OCI_SCHEME + address.url.removeprefix("https://"), scheme="oci")


def _comparable(url: str) -> str:
    return without_credentials(url).strip().lower().removeprefix(OCI_SCHEME).rstrip("/")


def _check_project(installation: Installation, project: str, url: str, shown: str, is_dependency: bool) -> None:
    """Check `sourceRepos`. They may name a dependency's registry with or without oci://, which Chart.yaml must have."""
    if is_dependency and url.startswith(OCI_SCHEME):
        bare = url.removeprefix(OCI_SCHEME)
        is_denied = project_denies_repo(installation, project, url)
        if not is_denied and (
            project_denies_repo(installation, project, bare) or project_allows_repo(installation, project, bare)
        ):
            url = bare
    check_project(installation, project, url, shown=shown)


def _named_secret(name: str, secrets: list[RepoSecret], installation: Installation) -> RepoSecret:
    named = [secret for secret in secrets if name and secret.name == name and not secret.is_prefix]
    if not named:
        unread = installation.secrets_error
        note = f" (Argo CD's Secrets could not be read: {unread})" if unread else ""
        raise Forbidden(f"no repository Secret that the project may use has the name {name[:100]!r}{note}")
    return max(named, key=lambda secret: bool(secret.project))


def _credentials(
    address: GitUrl, named: RepoSecret | None, secrets: list[RepoSecret], is_dependency: bool
) -> RepoSecret:
    """Choose credentials in Argo CD's order. Only what a request uses is kept, so that equal ones share a cache."""
    url = _comparable(address.url)
    registered = [secret for secret in secrets if not secret.is_prefix]
    # Argo CD takes the first scoped Secret, or the last unscoped one.
    exact = [secret for secret in registered if _comparable(secret.url) == url]
    own = named or next((secret for secret in exact if secret.project), exact[-1] if exact else None)
    templates = [secret for secret in secrets if secret.is_prefix and _is_prefix(secret.url, url)]
    candidates = [own] if own else []
    candidates += sorted(templates, key=lambda secret: -len(_comparable(secret.url)))[:1]
    if is_dependency and address.scheme == "oci" and not candidates:
        registries = (secret for secret in registered if secret.enable_oci or secret.type == "oci")
        candidates = [each for each in registries if _is_prefix(each.url, url) or _is_prefix(url, each.url)][:1]
    chosen = next(filter(has_credentials, candidates), _NO_SECRET)
    username, password = chosen.username, chosen.password
    if address.user_info and not password:
        username, _, password = map(unquote, address.user_info.partition(":"))
    return RepoSecret(
        "",
        "",
        username=username,
        password=password,
        tls_client_cert_data=chosen.tls_client_cert_data,
        tls_client_cert_key=chosen.tls_client_cert_key,
        insecure=bool(own and own.insecure),
        insecure_oci_force_http=any(secret.insecure_oci_force_http for secret in candidates),
    )


def _is_prefix(prefix: str, url: str) -> bool:
    """Unlike in Argo CD, a prefix must span the whole host and port."""
    prefix, url = _comparable(prefix), _comparable(url)
    path_starts = url.find("/", url.find("://") + 3 if "://" in url else 0)
    return url.startswith(prefix) and len(prefix) >= (path_starts if path_starts >= 0 else len(url))

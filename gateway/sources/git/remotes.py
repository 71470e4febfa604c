"""Decides whether a URL in a resource may be read, and with which credentials."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary, WeakValueDictionary

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.formats.git_hosts import repository_key
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.installation import Installation, RepoSecret
from gateway.model.projects import project_allows_repo
from gateway.model.trust import WITHHELD
from gateway.sources.git.addresses import AllowList, GitUrl, parse_address
from gateway.sources.git.credentials import RepoCredentials
from gateway.sources.git.options import GitOptions

_MAX_DECISIONS = 200_000
_NO_SECRETS = RepoCredentials(())


@dataclass(frozen=True, repr=False)
class RemoteCredentials:
    """Everything that decides what a fetch can get, and whom it trusts."""

    address: GitUrl
    secret: RepoSecret
    known_hosts: str
    authorities: str  # PEM, for the repository's host
    api_authorities: str  # PEM, for api.<that host>
    secrets_error: str | None
    is_anonymous: bool = False  # The gateway's own git and SSH set-up is left out too.


@dataclass(frozen=True, eq=False)
class Remote:
    """A repository with one set of credentials. Equal ones are the same object, and different ones share no data."""

    url: str
    origin: RemoteCredentials | Path = field(repr=False)  # a Path is a mirror


_Decided = tuple[RepoCredentials, dict[tuple[str, str], Remote | GatewayError]]  # the latter by URL and project


def _mirror_key(url: str) -> str:
    return normalize_repo_url(without_credentials(url).strip().rstrip("/"))


class Remotes:
    """Applies mirrors, the allow-list and the project's rules. Decisions are cached for each installation."""

    def __init__(self, options: GitOptions) -> None:
        self._allow_list = AllowList(options.allow)
        self._mirrors = {
            _mirror_key(url): Remote(without_credentials(url), folder.expanduser().absolute())
            for url, folder in options.mirrors.items()
        }
        self._checkouts = {repository_key(url): Remote(url, folder) for url, folder in options.checkouts.items()}
        self._interned: WeakValueDictionary[RemoteCredentials, Remote] = WeakValueDictionary()
        self._decided: WeakKeyDictionary[Installation, _Decided] = WeakKeyDictionary()

    def get(self, url: str, project: str, installation: Installation) -> Remote:
        _, decided = self._decided_for(installation)
        result = decided.get((url, project))
        if result is None:
            try:
                result = self._decide(url, project or "default", installation)
            except GatewayError as error:
                result = type(error)(*error.args)  # a traceback would keep the installation alive
            if len(decided) >= _MAX_DECISIONS:
                decided.clear()
            decided[url, project] = result
        if isinstance(result, Remote):
            return result
        raise type(result)(*result.args)

    def argocd_credentials(
        self, url: str, project: str, installation: Installation, base_of: str | None = None
    ) -> RemoteCredentials:
        """Return what Argo CD would read `url` with, whether or not it has a mirror. Raises if it is not allowed.

        For a remote base, `base_of` is the URL of the source that leads to it. Argo CD gives kustomize the credentials
        of that source, and never the base's own. Here they are used only on the source's host.
        """
        address = parse_address(url)
        self._allow_list.check(address)
        secret = RepoSecret("", "") if base_of else self._secret(url, address, project, installation)
        if base_of:
            with suppress(Forbidden):  # A mirror's URL need not be a network address.
                source = parse_address(base_of)
                if (source.scheme, source.host, source.port) == (address.scheme, address.host, address.port):
                    secret = self._secret(base_of, source, project, installation)
        return _credentials(address, secret, installation)

    def _decided_for(self, installation: Installation) -> _Decided:
        if installation not in self._decided:
            self._decided[installation] = RepoCredentials(installation.repo_secrets), {}
        return self._decided[installation]

    def _secret(self, url: str, address: GitUrl, project: str, installation: Installation) -> RepoSecret:
        trusted_project = installation.project_for(url, project or "default")
        repo_credentials = self._decided_for(installation)[0] if trusted_project else _NO_SECRETS
        return repo_credentials.choose(url, address, trusted_project or "")

    def _decide(self, url: str, project: str, installation: Installation) -> Remote:
        trusted_project = installation.project_for(url, project)
        project = trusted_project or project
        if mirror := self._checkouts.get(repository_key(url)) or self._mirrors.get(_mirror_key(url)):
            check_project(installation, project, url, shown=mirror.url)
            check_mirror(installation, mirror.url, is_trusted=bool(trusted_project))
            return mirror
        address = parse_address(url)
        self._allow_list.check(address)
        check_project(installation, project, url, shown=address.url)
        credentials = _credentials(address, self._secret(url, address, project, installation), installation)
        if not trusted_project:
            if address.scheme == "ssh":
                raise Forbidden(f"repository {address.url} is not read: SSH needs credentials, and {WITHHELD}")
            credentials = replace(credentials, secrets_error=WITHHELD, is_anonymous=True)
        return self._interned.setdefault(credentials, Remote(address.url, credentials))


def _credentials(address: GitUrl, secret: RepoSecret, installation: Installation) -> RemoteCredentials:
    certificates = installation.tls_certificates if address.scheme == "https" else {}
    return RemoteCredentials(
        address,
        secret,
        installation.known_hosts if address.scheme == "ssh" else "",
        certificates.get(address.host, ""),
        certificates.get(f"api.{address.host}", ""),
        installation.secrets_error,
    )


def check_mirror(installation: Installation, shown: str, *, is_trusted: bool) -> None:
    """Raise if a proposal would gain a mirror, which may be of a private repository. Files have no other source."""
    if installation.in_cluster and not is_trusted:
        raise Forbidden(f"repository {shown} is not read: its mirror counts as credentials, and {WITHHELD}")


def check_project(installation: Installation, project: str, url: str, *, shown: str) -> None:
    """Raise unless the project is known to admit `url`. Messages name the repository as `shown`."""
    if not installation.in_cluster:
        return
    prefix = f"repository {shown} is not read"
    if installation.projects_error:
        raise SourceUnavailable(f"{prefix}: project {project} could not be checked: {installation.projects_error}")
    if project not in installation.projects:
        raise Forbidden(f"{prefix}: project {project} does not exist")
    if not project_allows_repo(installation, project, url):
        unread = installation.secrets_error
        note = f" (Argo CD's Secrets, which may add to them, could not be read: {unread})" if unread else ""
        raise Forbidden(f"{prefix}: the sourceRepos of project {project} do not admit it{note}")

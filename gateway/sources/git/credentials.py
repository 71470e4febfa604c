"""Chooses a repository's credentials, in Argo CD's order."""

import re
from urllib.parse import unquote

from msgspec.structs import replace

from gateway.formats.urls import normalize_repo_url
from gateway.model.installation import RepoSecret
from gateway.sources.git.addresses import GitUrl

_ORIGIN = re.compile(r"(?:[^/]*://)?[^/]*")
_NONE = RepoSecret("", "")


def has_credentials(secret: RepoSecret) -> bool:
    return bool(
        secret.username
        or secret.password
        or secret.bearer_token
        or secret.ssh_private_key
        or secret.tls_client_cert_data
        or secret.github_app_private_key
    )


class RepoCredentials:
    """One installation's repository Secrets."""

    def __init__(self, secrets: tuple[RepoSecret, ...]) -> None:
        self._exact: dict[tuple[str, str], RepoSecret] = {}
        self._prefixes: list[tuple[str, RepoSecret]] = []
        for secret in secrets:
            url = normalize_repo_url(secret.url)
            if secret.is_prefix:
                self._prefixes.append((url, secret))
            elif not secret.project or (url, secret.project) not in self._exact:
                self._exact[url, secret.project] = secret  # Argo CD takes the first scoped, or the last unscoped.
        self._prefixes.sort(key=lambda entry: -len(entry[0]))

    def choose(self, written_url: str, address: GitUrl, project: str) -> RepoSecret:
        """Return the credentials for a URL. Their name, URL and project are blanked, so equal ones share a clone."""
        url = normalize_repo_url(written_url)
        secret = self._exact.get((url, project)) or self._exact.get((url, ""), _NONE)
        if not has_credentials(secret) and (template := self._template(url)):
            secret = replace(template, insecure=secret.insecure)
        if address.user_info and not (secret.password or secret.bearer_token or secret.github_app_private_key):
            username, _, password = address.user_info.partition(":")
            secret = replace(secret, username=unquote(username), password=unquote(password))
        secret = replace(secret, enable_lfs=False, unsupported=())
        return replace(secret, secret_name="", name="", url="", project="", is_prefix=False, type="git")

    def _template(self, url: str) -> RepoSecret | None:
        # Unlike in Argo CD, a prefix must span the whole host: https://git.example is not https://git.example.evil.
        origin = len(_ORIGIN.findall(url)[0])
        return next(
            (secret for start, secret in self._prefixes if len(start) >= origin and url.startswith(start)), None
        )

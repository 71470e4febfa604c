"""The settings of one plane's Argo CD API client."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from gateway.errors import SourceUnavailable, StartupError
from gateway.runtime.http_client import LOOPBACK_HOSTS
from gateway.runtime.tls import InvalidPem, client_context

TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class ArgoCdOptions:
    """Checks the URL when it is made, so that no token is ever sent in clear off loopback."""

    plane: str
    url: str
    token_file: Path | None = None
    ca_file: Path | None = None
    cache_seconds: float = 3
    timeout_seconds: float = 10  # for one call, with its wait for a turn
    concurrency: int = 16
    max_reply_bytes: int = 16 << 20

    def __post_init__(self) -> None:
        try:
            url = URL(self.url)
        except ValueError:
            url = URL()
        is_protected = url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK_HOSTS)
        if not (is_protected and url.host) or url.user or url.password or url.query_string or url.fragment:
            raise StartupError(
                f"--argocd-url of plane {self.plane}: give a plain https URL, such as https://argocd.example.com "
                "(http is accepted on loopback only)"
            )

    def tls(self) -> ssl.SSLContext | None:
        """Return what to verify the server with: the CA file alone, or None for the system's CAs."""
        if self.ca_file is None:
            return None
        try:
            return client_context(self.ca_file.read_text("latin-1"))
        except InvalidPem:
            raise StartupError(f"--argocd-ca-file: {self.ca_file} is not a PEM file of certificates") from None
        except OSError as error:
            raise StartupError(f"--argocd-ca-file: cannot read {self.ca_file}: {error.strerror}") from None

    def read_token(self) -> str | None:
        """Read the token file, if there is one. Errors reach callers, so they do not name its path."""
        if self.token_file is None:
            return None
        try:
            token = self.token_file.read_bytes().decode("utf-8-sig", "replace").strip()
        except OSError as error:
            raise SourceUnavailable(f"--argocd-token-file of plane {self.plane}: {error.strerror}") from None
        if not TOKEN.fullmatch(token):
            raise SourceUnavailable(f"--argocd-token-file of plane {self.plane}: it must hold one word of ASCII")
        return token

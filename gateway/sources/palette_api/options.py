"""The settings of the Palette API client."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from yarl import URL

from gateway.errors import StartupError
from gateway.runtime.http_client import LOOPBACK_HOSTS

_PROJECT_KEY = re.compile(r"\*|(namespace|provider-config)/[^/\s]+")


@dataclass(frozen=True)
class PaletteOptions:
    """Checks the settings when it is made, and raises StartupError for one that cannot work."""

    url: str
    api_key: str = field(repr=False)
    # From `namespace/NS`, `provider-config/NAME` or `*`, tried in that order, to a project's name or UID.
    projects: Mapping[str, str] = field(default_factory=dict)
    cache_seconds: float = 15
    timeout_seconds: float = 10  # the longest that a caller waits
    requests_per_second: float = 10

    def __post_init__(self) -> None:
        try:
            url = URL(self.url)
        except ValueError:
            url = URL()
        protected = url.scheme == "https" or (url.scheme == "http" and self.on_loopback)
        if not (protected and url.host) or url.user or url.password or url.query_string or url.fragment:
            raise StartupError(
                "--palette-url: give a plain https URL, such as https://api.spectrocloud.com "
                "(http is accepted on loopback only)"
            )
        if not re.fullmatch(r"[!-~]+", self.header_key):
            raise StartupError(
                "Palette's API key must be one word of ASCII: check --palette-key-file or GATEWAY_PALETTE_KEY"
            )
        for key, project in self.projects.items():
            if not (_PROJECT_KEY.fullmatch(key) and project):
                raise StartupError(
                    f"--palette-project {key}={project}: "
                    "write namespace/NS=PROJECT, provider-config/NAME=PROJECT or *=PROJECT"
                )
        if not (self.cache_seconds >= 0 and self.timeout_seconds > 0 and self.requests_per_second > 0):
            raise StartupError("Palette's timeout and request rate must be above zero, and its cache time not below")

    @property
    def on_loopback(self) -> bool:
        return URL(self.url).host in LOOPBACK_HOSTS

    @property
    def header_key(self) -> str:
        """The API key, without the byte order mark and line ending that an editor may add to its file."""
        return self.api_key.removeprefix("\ufeff").strip()

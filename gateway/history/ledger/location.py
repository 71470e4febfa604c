"""Where a ledger is kept."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import platformdirs

from gateway.errors import StartupError

_POSTGRESQL_SCHEMES = ("postgresql", "postgres")


@dataclass(frozen=True)
class Location:
    """A SQLite file or a PostgreSQL database. As text it shows no password."""

    file: Path | None = None
    url: str = field(default="", repr=False)

    def __str__(self) -> str:
        if self.file:
            return str(self.file)
        # All before the last @ is dropped first, since a password that is not escaped may hold / or ?.
        address = self.url.partition("://")[2].rpartition("@")[2]
        return f"postgresql://{address.partition('?')[0]}"


def parse_location(url: str, flag: str = "--ledger") -> Location:
    scheme, separator, rest = url.strip().partition("://")
    if scheme == "sqlite" and rest.startswith("/") and rest[1:] not in ("", ":memory:"):
        return Location(file=Path(rest[1:]).expanduser().absolute())
    if scheme in _POSTGRESQL_SCHEMES and separator:
        if problem := _problem_of(url.strip()):
            raise StartupError(f"{flag}: {problem}")
        return Location(url=url.strip())
    raise StartupError(
        f"{flag}: expected sqlite:///FILE (sqlite:////var/ledger.db for an absolute path) or postgresql://USER@HOST/DB"
    )


def _problem_of(url: str) -> str | None:
    """Says what is wrong with a PostgreSQL URL, without repeating any of it."""
    unescaped = "not a valid URL; percent-encode any / ? # or @ in the password"
    try:
        parts = urlsplit(url)
        if "@" in parts.path + parts.query + parts.fragment or parts.netloc.count("@") > 1:
            return unescaped
        if "," in parts.netloc.rpartition("@")[2]:
            return "the URL names several hosts; give the one address that leads to the primary server"
        _ = parts.port
    except ValueError:
        return unescaped
    try:
        parse_qsl(parts.query, strict_parsing=True)
    except ValueError:
        return "after the ?, expected NAME=VALUE with & between, such as sslmode=verify-full"
    try:
        split_connect_timeout(url)
    except ValueError:
        return "connect_timeout: expected a whole number of seconds"
    return None


def split_connect_timeout(url: str) -> tuple[str, int]:
    """Returns the URL without libpq's `connect_timeout`, which asyncpg does not know, and its seconds or else 0."""
    address, _, query = url.partition("?")
    kept, seconds = [], 0
    for parameter in query.split("&"):
        name, _, value = parameter.partition("=")
        if name == "connect_timeout":
            seconds = max(0, int(value))
        else:
            kept.append(parameter)
    return f"{address}?{'&'.join(kept)}".removesuffix("?"), seconds


def default_location() -> Location:
    return Location(file=platformdirs.user_state_path("gitops-gateway") / "ledger.db")

"""Where a ledger is kept."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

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
        try:
            parts = urlsplit(url.strip())
            _ = parts.port
            is_valid = "@" not in parts.path + parts.query + parts.fragment and parts.netloc.count("@") < 2
        except ValueError:
            is_valid = False
        if not is_valid:
            raise StartupError(f"{flag}: not a valid URL; percent-encode any / ? # or @ in the password")
        return Location(url=url.strip())
    raise StartupError(
        f"{flag}: expected sqlite:///FILE (sqlite:////var/ledger.db for an absolute path) or postgresql://USER@HOST/DB"
    )


def default_location() -> Location:
    return Location(file=platformdirs.user_state_path("gitops-gateway") / "ledger.db")

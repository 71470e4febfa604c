"""Where a ledger is kept."""

from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from gateway.errors import StartupError
from gateway.ledger.postgres_url import read_postgres_url

MEMORY = "memory"  # as `--ledger`, it says that the history may be lost when the gateway stops
CHOICES = (
    "Give --ledger sqlite:////FOLDER/ledger.db for a file in a folder that lasts, --ledger postgresql://USER@HOST/DB "
    f"for a database, or --ledger {MEMORY} to accept that the history is lost whenever the gateway stops"
)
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
            read_postgres_url(url.strip())
        except ValueError as error:
            raise StartupError(f"{flag}: {error}") from None
        return Location(url=url.strip())
    if url == MEMORY:
        raise StartupError(f"{flag}: a ledger in `{MEMORY}` belongs to its gateway alone; give a file or a database")
    raise StartupError(
        f"{flag}: expected sqlite:///FILE (sqlite:////var/ledger.db for an absolute path) or postgresql://USER@HOST/DB"
    )


def default_location() -> Location:
    return Location(file=platformdirs.user_state_path("gitops-gateway") / "ledger.db")

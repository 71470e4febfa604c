"""The `ledger` commands. Like the others, they import their implementation only when they run."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.errors import StartupError

if TYPE_CHECKING:
    from gateway.ledger.location import Location


def _copy(source: "Location", target: "Location") -> None:
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from gateway.ledger.sql.copying import copy_ledger

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Copying", total=None)
        events = asyncio.run(copy_ledger(source, target, lambda done, of: bar.update(task, completed=done, total=of)))
    click.echo(f"Copied {events:,} {'event' if events == 1 else 'events'} from {source} to {target}")


@click.group(help="Back up or move the ledger. Both are safe while the gateway serves.")
def ledger() -> None:
    pass


@ledger.command(help="Write the ledger, from SQLite or PostgreSQL, to FILE: a new SQLite file.")
@click.argument("file")
@click.option(
    "--ledger", "url", metavar="URL", help="The ledger, as for `serve`. Default: the one in your state folder."
)
@click.option("--config", type=Path, envvar="GATEWAY_CONFIG", metavar="FILE", help="A YAML file of settings.")
def backup(file: str, url: str | None, config: Path | None) -> None:
    from gateway.ledger.location import Location, default_location, parse_location
    from gateway.settings import load_settings

    if file == "-" or "://" in file:
        raise StartupError("FILE: expected the path of a new file. To copy to a URL, use `ledger copy`")
    settings = load_settings({"ledger": url} if url else {}, config)
    source = parse_location(settings.ledger) if settings.ledger else default_location()
    _copy(source, Location(file=Path(file).absolute()))


@ledger.command(
    help="Copy a ledger to an empty database or a new file. Each URL is sqlite:///FILE or postgresql://USER@HOST/DB, "
    "whose password may be in PGPASSWORD."
)
@click.argument("from_url")
@click.argument("to_url")
def copy(from_url: str, to_url: str) -> None:
    from gateway.ledger.location import parse_location

    _copy(parse_location(from_url, "FROM_URL"), parse_location(to_url, "TO_URL"))

"""The `gitops-gateway` command line.

Each command imports its implementation when it runs, so that `--help` and a mistyped flag answer quickly. It does so
before the event loop starts and never in a thread, where the import would race with the loop's own imports.
"""

import gc
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import uvloop
from pydantic import BaseModel, Field, PositiveFloat
from pydantic.fields import FieldInfo

from gateway.errors import StartupError
from gateway.graph.limits import OperationLimits
from gateway.http.options import HttpOptions
from gateway.http.sockets import allow_open_files, listen
from gateway.logs import configure_logs
from gateway.settings import ServerSettings, Settings, SourceSettings, flag, load_settings
from gateway.startup_sources import Planes, open_planes

Command = Callable[..., Any]


class _QueryLimits(OperationLimits):
    """Gives the `query` command more time. It ends with its reply, so a fetch that it gives up on is lost."""

    max_operation_seconds: PositiveFloat = Field(default=120, description="Time for the query or one event.")


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    """Build the flag for one field of Settings."""
    kind, help_text = field.annotation, field.description or ""
    if kind is bool:
        names = f"{flag(name)}/--no-{flag(name)[2:]}" if name != "no_auth" else flag(name)
        return click.option(names, name, is_flag=True, default=None, help=help_text)
    if get_origin(kind) is tuple:
        return click.option(flag(name), name, multiple=True, help=f"{help_text} Repeatable.")
    metavar = "|".join(get_args(kind)) if get_origin(kind) is Literal else "N" if kind in (int, float) else "TEXT"
    default = "" if field.default is None else f"  [default: {field.default}]"
    return click.option(flag(name), name, metavar=metavar, help=help_text + default)


def _options(*groups: type[BaseModel]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name, field in reversed([item for group in groups for item in group.model_fields.items()]):
            command = _option(name, field)(command)
        described = "A YAML file of settings, named as the flags are."
        return click.option("--config", type=Path, envvar="GATEWAY_CONFIG", metavar="FILE", help=described)(command)

    return decorate


def _settings(config: Path | None, flags: dict[str, Any], *, quiet: str | None = None) -> Settings:
    settings = load_settings({name: value for name, value in flags.items() if value not in (None, ())}, config)
    configure_logs(settings.log_level, settings.log_format, quiet=quiet)
    return settings


def tune_process(settings: Settings) -> None:
    """Set the open-file limit and the garbage collector for serving, once start-up is over."""
    allow_open_files(settings.max_connections + 1_000)
    # Validating a query leaves reference cycles, so collect young objects often. Make the long full collections rare.
    gc.freeze()
    gc.set_threshold(2_000, 10, 200)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Turn the garbage collector off for start-up, which makes millions of objects and almost no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _run(settings: Settings, command: Callable[[Planes], Awaitable[bool]]) -> None:
    """Open the planes and run a command on them. Exit with 1 if it says that it failed."""

    async def run() -> bool:
        async with open_planes(settings) as planes:
            tune_process(settings)
            gc.enable()
            return await command(planes)

    sys.exit(0 if uvloop.run(run()) else 1)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StartupError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands, help="A GraphQL subgraph over Argo CD, git and Palette. Every flag is also a GATEWAY_* variable."
)
@click.version_option(package_name="gitops-gateway")
def main() -> None:
    pass


@main.command(help="Serve /graphql, /healthz, /readyz and /metrics.")
@_options(SourceSettings, ServerSettings, HttpOptions, OperationLimits)
def serve(config: Path | None, **flags: Any) -> None:
    settings = _settings(config, flags)
    with listen(settings.host, settings.port, callers_chosen=settings.auth_mode_is_set) as listener, _gc_paused():
        from gateway.cli import commands

        _run(settings, lambda planes: commands.serve(settings, planes, listener))


@main.command(help="Run one DOCUMENT (- for standard input) and print the reply. Exits with 1 if it has errors.")
@click.argument("document")
@click.option("--variables", metavar="JSON", default="{}", help="The document's variables.")
@click.option("--operation-name", help="Which of the document's operations to run.")
@_options(SourceSettings, _QueryLimits)
def query(document: str, variables: str, operation_name: str | None, config: Path | None, **flags: Any) -> None:
    settings = _settings(config, flags)
    if "max_operation_seconds" not in settings.model_fields_set:
        settings = settings.model_copy(update={"max_operation_seconds": _QueryLimits().max_operation_seconds})
    text = (sys.stdin.buffer.read() if document == "-" else os.fsencode(document)).decode("utf-8-sig", "replace")
    with _gc_paused():
        from gateway.cli import commands

        _run(settings, lambda planes: commands.query(settings, planes, text, operation_name, variables))


@main.command(help="Print the subgraph's SDL.")
def schema() -> None:
    from gateway.graph.schema import print_sdl

    click.echo(print_sdl())


@main.command(help="Say what is reachable and permitted, and how to fix the rest. Exits with 1 on a problem.")
@_options(SourceSettings, ServerSettings)
def doctor(config: Path | None, **flags: Any) -> None:
    settings = _settings(config, flags, quiet="gateway.sources.kubernetes")  # the report repeats those warnings
    with _gc_paused():
        from gateway.cli import commands

        _run(settings, lambda planes: commands.doctor(settings, planes))

"""The `gitops-gateway` command."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import uvloop
from pydantic import BaseModel

from gateway.errors import StartupError
from gateway.graph.limits import OperationLimits
from gateway.http.options import HttpOptions
from gateway.http.sockets import allow_open_files, listen
from gateway.logs import configure_logs
from gateway.settings import ServerSettings, Settings, SourceSettings, flag, load_settings
from gateway.startup_sources import open_planes

Command = Callable[..., Any]


def _option(name: str) -> Callable[[Command], Command]:
    field = Settings.model_fields[name]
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
        for name in reversed([name for group in groups for name in group.model_fields]):
            command = _option(name)(command)
        described = "A YAML file of settings, named as the flags are."
        return click.option("--config", type=Path, envvar="GATEWAY_CONFIG", metavar="FILE", help=described)(command)

    return decorate


def _settings(config: Path | None, flags: dict[str, Any], *, quiet: str | None = None) -> Settings:
    settings = load_settings({name: value for name, value in flags.items() if value not in (None, ())}, config)
    configure_logs(settings.log_level, settings.log_format, quiet=quiet)
    return settings


def tune_process(settings: Settings) -> None:
    allow_open_files(settings.max_connections + 1_000)
    # Validating a new query leaves cycles, so young collections stay small. Full ones pause for long, and are rare.
    gc.freeze()
    gc.set_threshold(2_000, 10, 200)


def _run(name: str, settings: Settings, *arguments: object) -> None:
    """Run a function of gateway.cli.commands. Importing that takes a second, which the API server spends listing."""

    async def run() -> bool:
        async with open_planes(settings) as planes:
            commands = await asyncio.to_thread(import_module, "gateway.cli.commands")
            tune_process(settings)
            gc.enable()
            return bool(await getattr(commands, name)(settings, planes, *arguments))

    gc.disable()  # imports and files make millions of objects and next to no garbage
    try:
        sys.exit(0 if uvloop.run(run()) else 1)
    finally:
        gc.enable()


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
    with listen(settings.host, settings.port, callers_chosen=settings.auth_mode_is_set) as listener:
        _run("serve", settings, listener)


@main.command(help="Run one DOCUMENT (- for standard input) and print the reply. Exits with 1 if it has errors.")
@click.argument("document")
@click.option("--variables", metavar="JSON", default="{}", help="The document's variables.")
@click.option("--operation-name", help="Which of the document's operations to run.")
@_options(SourceSettings, OperationLimits)
def query(document: str, variables: str, operation_name: str | None, config: Path | None, **flags: Any) -> None:
    settings = _settings(config, flags)
    text = (sys.stdin.buffer.read() if document == "-" else os.fsencode(document)).decode("utf-8-sig", "replace")
    _run("query", settings, text, operation_name, variables)


@main.command(help="Print the subgraph's SDL.")
def schema() -> None:
    from gateway.graph.schema import print_sdl

    click.echo(print_sdl())


@main.command(help="Say what is reachable and permitted, and how to mend the rest. Exits with 1 on a problem.")
@_options(SourceSettings, ServerSettings)
def doctor(config: Path | None, **flags: Any) -> None:
    _run("doctor", _settings(config, flags, quiet="gateway.sources.kubernetes"))  # the report says the same

"""The `gitops-gateway` command."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
import msgspec
import uvloop
from pydantic import BaseModel
from rich.console import Console
from rich.markup import escape

from gateway.app import Gateway, open_gateway, open_server, tune_process
from gateway.doctor import examine
from gateway.graph.execution.replies import Reply, RequestError, refusal
from gateway.graph.limits import OperationLimits
from gateway.graph.schema import print_sdl
from gateway.http import graphiql
from gateway.http.options import HttpOptions
from gateway.http.parameters import decode
from gateway.logs import configure_logs
from gateway.model.errors import BadUserInput, StartupError
from gateway.settings import ServerSettings, Settings, SourceSettings, flag, load_settings

log = logging.getLogger(__name__)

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


def _run(
    job: Callable[[Settings], Coroutine[Any, Any, bool]],
    config: Path | None,
    flags: dict[str, Any],
    quiet: str | None = None,
) -> None:
    try:
        settings = load_settings({name: value for name, value in flags.items() if value not in (None, ())}, config)
        configure_logs(settings.log_level, settings.log_format, quiet=quiet)
        tune_process(settings)
        succeeded = uvloop.run(job(settings))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
    sys.exit(0 if succeeded else 1)


async def _load(gateway: Gateway) -> None:
    """Wait for the first lists, showing how far they are if someone is looking."""
    settling = asyncio.create_task(gateway.settle())
    try:
        await asyncio.wait([settling], timeout=0.5 if sys.stderr.isatty() else None)
        if settling.done():
            return
        with Console(stderr=True).status("") as status:
            while not settling.done():
                counts = (
                    f"{escape(plane.name)}: {plane.listed_so_far:,} objects" for plane in gateway.fleet.planes.values()
                )
                status.update(f"Listing {', '.join(counts)}")
                await asyncio.wait([settling], timeout=0.1)
    finally:
        settling.cancel()


@click.group(help="A GraphQL subgraph over Argo CD, git and Palette. Every flag is also a GATEWAY_* variable.")
@click.version_option(package_name="gitops-gateway")
def main() -> None:
    pass


@main.command(help="Serve /graphql, /healthz, /readyz and /metrics.")
@_options(SourceSettings, ServerSettings, HttpOptions, OperationLimits)
def serve(config: Path | None, **flags: Any) -> None:
    async def announce(gateway: Gateway) -> None:
        await _load(gateway)
        for plane in gateway.fleet.planes.values():
            fields = {"plane": plane.name, "apps": len(plane.apps), "reason": plane.reason}
            level, message = (
                (logging.INFO, "plane loaded") if plane.installed else (logging.WARNING, "plane has no apps to serve")
            )
            log.log(level, message, extra={"fields": fields})

    async def job(settings: Settings) -> bool:
        async with open_server(settings) as serving:
            serving.server.stop_on_signals()
            click.echo(f"GraphiQL: {serving.url}/graphql")
            if not graphiql.is_bundled():
                log.warning(graphiql.NOT_BUNDLED)
            announcing = asyncio.create_task(announce(serving.gateway))
            await serving.run()
            announcing.cancel()
        return True

    _run(job, config, flags)


def _print(reply: Reply) -> None:
    encoded = msgspec.json.encode(reply)
    click.echo(msgspec.json.format(encoded) if sys.stdout.isatty() else encoded)


@main.command(help="Run one DOCUMENT (- for standard input) and print the reply. Exits with 1 if it has errors.")
@click.argument("document")
@click.option("--variables", metavar="JSON", default="{}", help="The document's variables.")
@click.option("--operation-name", help="Which of the document's operations to run.")
@_options(SourceSettings, OperationLimits)
def query(document: str, variables: str, operation_name: str | None, config: Path | None, **flags: Any) -> None:
    async def job(settings: Settings) -> bool:
        text = (sys.stdin.buffer.read() if document == "-" else os.fsencode(document)).decode("utf-8-sig", "replace")
        succeeded = True
        async with open_gateway(settings) as gateway:
            try:
                given = decode(variables, dict[str, Any] | None, "--variables")
                plan = gateway.engine.prepare(text, operation_name, given)
                await _load(gateway)
                async with aclosing(gateway.engine.stream(plan, None)) as replies:
                    async for reply in replies:
                        _print(reply)
                        succeeded &= "errors" not in reply
            except (RequestError, BadUserInput) as error:
                _print(refusal(error))
                return False
        return succeeded

    _run(job, config, flags)


@main.command(help="Print the subgraph's SDL.")
def schema() -> None:
    click.echo(print_sdl())


@main.command(help="Say what is reachable and permitted, and how to mend the rest. Exits with 1 on a problem.")
@_options(SourceSettings, ServerSettings)
def doctor(config: Path | None, **flags: Any) -> None:
    async def job(settings: Settings) -> bool:
        async with open_gateway(settings) as gateway:
            await _load(gateway)
            checks = await examine(gateway)
        for check in checks:
            level = click.style(
                f"{check.level:8}", fg={"ok": "green", "warning": "yellow", "problem": "red"}[check.level]
            )
            click.echo(
                f"{level}{check.subject}: {check.detail}" + (f"\n{'':8}→ {check.remedy}" if check.remedy else "")
            )
        return all(check.level != "problem" for check in checks)

    _run(job, config, flags, quiet="gateway.sources.kubernetes")  # the report says the same

"""The `gitops-gateway` command line.

Each command imports its implementation when it runs, so that `--help`, and a command that asks a running gateway, load
none of the server. It does so before the event loop starts and never in a thread, where the import would race with the
loop's own imports.
"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from gateway.cli.ledger import ledger
from gateway.cli.settings_command import SettingsCommand
from gateway.cli.terminal import commands as terminal
from gateway.cli.terminal.failures import CommandError
from gateway.cli.terminal.progress import idling, progress
from gateway.cli.terminal.standard_output import guarded_output
from gateway.cli.terminal.targets import choose_url, url_option
from gateway.errors import StartupError


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        with guarded_output():
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StartupError as error:
            raise CommandError(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[*terminal.COMMANDS, ledger],
    help="A GraphQL subgraph over Argo CD, git and Palette. Every setting is also a GATEWAY_* variable.",
)
@click.version_option(package_name="gitops-gateway")
def main() -> None:
    pass


@main.command(cls=SettingsCommand, help="Serve /graphql, /healthz, /readyz and /metrics.")
def serve(config: Path | None, **flags: Any) -> None:
    from gateway.cli import startup
    from gateway.http.sockets import listen

    settings = startup.read_settings(config, flags)
    listening = listen(settings.host, settings.port, callers_chosen=settings.auth_mode_is_set)
    with listening as listener, startup.gc_paused():
        from gateway.cli import serving

        startup.run_on_planes(settings, lambda planes: serving.serve(settings, planes, listener))


@main.command(
    cls=SettingsCommand,
    short_help="Run one GraphQL document and print the reply.",
    help="Run one DOCUMENT (- for standard input) and print the reply. Exits with 1 if it has errors.",
)
@click.argument("document")
@click.option("--variables", metavar="JSON", default="{}", help="The document's variables.")
@click.option("--operation-name", help="Which of the document's operations to run.")
@url_option
@progress("Working")
def query(
    document: str, variables: str, operation_name: str | None, url: str | None, config: Path | None, **flags: Any
) -> None:
    if url := choose_url(url, flags):
        from gateway.cli.terminal.remote import run_document

        sys.exit(0 if run_document(url, _read_document(document), operation_name, variables) else 1)

    from gateway.cli import startup

    settings = startup.with_client_limits(startup.read_settings(config, flags))
    text = _read_document(document)
    with startup.gc_paused():
        from gateway.cli import commands

        startup.run_on_planes(
            settings, lambda planes: commands.query(settings, planes, text, operation_name, variables)
        )


@idling()
def _read_document(argument: str) -> str:
    return (sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)).decode("utf-8-sig", "replace")


@main.command(help="Print the subgraph's SDL.")
def schema() -> None:
    with progress("Loading"):
        from gateway.graph.schema import print_sdl

        sdl = print_sdl()
    click.echo(sdl)


@main.command(
    cls=SettingsCommand,
    short_help="Say what is reachable and permitted.",
    help="Say what is reachable and permitted, and how to fix the rest. Exits with 1 on a problem.",
)
@progress("Checking")
def doctor(config: Path | None, **flags: Any) -> None:
    from gateway.cli import startup

    settings = startup.read_settings(config, flags, quiet="gateway.sources.kubernetes")  # the report repeats those
    with startup.gc_paused():
        from gateway.cli import commands

        startup.run_on_planes(settings, lambda planes: commands.doctor(settings, planes))


@main.command(
    short_help="Print the script for a shell's completion.",
    help="Print the script that completes commands and flags in a shell, and app names when a URL is known.",
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    from click.shell_completion import shell_complete

    sys.exit(shell_complete(main, {}, "gitops-gateway", "_GITOPS_GATEWAY_COMPLETE", f"{shell}_source"))

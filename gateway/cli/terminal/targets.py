"""Chooses what a command asks: a running gateway, or one that it starts on a source."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from gateway.cli.terminal.client import Client

URL_VARIABLE = "GATEWAY_URL"
_SOURCE_FLAGS = {"config", "context", "demo", "files", "kubeconfig"}

url_option = click.option(
    "--url", metavar="URL", help=f"Ask this running gateway, with the token in GATEWAY_TOKEN. Also {URL_VARIABLE}."
)


def choose_url(url: str | None, flags: Mapping[str, object]) -> str | None:
    """Return the URL to ask, or None for a source. A flag that names a source beats GATEWAY_URL.

    Raises UsageError for a setting beside a URL, since the running gateway would ignore it.
    """
    context = click.get_current_context()
    given = [name for name in ("config", *flags) if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
    if url == "":
        raise click.UsageError("--url is empty")
    if url is None and not _SOURCE_FLAGS.intersection(given):
        url = os.environ.get(URL_VARIABLE) or None
    if url and given:
        flag = "--" + given[0].replace("_", "-")
        raise click.UsageError(f"{flag} is for a source, and does not go with --url or {URL_VARIABLE}: keep one")
    return url


@contextmanager
def open_client(url: str | None, config: Path | None, **flags: Any) -> Iterator["Client"]:
    """Connect for a terminal command. On leaving, print the replies' warnings, and exit with 1 if they had errors."""
    from gateway.cli.terminal.client import Client

    if url := choose_url(url, flags):
        from gateway.cli.terminal.remote import RemoteGateway

        with Client(RemoteGateway(url)) as client:
            yield client
    else:
        from gateway.cli.startup import gc_paused

        with gc_paused():
            from gateway.cli.terminal.local import open_local_gateway, prepare_process

        with open_local_gateway(prepare_process(config, flags)) as gateway, Client(gateway) as client:
            yield client

"""Chooses what `preview` asks, and about which commit: a running gateway, or one of its own that reads the checkout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from gateway.cli.terminal.client import Client
from gateway.cli.terminal.proposals import Proposal, remote_proposal
from gateway.cli.terminal.targets import choose_url


@contextmanager
def open_preview_client(
    repo: str | None, revision: str | None, base: str | None, url: str | None, config: Path | None, **flags: Any
) -> Iterator[tuple[Client, Proposal]]:
    """Connect, as `open_client` does."""
    if url := choose_url(url, flags):
        from gateway.cli.terminal.remote import RemoteGateway

        if revision is None:
            raise click.UsageError("a running gateway cannot see the working tree: give a REVISION that is pushed")
        proposal = remote_proposal(repo, revision, base)
        with Client(RemoteGateway(url)) as client:
            yield client, proposal
    else:
        from gateway.cli.terminal.preview_sources import open_source

        with open_source(repo, revision, base, config, flags) as (gateway, proposal), Client(gateway) as client:
            yield client, proposal

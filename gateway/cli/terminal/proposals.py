"""Names what `preview` is asked about."""

import re
from typing import NamedTuple

import click

from gateway.cli.terminal.checkout import origin_url
from gateway.cli.terminal.checkout_copy import find_commit
from gateway.formats.urls import without_credentials

_FROM_HEAD = re.compile(r"(HEAD|@)([~^].*)?")


class Proposal(NamedTuple):
    repo_url: str
    revision: str
    base: str | None
    label: str  # the revision as the user knows it


def repository_url(repo: str | None) -> str:
    if not (url := repo or origin_url()):
        raise click.UsageError("give --repo, or run this in a checkout that has an origin")
    return without_credentials(url)


def remote_proposal(repo: str | None, revision: str, base: str | None) -> Proposal:
    """Name a revision that the gateway fetches. To it, HEAD would be the default branch and not the checkout's."""
    commit = find_commit(revision) if _FROM_HEAD.fullmatch(revision) else None
    return Proposal(repository_url(repo), commit or revision, base, revision)

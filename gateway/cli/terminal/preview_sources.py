"""Starts a gateway for `preview` on a cluster or on files. In a checkout, it reads the repository from there."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from gateway.cli.terminal.checkout_copy import CheckoutCopy, checkout_root, find_commit, remote_named
from gateway.cli.terminal.checkout_files import CheckoutFiles, path_in_checkout
from gateway.cli.terminal.client import Connection, Json
from gateway.cli.terminal.failures import CommandError
from gateway.cli.terminal.local import open_local_gateway, prepare_process
from gateway.cli.terminal.proposals import Proposal, remote_proposal, repository_url
from gateway.demo.history import REMOTE as DEMO_REPOSITORY
from gateway.formats.git_hosts import repository_key
from gateway.settings import Settings

Opened = Iterator[tuple[Connection, Proposal]]


class _WithoutFolder:
    """A connection whose messages name files by their paths in the repository, and not in its temporary export."""

    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self.is_snapshot = connection, connection.is_snapshot
        self._prefix = msgspec.json.encode(f"{folder}/").strip(b'"')

    def pause(self, seconds: float) -> None:
        self._connection.pause(seconds)

    def execute(self, document: str, variables: Mapping[str, object], seconds: float | None) -> Json:
        reply = msgspec.json.encode(self._connection.execute(document, variables, seconds))
        return msgspec.json.decode(reply.replace(self._prefix, b""), type=Json)


@contextmanager
def open_source(
    repo: str | None, revision: str | None, base: str | None, config: Path | None, flags: dict[str, Any]
) -> Opened:
    settings = prepare_process(config, flags)
    url = repository_url(repo or (DEMO_REPOSITORY if settings.demo else None))
    root = None if settings.demo else checkout_root()
    if root and (revision is None or _is_read_from_checkout(settings, root, url, revision)):
        with _open_on_checkout(settings, root, url, revision, base) as opened:
            yield opened
    elif revision is None:
        example = ", such as the demo's branch `proposal`" if settings.demo else ", or run this in a checkout"
        raise click.UsageError(f"give a REVISION{example}")
    else:
        with open_local_gateway(settings) as gateway:
            yield gateway, remote_proposal(url, revision, base)


def _is_read_from_checkout(settings: Settings, root: Path, url: str, revision: str) -> bool:
    """Tell whether the checkout stands for the repository. If not, the gateway fetches it or reads its mirror."""
    remote = remote_named(url)
    has_files = any(path_in_checkout(root, given) for given in settings.files)
    if repository_key(url) in map(repository_key, settings.pairs("git_mirror")) and not (remote and has_files):
        return False
    return has_files or bool(remote and find_commit(revision, remote))


@contextmanager
def _open_on_checkout(settings: Settings, root: Path, url: str, revision: str | None, base: str | None) -> Opened:
    remote = remote_named(url) or "origin"
    with tempfile.TemporaryDirectory(prefix="gateway-preview-") as folder:
        copy = CheckoutCopy(root, Path(folder).resolve(), remote, base)
        commit = find_commit(revision, remote) if revision else copy.commit_working_tree()
        if commit is None:
            raise CommandError(f"the checkout has no revision {revision!r}: fetch it, and then preview FETCH_HEAD")
        files = CheckoutFiles(copy, settings, url, commit)
        roots = (files,) if files.paths else ()
        with open_local_gateway(
            files.settings_at_base() if roots else settings,
            lambda planes: replace(planes, checkouts={url: copy.repository}, file_roots=roots),
        ) as gateway:
            connection = _WithoutFolder(gateway, copy.export_folder(copy.base_commit))
            yield connection, Proposal(url, commit, copy.base, revision or "the working tree")

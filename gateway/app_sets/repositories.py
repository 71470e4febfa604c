"""Reads the repositories of a set's git generators, if the set's AppProject admits them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gateway.app_sets.git_paths import PathIndex
from gateway.app_sets.pins import Pin, pinned_commit
from gateway.app_sets.selections import Selections
from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.model.installation import Installation, Project
from gateway.model.projects import project_allows_repo
from gateway.sources.git import File, Remote
from gateway.sources.git.store import GitStore

_SUBMODULE = re.compile(r"^[ \t]*path[ \t]*=(.*)", re.MULTILINE)
_FILES_PER_READ = 10_000
_ANY_PROJECT = Project("", "templated", source_repos=("*",))


class ProjectRepository(NamedTuple):
    project: str  # empty if the set's project is templated
    url: str


@dataclass(frozen=True, slots=True)
class Checkout:
    """The paths in a repository, at the commit that `revision` named."""

    remote: Remote
    revision: str
    commit: str
    tree: PathIndex
    submodules: tuple[str, ...]


async def commit_of(git: GitStore, remote: Remote, revision: str, pins: Sequence[Pin]) -> str:
    """Return the commit at which a revision is pinned, or else its head."""
    return pinned_commit(pins, remote.url, revision) or (await git.head(remote, revision)).commit


@dataclass
class Repositories:
    """Serves one evaluation of a set, and records what it read, so that the evaluator can tell when to run again."""

    git: GitStore
    installation: Installation
    pins: Sequence[Pin] = ()
    heads: list[tuple[Remote, str, str]] = field(default_factory=list)  # each revision read, with its commit
    transient: bool = False  # something failed that may work next time
    selections: Selections = field(default_factory=Selections)
    _checkouts: dict[tuple[str, str, str], Checkout | GatewayError] = field(default_factory=dict)

    def requested(self) -> frozenset[ProjectRepository]:
        """Return the repositories that the run asked for, whether or not it could read them."""
        return frozenset(
            ProjectRepository("" if "{{" in project else project, without_credentials(url))
            for url, _, project in self._checkouts
        )

    async def checkout(self, url: str, revision: str, project: str) -> Checkout:
        """List the repository at a revision. The result, or the error, is reused for the rest of the evaluation."""
        key = (url, revision, project)
        if key not in self._checkouts:
            try:
                self._checkouts[key] = await self._open(self.remote(url, project), revision)
            except GatewayError as error:
                self.transient |= not isinstance(error, Forbidden)
                self._checkouts[key] = error
        found = self._checkouts[key]
        if isinstance(found, GatewayError):
            raise found.with_traceback(None)
        return found

    async def read(self, checkout: Checkout, paths: Sequence[str]) -> list[File | GatewayError | None]:
        files: list[File | GatewayError | None] = []
        for start in range(0, len(paths), _FILES_PER_READ):
            wanted = [(checkout.commit, path) for path in paths[start : start + _FILES_PER_READ]]
            try:
                files += await self.git.read_files(checkout.remote, wanted)
            except GatewayError as error:
                files += [error] * len(wanted)
        self.transient |= any(isinstance(file, SourceUnavailable) for file in files)
        return files

    async def _open(self, remote: Remote, revision: str) -> Checkout:
        commit = await commit_of(self.git, remote, revision, self.pins)
        self.heads.append((remote, revision, commit))
        blobs, submodules = await self.git.list_files(remote, commit), []
        if ".gitmodules" in blobs:
            (listing,) = await self.git.read_files(remote, [(commit, ".gitmodules")])
            if isinstance(listing, GatewayError):
                raise listing.with_traceback(None)
            submodules = _SUBMODULE.findall(listing.content.decode(errors="replace") if listing else "")
        return Checkout(remote, revision, commit, PathIndex(blobs), tuple(path.strip('" \t\r') for path in submodules))

    def remote(self, url: str, project: str) -> Remote:
        """Return the remote as a set reads it. Its project may be a template."""
        installation = self.installation
        if "{{" not in project:
            return self.git.remote(url, project, installation)
        if installation.in_cluster and not any(
            project_allows_repo(installation, name, url) for name in installation.projects
        ):
            if installation.projects_error:
                raise SourceUnavailable(f"the projects cannot be read: {installation.projects_error}")
            raise Forbidden("no project admits the repository of its git generator")
        return self.git.remote(url, _ANY_PROJECT.name, self._without_projects)

    @cached_property
    def _without_projects(self) -> Installation:
        """The installation without project-scoped Secrets, which Argo CD does not use if the project is templated."""
        unscoped = tuple(secret for secret in self.installation.repo_secrets if not secret.project)
        projects = {_ANY_PROJECT.name: _ANY_PROJECT}
        return replace(self.installation, projects=projects, projects_error=None, repo_secrets=unscoped)

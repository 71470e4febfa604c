"""The files that an app reads, and the test of whether a changed path is one of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from gateway.values.batch_files import RepoAtCommit


class Role(Enum):
    """Why an app reads a repository."""

    SOURCE = "source"  # for a hydrated app, the dry source
    HYDRATED = "hydrated"
    REMOTE_BASE = "remote base"


class FolderInput(NamedTuple):
    """A folder of which some files are read, whether they exist yet or not."""

    path: str
    selects: Callable[[str], bool]  # takes a path from the folder


class Package(NamedTuple):
    """A source that is not in git: a packaged chart or an OCI artifact."""

    position: int
    repo_url: str
    chart: str | None
    revision: str | None


@dataclass(frozen=True, eq=False)
class RepoInputs:
    """The inputs in one repository at one commit. Paths start at its root, which is itself ""."""

    tree: RepoAtCommit
    position: int  # of the source
    role: Role
    paths: tuple[str, ...]  # the inputs that exist, sorted, for display
    whole: frozenset[str]  # files, and folders with all that is under them, whether they exist or not
    folders: tuple[FolderInput, ...]

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """Literal paths that between them hold every input. They may hold more, which `touches` tells apart."""
        return outermost(self.whole.union(folder.path for folder in self.folders))

    @cached_property
    def _on_the_way(self) -> frozenset[str]:
        """The folders that lead to an input. Git names one as changed only if it is a file, link or submodule."""
        named = {*self.whole, *(folder.path for folder in self.folders)}
        return frozenset(named.union(*map(parents, named)))

    def touches(self, path: str) -> bool:
        """Tell whether adding, editing or removing this file may alter what is rendered."""
        if path in self._on_the_way or not self.whole.isdisjoint(parents(path)):
            return True
        for folder in self.folders:
            prefix = f"{folder.path}/" if folder.path else ""
            if path.startswith(prefix) and folder.selects(path.removeprefix(prefix)):
                return True
        return False


@dataclass(frozen=True, eq=False)
class Inputs:
    repositories: tuple[RepoInputs, ...]
    packages: tuple[Package, ...]
    reasons: tuple[str, ...]  # why something else may be read too
    uses_revision: bool  # the settings expand $ARGOCD_APP_REVISION, so every commit renders differently
    may_change: bool  # it rests on a tag or on a remote that was unavailable, so it must not be cached

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return "; ".join(self.reasons) or None

    @property
    def remote_base_urls(self) -> tuple[str, ...]:
        return tuple(each.tree.repo_url for each in self.repositories if each.role is Role.REMOTE_BASE)


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, ending with the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def outermost(paths: frozenset[str] | set[str]) -> tuple[str, ...]:
    """Sort the paths, and leave out those that lie under another."""
    return tuple(sorted(path for path in paths if paths.isdisjoint(parents(path))))

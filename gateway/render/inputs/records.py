"""The files that an app reads, and the test of whether a changed path is one of them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gateway.model.application import Source
from gateway.render.batch_files import RepoAtCommit

_REASONS_SHOWN = 5


class Role(Enum):
    """Why an app reads a repository."""

    SOURCE = "source"  # for a hydrated app, the dry source
    HYDRATED = "hydrated"
    REMOTE_BASE = "remote base"


class PackageReason(str):
    """A reason that concerns only a package, so that the inputs in git are still known in full."""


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


class BaseUse(NamedTuple):
    """A Kustomize remote base, with the source whose kustomizations lead to it."""

    source: Source
    url: str


@dataclass(frozen=True, eq=False, slots=True)
class RepoInputs:
    """The inputs in one repository at one commit. Paths start at its root, which is itself "".

    A whole fleet's inputs are held at once, so paths are kept in sorted tuples, which are far smaller than sets.
    """

    tree: RepoAtCommit
    position: int  # of the source
    role: Role
    paths: tuple[str, ...]  # the inputs that exist, for display
    whole: tuple[str, ...]  # files, and folders with all that is under them, whether they exist or not
    folders: tuple[FolderInput, ...]

    @property
    def roots(self) -> tuple[str, ...]:
        """Literal paths that between them hold every input. They may hold more, which `touches` tells apart."""
        return outermost({*self.whole, *(folder.path for folder in self.folders)})

    def touches(self, path: str) -> bool:
        """Tell whether adding, editing or removing this file may alter what is rendered. It need not exist yet.

        A folder counts if an input lies under it. Git names one as changed only when it is a file, link or submodule.
        """
        if any(_holds(self.whole, each) for each in (path, *parents(path))):
            return True
        if under(self.whole, path) or under(self.paths, path):
            return True
        for folder in self.folders:
            if path == folder.path or path in parents(folder.path):
                return True
            prefix = f"{folder.path}/" if folder.path else ""
            if path.startswith(prefix) and folder.selects(path.removeprefix(prefix)):
                return True
        return False


@dataclass(frozen=True, eq=False, slots=True)
class Inputs:
    repositories: tuple[RepoInputs, ...]
    packages: tuple[Package, ...]
    reasons: tuple[str, ...]  # why something else may be read too
    uses_revision: bool  # the settings expand $ARGOCD_APP_REVISION, so every commit renders differently
    may_change: bool  # it rests on a tag or on a remote that was unavailable, so it must not be cached
    remote_bases: tuple[BaseUse, ...] = ()

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return joined_reasons(self.reasons)


def joined_reasons(reasons: tuple[str, ...]) -> str | None:
    """Join the first few reasons, since a large graph of kustomizations can have hundreds."""
    left_out = len(reasons) - _REASONS_SHOWN
    return "; ".join(reasons[:_REASONS_SHOWN]) + (f"; and {left_out:,} more" if left_out > 0 else "") or None


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, ending with the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def under(sorted_paths: tuple[str, ...], folder: str) -> tuple[str, ...]:
    """Return those of the paths that lie under a folder."""
    if not folder:
        return sorted_paths
    start = bisect_left(sorted_paths, f"{folder}/")
    return sorted_paths[start : bisect_left(sorted_paths, f"{folder}0", start)]  # "0" is the character after "/".


def _holds(sorted_paths: tuple[str, ...], path: str) -> bool:
    index = bisect_left(sorted_paths, path)
    return index < len(sorted_paths) and sorted_paths[index] == path


def outermost(paths: frozenset[str] | set[str]) -> tuple[str, ...]:
    """Sort the paths, and leave out those that lie under another."""
    return tuple(sorted(path for path in paths if paths.isdisjoint(parents(path))))

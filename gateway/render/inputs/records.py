"""The files that an app reads."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gateway.model.sources import Source
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.paths import ChangedPaths, InputPaths

_REASONS_SHOWN = 5
_PATH_BYTES = 40  # The text itself is mostly shared.


class Role(Enum):
    """Why an app reads a repository."""

    SOURCE = "source"  # for a hydrated app, the dry source
    HYDRATED = "hydrated"
    REMOTE_BASE = "remote base"


class PackageReason(str):
    """A reason that concerns only a package, so that the inputs in git are still known in full."""


class PackagedSource(NamedTuple):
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
    """The inputs in one repository at one commit."""

    tree: RepoAtCommit
    position: int  # of the source
    role: Role
    paths: tuple[str, ...]  # the inputs that exist, for display
    reads: InputPaths

    def touches(self, path: str) -> bool:
        """Tell whether adding, editing or removing this file may alter what is rendered. It need not exist yet."""
        return path in self.reads.whole or ChangedPaths([path]).touches(self.reads)


@dataclass(frozen=True, eq=False, slots=True)
class Inputs:
    repositories: tuple[RepoInputs, ...]
    packages: tuple[PackagedSource, ...]
    reasons: tuple[str, ...]  # why something else may be read too
    uses_revision: bool  # the settings expand $ARGOCD_APP_REVISION, so every commit renders differently
    may_change: bool  # it rests on a tag or on a remote that was unavailable, so it must not be cached
    remote_bases: tuple[BaseUse, ...] = ()
    unread_bases: tuple[Source, ...] = ()  # the repository and ref of each other one, such as one on a branch

    @property
    def input_paths(self) -> tuple[InputPaths, ...]:
        return tuple(each.reads for each in self.repositories)

    @property
    def size(self) -> int:
        """Approximate bytes."""
        paths = sum(len(each.reads.whole) + len(each.paths) for each in self.repositories)
        return paths * _PATH_BYTES + sum(map(len, self.reasons))

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return joined_reasons(self.reasons)


def unread_reason(inputs: Inputs) -> str | None:
    """Say why the app may read other files in git too. A packaged chart that is not read is no such reason."""
    return joined_reasons(tuple(each for each in inputs.reasons if not isinstance(each, PackageReason)))


def joined_reasons(reasons: tuple[str, ...]) -> str | None:
    """Join the first few reasons, since a large graph of kustomizations can have hundreds."""
    left_out = len(reasons) - _REASONS_SHOWN
    return "; ".join(reasons[:_REASONS_SHOWN]) + (f"; and {left_out:,} more" if left_out > 0 else "") or None

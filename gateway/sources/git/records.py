"""The records and errors that reading git returns."""

import re
from typing import Literal

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.formats.times import Timestamp
from gateway.model.metadata import Record

is_full_id = re.compile(r"[0-9a-fA-F]{40}").fullmatch
is_commit_id = re.compile(r"[0-9a-fA-F]{7,40}").fullmatch  # Argo CD takes abbreviations too

# Git LFS takes no larger file for a pointer. The other two addresses are from before its release 1.0.
_MAX_POINTER_BYTES = 1024
_LFS_POINTER = re.compile(
    rb"version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)\r?\n"
    rb"(?:ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize [0-9]+\s*"
)


class Head(Record, frozen=True):
    """The commit that a revision resolves to."""

    commit: str
    is_branch: bool  # False for tags, tag ranges and pinned commits


class Merge(Record, frozen=True):
    """A trial merge of a proposed commit into a branch."""

    base: str
    head: str
    merged: str  # one of the two if it has the other
    branch: str
    is_default: bool  # HEAD stands for the branch
    knows_default: bool  # False for a checkout that does not say which branch its origin's HEAD is


class RevisionNotFound(SourceUnavailable):
    """The remote was reached, and has no such branch or tag."""


class File(Record, frozen=True):
    blob: str
    content: bytes

    @property
    def is_lfs_pointer(self) -> bool:
        return len(self.content) < _MAX_POINTER_BYTES and _LFS_POINTER.fullmatch(self.content) is not None


class FolderListing(dict[str, str]):
    """The blob id of every file below a folder, by path from that folder. A symlink's id is that of the link itself.

    Submodules are not fetched, so their files are missing. `submodules` has the commit id of each, by path.
    """

    def __init__(self) -> None:
        super().__init__()
        self.submodules: dict[str, str] = {}
        self.symlinks: set[str] = set()  # those of the files that are symlinks


class Symlink(Record, frozen=True):
    path: str
    target: str  # as written


class ResolvedPath(Record, frozen=True):
    """Where a path leads once its symlinks are followed."""

    kind: Literal["file", "folder", "missing"]
    path: str  # from the repository's root, which is itself ""
    blob: str  # empty unless it is a file
    symlinks: tuple[Symlink, ...]  # those that were followed


class InSubmodule(InvalidSourceData):
    """The path is a submodule or lies under one, so whether it exists and what it holds are unknown."""

    def __init__(self, message: str, submodule: str = "") -> None:
        super().__init__(message)
        self.submodule = submodule  # its path from the repository's root


class InLfs(InSubmodule):
    """Git has only a pointer to the file's content. Readers treat it like a file in a submodule: as unread."""


class Commit(Record, frozen=True):
    sha: str
    author: str | None  # Name <address>
    message: str
    committed_at: Timestamp
    first_parent: str | None


class NotReadYet(SourceUnavailable):
    """A large file was left for the next read, so that one read does not hold a whole fleet's files."""

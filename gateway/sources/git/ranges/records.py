"""The requests and results of comparing two commits."""

import posixpath
from enum import Enum
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.sources.git.processes import GitError

MAX_CHANGED_PATHS = 1_000_000  # in one batch


def check_path_count(count: int) -> None:
    """Stop a batch whose paths would take too much memory."""
    if count > MAX_CHANGED_PATHS:
        raise GitError(f"there are over {MAX_CHANGED_PATHS:,} paths to compare; compare fewer commits at once")


class CommitRange(NamedTuple):
    """Two commits to compare, and the files and folders that matter.

    Paths are literal and start at the root, which is "" or ".". Links are not followed, but a change to a symlink or
    submodule that a path runs through counts as a change, and is reported under the link's own path.
    """

    earlier: str
    later: str
    paths: tuple[str, ...]

    def normalized_paths(self) -> set[str]:
        return normalized_paths(self.paths)


def normalized_paths(paths: tuple[str, ...]) -> set[str]:
    """Return the paths as git spells them, with "" for the root."""
    normalized = {posixpath.normpath(path.lstrip("/")) for path in paths}
    return {"" if path == "." else path for path in normalized}


class HistoryRequest(NamedTuple):
    """Asks for the newest commits on a tip's first-parent line that changed some literal paths."""

    tip: str
    paths: tuple[str, ...]
    limit: int


class BranchCommit(NamedTuple):
    """A commit on a first-parent line, so a state that the branch has really had."""

    sha: str
    seconds: int  # when it was committed
    parent: str | None  # the first; None for a root commit
    is_merge: bool


class PathHistory(NamedTuple):
    commits: tuple[BranchCommit, ...]  # newest first
    is_cut: bool  # there are older commits, or the mirror is shallow


class RangeCommit(NamedTuple):
    """A commit that only one side of a range has."""

    sha: str
    paths: tuple[str, ...]  # the files that it touched under the range's paths; a rename gives both names
    merged_by: str | None  # the merge on that side's first-parent line that brought it in; None if it is on that line


class RangeCommits(NamedTuple):
    """Both lists are newest first, with no commit before its descendants, and hold no merge commits."""

    added: tuple[RangeCommit, ...]  # only the later commit has them
    removed: tuple[RangeCommit, ...]  # only the earlier commit has them


class Difference(Enum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    REMOVED = "REMOVED"
    KEPT = "KEPT"  # never of a file


class FileChange(NamedTuple):
    """A file, symlink or submodule whose content or mode differs."""

    path: str
    difference: Difference


class UnrelatedHistories(InvalidSourceData):
    """The two commits have no common ancestor, so no list of commits leads from one to the other."""

"""Reads git repositories with the `git` program."""

from gateway.sources.git.options import DEFAULT_ALLOW, MAX_FILE_BYTES, GitOptions
from gateway.sources.git.ranges.records import (
    BranchCommit,
    CommitRange,
    Difference,
    FileChange,
    HistoryRequest,
    PathHistory,
    RangeCommit,
    RangeCommits,
    UnrelatedHistories,
)
from gateway.sources.git.records import Commit, File, FolderListing, Head, InLfs, InSubmodule, ResolvedPath, Symlink
from gateway.sources.git.remotes import Remote
from gateway.sources.git.repositories import CommitGone

__all__ = [
    "DEFAULT_ALLOW",
    "MAX_FILE_BYTES",
    "BranchCommit",
    "Commit",
    "CommitGone",
    "CommitRange",
    "Difference",
    "File",
    "FileChange",
    "FolderListing",
    "GitOptions",
    "Head",
    "HistoryRequest",
    "InLfs",
    "InSubmodule",
    "PathHistory",
    "RangeCommit",
    "RangeCommits",
    "Remote",
    "ResolvedPath",
    "Symlink",
    "UnrelatedHistories",
]

"""What the packages above the gate may ask of git: commits and the names of files, and never a file's content."""

from collections.abc import Sequence
from typing import Protocol

from gateway.errors import GatewayError
from gateway.sources.git import (
    Commit,
    CommitRange,
    FileChange,
    FolderListing,
    Head,
    HistoryRequest,
    PathHistory,
    RangeCommits,
    Remote,
    ResolvedPath,
)


class GitHistory(Protocol):
    """The part of GitStore that takes a Remote. Only the gate makes one: in `Joins.remotes`, or within Inputs."""

    async def head(self, remote: Remote, revision: str | None, tag_prefix: str | None = None) -> Head: ...

    async def current_head(self, remote: Remote, revision: str | None) -> Head | None: ...

    def saw_commit(self, remote: Remote, commit: str) -> None: ...

    async def full_ids(self, remote: Remote, commits: Sequence[str]) -> list[str | GatewayError]: ...

    async def find_commit(self, remote: Remote, prefix: str) -> str | None: ...

    async def read_commits(self, remote: Remote, shas: Sequence[str]) -> list[Commit | GatewayError]: ...

    async def are_ancestors(self, remote: Remote, pairs: Sequence[tuple[str, str]]) -> list[bool | GatewayError]: ...

    async def have_head(self, remote: Remote, head: str, commits: Sequence[str]) -> list[bool | GatewayError]: ...

    async def range_commits(
        self, remote: Remote, ranges: Sequence[CommitRange]
    ) -> list[RangeCommits | GatewayError]: ...

    async def changed_files(
        self, remote: Remote, ranges: Sequence[CommitRange]
    ) -> list[tuple[FileChange, ...] | GatewayError]: ...

    async def path_histories(
        self, remote: Remote, wanted: Sequence[HistoryRequest]
    ) -> list[PathHistory | GatewayError]: ...

    async def resolve_paths(
        self, remote: Remote, wanted: Sequence[tuple[str, str]]
    ) -> list[ResolvedPath | GatewayError]: ...

    async def list_folders(
        self, remote: Remote, wanted: Sequence[tuple[str, str]]
    ) -> list[FolderListing | GatewayError | None]: ...

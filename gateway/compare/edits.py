"""Commits that were found by what they edited, and not by lying between two revisions."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from gateway.compare.commits import RepoCommit
from gateway.compare.results import Compared, Doubts
from gateway.errors import GatewayError
from gateway.joins.git_history import GitHistory
from gateway.runtime.results import lookup_by_group
from gateway.sources.git import BranchCommit, CommitRange, HistoryRequest, Remote

T = TypeVar("T")

MAX_MERGED_COMMITS = 30  # of one merge, that are examined one by one


class Location(NamedTuple):
    """Some files and folders of one repository."""

    remote: Remote
    repo_url: str
    paths: tuple[str, ...]


class Edit(NamedTuple):
    location: Location
    sha: str
    merged_by: str | None = None


class EditedCommits(NamedTuple):
    """The commits behind what the later state has, and behind what only the earlier state has."""

    added: Compared[list[RepoCommit]]
    removed: Compared[list[RepoCommit]]


NO_EDITS = EditedCommits(Compared([]), Compared([]))


def required(result: T | GatewayError) -> T:
    if isinstance(result, GatewayError):
        raise type(result)(*result.args)
    return result


async def edits_of(
    git: GitHistory, location: Location, commit: BranchCommit, is_edit: Callable[[str, str], Awaitable[bool]]
) -> list[Edit]:
    """Return the commit or, for a merge, those of its commits for which `is_edit(parent, commit)` holds.

    A merge stands for itself if it made the edit, or brought in too many commits to examine.
    """
    itself = [Edit(location, commit.sha)]
    if not commit.is_merge or commit.parent is None:
        return itself
    (found,) = await git.range_commits(location.remote, [CommitRange(commit.parent, commit.sha, location.paths)])
    merged = required(found).added
    if len(merged) > MAX_MERGED_COMMITS:
        return itself
    requests = [HistoryRequest(each.sha, location.paths, 1) for each in merged]
    histories = map(required, await git.path_histories(location.remote, requests))
    parents = {each.sha: each.parent for history in histories for each in history.commits if each.parent}
    verdicts = await asyncio.gather(*(is_edit(parent, sha) for sha, parent in parents.items()))
    return [Edit(location, sha, commit.sha) for sha, holds in zip(parents, verdicts, strict=True) if holds] or itself


async def read_edits(git: GitHistory, added: Sequence[Edit], removed: Sequence[Edit], doubts: Doubts) -> EditedCommits:
    """Read each edit's commit. Give the edits newest first."""
    wanted = ((edit.location.remote, sha) for edit in (*added, *removed) for sha in (edit.sha, edit.merged_by) if sha)
    details = await lookup_by_group(git.read_commits, wanted)

    def commit_of(edit: Edit) -> RepoCommit:
        remote, repo_url, _ = edit.location
        merge_message = required(details[remote, edit.merged_by]).message if edit.merged_by else ""
        return RepoCommit.of(required(details[remote, edit.sha]), repo_url, merge_message)

    return EditedCommits(*(doubts.about_list(_newest_first(map(commit_of, edits))) for edits in (added, removed)))


def joined(*lists: Compared[list[RepoCommit]]) -> Compared[list[RepoCommit]]:
    """Join lists of commits. The result has the error of the first list, or of another if no commit was found."""
    first, *others = lists
    if first.error or not any(each.value or each.reasons for each in others):
        return first
    commits = _newest_first(commit for each in lists for commit in each.value or ())
    error = None if commits else next((each.error for each in others if each.error), None)
    return Doubts([reason for each in lists for reason in each.reasons], error).about_list(commits)


def _newest_first(commits: Iterable[RepoCommit]) -> list[RepoCommit]:
    distinct = {commit.sha: commit for commit in commits}
    return sorted(distinct.values(), key=lambda commit: commit.committed_at, reverse=True)

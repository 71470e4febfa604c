"""Lists the commits that only one of two states has, and that touch the inputs of either."""

import asyncio
import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from gateway.compare.pairing import CheckoutPair, PairedInputs
from gateway.compare.results import Compared, Doubts
from gateway.errors import GatewayError
from gateway.formats.git_hosts import commit_url, pull_request_url
from gateway.joins.git_history import GitHistory
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.records import Role
from gateway.runtime.results import lookup_by_group
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import Commit, CommitRange, FileChange, RangeCommit, RangeCommits, Remote

_HYDRATOR_RECORD = "hydrator.metadata"


class RepoCommit(Commit, frozen=True):
    """A commit with the repository that it was read from, so that it can be linked to."""

    repo_url: str
    merge_message: str = ""  # of the merge that brought it in

    @classmethod
    def of(cls, commit: Commit, repo_url: str, merge_message: str = "") -> "RepoCommit":
        return cls(**asdict(commit), repo_url=repo_url, merge_message=merge_message)

    @property
    def url(self) -> str | None:
        return commit_url(self.repo_url, self.sha)

    @property
    def pull_request_url(self) -> str | None:
        return pull_request_url(self.repo_url, self.message) or pull_request_url(self.repo_url, self.merge_message)


class _Selected(NamedTuple):
    """The commits of one range that concern the app, newest first."""

    tree: RepoAtCommit
    commits: list[RangeCommit]


async def commit_changes(
    git: GitHistory, batch: Sequence[PairedInputs], *, removed: bool
) -> list[Compared[list[RepoCommit]]]:
    """List, newest first, the commits that only the later state has or, with `removed`, only the earlier."""
    yielder = LoopYielder()
    plans = []
    for paired in batch:
        plans.append(dict(_ranges(paired)))
        await yielder.yield_if_due()
    wanted_ranges = [(pair.newest.tree.remote, found) for plan in plans for pair, found in plan.items()]
    histories, diffs = await asyncio.gather(
        lookup_by_group(git.range_commits, wanted_ranges), lookup_by_group(git.changed_files, wanted_ranges)
    )

    doubts = [Doubts([*paired.reasons, *_unpaired_reasons(paired)]) for paired in batch]
    selections: list[list[_Selected]] = [[] for _ in batch]
    wanted_commits: set[tuple[Remote, str]] = set()
    for paired, plan, own_doubts, selection in zip(batch, plans, doubts, selections, strict=True):
        for pair, commit_range in plan.items():
            tree = pair.newest.tree
            history, diff = histories[tree.remote, commit_range], diffs[tree.remote, commit_range]
            if isinstance(history, GatewayError):
                own_doubts.note(history)
                continue
            if isinstance(diff, GatewayError):
                own_doubts.note(diff)
                continue
            own_doubts.reasons += _merge_edit_reasons(paired, pair, history, diff)
            commits = _concerning(paired, pair, history.removed if removed else history.added)
            selection.append(_Selected(tree, commits))
            wanted_commits.update((tree.remote, sha) for each in commits for sha in (each.sha, each.merged_by) if sha)
        await yielder.yield_if_due()
    details = await lookup_by_group(git.read_commits, wanted_commits)

    results = []
    for selection, own_doubts in zip(selections, doubts, strict=True):
        by_range = [_with_details(selected, details, own_doubts) for selected in selection]
        merged = heapq.merge(*by_range, key=lambda commit: commit.committed_at, reverse=True)
        results.append(own_doubts.about_list({commit.sha: commit for commit in merged}.values()))
        await yielder.yield_if_due()
    return results


def _ranges(paired: PairedInputs) -> Iterator[tuple[CheckoutPair, CommitRange]]:
    for pair in paired.checkouts:
        more_paths = [_HYDRATOR_RECORD] if pair.newest.role is Role.HYDRATED else []
        if commit_range := pair.commit_range(*more_paths):
            yield pair, commit_range


def _unpaired_reasons(paired: PairedInputs) -> Iterator[str]:
    for pair in () if paired.lacks_a_side else paired.checkouts:
        if not all(pair) and pair.newest.other_state_is_known:  # Otherwise the inputs give the cause.
            tree, state = pair.newest.tree, "later" if pair.later else "earlier"
            yield f"no commits of {tree.repo_url} up to {tree.commit[:8]} are listed: only the {state} state reads it"


def _merge_edit_reasons(
    paired: PairedInputs, pair: CheckoutPair, history: RangeCommits, diff: Sequence[FileChange]
) -> Iterator[str]:
    """Name each input that differs although no listed commit touched it, since a merge commit edited it."""
    touched = {path for commit in (*history.added, *history.removed) for path in commit.paths}
    for path, _ in diff:
        if path not in touched and _counts(paired, pair, path):
            yield f"{path} in {pair.newest.tree.repo_url} was edited in a merge commit, and merges are not listed"


def _concerning(paired: PairedInputs, pair: CheckoutPair, commits: Sequence[RangeCommit]) -> list[RangeCommit]:
    """Keep the commits that touch an input. The hydrator's own only repeat those of the dry source, so they go."""
    has_dry_source = any(all(each) and each.newest.role is Role.SOURCE for each in paired.checkouts)
    if pair.newest.role is Role.HYDRATED and has_dry_source:
        commits = [commit for commit in commits if _HYDRATOR_RECORD not in commit.paths]
    return [commit for commit in commits if any(_counts(paired, pair, path) for path in commit.paths)]


def _counts(paired: PairedInputs, pair: CheckoutPair, path: str) -> bool:
    """Tell whether a range's commits to the path count. For a file that only one of two apps reads, see `own_files`."""
    if paired.of_two_apps and pair.newest.role is not Role.HYDRATED:
        return all(side and side.reads(path) for side in pair)
    return pair.concerns(path)


def _with_details(
    selected: _Selected, details: Mapping[tuple[Remote, str], Commit | GatewayError], doubts: Doubts
) -> Iterator[RepoCommit]:
    tree = selected.tree
    for each in selected.commits:
        commit = details[tree.remote, each.sha]
        merge = details[tree.remote, each.merged_by] if each.merged_by else None
        if isinstance(commit, GatewayError):
            doubts.note(commit)
        elif isinstance(merge, GatewayError):
            doubts.note(merge)
        else:
            yield RepoCommit.of(commit, tree.repo_url, merge.message if merge else "")

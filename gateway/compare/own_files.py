"""Lists the commits behind what differs between the files that only one of two apps reads.

With a folder or a values file for each environment, both apps have every commit of the branch, so no range of commits
tells what has been released. Each file is paired with its counterpart, and each leaf that differs is followed back.
"""

import asyncio
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import partial
from itertools import product
from typing import NamedTuple

from gateway.compare.divergence import Assignment, divergence
from gateway.compare.edits import Edit, EditedCommits, Location, edits_of, read_edits, required
from gateway.compare.files import InputChange
from gateway.compare.pairing import Checkout, PairedInputs
from gateway.compare.results import Compared, Doubts, failed
from gateway.errors import Forbidden, GatewayError
from gateway.joins.joins import Joins
from gateway.render.inputs.records import Role
from gateway.render.state import AppState
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import BranchCommit, CommitRange, Difference, HistoryRequest, PathHistory
from gateway.values.leaves import Leaves, Place

MAX_COMMITS = 500  # of the two apps' own files together
MAX_FILES = 200  # of one app
_MAX_GUESSED_PAIRS = 400


class _Version(NamedTuple):
    commit: BranchCommit | None  # None for the file as it was before the oldest commit that was read
    order: tuple[int, ...]
    leaves: Leaves


@dataclass
class _Side:
    """The history of the files that one app reads and the other does not."""

    checkout: Checkout
    is_cut: bool
    versions: dict[str, list[_Version]]  # by path, newest first
    shared: list[Leaves]  # of the files that both apps read, as this one has them
    # By commit: the differing leaves that it set, by path.
    blamed: defaultdict[BranchCommit, defaultdict[str, set[Place]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(set))
    )

    def versions_of(self, path: str | None) -> list[_Version]:
        return self.versions[path] if path else [_Version(None, (), {})]

    @property
    def first_commit(self) -> BranchCommit | None:
        """The commit that made the app's first own file. None if it was not read."""
        made = [each for versions in self.versions.values() for each in versions if each.commit and each.leaves]
        return min(made, key=lambda each: each.order).commit if made and not self.is_cut else None


async def own_file_commits(
    joins: Joins, states: Sequence[AppState], paired: PairedInputs, files: Compared[list[InputChange]]
) -> EditedCommits:
    """Find the commits for two apps, given the inputs that differ between them."""
    doubts = Doubts(list(files.reasons), files.error)
    added: list[Edit] = []
    removed: list[Edit] = []
    try:
        for earlier, later in paired.checkouts:
            if earlier is None or later is None or later.role is Role.HYDRATED:
                continue
            if sides := await _read_sides(joins, states, earlier, later, files.value or (), doubts):
                old, new = sides
                await _blame(old, new, doubts)
                common_start = old.first_commit if old.first_commit == new.first_commit else None
                removed += await _edits(joins, old, common_start, doubts)
                added += await _edits(joins, new, common_start, doubts)
        return await read_edits(joins.git, added, removed, doubts)
    except GatewayError as error:
        return EditedCommits(failed(error), failed(error))


async def _read_sides(
    joins: Joins,
    states: Sequence[AppState],
    earlier: Checkout,
    later: Checkout,
    files: Sequence[InputChange],
    doubts: Doubts,
) -> list[_Side]:
    """Read both sides, or neither if the apps read the same files or too many others."""
    checkouts = (earlier, later)
    own_files = [
        {file.path for file in files if file.repo_url == each.tree.repo_url and each.is_only_reader(file.path)}
        for each in checkouts
    ]
    if not any(own_files):
        return []
    try:
        for state in states:
            joins.gate.require_values(state)  # Which commits are listed tells which values are equal.
    except Forbidden as error:
        doubts.reasons.append(f"the commits to the files that only one app reads are not listed: {error}")
        return []
    if max(map(len, own_files)) > MAX_FILES:
        doubts.reasons.append(
            f"the commits to the files that only one app reads in {later.tree.repo_url} are not listed: "
            f"there are over {MAX_FILES} such files"
        )
        return []
    # Both sides follow the paths of both, so that the commits of one branch can be ordered within a second.
    old_roots, new_roots = ({root for part in each.parts for root in part.reads.roots} for each in checkouts)
    paths = tuple(sorted((old_roots ^ new_roots).union(*own_files)))
    return await asyncio.gather(*map(partial(_read_side, joins, paths), checkouts, own_files))


async def _read_side(joins: Joins, paths: tuple[str, ...], checkout: Checkout, own_files: set[str]) -> _Side:
    remote, tip = checkout.tree.remote, checkout.tree.commit
    history = required((await joins.git.path_histories(remote, [HistoryRequest(tip, paths, MAX_COMMITS)]))[0])
    edited = await _edited_files(joins, checkout, history, paths, own_files)
    floor = history.commits[-1].parent if history.commits else tip
    versions: dict[str, list[_Version]] = {path: [] for path in sorted(own_files.union(*edited.values()))}
    wanted = [(commit.sha, path) for commit, own in edited.items() for path in own]
    wanted += [(floor, path) for path in versions if floor and history.is_cut]
    leaves = dict(zip(wanted, await joins.file_leaves(remote, wanted), strict=True))
    for position, commit in enumerate(history.commits):
        order = (commit.seconds, len(history.commits) - position)
        for path in edited[commit]:
            versions[path].append(_Version(commit, order, leaves[commit.sha, path]))
    for path, own in versions.items():
        own.append(_Version(None, (), leaves.get((floor or "", path), {})))
    shared = await joins.file_leaves(remote, [(tip, path) for path in _shared_yaml(checkout)])
    return _Side(checkout, history.is_cut, versions, shared)


async def _edited_files(
    joins: Joins, checkout: Checkout, history: PathHistory, paths: tuple[str, ...], own_files: set[str]
) -> dict[BranchCommit, set[str]]:
    """Return the app's own files that each commit edited, with those that have been deleted since."""
    ranges = {each: CommitRange(each.parent, each.sha, paths) for each in history.commits if each.parent}
    diffs = await joins.git.changed_files(checkout.tree.remote, list(ranges.values()))
    edited = {commit: {file.path for file in required(diff)} for commit, diff in zip(ranges, diffs, strict=True)}
    own = own_files.union(filter(checkout.is_only_reader, set[str]().union(*edited.values())))
    return {commit: own & edited.get(commit, own) for commit in history.commits}  # A root commit added every file.


def _shared_yaml(checkout: Checkout) -> list[str]:
    paths = {path for part in checkout.parts for path in part.paths if path.endswith((".yaml", ".yml"))}
    return sorted(path for path in paths if not checkout.is_only_reader(path))[:MAX_FILES]


async def _blame(earlier: _Side, later: _Side, doubts: Doubts) -> None:
    """Note in each side the commits that made a leaf differ from the other side's."""
    yielder = LoopYielder()
    for old_path, new_path in _pair_files(list(earlier.versions), list(later.versions)):
        olds, news = earlier.versions_of(old_path), later.versions_of(new_path)
        for place in _differing(olds[0].leaves, earlier.shared, news[0].leaves, later.shared):
            is_cut = earlier.is_cut or later.is_cut
            found = divergence(_assignments(olds, place), _assignments(news, place), is_cut=is_cut)
            for side, path, commits in ((earlier, old_path, found.earlier), (later, new_path, found.later)):
                for commit in commits:
                    side.blamed[commit][path or ""].add(place)
            if not found.is_certain:
                doubts.reasons.append(
                    f"older commits behind what differs in {later.checkout.tree.describe(new_path or old_path or '')} "
                    f"may be missing: only the newest {MAX_COMMITS} are searched, or those that a shallow mirror has"
                )
            await yielder.yield_if_due()


def _differing(old: Leaves, old_shared: list[Leaves], new: Leaves, new_shared: list[Leaves]) -> Iterator[Place]:
    """Yield the places that differ. A value that one side lacks and gets from a shared file does not."""
    for place in old.keys() | new.keys():
        if old.get(place) == new.get(place):
            continue
        if place not in old and _is_default(place, new[place], old_shared):
            continue
        if place not in new and _is_default(place, old[place], new_shared):
            continue
        yield place


def _is_default(place: Place, value: int, shared: list[Leaves]) -> bool:
    return {leaves[place] for leaves in shared if place in leaves} == {value}


def _assignments(versions: Sequence[_Version], place: Place) -> list[Assignment[BranchCommit]]:
    """List the values that a leaf has had, newest first, each with the commit that gave it."""
    found: list[Assignment[BranchCommit]] = []
    for version in versions:
        value = version.leaves.get(place)
        if found and found[-1].value == value:
            found.pop()
        found.append(Assignment(value, version.order, version.commit))
    return found


def _pair_files(olds: list[str], news: list[str]) -> Iterator[tuple[str | None, str | None]]:
    """Pair the files whose paths end alike, and then the rest by how alike their names are."""
    candidates = [(_shared_ending(old, new), old, new) for old, new in product(olds, news)]
    by_ending = _best_pairs(each for each in candidates if each[0])
    old_rest = [path for path in olds if path not in by_ending]
    new_rest = [path for path in news if path not in by_ending.values()]
    guesses = list(product(old_rest, new_rest)) if len(old_rest) * len(new_rest) <= _MAX_GUESSED_PAIRS else []
    pairs = by_ending | _best_pairs((SequenceMatcher(None, old, new).ratio(), old, new) for old, new in guesses)
    yield from ((old, pairs.get(old)) for old in olds)
    yield from ((None, new) for new in news if new not in pairs.values())


def _shared_ending(old: str, new: str) -> int:
    """Count the segments with which both paths end."""
    return len(posixpath.commonprefix([old.split("/")[::-1], new.split("/")[::-1]]))


def _best_pairs(candidates: Iterable[tuple[float, str, str]]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for _, old, new in sorted(candidates, reverse=True):
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


async def _edits(joins: Joins, side: _Side, common_start: BranchCommit | None, doubts: Doubts) -> list[Edit]:
    """List the blamed commits, but not one that started both apps' files, since neither has it to promote."""
    tree = side.checkout.tree

    async def is_edit(places: dict[str, set[Place]], parent: str, commit: str) -> bool:
        leaves = await joins.file_leaves(tree.remote, [(sha, path) for path in places for sha in (parent, commit)])
        versions = zip(places.values(), leaves[::2], leaves[1::2], strict=True)
        return any(before.get(place) != after.get(place) for own, before, after in versions for place in own)

    orders = {each.commit: each.order for versions in side.versions.values() for each in versions}
    edits = []
    for commit in sorted(side.blamed, key=orders.__getitem__, reverse=True):
        places = side.blamed[commit]
        doubts.reasons += await _move_reasons(joins, side, commit)
        if commit != common_start:
            location = Location(tree.remote, tree.repo_url, tuple(sorted(places)))
            edits += await edits_of(joins.git, location, commit, partial(is_edit, places))
    return edits


async def _move_reasons(joins: Joins, side: _Side, commit: BranchCommit) -> list[str]:
    """Name each file that the commit made while it deleted one that may be its earlier self."""
    made = [path for path in side.blamed[commit] if _made_by(side.versions[path]) == commit]
    if not made or commit.parent is None:
        return []
    tree = side.checkout.tree
    (diff,) = await joins.git.changed_files(tree.remote, [CommitRange(commit.parent, commit.sha, ("",))])
    deleted = {posixpath.splitext(path)[1] for path, change in required(diff) if change is Difference.REMOVED}
    return [
        f"{tree.describe(path)} may have been moved there by {commit.sha[:8]}, and older commits are not searched"
        for path in made
        if posixpath.splitext(path)[1] in deleted
    ]


def _made_by(versions: Sequence[_Version]) -> BranchCommit | None:
    return next((each.commit for each in reversed(versions) if each.leaves), None)

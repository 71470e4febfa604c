"""Lists the input files that differ: those that were edited in git, and those that only one state reads."""

import asyncio
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gateway.compare.pairing import Checkout, CheckoutPair, PairedInputs
from gateway.compare.results import Compared, Doubts
from gateway.errors import GatewayError
from gateway.joins.git_history import GitHistory
from gateway.runtime.results import lookup_by_group
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import CommitRange, Difference, FileChange, FolderListing, InSubmodule, Remote

_Diffs = Mapping[tuple[Remote, CommitRange], tuple[FileChange, ...] | GatewayError]
_Listings = Mapping[tuple[Remote, tuple[str, str]], FolderListing | GatewayError | None]


class InputChange(NamedTuple):
    repo_url: str
    path: str
    difference: Difference


class _Unshared(NamedTuple):
    """An input file or folder that the other state may not read."""

    checkout: Checkout
    path: str
    difference: Difference

    @property
    def listing_key(self) -> tuple[Remote, tuple[str, str]]:
        return self.checkout.tree.remote, (self.checkout.tree.commit, self.path)


class _Plan(NamedTuple):
    ranges: dict[CheckoutPair, CommitRange]
    unshared: list[_Unshared]


async def file_changes(git: GitHistory, batch: Sequence[PairedInputs]) -> list[Compared[list[InputChange]]]:
    yielder = LoopYielder()
    plans = []
    for paired in batch:
        ranges = {pair: found for pair in paired.checkouts if (found := pair.commit_range())}
        plans.append(_Plan(ranges, list(_unshared(paired))))
        await yielder.yield_if_due()
    wanted_diffs = ((pair.newest.tree.remote, found) for plan in plans for pair, found in plan.ranges.items())
    wanted_listings = (each.listing_key for plan in plans for each in plan.unshared)
    diffs, listings = await asyncio.gather(
        lookup_by_group(git.changed_files, wanted_diffs), lookup_by_group(git.list_folders, wanted_listings)
    )
    results = []
    for paired, plan in zip(batch, plans, strict=True):
        doubts = Doubts(paired.reasons)
        changes = {*_edited(plan, diffs, doubts), *_read_by_one_state(plan, listings, doubts)}
        results.append(doubts.about_list(sorted(changes, key=lambda each: (*each[:2], each.difference.value))))
        await yielder.yield_if_due()
    return results


def _unshared(paired: PairedInputs) -> Iterator[_Unshared]:
    earlier = {pair.earlier: Difference.REMOVED for pair in paired.checkouts if pair.earlier}
    later = {pair.later: Difference.ADDED for pair in paired.checkouts if pair.later}
    for checkout, difference in (earlier | later).items():
        if not checkout.other_state_is_known:
            continue
        shared = {path for part in checkout.paired_parts for path in part.paths}
        own = {path for part in checkout.parts for path in part.paths}
        yield from (_Unshared(checkout, path, difference) for path in own - shared)


def _edited(plan: _Plan, diffs: _Diffs, doubts: Doubts) -> Iterator[InputChange]:
    """Yield the changes in git to the paths that both states read, and the inputs that were created or deleted."""
    for pair, commit_range in plan.ranges.items():
        tree = pair.newest.tree
        diff = diffs[tree.remote, commit_range]
        if isinstance(diff, GatewayError):
            doubts.note(diff)
            continue
        for path, difference in diff:
            holder = {Difference.ADDED: pair.later, Difference.REMOVED: pair.earlier}.get(difference)
            if all(side and side.reads(path) for side in pair) or (holder and holder.is_only_reader(path)):
                yield InputChange(tree.repo_url, path, difference)


def _read_by_one_state(plan: _Plan, listings: _Listings, doubts: Doubts) -> Iterator[InputChange]:
    for each in plan.unshared:
        listing = listings[each.listing_key]
        if isinstance(listing, GatewayError) and not isinstance(listing, InSubmodule):
            doubts.note(listing)
            continue
        # A file, a symlink and a submodule have no listing, and stand for themselves.
        names = [*listing, *listing.submodules] if isinstance(listing, FolderListing) else []
        for path in [posixpath.join(each.path, name) for name in names] or [each.path]:
            if each.checkout.is_only_reader(path):
                yield InputChange(each.checkout.tree.repo_url, path, each.difference)

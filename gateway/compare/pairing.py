"""Pairs each repository and commit that the earlier state reads with its counterpart in the later state."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from gateway.formats.urls import normalize_repo_url
from gateway.model.sources import PinnedSources, Source
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.records import Inputs, RepoInputs, Role
from gateway.sources.git import CommitRange

# What makes two sources the same one, from the strongest evidence to the weakest.
_SOURCE_KEYS: tuple[Callable[[Source], Hashable], ...] = (
    lambda source: (normalize_repo_url(source.repo_url), source.chart, source.path, source.ref),
    lambda source: (normalize_repo_url(source.repo_url), source.chart, source.renders),
    lambda source: (source.chart, source.path, source.ref),
    lambda source: source.renders,
)


class Positions(NamedTuple):
    """Where one source is in each state's list. It is None in a state that lacks the source."""

    earlier: int | None
    later: int | None


@dataclass(eq=False)
class Checkout:
    """One repository at one commit, with all that one state reads from it."""

    tree: RepoAtCommit
    role: Role
    parts: list[RepoInputs] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)  # of the sources that it serves
    paired_parts: list[RepoInputs] = field(default_factory=list)  # what the other state reads at the paired commits
    other_state_is_known: bool = True  # False if the other state may read more of this repository than it is seen to

    def reads(self, path: str) -> bool:
        return any(part.touches(path) for part in self.parts)

    def is_only_reader(self, path: str) -> bool:
        """Tell whether this state reads the path here, and the other state reads it at no paired commit."""
        return self.reads(path) and not any(part.touches(path) for part in self.paired_parts)


class CheckoutPair(NamedTuple):
    """A side is None if only the other state reads that repository."""

    earlier: Checkout | None
    later: Checkout | None

    @property
    def newest(self) -> Checkout:
        checkout = self.later or self.earlier
        assert checkout, "a pair has at least one side"
        return checkout

    def commit_range(self, *more_paths: str) -> CommitRange | None:
        """Return the range between the two commits, over the inputs of either. None unless they are two commits."""
        earlier, later = self
        if earlier is None or later is None or earlier.tree.commit == later.tree.commit:
            return None
        paths = set(more_paths)
        for part in (*earlier.parts, *later.parts):
            paths |= part.reads.roots
        return CommitRange(earlier.tree.commit, later.tree.commit, tuple(sorted(paths)))

    def concerns(self, path: str) -> bool:
        """Tell whether a change to the path between these two commits is a change to an input.

        Two sources may share a commit in one state and not in the other. Each pair then counts only its own files.
        """
        sides = [side for side in self if side]
        return all(side.reads(path) for side in sides) or any(side.is_only_reader(path) for side in sides)


class PairedInputs(NamedTuple):
    earlier: Inputs
    later: Inputs
    checkouts: list[CheckoutPair]
    of_two_apps: bool = False
    lacks_a_side: bool = False  # The app does not exist in one of the states.

    @property
    def reasons(self) -> list[str]:
        return [*self.later.reasons, *self.earlier.reasons]


def match_sources(earlier: PinnedSources, later: PinnedSources) -> list[Positions]:
    """Find each source in the other list, although sources were reordered, moved, added or removed."""
    if len(earlier) == len(later) == 1 and earlier[0].source == later[0].source:
        return [Positions(0, 0)]
    unmatched_earlier, unmatched_later = list(range(len(earlier))), list(range(len(later)))
    matches = []
    for key_of in _SOURCE_KEYS:
        for new in list(unmatched_later):
            key = key_of(later[new].source)
            old = next((old for old in unmatched_earlier if key_of(earlier[old].source) == key), None)
            if old is not None:
                matches.append(Positions(old, new))
                unmatched_earlier.remove(old)
                unmatched_later.remove(new)
    matches += (Positions(None, new) for new in unmatched_later)
    matches.sort(key=lambda match: match.later or 0)
    return [*matches, *(Positions(old, None) for old in unmatched_earlier)]


def pair_inputs(
    earlier_sources: PinnedSources, earlier: Inputs, later_sources: PinnedSources, later: Inputs
) -> PairedInputs:
    old_by_repository, new_by_repository = _checkouts(earlier_sources, earlier), _checkouts(later_sources, later)
    matches = match_sources(earlier_sources, later_sources)
    pairs: dict[CheckoutPair, None] = {}
    for repository in new_by_repository | old_by_repository:
        olds, news = old_by_repository.get(repository, []), new_by_repository.get(repository, [])
        for match in matches:
            own_olds = [each for each in olds if match.earlier in each.positions]
            own_news = [each for each in news if match.later in each.positions]
            pairs |= {pair: None for pair in _pair_up(own_olds, own_news) if all(pair)}
        paired = {side for pair in pairs for side in pair}
        left_olds, left_news = ([each for each in side if each not in paired] for side in (olds, news))
        pairs |= dict.fromkeys(_pair_up(left_olds, left_news))
    for old, new in pairs:
        if old and new:
            old.paired_parts += new.parts
            new.paired_parts += old.parts
    for pair in pairs:
        for checkout, sources, other in ((pair.earlier, later_sources, later), (pair.later, earlier_sources, earlier)):
            if checkout and not other.complete:
                checkout.other_state_is_known = all(pair) and all(pinned.revision for pinned in sources)
    return PairedInputs(earlier, later, list(pairs))


def _checkouts(sources: PinnedSources, inputs: Inputs) -> dict[tuple[str, Role], list[Checkout]]:
    """Group a state's inputs by repository and role, and then by commit."""
    grouped: defaultdict[tuple[str, Role], dict[str, Checkout]] = defaultdict(dict)
    for part in inputs.repositories:
        url, commit = normalize_repo_url(part.tree.repo_url), part.tree.commit
        checkout = grouped[url, part.role].setdefault(commit, Checkout(part.tree, part.role))
        checkout.parts.append(part)
        checkout.positions.add(part.position)
        for position, pinned in enumerate(sources):
            if pinned.revision == commit and normalize_repo_url(pinned.source.repo_url) == url:
                checkout.positions.add(position)
    return {repository: list(by_commit.values()) for repository, by_commit in grouped.items()}


def _pair_up(olds: Sequence[Checkout], news: Sequence[Checkout]) -> list[CheckoutPair]:
    """Pair the checkouts of one repository: first those of the same commit, then the rest in order."""
    new_by_commit = {new.tree.commit: new for new in news}
    same = [CheckoutPair(old, new_by_commit.pop(old.tree.commit)) for old in olds if old.tree.commit in new_by_commit]
    rest = [old for old in olds if not any(old is pair.earlier for pair in same)]
    return [*same, *(CheckoutPair(old, new) for old, new in zip_longest(rest, new_by_commit.values()))]

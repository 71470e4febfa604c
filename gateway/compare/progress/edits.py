"""Finds the sources of an app whose inputs a commit edits, and tells which of the app's states have that edit."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import Comparison
from gateway.compare.objects import ObjectChange
from gateway.compare.pairing import match_sources
from gateway.compare.progress.commits import Change, CommitReader
from gateway.compare.results import Compared
from gateway.errors import Ambiguous, InvalidSourceData, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.applied import objects_with_status
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSource, PinnedSources, Source
from gateway.render.inputs.records import Inputs, RepoInputs, Role, unread_reason
from gateway.render.state import AppState
from gateway.runtime.batches import Batches
from gateway.sources.git import Remote


@dataclass(frozen=True, eq=False)
class Readers:
    """All that following one commit reads with, for one operation."""

    joins: Joins
    comparer: Comparer
    commits: CommitReader
    batches: Batches
    is_wanted: Callable[[str], bool]  # tells by its URL whether the commit is looked for in a repository

    def remote(self, app: App, source: Source) -> asyncio.Future[Remote]:
        return self.batches.load((self, source.repo_url), self.joins.remotes, (app, source))


@dataclass(eq=False)
class Edit:
    """What a commit does to one app's inputs. For a hydrated app, every state here is of its dry source."""

    readers: Readers
    app: App
    target: AppState  # what a sync would apply
    change: Change
    positions: list[int] = field(default_factory=list)  # of the sources that it edits; none if it leaves them alone
    paths: tuple[str, ...] = ()  # the inputs that it edits
    is_tracked: bool = True
    doubt: str | None = None  # why it may leave the app alone, although `positions` lists sources

    async def is_in(self, sources: PinnedSources) -> bool:
        """Tell whether each edited source is at the commit or a later one, in a state of the app."""
        revisions = await self._revisions(sources)
        if not revisions:
            return False
        return all(await asyncio.gather(*(self.readers.commits.is_in(self.change, each) for each in revisions)))

    async def is_known_in(self, sources: PinnedSources) -> bool:
        """Do as `is_in` for an earlier sync, whose commit a force push may have removed for good."""
        try:
            return await self.is_in(sources)
        except SourceUnavailable:
            return False

    async def objects(self) -> Compared[list[ObjectChange]]:
        """List what the commit itself changes, under today's settings."""
        return await self._objects_since_parent([self.change.commit] * len(self.positions))

    async def is_reverted_in(self, sources: PinnedSources, only: ObjectKey | None = None) -> bool:
        """Tell whether a state that has the commit is again as it was before it, in all that the commit changed.

        Files decide if they can. Where a later commit has edited the same files, the fields of the objects do.
        """
        change, differ = self.change, self.readers.commits.differing_paths
        revisions = await self._revisions(sources)
        if not (change.parent and self.paths and revisions):
            return False
        if not any([await differ(change, change.commit, each, self.paths) for each in revisions]):
            return False
        if not any([await differ(change, change.parent, each, self.paths) for each in revisions]):
            return True
        own, since = await asyncio.gather(self.objects(), self._objects_since_parent(revisions))
        if not own.value or since.value is None or since.reasons:
            return False
        edited = _places(own.value, only)
        return bool(edited) and not any(_overlap(one, other) for one in edited for other in _places(since.value, only))

    async def _objects_since_parent(self, revisions: list[str]) -> Compared[list[ObjectChange]]:
        if self.change.parent is None:
            return Compared(None, ("it is the repository's first commit",))
        before = _pinned(self.target, dict.fromkeys(self.positions, self.change.parent))
        after = _pinned(self.target, dict(zip(self.positions, revisions, strict=True)))
        comparer = self.readers.comparer
        return await comparer.objects(comparer.comparison_of(before, after))

    async def _revisions(self, sources: PinnedSources) -> list[str]:
        """Return the revision of each edited source in a state, or none if the state lacks one of them."""
        if self.app.hydrator and sources and sources != self.target.sources:
            sources = (await _as_edited(self.readers, AppState.earlier(self.app, sources))).sources
        counterparts = {match.later: match.earlier for match in match_sources(sources, self.target.sources)}
        revisions = []
        for position in self.positions:
            other = counterparts[position]
            pinned = None if other is None else sources[other]
            if not (
                pinned and pinned.revision and pinned.source.is_in_repository_of(self.target.sources[position].source)
            ):
                return []
            revisions.append(pinned.revision)
        return revisions


async def find_edit(readers: Readers, app: App) -> Edit | None:
    """Return what the commit does to the app's inputs, or None if none of its sources' repositories has it."""
    edited = [app.hydrator.dry_source] if app.hydrator else [pinned.source for pinned in app.sources]
    if not any(source.is_git and readers.is_wanted(source.repo_url) for source in edited):
        return None
    pending = AppState.pending(app)
    readers.joins.gate.require_if_strict(pending)
    target = await (_as_edited(readers, pending) if app.hydrator else readers.joins.at_heads(pending))
    change, positions = await _sources_with_commit(readers, target)
    if change is None:
        return None
    edit = Edit(readers, app, target, change, positions)
    if not await edit.is_in(target.sources):
        # An earlier commit that the app lacks too may have given it more inputs.
        at_commit = _pinned(target, dict.fromkeys(positions, change.commit))
        _narrow(edit, at_commit, await _inputs_or_none(readers, at_commit))
        await _narrow_to_tracking(edit)
    else:
        _narrow(edit, target, await _inputs_or_none(readers, target))
    return edit


async def lacks_earlier_edits(edit: Edit) -> bool:
    """Tell whether a source is on its way to the commit, and may have other inputs there than Argo CD has compared."""
    comparison = await _up_to_commit(edit, edit.target)
    return comparison is not None and (await edit.readers.comparer.changed(comparison)).value is not False


async def lacks_earlier_edits_of(edit: Edit, key: ObjectKey) -> bool:
    """Tell whether the app has yet to apply the commits up to this one that edit one of its objects."""
    app, comparer = edit.app, edit.readers.comparer
    is_compared = key not in objects_with_status(app, "OutOfSync") or not app.applied.latest or bool(app.hydrator)
    comparison = await _up_to_commit(edit, edit.target if is_compared else AppState.earlier(app, app.applied.latest))
    if comparison is None or (await comparer.changed(comparison)).value is False:
        return False
    objects = await comparer.objects(comparison)
    if any((each.kind, each.name) == key for each in objects.value or ()):
        return True
    # Argo CD will soon have compared the commit, whereas a sync may never come.
    return is_compared and (objects.value is None or bool(objects.reasons))


async def _up_to_commit(edit: Edit, target: AppState) -> Comparison | None:
    """Compare a state with itself at the commit, or return None if none of its sources is on its way there."""
    readers, change = edit.readers, edit.change
    _, positions = await _sources_with_commit(readers, target)
    behind = []
    for position in positions:
        pinned = target.sources[position]
        lacks_commit = pinned.revision and not await readers.commits.is_in(change, pinned.revision)
        if lacks_commit and await readers.commits.is_tracked_by(change, pinned.source):
            behind.append(position)
    if not behind:
        return None
    return readers.comparer.comparison_of(target, _pinned(target, dict.fromkeys(behind, change.commit)))


async def _sources_with_commit(readers: Readers, target: AppState) -> tuple[Change | None, list[int]]:
    sources = {at: pinned.source for at, pinned in enumerate(target.sources)}
    in_git = {at: source for at, source in sources.items() if source.is_git and readers.is_wanted(source.repo_url)}
    remotes = await asyncio.gather(*(readers.remote(target.app, source) for source in in_git.values()))
    changes = dict(zip(in_git, await asyncio.gather(*map(readers.commits.change, remotes)), strict=True))
    found = {position: change for position, change in changes.items() if change}
    if len({change.commit for change in found.values()}) > 1:
        commit = readers.commits.commit
        raise Ambiguous(f"commit: {commit} stands for different commits in the app's repositories; give more digits")
    first = next(iter(found.values()), None)
    return first, [position for position, change in found.items() if first and change.remote == first.remote]


async def _inputs_or_none(readers: Readers, state: AppState) -> Inputs | None:
    """Return None if the files are not valid, since the commit may be what broke them."""
    try:
        return await readers.comparer.inputs_of(state)
    except InvalidSourceData:
        return None


def _narrow(edit: Edit, state: AppState, inputs: Inputs | None) -> None:
    """Keep the sources whose inputs the commit edits. All stay if it may edit inputs that are not known."""
    if inputs is None:
        edit.doubt = "the files that it reads are not valid, so it is not known whether the commit edits them"
        return
    change = edit.change
    parts = [part for part in inputs.repositories if part.role is Role.SOURCE and part.tree.remote == change.remote]
    touched = [part for part in parts if change.paths.touches(part.reads)]
    if touched:
        edit.positions = [at for at in edit.positions if any(_serves(state, at, part) for part in touched)]
        edit.paths = tuple(sorted({path for part in touched for path in change.paths.touching(part.reads)}))
    elif reason := unread_reason(inputs):
        edit.doubt = f"it is not known whether the commit edits what it reads: {reason}"
    elif not inputs.uses_revision:
        edit.positions = []


def _serves(state: AppState, position: int, part: RepoInputs) -> bool:
    """Tell whether a source's revision decides these inputs. Value files may come from another source's `ref`."""
    pinned = state.sources[position]
    return pinned.revision == part.tree.commit and (position == part.position or bool(pinned.source.ref))


async def _narrow_to_tracking(edit: Edit) -> None:
    """Leave out the sources that are pinned elsewhere, if the commit is on its way to others."""
    commits, sources = edit.readers.commits, edit.target.sources
    tracking = [at for at in edit.positions if await commits.is_tracked_by(edit.change, sources[at].source)]
    edit.is_tracked = bool(tracking)
    edit.positions = tracking or edit.positions


async def _as_edited(readers: Readers, state: AppState) -> AppState:
    """Return the dry source that a hydrated state was made from, since that is what people commit to."""
    hydrator, inputs = state.app.hydrator, await readers.comparer.inputs_of(state)
    commit = next((part.tree.commit for part in inputs.repositories if part.role is Role.SOURCE), None)
    if hydrator is None or commit is None:
        raise SourceUnavailable(f"the dry commit of {state.label} is not known: {inputs.reason}")
    return AppState(replace(state.app, hydrator=None), (PinnedSource(hydrator.dry_source, commit),))


def _pinned(state: AppState, revisions: dict[int, str]) -> AppState:
    sources = (PinnedSource(each.source, revisions.get(at, each.revision)) for at, each in enumerate(state.sources))
    return replace(state, sources=tuple(sources), at_head=False)


def _places(changes: list[ObjectChange], only: ObjectKey | None) -> set[tuple[ObjectKey, str]]:
    """Return each changed field with its object. An object that was added or removed has the empty path."""
    places = set()
    for change in changes:
        key = (change.kind, change.previous_name or change.name)
        if only in (None, key):
            places |= {(key, path) for path in [each.path for each in change.fields] or [""]}
    return places


def _overlap(one: tuple[ObjectKey, str], other: tuple[ObjectKey, str]) -> bool:
    shorter, longer = sorted((one[1], other[1]), key=len)
    is_within = not shorter or longer == shorter or longer.startswith((f"{shorter}.", f"{shorter}["))
    return one[0] == other[0] and is_within

"""Finds the version of a declarer that gave an object the settings that it had at some time."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.compare.declared.history import Branch, history_of, rewound
from gateway.compare.declared.records import Declarer, Track, Version
from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal
from gateway.joins.git_history import GitHistory
from gateway.sources.git import BranchCommit
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

_CLOCK_SECONDS = 60  # by which a committer's clock may be ahead of the cluster's
_MAX_CHANGES = 5  # by which an object may lag behind git


class Moment(NamedTuple):
    """The settings that an object had, and when."""

    settings: Values
    seconds: float
    may_be_old: bool = True  # False if settings that the declarer had given up before then mean an edit by hand


class Located(NamedTuple):
    version: Version
    is_certain: bool  # False if it is only a guess from the time, and does not give the settings


@dataclass(frozen=True)
class Followed:
    """Some settings of the object that a declarer declares."""

    declarer: Declarer
    paths: Sequence[ValuePath]

    def values_in(self, settings: Values) -> list[Any]:
        return [nested_value_at(settings, path) for path in self.paths]

    async def read(self, version: Version) -> list[Any] | None:
        spec = await version.declared()
        return None if spec is None else self.values_in(self.declarer.settings_in(spec))

    async def are_given_by(self, version: Version, settings: Values) -> bool:
        try:
            return json_equal(await self.read(version), self.values_in(settings))
        except InvalidSourceData:
            return False

    async def narrowed_to(self, version: Version, settings: Values) -> "Followed":
        """Keep the settings that the version gives. Something else has set the others, such as an edit by hand."""
        given = await self.read(version)
        compared = zip(self.paths, given, self.values_in(settings), strict=True) if given else ()
        return Followed(self.declarer, [path for path, declared, real in compared if json_equal(declared, real)])


async def locate(git: GitHistory, followed: Followed, moment: Moment, before: Moment | None = None) -> Located:
    """Return the version that gives the settings or, if none does, the one that was in effect then.

    `before` is an earlier moment of the same object.
    """
    declarer = followed.declarer
    applied = await declarer.applied_at(moment.seconds)
    for version in applied:
        if await followed.are_given_by(version, moment.settings):
            return Located(version, is_certain=True)
    newest = await declarer.newest_for(moment.seconds)
    in_git = await rewound(git, newest, moment.seconds)
    start = await rewound(git, newest, moment.seconds + _CLOCK_SECONDS)
    for version in (in_git, start):
        if await followed.are_given_by(version, moment.settings):
            return Located(version, is_certain=True)
    floor = applied[-1] if applied and declarer.keeps_history and not moment.may_be_old else None
    for track in await start.tracks():
        commits = await commits_since(git, track, floor)
        if found := await _search(followed, moment, None if moment.may_be_old else before, start, track, commits):
            return Located(found, is_certain=True)
    return Located(applied[0], is_certain=True) if applied else Located(in_git, is_certain=False)


async def commits_since(git: GitHistory, track: Track, other: Version | None) -> list[BranchCommit]:
    """List the track's commits, newest first, down to the first that the other version has too."""
    commits = (await history_of(git, track)).commits
    counterpart = counterpart_of(track, await other.tracks()) if other else None
    if counterpart is None:
        return list(commits)
    shared = set((await history_of(git, Track(track.location, counterpart.commit))).commits)
    return [commit for commit in commits if commit not in shared]


def counterpart_of(track: Track, others: Sequence[Track]) -> Track | None:
    """Return the track of the same repository that has the most paths in common."""
    candidates = [other for other in others if other.location.remote == track.location.remote]
    return max(candidates, key=lambda other: len({*other.location.paths} & {*track.location.paths}), default=None)


async def _search(
    followed: Followed,
    moment: Moment,
    before: Moment | None,
    version: Version,
    track: Track,
    commits: Sequence[BranchCommit],
) -> Version | None:
    """Go back through the changes, but not past one that the object had taken already at the moment `before`."""
    count = 0
    async with aclosing(Branch(version, track, commits, followed.read).changes()) as changes:
        async for change in changes:
            count += 1
            if count > _MAX_CHANGES or change.earlier_commit is None or change.before is None:
                break
            was_taken = before and json_equal(change.after, followed.values_in(before.settings))
            if before and was_taken and change.commit.seconds <= before.seconds:
                break
            if json_equal(change.before, followed.values_in(moment.settings)):
                return version.at(track, change.earlier_commit)
    return None

"""Finds the commits behind the settings that differ between two Applications, such as each environment's image tag."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from gateway.compare.declared.history import Branch, Change, history_of
from gateway.compare.declared.locating import Followed, Moment, locate
from gateway.compare.declared.records import Declarer
from gateway.compare.divergence import Assignment, divergence
from gateway.compare.edits import Edit
from gateway.joins.git_history import GitHistory
from gateway.runtime.cache import MISS
from gateway.values.diff import differences
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

MAX_CHANGES = 10  # of one Application, in one repository
# These say which files an environment reads and what it is called, so no promotion copies them.
_IDENTITY = {"repoURL", "path", "chart", "ref", "valueFiles", "releaseName"}


@dataclass(eq=False)
class _Step:
    branch: Branch
    change: Change
    order: tuple[int, ...]


@dataclass
class _Side:
    values: dict[ValuePath, bytes | None]  # as the app has them
    steps: dict[ValuePath, list[tuple[_Step, bytes | None]]] = field(default_factory=dict)  # with the value before each
    is_cut: bool = False

    def assignments(self, path: ValuePath) -> list[Assignment[_Step]]:
        found, value = [], self.values[path]
        for step, before in sorted(self.steps.get(path, ()), key=lambda each: each[0].order, reverse=True):
            found.append(Assignment(value, step.order, step))
            value = before
        return [*found, Assignment(value, (), None)]


def promotable_paths(earlier: Values, later: Values) -> list[ValuePath]:
    paths = (path for path, _, _ in differences(earlier, later))
    return [path for path in paths if "valuesObject" in path[:4] or _IDENTITY.isdisjoint(path[:4])]


async def diverging_edits(
    git: GitHistory, declarers: Sequence[Declarer | None], moments: Sequence[Moment], gaps: list[str]
) -> list[list[Edit]]:
    """Return the edits of the earlier app and of the later one. Add to `gaps` why some may be missing."""
    paths = promotable_paths(*(moment.settings for moment in moments))
    old, new = [await _read_side(git, *side, paths, gaps) for side in zip(declarers, moments, strict=True)]
    blamed: tuple[set[_Step], set[_Step]] = (set(), set())
    for path in paths:
        found = divergence(old.assignments(path), new.assignments(path), is_cut=old.is_cut or new.is_cut)
        blamed[0].update(step for step in found.earlier if _made_a_difference(step, new, path))
        blamed[1].update(step for step in found.later if _made_a_difference(step, old, path))
        if not found.is_certain:
            gaps.append(f"only the newest {MAX_CHANGES} edits of each app are searched")
    results = []
    for steps in blamed:
        newest_first = sorted(steps, key=lambda step: step.order, reverse=True)
        results.append([edit for step in newest_first for edit in await step.branch.edits(git, step.change)])
    return results


def _made_a_difference(step: _Step, other: _Side, path: ValuePath) -> bool:
    """Count the commit that first declared an app only if the other app is known to have had its value by then."""
    if step.change.before is not None:
        return True
    others = [each for each, _ in other.steps.get(path, ())]
    is_with_the_other = any(each.change.commit == step.change.commit for each in others)
    return bool(others) and not is_with_the_other and all(each.order < step.order for each in others)


async def _read_side(
    git: GitHistory, declarer: Declarer | None, moment: Moment, paths: Sequence[ValuePath], gaps: list[str]
) -> _Side:
    side = _Side({path: _comparable(nested_value_at(moment.settings, path)) for path in paths})
    if declarer is None or not await declarer.is_in_git():
        return side
    version, is_certain = await locate(git, Followed(declarer, paths), moment)
    if not is_certain:
        gaps.append(f"the history of {declarer.label} does not reach back to the deploy")
    followed = await Followed(declarer, paths).narrowed_to(version, moment.settings)
    has_own_declarer = declarer.own_declarer() is not None
    for track in await version.tracks() if followed.paths else ():
        history = await history_of(git, track)
        branch, count = Branch(version, track, history.commits, followed.read), 0
        is_whole = False
        async with aclosing(branch.changes()) as changes:
            async for change in changes:
                order = (change.commit.seconds, len(history.commits) - history.commits.index(change.commit))
                _note(side, followed.paths, _Step(branch, change, order))
                count += 1
                is_whole = change.before is None
                if is_whole or count == MAX_CHANGES:
                    break
        side.is_cut |= not is_whole and (
            count == MAX_CHANGES or history.is_cut or not await branch.has_readable_start()
        )
    if has_own_declarer and followed.paths:
        gaps.append(f"the commits that edited {declarer.label} itself are not searched")
    return side


def _note(side: _Side, paths: Sequence[ValuePath], step: _Step) -> None:
    absent = [MISS] * len(paths)
    for path, before, after in zip(paths, step.change.before or absent, step.change.after or absent, strict=True):
        if _comparable(before) != _comparable(after):
            side.steps.setdefault(path, []).append((step, _comparable(before)))


def _comparable(value: object) -> bytes | None:
    return None if value is MISS else msgspec.json.encode(value, order="sorted")

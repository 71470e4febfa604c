"""Tests many paths against the inputs of many apps, with a few set operations for each app."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from gateway.model.metadata import Record
from gateway.render.inputs.records import FolderInput, RepoInputs, Role, parents, under
from gateway.sources.git import Remote

_PATH = attrgetter("path")


class Footprint(Record, frozen=True):
    """An app's inputs in one repository, without the commit, so that it lasts until one of them changes."""

    remote: Remote
    repo_url: str
    is_remote_base: bool
    whole: tuple[str, ...]
    folders: tuple[FolderInput, ...]
    enclosing: tuple[str, ...]  # every folder that holds an input

    @classmethod
    def of(cls, inputs: RepoInputs) -> "Footprint":
        nearest = {path.rpartition("/")[0] for path in (*inputs.whole, *inputs.paths)}
        nearest.update(folder.path for folder in inputs.folders)
        tree, is_remote_base = inputs.tree, inputs.role is Role.REMOTE_BASE
        enclosing = _with_parents(frozenset(nearest))
        return cls(tree.remote, tree.repo_url, is_remote_base, inputs.whole, inputs.folders, enclosing)


@lru_cache(maxsize=1024)  # The apps of a team mostly have the same folders, and so share one tuple.
def _with_parents(folders: frozenset[str]) -> tuple[str, ...]:
    return tuple({*folders, *(parent for folder in folders for parent in parents(folder))})


class PathSet:
    """Files and folders of one repository. They need not exist."""

    def __init__(self, paths: Iterable[str], added_or_removed: Iterable[str] = ()) -> None:
        """Whatever its name, a path in `added_or_removed` touches a listed folder, as it may be a symlink."""
        self.paths = frozenset(paths)
        self._in_order = tuple(sorted(self.paths))
        self._at_or_above = self.paths.union(*map(parents, self.paths))
        self._with_other_entries = {folder for path in added_or_removed for folder in parents(path)}
        self._selected: dict[FolderInput, bool] = {}

    def touches(self, footprint: Footprint) -> bool:
        """Tell whether `RepoInputs.touches` holds for any of the paths."""
        if not self._at_or_above.isdisjoint(footprint.whole) or not self.paths.isdisjoint(footprint.enclosing):
            return True
        if not footprint.folders or self._at_or_above.isdisjoint(map(_PATH, footprint.folders)):
            return False
        return any(map(self._is_selected_in, footprint.folders))

    def holds(self, path: str) -> bool:
        """Tell whether a path is one of these, or lies under one."""
        return path in self.paths or not self.paths.isdisjoint(_folders_at_or_above(path.rpartition("/")[0]))

    def _is_selected_in(self, folder: FolderInput) -> bool:
        if folder not in self._selected:
            prefix = f"{folder.path}/" if folder.path else ""
            names = (path.removeprefix(prefix) for path in under(self._in_order, folder.path))
            self._selected[folder] = folder.path in self._with_other_entries or any(map(folder.selects, names))
        return self._selected[folder]


@lru_cache(maxsize=1024)
def _folders_at_or_above(folder: str) -> tuple[str, ...]:
    return (folder, *parents(folder))

"""The one test of whether a change in git touches an app's inputs."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gateway.model.metadata import Record
from gateway.sources.git import Difference, FileChange, Remote


class FolderInput(NamedTuple):
    """A folder of which some files are read, whether they exist yet or not."""

    path: str
    selects: Callable[[str], bool]  # takes a path from the folder


class InputPaths(Record, frozen=True):
    """An app's inputs in one repository. It names no commit, so it holds until one of them changes.

    Paths start at the repository's root, which is itself "". A whole fleet's inputs are held at once, so they are kept
    in tuples, which are far smaller than sets.
    """

    remote: Remote
    repo_url: str
    whole: tuple[str, ...]  # files, and folders with all that is under them, whether they exist or not
    folders: tuple[FolderInput, ...]
    enclosing: tuple[str, ...]  # every folder that holds an input

    @property
    def roots(self) -> set[str]:
        """Literal paths that between them hold every input. They may hold more, which `touches` tells apart."""
        return {*self.whole, *(folder.path for folder in self.folders)}


def enclosing_folders(paths: Iterable[str], folders: Iterable[FolderInput]) -> tuple[str, ...]:
    nearest = {path.rpartition("/")[0] for path in paths}
    nearest.update(folder.path for folder in folders)
    return _with_parents(frozenset(nearest))


@lru_cache(maxsize=1024)  # The apps of a team mostly have the same folders, and so share one tuple.
def _with_parents(folders: frozenset[str]) -> tuple[str, ...]:
    return tuple({*folders, *(parent for folder in folders for parent in parents(folder))})


class ChangedPaths:
    """Files and folders of one repository that are added, edited or removed. They need not exist."""

    def __init__(self, paths: Iterable[str], added_or_removed: Iterable[str] = ()) -> None:
        self.paths = frozenset(paths)
        self.added_or_removed = frozenset(added_or_removed)
        self._in_order = tuple(sorted(self.paths))
        self._at_or_above = self.paths.union(*map(parents, self.paths))
        self._with_other_entries = {folder for path in self.added_or_removed for folder in parents(path)}
        self._selected: dict[FolderInput, bool] = {}

    @classmethod
    def of(cls, changes: Iterable[FileChange]) -> "ChangedPaths":
        differences = dict(changes)
        added_or_removed = (path for path, difference in differences.items() if difference is not Difference.MODIFIED)
        return cls(differences, added_or_removed)

    def touches(self, inputs: InputPaths) -> bool:
        """Tell whether these changes may alter what is rendered.

        A folder counts if an input lies under it. Git names one as changed only when it is a file, link or submodule.
        """
        is_within_an_input = not self._at_or_above.isdisjoint(inputs.whole)
        is_above_an_input = not self.paths.isdisjoint(inputs.enclosing)
        return is_within_an_input or is_above_an_input or any(map(self._is_selected_in, inputs.folders))

    def touching(self, inputs: InputPaths) -> set[str]:
        """Return each of these paths that touches the inputs by itself. It visits only those near an input."""
        found = set(self.paths.intersection((*inputs.whole, *inputs.enclosing)))
        for path in inputs.whole:
            found.update(_under(self._in_order, path))
        for folder in inputs.folders:
            found.update(self._selected_in(folder))
        return found

    def holds(self, path: str) -> bool:
        """Tell whether a path is one of these, or lies under one."""
        return path in self.paths or not self.paths.isdisjoint(parents(path))

    def _is_selected_in(self, folder: FolderInput) -> bool:
        if folder.path not in self._at_or_above:
            return False
        # Whatever its name, a new entry in a listed folder may be a symlink or a submodule that leads to inputs.
        if folder.path in self._with_other_entries:
            return True
        if folder not in self._selected:
            self._selected[folder] = any(self._selected_in(folder))
        return self._selected[folder]

    def _selected_in(self, folder: FolderInput) -> Iterator[str]:
        prefix = f"{folder.path}/" if folder.path else ""
        return (path for path in _under(self._in_order, folder.path) if folder.selects(path.removeprefix(prefix)))


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, ending with the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def outermost(paths: set[str]) -> tuple[str, ...]:
    """Sort the paths, and leave out those that lie under another."""
    return tuple(sorted(path for path in paths if paths.isdisjoint(parents(path))))


def _under(sorted_paths: tuple[str, ...], folder: str) -> tuple[str, ...]:
    """Return those of the paths that lie under a folder."""
    if not folder:
        return sorted_paths
    start = bisect_left(sorted_paths, f"{folder}/")
    return sorted_paths[start : bisect_left(sorted_paths, f"{folder}0", start)]  # "0" is the character after "/".

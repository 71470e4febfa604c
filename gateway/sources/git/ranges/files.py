"""Finds the files that differ in many ranges with two git processes. All of this runs in a job's thread.

One `git diff-tree` takes one set of paths, and without paths it opens every folder that differs. So the trees are
compared here, a level at a time, and only along each range's own paths.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.sources.git import objects
from gateway.sources.git.processes import Job
from gateway.sources.git.ranges.records import CommitRange, Difference, FileChange, check_path_count
from gateway.sources.git.trees import FOLDER_MODE, LINK_MODE, SUBMODULE_MODE, TreeEntry, tree_entries

# The wanted paths below a folder, by their first segment. None stands for everything.
_Selection = dict[bytes, "_Selection"] | None


class _FolderPair(NamedTuple):
    """One folder on both sides of a range. A tree is None on a side that has no such folder."""

    range: CommitRange
    prefix: bytes
    selection: _Selection
    earlier: str | None
    later: str | None


def _selection(paths: Iterable[str]) -> _Selection:
    """Arrange paths as a tree. A folder that is wanted whole hides the paths below it."""
    root: dict[bytes, _Selection] = {}
    for path in sorted(paths, key=len, reverse=True):
        if not path:
            return None
        *folders, name = path.encode(errors="replace").split(b"/")
        level = root
        for folder in folders:
            below = level.setdefault(folder, {})
            assert below is not None  # longer paths come first
            level = below
        level[name] = None
    return root


class _Comparer:
    def __init__(self, reader: objects.ObjectReader, url: str) -> None:
        self._reader, self._url = reader, url
        self._changes: defaultdict[CommitRange, list[FileChange]] = defaultdict(list)
        self._errors: dict[CommitRange, GatewayError] = {}
        self._count = 0

    def compare(self, ranges: list[CommitRange]) -> dict[CommitRange, tuple[FileChange, ...] | GatewayError]:
        level = [
            _FolderPair(
                each, b"", _selection(each.normalized_paths()), f"{each.earlier}^{{tree}}", f"{each.later}^{{tree}}"
            )
            for each in ranges
            if each.earlier != each.later
        ]
        while level:
            trees = self._read_trees(level)
            level = [below for pair in level for below in self._compare_folder(pair, trees)]
        return {each: self._errors.get(each) or tuple(sorted(self._changes[each])) for each in ranges}

    def _read_trees(self, level: list[_FolderPair]) -> dict[str | None, dict[bytes, TreeEntry] | GatewayError]:
        """Read each tree once, and hold only the entries that some range wants of it."""
        wanted: dict[str, set[bytes] | None] = {}
        for pair in level:
            for tree in filter(None, (pair.later, pair.earlier)):
                names = wanted.setdefault(tree, set())
                if names is None or pair.selection is None:
                    wanted[tree] = None
                else:
                    names.update(pair.selection)
        trees: dict[str | None, dict[bytes, TreeEntry] | GatewayError] = {None: {}}
        count = 0
        for tree, data in self._reader.read(wanted, objects.MAX_TREE_BYTES):
            if isinstance(data, bytes):
                trees[tree] = entries = tree_entries(data, wanted[tree])
                count += len(entries)
                check_path_count(count)
            else:
                trees[tree] = objects.unread_error(f"a folder of {self._url}", data, objects.MAX_TREE_BYTES)
        return trees

    def _compare_folder(
        self, pair: _FolderPair, trees: dict[str | None, dict[bytes, TreeEntry] | GatewayError]
    ) -> list[_FolderPair]:
        """Record the files that differ directly in a folder, and return its subfolders that differ."""
        earlier, later = trees[pair.earlier], trees[pair.later]
        if isinstance(earlier, GatewayError):
            self._errors[pair.range] = earlier
            return []
        if isinstance(later, GatewayError):
            self._errors[pair.range] = later
            return []
        selection = dict.fromkeys(earlier.keys() | later.keys()) if pair.selection is None else pair.selection
        subfolders = []
        for name, below in selection.items():
            old, new = earlier.get(name), later.get(name)
            if old == new:
                continue
            self._count += 1
            check_path_count(self._count)
            path = pair.prefix + name
            old_tree, new_tree = _tree_id(old), _tree_id(new)
            if old_tree or new_tree:
                subfolders.append(_FolderPair(pair.range, path + b"/", below, old_tree, new_tree))
            was_file, is_file = bool(old and not old_tree), bool(new and not new_tree)
            is_link = any(entry and entry.mode in (LINK_MODE, SUBMODULE_MODE) for entry in (old, new))
            if (was_file or is_file) and (below is None or is_link):
                self._changes[pair.range].append(
                    FileChange(path.decode(errors="replace"), _difference(was_file, is_file))
                )
        return subfolders


def _tree_id(entry: TreeEntry | None) -> str | None:
    return entry.id.hex() if entry and entry.mode == FOLDER_MODE else None


def _difference(was_file: bool, is_file: bool) -> Difference:
    if was_file and is_file:
        return Difference.MODIFIED
    return Difference.ADDED if is_file else Difference.REMOVED


def read_file_changes(
    job: Job, url: str, wanted: list[CommitRange]
) -> dict[CommitRange, tuple[FileChange, ...] | GatewayError]:
    with objects.open_reader(job) as reader:
        return _Comparer(reader, url).compare([CommitRange(*each) for each in wanted])

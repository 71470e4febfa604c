"""Gathers the inputs of one source while its files are followed."""

import posixpath
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gateway.errors import InvalidSourceData
from gateway.model.sources import Source
from gateway.render.batch_files import BatchFileReader, RepoAtCommit
from gateway.render.inputs.paths import FolderInput, InputPaths, enclosing_folders, outermost
from gateway.render.inputs.records import RepoInputs, Role
from gateway.sources.git import FolderListing, InSubmodule, ResolvedPath

MAX_LINKED_FOLDER_DEPTH = 8


@dataclass
class _Paths:
    existing: set[str] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)
    folders: list[FolderInput] = field(default_factory=list)


class Collector:
    def __init__(self, reader: BatchFileReader) -> None:
        self.reader = reader
        self.reasons: list[str] = []
        self.may_change = False
        self.remote_bases: set[RepoAtCommit] = set()
        self.unread_bases: set[Source] = set()
        self._by_tree: defaultdict[RepoAtCommit, _Paths] = defaultdict(_Paths)

    def record(self, tree: RepoAtCommit, path: str, *, exists: bool = True) -> None:
        """Count a path with all that is under it, without following it."""
        paths = self._by_tree[tree]
        path = sys.intern(path)  # Many apps, and many commits of one app, have the same inputs.
        paths.whole.add(path)
        if exists:
            paths.existing.add(path)

    def follow(self, tree: RepoAtCommit, path: str) -> ResolvedPath | None:
        """Count the symlinks on the way to a path, and the path unless it is a folder.

        Return None, with a reason noted, if it cannot be followed.
        """
        try:
            found = self.reader.resolve(tree, path)
        except InvalidSourceData as error:
            self.record(tree, path, exists=False)
            if isinstance(error, InSubmodule):
                self.record(tree, error.submodule)
            self.reasons.append(str(error))
            return None
        for link in found.symlinks:
            self.record(tree, link.path)
        if found.kind != "folder":
            self.record(tree, found.path, exists=found.kind == "file")
        return found

    def follow_all(self, tree: RepoAtCommit, paths: Iterable[str]) -> list[ResolvedPath | None]:
        return self.reader.map_prefetching(lambda path: self.follow(tree, path), paths)

    def listing(self, tree: RepoAtCommit, folder: str) -> FolderListing:
        """List a folder that `follow` returned."""
        listing = self.reader.paths_under(tree, folder)
        assert listing is not None, "a resolved path runs through no symlink"
        self.reader.charge_cpu(len(listing) * 5)
        return listing

    def select(self, tree: RepoAtCommit, folder: str, selects: Callable[[str], bool]) -> list[str]:
        """Count the files of a folder that `selects` takes, now or later. Return those that exist, from the folder."""
        listing = self.listing(tree, folder)
        selected = list(filter(selects, listing))
        paths = self._by_tree[tree]
        paths.folders.append(FolderInput(folder, selects))
        paths.existing.update(sys.intern(posixpath.join(folder, name)) for name in selected)
        return selected

    def add_tree(
        self, tree: RepoAtCommit, path: str, selects: Callable[[str], bool] | None = None, depth: int = 0
    ) -> dict[str, str]:
        """Count a file, or a folder and whatever its symlinks lead to. Return the blob of each file, by real path."""
        found = self.follow(tree, path)
        if found is None or found.kind != "folder":
            return {found.path: found.blob} if found and found.blob else {}
        listing = self.listing(tree, found.path)
        if selects is None:
            names = list(listing)
            self.record(tree, found.path)
        else:
            names = self.select(tree, found.path, selects)
            if len(names) == len(listing):
                self._by_tree[tree].existing.add(found.path)
        self.add_submodules(tree, found.path, filter(selects, listing.submodules))
        blobs = {posixpath.join(found.path, name): listing[name] for name in names if name not in listing.symlinks}
        links = [posixpath.join(found.path, name) for name in names if name in listing.symlinks]
        if links and depth == MAX_LINKED_FOLDER_DEPTH:
            self.reasons.append(f"the symlinks under {tree.describe(found.path)} form a loop, or nest too deeply")
            return blobs
        # Links that lead to the same place would otherwise multiply at each level.
        linked = self.reader.map_prefetching(lambda link: self._add_linked(tree, link, depth + 1), links)
        return {path: blob for each in (blobs, *linked) for path, blob in each.items()}

    def _add_linked(self, tree: RepoAtCommit, link: str, depth: int) -> dict[str, str]:
        def collect() -> tuple[Collector, dict[str, str]]:
            inner = Collector(self.reader)
            return inner, inner.add_tree(tree, link, None, depth)

        inner, blobs = self.reader.memoize(("linked", tree, link, depth), collect)
        self.include(inner)
        return blobs

    def add_submodules(self, tree: RepoAtCommit, folder: str, names: Iterable[str]) -> None:
        for name in names:
            path = posixpath.join(folder, name)
            self.record(tree, path)
            self.reasons.append(f"{tree.describe(path)} is a submodule, and submodules are not fetched")

    def include(self, other: "Collector") -> None:
        """Add what another collector holds, such as the inputs of a chart that many apps share."""
        self.reasons = list(dict.fromkeys((*self.reasons, *other.reasons)))
        self.may_change |= other.may_change
        self.remote_bases |= other.remote_bases
        self.unread_bases |= other.unread_bases
        for tree, theirs in other._by_tree.items():
            ours = self._by_tree[tree]
            ours.existing |= theirs.existing
            ours.whole |= theirs.whole
            ours.folders += theirs.folders

    def repositories(self, position_of: Callable[[RepoAtCommit], int], role: Role) -> list[RepoInputs]:
        parts = []
        for tree, paths in self._by_tree.items():
            is_base, existing = tree in self.remote_bases, outermost(paths.existing)
            folders = tuple(dict.fromkeys(paths.folders))
            enclosing = enclosing_folders((*paths.whole, *existing), folders)
            reads = InputPaths(tree.remote, tree.repo_url, tuple(sorted(paths.whole)), folders, enclosing)
            parts.append(RepoInputs(tree, position_of(tree), Role.REMOTE_BASE if is_base else role, existing, reads))
        return parts

"""Walks a commit's trees, to read files, list folders and resolve paths. All of this runs in a job's thread.

Trees are walked here because `git cat-file COMMIT:PATH` inflates every tree on the path anew for each file.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.sources.git.objects import MAX_BATCH_BYTES, MAX_TREE_BYTES, ObjectReader, open_reader, unread_error
from gateway.sources.git.options import MAX_FILE_BYTES
from gateway.sources.git.processes import Job
from gateway.sources.git.records import File, FolderListing, InSubmodule, ResolvedPath, Symlink
from gateway.sources.git.trees import FOLDER_MODE, LINK_MODE, SUBMODULE_MODE, TREE_ENTRY, tree_entries

_LARGE_BYTES_AT_ONCE = 2 * MAX_FILE_BYTES
_MAX_LISTED = 1_000_000
_MAX_LINKS = 40  # as Linux
_MAX_PATH_LENGTH = 4096

FileResult = File | None | GatewayError
FolderResult = FolderListing | None | GatewayError


@dataclass(slots=True)
class _Walk:
    """The progress of looking up one path in one commit."""

    commit: str
    path: str
    remaining: list[str]  # the segments still to take, last first
    trees: list[str]  # ids, from the root down to the current folder
    links: tuple[Symlink, ...] = ()  # those followed so far
    folders: tuple[str, ...] = ()  # the names of those trees, without the root
    name: str = ""  # the segment last looked up in the current folder


class _Walker:
    """Looks up all paths one segment at a time, so that a tree is read once for all that pass through it."""

    def __init__(self, objects: ObjectReader, url: str) -> None:
        self._objects, self._url = objects, url
        self._at_trees: defaultdict[str, list[_Walk]] = defaultdict(list)
        self._at_links: defaultdict[str, list[_Walk]] = defaultdict(list)
        self._at_files: defaultdict[str, list[_Walk]] = defaultdict(list)
        self._at_folders: list[_Walk] = []
        self._results: dict[tuple[str, str], FileResult] = {}

    def read(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], FileResult]:
        positions = {id(walk): position for position, walk in enumerate(self._walk(wanted))}
        # The files that were asked for last are the ones to be postponed.
        in_order = dict(sorted(self._at_files.items(), key=lambda blob: positions[id(blob[1][0])]))
        for blob, content, walks in self._load(in_order, MAX_FILE_BYTES, MAX_BATCH_BYTES, _LARGE_BYTES_AT_ONCE):
            file = File(blob, content)
            for walk in walks:
                self._results[walk.commit, walk.path] = file
        return self._results

    def list_folders(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], FolderResult]:
        walks = self._walk(wanted)
        listings = self._files_below({walk.trees[-1] for walk in self._at_folders if not walk.links})
        results: dict[tuple[str, str], FolderResult] = {}
        for walk in walks:
            failure = self._results[walk.commit, walk.path]
            if walk.links and not isinstance(failure, InSubmodule):
                results[walk.commit, walk.path] = None
            else:
                results[walk.commit, walk.path] = failure if isinstance(failure, GatewayError) else FolderListing()
        for walk in self._at_folders:
            if not walk.links:
                results[walk.commit, walk.path] = listings[walk.trees[-1]]
        return results

    def resolve(self, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], ResolvedPath | GatewayError]:
        walks = self._walk(wanted)
        blobs = {id(walk): blob for blob, arrived in self._at_files.items() for walk in arrived}
        at_folders = {id(walk) for walk in self._at_folders}
        results: dict[tuple[str, str], ResolvedPath | GatewayError] = {}
        for walk in walks:
            key = walk.commit, walk.path
            failure = self._results[key]
            if isinstance(failure, GatewayError):
                results[key] = failure
            elif id(walk) in at_folders:
                results[key] = ResolvedPath("folder", "/".join(walk.folders), "", walk.links)
            else:
                path = "/".join((*walk.folders, walk.name, *reversed(walk.remaining)))
                blob = blobs.get(id(walk), "")
                results[key] = ResolvedPath("file" if blob else "missing", path, blob, walk.links)
        return results

    def search_names(self, wanted: Sequence[tuple[str, str, str]]) -> dict[tuple[str, str, str], bool]:
        walks = self._walk((commit, folder) for commit, folder, _ in wanted)
        trees = {id(walk): walk.trees[-1] for walk in self._at_folders if not walk.links}
        searches: defaultdict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for search, walk in zip(wanted, walks, strict=True):
            if id(walk) in trees:
                searches[trees[id(walk)]].append(search)
        results = dict.fromkeys(wanted, True)
        for tree, data in self._objects.read(searches, MAX_TREE_BYTES):
            for commit, folder, prefix in searches[tree]:
                results[commit, folder, prefix] = not isinstance(data, bytes) or b" " + prefix.encode() in data
        return results

    def _files_below(self, roots: set[str]) -> dict[str, FolderListing | GatewayError]:
        """List these trees a level at a time, so that a subtree which several of them share is read once."""
        listings = {root: FolderListing() for root in roots}
        failures: dict[str, GatewayError] = {}
        level = {root: [(root, "")] for root in roots}
        entries = 0
        while level:
            below: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
            for tree, data in self._objects.read(level, MAX_TREE_BYTES):
                found = TREE_ENTRY.findall(data) if isinstance(data, bytes) else []
                entries += len(found) * len(level[tree])
                for root, prefix in level[tree]:
                    if not isinstance(data, bytes):
                        failures[root] = unread_error(f"a folder of {self._url}", data, MAX_TREE_BYTES)
                    elif entries > _MAX_LISTED:
                        failures[root] = SourceUnavailable(f"{self._url}: over {_MAX_LISTED:,} files to list at once")
                    for mode, name, target in found if root not in failures else ():
                        path = prefix + name.decode(errors="replace")
                        if mode.lstrip(b"0") == FOLDER_MODE:
                            below[target.hex()].append((root, f"{path}/"))
                        elif mode == SUBMODULE_MODE:
                            listings[root].submodules[path] = target.hex()
                        else:
                            listings[root][path] = target.hex()
                            if mode == LINK_MODE:
                                listings[root].symlinks.add(path)
            level = below
        return {**listings, **failures}

    def _walk(self, wanted: Iterable[tuple[str, str]]) -> list[_Walk]:
        started = []
        for commit, path in wanted:
            self._results[commit, path] = None
            # As in Argo CD, `..` in the path itself is resolved before any link is.
            started.append(_Walk(commit, path, [], [f"{commit}^{{tree}}"]))
            self._follow(started[-1], posixpath.normpath(path))
        while self._at_trees:
            for _, tree, walks in self._load(self._at_trees, MAX_TREE_BYTES):
                self._step(tree, walks)
            for _, target, walks in self._load(self._at_links, MAX_FILE_BYTES):
                for walk in walks:
                    link = Symlink("/".join((*walk.folders, walk.name)), target.decode(errors="replace"))
                    walk.links += (link,)
                    self._follow(walk, link.target)
        return started

    def _load(
        self, queue: dict[str, list[_Walk]], max_each: int, max_total: float = inf, max_large: float = inf
    ) -> Iterator[tuple[str, bytes, list[_Walk]]]:
        waiting = dict(queue)
        queue.clear()
        for name, data in self._objects.read(waiting, max_each, max_total, max_large):
            if isinstance(data, bytes):
                yield name, data, waiting[name]
            else:
                for walk in waiting[name]:
                    self._results[walk.commit, walk.path] = unread_error(self._subject(walk), data, max_each)

    def _step(self, tree: bytes, walks: list[_Walk]) -> None:
        names = {walk.remaining[-1] for walk in walks}
        # A name that was not valid UTF-8 in a listing has lost its bytes, so it cannot be searched for.
        wanted = None if any("\ufffd" in name for name in names) else {name.encode(errors="replace") for name in names}
        entries = {name.decode(errors="replace"): entry for name, entry in tree_entries(tree, wanted).items()}
        for walk in walks:
            name = walk.name = walk.remaining.pop()
            if (entry := entries.get(name)) is None:
                continue
            mode, target = entry.mode, entry.id.hex()
            if mode == FOLDER_MODE:
                walk.trees.append(target)
                walk.folders += (name,)
                self._queue(walk)
            elif mode == LINK_MODE:
                self._at_links[target].append(walk)
            elif mode == SUBMODULE_MODE:
                submodule = "/".join((*walk.folders, name))
                cause = f"it is in the submodule {submodule[:300]!r}, and submodules are not fetched"
                message = f"{self._subject(walk)} is not read: {cause}"
                self._results[walk.commit, walk.path] = InSubmodule(message, submodule)
            elif not walk.remaining:
                self._at_files[target].append(walk)

    def _follow(self, walk: _Walk, path: str) -> None:
        """Continue a walk along `path`, which is the requested path or a symlink's target."""
        if path.startswith("/"):
            self._fail(walk, "it leads out of the repository")
        elif len(walk.links) > _MAX_LINKS:
            self._fail(walk, "its symlinks form a loop")
        elif len(path) > _MAX_PATH_LENGTH:
            self._fail(walk, f"the path is longer than {_MAX_PATH_LENGTH} characters")
        else:
            walk.remaining += reversed(path.split("/"))
            self._queue(walk)

    def _queue(self, walk: _Walk) -> None:
        while walk.remaining and walk.remaining[-1] in ("", ".", ".."):
            if walk.remaining.pop() == "..":
                walk.trees.pop()
                walk.folders = walk.folders[:-1]
                if not walk.trees:
                    self._fail(walk, "it leads out of the repository")
                    return
        if walk.remaining:
            self._at_trees[walk.trees[-1]].append(walk)
        else:
            self._at_folders.append(walk)

    def _fail(self, walk: _Walk, cause: str) -> None:
        self._results[walk.commit, walk.path] = InvalidSourceData(f"{self._subject(walk)} is not read: {cause}")

    def _subject(self, walk: _Walk) -> str:
        return f"{walk.path[:300]!r} at {walk.commit[:12]} of {self._url}"


def read_files(job: Job, url: str, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], FileResult]:
    with open_reader(job) as objects:
        return _Walker(objects, url).read(wanted)


def list_folders(job: Job, url: str, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], FolderResult]:
    with open_reader(job) as objects:
        return _Walker(objects, url).list_folders(wanted)


def resolve_paths(
    job: Job, url: str, wanted: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], ResolvedPath | GatewayError]:
    with open_reader(job) as objects:
        return _Walker(objects, url).resolve(wanted)


def search_names(job: Job, url: str, wanted: Sequence[tuple[str, str, str]]) -> dict[tuple[str, str, str], bool]:
    with open_reader(job) as objects:
        return _Walker(objects, url).search_names(wanted)


def list_files(job: Job, url: str, wanted: Iterable[tuple[str]]) -> dict[tuple[str], FolderListing]:
    return {(commit,): _list_commit(job, commit) for (commit,) in wanted}


def _list_commit(job: Job, commit: str) -> FolderListing:
    files = FolderListing()
    for line in job.run("ls-tree", "-r", "-z", "--full-tree", commit).decode(errors="replace").split("\0"):
        if line.startswith("blob", 7):
            files[line[53:]] = line[12:52]
            if line.startswith("120000"):
                files.symlinks.add(line[53:])
        elif line.startswith("commit", 7):
            files.submodules[line[55:]] = line[14:54]
    return files

"""From `valueFiles` and `fileParameters` to files in git."""

import posixpath
import re
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.values.batch_files import BatchFileReader, RepoAtCommit
from gateway.values.helm.results import IncompleteReason
from gateway.values.helm.sources import HelmSource, resolve_repo_path, tree_of

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):(?://(?:[^/]*@)?([^?#]*))?")
_IS_GLOB = re.compile(r"[*?\[]")
_GLOB_SYNTAX = re.compile(r"[*?\[{\\]")


class FileLocation(NamedTuple):
    tree: RepoAtCommit
    path: str


def locate(reader: BatchFileReader, helm: HelmSource, written: str) -> FileLocation | IncompleteReason:
    """Where a path points, or why that cannot be read."""
    first, _, rest = written.partition("/")
    sources = helm.request.sources
    if first.startswith("$") and len(sources) > 1:
        for pinned in sources:
            if pinned.source.ref == first[1:]:
                path = resolve_repo_path("", helm.expand("/" + rest))
                if pinned.source.is_git:
                    return FileLocation(tree_of(reader, helm.request, pinned), path)
                return IncompleteReason(f"{path} is in {pinned.source.repo_url}, which is not a git repository")
        raise InvalidSourceData(f"the path {written[:200]!r} starts with a ref that none of the app's sources has")
    expanded = helm.expand(written)
    if url := _URL.match(expanded):
        return IncompleteReason(f"the file at {url[1]}://{url[2] or ''} is not in git, and is not fetched")
    if helm.tree is None:
        identity = (helm.source.repo_url, helm.source.chart, helm.revision, expanded)
        return IncompleteReason(f"{expanded} is inside the chart, which is not in git", identity)
    return FileLocation(helm.tree, resolve_repo_path(helm.folder, expanded))


def value_files(reader: BatchFileReader, helm: HelmSource) -> list[FileLocation | IncompleteReason]:
    """Weakest first, with globs expanded. Whether each file exists is for the caller to find."""
    entries = [locate(reader, helm, written) for written in helm.settings.value_files or ()]

    def expanded(entry: FileLocation | IncompleteReason) -> list[FileLocation | IncompleteReason]:
        if isinstance(entry, IncompleteReason) or not _IS_GLOB.search(entry.path):
            return [entry]
        found = reader.memoize(entry, lambda: _glob(reader, entry))
        if not found and not helm.settings.ignore_missing_value_files:
            raise InvalidSourceData(f"no value file matches {entry.tree.describe(entry.path)}")
        # A file that is also named outright takes that position.
        return [place for place in found if place not in entries]

    return list(dict.fromkeys(place for places in reader.map_prefetching(expanded, entries) for place in places))


def _glob(reader: BatchFileReader, pattern: FileLocation) -> list[FileLocation | IncompleteReason]:
    try:
        matches = path_glob(pattern.path, doublestar=True)
    except ValueError as error:
        raise InvalidSourceData(f"value files: {error}") from None
    folder = posixpath.dirname(_GLOB_SYNTAX.split(pattern.path, maxsplit=1)[0])
    below = reader.paths_under(pattern.tree, folder)
    if below is None:
        return [IncompleteReason(f"the glob {pattern.path} runs through a symlink, and is not expanded")]
    reader.charge_cpu(len(below) * 10)
    everything = [posixpath.join(folder, path) for path in below]
    if any(map(matches, {above for path in everything for above in accumulate(path.split("/")[:-1], posixpath.join)})):
        raise InvalidSourceData(f"{pattern.tree.describe(pattern.path)} matches a folder, which Helm cannot read")
    paths = filter(matches, everything)
    # A folder's files come before its subfolders'.
    ordered = sorted(paths, key=lambda path: (path.split("/")[:-1], path))
    return [FileLocation(pattern.tree, path) for path in ordered]


def check_duplicate_symlink(reader: BatchFileReader, places: list[FileLocation]) -> IncompleteReason | None:
    """Argo CD drops a file that it has met under another name, but where a symlink points is not known here."""
    if len(places) < 3:
        return None  # with nothing in between, a repeat changes nothing
    blobs = {place: file.blob for place in places if (file := reader.file(place.tree, place.path)) and file.content}
    uses = Counter(blobs.values())
    for place, blob in blobs.items():
        folder, name = posixpath.split(place.path)
        if uses[blob] > 1 and (listing := reader.paths_under(place.tree, folder)) and listing.get(name, blob) != blob:
            return IncompleteReason(
                f"{place.path} is a symlink that may repeat another value file, which Argo CD would skip"
            )
    return None


def missing(place: FileLocation) -> InvalidSourceData:
    return InvalidSourceData(f"there is no file {place.tree.describe(place.path)}")

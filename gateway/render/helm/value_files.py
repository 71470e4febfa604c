"""Resolves the paths in `valueFiles` and `fileParameters` to files in git or in a packaged chart."""

import posixpath
import re
from collections import Counter
from contextlib import suppress
from itertools import accumulate, chain

from gateway.errors import GatewayError, InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.model.releases import REPEATED_VALUE_FILES_ARE_SKIPPED, VALUE_FILE_GLOBS
from gateway.model.sources import primary
from gateway.render.batch_files import BatchFileReader, FileLocation
from gateway.render.helm.documents import read_value_file
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import IS_GLOB, HelmSettings, HelmSource
from gateway.render.helm.versions import ASSUMED_HELM
from gateway.render.request import RenderRequest
from gateway.render.source_types import NoRevision, resolve_repo_path, tree_of
from gateway.sources.git import File, InSubmodule
from gateway.values.parsing import Parsed

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*):(?://(?:[^/]*@)?([^?#]*))?")
_GLOB_SYNTAX = re.compile(r"[*?\[{\\]")
_NO_SETTINGS = HelmSettings()


def locate(reader: BatchFileReader, helm: HelmSource, written: str) -> FileLocation | IncompleteReason:
    """Resolve a path as written in the settings to a file, or to the reason why it cannot be read."""
    first, _, rest = written.partition("/")
    sources = helm.request.sources
    if first.startswith("$") and len(sources) > 1:
        for pinned in sources:
            if pinned.source.ref == first[1:]:
                path = resolve_repo_path("", helm.expand("/" + rest))
                if not pinned.source.is_git:
                    return IncompleteReason(f"{path} is in {pinned.source.repo_url}, which is not a git repository")
                if not pinned.revision and helm.request.unresolved:
                    return IncompleteReason(f"{path} is not read: {helm.request.unresolved}")
                return FileLocation(tree_of(reader, helm.request, pinned), path)
        raise InvalidSourceData(f"the path {written[:200]!r} starts with a ref that none of the app's sources has")
    expanded = helm.expand(written)
    if url := _URL.match(expanded):
        return IncompleteReason(f"the file at {url[1]}://{url[2] or ''} is not in git, and is not fetched")
    if helm.unread_folder:
        return helm.unread_folder
    tree = helm.tree or helm.package.tree
    if tree is None:
        identity = helm.package_identity and (helm.package_identity, expanded)
        return IncompleteReason(f"{expanded} is inside the chart, which is not read", identity)
    return FileLocation(tree, resolve_repo_path(helm.folder, expanded))


def value_files(reader: BatchFileReader, helm: HelmSource) -> list[FileLocation | IncompleteReason]:
    """List the value files, weakest first and with globs expanded. They are not checked to exist."""
    entries = [locate(reader, helm, written) for written in helm.settings.value_files or ()]

    def expanded(entry: FileLocation | IncompleteReason) -> list[FileLocation | IncompleteReason]:
        if isinstance(entry, IncompleteReason) or not is_glob(helm, entry):
            return [entry]
        found = reader.memoize(entry, lambda: _glob(reader, entry))
        if not found and not helm.settings.ignore_missing_value_files:
            raise InvalidSourceData(f"no value file matches {entry.tree.describe(entry.path)}")
        # A file that is also named outright takes that position.
        return [each for each in found if each == entry or each not in entries]

    listed: list[FileLocation | IncompleteReason] = []
    seen: set[FileLocation] = set()
    for entry in chain.from_iterable(reader.map_prefetching(expanded, entries)):
        # A repeated file keeps its first position. Equal reasons may stand for different files, so all of them stay.
        if isinstance(entry, IncompleteReason) or not skips_repeated_files(helm):
            listed.append(entry)
        elif entry not in seen:
            seen.add(entry)
            listed.append(entry)
    return listed


def expected_value_files(reader: BatchFileReader, request: RenderRequest) -> list[FileLocation]:
    """List the value files in git that the request's first source names outright, in order to fetch them early.

    Nothing is read, so an override file may yet name others. Errors are left for the request's own reading to report.
    """
    pinned = primary(request.sources) if request.position is None else request.sources[request.position]
    if pinned is None or not pinned.source.value_files:
        return []
    source = pinned.source
    helm = HelmSource(request, source, pinned.revision, ASSUMED_HELM, _NO_SETTINGS)
    try:
        if source.is_git:
            helm.tree, helm.folder = tree_of(reader, request, pinned), resolve_repo_path("", source.path or "")
        found = [locate(reader, helm, written) for written in source.value_files if not IS_GLOB.search(written)]
    except (GatewayError, NoRevision):
        return []
    return [each for each in found if isinstance(each, FileLocation)]


def skips_repeated_files(helm: HelmSource) -> bool:
    return helm.request.scope.installation.has(REPEATED_VALUE_FILES_ARE_SKIPPED)


def is_glob(helm: HelmSource, location: FileLocation) -> bool:
    """Tell whether Argo CD expands this entry of `valueFiles`. An older release takes it for a file's name."""
    return bool(IS_GLOB.search(location.path)) and helm.request.scope.installation.has(VALUE_FILE_GLOBS)


def _glob(reader: BatchFileReader, pattern: FileLocation) -> list[FileLocation | IncompleteReason]:
    try:
        matches = path_glob(pattern.path, doublestar=True)
    except ValueError as error:
        raise InvalidSourceData(f"value files: {error}") from None
    folder = posixpath.dirname(_GLOB_SYNTAX.split(pattern.path, maxsplit=1)[0])
    try:
        below = reader.paths_under(pattern.tree, folder)
    except InSubmodule:
        return [pattern]  # Reading it raises InSubmodule too, as for a file that is named outright.
    if below is None:
        return [IncompleteReason(f"the glob {pattern.path} runs through a symlink, and is not expanded")]
    reader.charge_cpu(len(below) * 10)
    everything = [posixpath.join(folder, path) for path in below]
    if any(map(matches, {above for path in everything for above in accumulate(path.split("/")[:-1], posixpath.join)})):
        raise InvalidSourceData(f"{pattern.tree.describe(pattern.path)} matches a folder, which Helm cannot read")
    paths = list(filter(matches, everything))
    # One path stands for whatever the glob matches in a submodule. Reading it raises InSubmodule.
    submodules = (posixpath.join(folder, path) for path in below.submodules)
    paths += (f"{path}/{posixpath.basename(pattern.path)}" for path in submodules if _may_enter(pattern.path, path))
    # A folder's files come before its subfolders'.
    ordered = sorted(paths, key=lambda path: (path.split("/")[:-1], path))
    return [FileLocation(pattern.tree, path) for path in ordered]


def _may_enter(glob: str, folder: str) -> bool:
    """Tell whether a glob could match a file below `folder`."""
    glob_parts = glob.split("/")
    for depth, (part, name) in enumerate(zip(glob_parts, folder.split("/"), strict=False), 1):
        if "**" in part or "{" in part:
            return True
        if depth == len(glob_parts):
            return False
        with suppress(ValueError):  # A slash within brackets leaves a part that is no glob by itself.
            if not path_glob(part, doublestar=True)(name):
                return False
    return True


def find_listed_file(reader: BatchFileReader, helm: HelmSource, location: FileLocation) -> File | None:
    """Return one of `valueFiles`, or None if it is missing and may be. Raises InSubmodule if that is not known."""
    file = reader.file(*location)
    if file is None and not helm.settings.ignore_missing_value_files:
        error = missing(location)
        if IS_GLOB.search(location.path) and not is_glob(helm, location):
            raise InvalidSourceData(f"{error}, and Argo CD expands globs in valueFiles only from release 3.4")
        raise error
    return file


def read_listed_file(reader: BatchFileReader, helm: HelmSource, location: FileLocation) -> Parsed | None:
    """Find one of `valueFiles`, and parse it."""
    return read_value_file(reader, *location, helm.version) if find_listed_file(reader, helm, location) else None


def check_duplicate_symlink(reader: BatchFileReader, locations: list[FileLocation]) -> IncompleteReason | None:
    """Return a reason if a symlink may repeat another value file.

    Argo CD skips such a repeat, but the target of a symlink is not known here.
    """
    if len(locations) < 3:
        return None  # with nothing in between, a repeat changes nothing
    blobs = {
        location: file.blob
        for location in locations
        if (file := reader.file(location.tree, location.path)) and file.content
    }
    uses = Counter(blobs.values())
    for location, blob in blobs.items():
        folder, name = posixpath.split(location.path)
        if (
            uses[blob] > 1
            and (listing := reader.paths_under(location.tree, folder))
            and listing.get(name, blob) != blob
        ):
            return IncompleteReason(
                f"{location.path} is a symlink that may repeat another value file, which Argo CD would skip"
            )
    return None


def missing(location: FileLocation) -> InvalidSourceData:
    return InvalidSourceData(f"there is no file {location.tree.describe(location.path)}")

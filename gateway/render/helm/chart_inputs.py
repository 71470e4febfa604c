"""Finds the files of a chart in git that can alter what Helm renders.

Helm loads the whole folder, but a template sees the files outside a few fixed names only through `.Files`.
"""

import gzip
import io
import posixpath
import re
import zlib
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.semver import exact_version
from gateway.render.batch_files import RepoAtCommit
from gateway.render.helm.ignore import HelmIgnore
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.path_reader import PathReader
from gateway.render.inputs.records import PackageReason
from gateway.render.source_types import resolve_repo_path
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values

MAX_SCANNED_BYTES = 32 * 2**20  # of one archive

_FILES = (
    *("Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"),
    *("values.yaml", "values.schema.json", ".helmignore"),
)
_FOLDERS = ("templates", "crds", "charts")
# `.Files`, `index . "Files"`, or the whole root context written out.
_USES_FILES = re.compile(rb"""\.Files\b|["`]Files\\?["`]|\bto\w*(?:Yaml|Json)\s+\$[\s|})]|\$\s*\|\s*to[A-Z]""")
_DEFINES = re.compile(rb'\b(?:define|block)\s+"([^"]+)"')
_INCLUDES = re.compile(rb'(?:\{\{-?|[(|=])\s*(?:include|template)\s+"([^"]+)"')


class TemplateUse(NamedTuple):
    uses_files: bool
    defines: frozenset[bytes] = frozenset()
    includes: frozenset[bytes] = frozenset()


class ChartInputs(NamedTuple):
    collected: Collector
    uses_files: bool


def mentions_files(text: bytes) -> bool:
    return _USES_FILES.search(text) is not None


def scan_templates(content: bytes, name: str, budget: Budget) -> TemplateUse:
    """Find how a file's templates, or those of an archive, reach other files and templates."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_SCANNED_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise InvalidSourceData(f"{name}: not a chart archive") from None
        budget.spend(len(content))
        if len(content) > MAX_SCANNED_BYTES or b".tgz\0" in content:
            return TemplateUse(uses_files=True)  # Part of it stays unseen.
    defines, includes = frozenset(_DEFINES.findall(content)), frozenset(_INCLUDES.findall(content))
    return TemplateUse(mentions_files(content), defines, includes)


def chart_inputs(reader: PathReader, tree: RepoAtCommit, folder: str, *, values_use_files: bool) -> Collector:
    """Collect a chart's inputs, once for all the apps of a batch. `tpl` can run a `.Files` that is in the values."""
    narrow = reader.memoize(("chart", tree, folder), lambda: _Chart(reader, tree).collect(folder, everything=False))
    if not (narrow.uses_files or values_use_files):
        return narrow.collected
    key = ("whole chart", tree, folder)
    return reader.memoize(key, lambda: _Chart(reader, tree).collect(folder, everything=True)).collected


class _Chart:
    def __init__(self, reader: PathReader, tree: RepoAtCommit) -> None:
        self._reader, self._tree = reader, tree
        self._collector = Collector(reader)
        self._seen: set[str] = set()
        self._blobs: dict[str, str] = {}
        self._has_unread_dependency = False

    def collect(self, folder: str, *, everything: bool) -> ChartInputs:
        self._add(folder, everything)
        return ChartInputs(self._collector, everything or self._uses_files())

    def _uses_files(self) -> bool:
        uses = self._reader.map_prefetching(self._scan, self._blobs)
        defined = {name for use in uses for name in use.defines}
        # A template of a library that is not in git is handed the caller's context, and may read its files.
        calls_unread = self._has_unread_dependency and any(use.includes - defined for use in uses)
        return calls_unread or any(use.uses_files for use in uses)

    def _scan(self, path: str) -> TemplateUse:
        try:
            return self._reader.parsed(self._tree, path, self._blobs[path], scan_templates)
        except InvalidSourceData:
            return TemplateUse(uses_files=True)  # What cannot be read may use anything.

    def _add(self, folder: str, everything: bool) -> None:
        tree, collector = self._tree, self._collector
        paths = [posixpath.join(folder, name) for name in (*_FILES, *_FOLDERS)]
        self._reader.prefetch(tree, *(posixpath.join(folder, name) for name in (".helmignore", "Chart.yaml")))
        root, *found = collector.follow_all(tree, [folder, *paths])
        if root is None or root.kind != "folder" or root.path in self._seen:
            return
        self._seen.add(root.path)
        blobs = {name: each.blob for name, each in zip(_FILES, found, strict=False) if each and each.blob}
        if "values.yaml" in blobs:
            self._blobs[posixpath.join(folder, "values.yaml")] = blobs["values.yaml"]
        ignore_path = posixpath.join(folder, ".helmignore")
        ignore_file = self._reader.file(tree, ignore_path) if ".helmignore" in blobs else None
        ignore = HelmIgnore.parse(ignore_file.content if ignore_file else b"", tree.describe(ignore_path))

        def add_part(name: str) -> dict[str, str]:
            return collector.add_tree(tree, posixpath.join(folder, name), ignore.kept_under(name))

        for part in self._reader.map_prefetching(add_part, ("",) if everything else _FOLDERS):
            self._blobs |= part
        local = [self._dependency_folder(root.path, each, blobs) for each in self._dependencies(folder, blobs)]
        self._reader.map_prefetching(
            lambda path: self._add(path, everything), [path for path in local if path is not None]
        )

    def _dependencies(self, folder: str, blobs: dict[str, str]) -> list[Values]:
        names = [name for name in ("Chart.yaml", "requirements.yaml") if name in blobs]
        files = self._reader.map_prefetching(
            lambda name: self._reader.values(self._tree, posixpath.join(folder, name)), names
        )
        listed = [file.values.get("dependencies") for file in files if file]
        return [each for items in listed if type(items) is list for each in items if type(each) is dict]

    def _dependency_folder(self, folder: str, dependency: Values, blobs: dict[str, str]) -> str | None:
        """Return the folder of a `file://` dependency. For any other, note what cannot be known about it."""
        repository, name = str(dependency.get("repository") or ""), str(dependency.get("name"))
        if repository.startswith("file:///"):
            self._collector.reasons.append(f"a dependency of {self._tree.describe(folder)} is outside the repository")
            return None
        if repository.startswith("file://"):
            return resolve_repo_path(folder, repository.removeprefix("file://"))
        vendored = re.compile(re.escape(posixpath.join(folder, "charts", name)) + r"(/Chart\.yaml|-v?\d[^/]*\.tgz)")
        if not repository or any(map(vendored.fullmatch, self._blobs)):
            return None
        self._has_unread_dependency = True
        is_locked = "Chart.lock" in blobs or "requirements.lock" in blobs
        if not is_locked and not exact_version(str(dependency.get("version"))):
            # The dependency is not named: Chart.yaml's content needs `repositories, get`, and this reason does not.
            self._collector.reasons.append(
                PackageReason(
                    f"a dependency of {self._tree.describe(folder)} has a version range and no Chart.lock, "
                    "so it can change in its repository without a commit"
                )
            )
        return None

"""Finds the files of a chart in git that can alter what Helm renders.

Helm loads the whole folder, but a template sees the files outside a few fixed names only through `.Files`.
"""

import posixpath
import re
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.semver import is_exact_version
from gateway.render.batch_files import BatchFileReader, RepoAtCommit
from gateway.render.helm.charts import built_dependencies
from gateway.render.helm.ignore import HelmIgnore
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.records import PackageReason
from gateway.runtime.budget import Budget
from gateway.sources.charts.archives import regular_files

CHART_FILES = (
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
    may_match = b"Files" in text or b"$" in text  # far quicker than the pattern
    return may_match and _USES_FILES.search(text) is not None


def scan_templates(content: bytes, name: str, budget: Budget) -> TemplateUse:
    """Find how a file's templates, or those of an archive, reach other files and templates."""
    if content.startswith(b"\x1f\x8b"):
        files = dict(regular_files(content, name))
        content = b"\n".join(files.values())
        budget.spend(len(content))
        if any(path.endswith(".tgz") for path in files):
            return TemplateUse(uses_files=True)  # Part of it stays unseen.
    defines, includes = frozenset(_DEFINES.findall(content)), frozenset(_INCLUDES.findall(content))
    return TemplateUse(mentions_files(content), defines, includes)


def chart_inputs(reader: BatchFileReader, tree: RepoAtCommit, folder: str, *, values_use_files: bool) -> ChartInputs:
    """Collect a chart's inputs, once for all the apps of a batch. `tpl` can run a `.Files` that is in the values."""
    narrow = reader.memoize(("chart", tree, folder), lambda: _Chart(reader, tree).collect(folder, everything=False))
    if not (narrow.uses_files or values_use_files):
        return narrow
    key = ("whole chart", tree, folder)
    return reader.memoize(key, lambda: _Chart(reader, tree).collect(folder, everything=True))


class _Chart:
    def __init__(self, reader: BatchFileReader, tree: RepoAtCommit) -> None:
        self._reader, self._tree = reader, tree
        self._collector = Collector(reader)
        self._blobs: dict[str, str] = {}
        self._has_unread_dependency = False

    def collect(self, folder: str, *, everything: bool) -> ChartInputs:
        real_folder = self._add(folder, everything)
        if real_folder is not None:
            self._add_dependencies(real_folder, everything)
        return ChartInputs(self._collector, everything or self._uses_files())

    def _add_dependencies(self, folder: str, everything: bool) -> None:
        """Count the `file://` dependencies, and note what cannot be known about the others.

        No dependency is named: Chart.yaml's content needs `repositories, get`, and these reasons do not.
        """
        reasons, chart = self._collector.reasons, self._tree.describe(folder or ".")
        dependencies, is_loaded = built_dependencies(self._reader, self._tree, folder)
        self._reader.map_prefetching(lambda path: self._add(path, everything), dependencies.folders)
        self._has_unread_dependency = bool(dependencies.versions)
        if not is_loaded:
            reasons.append(f"the chart {chart} does not load, so it may have other dependencies")
        if dependencies.has_absolute_path:
            reasons.append(f"a dependency of {chart} is outside the repository")
        elif any(version is not None and not is_exact_version(version) for version in dependencies.versions):
            floats = "has a version range and no Chart.lock, so it can change in its repository without a commit"
            reasons.append(PackageReason(f"a dependency of {chart} {floats}"))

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

    def _add(self, folder: str, everything: bool) -> str | None:
        """Count the files of one chart. Return its folder after symlinks, or None if there is no chart."""
        tree, collector = self._tree, self._collector
        paths = [posixpath.join(folder, name) for name in (*CHART_FILES, *_FOLDERS)]
        self._reader.prefetch(tree, *(posixpath.join(folder, name) for name in (".helmignore", "Chart.yaml")))
        root, *found = collector.follow_all(tree, [folder, *paths])
        if root is None or root.kind != "folder":
            return None
        blobs = {name: each.blob for name, each in zip(CHART_FILES, found, strict=False) if each and each.blob}
        if "values.yaml" in blobs:
            self._blobs[posixpath.join(folder, "values.yaml")] = blobs["values.yaml"]
        ignore_path = posixpath.join(folder, ".helmignore")
        ignore_file = self._reader.file(tree, ignore_path) if ".helmignore" in blobs else None
        ignore = HelmIgnore.parse(ignore_file.content if ignore_file else b"", tree.describe(ignore_path))

        def add_part(name: str) -> dict[str, str]:
            return collector.add_tree(tree, posixpath.join(folder, name), ignore.kept_under(name))

        for part in self._reader.map_prefetching(add_part, ("",) if everything else _FOLDERS):
            self._blobs |= part
        return root.path if "Chart.yaml" in blobs else None

"""Reads the files of a chart, from a folder or from a .tgz archive."""

import hashlib
import posixpath
from dataclasses import dataclass, replace
from functools import partial

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import HEAVY_BYTES, BatchFileReader, FileTree
from gateway.render.helm.documents import parse_value_text, read_value_file
from gateway.render.helm.ignore import HelmIgnore
from gateway.render.helm.versions import HelmVersion
from gateway.sources.charts.archives import regular_files
from gateway.sources.git import FolderListing
from gateway.values.parsing import Parsed

_ALWAYS_READ = ("Chart.yaml", "values.yaml", "requirements.yaml")
_NOTHING_IGNORED = HelmIgnore()


@dataclass(frozen=True, eq=False, repr=False)
class ChartFiles:
    """The files of one chart, by name relative to it."""

    reader: BatchFileReader
    tree: FileTree
    folder: str  # from the repository's root; it may run through an archive
    unpacked: dict[str, bytes] | None = None  # by path from the repository's root
    ignore_root: str = ""
    ignore: HelmIgnore = _NOTHING_IGNORED

    @classmethod
    def in_folder(cls, reader: BatchFileReader, tree: FileTree, folder: str) -> "ChartFiles":
        """Open a chart in a folder, with its .helmignore. Those rules cover the subcharts, whose own are not read."""
        path = posixpath.join(folder, ".helmignore")
        reader.prefetch(tree, *(posixpath.join(folder, name) for name in _ALWAYS_READ))
        file = reader.file(tree, path)
        reader.charge_cpu(len(file.content) * 20 if file else 0)
        ignore = HelmIgnore.parse(file.content if file else b"", tree.describe(path))
        return cls(reader, tree, folder, None, folder, ignore)

    def path(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    def describe(self, name: str) -> str:
        return self.tree.describe(self.path(name))

    def values(self, name: str, version: HelmVersion = 3) -> Parsed | None:
        """Parse one of the chart's YAML files, or return None if it has no such file.

        Only values.yaml needs `version`. Every version of Helm reads the other files as Helm 3 does.
        """
        path = self.path(name)
        if self.unpacked is None:
            return None if self._ignored(name) else read_value_file(self.reader, self.tree, path, version)
        data = self.unpacked.get(path)
        if data is None:
            return None
        content_id = f"{hashlib.sha256(data).hexdigest()} for Helm {version}"
        parse = partial(parse_value_text, self.reader, data, version=version)
        return self.reader.parse_once(content_id, self.tree, path, parse)

    def subcharts(self) -> list["ChartFiles"] | None:
        """List the charts that Helm finds under charts/. Return None if that folder cannot be listed."""
        if self.unpacked is None:
            self.reader.prefetch(self.tree, *map(self.path, _ALWAYS_READ))
            listing = self.reader.paths_under(self.tree, self.path("charts"))
            if listing is None and (listing := self._behind_symlink()) is None:
                return None
            self.reader.charge_cpu(len(listing) * (1 + 10 * len(self.ignore.rules)))
            paths = [path for path in (*listing, *listing.submodules) if not self._ignored(f"charts/{path}")]
        else:
            prefix = self.path("charts/")
            paths = [path.removeprefix(prefix) for path in self.unpacked if path.startswith(prefix)]
        names = {path.partition("/")[0] for path in paths if not path.startswith(("_", ".")) and path[-5:] != ".prov"}
        return self.reader.map_prefetching(self._subchart, sorted(names))

    def _behind_symlink(self) -> FolderListing | None:
        """List charts/ for a chart that is reached through a symlink, which git cannot list directly.

        The real folder is one of those that hold the same Chart.yaml. Return None unless their listings agree.
        """
        own, everything = self.reader.file(self.tree, self.path("Chart.yaml")), self.reader.paths_under(self.tree, "")
        if not own or not everything:
            return None
        self.reader.charge_cpu(len(everything))
        twins = (posixpath.dirname(path) for path, blob in everything.items() if blob == own.blob)
        listings = self.reader.map_prefetching(
            lambda twin: self.reader.paths_under(self.tree, posixpath.join(twin, "charts")), twins
        )
        if not listings or listings[0] is None:
            return None
        first = listings[0]
        are_alike = all(each is not None and each == first and each.submodules == first.submodules for each in listings)
        return first if are_alike else None

    def _subchart(self, name: str) -> "ChartFiles":
        path = self.path(f"charts/{name}")
        if not name.endswith(".tgz"):
            return replace(self, folder=path)
        if self.unpacked is None:
            file = self.reader.file(self.tree, path)
            packed = file.content if file else b""
        else:
            packed = self.unpacked.get(path, b"")
        unpacked = self.reader.memoize(("archive", self.tree, path), lambda: self._unpack_once(packed, path))
        return ChartFiles(self.reader, self.tree, path, unpacked)

    def _unpack_once(self, packed: bytes, path: str) -> dict[str, bytes]:
        """Share an archive's files among all commits. An error is not shared, because it names the commit."""
        try:
            return self.reader.memoize(("archive", packed, path), lambda: self._unpack(packed, path))
        except InvalidSourceData:
            return self._unpack(packed, path)

    def _unpack(self, packed: bytes, path: str) -> dict[str, bytes]:
        self.reader.charge_cpu(HEAVY_BYTES + 1)
        files = list(regular_files(packed, self.tree.describe(path)))
        self.reader.budget.spend(sum(len(content) for _, content in files))
        return {f"{path}/{name.partition('/')[2]}": content for name, content in files}

    def _ignored(self, name: str) -> bool:
        return self.ignore.ignores(self.path(name).removeprefix(self.ignore_root).strip("/"))

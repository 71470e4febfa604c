"""Reads the files of a chart, from a folder or from a .tgz archive."""

import posixpath
from dataclasses import dataclass, replace
from operator import attrgetter

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import HEAVY_BYTES, BatchFileReader, FileTree
from gateway.render.helm.documents import read_value_file
from gateway.render.helm.ignore import HelmIgnore
from gateway.render.helm.versions import HelmVersion
from gateway.render.packaged_tree import PackagedTree
from gateway.runtime.budget import Budget
from gateway.sources.charts.archives import ChartArchive, unpack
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
        return cls(reader, tree, folder, folder, ignore)

    def path(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    def describe(self, name: str) -> str:
        return self.tree.describe(self.path(name))

    def values(self, name: str, version: HelmVersion = 3) -> Parsed | None:
        """Parse one of the chart's YAML files, or return None if it has no such file.

        Only values.yaml needs `version`. Every version of Helm reads the other files as Helm 3 does.
        """
        return None if self.ignores(name) else read_value_file(self.reader, self.tree, self.path(name), version)

    def subcharts(self) -> list["ChartFiles"] | None:
        """List the charts that Helm finds under charts/. Return None if that folder cannot be listed."""
        self.reader.prefetch(self.tree, *map(self.path, _ALWAYS_READ))
        listing = self.reader.paths_under(self.tree, self.path("charts"))
        if listing is None and (listing := self._behind_symlink()) is None:
            return None
        self.reader.charge_cpu(len(listing) * (1 + 10 * len(self.ignore.rules)))
        paths = [path for path in (*listing, *listing.submodules) if not self.ignores(f"charts/{path}")]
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
        file = self.reader.file(self.tree, path)
        if file is None:
            raise InvalidSourceData(f"{self.tree.describe(path)}: not a chart archive")

        def unpack_chart(packed: bytes, name: str, budget: Budget) -> ChartArchive:
            self.reader.charge_cpu(HEAVY_BYTES + 1)
            archive = unpack(packed, name, is_chart=True)
            budget.spend(sum(stored.size for stored in archive.files.values()))
            return archive

        archive = self.reader.parsed(self.tree, path, file.blob, unpack_chart, attrgetter("size"))
        return ChartFiles(self.reader, PackagedTree(archive, self.tree.version, self.tree.repo_url, f"{path}/"), path)

    def ignores(self, name: str) -> bool:
        return self.ignore.ignores(self.path(name).removeprefix(self.ignore_root).strip("/"))

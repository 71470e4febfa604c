"""Presents the archive of a packaged chart as a tree of files, so that it is read by the same code as git."""

from typing import NamedTuple

from gateway.sources.charts import ChartArchive
from gateway.sources.git import File, FolderListing


class PackagedTree(NamedTuple):
    archive: ChartArchive
    version: str
    repo_url: str
    prefix: str = ""  # put before each path; for a dependency, where Helm would store it, with a final slash

    def describe(self, path: str) -> str:
        return f"{path} in {self.repo_url} at {self.version}"

    def file(self, path: str) -> File | None:
        return self.archive.file(path.removeprefix(self.prefix), self.describe(path))

    def paths_under(self, folder: str) -> FolderListing:
        start = f"{folder}/".removeprefix(self.prefix).lstrip("/")
        listing = FolderListing()
        for path, stored in self.archive.files.items():
            if path.startswith(start):
                listing[path.removeprefix(start)] = stored.digest
        return listing

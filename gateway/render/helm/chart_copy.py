"""Lays out the chart that Helm is given: one archive, which already holds every subchart.

Symlinks are followed, `.helmignore` is applied and dependencies are put in place here, so Helm reads no other file and
has nothing to fetch.
"""

import posixpath

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import FileLocation, FolderListing, RepoAtCommit
from gateway.render.helm.archives import CHART_FOLDER
from gateway.render.helm.chart_files import ChartFiles
from gateway.render.helm.chart_inputs import CHART_FILES
from gateway.render.helm.charts import ChartFolder
from gateway.render.inputs.collector import MAX_LINKED_FOLDER_DEPTH
from gateway.render.manifests.plans import BYTES_PER_FILE, CopiedFile

_SEEN_WITHOUT_FILES = (*CHART_FILES, "templates", "crds")  # all that a chart which never uses `.Files` can see
Copied = dict[str, CopiedFile]


class SubmoduleInChart(Exception):
    """A part of the chart is in a submodule, which is not read."""


def lay_out(chart: ChartFolder, *, uses_files: bool, folder: str = CHART_FOLDER) -> Copied:
    """List the files of a chart and its subcharts, by their names in the archive and in the order that Helm reads."""
    reader = chart.files.reader
    own = _own_files(chart.files, uses_files)
    copied = {f"{folder}/{name}": own[name] for name in sorted(own, key=lambda name: name.split("/"))}

    def lay_out_subchart(position: int) -> Copied:
        # A subchart is known by the name in its Chart.yaml, so its folder's name decides only the order.
        return lay_out(chart.subcharts[position], uses_files=uses_files, folder=f"{folder}/charts/{position:03}")

    for subchart in reader.map_prefetching(lay_out_subchart, range(len(chart.subcharts))):
        copied |= subchart
    return copied


def _own_files(files: ChartFiles, uses_files: bool) -> Copied:
    reader, tree = files.reader, files.tree
    if not isinstance(tree, RepoAtCommit):
        listing = reader.paths_under(tree, files.folder) or FolderListing()
        reader.charge_cpu(10 * len(listing))
        reader.budget.spend(BYTES_PER_FILE * len(listing))
        kept = (name for name in listing if _is_kept(files, name))
        return {name: CopiedFile(FileLocation(tree, files.path(name)), listing[name]) for name in kept}
    names = ("",) if uses_files else _SEEN_WITHOUT_FILES
    parts = reader.map_prefetching(lambda name: _files_in_git(files, tree, name, 0), names)
    return {name: file for part in parts for name, file in part.items()}


def _files_in_git(files: ChartFiles, tree: RepoAtCommit, name: str, depth: int) -> Copied:
    """List the file or folder that has this name in the chart, following its symlinks as Helm does."""
    reader = files.reader
    if depth > MAX_LINKED_FOLDER_DEPTH:
        raise InvalidSourceData(f"the symlinks at {files.describe(name)} form a loop, or nest too deeply")
    found = reader.resolve(tree, files.path(name))
    if found.kind == "file":
        return {name: CopiedFile(FileLocation(tree, found.path), found.blob)} if _is_kept(files, name) else {}
    listing = reader.paths_under(tree, found.path) if found.kind == "folder" else None
    if listing is None:
        return {}
    reader.charge_cpu(len(listing) * (5 + 10 * len(files.ignore.rules)))
    reader.budget.spend(BYTES_PER_FILE * len(listing))
    for path in listing.submodules:
        if _is_kept(files, posixpath.join(name, path)):
            raise SubmoduleInChart(f"{files.describe(posixpath.join(name, path))} is a submodule, which is not fetched")
    copied, links = {}, []
    for path, blob in listing.items():
        inner_name = posixpath.join(name, path)
        if not _is_kept(files, inner_name):
            continue
        if path in listing.symlinks:
            links.append(inner_name)
        else:
            copied[inner_name] = CopiedFile(FileLocation(tree, posixpath.join(found.path, path)), blob)
    for linked in reader.map_prefetching(lambda link: _files_in_git(files, tree, link, depth + 1), links):
        copied |= linked
    return copied


def _is_kept(files: ChartFiles, name: str) -> bool:
    is_subchart = name.partition("/")[0] == "charts"
    # Helm adds this rule to the .helmignore of the folder that it loads.
    is_hidden_template = name.startswith("templates/.") and files.folder == files.ignore_root
    return not (is_subchart or is_hidden_template or files.ignores(name))

"""A plain directory as a tool: a source reads the files that it selects, and their objects are its manifests."""

from dataclasses import dataclass

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import Location
from gateway.render.directory.files import parse_manifest_file, read_directory
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.guessing import add_guessed_inputs
from gateway.render.manifests.objects import manifests_of
from gateway.render.manifests.plans import Build, CopiedFile, SourcePlan
from gateway.render.manifests.records import Manifests
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder, resolve_repo_path
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    libraries = read_directory(collector, source).jsonnet_libraries
    if libraries is not None:
        add_guessed_inputs(collector, request, source)
        paths = [resolve_repo_path("", library) for library in libraries]
        collector.reader.map_prefetching(lambda path: collector.add_tree(source.tree, path), paths)


def plan(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    directory = read_directory(collector, source)
    if not directory.exists:
        raise InvalidSourceData(f"there is no folder {source.describe()}")
    files = {file.name: CopiedFile(Location(source.tree, file.path), file.blob) for file in directory.files}
    build = Build.of(request, source.tree.remote, _DirectoryJob(), files)
    return SourcePlan(source.describe(), build, tuple(collector.reasons))


@dataclass(frozen=True)
class _DirectoryJob:
    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        documents = []
        for name, content in contents.items():
            documents += parse_manifest_file(content, name, budget)
        return manifests_of(documents, masker, budget)

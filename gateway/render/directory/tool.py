"""A directory as a tool: a source reads the files that it selects, and their objects are its manifests."""

import posixpath
from dataclasses import dataclass, replace

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import Location
from gateway.render.directory.files import Directory, parse_manifest_file, read_directory
from gateway.render.inputs.collector import Collector
from gateway.render.jsonnet.evaluation import Evaluation, plan_evaluation
from gateway.render.jsonnet.program import INSTALL_ADVICE
from gateway.render.jsonnet.settings import JsonnetSettings
from gateway.render.manifests.objects import manifests_of
from gateway.render.manifests.plans import Build, CopiedFile, SourcePlan
from gateway.render.manifests.records import Manifests
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker


@dataclass(frozen=True)
class _DirectoryJob:
    names: tuple[str, ...]  # of the selected files, in Argo CD's order
    jsonnet: Evaluation | None  # of those that are Jsonnet

    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        entries = set(self.jsonnet.entries if self.jsonnet else ())
        parsed = {name: parse_manifest_file(contents[name], name, budget) for name in self.names if name not in entries}
        written = [document for documents in parsed.values() for document in documents]
        if self.jsonnet is None:
            return manifests_of(written, masker, budget)
        if renderers.jsonnet is None:
            reason = f"the gateway cannot evaluate Jsonnet: {INSTALL_ADVICE}"
            return replace(manifests_of(written, masker, budget), reasons=(reason,))
        result = self.jsonnet.run(renderers.jsonnet, contents, masker, budget)
        by_name = parsed | result.objects
        documents = [document for name in self.names for document in by_name.get(name, ())]
        return manifests_of(documents, masker, budget, [*written, *result.given], result.plain)


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    directory = read_directory(collector, source)
    if any(file.is_jsonnet for file in directory.files):
        _job_for(collector, request, source, directory)


def plan(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    directory = read_directory(collector, source)
    if not directory.exists:
        raise InvalidSourceData(f"there is no folder {source.describe()}")
    job, files = _job_for(collector, request, source, directory)
    build = Build.of(request, source.tree.remote, job, files)
    reasons = tuple(dict.fromkeys(collector.reasons))
    return SourcePlan(source.describe(), build, reasons, is_partial=bool(reasons))


def _job_for(
    collector: Collector, request: RenderRequest, source: SourceFolder, directory: Directory
) -> tuple[_DirectoryJob, dict[str, CopiedFile]]:
    """Return the job and its files, and count what Jsonnet imports as inputs."""
    files: dict[str, CopiedFile] = {}
    entries: dict[str, CopiedFile] = {}
    for file in directory.files:
        name = posixpath.join("/", source.path, file.name) if file.is_jsonnet else file.name
        files[name] = CopiedFile(Location(source.tree, file.path), file.blob)
        if file.is_jsonnet:
            entries[name] = files[name]
    if not entries:
        return _DirectoryJob(tuple(files), None), files
    evaluation, imported = plan_evaluation(collector, request, source, directory.jsonnet or JsonnetSettings(), entries)
    return _DirectoryJob(tuple(files), evaluation), files | imported

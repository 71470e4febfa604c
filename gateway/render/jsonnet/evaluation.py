"""Plans and carries out the evaluation of one source's Jsonnet files."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.directory.files import SKIP_MARKER, is_object, is_symlink
from gateway.render.inputs.collector import Collector
from gateway.render.jsonnet.imports import ImportGraph
from gateway.render.jsonnet.program import Jsonnet
from gateway.render.jsonnet.settings import JsonnetSettings, Variable, expanded
from gateway.render.jsonnet.syntax import texts_in
from gateway.render.manifests.objects import secrets_in
from gateway.render.manifests.plans import CopiedFile
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder, resolve_repo_path
from gateway.render.variables import expand_variables
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker
from gateway.values.parsing import Values

_DATA_EXTENSIONS = (".json", ".yaml", ".yml")
_MAX_MESSAGE_CHARACTERS = 500
_FRAME = re.compile(r"^\t(/[^\t]+)\t", re.MULTILINE)
# From here on, a message quotes a token of the code, an object, an array or compared values. Any may be a Secret's.
_QUOTED_CONTENT = re.compile(r"""(?:\([A-Z_]+, "|[{\[](?!"(?:\s|$))|(?<=Assertion failed\. )).*""")


class Result(NamedTuple):
    objects: dict[str, list[Values]]  # by the name of each entry that is not skipped
    given: list[Any]  # the values that the code may have copied
    plain: list[str]  # the other texts that the objects' words come from


@dataclass(frozen=True)
class Evaluation:
    """All that decides the result, besides the files' content. Names are as in `ImportGraph`."""

    entries: tuple[str, ...]
    names: tuple[str, ...]
    code: tuple[str, ...]
    imports: dict[str, dict[str, str]]
    tlas: tuple[Variable, ...]
    ext_vars: tuple[Variable, ...]

    def run(self, program: Jsonnet, contents: dict[str, bytes], masker: Masker, budget: Budget) -> Result:
        files = {name: contents[name] for name in self.names}
        entries = [name for name in self.entries if SKIP_MARKER.encode() not in files[name]]
        evaluated = program.evaluate(entries, files, self.imports, self.tlas, self.ext_vars, budget)
        given, plain = self._written_values({name: files[name] for name in evaluated.read}, budget)
        outputs = zip(entries, evaluated.outputs, strict=False)
        objects = {entry: _objects_in(output, entry, budget) for entry, output in outputs}
        if evaluated.error is not None:
            secrets = secrets_in(given, masker, budget, plain)
            message = masker.mask(secrets.mask(_summary(evaluated.error)))[:_MAX_MESSAGE_CHARACTERS]
            raise InvalidSourceData(f"jsonnet failed on {entries[len(objects)][1:]}: {message}")
        return Result(objects, given, plain)

    def _written_values(self, files: dict[str, bytes], budget: Budget) -> tuple[list[Any], list[str]]:
        """Return the values that have a name, which may mark them as secret, and the rest of the code's texts."""
        given: list[Any] = [{"name": each.name, "value": each.value} for each in (*self.tlas, *self.ext_vars)]
        plain: list[str] = []
        code = set(self.code)
        for name, content in files.items():
            if documents := _documents_in(name, content, budget):
                given += documents
            elif name in code:
                texts = texts_in(content, budget)
                given += texts.named
                plain += texts.others
            else:
                given.append({posixpath.basename(name): content.decode(errors="replace")})
        return given, plain


def plan_evaluation(
    collector: Collector,
    request: RenderRequest,
    source: SourceFolder,
    settings: JsonnetSettings,
    entries: dict[str, CopiedFile],
) -> tuple[Evaluation, dict[str, CopiedFile]]:
    """Count all that the entries can import as inputs. Return the evaluation, and the files that it needs."""
    expand = partial(expand_variables, request, source.pinned.source, source.pinned.revision)
    tlas, ext_vars = expanded(settings.tlas, expand), expanded(settings.ext_vars, expand)
    libraries = collector.reader.map_prefetching(partial(_library_folder, collector, source), settings.libs or ())
    graph = ImportGraph(collector, source.tree, [*reversed(libraries), source.path])
    graph.follow(entries, [each.value for each in (*tlas, *ext_vars) if each.code])
    evaluation = Evaluation(tuple(entries), tuple(graph.files), tuple(sorted(graph.code)), graph.found, tlas, ext_vars)
    return evaluation, graph.files


def _library_folder(collector: Collector, source: SourceFolder, written: str) -> str:
    """Return the folder of one of `libs`. Argo CD resolves its last name if that is a symlink."""
    path = resolve_repo_path("", written)
    target = collector.follow(source.tree, path)
    return target.path if target and is_symlink(collector, source.tree, path) else path


def _documents_in(name: str, content: bytes, budget: Budget) -> list[Any]:
    if name.endswith(_DATA_EXTENSIONS):
        with suppress(InvalidSourceData):
            return [document.value for document in read_documents(content, name, budget)]
    return []


def _objects_in(output: str, entry: str, budget: Budget) -> list[Values]:
    """Read one object, or an array of them. As in Argo CD, a null stands for no object."""
    subject = f"the result of {entry[1:]}"
    values = [document.value for document in read_documents(output, subject, budget)]
    items = values[0] if values and type(values[0]) is list else values
    objects = [item for item in items if item is not None]
    if not all(map(is_object, objects)):
        raise InvalidSourceData(f"{subject} is neither a Kubernetes object, which has a kind, nor an array of them")
    return objects


def _summary(error: str) -> str:
    """Keep the first line of an error and its place. The other lines quote the code."""
    cause = _QUOTED_CONTENT.sub("…", error.partition("\n")[0].removeprefix("RUNTIME ERROR: "), count=1)
    frame = _FRAME.search(error)
    return f"{cause} (at {frame[1][1:]})" if frame else cause

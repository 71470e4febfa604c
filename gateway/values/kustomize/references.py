"""Finds the places where a kustomization, or the configuration of a built-in plugin, names another file or folder."""

import posixpath
import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents, read_first_document
from gateway.values.parsing import Values

PLUGIN_FIELDS = ("generators", "transformers", "validators")
_YAML_START = re.compile(r"""\s*[{\[]|[^\n]*\n\s*\S|[\w"']+:\s""")
_LEADS_AWAY = re.compile(r"(?i)/|\.\./|https?:")
_BUILT_IN_CHART = "HelmChartInflationGenerator"


class Use(Enum):
    RESOURCE = "resource"  # a file of objects, or a folder with a kustomization
    COMPONENT = "component"
    PLUGIN = "plugin"  # like a resource, but its objects configure plugins
    DATA = "data"  # a file that names no other
    CHART = "chart"  # a value file or a chart's folder, which only Helm would read


class Reference(NamedTuple):
    use: Use
    written: str


class Plugins(NamedTuple):
    """What the configurations of some plugins need."""

    references: list[Reference]
    unsupported: list[str]  # the kinds that are not run


def parse_kustomization(content: bytes, name: str) -> Values:
    """Read a kustomization. Go matches field names in any letter case, so the top ones are put in lower case."""
    line, document = read_first_document(content, name)
    if type(document) is not dict:
        raise InvalidSourceData(f"{name}, line {line}: not a kustomization, since it is empty or is not a map")
    return {key.casefold(): document[key] for key in sorted(document)}


def parse_configurations(content: bytes | str, name: str) -> list[Any]:
    return [document.value for document in read_documents(content, name)]


def is_inline(entry: str) -> bool:
    """Tell an entry that holds YAML from one that names a file."""
    return _YAML_START.match(entry) is not None


def _patch_files(entries: list[str]) -> list[str]:
    """Leave out the inline patches.

    Kustomize falls back to reading one as a path, so one that would then lead up, out or to a URL counts as a path.
    Inline plugins need no such care, since the copy has them without slashes.
    """
    return [
        entry
        for entry in entries
        if not is_inline(entry) or _LEADS_AWAY.match(entry) or _LEADS_AWAY.match(posixpath.normpath(entry))
    ]


def field(holder: Any, *names: str) -> list[Any]:
    """List the values at a path of lower-case field names, in any letter case and through any lists."""
    if type(holder) is list:
        return [value for item in holder for value in field(item, *names)]
    if not names:
        return [] if holder is None else [holder]
    if type(holder) is not dict:
        return []
    return field([value for key, value in holder.items() if key.casefold() == names[0]], *names[1:])


def texts(holder: Any, *names: str) -> list[str]:
    return [value for value in field(holder, *names) if type(value) is str and value]


def kustomization_references(kustomization: Values) -> Iterator[Reference]:
    """Yield all references but those within inline plugin configurations."""
    keys = {key.casefold() for key in kustomization}

    def present(*names: str) -> list[str]:
        return [name for name in names if name in keys]

    for name in present("resources", "bases"):
        yield from _each(Use.RESOURCE, texts(kustomization, name))
    yield from _each(Use.COMPONENT, texts(kustomization, "components"))
    for name in present(*PLUGIN_FIELDS):
        yield from _each(Use.PLUGIN, [entry for entry in texts(kustomization, name) if not is_inline(entry)])
    for name in present("crds", "configurations"):
        yield from _each(Use.DATA, texts(kustomization, name))
    for name in present("patches", "patchesjson6902", "replacements", "openapi"):
        yield from _each(Use.DATA, texts(kustomization, name, "path"))
    yield from _each(Use.DATA, _patch_files(texts(kustomization, "patchesstrategicmerge")))
    for name in present("configmapgenerator", "secretgenerator"):
        yield from _generator_references(field(kustomization, name))
    for name in present("helmcharts", "helmchartinflationgenerator"):
        homes = texts(kustomization, "helmglobals", "charthome")
        for chart in field(kustomization, name):
            yield from _chart_references(chart, homes)


def plugin_needs(configurations: list[Any]) -> Plugins:
    needs = Plugins([], [])
    for configuration in _with_list_items(configurations):
        kind = str(configuration.get("kind"))
        annotations = field(configuration, "metadata", "annotations")
        is_function = any("function" in key for each in annotations if type(each) is dict for key in each)
        if kind == _BUILT_IN_CHART:
            needs.references.extend(_chart_references(configuration, []))
        if configuration.get("apiVersion") != "builtin" or kind == _BUILT_IN_CHART or is_function:
            needs.unsupported.append(kind[:100])
            continue
        paths = [*texts(configuration, "path"), *texts(configuration, "replacements", "path")]
        paths += texts(configuration, "targetfilepath")
        paths += _patch_files(texts(configuration, "paths"))
        needs.references.extend((*_each(Use.DATA, paths), *_generator_references(configuration)))
    return needs


def _with_list_items(documents: list[Any]) -> Iterator[Values]:
    for document in field(documents):
        if type(document) is dict and str(document.get("kind")).endswith("List") and "items" in document:
            yield from _with_list_items([document["items"]])
        elif type(document) is dict:
            yield document


def _generator_references(generators: Any) -> list[Reference]:
    files = [entry.partition("=")[2] or entry for entry in texts(generators, "files")]  # `key=path` or `path`
    return _each(Use.DATA, [*files, *texts(generators, "envs"), *texts(generators, "env")])


def _chart_references(chart: Any, homes: list[str]) -> list[Reference]:
    paths = [*texts(chart, "valuesfile"), *texts(chart, "additionalvaluesfiles"), *texts(chart, "values")]
    home = next(iter(texts(chart, "charthome") or homes), "charts")
    for name in (*texts(chart, "name"), *texts(chart, "chartname")):
        paths += [f"{home}/{name}", *(f"{home}/{name}-{version}" for version in texts(chart, "version"))]
    return _each(Use.CHART, paths)


def _each(use: Use, paths: list[str]) -> list[Reference]:
    return [Reference(use, path) for path in paths]

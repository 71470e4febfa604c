"""Finds and replaces the places where a kustomization, or a built-in plugin's configuration, names a file or folder.

One table of those places serves both, so the scratch copy has no reference that the graph did not follow.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents, read_first_document
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values

PLUGIN_FIELDS = ("generators", "transformers", "validators")
_PLAIN_PATH = re.compile(r"[\w./][\w./-]*")
_BUILT_IN_CHART = "HelmChartInflationGenerator"


class Use(Enum):
    RESOURCE = "resource"  # a file of objects, or a folder with a kustomization
    COMPONENT = "component"
    PLUGIN = "plugin"  # like a resource, but its objects configure plugins
    DATA = "data"  # a file that names no other
    CHART = "chart"  # a value file or a chart's folder, which only Helm would read
    INLINE_PLUGIN = "inline plugin"  # YAML in place of a PLUGIN's path
    INLINE_PATCH = "inline patch"  # YAML in place of a patch's path


class Reference(NamedTuple):
    use: Use
    written: str
    key: str | None = None  # of a generator's entry `key=path`, whose path may be a secret value written by mistake


class Plugins(NamedTuple):
    """What the configurations of some plugins need."""

    references: list[Reference]
    unsupported: list[str]  # the kinds that are not run


def parse_kustomization(content: bytes, name: str, budget: Budget) -> Values:
    """Read a kustomization. Go matches field names in any letter case, so the top ones are put in lower case."""
    line, document = read_first_document(content, name, budget)
    if type(document) is not dict:
        raise InvalidSourceData(f"{name}, line {line}: not a kustomization, since it is empty or is not a map")
    return {key.casefold(): document[key] for key in sorted(document)}


def parse_configurations(content: bytes | str, name: str, budget: Budget) -> list[Values]:
    """Read the configurations of plugins, with each list replaced by its items."""
    configurations = list(_with_list_items([document.value for document in read_documents(content, name, budget)]))
    if any(type(configuration) is not dict for configuration in configurations):
        raise InvalidSourceData(f"{name}: a plugin's configuration must be a map")
    if _has_merge_key(configurations):
        # Kustomize writes a configuration out and reads it again, so it would merge fields that were not seen here.
        raise InvalidSourceData(f'{name}: a plugin has the quoted key "<<"')
    return configurations


def _with_list_items(documents: list[Any]) -> Iterator[Any]:
    for document in field(documents):
        if type(document) is dict and str(document.get("kind")).endswith("List") and "items" in document:
            yield from _with_list_items([document["items"]])
        elif document != {}:
            yield document


def _has_merge_key(value: Any) -> bool:
    if type(value) is dict:
        return "<<" in value or any(map(_has_merge_key, value.values()))
    return type(value) is list and any(map(_has_merge_key, value))


def is_inline(entry: str) -> bool:
    """Tell an entry that holds YAML from one that names a file. Like kustomize, try to read it as objects first."""
    if _PLAIN_PATH.fullmatch(entry):
        return False
    if "\n" in entry or "*" in entry or entry.lstrip().startswith(("{", "[")):
        return True  # No path looks like this, and aliases are expanded only within a budget.
    try:
        documents = read_documents(entry, "an entry")
    except InvalidSourceData:
        return False
    return all(type(value) is list or (type(value) is dict and "kind" in value) for _, value in documents)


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


def _with_texts(holder: Any, names: tuple[str, ...], change: Callable[[str], str | None]) -> Any:
    """Return a copy in which each of `texts(holder, *names)` is changed. A list drops one that is changed to None."""
    if type(holder) is list:
        changed = ((item, _with_texts(item, names, change)) for item in holder)
        return [new for old, new in changed if new is not None or old is None]
    if not names:
        return change(holder) if type(holder) is str and holder else holder
    if type(holder) is not dict:
        return holder
    return {
        key: _with_texts(value, names[1:], change) if key.casefold() == names[0] else value
        for key, value in holder.items()
    }


def _plugin(entry: str) -> Reference:
    return Reference(Use.INLINE_PLUGIN if is_inline(entry) else Use.PLUGIN, entry)


def _patch(entry: str) -> Reference:
    return Reference(Use.INLINE_PATCH if is_inline(entry) else Use.DATA, entry)


def _generator_file(entry: str) -> Reference:
    """Read `key=path`, or `path` alone."""
    key, has_key, path = entry.partition("=")
    return Reference(Use.DATA, path, key) if has_key else Reference(Use.DATA, entry)


def _env_file(entry: str) -> Reference:
    key, has_key, _ = entry.partition("=")
    return Reference(Use.DATA, entry, key if has_key else None)


_Places = Mapping[tuple[str, ...], Callable[[str], Reference]]
_data = partial(Reference, Use.DATA)
_GENERATOR_PLACES: _Places = {("files",): _generator_file, ("envs",): _env_file, ("env",): _env_file}
_KUSTOMIZATION_PLACES: _Places = {
    ("resources",): partial(Reference, Use.RESOURCE),
    ("bases",): partial(Reference, Use.RESOURCE),
    ("components",): partial(Reference, Use.COMPONENT),
    **{(name,): _plugin for name in PLUGIN_FIELDS},
    ("crds",): _data,
    ("configurations",): _data,
    ("patches", "path"): _data,
    ("patchesjson6902", "path"): _data,
    ("replacements", "path"): _data,
    ("openapi", "path"): _data,
    ("patchesstrategicmerge",): _patch,
    **{("configmapgenerator", *names): read for names, read in _GENERATOR_PLACES.items()},
    **{("secretgenerator", *names): read for names, read in _GENERATOR_PLACES.items()},
}
_PLUGIN_PLACES: _Places = {
    ("path",): _data,
    ("replacements", "path"): _data,
    ("targetfilepath",): _data,
    ("paths",): _patch,
    **_GENERATOR_PLACES,
}


def _places_in(content: Values, places: _Places) -> _Places:
    present = {key.casefold() for key in content}
    return {names: read for names, read in places.items() if names[0] in present}


def _references(content: Values, places: _Places) -> list[Reference]:
    return [read(entry) for names, read in _places_in(content, places).items() for entry in texts(content, *names)]


def kustomization_references(kustomization: Values) -> list[Reference]:
    """List all references but those within inline plugin configurations."""
    references = _references(kustomization, _KUSTOMIZATION_PLACES)
    homes = texts(kustomization, "helmglobals", "charthome")
    for chart in (*field(kustomization, "helmcharts"), *field(kustomization, "helmchartinflationgenerator")):
        references += _chart_references(chart, homes)
    return references


def plugin_needs(configurations: list[Values]) -> Plugins:
    needs = Plugins([], [])
    for configuration in configurations:
        kind = str(configuration.get("kind"))
        annotations = field(configuration, "metadata", "annotations")
        is_function = any("function" in key for each in annotations if type(each) is dict for key in each)
        if kind == _BUILT_IN_CHART:
            needs.references.extend(_chart_references(configuration, []))
        if configuration.get("apiVersion") != "builtin" or kind == _BUILT_IN_CHART or is_function:
            needs.unsupported.append(kind[:100])
        else:
            needs.references.extend(_references(configuration, _PLUGIN_PLACES))
    return needs


def _chart_references(chart: Any, homes: list[str]) -> list[Reference]:
    paths = [*texts(chart, "valuesfile"), *texts(chart, "additionalvaluesfiles"), *texts(chart, "values")]
    home = next(iter(texts(chart, "charthome") or homes), "charts")
    for name in (*texts(chart, "name"), *texts(chart, "chartname")):
        paths += [f"{home}/{name}", *(f"{home}/{name}-{version}" for version in texts(chart, "version"))]
    return [Reference(Use.CHART, path) for path in paths]


Replace = Callable[[Reference], str | None]  # None leaves the reference out


def replace_in_kustomization(kustomization: Values, replace: Replace) -> Values:
    return _replaced(kustomization, _KUSTOMIZATION_PLACES, replace)


def replace_in_plugin(configuration: Values, replace: Replace) -> Values:
    return _replaced(configuration, _PLUGIN_PLACES, replace)


def _replaced(content: Values, places: _Places, replace: Replace) -> Values:
    def change(read: Callable[[str], Reference], entry: str) -> str | None:
        reference = read(entry)
        path = replace(reference)
        if read is not _generator_file or path is None:
            return path
        if "=" in reference.written:
            raise InvalidSourceData("an entry of a generator's `files` has more than one `=`")
        # The key is always written, since kustomize would otherwise take it from the new name.
        key = posixpath.basename(reference.written) if reference.key is None else reference.key
        return f"{key}={path}"

    for names, read in _places_in(content, places).items():
        content = _with_texts(content, names, partial(change, read))
    return content

"""Decodes the parts of an ApplicationSet's spec that decide its parameters and its Applications."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.selectors import Selector, read_selector
from gateway.model.metadata import WireStruct

T = TypeVar("T")
Json = dict[str, Any]

# In the order in which the controller runs those that share an entry.
KINDS = (
    "list",
    "clusters",
    "git",
    "scmProvider",
    "clusterDecisionResource",
    "pullRequest",
    "matrix",
    "merge",
    "plugin",
)


class IgnoreRule(WireStruct):
    name: str | None = None
    json_pointers: list[str] | None = None
    jq_path_expressions: list[str] | None = None


class PreservedFields(WireStruct):
    labels: list[str] | None = None
    annotations: list[str] | None = None


class SyncPolicy(WireStruct):
    applications_sync: str | None = None
    preserve_resources_on_deletion: bool | None = None


class SetSpec(WireStruct):
    go_template: bool | None = None
    go_template_options: list[str] | None = None
    generators: list[Json] | None = None
    template: Json | None = None
    template_patch: str | None = None
    ignore_application_differences: list[IgnoreRule] | None = None
    preserved_fields: PreservedFields | None = None
    sync_policy: SyncPolicy | None = None
    strategy: Json | None = None


class _Expression(WireStruct):
    key: str
    operator: str
    values: list[str] | None = None


class LabelSelector(WireStruct):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None


class ListSpec(WireStruct):
    elements: list[Any] | None = None
    elements_yaml: str | None = None


class ClustersSpec(WireStruct):
    selector: Any = None
    values: dict[str, str] | None = None
    flat_list: bool | None = None


class PathRule(WireStruct):
    path: str = ""
    exclude: bool | None = None


class GitSpec(WireStruct):
    repo_url: str = msgspec.field(default="", name="repoURL")
    revision: str | None = None
    directories: list[PathRule] | None = None
    files: list[PathRule] | None = None
    path_param_prefix: str | None = None
    values: dict[str, str] | None = None


class CombinedSpec(WireStruct):
    generators: list[Json] | None = None
    merge_keys: list[str] | None = None


class ExternalSpec(WireStruct):
    values: dict[str, str] | None = None
    input: Json | None = None


def read(value: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"{what} is malformed: {error}") from None


def kinds_of(entry: Json) -> list[str]:
    return [kind for kind in KINDS if entry.get(kind) is not None]


def selector_of(selector: Any) -> Selector:
    read(selector or {}, LabelSelector, "a selector")
    try:
        return read_selector(selector)
    except ValueError:
        raise InvalidSourceData("a selector has an unknown operator, or values that do not suit it") from None


def lookup(value: Any, path: tuple[str | int, ...]) -> Any:
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


@lru_cache(maxsize=1024)
def generator_kinds(spec: bytes) -> frozenset[str]:
    """Name the kinds of generator that a set's spec has, also within a matrix or a merge."""

    def kinds_in(holder: Any) -> Iterator[str]:
        generators = holder.get("generators") if type(holder) is dict else None
        for entry in generators if type(generators) is list else ():
            for kind in KINDS:
                if type(entry) is dict and kind in entry:
                    yield kind
                    yield from kinds_in(entry[kind])

    return frozenset(kinds_in(msgspec.json.decode(spec)))

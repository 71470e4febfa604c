"""The fields of an Application, as Argo CD's Go types have them.

The controller holds an Application in those types. So it loses any other field, and writes no empty one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.app_sets.spec import Json
from gateway.errors import InvalidSourceData


@dataclass(frozen=True)
class Kept:
    """A field that is written if it is set, even to something empty. In Go it is a pointer."""

    shape: Any


class Required(Kept):
    """A field that is written even if it is not set. In Go it lacks `omitempty`."""


@dataclass(frozen=True)
class MapOf:
    shape: Any


# A shape is a type of scalar, `object` for any JSON, a list of one shape, a dict of fields in Go's order, or the above.
_TEXTS, _TEXT_MAP = [str], MapOf(str)
_JSONNET_VARIABLES = [{"name": Required(str), "value": Required(str), "code": bool}]
_HELM = {
    "valueFiles": _TEXTS,
    "parameters": [{"name": str, "value": str, "forceString": bool}],
    "releaseName": str,
    "values": str,
    "fileParameters": [{"name": str, "path": str}],
    "version": str,
    "passCredentials": bool,
    "ignoreMissingValueFiles": bool,
    "skipCrds": bool,
    "valuesObject": Kept(object),
    "namespace": str,
    "kubeVersion": str,
    "apiVersions": _TEXTS,
    "skipTests": bool,
    "skipSchemaValidation": bool,
}
_PATCH_TARGET = dict.fromkeys(
    ("group", "version", "kind", "name", "namespace", "annotationSelector", "labelSelector"), str
)
_KUSTOMIZE = {
    "namePrefix": str,
    "nameSuffix": str,
    "images": _TEXTS,
    "commonLabels": _TEXT_MAP,
    "version": str,
    "commonAnnotations": _TEXT_MAP,
    "forceCommonLabels": bool,
    "forceCommonAnnotations": bool,
    "namespace": str,
    "commonAnnotationsEnvsubst": bool,
    "replicas": [{"name": Required(str), "count": Kept(object)}],
    "patches": [{"path": str, "patch": str, "target": Kept(_PATCH_TARGET), "options": MapOf(bool)}],
    "components": _TEXTS,
    "ignoreMissingComponents": bool,
    "labelWithoutSelector": bool,
    "kubeVersion": str,
    "apiVersions": _TEXTS,
    "labelIncludeTemplates": bool,
}
_DIRECTORY = {
    "recurse": bool,
    "jsonnet": {"extVars": _JSONNET_VARIABLES, "tlas": _JSONNET_VARIABLES, "libs": _TEXTS},
    "exclude": str,
    "include": str,
    "disableExtensionFilter": bool,
}
_PLUGIN = {
    "name": str,
    "env": [{"name": Required(str), "value": Required(str)}],
    "parameters": [{"name": str, "string": Kept(str), "map": Kept(_TEXT_MAP), "array": Kept(_TEXTS)}],
}
_TOOLS = {"helm": Kept(_HELM), "kustomize": Kept(_KUSTOMIZE), "directory": Kept(_DIRECTORY), "plugin": Kept(_PLUGIN)}
_SOURCE = {
    "repoURL": Required(str),
    "path": str,
    "targetRevision": str,
    **_TOOLS,
    "chart": str,
    "ref": str,
    "name": str,
    "tagPrefix": str,
}
_SYNC_POLICY = {
    "automated": Kept(dict.fromkeys(("prune", "selfHeal", "allowEmpty", "enabled"), Kept(bool))),
    "syncOptions": _TEXTS,
    "retry": Kept(
        {"limit": int, "backoff": Kept({"duration": str, "factor": Kept(int), "maxDuration": str}), "refresh": bool}
    ),
    "managedNamespaceMetadata": Kept({"labels": _TEXT_MAP, "annotations": _TEXT_MAP}),
}
_IGNORED_DIFFERENCE = {
    "group": str,
    "kind": Required(str),
    "name": str,
    "namespace": str,
    "jsonPointers": _TEXTS,
    "jqPathExpressions": _TEXTS,
    "managedFieldsManagers": _TEXTS,
}
_HYDRATOR = {
    "drySource": Required({"repoURL": Required(str), "targetRevision": Required(str), "path": Required(str), **_TOOLS}),
    "syncSource": Required({"targetBranch": Required(str), "path": Required(str), "repoURL": str}),
    "hydrateTo": Kept({"targetBranch": Required(str)}),
}
_SPEC = {
    "source": Kept(_SOURCE),
    "destination": Required({"server": str, "namespace": str, "name": str}),
    "project": Required(str),
    "syncPolicy": Kept(_SYNC_POLICY),
    "ignoreDifferences": [_IGNORED_DIFFERENCE],
    "info": [{"name": Required(str), "value": Required(str)}],
    "revisionHistoryLimit": Kept(int),
    "sources": [_SOURCE],
    "sourceHydrator": Kept(_HYDRATOR),
}
_METADATA = {"name": str, "namespace": str, "labels": _TEXT_MAP, "annotations": _TEXT_MAP, "finalizers": _TEXTS}
_APPLICATION = {"metadata": Required(_METADATA), "spec": Required(_SPEC)}

_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number"}
# The settings that do not keep a tool's block from counting as empty.
_IGNORED_WHEN_ALONE = {
    "helm": set[str](),
    "kustomize": {
        "forceCommonLabels",
        "forceCommonAnnotations",
        "commonAnnotationsEnvsubst",
        "labelWithoutSelector",
        "labelIncludeTemplates",
    },
    "directory": set[str](),
}

RenderText = Callable[[str, str], str]  # from a template, and the field that holds it


def known_fields(application: Json, *, any_case: bool = False) -> Json:
    """Return a copy with only the metadata and spec that the controller holds.

    With `any_case`, a field's name matches in any letter case, as in Go's decoder. Raises InvalidSourceData if a field
    has the wrong type.
    """
    return _Copier(None, any_case).fields(application, _APPLICATION, "")


def rendered_fields(template: Json, render: RenderText) -> Json:
    """Do as `known_fields`, and render each text and each key of a map, in the controller's order."""
    return _Copier(render, False).fields(template, _APPLICATION, "")


def normalized(application: Json) -> Json:
    """Return the Application without the empty blocks that the controller removes before it writes a spec."""
    spec = application["spec"] | {"project": application["spec"]["project"] or "default"}
    if not spec.get("syncPolicy"):
        spec.pop("syncPolicy", None)
    if "source" in spec and not spec.get("sources"):  # The controller leaves each of several sources as it is.
        spec["source"] = {
            name: value
            for name, value in spec["source"].items()
            if name not in _IGNORED_WHEN_ALONE or value.keys() - _IGNORED_WHEN_ALONE[name]
        }
    return application | {"spec": spec}


@dataclass(frozen=True)
class _Copier:
    render: RenderText | None
    any_case: bool

    def fields(self, value: Json, shapes: Json, where: str) -> Json:
        if self.any_case and value.keys() - shapes.keys():
            names = {name.lower(): name for name in shapes}
            value = {names.get(key.lower(), key): value[key] for key in sorted(value)}
        copy = {}
        for name, shape in shapes.items():
            if (item := value.get(name)) is None and not isinstance(shape, Required):
                continue
            is_kept = isinstance(shape, Kept)
            item = self._copy(item, shape.shape if is_kept else shape, f"{where}.{name}" if where else name)
            if item or is_kept:
                copy[name] = item
        return copy

    def _copy(self, value: Any, shape: Any, where: str) -> Any:
        if shape is object:
            return self._any(value, where)
        if isinstance(shape, type):
            return self._scalar(value, shape, where)
        if isinstance(shape, list):
            if not isinstance(value, list | None):
                raise InvalidSourceData(f"{where} is not a list")
            return [self._copy(item, shape[0], where) for item in value or ()]
        if not isinstance(value, dict | None):
            raise InvalidSourceData(f"{where} is not a map")
        if isinstance(shape, MapOf):
            return {self._text(key, where): self._copy(item, shape.shape, where) for key, item in (value or {}).items()}
        return self.fields(value or {}, shape, where)

    def _scalar(self, value: Any, kind: type, where: str) -> Any:
        if value is None:
            return kind()
        if kind is int and type(value) is float and value.is_integer():
            return int(value)
        if type(value) is not kind:
            raise InvalidSourceData(f"{where} is not {_TYPE_NAMES[kind]}")
        return self._text(value, where) if isinstance(value, str) else value

    def _any(self, value: Any, where: str) -> Any:
        if isinstance(value, dict):
            # Rendering drops a map's nulls.
            members = ((key, item) for key, item in value.items() if item is not None or not self.render)
            return {self._text(key, where): self._any(item, where) for key, item in members}
        if isinstance(value, list):
            return [self._any(item, where) for item in value]
        return self._text(value, where) if isinstance(value, str) else value

    def _text(self, text: str, where: str) -> str:
        return self.render(text, where) if self.render else text

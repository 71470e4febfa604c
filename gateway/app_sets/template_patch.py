"""Applies a rendered templatePatch to an Application, as Kubernetes' strategic merge patch does."""

from typing import Any

from gateway.app_sets.application_fields import known_fields
from gateway.app_sets.spec import Json
from gateway.errors import InvalidSourceData, SourceUnavailable

_DIRECTIVE = "$patch"
_OTHER_DIRECTIVES = ("$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList")
_FINALIZERS = ("metadata", "finalizers")


def with_patch(application: Json, patch: Json) -> Json:
    """Return the patched Application. Its project stays, since the controller lets no patch change that."""
    try:
        patched = known_fields(_merged(application, patch, ()), any_case=True)
    except InvalidSourceData as error:
        raise InvalidSourceData(f"applying templatePatch: {error}") from None
    patched["spec"]["project"] = application["spec"].get("project", "")
    return patched


def _merged(original: Json, patch: Json, path: tuple[str, ...]) -> Json:
    if _DIRECTIVE in patch:
        if patch[_DIRECTIVE] not in ("replace", "delete"):
            raise InvalidSourceData(f"{_DIRECTIVE} is neither replace nor delete")
        replacement = {key: value for key, value in patch.items() if key != _DIRECTIVE}
        return replacement if patch[_DIRECTIVE] == "replace" else {}
    merged = dict(original)
    for key, value in patch.items():
        if key.startswith(_OTHER_DIRECTIVES):
            raise SourceUnavailable(f"templatePatch uses {key.partition('/')[0]}, which the gateway does not apply")
        present = original.get(key)
        if type(present) is type(value) and isinstance(value, dict | list):
            merged[key] = _merged_member(present, value, (*path, key))
        elif value is None or _is_directive(value):
            merged.pop(key, None)
        else:
            merged[key] = _added(value)
    return merged


def _merged_member(present: Any, value: Any, path: tuple[str, ...]) -> Any:
    if "valuesObject" in path[:-1]:  # Go's types say nothing of how to merge what is in it.
        raise InvalidSourceData("it and the template both have a map or a list at the same key of valuesObject")
    if isinstance(value, dict):
        return _merged(present, value, path)
    if path == _FINALIZERS:
        return [*value, *(finalizer for finalizer in present if finalizer not in value)]
    return value


def _added(value: Any) -> Any:
    """Return a part of the patch that the Application lacks, without its nulls and directives."""
    if isinstance(value, dict):
        return {key: _added(item) for key, item in value.items() if item is not None and not _is_directive(item)}
    if isinstance(value, list):
        return [_added(item) for item in value if not _is_directive(item)]
    return value


def _is_directive(value: Any) -> bool:
    return isinstance(value, dict) and _DIRECTIVE in value

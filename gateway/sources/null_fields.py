"""Treats the nulls in a manifest as the API server does, so that a file reads like the object in a cluster."""

from typing import Any

# Fields whose content the CRDs leave open. The API server keeps the nulls in them, and Helm gives those a meaning.
FREE_FORM_FIELDS = ("valuesObject", "elements", "input")


def with_nulls_as_stored(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a copy in which a null label, annotation or data entry is empty text, and other null fields are absent."""
    stored: dict[str, Any] = _without_null_fields(manifest)
    for field in ("labels", "annotations"):
        entries = manifest["metadata"].get(field)
        if isinstance(entries, dict):
            stored["metadata"][field] = _with_empty_text(entries)
    for field in ("data", "stringData"):
        entries = manifest.get(field)
        if isinstance(entries, dict):
            stored[field] = _with_empty_text(entries)
    return stored


def _with_empty_text(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: "" if value is None else value for key, value in entries.items()}


def _without_null_fields(value: Any, in_combined_generator: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_null_fields(item, in_combined_generator) for item in value]
    if not isinstance(value, dict):
        return value
    stored = {}
    for key, item in value.items():
        if item is None:
            continue
        combines = key in ("matrix", "merge")  # the CRD leaves these open when one is nested in another
        parameters = item.get("parameters") if key == "input" and isinstance(item, dict) else None
        if isinstance(parameters, dict):
            # Only the value of each plugin parameter is open, so a parameter that is itself null is dropped.
            stored[key] = {"parameters": {name: each for name, each in parameters.items() if each is not None}}
        elif key in FREE_FORM_FIELDS or (combines and in_combined_generator):
            stored[key] = item
        else:
            stored[key] = _without_null_fields(item, in_combined_generator or combines)
    return stored

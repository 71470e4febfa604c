"""Tells whether Helm can validate values against a chart's schema without reading anything else."""

import json
import re
from typing import Any

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BUILT_IN_DIALECT = re.compile(r"https?://json-schema\.org/(?:draft-0[467]/|draft/20(?:19-09|20-12)/)?schema#?")


def is_self_contained(schema: bytes) -> bool:
    """Tell whether every reference stays in the file. Helm would fetch a URL, and read any path."""
    entries: list[tuple[str, Any]] = []
    try:
        json.loads(schema, object_pairs_hook=entries.extend)
    except (ValueError, RecursionError):
        return False
    return not any(_leads_out(key.lower(), value) for key, value in entries if type(value) is str)


def _leads_out(key: str, value: str) -> bool:
    if key == "$schema":
        return not _BUILT_IN_DIALECT.fullmatch(value)
    return key in map(str.lower, _REFERENCES) and not value.startswith("#")

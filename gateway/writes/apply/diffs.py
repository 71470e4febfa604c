"""Decides whether an apply would change an object, and prints the change with Secret values masked."""

import base64
import difflib
from typing import Any

import msgspec
import yaml

from gateway.formats.yaml_scalars import plain_scalar
from gateway.writes.apply.objects import SECRET, Object, ObjectRef, dig, without_server_fields

MASK = "***"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_COMPARED_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
_MIN_SEARCHED_LENGTH = 6  # a shorter Secret value, such as "true", turns up in annotations by chance
_MAX_LINES_MATCHED = 20_000  # matching is quadratic at worst


def has_drifted(live: Object, merged: Object) -> bool:
    return _compared(live) != _compared(merged)


def _compared(item: Object) -> bytes:
    metadata = {key: item["metadata"].get(key) or None for key in _COMPARED_METADATA}
    # As JSON, because in Python True equals 1.
    return msgspec.json.encode(item | {"metadata": metadata, "status": None}, order="sorted")


def unified_diff(ref: ObjectRef, before: Object | None, after: Object) -> str | None:
    """Print the change, or return None if none shows. `before` is None for an object that would be created."""
    old, new = without_server_fields(before) if before else {}, without_server_fields(after)
    if ref.group_kind == SECRET:
        old, new = _masked(old, new, "before"), _masked(new, old, "after")
    old_lines, new_lines = _lines(old), _lines(new)
    if old_lines == new_lines:
        return None
    names = f"live/{ref.subject}" if before else "/dev/null", f"merged/{ref.subject}"
    if not before or len(old_lines) + len(new_lines) <= _MAX_LINES_MATCHED:
        return "".join(difflib.unified_diff(old_lines, new_lines, *names))
    header = f"--- {names[0]}\n+++ {names[1]}\n@@ -1,{len(old_lines)} +1,{len(new_lines)} @@\n"
    return "".join((header, *(f"-{line}" for line in old_lines), *(f"+{line}" for line in new_lines)))


def _masked(secret: Object, other: Object, side: str) -> Object:
    if not secret:
        return secret

    def mask(value: str, *path: str) -> str:
        return MASK if dig(other, *path) in (None, value) else f"{MASK} ({side})"

    masked = secret | {"metadata": dict(secret["metadata"])}
    for section in ("data", "stringData"):
        if secret.get(section):
            masked[section] = {key: mask(value, section, key) for key, value in secret[section].items()}
    # kubectl, and tools like it, keep a copy of the whole Secret in an annotation.
    secret_texts = {'"data"', '"stringData"', *_spellings(secret), *_spellings(other)}
    if annotations := secret["metadata"].get("annotations"):
        masked["metadata"]["annotations"] = {
            key: mask(value, "metadata", "annotations", key)
            if key == _LAST_APPLIED or any(text in value for text in secret_texts)
            else value
            for key, value in annotations.items()
        }
    return masked


def _spellings(secret: Object) -> list[str]:
    """List the Secret's values, plain and in base64, to look for in its annotations."""
    values = [base64.b64decode(value or "") for value in (secret.get("data") or {}).values()]
    values += [value.encode() for value in (secret.get("stringData") or {}).values()]
    return [
        spelling.decode(errors="replace")
        for value in values
        if len(value.strip()) >= _MIN_SEARCHED_LENGTH
        for spelling in (value.strip(), base64.b64encode(value))
    ]


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    try:
        reads_as_text = isinstance(plain_scalar(text), str)
    except ValueError:
        reads_as_text = False
    if "\n" in text:
        style = "|"
    elif reads_as_text:
        style = None
    else:
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def _lines(item: Object) -> list[str]:
    text = yaml.dump(item, Dumper=_Dumper, allow_unicode=True, width=2**30) if item else ""
    return [f"{line}\n" for line in text.split("\n")[:-1]]

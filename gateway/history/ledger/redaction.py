"""Masks the credentials in an Application's sources and spec before they are stored.

Nothing that is derived from a masked value is stored either, not even a digest, against which guesses could be tried.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.history.ledger.stored import StoredSource
from gateway.model.application import Source
from gateway.model.source_decoding import without_credentials_anywhere
from gateway.values.masking import MASK, Masker
from gateway.values.paths import ValuePath

TOOLS = ("helm", "kustomize", "directory", "plugin")
HiddenValues = dict[ValuePath, Any]  # each masked leaf as it was written. It stays in memory.

_SORTED = msgspec.json.Encoder(order="sorted")
_NAME_STEP = re.compile(r"(?<!\\)\.")
_LIST_ITEM_VALUE = re.compile(r"\]\.value$|/(\d+|-)/value$")


class RedactedSource(NamedTuple):
    stored: StoredSource
    hidden: HiddenValues


class _Text(NamedTuple):
    """A setting that holds YAML as text, and the object of the kind that it patches."""

    holder: dict[str, Any]
    key: str
    path: ValuePath
    patches_secret: bool = False


class Redactor:
    def __init__(self, masker: Masker) -> None:
        self._mask = masker.mask

    def text(self, text: str | None) -> str | None:
        return self._mask(text) if text else None

    def strings(self, values: dict[str, str]) -> dict[str, str]:
        masked: dict[str, str] = self._mask(values)
        return masked

    def source(self, source: Source) -> RedactedSource:
        """Masks a source's settings. One that holds no credential is stored exactly as it was."""
        written = {tool: msgspec.json.decode(text) for tool in TOOLS if (text := getattr(source, tool))}
        hidden: HiddenValues = {}
        masked = self._settings(written, hidden)
        texts = {tool: _SORTED.encode(settings).decode() for tool, settings in masked.items()}
        stored = StoredSource(
            repo_url=self.text(source.repo_url) or "",
            path=source.path,
            chart=source.chart,
            ref=source.ref,
            target_revision=source.target_revision,
            name=source.name,
            helm=texts.get("helm"),
            kustomize=texts.get("kustomize"),
            directory=texts.get("directory"),
            plugin=texts.get("plugin"),
            value_files=tuple(masked.get("helm", {}).get("valueFiles") or ()),
        )
        return RedactedSource(stored, hidden)

    def spec(self, spec: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in spec.items() if key not in ("source", "sources", "sourceHydrator")}
        masked = dict(self._mask(without_credentials_anywhere(rest)))
        if "source" in spec:
            masked["source"] = self._spec_source(spec["source"])
        if type(spec.get("sources")) is list:
            masked["sources"] = [self._spec_source(source) for source in spec["sources"]]
        if type(spec.get("sourceHydrator")) is dict:
            masked["sourceHydrator"] = {key: self._spec_source(part) for key, part in spec["sourceHydrator"].items()}
        return masked

    def _spec_source(self, source: Any) -> Any:
        if type(source) is not dict:
            return self._mask(source)
        # A revision or a folder's name can look random, and is no credential.
        shown = without_credentials_anywhere({key: value for key, value in source.items() if key not in TOOLS})
        if "repoURL" in shown:
            shown["repoURL"] = self._mask(shown["repoURL"])
        return shown | self._settings({tool: source[tool] for tool in TOOLS if type(source.get(tool)) is dict}, {})

    def _settings(self, written: dict[str, Any], hidden: HiddenValues) -> dict[str, Any]:
        """Masks the tools' settings, and adds what it masks to `hidden`."""
        if not written:
            return written
        settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(written))
        texts = {text.path: self._take_text(text, hidden) for text in _yaml_texts(settings)}
        # A copy, since the masker shares with its input the parts that it leaves alone.
        masked: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self._mask(settings)))
        for parameter in _maps_in(masked.get("helm", {}).get("parameters")):
            name = str(parameter.get("name"))
            if "value" in parameter:
                parameter["value"] = self._at_path(name, _NAME_STEP.split(name), parameter["value"])
        hidden.update(_masked_leaves(settings, masked, ()))
        for text in _yaml_texts(masked):
            text.holder[text.key] = texts[text.path]
        return masked

    def _take_text(self, text: _Text, hidden: HiddenValues) -> str:
        """Empties the setting and returns its text, masked by its structure. Masked text is rewritten as JSON."""
        written: str = text.holder[text.key]
        text.holder[text.key] = ""
        try:
            documents = [document.value for document in read_documents(written, text.key)]
        except InvalidSourceData:
            hidden[text.path] = written
            return MASK
        masked = [self._document(document, text.patches_secret) for document in documents]
        leaves = list(_masked_leaves(documents, masked, ()))
        hidden.update((text.path + path, value) for path, value in leaves)
        if not leaves and self._mask(written) == written:  # The second test finds a credential in a comment.
            return written
        return "\n---\n".join(_SORTED.encode(document).decode() for document in masked) + "\n"

    def _document(self, document: Any, patches_secret: bool) -> Any:
        if type(document) is list:
            return [self._patch_step(step, patches_secret) for step in document]
        if patches_secret and type(document) is dict:
            masked = self._mask(document | {"kind": "Secret"})
            return {key: document[key] if key == "kind" else masked[key] for key in document}
        return self._mask(document)

    def _patch_step(self, step: Any, patches_secret: bool) -> Any:
        """Masks one operation of a JSON patch, whose `path` gives the key of its `value`."""
        if type(step) is not dict or "value" not in step:
            return self._mask(step)
        path = str(step.get("path"))
        if patches_secret and not path.startswith("/metadata"):
            return step | {"value": MASK}
        keys = [key.replace("~1", "/") for key in path.split("/") if key]
        return step | {"value": self._at_path(path, keys, step["value"])}

    def _at_path(self, path: str, keys: list[str], value: Any) -> Any:
        """Masks a value as it would be under these nested keys."""
        if value and _LIST_ITEM_VALUE.search(path):
            return MASK  # The name that would tell what this is, as in env[0].name, may be in git.
        keys = [key.partition("[")[0] for key in keys if not key.isdigit()]
        for key in reversed(keys):
            value = {key: value}
        value = self._mask(value)
        for key in keys:
            value = value[key]
        return value


def _maps_in(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if type(item) is dict] if type(items) is list else []


def _yaml_texts(settings: dict[str, Any]) -> Iterator[_Text]:
    helm = settings.get("helm", {})
    if type(helm.get("values")) is str:
        yield _Text(helm, "values", ("helm", "values"))
    for position, patch in enumerate(_maps_in(settings.get("kustomize", {}).get("patches"))):
        if type(patch.get("patch")) is str:
            target = patch.get("target")
            is_secret = type(target) is dict and "Secret" in str(target.get("kind"))
            yield _Text(patch, "patch", ("kustomize", "patches", position, "patch"), is_secret)


def _masked_leaves(written: Any, masked: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Any]]:
    if written == masked:
        return
    if type(written) is dict and type(masked) is dict:
        for key, value in written.items():
            yield from _masked_leaves(value, masked.get(key), (*path, key))
    elif type(written) is list and type(masked) is list:
        for position, pair in enumerate(zip(written, masked, strict=True)):
            yield from _masked_leaves(*pair, (*path, position))
    else:
        yield path, written

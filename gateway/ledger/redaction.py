"""Masks the credentials in an Application's sources and spec before they are stored.

Nothing that is derived from a masked value is stored either, not even a digest, against which guesses could be tried.
`Redactor` masks what is observed. `Remasker` masks again what an earlier release stored.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from gateway.errors import BadUserInput, InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.ledger.records import Metadata
from gateway.ledger.stored import Detail, LastKnownState, StoredChange, StoredResource, StoredSource
from gateway.model.application import Source
from gateway.model.source_decoding import without_credentials_anywhere
from gateway.runtime.cache import MISS
from gateway.values.diff import differences
from gateway.values.masking import MASK, Masker
from gateway.values.masking.flattened import MAX_STEPS
from gateway.values.paths import ValuePath, nested_value_at, parse_path

TOOLS = ("helm", "kustomize", "directory", "plugin")
HiddenValues = dict[ValuePath, Any]  # each masked leaf as it was written. It stays in memory.

_MAX_PASSES = 5
_SORTED = msgspec.json.Encoder(order="sorted")
_NAME_STEP = re.compile(r"(?<!\\)\.")
_LIST_ITEM_VALUE = re.compile(r"(\]|\.\d+)\.value$|/(\d+|-)/value$")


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
        self._mask_once = masker.for_storage().mask

    def _mask(self, value: Any) -> Any:
        """Mask until nothing changes, so that masking a stored value again leaves it as it is.

        Masking takes a value's quotes with it, after which more of its line can look like a part of it.
        """
        for _ in range(_MAX_PASSES):
            masked = self._mask_once(value)
            if masked is value or masked == value:
                break
            value = masked
        return value

    def text(self, text: str | None) -> str | None:
        return self._mask(text) if text else None

    def strings(self, values: dict[str, str]) -> dict[str, str]:
        masked: dict[str, str] = self._mask(values)
        return masked

    def source(self, source: Source) -> RedactedSource:
        """Mask a source's settings. One that holds no credential is stored exactly as it was."""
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
        # Masking comes first, since only it finds the end of a URL's password that has `@` or `/` in it.
        masked: dict[str, Any] = without_credentials_anywhere(self._mask(rest))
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
            shown["repoURL"] = without_credentials_anywhere(self._mask(source["repoURL"]))
        return shown | self._settings({tool: source[tool] for tool in TOOLS if type(source.get(tool)) is dict}, {})

    def _settings(self, written: dict[str, Any], hidden: HiddenValues) -> dict[str, Any]:
        """Mask the tools' settings, and add what is masked to `hidden`."""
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
        """Empty the setting and return its text, masked by its structure. Masked text is rewritten as JSON."""
        written: str = text.holder[text.key]
        text.holder[text.key] = ""
        if written == MASK:
            return MASK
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
            return [self._patch_step(step, patches_secret) for step in self._mask(document)]
        if patches_secret and type(document) is dict:
            masked = self._mask(document | {"kind": "Secret"})
            return {key: document[key] if key == "kind" else masked[key] for key in document}
        return self._mask(document)

    def _patch_step(self, step: Any, patches_secret: bool) -> Any:
        """Mask one operation of a JSON patch, whose `path` gives the key of its `value`."""
        if type(step) is not dict or "value" not in step:
            return step
        path = str(step.get("path"))
        if patches_secret and not path.startswith("/metadata"):
            return step | {"value": MASK}
        keys = [key.replace("~1", "/") for key in path.split("/") if key]
        return step | {"value": self._at_path(path, keys, step["value"])}

    def _at_path(self, path: str, keys: list[str], value: Any) -> Any:
        """Mask a value as it would be under these nested keys."""
        if value and _LIST_ITEM_VALUE.search(path):
            return MASK  # The name that would tell what this is, as in env[0].name, may be in git.
        keys = [key.partition("[")[0] for key in keys if not key.isdigit()]
        if len(keys) > MAX_STEPS:
            keys = [".".join(keys[:-1]), keys[-1]]  # Nested, they would be too deep to walk.
        for key in reversed(keys):
            value = {key: value}
        value = self._mask(value)
        for key in keys:
            value = value[key]
        return value


class Remasker:
    """Masks stored rows again by today's rules, with one method for each stored form that can hold a credential.

    Each method gives what `Redactor` would store today for the same app, so that the next observation is not taken for
    a change. Given its own result, it returns an equal one. The caller must renew whatever it derived from the old
    content: a blob's digest, a deploy's `state`, and a memory's `subject_digest`.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def source(self, stored: StoredSource) -> RedactedSource:
        """Mask one source of a blob.

        `hidden` has only the values that were stored in clear. Deploys that differ in those need different `secrets`
        numbers from now on, and none of them may keep the number 0.
        """
        return self._redactor.source(stored.restore())

    def resources(self, stored: Iterable[StoredResource]) -> list[StoredResource]:
        return [replace(each, message=self._redactor.text(each.message)) for each in stored]

    def metadata(self, stored: Metadata) -> Metadata:
        strings = self._redactor.strings
        return replace(
            stored, annotations=strings(stored.annotations), cluster_annotations=strings(stored.cluster_annotations)
        )

    def last_known(self, stored: LastKnownState) -> LastKnownState:
        last_known = replace(stored, spec=stored.spec and self._redactor.spec(stored.spec))
        if stored.partial_apply:
            revision, message = stored.partial_apply
            last_known.partial_apply = revision, self._redactor.text(message)
        return last_known

    def details(self, newest_first: Iterable[Detail], spec: dict[str, Any] | None) -> Iterator[Detail]:
        """Mask the details of all of one app's events, given in falling order of `seq`. Yield one for each.

        `spec` is that of the app's memory as it was stored, before `memory` masked it. A change holds only a path such
        as `parameters[1].value`, so the spec of its time, which says what that is, is rebuilt by undoing later changes.
        """
        for detail in newest_first:
            if detail.operation:
                message = self._redactor.text(detail.operation.message)
                detail = replace(detail, operation=replace(detail.operation, message=message))
            if any(change.path.startswith("spec") for change in detail.changes):
                earlier = _spec_before(detail.changes, spec)
                before, after = (each and self._redactor.spec(each) for each in (earlier, spec))
                changes = [
                    StoredChange(
                        each.path,
                        self._leaf(each.path, each.before, earlier, before),
                        self._leaf(each.path, each.after, spec, after),
                    )
                    for each in detail.changes
                ]
                detail, spec = replace(detail, changes=changes), earlier
            yield detail

    def _leaf(self, path: str, value: Any, spec: Any, masked_spec: Any) -> Any:
        """Mask one side of a change as its spec is masked. A tool's setting that the spec does not have is hidden."""
        if not value or value is True:
            return value
        steps = _steps_in_spec(path)
        if steps and nested_value_at(spec, steps) == value:
            masked = nested_value_at(masked_spec, steps)
            return MASK if masked is MISS else masked
        return MASK if not steps or set(steps) & {*TOOLS, "info"} else value


def _steps_in_spec(path: str) -> ValuePath:
    """Return the steps below `spec`, or none if the path cannot be read, as when a key is empty."""
    try:
        return parse_path(path)[1:]
    except BadUserInput:
        return ()


def _spec_before(changes: list[StoredChange], spec: dict[str, Any] | None) -> dict[str, Any] | None:
    """Undo one event's changes."""
    if spec is None:
        return None
    leaves = {path: leaf for path, _, leaf in differences(MISS, spec)}
    for change in changes:
        if change.before is None:
            leaves.pop(_steps_in_spec(change.path), None)
        elif change.before != change.after:  # Equal sides tell of an edit within a masked value.
            leaves[_steps_in_spec(change.path)] = change.before
    earlier = _from_leaves({path: leaf for path, leaf in leaves.items() if path})
    return earlier if type(earlier) is dict else None


def _from_leaves(leaves: dict[ValuePath, Any]) -> Any:
    below: dict[Any, dict[ValuePath, Any]] = {}
    for path, leaf in leaves.items():
        if path:
            below.setdefault(path[0], {})[path[1:]] = leaf
    if not below:
        return leaves.get(())
    if all(type(step) is int for step in below):
        return [_from_leaves(below.get(index, {})) for index in range(max(below) + 1)]
    return {str(step): _from_leaves(each) for step, each in below.items()}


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

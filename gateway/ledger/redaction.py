"""Masks the credentials in an Application's sources and spec before they are stored.

Nothing that is derived from a masked value is stored either. Even a digest would let a reader test guesses.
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
from gateway.model.source_decoding import without_credentials_anywhere
from gateway.model.sources import Source
from gateway.runtime.cache import MISS
from gateway.values.diff import differences
from gateway.values.masking import MASK, Masker
from gateway.values.masking.flattened import MAX_STEPS
from gateway.values.paths import ValuePath, nested_value_at, parse_path

TOOLS = ("helm", "kustomize", "directory", "plugin")
HiddenValues = dict[ValuePath, Any]  # the original value of each masked leaf. These are never stored.

_MAX_PASSES = 5
_SORTED = msgspec.json.Encoder(order="sorted")
_NAME_STEP = re.compile(r"(?<!\\)\.")
_LIST_ITEM_VALUE = re.compile(r"(\]|\.\d+)\.value$|/(\d+|-)/value$")


class RedactedSource(NamedTuple):
    stored: StoredSource
    hidden: HiddenValues


class _YamlSetting(NamedTuple):
    """A setting whose value is YAML text: Helm's `values`, or a Kustomize patch. The text is `holder[key]`."""

    holder: dict[str, Any]
    key: str
    path: ValuePath
    patches_secret: bool = False  # it is a patch whose target is a Secret


class Redactor:
    def __init__(self, masker: Masker) -> None:
        self._mask_once = masker.for_storage().mask

    def _mask(self, value: Any) -> Any:
        """Mask until nothing changes, so that masking a stored value again leaves it as it is.

        Masking a quoted value also removes its quotes. The next pass may then take more of the line as that value.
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
            tag_prefix=source.tag_prefix,
            unknown_fields=source.unknown_fields,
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
        settings = _deep_copy(written)
        # YAML text is masked by its structure, so it is taken out while the other settings are masked.
        masked_texts = {}
        for setting in _yaml_settings(settings):
            masked_texts[setting.path] = self._yaml_text(setting, hidden)
            setting.holder[setting.key] = ""
        # The masker's result shares its unchanged parts with `settings`, so it is copied before it is edited.
        masked = _deep_copy(self._mask(settings))
        for parameter in _maps_in(masked.get("helm", {}).get("parameters")):
            name = str(parameter.get("name"))
            if "value" in parameter:
                parameter["value"] = self._at_path(name, _NAME_STEP.split(name), parameter["value"])
        hidden.update(_masked_leaves(settings, masked, ()))
        for setting in _yaml_settings(masked):
            setting.holder[setting.key] = masked_texts[setting.path]
        return masked

    def _yaml_text(self, setting: _YamlSetting, hidden: HiddenValues) -> str:
        """Return the setting's text, masked by its structure. If anything is masked, the text is rewritten as JSON."""
        written: str = setting.holder[setting.key]
        if written == MASK:
            return MASK
        try:
            documents = [document.value for document in read_documents(written, setting.key)]
        except InvalidSourceData:
            hidden[setting.path] = written
            return MASK
        masked = [self._document(document, setting.patches_secret) for document in documents]
        leaves = list(_masked_leaves(documents, masked, ()))
        hidden.update((setting.path + path, value) for path, value in leaves)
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
            return MASK  # Only the item's name, such as env[0].name, says what this is, and that may be in git.
        keys = [key.partition("[")[0] for key in keys if not key.isdigit()]
        if len(keys) > MAX_STEPS:
            keys = [".".join(keys[:-1]), keys[-1]]  # So many nested maps would be too deep for the masker.
        for key in reversed(keys):
            value = {key: value}
        value = self._mask(value)
        for key in keys:
            value = value[key]
        return value


class Remasker:
    """Masks stored rows again by today's rules, with one method for each stored form that can hold a credential.

    Each method returns what `Redactor` would store today for the same app, so that the next observation does not look
    like a change. Masking a result again changes nothing. The caller must recompute whatever it derived from the old
    content: a blob's digest, a deploy's `state`, and `LastKnownState.identity_digest`.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor

    def source(self, stored: StoredSource) -> RedactedSource:
        """Mask one source of a blob.

        The result's `hidden` has only the values that had been stored unmasked. Deploys that differ in those values
        need different `secrets` numbers from now on, and none of them may keep the number 0.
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

        `spec` is the app's last known spec, before it was masked again. A change holds only a path, such as
        `parameters[1].value`, and only the spec of that time names the parameter. So this rebuilds each earlier spec by
        undoing the later changes.
        """
        for detail in newest_first:
            if detail.operation:
                message = self._redactor.text(detail.operation.message)
                detail = replace(detail, operation=replace(detail.operation, message=message))
            if any(change.path.startswith("spec") for change in detail.changes):
                earlier_spec = _spec_before(detail.changes, spec)
                detail = replace(detail, changes=self._changes(detail.changes, earlier_spec, spec))
                spec = earlier_spec
            yield detail

    def _changes(
        self, changes: list[StoredChange], spec_before: dict[str, Any] | None, spec_after: dict[str, Any] | None
    ) -> list[StoredChange]:
        masked_before = self._redactor.spec(spec_before) if spec_before else spec_before
        masked_after = self._redactor.spec(spec_after) if spec_after else spec_after
        masked = []
        for change in changes:
            before = self._leaf(change.path, change.before, spec_before, masked_before)
            after = self._leaf(change.path, change.after, spec_after, masked_after)
            masked.append(replace(change, before=before, after=after))
        return masked

    def _leaf(self, path: str, value: Any, spec: Any, masked_spec: Any) -> Any:
        """Mask one side of a change in the same way as the spec of that side."""
        if not value or value is True:
            return value
        steps = _steps_in_spec(path)
        if steps and nested_value_at(spec, steps) == value:
            masked = nested_value_at(masked_spec, steps)
            return MASK if masked is MISS else masked
        # The spec does not have this value, so it is masked wherever a credential could be.
        could_be_credential = not steps or any(step in (*TOOLS, "info") for step in steps)
        return MASK if could_be_credential else value


def _deep_copy(settings: dict[str, Any]) -> dict[str, Any]:
    copy: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(settings))
    return copy


def _steps_in_spec(path: str) -> ValuePath:
    """Return the steps below `spec`, or none if the path cannot be read, as when a key is empty."""
    try:
        return parse_path(path)[1:]
    except BadUserInput:
        return ()


def _spec_before(changes: list[StoredChange], spec: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return the spec as it was before one event's changes."""
    if spec is None:
        return None
    leaves = {path: leaf for path, _, leaf in differences(MISS, spec)}
    for change in changes:
        if change.before is None:
            leaves.pop(_steps_in_spec(change.path), None)
        elif change.before != change.after:  # The sides are equal if the edit was within a masked value.
            leaves[_steps_in_spec(change.path)] = change.before
    earlier = _from_leaves({path: leaf for path, leaf in leaves.items() if path})
    return earlier if type(earlier) is dict else None


def _from_leaves(leaves: dict[ValuePath, Any]) -> Any:
    """Build the nested maps and lists that have these leaves at these paths."""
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


def _yaml_settings(settings: dict[str, Any]) -> Iterator[_YamlSetting]:
    helm = settings.get("helm", {})
    if type(helm.get("values")) is str:
        yield _YamlSetting(helm, "values", ("helm", "values"))
    for position, patch in enumerate(_maps_in(settings.get("kustomize", {}).get("patches"))):
        if type(patch.get("patch")) is str:
            target = patch.get("target")
            is_secret = type(target) is dict and "Secret" in str(target.get("kind"))
            yield _YamlSetting(patch, "patch", ("kustomize", "patches", position, "patch"), is_secret)


def _masked_leaves(written: Any, masked: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Any]]:
    """Yield the path and the written value of each leaf that masking changed."""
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

"""Walks a JSON value and masks each leaf by its key, its siblings, its form and its text."""

import json
import re
from functools import lru_cache
from typing import Any

from gateway.values.masking.commands import mask_arguments
from gateway.values.masking.flattened import (
    LIST_INDEX,
    Steps,
    mask_setting_arguments,
    mask_settings,
    mask_settings_in_text,
    steps_of,
    steps_of_pointer,
)
from gateway.values.masking.forms import MASK, is_credential, mask_logins
from gateway.values.masking.keys import KeyRules, Suspicion
from gateway.values.masking.text import TextMasker

_PLAIN, _DOUBTFUL, _LIKELY = Suspicion.PLAIN, Suspicion.DOUBTFUL, Suspicion.LIKELY
_SECRET_PAYLOADS = ("data", "stringData")
_PLUGIN_PARAMETER_VALUES = ("string", "array", "map")
# For each key that holds a value, the keys beside it that may hold its name.
_NAME_KEYS = {"value": ("name", "key", "path"), "Value": ("Name", "Key")} | dict.fromkeys(
    _PLUGIN_PARAMETER_VALUES, ("name",)
)
# The endings of the keys whose treatment depends on the keys beside them.
_DEPENDS_ON_SIBLINGS = ("value", "Value", "key", "secretKey", "name", "data", "stringData", "args", "secretKeys")
_HELM_LIST = re.compile(r'\{[^{}"\n]*+\}')  # as in `--set args={--password,x}`
_MAY_SET_PATHS = re.compile(r"""[\]0-9]["']?=|\.value["']?=|\][.\[]|=["']?\{""")
_LIST_COMMA = re.compile(r"(?<!\\),")
_MAX_NAME_CHARACTERS = 256
_END_OF_LIST = 1_000_000  # an index after any that a patch names
_SHORT_WORD = re.compile(r"(?!-)[\w./-]{0,19}")  # too short and too simple to hold a credential within it


class Walker:
    """`inner` masks the maps and lists that flattened settings stand for.

    It has no inner walker of its own, since settings within settings would double the work at each level.
    """

    def __init__(self, keys: KeyRules, inner: "Walker | None") -> None:
        self._inner = inner
        self._suspicion, self._is_setting = keys.suspicion, keys.is_setting
        self._of_list_item = keys.of_list_item
        self._text = TextMasker(keys)

    def mask(self, value: Any, suspicion: Suspicion = _PLAIN, model: Any = None, masked_model: Any = None) -> Any:
        kind = type(value)
        if kind is str:
            return self._mask_string(value, suspicion)
        if kind is dict:
            return self._mask_map(value, suspicion, model if type(model) is dict else {}, masked_model)
        if kind is list or kind is tuple:
            return self._mask_list(value, suspicion)
        if value is None or kind is bool:
            return value
        return MASK if suspicion >= _LIKELY else value

    def _mask_string(self, text: str, suspicion: Suspicion) -> str:
        if not text or (suspicion < _DOUBTFUL and _SHORT_WORD.fullmatch(text)):
            return text
        if is_credential(text, suspicion):
            return MASK
        if text.startswith(("{", "[")):
            text = self._mask_json(text)
        text = self._text.mask(text)
        if ":" in text:
            text = mask_logins(text, suspicion)
        if self._inner and "=" in text and _MAY_SET_PATHS.search(text):
            text = mask_settings_in_text(text, self._inner.mask)
        return text

    def _mask_helm_list(self, text: str) -> str:
        if "-" not in text or not _HELM_LIST.fullmatch(text):
            return text
        items = _LIST_COMMA.split(text[1:-1])
        masked = self._mask_list(items, _PLAIN)
        return text if masked == items else "{" + ",".join(masked) + "}"

    def _mask_json(self, text: str) -> str:
        """Mask JSON within a string by its structure, as in kubectl's last-applied-configuration annotation."""
        try:
            value = json.loads(text)
            masked = self.mask(value, _PLAIN)
        except ValueError:
            return self._mask_helm_list(text)
        except RecursionError:
            return MASK
        return text if masked is value else json.dumps(masked, ensure_ascii=False, separators=(",", ":"))

    def _mask_map(self, values: dict[str, Any], parent: Suspicion, model: dict[str, Any], masked_model: Any) -> Any:
        result = values
        is_flattened = False
        for key, item in values.items():
            if not item and item != 0:
                continue
            if depends_on_siblings(key):
                is_flattened = is_flattened or _is_in_list(key)
                masked = self._mask_among_siblings(key, values, parent)
            elif key in model and item is model[key]:
                masked = masked_model[key]
            elif type(item) is bool:
                continue
            elif type(item) is dict and key in model:
                masked = self.mask(item, self._suspicion(key, parent, True), model[key], masked_model[key])
            elif type(item) is dict:
                masked = self._mask_map(item, self._suspicion(key, parent, True), {}, None)
            else:
                masked = self._mask_named(key, item, self._suspicion(key, parent, _holds_maps(item)))
            if masked is not item:
                if result is values:
                    result = dict(values)
                result[key] = masked
        return _mask_flattened_map(result, self._inner) if is_flattened and self._inner else result

    def _mask_named(self, name: str, value: Any, suspicion: Suspicion) -> Any:
        masked = self.mask(value, suspicion)
        if masked is not value and self._is_setting(name, value, suspicion):
            return value if type(value) is dict else self.mask(value, Suspicion.IDENTIFIER)
        return masked

    def _mask_among_siblings(self, key: str, siblings: dict[str, Any], parent: Suspicion) -> Any:
        """Mask the value of a key such as `value` or `data`, whose meaning the keys beside it decide."""
        item = siblings[key]
        if key in _SECRET_PAYLOADS and type(item) is dict and siblings.get("kind") == "Secret":
            masked = {name: self.mask(entry, Suspicion.CERTAIN) for name, entry in item.items()}
            return item if all(masked[name] is entry for name, entry in item.items()) else masked
        suspicion = self._suspicion(key, parent, _holds_maps(item))
        if key == "args" and type(item) is list:
            return self._mask_list(item, suspicion, siblings.get("command"))

        last = key.rpartition(".")[2]
        prefix = key.removesuffix(last)  # flattened parameters have siblings such as env.0.name and env.0.value
        name = key
        if last in _NAME_KEYS:
            for name_key in _NAME_KEYS[last]:
                other = siblings.get(prefix + name_key)
                if type(other) is str and (name_key != "path" or "op" in siblings):
                    other = other.replace("/", ".") if name_key == "path" else other
                    named = self._suspicion_of_name(other, last == "map")
                    name = other if named >= suspicion else name
                    suspicion = _combined(suspicion, named)
        elif last == "name" and type(item) is str:
            suspicion = min(suspicion, _PLAIN)
        elif last == "key" and (prefix + "name" in siblings or prefix + "secretName" in siblings):
            suspicion = min(suspicion, _DOUBTFUL)  # {name, key} points into a Secret
        elif key == "key" and "path" in siblings and siblings.keys() <= {"key", "path", "mode"}:
            suspicion = min(suspicion, _DOUBTFUL)  # an item of a Secret volume
        elif last == "secretKey" and prefix + "remoteRef" in siblings:
            suspicion = min(suspicion, _DOUBTFUL)  # in an ExternalSecret, the key to write
        elif key == "secretKey" and "secretName" in siblings and self._is_setting("secret key name", item, suspicion):
            suspicion = _PLAIN
        return self._mask_named(name, item, suspicion)

    def _suspicion_of_name(self, name: str, is_map: bool = False) -> Suspicion:
        """Judge a name that is itself a value, such as a variable's name or a flag."""
        return self._suspicion(name, _PLAIN, is_map) if len(name) <= _MAX_NAME_CHARACTERS else _PLAIN

    def _mask_list(self, items: Any, suspicion: Suspicion, command: Any = None) -> Any:
        masked = []
        has_flags = False
        after_flag = suspicion  # raised for the value in ["--password", "hunter2"]
        for item in items:
            if type(item) is str and item.startswith("-"):
                has_flags = True
                masked.append(self.mask(item, suspicion))
                after_flag = suspicion if "=" in item else _combined(suspicion, self._suspicion_of_name(item))
            else:
                masked.append(
                    self.mask(item, self._of_list_item(item, after_flag) if type(item) is dict else after_flag)
                )
                after_flag = suspicion
        if has_flags:
            for position, argument in mask_arguments(items, command).items():
                if masked[position] is not MASK:
                    masked[position] = argument
        if self._inner:
            _mask_flattened_items(masked, self._inner)
        return items if all(new is old for new, old in zip(masked, items, strict=True)) else masked


def _mask_flattened_map(values: dict[str, Any], walker: Walker) -> dict[str, Any]:
    keys = [key for key, item in values.items() if _is_in_list(key) and type(item) is not dict]
    changes = mask_settings([(steps_of(key), values[key]) for key in keys], walker.mask)
    return values | {keys[position]: masked for position, masked in changes.items()} if changes else values


def _mask_flattened_items(items: list[Any], walker: Walker) -> None:
    """Mask, in place, the items that set a value at a path."""
    if any(type(item) is str and "=" in item for item in items):
        for position, argument in mask_setting_arguments(items, walker.mask).items():
            items[position] = argument
    if settings := _settings_by_position(items):
        positions = list(settings)
        for number, value in mask_settings(list(settings.values()), walker.mask).items():
            items[positions[number]] = items[positions[number]] | {"value": value}


def _combined(own: Suspicion, of_name: Suspicion) -> Suspicion:
    """Judge a value by its place and by the name or the flag that goes with it."""
    if own <= _PLAIN and of_name < _PLAIN:
        return Suspicion.IDENTIFIER
    return max(own, of_name)


@lru_cache(maxsize=16_384)
def depends_on_siblings(key: str) -> bool:
    return key.endswith(_DEPENDS_ON_SIBLINGS) or key in _PLUGIN_PARAMETER_VALUES or _is_in_list(key)


def _is_in_list(key: str) -> bool:
    """Tell whether a key is a flattened path through a list, such as `args.1` or `env[0].value`."""
    return ("." in key or "[" in key) and LIST_INDEX.search(key) is not None


def _settings_by_position(items: list[Any]) -> dict[int, tuple[Steps, Any]]:
    """Find the items that set a value at a path: Helm's parameters, and the operations of a JSON patch."""
    settings = {}
    for position, item in enumerate(items):
        if type(item) is not dict or "value" not in item:
            continue
        name, pointer = item.get("name"), item.get("path")
        if type(name) is str and ("." in name or "[" in name):
            settings[position] = steps_of(name), item["value"]
        elif type(pointer) is str and "op" in item:
            settings[position] = steps_of_pointer(pointer, _END_OF_LIST + position), item["value"]
    return settings


def _holds_maps(value: Any) -> bool:
    return type(value) is dict or (type(value) is list and any(type(item) is dict for item in value))

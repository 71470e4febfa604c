"""Renders single fields of a set's Application template, and then its templatePatch, for a generator's row."""

import re
from collections.abc import Iterator
from typing import Any

from cachetools import LRUCache

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.go_yaml import read_value
from gateway.app_sets.ignored_differences import pointer_path
from gateway.app_sets.parameters import Parameters
from gateway.app_sets.spec import Json, SetSpec, lookup
from gateway.app_sets.templates import ANYTHING, PartialText, Renderer, UnknownSpan, cause_of
from gateway.errors import InvalidSourceData

Field = tuple[str | int, ...]
NAME: Field = ("metadata", "name")
PROJECT: Field = ("spec", "project")
NAMESPACE: Field = ("spec", "destination", "namespace")

_SILENT_ACTION = re.compile(
    r"\{\{-?\s*+(?:(?:if|else|end|range|with)\b|/\*|\$\w*\s*+:?=)(?:(?!\}\}|\{\{).)*+\}\}", re.DOTALL
)
_JQ_START = re.compile(r"\s*+((?:\.\w+)*+)")
_UNTOUCHED = object()


class ApplicationTemplate:
    """The template of one generator, merged with the set's. It caches patches, so use it from one thread at a time."""

    def __init__(self, kind: str, own_template: Any, spec: SetSpec, renderer: Renderer) -> None:
        self.kind = kind
        self.template: Json = _with_fallback(
            own_template if isinstance(own_template, dict) else {}, spec.template or {}
        )
        self._spec, self._renderer = spec, renderer
        self._patch_outline = _SILENT_ACTION.sub("", spec.template_patch or "")
        self._patches: LRUCache[str, Json] = LRUCache(64)
        self._patch_may_rename = _may_rename(self._patch_outline)
        # A field that calls `set` or `merge` changes what later fields see. The name is rendered first.
        self._mutates_parameters = any(map(renderer.changes_parameters, _texts(self.template)))

    def render(self, field: Field, parameters: Parameters, budget: StepBudget, *, partial: bool) -> PartialText:
        rendered = self.unpatched(field, parameters, budget, partial=partial)
        return self.patched(field, rendered, parameters, budget, partial=partial)

    def unpatched(self, field: Field, parameters: Parameters, budget: StepBudget, *, partial: bool) -> PartialText:
        source, where = lookup(self.template, field) or "", ".".join(map(str, field))
        if not isinstance(source, str):
            raise InvalidSourceData(f"{where} of the template is not text")
        if self._mutates_parameters and field != NAME:
            return ANYTHING
        if not parameters and not partial:  # the controller renders nothing for an empty row
            return source
        return self._renderer.render(source, parameters, budget, where, partial=partial)

    def patched(
        self, field: Field, rendered: PartialText, parameters: Parameters, budget: StepBudget, *, partial: bool
    ) -> PartialText:
        if not self._spec.template_patch or field == PROJECT or (field == NAME and not self._patch_may_rename):
            return rendered
        patch = self._renderer.render(self._spec.template_patch, parameters, budget, "templatePatch", partial=partial)
        if not isinstance(patch, str):
            return self._render_partial(field, patch, rendered)
        if str(field[0]) not in patch and "\\" not in patch:
            return rendered
        patched = _patched(self._parsed(patch, budget), field)
        if patched is _UNTOUCHED:
            return rendered
        if not isinstance(patched, str | None):
            raise InvalidSourceData(f"templatePatch sets {field[-1]} to something that is not text")
        return patched or ""

    def is_exempt(self, field: Field, app_name: str) -> bool:
        """Say whether the controller lets this field of the live app differ from what it renders."""
        preserved = self._spec.preserved_fields
        if field[:2] == ("metadata", "labels") and preserved and field[2] in (preserved.labels or ()):
            return True
        steps = [str(step) for step in field]
        return any(
            steps[: len(path)] == path
            for rule in self._spec.ignore_application_differences or ()
            if rule.name in (None, "", app_name)
            for path in (*map(pointer_path, rule.json_pointers or ()), *map(_jq_path, rule.jq_path_expressions or ()))
        )

    def _render_partial(self, field: Field, patch: PartialText, rendered: PartialText) -> PartialText:
        """Handle a patch that is only partly known.

        The field keeps its value if the patch neither names its keys nor prints a structure that could hold them.
        """
        source = self._spec.template_patch or ""
        spelt = [re.search(rf"\b{re.escape(str(key))}\b", source) is not None for key in field[:2]]
        prints_structure = re.search(r"^[ \t]*\{\{|to\w*(?:Yaml|Json)", self._patch_outline, re.MULTILINE)
        has_outline = re.search(r"^[ \t]*(?:spec|metadata):", self._patch_outline, re.MULTILINE)
        if all(spelt) or (prints_structure and (spelt[0] or not has_outline)):
            return ("", UnknownSpan(None, cause_of(patch)), "")
        return rendered

    def _parsed(self, text: str, budget: StepBudget) -> Json:
        if (patch := self._patches.get(text)) is None:
            patch = parse_patch(text, budget)
            if len(text) < 10_000:
                self._patches[text] = patch
        return patch


def parse_patch(text: str, budget: StepBudget) -> Json:
    budget.spend(len(text) // 4)
    patch = read_value(text.encode(), "templatePatch, once rendered", budget) or {}
    if not isinstance(patch, dict):
        raise InvalidSourceData("templatePatch, once rendered, is not a map")
    return patch


def _may_rename(outline: str) -> bool:
    """Say whether the patch could set the name. One that stays within `spec` need not be rendered for every row."""
    prints_top_level = re.search(r"^[^\s#:]*\{\{|\{\{-|\\", outline, re.MULTILINE)
    return bool(prints_top_level or "metadata" in outline or not re.search(r"^spec:", outline, re.MULTILINE))


def _with_fallback(own: Json, fallback: Json) -> Json:
    result = dict(own)
    for key, value in fallback.items():
        if key == "valuesObject" and own.get(key) is not None:
            continue  # The controller holds it as text, and so cannot merge it.
        if isinstance(own.get(key), dict) and isinstance(value, dict):
            result[key] = _with_fallback(own[key], value)
        elif not own.get(key):
            result[key] = value
    return result


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _patched(patch: Any, field: Field) -> Any:
    """Return what a strategic merge patch puts at `field`. Such a patch replaces lists whole."""
    for position, step in enumerate(field):
        if not isinstance(patch, dict) or patch.get("$patch") == "replace":
            return lookup(patch, field[position:])
        if patch.get("$patch") == "delete":
            return None
        if step not in patch:
            return _UNTOUCHED
        patch = patch[step]
    return patch


def _jq_path(expression: str) -> list[str]:
    """Return a path that covers all that the jq expression can select."""
    start = _JQ_START.match(expression)
    return start[1].split(".")[1:] if start and "," not in expression and "//" not in expression else []

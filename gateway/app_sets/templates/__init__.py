"""Renders templates in both of Argo CD's modes. Nothing outside this package touches gotpl."""

import re
from collections.abc import Iterable

from cachetools import LRUCache

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import UNKNOWN, Parameters, may_have_unknown_key
from gateway.app_sets.templates.argocd_functions import go_text, normalize
from gateway.app_sets.templates.functions import MUTATORS
from gateway.app_sets.templates.go_template import GoTemplate
from gateway.app_sets.templates.partial_text import (
    ANYTHING,
    PartialText,
    UnknownSpan,
    cause_of,
    joined,
    match_partial_text,
)
from gateway.errors import GatewayError, InvalidSourceData

__all__ = [
    "ANYTHING",
    "PartialText",
    "Renderer",
    "UnknownSpan",
    "cause_of",
    "go_text",
    "match_partial_text",
    "normalize",
]

_MUTATOR = re.compile(rf"(?:\{{\{{-?|[(|=]|\bif|\bwith|\brange)\s*+(?:{'|'.join(sorted(MUTATORS))})\s")


class Renderer:
    def __init__(self, go: bool, options: Iterable[str] = ()) -> None:
        self.go = go
        self._missing_key = next((option.removeprefix("missingkey=") for option in reversed([*options])), "default")
        self._parsed: LRUCache[str, GoTemplate | GatewayError] = LRUCache(4096)

    def render(
        self, source: str, parameters: Parameters, budget: StepBudget, where: str, *, partial: bool
    ) -> PartialText:
        """Render one template. `partial` says that some parameters are unknown.

        Errors name `where` and quote no value.
        """
        if "{{" not in source:
            return source
        try:
            if self.go:
                return self._template(source, budget).render(parameters, self._missing_key, budget, partial)
            return _substitute(source, parameters, budget)
        except GatewayError as error:
            raise type(error)(f"rendering {where}: {error}") from None

    def changes_parameters(self, source: str) -> bool:
        return self.go and _MUTATOR.search(source) is not None

    def _template(self, source: str, budget: StepBudget) -> GoTemplate:
        if self._missing_key not in ("default", "invalid", "zero", "error"):
            raise InvalidSourceData("goTemplateOptions holds an option that Go does not know")
        template = self._parsed.get(source)
        if template is None:
            budget.spend(len(source) // 16 + 40 * source.count("{{"))
            try:
                template = GoTemplate(source)
            except GatewayError as error:
                template = error
            self._parsed[source] = template
        if isinstance(template, GatewayError):
            raise template.with_traceback(None)
        return template


def _substitute(source: str, parameters: Parameters, budget: StepBudget) -> PartialText:
    """Render in the legacy mode, where a tag that names no text parameter stays as written."""
    if not any("}}" in line.partition("{{")[2] for line in source.split("\n")):
        return source
    parts: list[str | UnknownSpan] = []
    position = 0
    while (start := source.find("{{", position)) >= 0:
        end = source.find("}}", start + 2)
        if end < 0:
            raise InvalidSourceData("a {{ is never closed")
        key = source[start + 2 : end].strip()
        value = parameters.get(key, UNKNOWN if may_have_unknown_key(parameters, key) else None) if key else None
        text = value if isinstance(value, str) else source[start : end + 2]
        budget.spend(2 + len(text) // 16)
        parts += [source[position:start], UnknownSpan((key,)) if value is UNKNOWN else text]
        position = end + 2
    return joined([*parts, source[position:]])

"""Works out once, for all the apps that use a chart, what depends only on the chart's files."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents, read_first_document
from gateway.render.helm.archives import CHART_FOLDER, archive_of
from gateway.render.helm.schemas import is_self_contained
from gateway.render.helm.templates import failing_where_it_varies, needs_of, with_later_clock
from gateway.render.manifests.objects import SharedObject
from gateway.runtime.budget import Budget, OverBudget
from gateway.values.masking import Masker
from gateway.values.masking.known_secrets import leaf_texts

MAX_PREPARED_BYTES = 24 << 20

_MAX_OTHER_YAML_BYTES = 64 << 10
_COPIES_HELD = 4  # of a chart's files: themselves, their text, and usually two archives
_HEADER_BYTES = 1024  # of a file in an archive
_ANY_CHART = rf"{CHART_FOLDER}/(?:charts/\d+/)*"
_DEFAULTS = re.compile(rf"{_ANY_CHART}values\.yaml")
_SCHEMA = re.compile(rf"{_ANY_CHART}values\.schema\.json")
_TEMPLATE = re.compile(rf"{_ANY_CHART}templates/.*", re.DOTALL)
_WITHOUT_VALUES = re.compile(rf"{_ANY_CHART}(?:Chart\.yaml|(?:templates|crds)/.*)", re.DOTALL)


class PreparedChart:
    """Any thread may use it. At worst, two of them work out the same thing."""

    def __init__(self, files: dict[str, bytes], masker: Masker, budget: Budget) -> None:
        self._files, self._masker = files, masker
        self.needs = needs_of(files.values())
        self.has_varied = False  # an app's render has called a varying function, so the next is likely to
        self.default_texts = [files[name] for name in filter(_DEFAULTS.fullmatch, files)]
        spent_before = budget.spent
        self.defaults = [documents_in(text, budget) for text in self.default_texts]
        self.cost = budget.spent - spent_before
        maps = (document for file in self.defaults for document in file if type(document) is dict)
        self.shared = {id(document): SharedObject(document, masker, budget) for document in maps}
        self.size = _COPIES_HELD * sum(_HEADER_BYTES + len(content) for content in files.values()) + sum(
            each.size for each in self.shared.values()
        )
        self.can_be_validated = all(is_self_contained(files[name]) for name in filter(_SCHEMA.fullmatch, files))
        self._plain_by_name: dict[str, str] = {}

    @cached_property
    def archive(self) -> bytes:
        return archive_of(self._files)

    @cached_property
    def later_archive(self) -> bytes:
        return archive_of({name: with_later_clock(text) for name, text in self._files.items()})

    @cached_property
    def steady_archive(self) -> bytes | None:
        """The chart, edited to fail if it calls a varying function. None if `tpl` could reach one in another text."""
        files = self._files.items()
        edited = {name: failing_where_it_varies(text) if _TEMPLATE.fullmatch(name) else text for name, text in files}
        return None if needs_of(edited.values()).varies else archive_of(edited)

    def plain_texts(self, passed: set[bytes], budget: Budget) -> Iterator[str]:
        """Yield the texts from which a template takes words that are no secret. `passed` files were given as values."""
        yield self._templates_text
        for name, content in self._files.items():
            budget.check_time()
            if content not in passed and not _WITHOUT_VALUES.fullmatch(name) and not _DEFAULTS.fullmatch(name):
                if name not in self._plain_by_name:
                    self._plain_by_name[name] = self._scripts_and_configuration(name, content)
                yield self._plain_by_name[name]

    @cached_property
    def _templates_text(self) -> str:
        templates = (self._files[name] for name in filter(_WITHOUT_VALUES.fullmatch, self._files))
        return b"\n".join(templates).decode(errors="replace")

    def _scripts_and_configuration(self, name: str, content: bytes) -> str:
        """Return, masked, a file or the texts in a YAML file, if they have several words. A lone one may be a token."""
        if name.endswith((".md", ".json")):
            return ""
        parts = _yaml_or_nothing(content) if name.endswith((".yaml", ".yml")) else content.decode(errors="replace")
        return "\n".join(text for text in leaf_texts(self._masker.mask(parts)) if " " in text.strip())


class PreparedCharts:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._charts: LRUCache[object, PreparedChart] = LRUCache(MAX_PREPARED_BYTES, lambda chart: chart.size)
        self._lock = threading.Lock()

    def get(self, files: dict[str, bytes], masker: Masker, budget: Budget) -> PreparedChart:
        key = tuple(files.items()), masker
        with self._lock:
            chart = self._charts.get(key)
        if chart:
            budget.spend(chart.cost)  # An app costs the same whatever is cached.
            return chart
        chart = PreparedChart(files, masker, budget)
        if chart.size <= MAX_PREPARED_BYTES:
            with self._lock:
                self._charts[key] = chart
        return chart


def _yaml_or_nothing(content: bytes) -> list[Any]:
    """Parse a file that Helm may never read, so that no fault of it fails the app."""
    with suppress(InvalidSourceData, OverBudget):
        if len(content) <= _MAX_OTHER_YAML_BYTES:
            return documents_in(content, Budget())
    return []


def documents_in(value_file: bytes, budget: Budget) -> list[Any]:
    """Parse a value file. A broken later document, which only Helm 4 minds, gives a None."""
    try:
        return [document.value for document in read_documents(value_file, "a value file", budget)]
    except InvalidSourceData:
        return [read_first_document(value_file, "a value file", budget).value, None]

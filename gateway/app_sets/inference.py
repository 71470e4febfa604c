"""Infers a row's unknown parameters, by matching the template's fields against those of the generated Application."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.app_sets.app_template import NAME, NAMESPACE, PROJECT, ApplicationTemplate, Field
from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import UNKNOWN, Parameters, may_have_unknown_key
from gateway.app_sets.rows import Row
from gateway.app_sets.spec import lookup
from gateway.app_sets.templates import PartialText, match_partial_text
from gateway.errors import InvalidSourceData
from gateway.model.application import App

_MAX_ROUNDS = 5
_STEPS_PER_FIELD = 200
_NOT_A_CREDENTIAL = re.compile(r"(?i)(?:tag|image|repository|version|revision|branch|sha|host|hostname|namespace)$")
_Proven = dict[tuple[str, ...], str]


def infer_parameters(row: Row, app_template: ApplicationTemplate, app: App, budget: StepBudget) -> Parameters | None:
    """Return the row's parameters with all that the app's fields prove, or None if they contradict it or each other."""
    evidence: list[tuple[PartialText, str]] = []
    for field, text in _fields(app, app_template):
        budget.grant(_STEPS_PER_FIELD)
        if field == NAME or not app_template.is_exempt(field, app.name):
            try:
                evidence.append((app_template.render(field, row.unpack_for(budget), budget, partial=True), text))
            except InvalidSourceData:
                continue  # such a field proves nothing
    proven: _Proven = {}
    for _ in range(_MAX_ROUNDS):  # a parameter proven by one field can decide how another field splits
        before = len(proven)
        for pattern, text in evidence:
            budget.spend(len(pattern) * (1 + len(text) // 64) if isinstance(pattern, tuple) else 1)
            found = match_partial_text(pattern, text, proven)
            if found is None:
                return None
            proven |= found
        if len(proven) == before:
            break
    parameters = row.unpack()
    for path, text in proven.items():
        if text != "<no value>" and not text.startswith("{{"):  # how each mode prints a missing parameter
            _put(parameters, path, text)
    return parameters


def _put(parameters: Parameters, path: tuple[str, ...], text: str) -> None:
    """Set the parameter at `path`, if it is unknown and the generator could have produced it."""
    holder: Any = parameters
    for key in path[:-1]:
        if holder.get(key, UNKNOWN) is UNKNOWN:
            holder[key] = {}
        holder = holder[key]
        if not isinstance(holder, dict):
            return
    if holder.get(path[-1], UNKNOWN) is UNKNOWN and (
        path[0] in parameters or may_have_unknown_key(parameters, path[0])
    ):
        holder[path[-1]] = text


def _fields(app: App, app_template: ApplicationTemplate) -> Iterator[tuple[Field, str]]:
    """Yield each field that the template sets and the app's record keeps, with its text in the app."""
    fields: dict[Field, str | None] = {
        PROJECT: app.project,
        NAMESPACE: app.destination.namespace,
        ("spec", "destination", "server"): app.destination.server,
        ("spec", "destination", "name"): app.destination.name,
        **{("metadata", "labels", key): value for key, value in app.labels.items()},
    }
    several = bool(lookup(app_template.template, ("spec", "sources")))
    for position, pinned in enumerate(() if app.hydrator else app.sources[: None if several else 1]):
        source = pinned.source
        place: Field = ("spec", "sources", position) if several else ("spec", "source")
        texts = {
            "path": source.path,
            "chart": source.chart,
            "ref": source.ref,
            "targetRevision": source.target_revision,
        }
        # A URL that lost its credentials is not the text that the template gave, so nothing is inferred from it.
        if source.fetch_url == source.repo_url:
            texts["repoURL"] = source.repo_url
        fields |= {(*place, key): text for key, text in texts.items()}
        for number, file in enumerate(source.value_files):
            if not (source.written_url and "://" in file):
                fields[*place, "helm", "valueFiles", number] = file
        fields |= dict(_helm_fields(source.helm, (*place, "helm"), app_template))
    yield NAME, app.name
    yield from ((field, text or "") for field, text in fields.items() if lookup(app_template.template, field))


def _helm_fields(
    helm: bytes | None, place: Field, app_template: ApplicationTemplate
) -> Iterator[tuple[Field, str | None]]:
    block = msgspec.json.decode(helm) if helm else {}
    release = block.get("releaseName")
    if isinstance(release, str):
        yield (*place, "releaseName"), release
    parameters = block.get("parameters")
    for number, parameter in enumerate(parameters if isinstance(parameters, list) else ()):
        entry = (*place, "parameters", number)
        name = lookup(parameter, ("name",))
        value = lookup(parameter, ("value",))
        # A parameter inferred under another name would escape masking, so only those that hold no credential count.
        if (
            name == lookup(app_template.template, (*entry, "name"))
            and isinstance(value, str)
            and _NOT_A_CREDENTIAL.search(str(name))
        ):
            yield (*entry, "value"), value

"""Generates a set's whole Applications, as the controller does. Only those that are asked for are rendered."""

from collections.abc import Iterable, Set
from functools import cached_property
from typing import NamedTuple

import msgspec

from gateway.app_sets.app_template import parse_patch
from gateway.app_sets.application_fields import known_fields, normalized, rendered_fields
from gateway.app_sets.budget import StepBudget
from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.parameters import Parameters, as_json
from gateway.app_sets.row_index import NamedRow
from gateway.app_sets.rows import Row
from gateway.app_sets.spec import Json, SetSpec, lookup, read
from gateway.app_sets.template_patch import with_patch
from gateway.app_sets.templates import Renderer, cause_of
from gateway.app_sets.validation import Validator, kubernetes_refusal
from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.model.app_set import AppSet
from gateway.model.installation import Installation
from gateway.model.projects import project_allows_repo

RESOURCES_FINALIZER = "resources-finalizer.argocd.argoproj.io"
_API_VERSION = "argoproj.io/v1alpha1"
_MAX_CANDIDATES = 200
_PROGRESSIVE_SYNCS = "applicationsetcontroller.enable.progressive.syncs"


class GeneratedApp(NamedTuple):
    manifest: Json  # not masked
    refusal: str | None = None  # why it is neither created nor updated


class Generation:
    """What one evaluation of a set generates."""

    def __init__(self, app_set: AppSet, installation: Installation, evaluation: Evaluation) -> None:
        self.app_set, self.repositories = app_set, evaluation.repositories
        self._installation, self._rows, self._templates = installation, evaluation.row_index, evaluation.templates
        self._subject = f"ApplicationSet {app_set.namespace}/{app_set.name}"
        self._rendered: dict[str, GeneratedApp | GatewayError] = {}

    @cached_property
    def names(self) -> Set[str]:
        """The names that the set certainly generates."""
        certain, duplicated = self._rows.certain.keys(), self._rows.duplicated.keys()
        return certain | duplicated if duplicated else certain

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        """Why the set may generate more than `names`."""
        causes = (
            entry.row.error or entry.incomplete_reason
            for entry in self._rows.uncertain()
            if not isinstance(entry.row.error, InvalidSourceData)
        )
        return tuple(dict.fromkeys(f"{self._subject}: {cause or 'a name cannot be reproduced'}" for cause in causes))

    @cached_property
    def failures(self) -> tuple[GatewayError, ...]:
        """The rows that fail in the controller too, which then changes none of the set's apps."""
        errors = (entry.row.error for entry in self._rows.uncertain())
        messages = dict.fromkeys(str(error) for error in errors if isinstance(error, InvalidSourceData))
        return tuple(InvalidSourceData(f"{self._subject}: {message}") for message in messages)

    def may_generate(self, name: str) -> bool:
        return name in self.names or self._rows.candidates(name, _MAX_CANDIDATES) != []

    def differing_from(self, other: "Generation") -> set[str]:
        """Return the names that only one of the two has, and those whose row or template differs."""
        if self._rows is other._rows:
            return set()
        if self._shared_settings != other._shared_settings:
            return {*self.names, *other.names}
        templates = list(map(_canonical, self._templates))
        other_templates = list(map(_canonical, other._templates))

        def is_alike(one: NamedRow, another: NamedRow) -> bool:
            return (
                one.row.packed == another.row.packed and templates[one.generator] == other_templates[another.generator]
            )

        ours, theirs = self._rows.certain, other._rows.certain
        differing = set(ours.keys() ^ theirs.keys())
        differing.update(name for name, entry in ours.items() if name in theirs and not is_alike(entry, theirs[name]))
        return differing | (self._rows.duplicated.keys() ^ other._rows.duplicated.keys())

    async def applications(self, names: Iterable[str] | None = None) -> dict[str, GeneratedApp | GatewayError]:
        """Render the Applications with these names, or all. A name that the set does not generate is left out.

        InvalidSourceData means that the controller fails on the row too. After any other error, only it can know.
        """
        wanted = [name for name in (self.names if names is None else names) if name in self.names]
        if missing := [name for name in wanted if name not in self._rendered]:
            # Each call has its own, since neither may be used from two threads.
            renderer = Renderer(bool(self._spec.go_template), self._spec.go_template_options or ())
            budget = StepBudget()
            for name in missing:
                try:
                    budget.raise_if_too_many_failures()
                    self._rendered[name] = await budget.run(self._application, name, renderer, budget)
                except GatewayError as error:
                    self._rendered[name] = type(error)(f"{self._subject}: {error}")
        return {name: self._rendered[name] for name in wanted}

    @cached_property
    def _spec(self) -> SetSpec:
        return read(msgspec.json.decode(self.app_set.spec), SetSpec, "its spec")

    @cached_property
    def _shared_settings(self) -> bytes:
        """All of the spec that bears on every row alike."""
        spec = msgspec.json.decode(self.app_set.spec)
        return _canonical({key: value for key, value in spec.items() if key not in ("generators", "template")})

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self._installation)

    def _application(self, name: str, renderer: Renderer, budget: StepBudget) -> GeneratedApp:
        entries = self._rows.duplicated.get(name) or [self._rows.certain[name]]
        application = self._render(entries[0], renderer, budget)
        self._require_admitted(entries[0].row, application["spec"].get("project") or "default")
        if len(entries) > 1:
            refusal: str | None = f"{len(entries)} rows render this name"
        else:
            refusal = self._validator.refusal(application) or kubernetes_refusal(application)
        return GeneratedApp(self._as_written(normalized(application)), refusal)

    def _render(self, entry: NamedRow, renderer: Renderer, budget: StepBudget) -> Json:
        parameters: Parameters = entry.row.unpack_for(budget)

        def render(source: str, where: str) -> str:
            if "{{" not in source:
                return source
            budget.grant(len(source))  # The free steps of a row are meant for one field.
            text = renderer.render(source, parameters, budget, where, partial=False)
            if not isinstance(text, str):
                raise SourceUnavailable(f"{where} cannot be reproduced: {cause_of(text)}")
            return text

        template, policy = self._templates[entry.generator], self._spec.sync_policy
        if parameters:
            application = rendered_fields(template, render)
            if not (policy and policy.preserve_resources_on_deletion):
                application["metadata"].setdefault("finalizers", [RESOURCES_FINALIZER])
        else:  # The controller renders nothing for an empty row, and adds no finalizer.
            application = known_fields(template)
        if self._spec.template_patch:
            patch = parse_patch(render(self._spec.template_patch, "templatePatch"), budget)
            application = with_patch(application, as_json(patch))
        return application

    def _require_admitted(self, row: Row, project: str) -> None:
        installation = self._installation
        if project not in installation.projects and not installation.projects_error:
            return  # It is refused, and belongs to no team.
        if not all(project_allows_repo(installation, project, url) for url in row.repositories):
            raise Forbidden("its parameters come from a repository that this app's project does not admit")

    def _as_written(self, application: Json) -> Json:
        """Add what the controller sets on each Application as it writes it."""
        app_set, spec = self.app_set, application["spec"]
        automated = spec.get("syncPolicy", {}).get("automated")
        if automated is not None and self._syncs_in_steps:
            automated["enabled"] = False
        metadata = application["metadata"] | {
            "name": application["metadata"].get("name", ""),
            "namespace": app_set.namespace,
            "ownerReferences": [owner_reference(app_set)],
        }
        return {"apiVersion": _API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}

    @cached_property
    def _syncs_in_steps(self) -> bool:
        """Whether the controller syncs the apps itself, for which it turns their automated sync off."""
        app_set = self.app_set
        is_enabled = self._installation.parameters.get(_PROGRESSIVE_SYNCS, "").lower() == "true"
        has_steps = app_set.rolling_sync and bool(lookup(self._spec.strategy, ("rollingSync", "steps")))
        return has_steps and (is_enabled or app_set.rollout is not None)


def owner_reference(app_set: AppSet) -> Json:
    reference = {"apiVersion": _API_VERSION, "kind": "ApplicationSet", "name": app_set.name}
    uid = {"uid": app_set.uid} if app_set.uid else {}
    return reference | uid | {"controller": True, "blockOwnerDeletion": True}


def _canonical(value: Json) -> bytes:
    return msgspec.json.encode(value, order="sorted")

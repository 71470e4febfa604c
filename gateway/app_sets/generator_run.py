"""Runs a set's generators once, and renders the name of each row."""

import logging
from dataclasses import dataclass, field

import msgspec

from gateway.app_sets.app_template import NAME, PROJECT, ApplicationTemplate
from gateway.app_sets.budget import StepBudget
from gateway.app_sets.generators import Generators
from gateway.app_sets.git_generator import GitGenerator, GitSettings, ParsedFiles
from gateway.app_sets.repositories import Repositories
from gateway.app_sets.row_index import NamedRow, RowIndex
from gateway.app_sets.rows import Row, failed_row
from gateway.app_sets.spec import Json, SetSpec, kinds_of, lookup, read
from gateway.app_sets.templates import ANYTHING, PartialText, Renderer
from gateway.errors import GatewayError, InvalidSourceData
from gateway.model.app_set import AppSet

log = logging.getLogger(__name__)


@dataclass
class RunCache:
    """Holds, by generator number, what the next run of the same spec can reuse."""

    files: dict[int, ParsedFiles] = field(default_factory=dict)
    entries: dict[int, dict[bytes, NamedRow]] = field(default_factory=dict)


@dataclass
class GeneratorRun:
    repositories: Repositories
    settings: GitSettings
    earlier: RunCache
    reusable: RunCache = field(default_factory=RunCache)
    app_templates: list[ApplicationTemplate] = field(default_factory=list)
    row_index: RowIndex = field(default_factory=RowIndex)

    async def perform(self, app_set: AppSet) -> None:
        try:
            spec = read(msgspec.json.decode(app_set.spec), SetSpec, "its spec")
            renderer = Renderer(bool(spec.go_template), spec.go_template_options or ())
            for entry in spec.generators or ():
                if not kinds_of(entry):
                    self._fail(InvalidSourceData("it has a generator of a kind that Argo CD 3.4 does not know"))
                for kind in kinds_of(entry):
                    try:
                        await self._generate(kind, entry, spec, renderer)
                    except GatewayError as error:
                        self._fail(error)
                    except Exception:
                        log.exception("%s: its %s generator failed", app_set.id, kind)
                        self._fail(GatewayError(f"running its {kind} generator failed; the gateway's log says why"))
        except GatewayError as error:
            self._fail(error)

    def _fail(self, error: GatewayError) -> None:
        self.row_index.add(NamedRow(failed_row(error), -1, ANYTHING))

    async def _generate(self, kind: str, generator: Json, spec: SetSpec, renderer: Renderer) -> None:
        number, budget = len(self.app_templates), StepBudget()
        app_template = ApplicationTemplate(kind, lookup(generator, (kind, "template")), spec, renderer)
        self.app_templates.append(app_template)
        project = str(lookup(app_template.template, PROJECT) or "default")
        files = self.earlier.files.get(number, {}), self.reusable.files.setdefault(number, {})
        git = GitGenerator(self.repositories, project, self.settings, renderer, budget, *files)
        rows = await Generators(self.repositories.installation, renderer, git, budget).rows(kind, generator)
        earlier, kept = self.earlier.entries.get(number, {}), self.reusable.entries.setdefault(number, {})
        for row in rows:
            await budget.yield_if_due()
            entry = earlier.get(row.packed)
            if entry is None or entry.row != row:
                budget.raise_if_too_many_failures()
                entry = await _render_name(row, number, app_template, budget)
            if not entry.row.partial:
                kept[row.packed] = entry
            self.row_index.add(entry)


async def _render_name(row: Row, generator: int, app_template: ApplicationTemplate, budget: StepBudget) -> NamedRow:
    unpatched: list[PartialText] = [ANYTHING]

    def render() -> PartialText:
        parameters = row.unpack_for(budget)
        unpatched[0] = app_template.unpatched(NAME, parameters, budget, partial=row.partial)
        return app_template.patched(NAME, unpatched[0], parameters, budget, partial=row.partial)

    try:
        return NamedRow(row, generator, await budget.run(render))
    except GatewayError as error:
        # If only the patch failed, the name without it tells whose error this most likely is.
        return NamedRow(row.with_provenance_of(failed_row(error)), generator, unpatched[0])

"""One run of a set: its generators, then each row's name."""

import logging
from dataclasses import dataclass, field

import msgspec

from gateway.model.app_set import AppSet
from gateway.model.errors import GatewayError, InvalidSourceData
from gateway.values.app_sets.blueprint import NAME, PROJECT, Blueprint
from gateway.values.app_sets.budget import Budget
from gateway.values.app_sets.catalogue import Catalogue, Entry
from gateway.values.app_sets.generators import Generators
from gateway.values.app_sets.git_generator import GitGenerator, GitSettings, ParsedFiles
from gateway.values.app_sets.repositories import Repositories
from gateway.values.app_sets.rows import Row, failed_row
from gateway.values.app_sets.spec import Json, SetSpec, kinds_of, lookup, read
from gateway.values.app_sets.templates import ANYTHING, Pattern, Renderer

log = logging.getLogger(__name__)


@dataclass
class Reusable:
    """What the next run of the same spec need not do again, by generator."""

    files: dict[int, ParsedFiles] = field(default_factory=dict)
    entries: dict[int, dict[bytes, Entry]] = field(default_factory=dict)


@dataclass
class Run:
    repositories: Repositories
    settings: GitSettings
    earlier: Reusable
    reusable: Reusable = field(default_factory=Reusable)
    blueprints: list[Blueprint] = field(default_factory=list)
    catalogue: Catalogue = field(default_factory=Catalogue)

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
        self.catalogue.add(Entry(failed_row(error), -1, ANYTHING))

    async def _generate(self, kind: str, generator: Json, spec: SetSpec, renderer: Renderer) -> None:
        number, budget = len(self.blueprints), Budget()
        blueprint = Blueprint(kind, lookup(generator, (kind, "template")), spec, renderer)
        self.blueprints.append(blueprint)
        project = str(lookup(blueprint.template, PROJECT) or "default")
        files = self.earlier.files.get(number, {}), self.reusable.files.setdefault(number, {})
        git = GitGenerator(self.repositories, project, self.settings, renderer, budget, *files)
        rows = await Generators(self.repositories.installation, renderer, git, budget).rows(kind, generator)
        earlier, kept = self.earlier.entries.get(number, {}), self.reusable.entries.setdefault(number, {})
        for row in rows:
            await budget.breathe()
            entry = earlier.get(row.packed)
            if entry is None or entry.row != row:
                budget.stop_if_hopeless()
                entry = await _named(row, number, blueprint, budget)
            if not entry.row.partial:
                kept[row.packed] = entry
            self.catalogue.add(entry)


async def _named(row: Row, generator: int, blueprint: Blueprint, budget: Budget) -> Entry:
    unpatched: list[Pattern] = [ANYTHING]

    def render() -> Pattern:
        parameters = row.unpack_for(budget)
        unpatched[0] = blueprint.unpatched(NAME, parameters, budget, partial=row.partial)
        return blueprint.patched(NAME, unpatched[0], parameters, budget, partial=row.partial)

    try:
        return Entry(row, generator, await budget.run(render))
    except GatewayError as error:
        # If only the patch failed, the name without it tells whose error this most likely is.
        return Entry(row.resting_on(failed_row(error)), generator, unpatched[0])

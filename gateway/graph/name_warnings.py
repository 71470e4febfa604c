"""Warns of names that match nothing which the caller may see, and suggests the nearest that they may.

Only the caller's own view is consulted, so a hidden name gets the same warning as one that does not exist.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from gateway.errors import GatewayError
from gateway.fleet.known_names import Examples, KnownNames
from gateway.fleet.view import APP_TYPES, ObjectLocator, read_id
from gateway.formats.nearest import did_you_mean, nearest_names, shortlist
from gateway.graph.context import Context
from gateway.graph.execution.planning import Plan
from gateway.graph.execution.steps import Step
from gateway.graph.filter_warnings import MAX_VALUE_LENGTH, MAX_WARNINGS, Filter, terms_of
from gateway.ledger.service import Ledger
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.runtime.yielding import in_chunks

if TYPE_CHECKING:
    from gateway.ledger.past_names import PastNames

_FACETS = {
    "name": "name",
    "project": "project",
    "service": "service",
    "environment": "environment",
    "appSet": "app_set",
}
_LOOK_UPS = {"gitOpsApp": "app", "cdApp": "app", "gitOpsService": "service", "gitOpsAppSet": "ApplicationSet"}
_APPS_YET_TO_EXIST = "gitOpsAwaitedApps"


class NameWarning(TypedDict):
    """An entry of `extensions.warnings`."""

    code: str
    message: str
    field: str
    value: str
    nearest: list[str]
    path: NotRequired[list[str]]  # of a look-up that gave null


async def name_warnings(
    plan: Plan, data: Mapping[str, Any] | None, context: Context, ledger: Ledger, examples: Examples
) -> list[NameWarning]:
    """Return the warnings for an operation that gave `data`. Where it is unknown whether a name exists, give none."""
    if not data:
        return []
    look_ups = [step for step in plan.steps if step.name in _LOOK_UPS and data[step.key] is None]
    named = _named_values(plan.filters, failed={key for key, value in data.items() if value is None})
    if not look_ups and not named:
        return []
    checker = _Checker(context, ledger, examples)
    warnings: list[NameWarning] = []
    for step in look_ups[:MAX_WARNINGS]:
        with suppress(GatewayError):
            warnings += await checker.check_look_up(step)
    for (field, in_past), values in named.items():
        with suppress(GatewayError):
            warnings += await checker.check_term(field, values, MAX_WARNINGS - len(warnings), in_past=in_past)
    return warnings


def _named_values(filters: Iterable[Filter], failed: Collection[str]) -> dict[tuple[str, bool], dict[str, None]]:
    """Return the distinct values in order, by their field and by whether they are matched against the past."""
    named: dict[tuple[str, bool], dict[str, None]] = {}
    for each in filters:
        in_past = each.type_name == "GitOpsScope"
        if each.type_name != "GitOpsAppFilter" and not in_past:
            continue
        if each.field_name == _APPS_YET_TO_EXIST or (in_past and each.key in failed):
            continue
        for term in terms_of(each.where):
            for field in _FACETS:
                if values := term.get(field):
                    named.setdefault((field, in_past), {}).update(dict.fromkeys(values))
    return named


class _Checker:
    def __init__(self, context: Context, ledger: Ledger, examples: Examples) -> None:
        self._context, self._ledger = context, ledger
        self._view = context.fresh_view()  # so that checking adds no error or stale plane to the reply
        self._today = KnownNames(context.fresh_view(), examples)

    @cached_property
    def _past(self) -> "PastNames":
        from gateway.ledger.past_names import PastNames  # It loads SQLAlchemy.

        return PastNames(self._ledger, self._context.fresh_view())

    async def check_term(self, field: str, values: Collection[str], most: int, *, in_past: bool) -> list[NameWarning]:
        facet = _FACETS[field]
        unknown = await self._today.unknown(facet, values) if most else []
        if unknown and in_past:
            recorded = await self._past.values(facet, among=set(unknown))
            unknown = [value for value in unknown if value not in recorded]
        if not unknown:
            return []
        known = set(await self._today.values(facet))
        if in_past:
            known |= await self._past.values(facet)
        has = "has or had" if in_past else "has"
        problem = f"where.{field}: no app that you may see {has} the {field}"
        return [await _misspelt(problem, field, value, known) for value in unknown[:most]]

    async def check_look_up(self, step: Step) -> list[NameWarning]:
        arguments, noun = step.arguments, _LOOK_UPS[step.name]
        name = arguments.get("name")
        if arguments.get("id") is not None:
            return await self._check_id(step) if noun == "app" else []
        if name is None:
            return []
        locator = ObjectLocator(
            name, arguments.get("namespace", arguments.get("app_namespace")), arguments.get("plane")
        )
        known, namesakes = await self._known(noun, locator)
        problem = f"{step.name}: no {noun} that you may see has the name"
        if name not in known:
            warning = await _misspelt(problem, "name", name, known)
        elif namesakes and not any(_is_at(each, locator) for each in namesakes):
            places = [f"{each.plane}/{each.namespace}/{each.name}" for each in namesakes[:3]]
            message = f'{problem} "{name}" in that plane and namespace. There is {", ".join(places)}.'
            warning = NameWarning(code="UNKNOWN_NAME", message=message, field="name", value=name, nearest=places)
        else:
            return []  # The field is null because of an error, or the object has just appeared.
        warning["path"] = [step.key]
        return [warning]

    async def _check_id(self, step: Step) -> list[NameWarning]:
        """Warn if the name in an app's id is nobody's. Raises BadUserInput for an id that the look-up has refused."""
        name = read_id(step.arguments["id"], APP_TYPES, "id").name
        known = await self._today.values("name")
        if name in known:
            return []
        problem = f"{step.name}: no app that you may see has the id"
        warning = await _misspelt(problem, "id", step.arguments["id"], known, part=name)
        warning["path"] = [step.key]
        return [warning]

    async def _known(self, noun: str, locator: ObjectLocator) -> tuple[Collection[str], Sequence[App | AppSet]]:
        """Return the names that the caller may see, and the objects that have this one."""
        if noun == "service":
            return await self._today.values("service"), []
        names = await self._today.values("name")  # It raises if apps are missing, which may also hide a set.
        if noun == "app":
            return names, self._view.apps(None, {"name": [locator.name]}).items
        self._view.app_set(locator)  # It raises if the look-up failed because sets are missing.
        sets = self._view.app_sets_in_view(None).items
        return {each.name for each in sets}, [each for each in sets if each.name == locator.name]


def _is_at(item: App | AppSet, locator: ObjectLocator) -> bool:
    return locator.namespace in (None, item.namespace) and locator.plane in (None, item.plane)


async def _misspelt(problem: str, field: str, value: str, known: Collection[str], part: str = "") -> NameWarning:
    """Make the warning. `part` is the name within `value`, if that is more than a name."""
    value, word = value[:MAX_VALUE_LENGTH], (part or value)[:MAX_VALUE_LENGTH]
    candidates: list[str] = []
    async for chunk in in_chunks(list(known)):
        candidates += shortlist(word, chunk)
    nearest = nearest_names(word, candidates)
    message = f'{problem} "{value}".{did_you_mean(nearest)}'
    return NameWarning(code="UNKNOWN_NAME", message=message, field=field, value=value, nearest=nearest)

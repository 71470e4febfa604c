"""Warns of filter values that can match nothing, because the empty list that they give reads as "all is well"."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypedDict

from gateway.formats.nearest import did_you_mean, nearest_names
from gateway.model.statuses import HEALTH_STATUSES, OPERATION_PHASES, SYNC_STATUSES

MAX_WARNINGS = 10  # in one reply
MAX_VALUE_LENGTH = 100
_STATUSES = {"health": HEALTH_STATUSES, "sync": SYNC_STATUSES, "phase": OPERATION_PHASES}
_LOWER_CASE_STATUSES = {field: {status.lower() for status in statuses} for field, statuses in _STATUSES.items()}

Where = Mapping[str, Any]  # a `where` argument, with its fields under their GraphQL names


class Filter(NamedTuple):
    """A `where` argument, with the field that it is given to."""

    where: Where
    type_name: str
    field_name: str
    key: str  # the field's alias, or else its name


class FilterWarning(TypedDict):
    """An entry of `extensions.warnings`."""

    code: str
    message: str
    field: str
    value: str
    knownValues: list[str]


def filter_warnings(filters: Iterable[Filter], planes: Collection[str]) -> list[FilterWarning]:
    """Return one warning for each unknown status or plane that the filters name, at any depth."""
    warnings: dict[str, FilterWarning] = {}
    for each in filters:
        for term in terms_of(each.where):
            for warning in _check(term, planes):
                warnings.setdefault(warning["message"], warning)
                if len(warnings) == MAX_WARNINGS:
                    return list(warnings.values())
    return list(warnings.values())


def terms_of(where: Where) -> Iterator[Where]:
    """Yield the filter and every filter within it."""
    yield where
    for branch in where.get("anyOf") or ():
        yield from terms_of(branch)
    if where.get("not"):
        yield from terms_of(where["not"])


def _check(term: Where, planes: Collection[str]) -> Iterator[FilterWarning]:
    for field, statuses in _STATUSES.items():
        for value in dict.fromkeys(term.get(field) or ()):
            if value.lower() not in _LOWER_CASE_STATUSES[field]:
                yield _warning(field, value, statuses)
    for value in dict.fromkeys(term.get("plane") or ()):
        if value not in planes:
            yield _warning("plane", value, planes)


def _warning(field: str, value: str, known: Collection[str]) -> FilterWarning:
    value = value[:MAX_VALUE_LENGTH]
    suggestion = did_you_mean(nearest_names(value, known))
    message = f'where.{field}: "{value}" is not a known value.{suggestion} The known values are {", ".join(known)}.'
    return FilterWarning(
        code="UNKNOWN_FILTER_VALUE", message=message, field=field, value=value, knownValues=list(known)
    )

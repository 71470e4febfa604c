"""Joins and filters rows as the matrix and merge generators do, even when the rows are partly unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.parameters import (
    UNKNOWN,
    Parameters,
    PartialMap,
    StringMap,
    as_json,
    as_partial,
    leaves,
    may_have_unknown_key,
)
from gateway.app_sets.rows import Row, failed_row
from gateway.app_sets.templates import go_text
from gateway.errors import InvalidSourceData, LimitExceeded
from gateway.formats.json import json_equal
from gateway.formats.selectors import Selector

MAX_UNCERTAIN_PAIRS = 1_000_000
_Writes = dict[tuple[int, str], Any]


@dataclass(slots=True)
class MergeRow:
    """A row being merged. As in the controller, the rows of a matrix share the nested maps of its first generator."""

    row: Row
    parameters: Parameters


def holds_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(holds_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN


def may_select(selector: Selector, parameters: Parameters, *, enter_string_maps: bool = True) -> bool:
    """Say whether the selector may keep the row. It is False only if the row is certainly dropped."""
    flat = dict(leaves(parameters, enter_string_maps=enter_string_maps))
    unknown = tuple(f"{key}." for key, value in flat.items() if holds_unknown(value))
    for requirement in selector.requirements:
        key = requirement.key
        if f"{key}.".startswith(unknown) or (key not in flat and may_have_unknown_key(parameters, key)):
            continue
        if not requirement.holds({key: go_text(flat[key])} if key in flat else {}):
            return False
    return True


def matrix_row(first: Parameters, second: Parameters, go: bool) -> Parameters:
    """Combine two rows into one row of a matrix. `second` is changed in place."""
    if go:
        return _overridden(second, first, None)
    both = {key: _legacy_text(value) for key, value in first.items()}
    for key, value in second.items():
        text = _legacy_text(value)
        if both.get(key, UNKNOWN) is UNKNOWN:
            both[key] = text
        elif text not in (UNKNOWN, both[key]):
            raise InvalidSourceData(f"both generators of a matrix set {key}, which needs goTemplate")
    return _inherit_unknown_keys(both, first, second)


def _legacy_text(value: Any) -> Any:
    return UNKNOWN if holds_unknown(value) else go_text(value)


def _inherit_unknown_keys(parameters: Parameters, *sources: Parameters) -> Parameters:
    prefixes = {source.prefix for source in sources if isinstance(source, PartialMap)}
    return as_partial(parameters, prefixes.pop() if len(prefixes) == 1 else "") if prefixes else parameters


def _overridden(target: Parameters, source: Parameters, writes: _Writes | None, deep: bool = True) -> Parameters:
    if type(source) is PartialMap:
        target.update({key: UNKNOWN for key in target if key not in source and may_have_unknown_key(source, key)})
    if deep:
        _override(target, source, writes)
    else:
        target.update(source)
    return _inherit_unknown_keys(target, target, source)


def _override(target: Parameters, source: Parameters, writes: _Writes | None) -> None:
    """Merge `source` into `target` as Go's mergo library does with its override option."""
    if type(target) is StringMap and type(source) is not StringMap and source:
        raise InvalidSourceData("a map cannot override a generator's values or a cluster's metadata; Argo CD fails too")
    for key, value in source.items():
        present = target.get(key)
        if isinstance(value, dict) and present and isinstance(present, dict):
            _override(present, value, writes)
        else:
            if writes is not None and not json_equal(writes.setdefault((id(target), key), value), value):
                value = writes[id(target), key] = UNKNOWN  # rows share this map, and their order is random
            target[key] = value


async def merged(
    children: Sequence[list[MergeRow]], keys: Sequence[str], go: bool, budget: StepBudget
) -> list[MergeRow]:
    base = children[0]
    identities = await _identities(base, keys, budget)
    for child in children[1:]:
        others = list(zip(await _identities(child, keys, budget), child, strict=True))
        certain = {identity: other for identity, other in others if None not in identity}
        uncertain = [pair for pair in others if None in pair[0]]
        unsure = sum(None in identity for identity in identities)
        if len(uncertain) * len(base) + unsure * len(others) > MAX_UNCERTAIN_PAIRS:
            raise LimitExceeded("too many rows of a merge have unknown mergeKeys")
        writes: _Writes = {}
        for identity, merge_row in zip(identities, base, strict=True):
            await budget.yield_if_due()
            if other := certain.get(identity):
                _apply(merge_row, other, writes, go)
                continue
            for candidate, other in others if None in identity else uncertain:
                if all(None in pair or pair[0] == pair[1] for pair in zip(identity, candidate, strict=True)):
                    _mark_possibly_overridden(merge_row, other, keys)
                    await budget.yield_if_due()
        if any(value is UNKNOWN for value in writes.values()):
            for merge_row in base:
                if not merge_row.row.partial and holds_unknown(merge_row.parameters):
                    reason = (
                        "several rows of a merge override one shared map, in an order that Argo CD leaves to chance"
                    )
                    merge_row.row = msgspec.structs.replace(merge_row.row, incomplete_reason=reason)
    return base


def _apply(merge_row: MergeRow, other: MergeRow, writes: _Writes, go: bool) -> None:
    try:
        merge_row.parameters = _overridden(merge_row.parameters, other.parameters, writes, deep=go)
    except InvalidSourceData as error:
        merge_row.row = merge_row.row.with_provenance_of(failed_row(error))
    merge_row.row = merge_row.row.with_provenance_of(other.row)


def _mark_possibly_overridden(merge_row: MergeRow, other: MergeRow, keys: Sequence[str]) -> None:
    """Mark as unknown all that `other` could change, since it is not known whether it overrides this row."""
    parameters, source = merge_row.parameters, other.parameters
    for key in {*source, *(key for key in parameters if may_have_unknown_key(source, key))}.difference(keys):
        parameters[key] = _either(parameters.get(key, UNKNOWN), source.get(key, UNKNOWN))
    merge_row.parameters = _inherit_unknown_keys(parameters, parameters, source)
    merge_row.row = merge_row.row.with_provenance_of(other.row)


def _either(present: Any, override: Any) -> Any:
    if isinstance(present, dict) and isinstance(override, dict):
        return type(present)(present | {key: _either(present.get(key, UNKNOWN), override[key]) for key in override})
    return present if json_equal(present, override) else UNKNOWN


async def _identities(rows: list[MergeRow], keys: Sequence[str], budget: StepBudget) -> list[tuple[bytes | None, ...]]:
    """Encode each row's mergeKeys as JSON, with None where one is unknown."""
    identities, seen = [], set()
    for merge_row in rows:
        await budget.yield_if_due()
        values = (
            merge_row.parameters.get(key, UNKNOWN if may_have_unknown_key(merge_row.parameters, key) else None)
            for key in keys
        )
        identity = tuple(
            None if holds_unknown(value) else msgspec.json.encode(as_json(value), order="sorted") for value in values
        )
        if not merge_row.row.partial:
            if identity in seen:
                raise InvalidSourceData("two rows of one generator in a merge have the same mergeKeys")
            seen.add(identity)
        identities.append(identity)
    return identities

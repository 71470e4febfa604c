"""Runs one entry of `generators`. A part that fails becomes a row with an error, so the other rows still work."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from gateway.app_sets import matrix_merge
from gateway.app_sets.budget import StepBudget
from gateway.app_sets.git_generator import GitGenerator
from gateway.app_sets.matrix_merge import MergeRow, holds_unknown
from gateway.app_sets.parameters import UNKNOWN, Parameters, as_partial
from gateway.app_sets.rows import MAX_ROWS, Row, TooManyRows, failed_row, pack
from gateway.app_sets.simple_generators import cluster_rows, external_row, list_rows
from gateway.app_sets.spec import (
    KINDS,
    ClustersSpec,
    CombinedSpec,
    ExternalSpec,
    GitSpec,
    Json,
    ListSpec,
    kinds_of,
    lookup,
    read,
    selector_of,
)
from gateway.app_sets.templates import Renderer, cause_of
from gateway.errors import GatewayError, InvalidSourceData, LimitExceeded
from gateway.formats.selectors import Selector
from gateway.model.installation import Installation
from gateway.model.releases import MATRIX_LEAVES_VALUES_AS_WRITTEN, SELECTORS_ENTER_STRING_MAPS, release_doubt

MAX_MATRIX_BYTES = 256 * 2**20
_MAX_NESTING = 2
_STEPS_PER_ELEMENT = 30


@dataclass
class Generators:
    installation: Installation
    renderer: Renderer
    git: GitGenerator
    budget: StepBudget

    async def rows(self, kind: str, entry: Json) -> list[Row]:
        try:
            return await self._rows(kind, entry, 0, MAX_ROWS if kind == "matrix" else None)
        except TooManyRows:
            return [failed_row(LimitExceeded(f"a matrix has more than {MAX_ROWS:,} rows"))]

    async def _rows(self, kind: str, entry: Json, depth: int, limit: int | None) -> list[Row]:
        """Run one generator. `limit` is how many rows the matrix above it has room for."""
        try:
            if kind in ("matrix", "merge"):
                merge_rows = await self._combined(kind, entry, depth, limit, keep_unpacked=False)
                return [merge_row.row for merge_row in merge_rows]
            selector = selector_of(entry.get("selector"))
            rows = await self._plain_rows(kind, entry[kind], None if selector.requirements else limit)
        except GatewayError as error:
            return [failed_row(error)]
        if not selector.requirements:
            return rows
        selected = []
        for row in rows:
            await self.budget.yield_if_due()
            if kept := self._selected(selector, row, row.unpack()):
                selected.append(kept)
        return selected

    def _selected(self, selector: Selector, row: Row, parameters: Parameters) -> Row | None:
        """Return the row if the selector may keep it, with a doubt if that depends on a release that is not known."""
        enters = self.installation.has(SELECTORS_ENTER_STRING_MAPS)
        keeps = matrix_merge.may_select(selector, parameters, enter_string_maps=enters)
        if not self.installation.may_be_older:
            return row if keeps else None
        if keeps != matrix_merge.may_select(selector, parameters, enter_string_maps=False):
            return row.with_doubt(release_doubt("the generator's selector", SELECTORS_ENTER_STRING_MAPS))
        return row if keeps else None

    @property
    def _unrendered_keys(self) -> tuple[str, ...]:
        """The keys of a matrix's second generator that the first one's row does not render."""
        return ("values", "template") if self.installation.has(MATRIX_LEAVES_VALUES_AS_WRITTEN) else ("template",)

    async def _plain_rows(self, kind: str, spec: Any, limit: int | None) -> list[Row]:
        what = f"the {kind} generator"
        if kind == "list":
            return await list_rows(read(spec, ListSpec, what), self.renderer.go, self.budget)
        if kind == "clusters":
            return await cluster_rows(read(spec, ClustersSpec, what), self.installation, self.renderer, self.budget)
        if kind == "git":
            return await self.git.rows(read(spec, GitSpec, what), limit)
        return [await self.budget.run(external_row, kind, read(spec, ExternalSpec, what), self.renderer, self.budget)]

    async def _combined(
        self, kind: str, entry: Json, depth: int, limit: int | None, keep_unpacked: bool
    ) -> list[MergeRow]:
        if depth >= _MAX_NESTING:
            raise InvalidSourceData("matrix and merge can be nested only once")
        spec, selector = read(entry[kind], CombinedSpec, f"the {kind} generator"), selector_of(entry.get("selector"))
        children = spec.generators or []
        if any(len(kinds_of(child)) != 1 for child in children):
            raise InvalidSourceData(f"each entry of a {kind} must hold one generator")
        if not all(isinstance(child[kinds_of(child)[0]], dict) for child in children):
            raise InvalidSourceData(f"a generator of a {kind} is not a map")
        if selector.requirements:
            limit = None
        if kind == "matrix":
            if len(children) != 2:
                raise InvalidSourceData("a matrix takes exactly two generators")
            needs_unpacked = keep_unpacked or bool(selector.requirements)
            rows = await self._matrix(
                *children, depth=depth + 1, limit=MAX_ROWS if limit is None else limit, keep_unpacked=needs_unpacked
            )
            if not needs_unpacked:
                return rows
        else:
            if len(children) < 2 or not spec.merge_keys:
                raise InvalidSourceData("a merge takes two or more generators, and mergeKeys")
            inputs = [
                await self._merge_rows(child, depth + 1, None if n else limit) for n, child in enumerate(children)
            ]
            rows = await matrix_merge.merged(inputs, spec.merge_keys, self.renderer.go, self.budget)
        kept = []
        for merge_row in rows:
            await self.budget.yield_if_due()
            row, parameters = merge_row.row, merge_row.parameters
            if selected := self._selected(selector, row, parameters) if selector.requirements else row:
                unpacked = MergeRow(selected, parameters)
                kept.append(unpacked if keep_unpacked else MergeRow(selected.with_parameters(parameters), {}))
        return kept

    async def _merge_rows(self, entry: Json, depth: int, limit: int | None) -> list[MergeRow]:
        (kind,) = kinds_of(entry)
        if kind in ("matrix", "merge"):
            return await self._combined(kind, entry, depth, limit, keep_unpacked=True)
        rows = []
        for row in await self._rows(kind, entry, depth, limit):
            await self.budget.yield_if_due()
            rows.append(MergeRow(row, row.unpack()))
        return rows

    async def _matrix(
        self, first: Json, second: Json, *, depth: int, limit: int, keep_unpacked: bool
    ) -> list[MergeRow]:
        rows = []
        used = _names_in_values(second) if self.installation.may_be_older else set()
        for row, partners in await self._partners(first, second, depth, limit):
            parameters = row.unpack()
            if not used.isdisjoint(parameters):
                subject = "`values` in a matrix's second generator"
                row = row.with_doubt(release_doubt(subject, MATRIX_LEAVES_VALUES_AS_WRITTEN))
            for partner in partners:
                await self.budget.yield_if_due()
                origin = row.with_provenance_of(partner)
                try:
                    both = matrix_merge.matrix_row(parameters, partner.unpack(), self.renderer.go)
                except GatewayError as error:
                    both, origin = (
                        as_partial(partner.unpack() | parameters),
                        origin.with_provenance_of(failed_row(error)),
                    )
                rows.append(MergeRow(origin, both) if keep_unpacked else MergeRow(origin.with_parameters(both), {}))
        return rows

    async def _partners(self, first: Json, second: Json, depth: int, limit: int) -> list[tuple[Row, list[Row]]]:
        """Pair each row of the first generator with the second's rows for it. All are counted before any is joined."""
        (first_kind,), (kind,) = kinds_of(first), kinds_of(second)
        if not _is_templated(second, self._unrendered_keys):
            rendered, _ = await self.budget.run_long(self._interpolated, second, Row(pack({"": ""})), False)
            partners = await self._rows(kind, rendered, depth, limit // (_least_rows(first) or 1))
            firsts = await self._rows(first_kind, first, depth, limit // len(partners) if partners else None)
            pairs = [(row, partners) for row in firsts]
            _check_size(
                len(firsts) * len(partners), _size(firsts) * len(partners) + _size(partners) * len(firsts), limit
            )
            return pairs
        at_least = _least_rows(second)
        firsts = await self._rows(first_kind, first, depth, limit // at_least if at_least else None)
        _check_size(len(firsts) * at_least, 0, limit)
        rendered_for = [await self._render_second(second, row) for row in firsts]
        if kind == "git":
            specs = [entry["git"] for entry, _ in rendered_for if entry and not holds_unknown(entry["git"])]
            await self.git.prefetch_files(specs)
        pairs, count, size = [], 0, 0
        known: dict[bytes, list[Row]] = {}
        for row, (entry, note) in zip(firsts, rendered_for, strict=True):
            await self.budget.yield_if_due()
            key = pack(entry)
            if key not in known:
                known[key] = await self._rows_despite_unknowns(kind, entry, depth, limit)
            partners = [partner.with_provenance_of(note) for partner in known[key]] if note.partial else known[key]
            pairs.append((row, partners))
            count, size = count + len(partners), size + len(row.packed) * len(partners) + _size(partners)
            _check_size(count, size, limit)
        return pairs

    async def _render_second(self, entry: Json, row: Row) -> tuple[Json, Row]:
        self.budget.raise_if_too_many_failures()
        try:
            return await self.budget.run(self._interpolated, entry, row, True)
        except GatewayError as error:
            return {}, failed_row(error)

    async def _rows_despite_unknowns(self, kind: str, entry: Json, depth: int, limit: int) -> list[Row]:
        if entry and kind not in ("list", "clusters", "git", "matrix", "merge"):
            entry = entry | {kind: {key: entry[kind].get(key) for key in ("values", "input")}}
            if holds_unknown(entry[kind]["values"]):
                return [Row(pack(as_partial({})))]
        elif not entry or holds_unknown(entry[kind].get("elementsYaml") if kind == "list" else entry[kind]):
            return [Row(pack(as_partial({})))]
        return await self._rows(kind, entry, depth, limit)

    def _interpolated(self, entry: Json, row: Row, templated: bool) -> tuple[Json, Row]:
        """Render a matrix's second generator with a row of the first. The returned row says what was unknown."""
        parameters, causes = row.unpack_for(self.budget), []
        unrendered = self._unrendered_keys
        self.budget.grant(_STEPS_PER_ELEMENT * _least_rows(entry))

        def text(source: str) -> Any:
            where = "the second generator of a matrix"
            pattern = self.renderer.render(source, parameters, self.budget, where, partial=row.partial)
            if cause := cause_of(pattern):
                causes.append(f"{where} cannot be reproduced: {cause}")
            return pattern if isinstance(pattern, str) else UNKNOWN

        def walk(value: Any, path: tuple[str, ...]) -> Any:
            if isinstance(value, str):
                return text(value)
            self.budget.spend(int(templated))
            if isinstance(value, list):
                return [walk(item, path) for item in value]
            if not isinstance(value, dict):
                return value
            return {
                name: item if _left_as_written(path, key, unrendered) else walk(item, (*path, key))
                for key, item in value.items()
                if item is not None and (name := text(key)) is not UNKNOWN
            }

        rendered = walk(entry, ()) if parameters or row.partial else entry
        return rendered, Row(b"", incomplete_reason=causes[0] if causes else None)


def _left_as_written(path: tuple[str, ...], key: str, unrendered: tuple[str, ...]) -> bool:
    """Say whether a key is exempt from that rendering, as a generator's `values` and the entry's selector are."""
    if not path:
        return key == "selector"
    return key in unrendered and path[-1] in KINDS and not {"elements", "parameters"}.intersection(path)


def _names_in_values(entry: Json) -> set[str]:
    """Return the parameters that the templates in a generator's `values` may name."""
    values = lookup(entry, (kinds_of(entry)[0], "values"))
    texts = [text for text in values.values() if isinstance(text, str)] if isinstance(values, dict) else []
    actions = " ".join(part.partition("}}")[0] for text in texts for part in text.split("{{")[1:])
    dotted = re.findall(r"\w[\w.]*", actions)
    return {*dotted, *(name.partition(".")[0] for name in dotted)}


def _is_templated(value: Any, unrendered: tuple[str, ...], path: tuple[str, ...] = ()) -> bool:
    if isinstance(value, dict):
        rendered = (key for key in value if not _left_as_written(path, key, unrendered))
        return any("{{" in key or _is_templated(value[key], unrendered, (*path, key)) for key in rendered)
    if isinstance(value, list):
        return b"{{" in msgspec.json.encode(value) and any(_is_templated(item, unrendered, path) for item in value)
    return isinstance(value, str) and "{{" in value


def _least_rows(entry: Any) -> int:
    """Count the rows that an entry has for certain, before it is rendered."""
    if not isinstance(entry, dict) or entry.get("selector"):
        return 0
    elements = lookup(entry, ("list", "elements"))
    if isinstance(elements, list):
        return len(elements)
    first, second = (lookup(entry, ("matrix", "generators", position)) for position in (0, 1))
    return _least_rows(first) * _least_rows(second) or _least_rows(lookup(entry, ("merge", "generators", 0)))


def _size(rows: list[Row]) -> int:
    return sum(len(row.packed) for row in rows)


def _check_size(rows: int, size: int, limit: int) -> None:
    if rows > limit:
        raise TooManyRows
    if size > MAX_MATRIX_BYTES:
        raise LimitExceeded(f"the rows of a matrix take more than {MAX_MATRIX_BYTES // 2**20} MB")

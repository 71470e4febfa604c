"""The term `reads`: which apps a change to some files would touch."""

import posixpath
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from gateway.app_sets import Evaluation
from gateway.app_sets.rows import Row
from gateway.app_sets.spec import generator_kinds
from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.render.inputs.paths import ChangedPaths
from gateway.runtime.results import by_group, map_each, map_results
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs, possible_readers
from gateway.search.matches import Match, Search, or_else
from gateway.search.repositories import repository_test

MAX_PATHS = 3_000  # as many files as GitHub lists for a pull request
MAX_LENGTH = 1_024
MAX_DEPTH = 50


def _read_path(written: str) -> str:
    """Return a path from the repository's root, which is itself ""."""
    if not written.strip() or len(written) > MAX_LENGTH or written.count("/") > MAX_DEPTH:
        limits = f"1 to {MAX_LENGTH:,} characters and at most {MAX_DEPTH} folders"
        raise BadUserInput(f"where.reads.paths: a path has {limits}; the repository's root is `.`")
    # Either would match no app, which reads as "this change is safe".
    if "*" in written:
        raise BadUserInput(f"where.reads.paths: {written[:100]!r} is a glob; list the files, or name their folder")
    if "\\" in written:
        remedy = "separate folders with `/`, and run git with `-z` so that it does not quote names"
        raise BadUserInput(f"where.reads.paths: {written[:100]!r} has a backslash; {remedy}")
    path = posixpath.normpath(written.strip("\r\n").lstrip("/"))
    if path.partition("/")[0] == "..":
        raise BadUserInput(f"where.reads.paths: {written[:100]!r} leads out of the repository")
    return "" if path == "." else path


class Reads:
    def __init__(self, wanted: Mapping[str, Any]) -> None:
        if len(wanted["paths"]) > MAX_PATHS:
            raise BadUserInput(f"where.reads.paths: more than {MAX_PATHS:,} paths; name their folders instead")
        self._is_repository = repository_test(wanted["repo_url"], "where.reads.repoUrl")
        self._paths = ChangedPaths(map(_read_path, wanted["paths"]))

    async def __call__(self, search: Search, apps: Sequence[App]) -> list[Match]:
        if not self._paths.paths:
            return [False] * len(apps)
        readers = await possible_readers(apps, self._is_repository)
        matches = await map_each(await known_inputs(search, readers), self._by_inputs)
        by_id = {app.id: match for app, match in zip(readers, matches, strict=True)}
        by_inputs = [by_id.get(app.id, False) for app in apps]
        return await or_else(apps, by_inputs, partial(self._by_sets, search.joins))

    def _by_inputs(self, inputs: KnownInputs) -> Match:
        for paths in inputs.paths:
            if self._is_repository(paths.repo_url) and self._paths.touches(paths):
                return True
        return SourceUnavailable(f"not all that it reads is known: {inputs.reason}") if inputs.reason else False

    async def _by_sets(self, joins: Joins, apps: list[App]) -> list[Match]:
        """Tell which apps an ApplicationSet generates from one of the paths."""

        def with_git_generator(app: App) -> tuple[AppSet, App] | None:
            owner = joins.view.owner(app)
            if owner is None or "git" not in generator_kinds(owner.spec_without_credentials):
                return None
            return (owner, app) if joins.generating_set(app) else None

        async def match_children(app_set: AppSet, children: list[App]) -> list[Match]:
            evaluation = await joins.evaluation(app_set)
            otherwise = self._merge_doubt(app_set, evaluation) or False
            may_come_from_paths = evaluation.may_come_from(self._paths.paths)

            def match_child(app: App) -> Match:
                match = self._by_rows(evaluation.rows_for(app)) if may_come_from_paths(app) else False
                return match or otherwise

            return await map_each(children, match_child)

        matches = await map_results(apps, with_git_generator, partial(by_group, match_children))
        return [match or False for match in matches]

    def _by_rows(self, rows: list[Row] | GatewayError) -> Match:
        if not isinstance(rows, list):
            return rows
        if len(rows) == 1:
            return self._by_row(rows[0])
        matches = list(map(self._by_row, rows))
        if any(matches) and not all(match is True for match in matches):
            return SourceUnavailable("it is not known from which of several rows its ApplicationSet generates it")
        return any(matches)

    def _by_row(self, row: Row) -> Match:
        doubt = None if row.origins else row.incomplete_reason
        for origin in row.origins:
            if self._is_repository(origin.repo_url):
                if self._paths.holds(origin.path):
                    return True
                if origin.is_symlink:
                    doubt = f"{origin.path} is a symlink"
        return SourceUnavailable(f"what its ApplicationSet generates it from is not known: {doubt}") if doubt else False

    def _merge_doubt(self, app_set: AppSet, evaluation: Evaluation) -> GatewayError | None:
        """Elsewhere a new file only makes a new app. In a merge, its content decides which app it overrides."""
        if "merge" not in generator_kinds(app_set.spec_without_credentials):
            return None
        if not any(self._is_repository(each.url) for each in evaluation.repositories):
            return None
        new_paths = self._paths.paths - evaluation.origin_paths()
        path = min(filter(evaluation.selections.may_select_file, new_paths), default=None)
        if path is None:
            return None
        return SourceUnavailable(f"ApplicationSet {app_set.name} may merge {path[:200]} into any of its apps")

"""The term `reads`: which apps a change to some files would touch."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, count
from operator import attrgetter
from typing import Any

from gateway.app_sets import Evaluation
from gateway.app_sets.rows import Row
from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.formats.git_hosts import repository_key
from gateway.joins.joins import Joins, by_group
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.render.inputs.paths import PathSet
from gateway.render.source_types import SourceType, known_type
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs
from gateway.search.scopes import Scopes

MAX_PATHS = 3_000  # as many files as GitHub lists for a pull request
MAX_LENGTH = 1_024
MAX_DEPTH = 50

_WITHOUT_HOST = re.compile(r"[\w-]+(/[\w.-]*)*")  # such as `org/name`, which is how CI systems name a repository
_WEB_PAGE = re.compile(r"/(-|tree|blob|pull|commit)(?=/)")

# Kustomize can have remote bases, and a plugin can fetch anything.
_STAY_IN_THEIR_SOURCES = (SourceType.HELM, SourceType.DIRECTORY, SourceType.REF)
_OWNER = attrgetter("plane", "namespace", "project", "app_set_name", "app_set_uid")

Verdict = bool | GatewayError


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


def _read_repository(url: str) -> set[str]:
    """Return the keys that the repository may have, since the URL may be that of a web page within it."""
    if not url.strip() or len(url) > MAX_LENGTH:
        raise BadUserInput(f"where.reads.repoUrl: expected a URL of at most {MAX_LENGTH:,} characters")
    if _WITHOUT_HOST.fullmatch(url.strip()):
        raise BadUserInput("where.reads.repoUrl: it has no host; expected a URL such as https://github.com/org/name")
    key = repository_key(url)
    return {key, *(key[: page.start()] for page in _WEB_PAGE.finditer(key))}


def _reads_git(app_set: AppSet) -> bool:
    return b'"git":' in app_set.spec_without_credentials


def _set_finder(joins: Joins) -> Callable[[App], AppSet | None]:
    """Return `joins.generating_set`, made to look a set up once for all its apps in one project."""
    found: dict[object, AppSet] = {}
    scopes = Scopes(joins)

    def find(app: App) -> AppSet | None:
        key = _OWNER(app)
        app_set = found.get(key)
        if app_set is None and app.app_set_name:
            owner = joins.view.owner(app)
            if owner and not _reads_git(owner):
                found[key] = owner  # Its rows are not read.
                return owner
            app_set = joins.generating_set(app)
            if app_set and not scopes.of(app).is_gated:  # Otherwise the call must check each app's repositories.
                found[key] = app_set
        return app_set

    return find


class Reads:
    def __init__(self, wanted: Mapping[str, Any]) -> None:
        if len(wanted["paths"]) > MAX_PATHS:
            raise BadUserInput(f"where.reads.paths: more than {MAX_PATHS:,} paths; name their folders instead")
        keys = _read_repository(wanted["repo_url"])
        self._is_repository = cache(lambda url: repository_key(url) in keys)
        self._paths = PathSet(map(_read_path, wanted["paths"]))

    async def __call__(self, joins: Joins, apps: Sequence[App]) -> list[Verdict]:
        if not self._paths.paths:
            return [False] * len(apps)
        may_read: list[bool] = []
        async for chunk in in_chunks(apps):
            may_read += map(self._may_read, chunk)
        inputs = iter(await known_inputs(joins, list(compress(apps, may_read))))
        results: list[Verdict] = []
        async for flags in in_chunks(may_read):
            results += [is_reader and self._by_inputs(next(inputs)) for is_reader in flags]
        unmatched = [verdict is not True for verdict in results]
        generated = await self._by_sets(joins, list(compress(apps, unmatched)))
        for position, verdict in zip(compress(count(), unmatched), generated, strict=True):
            if verdict is True or (verdict and not results[position]):
                results[position] = verdict
        return results

    def _may_read(self, app: App) -> bool:
        """Tell the apps that have to be read from those whose spec rules the repository out."""
        if app.hydrator or (app.repo_url and self._is_repository(app.repo_url)):
            return True
        for position, pinned in enumerate(app.compared):
            source = pinned.source
            if self._is_repository(source.repo_url) or any("://" in path for path in source.value_files):
                return True
            if known_type(source, app.source_types[position]) not in _STAY_IN_THEIR_SOURCES:
                return True
        return False

    def _by_inputs(self, inputs: KnownInputs | GatewayError) -> Verdict:
        if not isinstance(inputs, KnownInputs):
            return inputs
        for footprint in inputs.footprints:
            if self._is_repository(footprint.repo_url) and self._paths.touches(footprint):
                return True
        return SourceUnavailable(f"not all that it reads is known: {inputs.reason}") if inputs.reason else False

    async def _by_sets(self, joins: Joins, apps: list[App]) -> list[Verdict | None]:
        async def judge(app_set: AppSet, children: list[App]) -> list[Verdict]:
            if not _reads_git(app_set):
                return [False] * len(children)
            evaluation = await joins.evaluation(app_set)
            otherwise = self._merge_doubt(app_set, evaluation) or False
            is_candidate = evaluation.may_come_from(self._paths.paths)
            verdicts: list[Verdict] = []
            async for chunk in in_chunks(children):
                verdicts += [
                    (is_candidate(app) and self._by_rows(evaluation.rows_for(app))) or otherwise for app in chunk
                ]
            return verdicts

        return await by_group(apps, _set_finder(joins), judge)

    def _by_rows(self, rows: list[Row] | GatewayError) -> Verdict:
        if not isinstance(rows, list):
            return rows
        if len(rows) == 1:
            return self._by_row(rows[0])
        verdicts = list(map(self._by_row, rows))
        if any(verdicts) and not all(verdict is True for verdict in verdicts):
            return SourceUnavailable("it is not known from which of several rows its ApplicationSet generates it")
        return any(verdicts)

    def _by_row(self, row: Row) -> Verdict:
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
        if b'"mergeKeys":' not in app_set.spec_without_credentials:
            return None
        if not any(self._is_repository(each.url) for each in evaluation.repositories):
            return None
        new_paths = self._paths.paths - evaluation.origin_paths()
        path = min(filter(evaluation.selections.may_select_file, new_paths), default=None)
        if path is None:
            return None
        return SourceUnavailable(f"ApplicationSet {app_set.name} may merge {path[:200]} into any of its apps")

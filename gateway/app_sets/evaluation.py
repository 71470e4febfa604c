"""Answers questions about each app from one run of its set's generators."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

from gateway.app_sets.app_template import NAMESPACE, ApplicationTemplate
from gateway.app_sets.budget import StepBudget
from gateway.app_sets.inference import infer_parameters
from gateway.app_sets.origin_index import OriginIndex
from gateway.app_sets.parameters import Parameters, as_json, common_values
from gateway.app_sets.repositories import ProjectRepository
from gateway.app_sets.row_index import AppSetValues, NamedRow, RowIndex
from gateway.app_sets.rows import Row
from gateway.app_sets.selections import Selections
from gateway.errors import Forbidden, GatewayError, LimitExceeded, SourceUnavailable
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.model.projects import project_allows_repo
from gateway.sources.git import Remote
from gateway.values.packing import PackedValues

_MAX_CANDIDATES = 200
_BUDGET_SECONDS = 10
_REPOSITORY_NOT_ADMITTED = "its parameters come from a repository that this app's project does not admit"


class _AppMatch(NamedTuple):
    app: App
    values: AppSetValues | GatewayError
    generates: bool | GatewayError | None


class Evaluation:
    def __init__(
        self,
        app_set: AppSet,
        installation: Installation,
        app_templates: Sequence[ApplicationTemplate],
        row_index: RowIndex,
        mask: Callable[[Any], Any],
        *,
        repositories: frozenset[ProjectRepository],
        revisions: Sequence[tuple[Remote, str]],
        selections: Selections,
        hide_other_teams_rows: bool,
    ) -> None:
        self.repositories, self.selections = repositories, selections
        self.revisions = revisions  # those that the git generators read
        self._hide_other_teams_rows = hide_other_teams_rows
        self._subject = f"ApplicationSet {app_set.namespace}/{app_set.name}"
        self.row_index = row_index
        self.templates = [app_template.template for app_template in app_templates]  # by generator number
        self._installation, self._app_templates, self._mask = installation, app_templates, mask
        self._admitted: dict[tuple[str | None, tuple[str, ...]], bool] = {}
        self._matches: dict[str, _AppMatch] = {}
        self._namespaces: dict[str, str | GatewayError | None] = {}
        self._names: frozenset[str] | None = None
        self._budget, self._budget_renewed = StepBudget(), time.monotonic()

    def values_for(self, app: App) -> AppSetValues | GatewayError:
        entry = self.row_index.certain.get(app.name)
        if entry is None:
            return self._cached_match(app).values
        if entry.row.repositories and not self._admits(app, entry.row):
            return AppSetValues(None, self._kind([entry]), False, _REPOSITORY_NOT_ADMITTED)
        if entry.answer is None:
            entry.answer = AppSetValues(PackedValues(self._shown(entry.row.unpack())), self._kind([entry]), True, None)
        return entry.answer

    def generates(self, app: App) -> bool | GatewayError | None:
        """Say whether the set makes the app. None if only Argo CD can know, and an error if a source cannot be read."""
        return app.name in self.row_index.certain or self._cached_match(app).generates

    def rows_for(self, app: App) -> list[Row] | GatewayError:
        """List the rows that may be the app's. There is just one, unless names clash or rows are partly unknown."""
        row_index = self.row_index
        if entry := row_index.certain.get(app.name):
            rows = [entry.row]
        else:
            generates = self._cached_match(app).generates
            if isinstance(generates, GatewayError):
                return generates
            entries = row_index.duplicated.get(app.name) or row_index.candidates(app.name, _MAX_CANDIDATES)
            if entries is None:
                return self._with_subject(SourceUnavailable("too many rows could make this app"))
            rows = [entry.row for entry in entries]
        for row in rows:
            if not self._admits(app, row):
                return self._with_subject(Forbidden(_REPOSITORY_NOT_ADMITTED))
        return rows

    def may_come_from(self, paths: Iterable[str]) -> Callable[[App], bool]:
        """Return a quick test. It is False only if `rows_for` gives one whole row, made from none of the paths."""
        certain, index = self.row_index.certain, self._origin_index
        candidates = index.candidates(paths)

        @cache
        def admits_all(project: str | None) -> bool:
            return all(project_allows_repo(self._installation, project or "default", url) for url in index.urls)

        return lambda app: app.name in candidates or app.name not in certain or not admits_all(app.project)

    @cached_property
    def _origin_index(self) -> OriginIndex:
        return OriginIndex(self.row_index.certain)

    def origin_paths(self) -> set[str]:
        """Return the files and directories from which the fully known rows were made."""
        return {origin.path for entry in self.row_index.certain.values() for origin in entry.row.origins}

    def destination_namespace(self, app: App) -> str | GatewayError | None:
        """Render the app's destination namespace. None if it is unknown, or the set lets the field differ."""
        entry = self.row_index.certain.get(app.name)
        if entry is None:
            generates = self._cached_match(app).generates
            return generates if isinstance(generates, GatewayError) else None
        if not self._admits(app, entry.row):
            return None
        if app.name not in self._namespaces:
            try:
                self._namespaces[app.name] = self._namespace(entry, app.name)
            except LimitExceeded as error:
                return self._with_subject(error)
            except GatewayError as error:
                self._namespaces[app.name] = self._with_subject(error)
        namespace = self._namespaces[app.name]
        return None if namespace == "" and app.destination.namespace is None else namespace

    def names(self) -> frozenset[str]:
        """Return every name that the set generates today. Raises if the list would be incomplete."""
        row_index = self.row_index
        if row_index.error:
            raise self._with_subject(row_index.error)
        if row_index.first_incomplete_reason:
            raise self._with_subject(
                SourceUnavailable(f"not all its names can be known: {row_index.first_incomplete_reason}")
            )
        if self._names is None:
            self._names = frozenset(row_index.certain).union(row_index.duplicated)
        return self._names

    def _namespace(self, entry: NamedRow, name: str) -> str | None:
        app_template, budget = self._app_templates[entry.generator], self._current_budget()
        if app_template.is_exempt(NAMESPACE, name):
            return None
        rendered = budget.run_now(
            lambda: app_template.render(NAMESPACE, entry.row.unpack_for(budget), budget, partial=False)
        )
        return rendered if isinstance(rendered, str) else None

    def _cached_match(self, app: App) -> _AppMatch:
        match = self._matches.get(app.name)
        if match is None or match.app is not app:
            try:
                match = self._matches[app.name] = _AppMatch(app, *self._match_app(app))
            except LimitExceeded as error:
                return _AppMatch(app, self._with_subject(error), None)
        return match

    def _match_app(self, app: App) -> tuple[AppSetValues | GatewayError, bool | GatewayError | None]:
        """Find the values of an app that no single, fully known row makes, and whether the set generates it."""
        row_index = self.row_index
        if entries := row_index.duplicated.get(app.name):
            reason = "several rows render this name, so Argo CD updates it from none; only what they share is shown"
            rows = [entry.row.unpack() for entry in entries] if len(entries) <= _MAX_CANDIDATES else []
            return self._shared_values(app, entries, rows, reason), True
        entries = row_index.candidates(app.name, _MAX_CANDIDATES)
        failure = (
            next((entry.row for entry in entries if entry.row.error), None) if entries else row_index.first_failure
        )
        if failure and failure.error:
            error = failure.error
            if not self._admits(app, failure):
                unchecked = self._installation.projects_error
                why = f"could not be checked against: {unchecked}" if unchecked else "does not admit"
                error = type(error)(f"its git generator failed on a repository that this app's project {why}")
            elif self._hide_other_teams_rows and not any(
                entry.row is failure and entry.name == app.name for entry in entries or ()
            ):
                error = type(error)("a row that may be this app's or another's failed; the set's missingApps says why")
            return self._with_subject(error), self._with_subject(error)
        if entries is None:
            return AppSetValues(
                None, None, False, f"too many rows could make this app: {row_index.first_incomplete_reason}"
            ), None
        if not entries:
            return AppSetValues(None, None, False, f"{self._subject} no longer generates this app"), False
        return self._recovered(app, entries), None

    def _recovered(self, app: App, entries: list[NamedRow]) -> AppSetValues:
        budget, incomplete_reason = self._current_budget(), entries[0].incomplete_reason
        attempts = [
            (entry, budget.run_now(infer_parameters, entry.row, self._app_templates[entry.generator], app, budget))
            for entry in entries
        ]
        fitting = [(entry, found) for entry, found in attempts if found is not None]
        if not fitting:
            reason = (
                f"{incomplete_reason}; the Application differs from what the template renders, so it proves nothing"
            )
            return AppSetValues(None, self._kind(entries), False, reason)
        cause = fitting[0][0].incomplete_reason
        reason = f"{cause}; only what is certain is shown, and what was read off the Application is text"
        return self._shared_values(app, [entry for entry, _ in fitting], [found for _, found in fitting], reason)

    def _shared_values(self, app: App, entries: list[NamedRow], rows: list[Parameters], reason: str) -> AppSetValues:
        if not all(self._admits(app, entry.row) for entry in entries):
            return AppSetValues(None, self._kind(entries), False, _REPOSITORY_NOT_ADMITTED)
        shared = self._shown(reduce(common_values, rows)) if rows else None
        return AppSetValues(PackedValues(shared) if shared else None, self._kind(entries), False, reason)

    def _shown(self, parameters: Parameters) -> dict[str, Any]:
        masked: dict[str, Any] = self._mask(as_json(parameters))
        return masked

    def _kind(self, entries: Sequence[NamedRow]) -> str | None:
        kinds = {self._app_templates[entry.generator].kind for entry in entries}
        return kinds.pop() if len(kinds) == 1 else None

    def _admits(self, app: App, row: Row) -> bool:
        key = (app.project, row.repositories)
        if (admitted := self._admitted.get(key)) is None:
            admitted = all(
                project_allows_repo(self._installation, app.effective_project, url) for url in row.repositories
            )
            self._admitted[key] = admitted
        return admitted

    def _with_subject(self, error: GatewayError) -> GatewayError:
        return type(error)(f"{self._subject}: {error}")

    def _current_budget(self) -> StepBudget:
        """Renew the budget every few seconds, since ordinary use would drain it in an evaluation's long life."""
        if time.monotonic() > self._budget_renewed + _BUDGET_SECONDS:
            self._budget, self._budget_renewed = StepBudget(), time.monotonic()
        return self._budget

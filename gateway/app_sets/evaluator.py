"""Runs each set's generators once for each change of its inputs."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cachetools import LRUCache

from gateway.app_sets.evaluation import Evaluation
from gateway.app_sets.generator_run import GeneratorRun, RunCache
from gateway.app_sets.git_generator import GitSettings
from gateway.app_sets.pins import Pin
from gateway.app_sets.repositories import Repositories, commit_of
from gateway.errors import GatewayError
from gateway.model.app_set import AppSet
from gateway.model.installation import Installation
from gateway.render.inputs.moves import Move, diff_moves
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.git import Remote
from gateway.sources.git.store import GitStore

RETRY_SECONDS = 5.0
MAX_PINNED_BYTES = 128 * 2**20
_PINNED_RESULTS_PER_SPEC = 4
_BYTES_PER_RESULT = 20_000
_BYTES_PER_ROW = 500  # beside its parameters
_NEW_GLOBBING = "applicationsetcontroller.enable.new.git.file.globbing"
_HIDDEN_DIRECTORIES = "reposerver.include.hidden.directories"


@dataclass(frozen=True, slots=True)
class _Result:
    spec: bytes
    installation: Installation
    heads: list[tuple[Remote, str, str]]
    expires: float
    evaluation: Evaluation
    reusable: RunCache
    pins: tuple[Pin, ...]
    size: int  # an estimate, in bytes

    def is_for(self, app_set: AppSet, installation: Installation) -> bool:
        return self.installation is installation and self.spec == app_set.spec


def _total_size(results: list[_Result]) -> int:
    return sum(result.size for result in results)


class AppSetEvaluator:
    def __init__(
        self,
        git: GitStore,
        mask: Callable[[Any], Any],
        *,
        new_globbing: bool | None = None,
        hide_other_teams_rows: bool = False,
    ) -> None:
        """Without `new_globbing`, the installation's argocd-cmd-params-cm chooses the glob rules.

        With `hide_other_teams_rows`, an app's error never describes a row that may be another team's.
        """
        self._hide_other_teams_rows = hide_other_teams_rows
        self._git, self._mask, self._new_globbing = git, mask, new_globbing
        self._results: dict[str, _Result | None] = {}  # by set id; None during the first run
        self._runs: SingleFlight[str, _Result] = SingleFlight()
        self._live = self._results  # what `evaluate_at` starts from
        # By set id and spec, newest first.
        self._pinned = LRUCache[tuple[str, bytes], list[_Result]](MAX_PINNED_BYTES, _total_size)

    def reading_from(self, git: GitStore) -> "AppSetEvaluator":
        """Return an evaluator for `evaluate_at` that reads another store, and starts from this one's results."""
        other = AppSetEvaluator(
            git, self._mask, new_globbing=self._new_globbing, hide_other_teams_rows=self._hide_other_teams_rows
        )
        other._live = self._results
        return other

    def peek(self, app_set: AppSet, installation: Installation) -> Evaluation | None:
        """Return the last evaluation, if its inputs are known to be unchanged."""
        installation = installation.for_object(app_set)
        result = self._results.get(app_set.id)
        if result is None or not result.is_for(app_set, installation) or result.expires <= time.monotonic():
            return None
        for remote, revision, commit in result.heads:
            head = self._git.known_head(remote, revision)
            if head is None or head.commit != commit:
                return None
        return result.evaluation

    async def evaluate(self, app_set: AppSet, installation: Installation) -> Evaluation:
        """Return a current evaluation. It does not raise, because failures are recorded in the evaluation."""
        installation = installation.for_object(app_set)
        while (evaluation := self.peek(app_set, installation)) is None:
            self._results.setdefault(app_set.id, None)
            result = await self._runs.run(app_set.id, partial(self._refresh, app_set, installation))
            if result.is_for(app_set, installation):
                return result.evaluation
        return evaluation

    async def evaluate_at(self, app_set: AppSet, installation: Installation, pins: Sequence[Pin]) -> Evaluation:
        """Do as `evaluate`, with the pinned branches at their commits, for a set that need not be in the cluster.

        It starts from what `evaluate` has kept, and never changes that.
        """
        installation, key = installation.for_object(app_set), (app_set.id, app_set.spec)
        live = self._live.get(app_set.id)
        known = [live] if live and live.spec == app_set.spec else []
        pinned = self._pinned.get(key, [])
        with_same_pins = [each for each in pinned if each.pins == tuple(pins)]
        known = [*with_same_pins, *known, *pinned[:1]]  # Each costs a diff, so only the likeliest are tried.
        for last in known:
            if last.is_for(app_set, installation) and (result := await self._carry_over(last, pins)):
                return result.evaluation
        reusable = (last.reusable for last in known if _gives_same_rows(last.installation, installation))
        result = await self._run(app_set, installation, next(reusable, RunCache()), pins)
        kept = [result, *self._pinned.get(key, ())][:_PINNED_RESULTS_PER_SPEC]
        while _total_size(kept) > MAX_PINNED_BYTES:
            kept.pop()
        if kept:
            self._pinned[key] = kept
        return result.evaluation

    def forget(self, app_set_id: str) -> None:
        self._results.pop(app_set_id, None)

    async def _refresh(self, app_set: AppSet, installation: Installation) -> _Result:
        last = self._results.get(app_set.id)
        result = await self._carry_over(last) if last and last.is_for(app_set, installation) else None
        earlier = RunCache()
        if last and last.spec == app_set.spec and _gives_same_rows(last.installation, installation):
            earlier = last.reusable
        result = result or await self._run(app_set, installation, earlier)
        if app_set.id in self._results:  # not if the set was forgotten during the run
            self._results[app_set.id] = result
        return result

    async def _carry_over(self, result: _Result, pins: Sequence[Pin] = ()) -> _Result | None:
        """Return the result at today's heads, unless a commit since then may have changed what the generators find."""
        if result.expires <= time.monotonic():
            return None
        heads, moves = [], set()
        for remote, revision, commit in result.heads:
            try:
                head = await commit_of(self._git, remote, revision, pins)
            except GatewayError:
                return None
            heads.append((remote, revision, head))
            if head != commit:
                moves.add(Move(remote, commit, head))
        diffs = await diff_moves(self._git, moves)
        if len(diffs) < len(moves) or any(map(result.evaluation.selections.may_change_with, diffs.values())):
            return None
        return replace(result, heads=heads)

    async def _run(
        self, app_set: AppSet, installation: Installation, earlier: RunCache, pins: Sequence[Pin] = ()
    ) -> _Result:
        def switched_on(key: str) -> bool:
            return installation.parameters.get(key, "").lower() == "true"

        new_globbing = switched_on(_NEW_GLOBBING) if self._new_globbing is None else self._new_globbing
        repositories = Repositories(self._git, installation, pins)
        run = GeneratorRun(repositories, GitSettings(new_globbing, switched_on(_HIDDEN_DIRECTORIES)), earlier)
        await run.perform(app_set)
        if repositories.transient:  # an outage must not cost the files that were already parsed
            for generator, files in earlier.files.items():
                run.reusable.files[generator] = files | run.reusable.files.get(generator, {})
        return _Result(
            app_set.spec,
            installation,
            repositories.heads,
            time.monotonic() + RETRY_SECONDS if repositories.transient else math.inf,
            Evaluation(
                app_set,
                installation,
                run.app_templates,
                run.row_index,
                self._mask,
                repositories=repositories.requested(),
                revisions=[(remote, revision) for remote, revision, _ in repositories.heads],
                selections=repositories.selections,
                hide_other_teams_rows=self._hide_other_teams_rows,
            ),
            run.reusable,
            tuple(pins),
            _BYTES_PER_RESULT
            + sum(_BYTES_PER_ROW * len(rows) + sum(map(len, rows)) for rows in run.reusable.entries.values()),
        )


def _gives_same_rows(before: Installation, now: Installation) -> bool:
    """Tell whether the rows of an unchanged file can be reused after a change of the installation."""
    return (before.secrets_error, before.argocd_version) == (now.secrets_error, now.argocd_version)

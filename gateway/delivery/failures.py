"""Finds the failed deploys: those after which the app turned Degraded or stalled, and those that a later deploy undid.

It does no I/O.
"""

from collections.abc import Callable
from typing import NamedTuple

from gateway.delivery.records import DeployOutcome, Rules
from gateway.ledger.records import AnalysisStatus
from gateway.model.metadata import Record


class AnalyzedDeploy(Record, frozen=True):
    """A deploy with its analysis, from a row of the table `judgements`."""

    seq: int
    at: int
    project_key_id: int
    identity_id: int
    status: int  # an AnalysisStatus
    repositories: int | None  # the digest of the URLs that were read for the analysis


class Degradation(Record, frozen=True):
    """A time at which an app turned Degraded."""

    seq: int
    app_id: int
    at: int
    healthy_at: int | None  # None until the app is Healthy again
    last_deploy: AnalyzedDeploy
    last_change: AnalyzedDeploy | None  # if `last_deploy` changed nothing, the last deploy that did


class Rollout(Record, frozen=True):
    """A time at which an app turned Progressing, and which still lasts or was longer than --settle-seconds."""

    seq: int
    at: int
    lasted_until: int  # when it ended or, if it has not, when the app was last watched
    has_ended: bool
    healthy_at: int | None
    last_deploy: AnalyzedDeploy
    last_change: AnalyzedDeploy | None  # as in Degradation


class Undo(Record, frozen=True):
    by: AnalyzedDeploy
    undone: AnalyzedDeploy


class FailureEvidence(NamedTuple):
    """The rows of the ledger that can show a deploy to have failed, or to be rework."""

    degradations: list[Degradation]  # oldest first, as are the undos
    undos: list[Undo]
    made_while_degraded: list[tuple[int, AnalyzedDeploy]]  # each with the seq of that degradation
    rollouts: list[Rollout]
    made_during_rollouts: list[tuple[int, AnalyzedDeploy]]


class Failure(Record, frozen=True):
    deploy: AnalyzedDeploy
    outcome: DeployOutcome
    recovery_seconds: int | None  # None until the app has recovered


class Failures:
    """The failed deploys, and the rework: the deploys that undid or repaired a failed one. Both are keyed by seq.

    `is_hidden` tells whether the caller may not see a deploy's repositories. The analysis of such a deploy is not used.
    """

    def __init__(self, evidence: FailureEvidence, rules: Rules, is_hidden: Callable[[AnalyzedDeploy], bool]) -> None:
        self.rules, self._is_hidden = rules, is_hidden
        self.failed: dict[int, Failure] = {}
        self.rework: dict[int, AnalyzedDeploy] = {}
        self.progressing: set[int] = set()  # the seqs of the deploys that may yet stall
        self._first_degradations: dict[int, Degradation] = {}  # by the seq of the deploy that they follow
        self._caused_by_deploys: set[int] = (
            set()
        )  # the seqs of the degradations and rollouts that a failed deploy caused
        self._add_degradations(evidence.degradations)
        self._add_stalls(evidence.rollouts)
        self._add_undos(evidence.undos)
        self._add_repairs([*evidence.made_while_degraded, *evidence.made_during_rollouts])

    def _add_degradations(self, degradations: list[Degradation]) -> None:
        """Count a deploy as failed if the app turned Degraded within --settle-seconds of it."""
        failing_until: dict[int, int | None] = {}  # by app: when it was Healthy again after a failed deploy
        for degradation in degradations:
            deploy = self._last_change(degradation)
            if self._changed_nothing(deploy):
                continue  # Retention has removed the deploy that made the change.
            first = self._first_degradations.setdefault(deploy.seq, degradation)
            if degradation.at - deploy.at <= self.rules.settle_seconds:
                self.failed[deploy.seq] = Failure(deploy, DeployOutcome.DEGRADED, _recovery(deploy, first.healthy_at))
                failing_until[degradation.app_id] = degradation.healthy_at
            # Until the app is Healthy again, each later degradation belongs to the same failure.
            if failing_until.get(degradation.app_id, 0) == degradation.healthy_at:
                self._caused_by_deploys.add(degradation.seq)

    def _add_stalls(self, rollouts: list[Rollout]) -> None:
        """Count a deploy as failed if the app began to progress, and was still not Healthy after --settle-seconds."""
        settle_seconds = self.rules.settle_seconds
        for rollout in rollouts:
            deploy = self._last_change(rollout)
            if self._changed_nothing(deploy) or rollout.at - deploy.at > settle_seconds:
                continue
            if rollout.lasted_until - max(rollout.at, deploy.at) > settle_seconds:
                failure = Failure(deploy, DeployOutcome.STALLED, _recovery(deploy, rollout.healthy_at))
                if self.failed.setdefault(deploy.seq, failure).outcome is DeployOutcome.STALLED:
                    self._caused_by_deploys.add(rollout.seq)
            elif not rollout.has_ended:
                self.progressing.add(deploy.seq)

    def _last_change(self, before: Degradation | Rollout) -> AnalyzedDeploy:
        if before.last_change and not self._is_hidden(before.last_deploy):
            return before.last_change
        return before.last_deploy

    def _add_undos(self, undos: list[Undo]) -> None:
        """Count a deploy as failed if another undid it within --undo-seconds, and count that other as rework."""
        for undo in undos:
            deploy = undo.undone
            if self._is_hidden(undo.by) or self._is_hidden(deploy):
                continue
            if undo.by.at - deploy.at > self.rules.undo_seconds:
                continue
            degradation = self._first_degradations.get(deploy.seq)
            recovered_at = degradation.healthy_at if degradation else undo.by.at
            self.failed.setdefault(deploy.seq, Failure(deploy, DeployOutcome.UNDONE, _recovery(deploy, recovered_at)))
            self.rework[undo.by.seq] = undo.by

    def _add_repairs(self, made_while_unhealthy: list[tuple[int, AnalyzedDeploy]]) -> None:
        """Count a deploy as rework if it made a change while a failed deploy had the app Degraded or stalled."""
        for cause_seq, deploy in made_while_unhealthy:
            if cause_seq in self._caused_by_deploys and not self._changed_nothing(deploy):
                self.rework[deploy.seq] = deploy

    def _changed_nothing(self, deploy: AnalyzedDeploy) -> bool:
        """Tell whether the deploy changed nothing, as far as the caller may know."""
        return deploy.status == AnalysisStatus.NO_CHANGE and not self._is_hidden(deploy)

    def outcome(self, deploy: AnalyzedDeploy, now: int, waiting_since: int | None) -> DeployOutcome | None:
        """`waiting_since` is the time of the app's first deploy that is not analyzed yet. It may have undone this."""
        if deploy.status == AnalysisStatus.WAITING:
            return None
        if deploy.status == AnalysisStatus.NO_CHANGE:
            return DeployOutcome.NO_CHANGE
        if failure := self.failed.get(deploy.seq):
            return failure.outcome
        if now - deploy.at < self.rules.settle_seconds or deploy.seq in self.progressing:
            return DeployOutcome.PENDING
        may_be_undone = waiting_since is not None and waiting_since - deploy.at <= self.rules.undo_seconds
        return None if may_be_undone else DeployOutcome.GOOD


def _recovery(deploy: AnalyzedDeploy, recovered_at: int | None) -> int | None:
    return None if recovered_at is None else max(0, recovered_at - deploy.at)

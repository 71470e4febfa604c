"""Puts each degradation and each undoing down to a deploy. It does no I/O."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.delivery.records import DeployOutcome, Rules
from gateway.ledger.records import AnalysisStatus
from gateway.model.metadata import Record


class AnalyzedDeploy(Record, frozen=True):
    """The fields are columns of `judgements`."""

    seq: int
    at: int
    project_key_id: int
    identity_id: int
    status: int
    repositories: int | None


class Degradation(Record, frozen=True):
    seq: int
    app_id: int
    at: int
    healthy_at: int | None
    last_deploy: AnalyzedDeploy
    last_change: AnalyzedDeploy | None  # set if `last_deploy` changed nothing


class Undo(Record, frozen=True):
    by: AnalyzedDeploy
    undone: AnalyzedDeploy


class Signs(NamedTuple):
    degradations: list[Degradation]  # oldest first, as are the undos
    undos: list[Undo]
    made_while_degraded: list[tuple[int, AnalyzedDeploy]]  # each with the seq of that degradation


class Failure(Record, frozen=True):
    deploy: AnalyzedDeploy
    outcome: DeployOutcome
    recovery_seconds: int | None  # None until the app has recovered


class Failures:
    """The failed deploys and the rework, by seq.

    `is_hidden` tells the deploys whose repositories the caller may not see. Nothing that git said of those is used.
    """

    def __init__(self, signs: Signs, rules: Rules, is_hidden: Callable[[AnalyzedDeploy], bool]) -> None:
        self._rules = rules
        self.failed: dict[int, Failure] = {}
        self.rework: dict[int, AnalyzedDeploy] = {}

        first_degradations: dict[int, Degradation] = {}  # by the seq of the deploy that they follow
        failing_until: dict[int, int | None] = {}  # by app: when it was Healthy again after a failed deploy
        of_failed_deploys = set()
        for degradation in signs.degradations:
            last = degradation.last_deploy
            deploy = last if is_hidden(last) else degradation.last_change or last
            if deploy.status == AnalysisStatus.NO_CHANGE and not is_hidden(deploy):
                continue  # Retention has removed the deploy that made the change.
            first = first_degradations.setdefault(deploy.seq, degradation)
            if degradation.at - deploy.at <= rules.settle_seconds:
                self.failed[deploy.seq] = Failure(deploy, DeployOutcome.DEGRADED, _recovery(deploy, first.healthy_at))
                failing_until[degradation.app_id] = degradation.healthy_at
            if failing_until.get(degradation.app_id, 0) == degradation.healthy_at:
                of_failed_deploys.add(degradation.seq)

        for undo in signs.undos:
            deploy = undo.undone
            is_known = not (is_hidden(undo.by) or is_hidden(deploy))
            if is_known and undo.by.at - deploy.at <= rules.undo_seconds:
                later = first_degradations.get(deploy.seq)
                recovery = _recovery(deploy, later.healthy_at if later else undo.by.at)
                self.failed.setdefault(deploy.seq, Failure(deploy, DeployOutcome.UNDONE, recovery))
                self.rework[undo.by.seq] = undo.by

        for degradation_seq, deploy in signs.made_while_degraded:
            if degradation_seq in of_failed_deploys and (
                deploy.status != AnalysisStatus.NO_CHANGE or is_hidden(deploy)
            ):
                self.rework[deploy.seq] = deploy

    def outcome(self, deploy: AnalyzedDeploy, now: int) -> DeployOutcome | None:
        if deploy.status == AnalysisStatus.WAITING:
            return None
        if deploy.status == AnalysisStatus.NO_CHANGE:
            return DeployOutcome.NO_CHANGE
        if failure := self.failed.get(deploy.seq):
            return failure.outcome
        return DeployOutcome.PENDING if now - deploy.at < self._rules.settle_seconds else DeployOutcome.GOOD


def _recovery(deploy: AnalyzedDeploy, recovered_at: int | None) -> int | None:
    return None if recovered_at is None else max(0, recovered_at - deploy.at)

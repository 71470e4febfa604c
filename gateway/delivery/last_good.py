"""Finds the deploy to roll back to."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from gateway.compare import Comparer, Comparison
from gateway.compare.running import is_mixed, running_state
from gateway.delivery.records import DeployOutcome
from gateway.errors import SourceUnavailable
from gateway.formats.times import Timestamp
from gateway.ledger.deploys import AppDeploy
from gateway.ledger.records import Period, to_seconds
from gateway.model.application import App
from gateway.model.sources import is_same_state

OutcomeOf = Callable[[AppDeploy], Awaitable[DeployOutcome | None]]
UnhealthyTimes = Callable[[AppDeploy], Awaitable[list[Period]]]


async def last_good_deploy(
    app: App, outcome_of: OutcomeOf, unhealthy_times: UnhealthyTimes, comparer: Comparer
) -> AppDeploy | None:
    """Return the newest deploy in Argo CD's history that is GOOD and differs from what runs.

    An outcome counts only a change of health, so a failed attempt at a repair is GOOD. Those are passed over.
    Raises if a newer deploy may be the one, since a rollback to an older one would undo more than it has to.
    """
    deploys = [AppDeploy(app, deploy) for deploy in app.deploys]
    outcomes = await asyncio.gather(*map(outcome_of, deploys), return_exceptions=True)
    for position, (deploy, outcome) in enumerate(zip(deploys, outcomes, strict=True)):
        is_ruled_out = isinstance(outcome, DeployOutcome) and outcome is not DeployOutcome.GOOD
        if is_ruled_out or not await _differs_from_what_runs(deploy, comparer):
            continue
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome is None:
            raise _unknown(deploy, "it has no outcome yet. Try again in a few seconds")
        replaced_at = app.deploys[position - 1].deployed_at if position else None
        if not _was_unhealthy_throughout(await unhealthy_times(deploy), deploy.deploy.deployed_at, replaced_at):
            return deploy
    return None


def _was_unhealthy_throughout(times: list[Period], since: Timestamp | None, until: Timestamp | None) -> bool:
    if since is None:
        return False
    ends = [each.until for each in times if (each.since or 0) <= to_seconds(since)]
    return any(end is None or (until is not None and end >= to_seconds(until)) for end in ends)


async def _differs_from_what_runs(deploy: AppDeploy, comparer: Comparer) -> bool:
    if is_mixed(deploy.app):
        return True
    running = (await running_state(comparer, deploy.app)).state
    if is_same_state(deploy.deploy.sources, running.sources):
        return False
    rolled_back = replace(deploy.state, app=running.app)  # A rollback keeps the destination.
    changed = await comparer.changed(Comparison(running, rolled_back))
    if changed.error:
        raise changed.error.with_traceback(None)
    if changed.value is None:
        raise _unknown(deploy, f"it cannot be compared with what runs: {'; '.join(changed.reasons)}")
    return changed.value


def _unknown(deploy: AppDeploy, cause: str) -> SourceUnavailable:
    subject = f"the last good deploy of {deploy.app.name} is not known"
    return SourceUnavailable(f"{subject}, since it may be deploy {deploy.deploy.deploy_id}, and {cause}")

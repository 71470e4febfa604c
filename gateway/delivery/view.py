"""Outcomes and delivery metrics as one caller may see them, for the length of one operation."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection

from gateway.delivery.analyzer import DeployAnalyzer
from gateway.delivery.failures import AnalyzedDeploy, FailureEvidence, Failures
from gateway.delivery.grouping import Groups, Interval, Intervals
from gateway.delivery.records import DeliveryMetrics, DeliveryReport, DeployOutcome
from gateway.delivery.report import read_report
from gateway.delivery.sql import figures, outcome_filter
from gateway.delivery.sql.known_times import Watch
from gateway.errors import BadUserInput, Forbidden, GatewayError, SourceUnavailable
from gateway.fleet.paging import check_page_size
from gateway.fleet.view import FleetView, Listing
from gateway.formats.times import Timestamp
from gateway.joins.gate import Gate
from gateway.ledger.deploys import AppDeploy
from gateway.ledger.pages import CoveredPage
from gateway.ledger.records import AppIdentity, Coverage, Period, StoredDeploy, to_seconds
from gateway.ledger.scope import LedgerScope
from gateway.ledger.sql.reading.deploys import lacks_deploys
from gateway.ledger.sql.reading.identities import read_identities, read_project_keys
from gateway.ledger.transitions import CLOCK_SKEW_SECONDS
from gateway.ledger.view import Chosen, LedgerView
from gateway.ledger.visibility import blank_app
from gateway.model.application import App
from gateway.runtime.batches import Batches
from gateway.runtime.yielding import in_chunks

_HIDDEN = (
    "the outcome is not shown: it rests on a repository on which you lack `repositories, get`. "
    "The error of the deploy's `changes { commits }` gives the policy line to add"
)
_UNCHECKED = (
    "checking that Argo CD can read a repository failed, since it cannot be reached. Try again, or ask for "
    "`repositories, get` on it. The error of a deploy's `changes { commits }` names it and gives the cause"
)
_UNWATCHED = "the ledger did not watch all of the period, so deploys and failures may be missing"
_LACKS_DEPLOYS = "Argo CD had dropped some deploys from its history before the ledger saw them"
_UNJUDGED = (
    "some deploys are unjudged: they count even if they changed nothing, and their lead times and reverts do not"
)
_UNJUDGED_LATER = "a deploy just after the period is unjudged, and may have reverted one of the period"
_ONE_SUM = figures.Detail(by_identity=False, by_day=False, by_repositories=False)

_Found = list[tuple[int, AnalyzedDeploy] | None]  # each with its app's id
_Use = tuple[int, int | None]  # a project key's id, and the digest of a set of repositories


@dataclass
class _Hidden:
    """Tells which analyses a caller may not see, and notes whether it hid any only because of an outage."""

    shown: set[_Use] = field(default_factory=set)
    unchecked: set[_Use] = field(default_factory=set)  # hidden only because a remote cannot be reached
    has_met_outage: bool = False

    def __call__(self, project_key_id: int, repositories: int | None) -> bool:
        self.has_met_outage |= (project_key_id, repositories) in self.unchecked
        return repositories is not None and (project_key_id, repositories) not in self.shown


class DeliveryView:
    def __init__(
        self, analyzer: DeployAnalyzer, ledger: LedgerView, view: FleetView, gate: Gate, batches: Batches
    ) -> None:
        self._analyzer, self._ledger, self._view, self._gate = analyzer, ledger, view, gate
        self._batches = batches

    async def _choose_analyzed(self, scope: LedgerScope, apps: Sequence[App] | None = None) -> Chosen:
        """Choose the identities, and wait until a temporary ledger has analyzed their deploys."""
        chosen = await self._ledger.choose(scope, apps)
        if chosen.lacks_other_apps:
            app_ids = await self._ledger.read(partial(figures.apps_of, identity_set=chosen.identity_set))
            await self._analyzer.prepare_apps(list(app_ids or ()))
        else:
            await self._analyzer.prepare()
        return chosen

    # gitOpsDeliveryMetrics

    async def report(
        self, scope: LedgerScope, since: Timestamp, until: Timestamp | None, groups: Groups, interval: Interval | None
    ) -> DeliveryReport:
        now = int(time.time()) + 1  # The present second belongs to the period.
        first = to_seconds(since)
        end = min(now, to_seconds(until)) if until else now
        if first >= end:
            raise BadUserInput("since: it must be before `until`, and not in the future")
        intervals, rules = Intervals(first, end, interval), self._analyzer.rules
        chosen = await self._choose_analyzed(scope)
        is_hidden = await self._hidden_repositories(chosen.planes)

        # A failure of the period's last deploys would show after its end.
        coverage = chosen.coverage(Period(first, min(now, end + rules.settle_seconds)))
        watch = Watch(to_seconds(coverage.since) if coverage.since else now, chosen.watched.stopped_at(chosen.planes))
        identity_set = chosen.identity_set

        def read(connection: Connection) -> tuple[list[DeliveryMetrics], bool, int]:
            rows = read_report(connection, identity_set, groups, intervals, rules, watch, is_hidden)
            later = figures.sum_deploys(connection, identity_set, Period(end, end + rules.undo_seconds), _ONE_SUM)
            is_lacking = lacks_deploys(connection, identity_set, Period(first, end))
            return rows, is_lacking, sum(each.unjudged for each in later)

        rows, is_lacking, unjudged_later = await self._ledger.read(read)
        if is_hidden and is_hidden.has_met_outage:
            raise SourceUnavailable(f"the delivery metrics are not shown: {_UNCHECKED}")
        causes = {
            _UNWATCHED: not coverage.complete,
            _LACKS_DEPLOYS: is_lacking,
            _UNJUDGED: any(row.unjudged for row in rows),
            _UNJUDGED_LATER: unjudged_later and any(row.deploys for row in rows),
        }
        reason = "; ".join(cause for cause, applies in causes.items() if applies) or None
        return DeliveryReport(rows, Coverage(reason is None, coverage.since, coverage.gaps), reason)

    # gitOpsDeploys(outcome:)

    async def deploys(
        self, found: Listing[App], outcomes: Collection[DeployOutcome], period: Period, first: int, after: str | None
    ) -> CoveredPage[StoredDeploy]:
        """List the apps' deploys that have one of the outcomes. An unknown outcome makes the list incomplete."""
        check_page_size(first)
        chosen = await self._choose_analyzed(LedgerScope({"plane": {app.plane for app in found.items}}), found.items)
        identity_set, is_hidden = chosen.identity_set, await self._hidden_repositories(chosen.planes)
        rules, now = self._analyzer.rules, int(time.time())

        def is_hidden_deploy(deploy: AnalyzedDeploy) -> bool:
            return is_hidden is not None and is_hidden(deploy.project_key_id, deploy.repositories)

        def read(connection: Connection) -> tuple[ColumnElement[bool], bool]:
            app_ids = figures.apps_of(connection, identity_set)
            since, until = period.since or 0, period.until or now + CLOCK_SKEW_SECONDS + 1
            evidence = figures.read_failure_evidence(connection, app_ids, since, until, rules)
            hidden = outcome_filter.find_hidden(connection, identity_set, period, is_hidden) if is_hidden else []
            failures = Failures(evidence, rules, is_hidden_deploy)
            condition = outcome_filter.has_outcome(connection, outcomes, failures, now, hidden)
            with_undos = Period(period.since, period.until and period.until + rules.undo_seconds)
            return condition, bool(hidden) or outcome_filter.has_waiting(connection, identity_set, with_undos)

        condition, lacks_outcomes = await self._ledger.read(read)
        if is_hidden and is_hidden.has_met_outage:
            raise SourceUnavailable(f"the deploys cannot be chosen by outcome: {_UNCHECKED}")
        page = await self._ledger.deploys(chosen, period, first, after, condition)
        is_stale = found.stale or not chosen.is_written
        coverage = replace(page.coverage, complete=page.coverage.complete and not (lacks_outcomes or is_stale))
        return page.with_nodes(page.nodes, coverage, stale=is_stale)

    # GitOpsDeploy.outcome

    async def outcome(self, deploy: AppDeploy) -> DeployOutcome | None:
        self._gate.require_if_strict(deploy.state)
        found = await self._batches.get(self._load_outcomes, deploy)
        if isinstance(found, GatewayError):
            raise found
        return found

    async def _find_analyzed(self, wanted: list[AppDeploy]) -> tuple[_Found, dict[int, int]]:
        """Find each deploy with its app's id, and since when each app's deploys wait to be analyzed.

        If that is quick, it first has the deploy analyzed, and the app's later ones, which may have undone it.
        """
        await self._ledger.require_apps(item.app for item in wanted)

        def read(connection: Connection) -> tuple[_Found, dict[int, int]]:
            found = figures.find_analyzed(connection, [(item.app, item.deploy) for item in wanted])
            return found, figures.read_waiting(connection, [each for each in found if each])

        found, waiting_since = await self._ledger.read(read)
        if not waiting_since:
            return found, waiting_since
        in_asked_order = dict.fromkeys(app_id for app_id, _ in filter(None, found) if app_id in waiting_since)
        await self._analyzer.prepare_apps(list(in_asked_order))
        return await self._ledger.read(read)

    async def _load_outcomes(self, wanted: list[AppDeploy]) -> list[DeployOutcome | GatewayError | None]:
        rules = self._analyzer.rules

        def read(connection: Connection) -> tuple[FailureEvidence, dict[int, AppIdentity]]:
            known = [each for each in found if each]
            times = [deploy.at for _, deploy in known] or [0]
            app_ids = {app_id for app_id, _ in known}
            evidence = figures.read_failure_evidence(connection, app_ids, min(times), max(times) + 1, rules)
            return evidence, read_identities(connection, {deploy.identity_id for _, deploy in known})

        found, waiting_since = await self._find_analyzed(wanted)
        evidence, identities = await self._ledger.read(read)
        is_hidden = await self._hidden_repositories({item.app.plane for item in wanted})

        # The ids of the identities that have a deploy which an outage hides. That deploy may have undone another.
        in_doubt: set[int] = set()

        def is_hidden_deploy(deploy: AnalyzedDeploy) -> bool:
            if is_hidden and (deploy.project_key_id, deploy.repositories) in is_hidden.unchecked:
                in_doubt.add(deploy.identity_id)
            return bool(is_hidden and is_hidden(deploy.project_key_id, deploy.repositories))

        failures, now = Failures(evidence, rules, is_hidden_deploy), int(time.time())
        outcomes: list[DeployOutcome | GatewayError | None] = []
        async for chunk in in_chunks(found):
            for each in chunk:
                app_id, deploy = each or (0, None)
                if deploy is None or not self._ledger.visibility.sees(identities[deploy.identity_id]):
                    outcomes.append(None)
                elif is_hidden_deploy(deploy) or deploy.identity_id in in_doubt:
                    outage = SourceUnavailable(f"the outcome is not shown: {_UNCHECKED}")
                    outcomes.append(outage if deploy.identity_id in in_doubt else Forbidden(_HIDDEN))
                else:
                    outcomes.append(failures.outcome(deploy, now, waiting_since.get(app_id)))
        return outcomes

    # GitOpsApp.lastGoodDeploy

    async def unhealthy_times(self, deploy: AppDeploy) -> list[Period]:
        """List the times in which the deploy's app was Degraded or Progressing, from the deploy on."""
        return await self._batches.get(self._load_unhealthy_times, deploy)

    async def _load_unhealthy_times(self, wanted: list[AppDeploy]) -> list[list[Period]]:
        def read(connection: Connection) -> list[list[Period]]:
            found = figures.find_analyzed(connection, [(item.app, item.deploy) for item in wanted])
            known = [each for each in found if each]
            since = min((deploy.at for _, deploy in known), default=0)
            by_app: defaultdict[int, list[Period]] = defaultdict(list)
            for app_id, period in figures.read_unhealthy_times(connection, {app_id for app_id, _ in known}, since):
                by_app[app_id].append(period)
            return [by_app[each[0]] if each else [] for each in found]

        await self._ledger.require_apps(item.app for item in wanted)
        return await self._ledger.read(read)

    # Repositories that the caller may not get

    async def _hidden_repositories(self, planes: Collection[str]) -> _Hidden | None:
        """Return a test for the analyses that read a repository which the caller may not get. None hides nothing."""
        readable = [plane for plane in planes if not self._view.access_error(plane)]
        if not any(self._gate.may_withhold(plane) for plane in readable):
            return None
        project_keys, uses = await self._ledger.read(
            lambda connection: (read_project_keys(connection), figures.read_repository_sets(connection))
        )
        hidden, checks = _Hidden(), {}
        async for chunk in in_chunks(uses):
            for project_key_id, repositories, urls in chunk:
                key = project_keys[project_key_id]
                if key.plane not in readable:
                    continue
                if self._gate.is_strict(key.plane) or self._ledger.visibility.sees_project_key(key) is not False:
                    checks[project_key_id, repositories] = (blank_app(key.plane, key.namespace, key.project), urls)
                else:  # Its deploys are left out anyway, so no remote is contacted for them.
                    hidden.shown.add((project_key_id, repositories))
        refusals = await asyncio.gather(*(self._gate.outcome_refusal(app, urls) for app, urls in checks.values()))
        for use, refusal in zip(checks, refusals, strict=True):
            if refusal is None:
                hidden.shown.add(use)
            elif isinstance(refusal, SourceUnavailable):
                hidden.unchecked.add(use)
        return hidden

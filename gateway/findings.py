"""Finds where git, Argo CD and Palette disagree. To avoid false alarms, a finding is raised only when it is proved.

Kind                   Reported when                                     Not reported for                   Reads
=====================  ================================================  =================================  ============
`OUT_OF_SYNC`          `sync` is OutOfSync                               The status Unknown                 The app
`STUCK`                The app is Synced, but its last operation is      A running operation                The app
                         Failed or Error
`CANNOT_COMPARE`       The app has a ComparisonError, InvalidSpecError   Other conditions                   The app
                         or UnknownError condition. `health` may still
                         be Healthy, and `cd { message }` then has the
                         condition's message
`PARTLY_APPLIED`       A sync applied or pruned an object and then       A dry run, a sync in which only    The app
                         failed, even if it is waiting to retry            hooks ran, or a sync of the
                                                                           state that was last deployed
`STUCK_DELETING`       `deletionRequestedAt` is more than five minutes                                      The app and
                         ago. Subscribers get an event within about 30                                        the clock
                         s of that
`BEHIND_TARGET`        A source's branch has moved past the compared     A source that tracks a commit, a   git
                         commit, or was rewritten. This is normal          tag or a packaged chart; an app
                         between a push and Argo CD's next poll            that was never compared; a
                                                                           compared commit that is newer
                                                                           than the head that the gateway
                                                                           sees
`AUTOMATION_MISMATCH`  `cd.automated` in the values file disagrees with  A file that does not set it, or    git
                         the app's auto-sync setting                       an app of a RollingSync that
                                                                           has auto-sync off
`NAMESPACE_MISMATCH`   The destination namespace is not the one that     A generator that the gateway       The set's
                         the app's ApplicationSet renders                  cannot run                         generators
`UNDECLARED`           The app's ApplicationSet no longer generates it   A generator that the gateway       The set's
                                                                           cannot run, or a set that was      generators
                                                                           deleted
`PALETTE_DRIFT`        The app's Palette counterpart is not ready, not   A condition that is not yet        Crossplane,
                         synced or missing from Palette, or Palette        reported, or a difference in       and the
                         reports another name, profile, cluster or         `initProvider` or in limits        Palette
                         tags. Or its profile is not ready, not synced                                        API if it
                         or at another version                                                                is
                                                                                                              configured

If any source that a finding needs cannot be read, `findings` is null and the reply has an error. A missing or broken
values file is no error for an app that has `CANNOT_COMPARE`, because that finding already reports it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial
from typing import NamedTuple

from gateway.access.repositories import RepositoryWithheld
from gateway.app_sets import Evaluation
from gateway.errors import GatewayError, InvalidSourceData
from gateway.fleet.palette.drift import drift
from gateway.fleet.palette.matching import best_match
from gateway.formats.times import to_timestamp
from gateway.joins.git_history import GitHistory
from gateway.joins.joins import Joins
from gateway.model.application import App, comparison_error, deletion_error
from gateway.model.operation import PartialApply
from gateway.model.palette import PaletteApp
from gateway.model.sources import PinnedSource
from gateway.render.helm.results import Declaration
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState
from gateway.runtime.results import by_group, fetch_results, map_each
from gateway.sources.git import CommitGone, Remote
from gateway.sources.palette_api import Deployment

MAX_DELETION_TIME = timedelta(minutes=5)
_SHORT_ID_LENGTH = 7


class FindingKind(Enum):
    OUT_OF_SYNC = "OUT_OF_SYNC"
    STUCK = "STUCK"
    BEHIND_TARGET = "BEHIND_TARGET"
    AUTOMATION_MISMATCH = "AUTOMATION_MISMATCH"
    NAMESPACE_MISMATCH = "NAMESPACE_MISMATCH"
    UNDECLARED = "UNDECLARED"
    PALETTE_DRIFT = "PALETTE_DRIFT"
    CANNOT_COMPARE = "CANNOT_COMPARE"
    PARTLY_APPLIED = "PARTLY_APPLIED"
    STUCK_DELETING = "STUCK_DELETING"


class Finding(NamedTuple):
    kind: FindingKind
    message: str


CheckResult = str | GatewayError | None  # the finding's message, the error that stopped the check, or no finding
Check = Callable[[Joins, Sequence[App]], Awaitable[Sequence[CheckResult]]]


class _Branch(NamedTuple):
    remote: Remote
    target: str | None
    tag_prefix: str | None


async def _out_of_sync(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    def describe(app: App) -> str:
        count = sum(resource.sync == "OutOfSync" for resource in app.resource_table.states)
        return f"The cluster differs from the source{f' in {count} of {app.resources} resources' if count else ''}."

    return [describe(app) if app.sync == "OutOfSync" else None for app in apps]


async def _stuck(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    return [
        f"Synced, yet the last operation ended as {last.phase}: {last.message or 'no message'}"
        if app.sync == "Synced" and (last := app.operation) and last.failed
        else None
        for app in apps
    ]


async def _cannot_compare(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    return [
        f"{error.type}: {error.message or 'no message'}"
        if app.conditions and (error := comparison_error(app.conditions))
        else None
        for app in apps
    ]


async def _partly_applied(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    def describe(failure: PartialApply) -> str:
        sync = f"A sync to {failure.revision}" if failure.revision else "A sync"
        return f"{sync} applied objects and then failed: {failure.message or 'no message'}"

    return [describe(app.partial_apply) if app.partial_apply else None for app in apps]


async def _stuck_deleting(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    """Find deletions that are overdue. No record changes then, so subscribers learn of it at the periodic recheck."""
    cutoff = to_timestamp(datetime.now(UTC) - MAX_DELETION_TIME)

    def describe(app: App) -> str:
        # It names the time and not the age, since a message that changed would be an event for subscribers.
        overdue = f"Its deletion was requested at {app.deletion_requested_at} and has not finished"
        error = deletion_error(app.conditions)
        return f"{overdue}: {error.message}" if error and error.message else f"{overdue}."

    return [describe(app) if app.deletion_requested_at and app.deletion_requested_at < cutoff else None for app in apps]


async def _branch_has_moved(git: GitHistory, branch: _Branch, revisions: set[str]) -> dict[str, CheckResult]:
    """Check all the revisions that were compared on one branch together. Those that are not behind are left out."""
    remote, target, tag_prefix = branch
    head = await git.head(remote, target, tag_prefix)
    if head.is_branch and revisions != {head.commit}:
        for revision in revisions - {head.commit}:
            git.saw_commit(remote, revision)  # CD may have seen the newer commit before we did
        head = await git.head(remote, target, tag_prefix)
    others = list(revisions - {head.commit}) if head.is_branch else []
    have_head = dict(zip(others, await git.have_head(remote, head.commit, others), strict=True))
    in_doubt = [revision for revision, result in have_head.items() if isinstance(result, CommitGone)]
    # Where the compared commit is there, it is the head that has gone since the last poll.
    found = dict(zip(in_doubt, await git.full_ids(remote, in_doubt), strict=True))

    results: dict[str, CheckResult] = {}
    for revision, result in have_head.items():
        moved = f"{target or 'HEAD'} of {remote.url} is at {head.commit[:7]}, but Argo CD last compared {revision[:7]}"
        if isinstance(found.get(revision), CommitGone):
            results[revision] = f"{moved}, which is no longer in the repository."
        elif result is not True:
            results[revision] = result or f"{moved}."
    return results


def _tracks_a_ref(pinned: PinnedSource) -> bool:
    """Tell whether a source was compared at a commit, and follows something other than that commit's id."""
    target, revision = pinned.source.target_revision or "", pinned.revision
    if not pinned.source.is_git or not revision:
        return False
    return len(target) < _SHORT_ID_LENGTH or not revision.startswith(target)


async def _behind_target(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    tracked = [(at, pinned) for at, app in enumerate(apps) for pinned in app.compared if _tracks_a_ref(pinned)]
    remotes = await joins.remotes([(apps[position], pinned.source) for position, pinned in tracked])
    on_branches = (
        remote
        if isinstance(remote, GatewayError)
        else (_Branch(remote, pinned.source.target_revision, pinned.source.tag_prefix), pinned.revision or "")
        for (_, pinned), remote in zip(tracked, remotes, strict=True)
    )

    async def check(branch: _Branch, revisions: list[str]) -> list[CheckResult]:
        behind = await _branch_has_moved(joins.git, branch, set(revisions))
        return [behind.get(revision) for revision in revisions]

    checked = await fetch_results(on_branches, partial(by_group, check))
    results: list[CheckResult] = [None] * len(apps)
    for (position, _), result in zip(tracked, checked, strict=True):
        if result and not isinstance(results[position], str):
            results[position] = result
    return results


def _may_use_helm(app: App) -> bool:
    types = (known_type(pinned.source, app.source_types[position]) for position, pinned in enumerate(app.compared))
    return any(each in (SourceType.HELM, None) for each in types)


async def _automation_mismatch(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    def check(app: App, declared: Declaration | GatewayError | None) -> CheckResult:
        if isinstance(declared, InvalidSourceData) and comparison_error(app.conditions):
            return None  # Argo CD cannot use the values either. An error here would hide CANNOT_COMPARE.
        if isinstance(declared, RepositoryWithheld) and not _may_use_helm(app):
            return None  # It has no declaration to withhold.
        if not isinstance(declared, Declaration):
            return declared
        if declared.automated in (None, app.automated):
            return None
        try:
            # A RollingSync set switches its children's auto-sync off, and syncs them itself.
            if not app.automated and (owner := joins.view.owner(app)) and owner.rolling_sync:
                return None
        except GatewayError as error:
            return error
        wanted, state = ("false", "on") if app.automated else ("true", "off")
        return f"{declared.path} sets cd.automated to {wanted}, but auto-sync is {state}."

    return list(map(check, apps, await joins.declarations(list(map(AppState.compared, apps)))))


def _namespace_mismatch(evaluation: Evaluation, app: App) -> CheckResult:
    rendered, actual = evaluation.destination_namespace(app), app.destination.namespace or ""
    if not isinstance(rendered, str):
        return rendered
    return None if rendered == actual else f"{app.app_set_name} renders the namespace {rendered!r}, not {actual!r}."


def _undeclared(evaluation: Evaluation, app: App) -> CheckResult:
    generated = evaluation.generates(app)
    if isinstance(generated, GatewayError):
        return generated
    return f"The ApplicationSet {app.app_set_name} no longer generates it." if generated is False else None


async def _from_owner(
    read: Callable[[Evaluation, App], CheckResult], joins: Joins, apps: Sequence[App]
) -> list[CheckResult]:
    return await joins.map_app_set_evaluations(apps, read)


async def _palette_drift(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    api = joins.palette
    items = await map_each(apps, lambda app: best_match(joins.view.palette_matches(app)))
    keys = {item.id: key for item in items if api and isinstance(item, PaletteApp) and (key := api.key_for(item))}
    deployments: dict[str, Deployment | GatewayError | None] = {}
    if api and keys:
        deployments = dict(zip(keys, await api.deployments(list(keys.values())), strict=True))

    def check(item: PaletteApp) -> CheckResult:
        deployment = deployments.get(item.id)
        if isinstance(deployment, GatewayError):
            return deployment
        profile, unread = None, None
        try:
            profile = joins.view.chosen_profile(item)
        except GatewayError as error:
            unread = error.with_traceback(None)
        problems = drift(item, profile, deployment, asked_palette=item.id in deployments)
        return f"{item.id} {'; '.join(problems)}." if problems else unread

    return [check(item) if isinstance(item, PaletteApp) else item for item in items]


_CHECKS: dict[FindingKind, Check] = {
    FindingKind.OUT_OF_SYNC: _out_of_sync,
    FindingKind.STUCK: _stuck,
    FindingKind.BEHIND_TARGET: _behind_target,
    FindingKind.AUTOMATION_MISMATCH: _automation_mismatch,
    FindingKind.NAMESPACE_MISMATCH: partial(_from_owner, _namespace_mismatch),
    FindingKind.UNDECLARED: partial(_from_owner, _undeclared),
    FindingKind.PALETTE_DRIFT: _palette_drift,
    FindingKind.CANNOT_COMPARE: _cannot_compare,
    FindingKind.PARTLY_APPLIED: _partly_applied,
    FindingKind.STUCK_DELETING: _stuck_deleting,
}


async def _run_checks(
    joins: Joins, apps: Sequence[App], kinds: Collection[FindingKind]
) -> list[tuple[CheckResult, ...]]:
    columns = await asyncio.gather(*(_CHECKS[kind](joins, apps) for kind in kinds))
    return list(zip(*columns, strict=True)) if kinds else [()] * len(apps)


def _has_any(results: tuple[CheckResult, ...]) -> bool | GatewayError:
    """One finding is enough. Without one, a check that failed leaves it unknown."""
    if any(isinstance(result, str) for result in results):
        return True
    return next((result for result in results if isinstance(result, GatewayError)), False)


async def findings_of(joins: Joins, apps: Sequence[App]) -> list[list[Finding] | GatewayError]:
    """Return each app's findings.

    Where the caller may not see some kinds, the others are listed, with one warning. A list that would be empty is the
    error instead, since it would say that all agree.
    """
    kinds = list(FindingKind)
    results: list[list[Finding] | GatewayError] = []
    partial_lists: list[str] = []
    for app, row in zip(apps, await _run_checks(joins, apps, kinds), strict=True):
        if not any(row):
            results.append([])
            continue
        found = [Finding(kind, text) for kind, text in zip(kinds, row, strict=True) if isinstance(text, str)]
        errors = [result for result in row if isinstance(result, GatewayError)]
        failures = [error for error in errors if not isinstance(error, RepositoryWithheld)]
        if failures or (errors and (not found or joins.gate.is_strict(app.plane))):
            results.append((failures or errors)[0])
            continue
        results.append(found)
        if errors:
            partial_lists.append(f"{app.id}: {errors[0]}")
    if partial_lists:
        summary = f"findings: {len(partial_lists):,} of the apps may have more than are listed"
        joins.view.add_warning(RepositoryWithheld(f"{summary}, such as {partial_lists[0]}"))
    return results


async def has_finding(joins: Joins, apps: Sequence[App], kinds: Collection[FindingKind]) -> list[bool | GatewayError]:
    """Say for each app whether it has a finding of one of these kinds. It reads only the sources that they need."""
    return await map_each(await _run_checks(joins, apps, kinds), _has_any)

"""Where git, CD and Palette disagree. A false alarm is a fault, so whatever cannot be proved stays quiet."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from enum import Enum
from functools import partial
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.fleet.joins import Joins, by_group
from gateway.fleet.palette.drift import drift
from gateway.fleet.palette.matching import best_match
from gateway.model.application import App, PinnedSource
from gateway.model.palette import PaletteApp
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import CommitGone, GitStore, Remote
from gateway.sources.palette_api import Deployment
from gateway.values.app_sets import Evaluation
from gateway.values.helm import Declaration


class FindingKind(Enum):
    OUT_OF_SYNC = "OUT_OF_SYNC"
    STUCK = "STUCK"
    BEHIND_TARGET = "BEHIND_TARGET"
    AUTOMATION_MISMATCH = "AUTOMATION_MISMATCH"
    NAMESPACE_MISMATCH = "NAMESPACE_MISMATCH"
    UNDECLARED = "UNDECLARED"
    PALETTE_DRIFT = "PALETTE_DRIFT"


class Finding(NamedTuple):
    kind: FindingKind
    message: str


CheckResult = str | GatewayError | None  # the finding's message, why it cannot be judged, or all is well
Check = Callable[[Joins, Sequence[App]], Awaitable[Sequence[CheckResult]]]


async def _out_of_sync(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    def describe(app: App) -> str:
        count = sum(resource.sync == "OutOfSync" for resource in app.managed_resources)
        return f"The cluster differs from the source{f' in {count} of {app.resources} resources' if count else ''}."

    return [describe(app) if app.sync == "OutOfSync" else None for app in apps]


async def _stuck(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    return [
        f"Synced, yet the last operation ended as {last.phase}: {last.message or 'no message'}"
        if app.sync == "Synced" and (last := app.operation) and last.failed
        else None
        for app in apps
    ]


async def _branch_has_moved(git: GitStore, remote: Remote, target: str | None, revision: str) -> str | None:
    head = await git.head(remote, target)
    if head.is_branch and head.commit != revision:
        git.saw_commit(remote, revision)  # CD may have seen the newer commit before we did
        head = await git.head(remote, target)
    if not head.is_branch or head.commit == revision:
        return None
    moved = f"{target or 'HEAD'} of {remote.url} is at {head.commit[:7]}, but CD last compared {revision[:7]}"
    try:
        return None if await git.is_ancestor(remote, head.commit, revision) else f"{moved}."
    except CommitGone:
        (compared,) = await git.read_commits(remote, [revision])
        if not isinstance(compared, CommitGone):
            raise  # it is the head that has gone, since the last poll
        return f"{moved}, which is no longer in the repository."


async def _behind_target(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    Tracked = tuple[int, PinnedSource]  # noqa: N806 - a type
    tracked = [(position, pinned) for position, app in enumerate(apps) for pinned in app.compared]

    def branch_of(item: Tracked) -> tuple[Remote, str | None, str] | None:
        position, pinned = item
        target, revision = pinned.source.target_revision, pinned.revision
        if not pinned.source.is_git or not revision or (target and len(target) >= 7 and revision.startswith(target)):
            return None
        return joins.remote(apps[position], pinned), target, revision

    async def judge(branch: tuple[Remote, str | None, str], chunk: list[Tracked]) -> list[str | None]:
        return [await _branch_has_moved(joins.external.git, *branch)] * len(chunk)

    verdicts: list[CheckResult] = [None] * len(apps)
    for (position, _), verdict in zip(tracked, await by_group(tracked, branch_of, judge), strict=True):
        if verdict and not isinstance(verdicts[position], str):
            verdicts[position] = verdict
    return verdicts


async def _automation_mismatch(joins: Joins, apps: Sequence[App]) -> list[CheckResult]:
    def judge(app: App, declared: Declaration | GatewayError | None) -> CheckResult:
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

    return list(map(judge, apps, await joins.declarations(apps)))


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
    api = joins.external.palette
    items: list[PaletteApp | GatewayError | None] = []
    yielder = LoopYielder()
    for app in apps:
        try:
            items.append(best_match(joins.view.palette_matches(app)))
        except GatewayError as error:
            items.append(error)
        await yielder.yield_if_due()
    keys = {item.id: key for item in items if api and isinstance(item, PaletteApp) and (key := api.key_for(item))}
    deployments: dict[str, Deployment | GatewayError | None] = {}
    if api and keys:
        deployments = dict(zip(keys, await api.deployments(list(keys.values())), strict=True))

    def judge(item: PaletteApp) -> CheckResult:
        deployment = deployments.get(item.id)
        if isinstance(deployment, GatewayError):
            return deployment
        problems = drift(item, deployment, asked_palette=item.id in deployments)
        return f"{item.id} {'; '.join(problems)}." if problems else None

    return [judge(item) if isinstance(item, PaletteApp) else item for item in items]


_CHECKS: dict[FindingKind, Check] = {
    FindingKind.OUT_OF_SYNC: _out_of_sync,
    FindingKind.STUCK: _stuck,
    FindingKind.BEHIND_TARGET: _behind_target,
    FindingKind.AUTOMATION_MISMATCH: _automation_mismatch,
    FindingKind.NAMESPACE_MISMATCH: partial(_from_owner, _namespace_mismatch),
    FindingKind.UNDECLARED: partial(_from_owner, _undeclared),
    FindingKind.PALETTE_DRIFT: _palette_drift,
}


async def _verdicts(joins: Joins, apps: Sequence[App], kinds: Collection[FindingKind]) -> list[tuple[CheckResult, ...]]:
    columns = await asyncio.gather(*(_CHECKS[kind](joins, apps) for kind in kinds))
    return list(zip(*columns, strict=True)) if kinds else [()] * len(apps)


def _first_error(verdicts: tuple[CheckResult, ...]) -> GatewayError | None:
    return next((verdict for verdict in verdicts if isinstance(verdict, GatewayError)), None)


async def findings_of(joins: Joins, apps: Sequence[App]) -> list[list[Finding] | GatewayError]:
    kinds = list(FindingKind)
    return [
        (
            _first_error(row)
            or [Finding(kind, text) for kind, text in zip(kinds, row, strict=True) if isinstance(text, str)]
        )
        if any(row)
        else []
        for row in await _verdicts(joins, apps, kinds)
    ]


async def has_finding(joins: Joins, apps: Sequence[App], kinds: Collection[FindingKind]) -> list[bool | GatewayError]:
    """Reads only the sources that these kinds need."""
    return [str in map(type, row) or _first_error(row) or False for row in await _verdicts(joins, apps, kinds)]

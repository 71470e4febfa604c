"""How far a commit has come in an app, and whether the app is ready."""

from functools import partial
from inspect import isawaitable
from typing import TypeVar

import strawberry

from gateway.compare.palette_readiness import deployment_problem, require_counterpart, warn_of_counterpart
from gateway.compare.progress import AppProgress, CommitState, Progress
from gateway.compare.promotion import read_commit_id
from gateway.compare.readiness import Readiness, ReadinessState, assess, waiting, why_unsettled
from gateway.errors import GatewayError, NotFound, SourceUnavailable
from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import attribute, sync_field
from gateway.graph.types.lazy import LazyApp
from gateway.model.application import App
from gateway.model.palette import PaletteApp

T = TypeVar("T")


def _certain_state(app: App, progress: Progress | GatewayError) -> CommitState:
    if isinstance(progress, GatewayError):
        raise progress.with_traceback(None)
    if progress.doubt:
        raise SourceUnavailable(f"how far the commit has come in {app.name} is not known: {progress.doubt}")
    return progress.state


async def commit_state(root: App, info: Info, commit: str) -> CommitState | None:
    return _certain_state(root, await info.context.tracker(read_commit_id(commit)).progress(root))


async def _value_of(answer: Answer[T]) -> T | None:
    value = await answer if isawaitable(answer) else answer
    if isinstance(value, GatewayError):
        raise value.with_traceback(None)
    return value


async def _ask_palette(info: Info, item: PaletteApp) -> str | None:
    if info.context.joins.palette is None:
        return None
    loaders = info.context.loaders
    deployment = await _value_of(loaders.deployment(item))
    tiers = await _value_of(loaders.tiers(deployment)) if deployment else None
    return deployment_problem(item, deployment, tiers)


async def readiness(root: App, info: Info, commit: str | None = None, palette: bool = False) -> Readiness | None:
    tracker = None if commit is None else info.context.tracker(read_commit_id(commit))
    view = info.context.view
    if unsettled := why_unsettled(root, is_stale=view.is_stale(root.plane)):
        return unsettled
    try:
        progress = await tracker.progress(root) if tracker else None
    except NotFound as error:
        return waiting(str(error))  # It may not have been pushed yet.
    if progress and progress.doubt and progress.state is not CommitState.WAITING:
        view.add_warning(SourceUnavailable(f"{root.name}: {progress.doubt}"))
    verdict = assess(root, progress)
    if verdict.state is not ReadinessState.READY:
        return verdict
    if tracker and (reason := await tracker.why_earlier_edits_are_due(root)):
        return waiting(reason)
    if palette:
        return await require_counterpart(verdict, view, root, partial(_ask_palette, info))
    return warn_of_counterpart(verdict, view, root)


def _state(root: AppProgress) -> CommitState | None:
    return _certain_state(root.app, root.progress)


@strawberry.type(description="Whether a pipeline that waits for an app may go on. The `wait` command asks this.")
class GitOpsReadiness:
    state: ReadinessState = attribute("The verdict.")
    reason: str | None = attribute("Why the app is not READY. Null if it is.")
    provisional: bool = attribute(
        "True if Argo CD assessed the app within five seconds of a sync, when it may not have seen the result yet. "
        "Ask again, and trust the state once it has lasted for five seconds."
    )
    warning: str | None = attribute(
        "For a READY app, that Crossplane does not call its Palette counterpart ready or, with `palette: true`, that "
        "it has no counterpart. Null otherwise."
    )


@strawberry.type(description="An app that a commit changes, and how far the commit has come there.")
class GitOpsCommitProgress:
    app: LazyApp = attribute("The app.")
    state: CommitState | None = sync_field(_state, "The app's `commitState`. Null, with an error, if it is not known.")
    reason: str | None = attribute("Why the commit is WAITING or UNDONE. Null otherwise.")
    tracked: bool = attribute(
        "False if the app follows a branch, tag or commit that lacks the commit, so that only a promotion would bring "
        "it."
    )


@strawberry.type(description="An app that an ApplicationSet has yet to create.")
class GitOpsAwaitedApp:
    plane: str = attribute("The plane of its ApplicationSet.")
    namespace: str = attribute("The namespace that the Application will have.")
    name: str = attribute("The name that it will have.")

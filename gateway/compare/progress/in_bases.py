"""Tells whether the edit that a commit makes to one of an app's Kustomize remote bases has been applied."""

from gateway.compare.progress.commits import Change
from gateway.compare.progress.edits import Readers
from gateway.compare.progress.records import UNAFFECTED, CommitState, Progress, short, without_a_sync
from gateway.compare.running import running_state
from gateway.errors import GatewayError
from gateway.model.application import App
from gateway.render.inputs.records import Inputs, RepoInputs, Role
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState


async def progress_in_bases(readers: Readers, app: App) -> list[Progress]:
    """Return the progress in each remote base whose repository has the commit."""
    types = [known_type(pinned.source, tool) for pinned, tool in zip(app.compared, app.source_types, strict=True)]
    if SourceType.KUSTOMIZE not in types and None not in types:
        return []
    try:
        inputs = await readers.comparer.inputs_of(AppState.compared(app))
    except GatewayError:
        return []  # If the commit is in the app's own repository, reading its sources reports this.
    found = []
    for base in _bases(inputs):
        if readers.is_wanted(base.tree.repo_url) and (change := await readers.commits.change(base.tree.remote)):
            found.append(await _progress(readers, app, base, change))
    return found


def _bases(inputs: Inputs) -> list[RepoInputs]:
    return [part for part in inputs.repositories if part.role is Role.REMOTE_BASE]


async def _progress(readers: Readers, app: App, base: RepoInputs, change: Change) -> Progress:
    if not change.paths.touches(base.reads):
        return UNAFFECTED
    if not await readers.commits.is_in(change, base.tree.commit):
        reason = f"it takes {base.tree.repo_url} at {short(base.tree.commit)}, which does not include the commit"
        return Progress(CommitState.WAITING, reason, is_tracked=False)
    running = AppState.earlier(app, app.applied.latest)
    inputs = await readers.comparer.inputs_of(running)
    commits = [part.tree.commit for part in _bases(inputs) if part.tree.remote == change.remote]
    if not commits or not all([await readers.commits.is_in(change, each) for each in commits]):
        return Progress(CommitState.WAITING, "it has not been synced since its remote base was moved")
    if inputs.may_change or not inputs.complete:
        doubt = f"Argo CD does not record at which commit it read the remote base {base.tree.repo_url}"
        return Progress(CommitState.WAITING, doubt, doubt)
    applied = Progress(CommitState.APPLIED, applied_at=app.applied.started_at)
    return without_a_sync(readers.comparer, app, applied, (await running_state(readers.comparer, app)).doubt)

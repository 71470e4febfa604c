"""Finds the apps whose inputs a merge changes, from what searches already know of each. Nothing is rendered."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.errors import GatewayError
from gateway.joins.proposals import ProposalJoins
from gateway.model.application import App
from gateway.preview.declarations import Key
from gateway.preview.revisions import Revisions, edited_sources
from gateway.render.inputs.moves import MovedInputs
from gateway.render.inputs.paths import ChangedPaths, InputPaths
from gateway.render.inputs.records import Inputs, unread_reason
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs
from gateway.search.matches import Search


class Touched(NamedTuple):
    apps: list[App]
    reasons: list[str]  # why there may be more


async def touched_apps(
    search: Search, joins: ProposalJoins, apps: Sequence[App], base: Revisions, changed: ChangedPaths
) -> Touched:
    """Return the apps that follow the base and read a changed path, and those of them whose inputs are not known."""
    compared: list[App] = []
    to_read: list[App] = []
    others: list[App] = []
    async for chunk in in_chunks(apps):
        for app in chunk:
            if app.sources is app.compared and app.revision and not app.hydrator:
                for pinned in app.sources:
                    if base.follows(pinned.source):
                        compared.append(app)
                        break
                else:
                    others.append(app)
            elif any(map(base.follows, edited_sources(app))):
                to_read.append(app)
            else:
                others.append(app)

    def is_touched(inputs: Sequence[InputPaths]) -> bool:
        for paths in inputs:  # noqa: SIM110 - twice as quick, and it runs for every app
            if changed.touches(paths) and base.is_repository(paths.repo_url):
                return True
        return False

    touched: list[App] = []
    behind: list[tuple[App, KnownInputs]] = []
    indexed = await known_inputs(search, compared)
    async for some in in_chunks(range(len(compared))):
        for position in some:
            app, known = compared[position], indexed[position]
            if isinstance(known, GatewayError) or not known.can_carry_over:
                to_read.append(app)
            elif not base.holds(app.sources):
                behind.append((app, known))
            elif is_touched(known.paths):
                touched.append(app)

    # Argo CD has not seen the base yet, so what these apps read may have changed on the way to it.
    moves = [MovedInputs(known.paths, known.sources, base.sources(app, app)) for app, known in behind]
    for (app, known), still_holds in zip(behind, await search.joins.are_untouched(moves), strict=True):
        if not still_holds:
            to_read.append(app)
        elif is_touched(known.paths):
            touched.append(app)

    states = await joins.with_revisions([AppState.proposed(app, base.sources(app, app), None) for app in to_read])
    for app, inputs in zip(to_read, await joins.inputs([each.state for each in states]), strict=True):
        if may_change(inputs, base, changed):
            touched.append(app)
    by_remote_base = await _with_remote_base(search, others, base)
    return Touched(touched + by_remote_base.apps, by_remote_base.reasons)


def may_change(inputs: Inputs | GatewayError, base: Revisions, changed: ChangedPaths) -> bool:
    """Tell whether the merge may change an app that follows the base, and has these inputs there."""
    if isinstance(inputs, GatewayError) or inputs.uses_revision or unread_reason(inputs):
        return True
    return any(changed.touches(paths) and base.is_repository(paths.repo_url) for paths in inputs.input_paths)


async def _with_remote_base(search: Search, apps: Sequence[App], base: Revisions) -> Touched:
    """Find the apps that follow the base only in a Kustomize remote base. One on a branch is not read."""
    candidates: list[App] = []
    async for chunk in in_chunks(apps):
        candidates += (app for app in chunk if not _tools(app).isdisjoint((SourceType.KUSTOMIZE, None)))
    found, unread = [], []
    for app, known in zip(candidates, await known_inputs(search, candidates), strict=True):
        if isinstance(known, GatewayError):
            unread += [(app, known)] if SourceType.KUSTOMIZE in _tools(app) else []
        elif any(map(base.follows, known.unread_bases)):
            found.append(app)
    if not unread:
        return Touched(found, [])
    (app, error), more = unread[0], f" and {len(unread) - 1:,} more" if len(unread) > 1 else ""
    return Touched(found, [f"{Key.of(app)}{more} may have the repository as a remote base: {error}"])


def _tools(app: App) -> set[SourceType | None]:
    """Return the tools of an app's sources. None stands for one that only the files can tell."""
    return {known_type(pinned.source, app.source_types[at]) for at, pinned in enumerate(app.compared)}

"""Finds the apps whose inputs a merge changes, from what searches already know of each. Nothing is rendered."""

from collections.abc import Sequence

from gateway.errors import GatewayError
from gateway.joins.proposals import ProposalJoins
from gateway.model.application import App
from gateway.preview.revisions import Revisions, edited_sources
from gateway.render.inputs.moves import MovedInputs
from gateway.render.inputs.paths import ChangedPaths, InputPaths
from gateway.render.inputs.records import Inputs, unread_reason
from gateway.render.state import AppState
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs
from gateway.search.matches import Search


async def touched_apps(
    search: Search, joins: ProposalJoins, apps: Sequence[App], base: Revisions, changed: ChangedPaths
) -> list[App]:
    """Return the apps that follow the base and read a changed path, and those of them whose inputs are not known."""
    compared: list[App] = []
    to_read: list[App] = []
    async for chunk in in_chunks(apps):
        for app in chunk:
            if app.sources is app.compared and app.revision and not app.hydrator:
                for pinned in app.sources:
                    if base.follows(pinned.source):
                        compared.append(app)
                        break
            elif any(map(base.follows, edited_sources(app))):
                to_read.append(app)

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
        if isinstance(inputs, GatewayError) or _may_always_change(inputs) or is_touched(inputs.input_paths):
            touched.append(app)
    return touched


def _may_always_change(inputs: Inputs) -> bool:
    return inputs.uses_revision or unread_reason(inputs) is not None

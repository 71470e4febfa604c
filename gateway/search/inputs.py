"""Gets the inputs of many apps: from the index, by carrying them over a commit, or else from git."""

from collections.abc import Sequence

from gateway.errors import GatewayError
from gateway.joins.gate import Read
from gateway.model.application import App
from gateway.render.inputs.records import Inputs, unread_reason
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs, carry_over, settings_of
from gateway.search.matches import Search


async def known_inputs(search: Search, apps: Sequence[App]) -> list[KnownInputs | GatewayError]:
    """Return each app's inputs at its compared revisions, or an error if they cannot be read or may not be shown."""
    indexed = await _indexed(search, apps)
    moved = [(known, apps[at]) for at, known in indexed.items() if known.sources != apps[at].compared]
    await carry_over(search.joins, [(known, app) for known, app in moved if known.can_carry_over])
    results: dict[int, KnownInputs | GatewayError] = {
        position: known for position, known in indexed.items() if known.sources == apps[position].compared
    }
    missing = [position for position in range(len(apps)) if position not in results]
    results.update(zip(missing, await _read(search, [apps[position] for position in missing]), strict=True))
    return [results[position] for position in range(len(apps))]


async def _indexed(search: Search, apps: Sequence[App]) -> dict[int, KnownInputs]:
    """Return, by position, the records that were made with today's settings, and that the caller may see."""
    joins, index = search.joins, search.index
    found: dict[int, KnownInputs] = {}
    to_check: dict[int, Read] = {}
    async for positions in in_chunks(range(len(apps))):
        for position in positions:
            app = apps[position]
            known = index.of(joins.view.installation_for(app)).inputs.get(app.id)
            if known and known.settings == settings_of(app):
                found[position] = known
                if joins.gate.may_withhold(app.plane):
                    to_check[position] = Read.of(AppState.compared(app), known.remote_bases)
    for position, refusal in zip(to_check, await joins.gate.refusals(list(to_check.values())), strict=True):
        if refusal:
            del found[position]  # Reading the app reports it.
    return found


async def _read(search: Search, apps: list[App]) -> list[KnownInputs | GatewayError]:
    joins, index = search.joins, search.index
    # These are taken first, so that a result never lands in the records of an installation that came later.
    records = [index.of(joins.view.installation_for(app)).inputs for app in apps]
    found = await joins.inputs(list(map(AppState.compared, apps)))

    def remember(position: int) -> KnownInputs | GatewayError:
        app, inputs = apps[position], found[position]
        if isinstance(inputs, GatewayError):
            return inputs
        known = _summarize(app, inputs)
        # A source without a revision is read at the head, which moves without a change to the app.
        if not inputs.may_change and all(pinned.revision for pinned in app.compared):
            records[position][app.id] = known
        return known

    return await map_each(range(len(apps)), remember)


def _summarize(app: App, inputs: Inputs) -> KnownInputs:
    reason = unread_reason(inputs)
    # A hydrated commit itself names the dry commit.
    can_carry_over = not (reason or inputs.uses_revision or app.hydrator)
    return KnownInputs(settings_of(app), app.compared, inputs.input_paths, inputs.remote_bases, reason, can_carry_over)

"""Gets the inputs of many apps: from memory, by carrying them over a commit, or else from git."""

from collections.abc import Sequence

from gateway.errors import GatewayError
from gateway.joins.gate import AppRead
from gateway.joins.joins import Joins
from gateway.joins.rendering import AppState, read_inputs
from gateway.model.application import App
from gateway.render.inputs.paths import Footprint
from gateway.render.inputs.records import Inputs, PackageReason, joined_reasons
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs, settings_of
from gateway.search.index_updater import carry_over
from gateway.search.scopes import Scopes


async def known_inputs(joins: Joins, apps: Sequence[App]) -> list[KnownInputs | GatewayError]:
    """Return each app's inputs at its compared revisions, or an error if they cannot be read or may not be shown."""
    scopes = Scopes(joins)
    results: dict[int, KnownInputs | GatewayError] = {}
    moved: dict[int, KnownInputs] = {}
    gated: dict[int, AppRead] = {}
    async for positions in in_chunks(range(len(apps))):
        for position in positions:
            app = apps[position]
            scope = scopes.of(app)
            known = scope.known.inputs.get(app.id)
            if known is None or (known.app is not app and known.settings != settings_of(app)):
                continue
            if scope.is_gated:
                gated[position] = AppRead(app, remote_bases=known.remote_bases)
            if known.app is app or known.sources == app.compared:
                results[position] = known
            elif known.can_carry_over:
                moved[position] = known
    await joins.derived.prepare(gated.values())
    async for positions in in_chunks(list(gated)):
        for position in positions:
            try:
                joins.derived.require_app(gated[position])
            except GatewayError:  # Reading the app reports it.
                results.pop(position, None)
                moved.pop(position, None)
    if len(results) == len(apps):
        return list(results.values())
    if moved:
        await carry_over(joins.external.git, [(known, apps[position]) for position, known in moved.items()])
        results |= {position: known for position, known in moved.items() if known.sources == apps[position].compared}
    if len(results) < len(apps):
        missing = [position for position in range(len(apps)) if position not in results]
        results.update(zip(missing, await _read(joins, [apps[position] for position in missing]), strict=True))
    return [results[position] for position in range(len(apps))]


async def _read(joins: Joins, apps: list[App]) -> list[KnownInputs | GatewayError]:
    # These are taken first, so that a result never lands in the records of an installation that came later.
    records = [joins.external.search.of(joins.view.installation_for(app)).inputs for app in apps]
    found = await read_inputs(joins, [AppState(app) for app in apps])
    results: list[KnownInputs | GatewayError] = []
    async for chunk in in_chunks(list(zip(apps, records, found, strict=True))):
        for app, by_id, inputs in chunk:
            if isinstance(inputs, GatewayError):
                results.append(inputs)
                continue
            known = _summarize(app, inputs)
            results.append(known)
            # A source without a revision is read at the head, which moves without a change to the app.
            if not inputs.may_change and all(pinned.revision for pinned in app.compared):
                by_id[app.id] = known
    return results


def unread_reason(inputs: Inputs) -> str | None:
    """Say why the app may read other files in git too. A packaged chart that is not read is no such reason."""
    return joined_reasons(tuple(each for each in inputs.reasons if not isinstance(each, PackageReason)))


def _summarize(app: App, inputs: Inputs) -> KnownInputs:
    reason = unread_reason(inputs)
    return KnownInputs(
        app,
        settings_of(app),
        app.compared,
        tuple(map(Footprint.of, inputs.repositories)),
        inputs.remote_bases,
        reason,
        # A hydrated commit itself names the dry commit.
        can_carry_over=not (reason or inputs.uses_revision or app.hydrator),
    )

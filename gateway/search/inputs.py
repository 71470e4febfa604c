"""Gets the inputs of many apps: from the index, by carrying them over a commit, or else from git."""

from collections.abc import Callable, Sequence

from gateway.errors import GatewayError
from gateway.joins.gate import Read
from gateway.model.application import App
from gateway.render.inputs.paths import InputPaths
from gateway.render.inputs.records import Inputs, unread_reason
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs, carry_over, settings_of
from gateway.search.matches import Search

# Kustomize can have remote bases, and a plugin can fetch anything.
_STAY_IN_THEIR_SOURCES = (SourceType.HELM, SourceType.DIRECTORY, SourceType.REF)


async def possible_readers(apps: Sequence[App], is_repository: Callable[[str], bool]) -> list[App]:
    """Leave out the apps whose spec rules a repository out, so that they need not be read."""
    readers: list[App] = []
    async for chunk in in_chunks(apps):
        readers += (app for app in chunk if _may_read(app, is_repository))
    return readers


def _may_read(app: App, is_repository: Callable[[str], bool]) -> bool:
    if app.hydrator or (app.repo_url and is_repository(app.repo_url)):
        return True
    for position, pinned in enumerate(app.compared):
        source = pinned.source
        if is_repository(source.repo_url) or any("://" in path for path in source.value_files):
            return True
        if known_type(source, app.source_types[position]) not in _STAY_IN_THEIR_SOURCES:
            return True
    return False


async def deciding_paths(
    search: Search, apps: Sequence[App], is_repository: Callable[[str], bool]
) -> list[tuple[App, tuple[InputPaths, ...]]]:
    """List, with their inputs, the possible readers of a repository that only a change to those inputs can affect."""
    readers = await possible_readers(apps, is_repository)
    found = zip(readers, await known_inputs(search, readers), strict=True)
    return [(app, known.paths) for app, known in found if isinstance(known, KnownInputs) and known.can_carry_over]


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
        # Many apps share an installation, which can be replaced only between chunks.
        by_place: dict[tuple[object, ...], tuple[dict[str, KnownInputs], bool]] = {}
        for position in positions:
            app = apps[position]
            place = (app.plane, app.namespace, app.project)
            if place not in by_place:
                by_place[place] = index.of(joins.view.installation_for(app)).inputs, joins.gate.may_withhold(app.plane)
            records, may_withhold = by_place[place]
            known = records.get(app.id)
            if known and known.settings == settings_of(app):
                found[position] = known
                if may_withhold:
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
    return KnownInputs(
        settings_of(app),
        app.compared,
        inputs.input_paths,
        inputs.remote_bases,
        inputs.unread_bases,
        reason,
        can_carry_over,
    )

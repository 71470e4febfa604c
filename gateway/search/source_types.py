"""The term `sourceType`, which agrees with `type` of the app's `sources`."""

from collections.abc import Sequence

from gateway.errors import GatewayError, SourceUnavailable
from gateway.model.application import App
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState, StateSource
from gateway.runtime.yielding import in_chunks
from gateway.search.matches import Match, Search, either


class HasSourceType:
    def __init__(self, wanted: Sequence[SourceType]) -> None:
        self._wanted = tuple(wanted)

    async def __call__(self, search: Search, apps: Sequence[App]) -> list[Match]:
        results: list[Match] = []
        undetected: list[tuple[int, StateSource]] = []
        async for chunk in in_chunks(apps):
            for app in chunk:
                types = _known_types(app)
                matches = any(each in self._wanted for each in types)
                if not matches and None in types and self._wanted:
                    sources = StateSource.all_of(AppState.declared(app))
                    undetected += [(len(results), each) for each in sources if types[each.position] is None]
                results.append(matches)
        detected = await search.joins.source_types([source.to_read() for _, source in undetected])
        for (position, source), found in zip(undetected, detected, strict=True):
            results[position] = either(results[position], self._matches(source, found))
        return results

    def _matches(self, source: StateSource, detected: SourceType | GatewayError | None) -> Match:
        if isinstance(detected, SourceType):
            return detected in self._wanted
        subject = f"{source.source.path or '.'} in {source.source.repo_url}"
        return detected or SourceUnavailable(f"neither Argo CD nor git gives the type of {subject}")


def _known_types(app: App) -> list[SourceType | None]:
    """List the type of each source, or None where only its files can tell."""
    if app.sources == app.compared:
        return [known_type(pinned.source, app.source_types[position]) for position, pinned in enumerate(app.sources)]
    return [known_type(each.source, each.reported_type) for each in StateSource.all_of(AppState.declared(app))]

"""The term `sourceType`, which agrees with `type` of the app's `sources`."""

from collections.abc import Sequence

from gateway.errors import GatewayError, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.render.request import AppSource
from gateway.render.source_types import SourceType, known_type
from gateway.runtime.yielding import in_chunks


class HasSourceType:
    def __init__(self, wanted: Sequence[SourceType]) -> None:
        self._wanted = tuple(wanted)

    async def __call__(self, joins: Joins, apps: Sequence[App]) -> list[bool | GatewayError]:
        results: list[bool | GatewayError] = []
        undetected: list[tuple[int, AppSource]] = []
        async for chunk in in_chunks(apps):
            for app in chunk:
                types = _known_types(app)
                matches = any(map(self._wanted.__contains__, types))
                if not matches and None in types and self._wanted:
                    sources = AppSource.all_of(app)
                    undetected += [(len(results), each) for each in sources if types[each.position] is None]
                results.append(matches)
        detected = await joins.read_values(
            joins.external.values.get_source_types,
            [source for _, source in undetected],
            lambda source: source.narrow(joins.request(source.app)),
        )
        for (position, source), found in zip(undetected, detected, strict=True):
            if isinstance(found, SourceType):
                results[position] = found in self._wanted or results[position]
            elif not results[position]:
                subject = f"{source.source.path or '.'} in {source.source.repo_url}"
                results[position] = found or SourceUnavailable(f"neither Argo CD nor git gives the type of {subject}")
        return results


def _known_types(app: App) -> list[SourceType | None]:
    """List the type of each source, or None where only its files can tell."""
    if app.sources == app.compared:
        return [known_type(pinned.source, app.source_types[position]) for position, pinned in enumerate(app.sources)]
    return [known_type(each.source, each.reported_type) for each in AppSource.all_of(app)]

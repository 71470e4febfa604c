"""Searches Palette Applications, and apps by their Palette matches."""

from collections.abc import Mapping, Sequence
from typing import Any

from gateway.errors import GatewayError
from gateway.fleet.palette.filtering import PaletteFilter
from gateway.fleet.view import FleetView, Listing
from gateway.model.application import App
from gateway.model.palette import PaletteApp
from gateway.runtime.results import map_each
from gateway.search.matches import Match, Search


class HasPaletteMatch:
    def __init__(self, where: Mapping[str, Any]) -> None:
        self._filter = PaletteFilter(where)

    async def __call__(self, search: Search, apps: Sequence[App]) -> Sequence[Match]:
        view = search.joins.view

        def judge(app: App) -> Match:
            result: Match = False
            for match in view.palette_matches(app):
                try:
                    if self._filter.fits(match.app, view.palette_target):
                        return True
                except GatewayError as error:
                    result = error.with_traceback(None)  # Another match may still fit.
            return result

        return await map_each(apps, judge)


async def filter_palette_apps(
    view: FleetView, found: Listing[PaletteApp], where: Mapping[str, Any]
) -> Listing[PaletteApp]:
    """Keep the items that fit. Undecided ones are left out with a warning. Raises if all are undecided."""
    wanted = PaletteFilter(where)
    results = await map_each(found.items, lambda item: wanted.fits(item, view.palette_target))
    judged = list(zip(found.items, results, strict=True))
    if undecided := [(item.id, result) for item, result in judged if isinstance(result, GatewayError)]:
        id, cause = undecided[0]
        summary = f"where: {len(undecided):,} of the Palette Applications could not be judged and are left out"
        error = type(cause)(f"{summary}, such as {id}: {cause}")
        if len(undecided) == len(judged):
            raise error
        view.add_warning(error)
    return Listing([item for item, result in judged if result is True], found.stale)

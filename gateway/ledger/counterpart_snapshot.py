"""Fills a temporary ledger with a plane's Palette counterparts."""

from collections.abc import Sequence
from functools import partial

from gateway.fleet.palette.matching import apps_matching, best_match, matches_of
from gateway.fleet.plane import Plane
from gateway.ledger.cluster_identity import Transactions
from gateway.ledger.counterparts import CounterpartObservation
from gateway.ledger.sql import counterparts
from gateway.ledger.sql.streams import StreamKey, open_stream
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp
from gateway.runtime.yielding import in_chunks


async def record_snapshot(plane: Plane, past: Sequence[tuple[int, PaletteApp]], now: int, write: Transactions) -> None:
    """Record the earlier states in `past`, oldest first, and then the present ones."""
    if plane.availability[Kind.PALETTE_APP].stale or not plane.apps:
        return
    stream = await write(partial(open_stream, key=StreamKey(plane.name)))
    earlier = [
        CounterpartObservation.of(plane, app, item, at) for at, item in past for app in apps_matching(plane, item)
    ]
    if earlier:
        await write(partial(counterparts.record, stream=stream, observations=earlier, watched_until=past[0][0]))
    present = []
    async for apps in in_chunks(list(plane.apps.values())):
        for app in apps:
            if item := best_match(matches_of(plane, app)):
                present.append(CounterpartObservation.of(plane, app, item, now))
    await write(partial(counterparts.record, stream=stream, observations=present, watched_until=now))

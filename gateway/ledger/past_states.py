"""The states of apps at a past time: which of them are known, which are wanted, and how many are alike."""

from collections import Counter

from sqlalchemy import Connection

from gateway.ledger.coverage import Watched
from gateway.ledger.records import IdentitySet, StateFilter, StatusCount
from gateway.ledger.sql.reading.states import PastAppRow, read_states


def known_states(
    connection: Connection, identity_set: IdentitySet, watched: Watched, time: int, wanted: StateFilter
) -> list[PastAppRow]:
    """Return the wanted states at that time. An app that was not watched then has no health and no sync status."""
    unwatched_planes, unwatched_apps = watched.planes_in_gap(time), watched.apps_in_gap(time)

    def as_known(state: PastAppRow) -> PastAppRow:
        is_unwatched = state.plane in unwatched_planes or (state.plane, state.namespace, state.name) in unwatched_apps
        return state._replace(health=None, sync=None) if is_unwatched else state

    stored = read_states(connection, identity_set, time)
    present = (state for state in stored if not watched.has_left(state.stream_id, state.namespace, time))
    return [state for state in map(as_known, present) if wanted.admits(state.name, state.health, state.sync)]


def count_statuses(states: list[PastAppRow]) -> list[StatusCount]:
    sizes = Counter((state.health, state.sync) for state in states)
    counts = (StatusCount(health, sync, size) for (health, sync), size in sizes.items())
    return sorted(counts, key=lambda count: (-count.size, count.health or "", count.sync or ""))

"""Tells which names, projects, services and environments a caller's apps have had, deleted apps included."""

from collections.abc import Collection
from functools import partial

from gateway.fleet.view import FleetView
from gateway.ledger.naming import PastNaming
from gateway.ledger.records import ProjectKey
from gateway.ledger.service import Ledger
from gateway.ledger.sql.reading.identities import IdentityTerms, find_identities, find_identity_names, read_project_keys
from gateway.ledger.visibility import Visibility
from gateway.runtime.yielding import in_chunks


class PastNames:
    """Its methods raise a GatewayError if they cannot tell, as when the ledger is down."""

    def __init__(self, ledger: Ledger, view: FleetView) -> None:
        self._ledger, self._view = ledger, view
        self._visibility = Visibility(view)
        self._declared: dict[str, set[str]] = {}  # by facet

    async def values(self, facet: str, among: Collection[str] | None = None) -> set[str]:
        """Return the values that the visible identities have. With `among`, others may be left out, to read less."""
        keys = await self._project_keys()
        if facet not in ("name", "project"):
            if facet not in self._declared:
                self._declared[facet] = await self._read_declared(facet, keys)
            return self._declared[facet]
        if facet == "project" and among is not None:
            keys = {id: key for id, key in keys.items() if key.effective_project in among}
        terms = IdentityTerms(names=among if facet == "name" else None)
        found = await self._ledger.read(partial(find_identity_names, project_key_ids=keys, terms=terms))
        values: set[str] = set()
        async for chunk in in_chunks(found):
            for _, key_id, name in chunk:
                if self._visibility.sees_name(keys[key_id], name):
                    values.add(name if facet == "name" else keys[key_id].effective_project)
        return values

    async def _project_keys(self) -> dict[int, ProjectKey]:
        """Return the project keys of today's clusters in which the caller may see an app."""
        keys = await self._ledger.read(read_project_keys)
        clusters = await self._ledger.cluster_numbers()
        own = [key for key in keys.values() if key.cluster_number == clusters.get(key.plane)]
        return {key.id: key for key in own if self._visibility.sees_project_key(key) is not False}

    async def _read_declared(self, facet: str, keys: Collection[int]) -> set[str]:
        found = await self._ledger.read(partial(find_identities, project_key_ids=keys, terms=IdentityTerms()))
        naming = PastNaming(self._view)
        read = naming.service if facet == "service" else naming.environment
        values: set[str] = set()
        async for chunk in in_chunks(found):
            values.update(value for identity in filter(self._visibility.sees, chunk) if (value := read(identity)))
        for warning in self._view.warnings.values():  # An environment is unknown.
            raise warning
        return values

"""Decides which of the ledger's subjects a caller sees: those that today's policy shows under the project of then."""

from functools import lru_cache

import msgspec

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.ledger.records import Realm, Subject
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from gateway.model.namespaces import Management


@lru_cache(maxsize=1024)
def blank_app(plane: str, namespace: str, project: str | None, name: str = "") -> App:
    """Return the record of an app that has only a place and a project, to stand for one that is no longer so."""
    manifest = {"metadata": {"name": name, "namespace": namespace}, "spec": {"project": project}}
    return decode_application(msgspec.json.encode(manifest), plane)


class Visibility:
    """The decisions for one caller, for the length of one operation."""

    def __init__(self, view: FleetView) -> None:
        self._view = view
        self._planes = {plane.name for plane in view.planes}
        self._realms: dict[Realm, bool | None] = {}
        self.withheld: dict[str, GatewayError] = {}  # by plane: why subjects were hidden that may be the caller's

    def sees_realm(self, realm: Realm) -> bool | None:
        """Return True if the caller sees all of the realm's apps, False if none, and None if that varies."""
        if realm not in self._realms:
            try:
                self._realms[realm] = self._decide(realm)
            except Forbidden as error:
                self._realms[realm] = False
                self.withheld[realm.plane] = error
        return self._realms[realm]

    def sees_name(self, realm: Realm, name: str) -> bool:
        decision = self.sees_realm(realm)
        if decision is not None:
            return decision
        rights = self._view.rights(realm.plane)
        return not rights or rights.allows("applications", "get", realm.effective_project, realm.namespace, name)

    def sees(self, subject: Subject) -> bool:
        return self.sees_name(subject.realm, subject.name)

    def _decide(self, realm: Realm) -> bool | None:
        if realm.plane not in self._planes:
            return False  # There is no policy to ask.
        rights = self._view.rights(realm.plane)
        if rights is None:
            return True
        decision = rights.sees_project(realm.effective_project)
        rules = rights.namespace_rules
        if decision is False or rules is None or realm.namespace == rules.home:
            return decision
        management = rules.management_of(blank_app(realm.plane, realm.namespace, realm.project))
        if management is Management.UNKNOWN and decision:
            reason = f"plane {realm.plane}: objects are withheld: {rules.explain(management)}"
            self.withheld[realm.plane] = SourceUnavailable(reason)
        return decision if management is Management.MANAGED else False

"""Decides which past apps a caller sees. It applies today's policy to the project that the app had at the time."""

from collections.abc import Collection
from functools import lru_cache

import msgspec

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.ledger.records import AppIdentity, ProjectKey
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from gateway.model.namespaces import Management


@lru_cache(maxsize=1024)
def blank_app(plane: str, namespace: str, project: str | None, name: str = "") -> App:
    """Return an app with only a plane, namespace, project and name, to stand for one that has changed or is gone."""
    manifest = {"metadata": {"name": name, "namespace": namespace}, "spec": {"project": project}}
    return decode_application(msgspec.json.encode(manifest), plane)


class Visibility:
    """The decisions for one caller, for the length of one operation."""

    def __init__(self, view: FleetView) -> None:
        self._view = view
        self._planes = {plane.name for plane in view.planes}
        self._decisions: dict[ProjectKey, bool | None] = {}
        self.withheld: dict[str, GatewayError] = {}  # by plane: why apps were hidden that the caller might see

    def readable_planes(self, names: Collection[str] | None) -> set[str]:
        """Return the planes in scope. One whose policy cannot be read adds a warning, or raises if all are such."""
        planes = {plane for plane in self._planes if names is None or plane in names}
        errors = [error for plane in sorted(planes) if (error := self._view.access_error(plane))]
        if errors and len(errors) == len(planes):
            raise errors[0]
        for error in errors:
            self._view.add_warning(error)
        for plane in planes:
            self._view.mark_plane_used(plane)
        return planes

    def sees_project_key(self, project_key: ProjectKey) -> bool | None:
        """Return True if the caller sees all the project key's apps, False if none, and None if that varies."""
        if project_key not in self._decisions:
            try:
                self._decisions[project_key] = self._decide(project_key)
            except Forbidden as error:
                self._decisions[project_key] = False
                self.withheld[project_key.plane] = error
        return self._decisions[project_key]

    def sees_name(self, project_key: ProjectKey, name: str) -> bool:
        decision = self.sees_project_key(project_key)
        if decision is not None:
            return decision
        rights = self._view.rights(project_key.plane)
        if not rights:
            return True
        return rights.allows("applications", "get", project_key.effective_project, project_key.namespace, name)

    def sees(self, identity: AppIdentity) -> bool:
        return self.sees_name(identity.project_key, identity.name)

    def _decide(self, project_key: ProjectKey) -> bool | None:
        if project_key.plane not in self._planes:
            return False  # There is no policy to ask.
        rights = self._view.rights(project_key.plane)
        if rights is None:
            return True
        decision = rights.sees_project(project_key.effective_project)
        rules = rights.namespace_rules
        if decision is False or rules is None or project_key.namespace == rules.home:
            return decision
        management = rules.management_of(blank_app(project_key.plane, project_key.namespace, project_key.project))
        if management is Management.UNKNOWN and decision:
            reason = f"plane {project_key.plane}: objects are withheld: {rules.explain(management)}"
            self.withheld[project_key.plane] = SourceUnavailable(reason)
        return decision if management is Management.MANAGED else False

"""GitOpsScope, which chooses apps by what they were at the time."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gateway.errors import BadUserInput
from gateway.fleet.view import APP_TYPES, read_id
from gateway.formats.selectors import parse_selector
from gateway.ledger.naming import PastNaming
from gateway.ledger.records import AppIdentity, ProjectKey
from gateway.search.filters import MAX_SELECTOR_LENGTH

IdentityTest = Callable[[AppIdentity, PastNaming], bool]


class LedgerScope:
    """A parsed scope. `where` has GitOpsScope's fields under their Python names, and null ones are ignored."""

    def __init__(self, where: Mapping[str, Any]) -> None:
        def given(name: str) -> set[str] | None:
            return None if where.get(name) is None else set(where[name])

        self.planes, self.projects, self.names = given("plane"), given("project"), given("name")
        self.clusters, self.destination_namespaces = given("cluster"), given("destination_namespace")
        # The plane, namespace and name of each id.
        self.places: Collection[tuple[str | None, str | None, str]] | None = None
        if (ids := given("id")) is not None:
            locators = [read_id(id, APP_TYPES, "where.id") for id in ids]
            self.places = {(each.plane, each.namespace, each.name) for each in locators}
            self.names = _within(self.names, {each.name for each in locators})
            self.planes = _within(self.planes, {each.plane or "" for each in locators})
        # The terms that need an identity's labels or annotations, or today's cluster Secrets.
        self.tests: list[IdentityTest] = []
        if where.get("label_selector") is not None:
            self.tests.append(_label_selector(where["label_selector"]))
        if self.clusters is not None:
            self.tests.append(lambda identity, naming: naming.is_in_clusters(identity))
        if (services := given("service")) is not None:
            self.tests.append(lambda identity, naming: naming.service(identity) in services)
        if (environments := given("environment")) is not None:
            self.tests.append(lambda identity, naming: naming.environment(identity) in environments)

    @property
    def takes_whole_projects(self) -> bool:
        """Whether the scope matches either all the apps of a project key or none of them."""
        terms = (self.names, self.destination_namespaces, self.places)
        return all(term is None for term in terms) and not self.tests

    def admits_project_key(self, project_key: ProjectKey) -> bool:
        in_plane = self.planes is None or project_key.plane in self.planes
        return in_plane and (self.projects is None or project_key.effective_project in self.projects)

    def admits_name(self, project_key: ProjectKey, name: str) -> bool:
        return self.places is None or (project_key.plane, project_key.namespace, name) in self.places

    def admits_place(self, identity: AppIdentity) -> bool:
        """Tell whether the identity matches every term apart from `tests`."""
        namespaces = self.destination_namespaces
        return (
            self.admits_project_key(identity.project_key)
            and self.admits_name(identity.project_key, identity.name)
            and (self.names is None or identity.name in self.names)
            and (namespaces is None or identity.destination.namespace in namespaces)
        )


def _within(allowed: set[str] | None, values: set[str]) -> set[str]:
    return values if allowed is None else allowed & values


def _label_selector(text: str) -> IdentityTest:
    try:
        if len(text) > MAX_SELECTOR_LENGTH:
            raise ValueError(f"longer than {MAX_SELECTOR_LENGTH:,} characters")
        selector = parse_selector(text)
    except ValueError as error:
        raise BadUserInput(f"where.labelSelector: {error}") from None
    return lambda identity, naming: selector.matches(identity.metadata.labels)

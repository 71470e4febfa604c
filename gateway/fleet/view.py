"""Shows the fleet as one caller may see it. Resolvers have no other way to reach records."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from gateway.access.policy import Rights
from gateway.errors import Ambiguous, BadUserInput, Forbidden, GatewayError, SourceUnavailable
from gateway.fleet.index import SORT_KEY
from gateway.fleet.palette import matching
from gateway.fleet.palette.references import resolve_target
from gateway.fleet.parents import children_of, listed_app_keys, parents_of
from gateway.fleet.plane import Plane, PlaneStatus, managed_palette_keys
from gateway.fleet.store import Fleet
from gateway.fleet.visibility_cache import Item, Managed, managed_only
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.model.kinds import Kind
from gateway.model.metadata import split_id
from gateway.model.namespaces import Management
from gateway.model.palette import PaletteApp, PaletteTarget

T = TypeVar("T")
RightsOf = Callable[[Installation], Rights]  # raises Forbidden when the plane's policy is unusable
APP_TYPES = ("GitOpsApp", "CdApp")


class Listing(NamedTuple, Generic[T]):
    items: list[T]
    stale: bool = False


class ObjectLocator(NamedTuple):
    """Names the object to look up. A namespace or plane of None matches any."""

    name: str
    namespace: str | None = None
    plane: str | None = None


def parse_id(id: str, types: Collection[str]) -> ObjectLocator | None:
    """Return the object that the id names, or None if the id is malformed or not of one of these types."""
    parts = split_id(id)
    return ObjectLocator(parts[3], parts[2], parts[1]) if parts and parts[0] in types else None


def read_id(id: str, types: Collection[str], argument: str = "id") -> ObjectLocator:
    if locator := parse_id(id, types):
        return locator
    raise BadUserInput(f"{argument}: expected {next(iter(types))}:<plane>/<namespace>/<name>")


class FleetView:
    """Filters the fleet for one caller, for the length of one operation or one event.

    Without `rights_of`, authentication is off and everything is visible.
    """

    def __init__(self, fleet: Fleet, rights_of: RightsOf | None = None) -> None:
        self._fleet, self._rights_of = fleet, rights_of
        self.naming = fleet.naming
        self._rights: dict[str, Rights] = {}
        self._used_planes: set[str] = set()
        self._cluster_environments: dict[tuple[object, ...], str | None] = {}
        self._unknown_namespaces: SourceUnavailable | None = None  # set while a list or look-up withholds objects
        self.warnings: dict[str, GatewayError] = {}  # by message: why a successful answer is incomplete
        self.caveats: dict[str, str] = {}  # by code: what a complete answer cannot rule out

    def add_warning(self, warning: GatewayError) -> None:
        # Two filters can give the same message about different apps.
        self.warnings.setdefault(" ".join((str(warning), *warning.apps_in_doubt)), warning)

    # Planes

    @property
    def planes(self) -> list[PlaneStatus]:
        """The status of every plane. All callers see the same, because a status names no app."""
        return [plane.status() for plane in self._fleet.planes.values()]

    def mark_plane_used(self, plane: str | None) -> None:
        """Record that the answer depends on this plane or, given None, on all planes."""
        self._used_planes.update(self._fleet.planes if plane is None else (plane,))

    def stale_planes(self) -> list[str]:
        """Return the stale planes among those that this view has read."""
        return [name for name, plane in self._fleet.planes.items() if plane.stale and name in self._used_planes]

    def is_stale(self, plane: str) -> bool:
        return self._fleet.planes[plane].stale

    def installations(self) -> dict[str, Installation]:
        """Return each plane's installation, by the plane's name. For one object, use `installation_for`."""
        return {name: plane.installation for name, plane in self._fleet.planes.items()}

    def installation_for(self, item: App | AppSet) -> Installation:
        """Return the object's installation, which has no Secrets unless Argo CD manages the object."""
        return self._fleet.planes[item.plane].installation.for_object(item)

    def require_managed(self, item: App | AppSet, step: str) -> None:
        """Raise unless Argo CD is known to manage the object. `step` says what is being refused."""
        rules = self._fleet.planes[item.plane].installation.namespace_rules
        if rules and (management := rules.management_of(item)) is not Management.MANAGED:
            error = SourceUnavailable if management is Management.UNKNOWN else Forbidden
            raise error(f"{step}: {rules.explain(management)} (see --argocd-namespace and --application-namespace)")

    def rights(self, plane: str) -> Rights | None:
        """Return the caller's rights, or None if authentication is off. Raises Forbidden if the policy is unusable."""
        if self._rights_of and plane not in self._rights:
            self._rights[plane] = self._rights_of(self._fleet.planes[plane].installation)
        return self._rights.get(plane)

    def access_error(self, plane: str) -> Forbidden | None:
        """Return the error that denies the caller the whole plane, if there is one."""
        try:
            self.rights(plane)
        except Forbidden as error:
            return error.with_traceback(None)
        return None

    def _readable_planes(self, kind: Kind, names: Collection[str] | None) -> tuple[list[Plane], list[GatewayError]]:
        """Return the planes that can answer, and the reasons why objects may be missing. Raises if no plane can."""
        planes: list[Plane] = []
        missing: list[GatewayError] = []
        for plane in self._fleet.planes.values():
            if names is not None and plane.name not in names:
                continue
            self._used_planes.add(plane.name)
            availability = plane.availability[kind]
            if availability.never_loaded_reason:
                missing.append(plane.unavailable(kind))
            try:
                if not availability.unknown:
                    if availability.served:
                        self.rights(plane.name)
                    planes.append(plane)
            except Forbidden as error:
                missing.append(error)
        if missing and not planes:
            raise missing[0]
        return planes, missing

    def _list(
        self, kind: Kind, names: Collection[str] | None, items_of: Callable[[Plane], list[T]], *, marks_stale: bool
    ) -> Listing[T]:
        """List objects from the readable planes. A plane that fails makes the list stale, or adds a warning."""
        planes, missing = self._readable_planes(kind, names)
        items: list[T] = []
        errors: list[GatewayError] = []
        self._unknown_namespaces = None
        for plane in planes:
            try:
                if plane.availability[kind].served:
                    items = items + items_of(plane) if items else items_of(plane)  # one plane's list is not copied
            except GatewayError as error:  # for example, the caller's rights depend on unreadable projects
                errors.append(error)
        if errors and len(errors) == len(planes):
            raise errors[0]
        for plane in self._fleet.planes.values():
            if plane.availability[kind].refused and (names is None or plane.name in names):
                self.add_warning(plane.unavailable(kind))
        for warning in (*errors, *(each for each in missing if isinstance(each, Forbidden) or not marks_stale)):
            self.add_warning(warning)
        is_incomplete = bool(missing or errors or self._unknown_namespaces)
        return Listing(items, is_incomplete or any(plane.stale for plane in planes))

    def _find_one(self, kind: Kind, locator: ObjectLocator, named: Callable[[Plane], Iterable[Any]]) -> Any:
        """Find the one object that `named` gives for any plane. Raises if there are several, or it may be missing."""
        planes, missing = self._readable_planes(kind, None if locator.plane is None else (locator.plane,))
        self._unknown_namespaces = None
        found = [item for plane in planes for item in named(plane)]
        if len(found) > 1:
            ids = ", ".join(item.id for item in sorted(found, key=SORT_KEY))
            raise Ambiguous(f"{len(found)} objects are named {locator.name}: {ids}. Ask by id, namespace or plane")
        if missing and not found:
            raise missing[0]
        if self._unknown_namespaces and not found:
            error: GatewayError = self._unknown_namespaces
            del self.warnings[str(error)]
            raise error
        return found[0] if found else None

    def _accept(self, plane: str, managed: Managed[Item]) -> list[Item]:
        """Return the managed objects. If it is unknown whether others are managed, add a warning."""
        if managed.unknown_reason:
            self._unknown_namespaces = SourceUnavailable(
                f"plane {plane}: objects are withheld: {managed.unknown_reason}"
            )
            self.add_warning(self._unknown_namespaces)
        return managed.items

    def _managed(self, plane: str, items: list[Item]) -> list[Item]:
        """Leave out the objects that Argo CD does not manage, unless authentication is off."""
        rights = self.rights(plane) if items else None
        return self._accept(plane, managed_only(rights, items)) if rights else items

    def _require_apps_unless(self, seen: Collection[object], plane: Plane, kind: Kind) -> None:
        """Raise if nothing was seen while apps, which could make the object visible, are still missing.

        The error does not depend on whether the object exists, since that would reveal it.
        """
        if not seen and plane.availability[kind].served:
            rights = self.rights(plane.name)
            if rights and not rights.sees_everything:
                plane.require(Kind.APPLICATION)

    # Apps

    def _visible(self, plane: str, apps: list[App]) -> list[App]:
        rights = self.rights(plane) if apps else None
        return self._managed(plane, self._fleet.visibility.filter_permitted(rights, apps)) if rights else apps

    async def warm_visibility_cache(self) -> None:
        """Match a new policy in chunks. Calling it before a long list keeps that list from holding the event loop."""
        for plane in self._fleet.planes.values():
            if plane.installed and not self.access_error(plane.name) and (rights := self.rights(plane.name)):
                await self._fleet.visibility.warm(rights, plane.app_index)

    def sees(self, app: App) -> bool:
        try:
            return bool(self._visible(app.plane, [app]))
        except Forbidden:
            return False

    def would_see(self, app: App) -> bool:
        """Tell whether the caller could see an app that is not in the fleet, if it were created."""
        rights = self.rights(app.plane)
        if rights is None:
            return True
        is_managed = self._fleet.planes[app.plane].installation.management_of(app) is Management.MANAGED
        return is_managed and rights.allows("applications", "get", app.effective_project, app.namespace, app.name)

    def why_withheld(self, locator: ObjectLocator) -> GatewayError | None:
        """Return the error for an app that is hidden only because the policy or the namespaces cannot be read."""
        plane = self._fleet.planes[locator.plane or ""]
        self._unknown_namespaces = None
        if app := plane.apps.get((locator.namespace or "", locator.name)):
            self.sees(app)
        return self.access_error(plane.name) or self._unknown_namespaces

    def current(self, app: App) -> App | None:
        """Return the app's latest record, if a list would show it."""
        return self.current_at(app.plane, app.namespace, app.name)

    def current_at(self, plane_name: str, namespace: str, name: str) -> App | None:
        plane = self._fleet.planes[plane_name]
        found = plane.apps.get((namespace, name))
        return found if found and plane.installed and self.sees(found) else None

    def sees_app_with(self, facet: str, value: str) -> bool:
        """Tell whether a list would show an app that has this value of an index facet."""
        planes = (plane for plane in self._fleet.planes.values() if plane.installed)
        return any(self.sees(app) for plane in planes for app in plane.app_index.find(facet, value))

    def apps(
        self,
        planes: Collection[str] | None = None,
        within: Mapping[str, Collection[str]] | None = None,
        *,
        marks_stale: bool = True,
    ) -> Listing[App]:
        """List the visible apps, in order.

        `within` gives index facets and values that the caller will require anyway, which saves a scan.
        An answer with no `stale` of its own passes `marks_stale=False`, and a missing plane becomes a warning.
        """

        def apps_of(plane: Plane) -> list[App]:
            index = plane.app_index
            if not within:
                rights = self.rights(plane.name)
                if rights is None:
                    return index.ordered()
                return self._accept(plane.name, self._fleet.visibility.all(rights, index))
            choices = ([index.find(facet, value) for value in values] for facet, values in within.items())
            narrowest = min(choices, key=lambda groups: sum(map(len, groups)))
            return self._visible(plane.name, sorted((app for group in narrowest for app in group), key=SORT_KEY))

        return self._list(Kind.APPLICATION, planes, apps_of, marks_stale=marks_stale)

    def app(self, locator: ObjectLocator) -> App | None:
        def named(plane: Plane) -> list[App]:
            same_name = plane.app_index.find("name", locator.name)
            return self._visible(plane.name, [app for app in same_name if locator.namespace in (None, app.namespace)])

        found: App | None = self._find_one(Kind.APPLICATION, locator, named)
        return found

    def environment(self, app: App) -> str | None:
        """Return the app's own environment, else its cluster's. Raises if that needs Secrets that cannot be read."""
        if own := self.naming.own_environment(app):
            return own
        # A change of Secrets replaces the installation. The namespace and project decide whether the app may use them.
        installation, destination = self._fleet.planes[app.plane].installation, app.destination
        key = (installation, app.namespace, app.project, destination.server, destination.name)
        try:
            return self._cluster_environments[key]
        except KeyError:
            found = self.naming.cluster_environment(destination, installation.for_object(app))
            self._cluster_environments[key] = found
            return found

    def parent(self, app: App) -> App | None:
        """Return the app that manages this one's Application object, if the caller may see it."""
        plane = self._fleet.planes[app.plane]
        parents = self._visible(plane.name, parents_of(app, plane.app_index, plane.options.argocd_namespace))
        if not parents:
            plane.require(Kind.APPLICATION)
        return parents[0] if parents else None

    def child_apps(self, app: App) -> list[App]:
        """List the visible apps whose Application objects this one manages."""
        plane = self._fleet.planes[app.plane]
        if listed_app_keys(app):
            plane.require(Kind.APPLICATION)
        return self._visible(plane.name, children_of(app, plane.apps, plane.options.argocd_namespace))

    def with_hidden_parent(self, apps: Iterable[App], test: Callable[[App], bool]) -> list[App]:
        """Return those of the apps whose parent the caller may not see, and passes the test."""
        if self._rights_of is None:
            return []
        found = []
        for app in apps:
            plane = self._fleet.planes[app.plane]
            parents = parents_of(app, plane.app_index, plane.options.argocd_namespace)
            if any(test(parent) and not self.sees(parent) and not self._is_absent(parent) for parent in parents):
                found.append(app)
        return found

    # ApplicationSets

    def may_get(self, app_set: AppSet) -> bool:
        rights = self.rights(app_set.plane)
        return not rights or rights.allows("applicationsets", "get", app_set.project, app_set.namespace, app_set.name)

    def app_sets(self) -> Listing[AppSet]:
        def sets_of(plane: Plane) -> list[AppSet]:
            return self._managed(plane.name, sorted(filter(self.may_get, plane.app_sets.values()), key=SORT_KEY))

        return self._list(Kind.APP_SET, None, sets_of, marks_stale=True)

    def app_sets_in_view(self, planes: Collection[str] | None) -> Listing[AppSet]:
        """List the sets that `app_set` finds: those that the caller may get, and those of the apps that they see."""

        def sets_of(plane: Plane) -> list[AppSet]:
            seen = [item for item in plane.app_sets.values() if self.may_get(item) or self._sees_child(plane, item)]
            return self._managed(plane.name, sorted(seen, key=SORT_KEY))

        return self._list(Kind.APP_SET, planes, sets_of, marks_stale=True)

    def app_set(self, locator: ObjectLocator) -> AppSet | None:
        """Find a set. It is visible with the right to get it, and also to whoever sees one of its apps."""

        def named(plane: Plane) -> list[AppSet]:
            if locator.namespace is None:
                same_name = [item for item in plane.app_sets.values() if item.name == locator.name]
            else:
                found = plane.app_sets.get((locator.namespace, locator.name))
                same_name = [found] if found else []
            seen = [item for item in same_name if self._sees_child(plane, item) or self.may_get(item)]
            seen = self._managed(plane.name, seen)
            self._require_apps_unless(seen, plane, Kind.APP_SET)
            return seen

        found: AppSet | None = self._find_one(Kind.APP_SET, locator, named)
        return found

    def _sees_child(self, plane: Plane, app_set: AppSet) -> bool:
        return any(self.sees(app) for app in plane.app_index.find("app_set", app_set.name) if app_set.owns(app))

    def owner(self, app: App) -> AppSet | None:
        """Return the ApplicationSet that owns the app. Raises if it may be missing only because sets are not loaded."""
        if app.app_set_name is None:
            return None
        plane = self._fleet.planes[app.plane]
        app_set = plane.app_sets.get((app.namespace, app.app_set_name))
        if app_set and not app_set.owns(app):
            return None
        if app_set is None or self._is_absent(app_set):
            plane.require(Kind.APP_SET)
            return None
        return app_set

    def _is_absent(self, item: App | AppSet) -> bool:
        """Say whether authentication is on and Argo CD does not manage the object. Raises if that is unknown."""
        if self._rights_of is None:
            return False
        management = self._fleet.planes[item.plane].installation.management_of(item)
        if management is Management.UNKNOWN:
            self.require_managed(item, f"plane {item.plane}: an object is withheld")
        return management is not Management.MANAGED

    def children(self, app_set: AppSet) -> Listing[App]:
        found = self.apps((app_set.plane,), {"app_set": (app_set.name,)})
        return Listing(list(filter(app_set.owns, found.items)), found.stale)

    def missing_app_names(self, app_set: AppSet, names: Iterable[str]) -> list[str]:
        """Return the generated names that no Application has. Call it only if the caller may get the set."""
        plane = self._fleet.planes[app_set.plane]
        plane.require(Kind.APPLICATION)
        apps = {name: plane.apps.get((app_set.namespace, name)) for name in names}
        return sorted(name for name, app in apps.items() if app is None or self._is_absent(app))

    # Palette

    def _visible_palette(self, plane: Plane, items: list[PaletteApp]) -> list[PaletteApp]:
        rights = self.rights(plane.name) if items else None
        if rights is None or rights.sees_everything:
            return items
        return [item for item in items if self.apps_matching(item)]

    def palette_apps(self, matched: bool | None) -> Listing[PaletteApp]:
        def items_of(plane: Plane) -> list[PaletteApp]:
            items = self._visible_palette(plane, plane.palette_index.ordered())
            return items if matched is None else [item for item in items if bool(self.apps_matching(item)) == matched]

        return self._list(Kind.PALETTE_APP, None, items_of, marks_stale=True)

    def palette_app(self, locator: ObjectLocator) -> PaletteApp | None:
        def named(plane: Plane) -> list[PaletteApp]:
            item = plane.palette_apps.get((locator.namespace or "", locator.name))
            seen = self._visible_palette(plane, [item] if item else [])
            self._require_apps_unless(seen, plane, Kind.PALETTE_APP)
            return seen

        found: PaletteApp | None = self._find_one(Kind.PALETTE_APP, locator, named)
        return found

    def palette_matches(self, app: App) -> list[matching.Match]:
        plane = self._fleet.planes[app.plane]
        plane.require(Kind.PALETTE_APP)
        return matching.matches_of(plane, app)

    def apps_matching(self, item: PaletteApp) -> list[App]:
        plane = self._fleet.planes[item.plane]
        plane.require(Kind.APPLICATION)
        return self._visible(plane.name, matching.apps_matching(plane, item))

    def palette_target(self, item: PaletteApp, kind: Kind) -> PaletteTarget | None:
        return resolve_target(self._fleet.planes[item.plane], item, kind)

    def chosen_profile(self, item: PaletteApp) -> PaletteTarget | None:
        """Return the item's profile. While a selector fits several, Crossplane has given it none."""
        try:
            return self.palette_target(item, Kind.PALETTE_PROFILE)
        except Ambiguous:
            return None

    def sees_palette_apps(self, plane_name: str) -> bool:
        """Tell whether the caller is known to see any Palette Application of the plane."""
        plane = self._fleet.planes[plane_name]
        try:
            return any(self._visible_palette(plane, [item]) for item in plane.palette_apps.values())
        except GatewayError:
            return False

    def unseen_palette_apps(self, app: App) -> list[str]:
        """Return the names of the Palette Applications that the app manages, and that its plane does not have."""
        plane = self._fleet.planes[app.plane]
        return [key[1] for key in managed_palette_keys(app) if key not in plane.palette_apps]

"""Finds which declarations a changed parent app, or a changed ApplicationSet, changes in turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
from msgspec import structs

from gateway.app_sets import Action, GeneratedApp, reconcile
from gateway.app_sets.spec import generator_kinds
from gateway.errors import Forbidden, GatewayError, InvalidSourceData, LimitExceeded
from gateway.fleet.view import FleetView, ObjectLocator
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.capabilities import IN_CLUSTER_NAME, IN_CLUSTER_SERVER
from gateway.model.installation import ARGOCD_GROUPS, Installation, Project
from gateway.model.installation_decoding import decode_project
from gateway.model.trust import Trust
from gateway.preview.declarations import APP_SET, APPLICATION, PROJECT, SET_FAILS, Change, Declaration, Key
from gateway.preview.deletions import is_deleted_with_app, is_pruned
from gateway.preview.sides import SideMaker, Sides
from gateway.render.manifests.records import Manifests
from gateway.render.manifests.surveys import Survey
from gateway.values.packing import unpack

MAX_APPS = 20_000
_KINDS = (APPLICATION, APP_SET, PROJECT)
_PARENTS_PER_BATCH = 100
_STOPPED_APPS_LISTED = 10  # of a set that a new row breaks, so that the preview has a risk to show
_EDITABLE = ("sources", "destination", "automated", "auto_sync", "deletion_rules")

Declared = dict[Key, Declaration]
ProjectKey = tuple[str, str]  # plane and name


@dataclass
class Children:
    """What one change leads to."""

    changes: list[Change] = field(default_factory=list)
    projects: dict[ProjectKey, Project] = field(default_factory=dict)  # as they would be afterwards
    dropped_projects: set[ProjectKey] = field(default_factory=set)  # those that it no longer declares
    reasons: list[str] = field(default_factory=list)  # why there may be more


def too_many_apps() -> LimitExceeded:
    return LimitExceeded(f"more than {MAX_APPS:,} apps would change, which is over the limit; split the change")


def record_in_fleet(view: FleetView, key: Key) -> App | AppSet | None:
    locator = ObjectLocator(key.name, key.namespace, key.plane)
    try:
        return view.app(locator) if key.kind == APPLICATION else view.app_set(locator)
    except GatewayError:  # The list of apps is then marked stale.
        return None


def would_see(view: FleetView, declaration: Declaration) -> bool:
    record = declaration.record
    try:
        return view.would_see(record) if isinstance(record, App) else view.may_get(record)
    except Forbidden:
        return False


# Parent apps


async def children_of_apps(maker: SideMaker, changes: Sequence[Change]) -> list[Children]:
    """Render those of the apps that may declare others, and compare what they declare."""
    view = maker.joins.view
    results = {change: Children() for change in changes}
    candidates = [change for change in changes if _lists_declarations(change) or _is_local(view, change)]
    sides = dict(zip(candidates, await maker.sides(candidates), strict=True))
    unknown = [change for change in candidates if not _lists_declarations(change)]
    surveys = await maker.joins.surveys([side.state for change in unknown for side in sides[change]])
    for change, own in zip(unknown, zip(surveys[::2], surveys[1::2], strict=True), strict=True):
        may_declare = any(isinstance(survey, Survey) and survey.names_argocd_api for survey in own)
        is_unread = any(not isinstance(survey, Survey) or survey.reasons for survey in own)
        if not may_declare and not (is_unread and _deploys_beside_argocd(view, change)):
            del sides[change]
    parents = list(sides)
    for start in range(0, len(parents), _PARENTS_PER_BATCH):
        batch = parents[start : start + _PARENTS_PER_BATCH]
        rendered = await maker.joins.manifests([side.state for change in batch for side in sides[change]])
        for change, before, after in zip(batch, rendered[::2], rendered[1::2], strict=True):
            results[change] = _compare_rendered(view, change, sides[change], before, after)
    return [results[change] for change in changes]


def _lists_declarations(change: Change) -> bool:
    app = change.in_use
    if not isinstance(app, App) or app.resource_table.kinds.isdisjoint(_KINDS):
        return False
    return any(state.kind in _KINDS and state.group in ARGOCD_GROUPS for state in app.resource_table.states)


def _apps_of(change: Change) -> list[App]:
    return [side.record for side in (change.before, change.after) if side and isinstance(side.record, App)]


def _is_local(view: FleetView, change: Change) -> bool:
    """Tell whether the app deploys to the cluster of its own Argo CD, which alone acts on what it declares."""
    for app in _apps_of(change):
        server, name = (app.destination.server or "").rstrip("/"), app.destination.name
        if server == IN_CLUSTER_SERVER or name == IN_CLUSTER_NAME:
            return True
        clusters = view.installation_for(app).clusters if name else ()
        if any(each.name == name and each.server.rstrip("/") == IN_CLUSTER_SERVER for each in clusters):
            return True
    return False


def _deploys_beside_argocd(view: FleetView, change: Change) -> bool:
    """Tell whether an app that is not known to have no children deploys where Applications usually go."""
    is_known = isinstance(change.in_use, App) and change.in_use.resources > 0
    return not is_known and any(
        app.destination.namespace == view.installation_for(app).namespace for app in _apps_of(change)
    )


def _compare_rendered(
    view: FleetView,
    parent: Change,
    sides: Sides,
    before: Manifests | GatewayError | None,
    after: Manifests | GatewayError | None,
) -> Children:
    found = Children()
    if isinstance(before, InvalidSourceData) and isinstance(after, Manifests):
        found.reasons.append(f"{parent.key} does not render today, so what it no longer declares is not known")
        before = Manifests()
    if isinstance(before, GatewayError) or isinstance(after, GatewayError):
        error = after if isinstance(after, GatewayError) else before
        return Children(reasons=[f"what {parent.key} declares is not known: {error}"])
    before, after = before or Manifests(), after or Manifests()
    lacking = next((side for side in (after, before) if side.lacks_objects), None)
    if lacking:
        found.reasons.append(f"not all that {parent.key} declares is known: {lacking.reason}")
    earlier = Children()
    old = _declared(view, sides.before.state.app, before, earlier)
    new = _declared(view, sides.after.state.app, after, found)
    if parent.after and not lacking:
        found.dropped_projects = earlier.projects.keys() - found.projects.keys()
    if after.lacks_objects or len(new) < _count_declarations(after):
        old = {key: declaration for key, declaration in old.items() if key in new}
    if before.lacks_objects:
        new = {key: each for key, each in new.items() if key in old or record_in_fleet(view, key) is None}
    found.changes = changes_between(view, parent, old, new, is_emptied=not after.packed)
    is_local = _is_local(view, parent) or (isinstance(parent.in_use, App) and view.child_apps(parent.in_use))
    if found.changes and not is_local:
        return Children(reasons=[f"{parent.key} declares apps in another cluster, which are not followed"])
    return found


def _count_declarations(manifests: Manifests) -> int:
    return sum(item.key[0] in ARGOCD_GROUPS and item.key[1] in (APPLICATION, APP_SET) for item in manifests.packed)


def _declared(view: FleetView, parent: App, manifests: Manifests, found: Children) -> Declared:
    """Decode the Applications and ApplicationSets. Add the projects, and what is malformed, to `found`."""
    home = view.installation_for(parent).namespace
    namespace = parent.destination.namespace or home
    declared = {}
    for item in manifests.packed:
        group, kind, own_namespace, name = item.key
        if group not in ARGOCD_GROUPS or kind not in _KINDS:
            continue
        unmasked, masked = unpack(item.pair)
        try:
            if kind != PROJECT:
                declaration = Declaration.decode(unmasked, parent.plane, namespace, masked)
                declared[declaration.key] = declaration
            elif (own_namespace or namespace) == home:
                found.projects[parent.plane, name] = decode_project(msgspec.json.encode(unmasked), parent.plane)
        except (InvalidSourceData, msgspec.ValidationError) as error:
            found.reasons.append(f"an {kind} that {Key.of(parent)} declares is not followed: {error}")
    return declared


def changes_between(
    view: FleetView,
    parent: Change | None,
    old: Mapping[Key, Declaration],
    new: Mapping[Key, Declaration],
    *,
    is_emptied: bool = False,
) -> list[Change]:
    """Compare what a parent app declares before and after. Without a `parent`, a plane's own files declare them."""
    changes = []
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if before and after and before.is_same_as(after):
            continue
        in_fleet = record_in_fleet(view, key) if before else None
        in_use = in_fleet if in_fleet and _is_declared_by(view, in_fleet, parent) else None
        if parent is None:
            changes.append(Change(before, after, in_use=in_use))
            continue
        parent_app = parent.newest.record
        assert isinstance(parent_app, App)
        installation, manifest = view.installation_for(parent_app), (before and before.manifest) or {}
        if after:
            is_automatic = parent_app.automated
        elif parent.after:
            is_automatic = is_pruned(parent_app, manifest, installation, is_emptied=is_emptied)
        elif is_deleted_with_app(parent, manifest, installation):
            is_automatic = True
        else:
            continue  # It outlives its parent.
        changes.append(Change(before, after, parent, in_use, is_automatic and parent.is_automatic))
    return changes


def _is_declared_by(view: FleetView, record: App | AppSet, parent: Change | None) -> bool:
    """Tell whether Argo CD has applied the record for this parent. Any parent can declare an object of that name."""
    if not view.installation_for(record).in_cluster:
        return True  # Files have no status that could tell.
    owner = parent and parent.in_use
    if not isinstance(owner, App):
        return False
    if isinstance(record, App):
        tracked_by = view.parent(record)
        return tracked_by is not None and tracked_by.id == owner.id
    listed = owner.resource_table.of_kind(APP_SET)
    return view.may_get(record) and any((each.namespace, each.name) == Key.of(record)[2:] for each in listed)


# ApplicationSets


async def children_of_set(maker: SideMaker, change: Change, *, only_missing: bool = False) -> Children:
    """Run a set before and after, and compare the Applications whose rows or template differ.

    `only_missing` leaves out the names that the fleet has, and is for a caller who may get the set.
    """
    app_set = change.newest.record
    assert isinstance(app_set, AppSet)
    try:
        (trust,) = await maker.trusts([change])
        found = await _compare_generated(maker, change, app_set, trust, only_missing)
    except LimitExceeded:
        raise
    except GatewayError as error:
        found = Children(reasons=[f"what {change.key} generates is not known: {error}"])
    if found.reasons and not maker.joins.view.may_get(app_set):  # They may describe another team's rows.
        found.reasons = [f"not all that {change.key} generates is known; why is shown to those who may get it"]
    return found


async def _compare_generated(
    maker: SideMaker, change: Change, app_set: AppSet, trust: Trust | None, only_missing: bool
) -> Children:
    joins, view = maker.joins, maker.joins.view
    installation = view.installation_for(app_set).limited_to(trust)
    before, after = None, None
    if change.before and isinstance(record := change.before.record, AppSet):
        before = await joins.generation(record, maker.before.pins(record), installation=installation)
    if change.after:
        after = await joins.generation(app_set, maker.after.pins(app_set), installation=installation)
    found = Children()
    found.reasons += (reason for side in (after, before) if side for reason in side.reasons)
    if trust and trust.withheld_clusters and "clusters" in generator_kinds(app_set.spec_without_credentials):
        found.reasons.append(f"{change.key} is run without the clusters of other projects, and may generate more")
    either = before or after
    assert either
    names = after.differing_from(before) if before and after else {*either.names}
    if only_missing:
        names = {*view.missing_app_names(app_set, names)}
    if len(names) > MAX_APPS:
        raise too_many_apps()
    old = await before.applications(names) if before else {}
    new = await after.applications(names) if after else {}
    failures = [*(after.failures if after else ()), *(each for each in new.values() if type(each) is InvalidSourceData)]
    if failures:
        stopped = Children(reasons=[f"{failures[0]}. Argo CD would then change none of the set's apps"])
        if before and not before.failures:
            affected = old or await before.applications(sorted(before.names)[:_STOPPED_APPS_LISTED])
            for name, app in sorted(affected.items()):
                if isinstance(app, GeneratedApp):
                    _add_generated(stopped, view, change, installation, name, app, app._replace(refusal=SET_FAILS))
        return stopped
    for name in sorted(names):
        today, generated = old.get(name), new.get(name)
        if isinstance(generated, GatewayError):
            found.reasons.append(str(generated))
        elif generated is None and after and after.may_generate(name):
            continue  # The set's reasons say why that is not known.
        else:
            _add_generated(found, view, change, installation, name, today, generated)
    return found


def _add_generated(
    found: Children,
    view: FleetView,
    owner: Change,
    installation: Installation,
    name: str,
    today: GeneratedApp | GatewayError | None,
    generated: GeneratedApp | None,
) -> None:
    app_set = owner.newest.record
    assert isinstance(app_set, AppSet)
    key = Key(APPLICATION, app_set.plane, app_set.namespace, name)
    in_fleet = record_in_fleet(view, key)
    is_owned = isinstance(in_fleet, App) and isinstance(owner.in_use, AppSet) and owner.in_use.owns(in_fleet)
    manifest = today.manifest if isinstance(today, GeneratedApp) and (is_owned or not today.refusal) else None
    # A refused app is still listed, with the refusal as its risk.
    accepted = generated and generated._replace(refusal=None)
    try:
        result = reconcile(app_set, installation, manifest, accepted, set_is_deleted=owner.after is None)
        found.reasons += [f"{owner.key}: {result.unknown}"] if result.unknown else []
        is_newly_refused = generated and generated.refusal and isinstance(today, GeneratedApp) and not today.refusal
        if result.action is Action.NONE and not is_newly_refused:
            return
        before, after = (
            Declaration.decode(each, app_set.plane, app_set.namespace) if each else None
            for each in (manifest, result.manifest)
        )
    except InvalidSourceData as error:
        found.reasons.append(f"an Application that {owner.key} generates is not followed: {error}")
        return
    refusal = generated.refusal if generated else None
    in_use = in_fleet if is_owned and before else None
    if before and after and isinstance(in_use, App) and b'"ignoreApplicationDifferences"' in app_set.spec:
        before, after = _with_edits_by_hand(in_use, before, after)
    found.changes.append(Change(before, after, owner, in_use, owner.is_automatic and not refusal, refusal))


def _with_edits_by_hand(in_use: App, before: Declaration, after: Declaration) -> tuple[Declaration, Declaration]:
    """Take from the fleet's app the settings that the change leaves alone, since its set lets them differ."""
    kept = {
        name: getattr(in_use, name) for name in _EDITABLE if getattr(before.record, name) == getattr(after.record, name)
    }
    old, new = (replace(side, record=structs.replace(side.record, **kept)) for side in (before, after))
    return old, new

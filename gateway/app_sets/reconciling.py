"""Works out what the controller leaves in the cluster, from today's Application and the one that the set generates."""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import msgspec

from gateway.app_sets.application_fields import known_fields, normalized
from gateway.app_sets.generation import RESOURCES_FINALIZER, GeneratedApp
from gateway.app_sets.ignored_differences import IgnoredFields
from gateway.app_sets.spec import Json, SetSpec, read
from gateway.app_sets.validation import Validator
from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal, merge_patch, merge_patch_between
from gateway.model.app_set import AppSet
from gateway.model.installation import Installation

_POLICY = "applicationsetcontroller.policy"
_POLICY_OVERRIDE = "applicationsetcontroller.enable.policy.override"
_PRESERVED = "applicationsetcontroller.global.preserved."  # then labels or annotations
_UPDATING_POLICIES = ("sync", "create-update")
_DELETING_POLICIES = ("sync", "create-delete")
_ALWAYS_PRESERVED = {
    "labels": (),
    "annotations": ("notified.notifications.argoproj.io", "argocd.argoproj.io/refresh", "argocd.argoproj.io/hydrate"),
}
_HOOK_FINALIZERS = ("pre-delete-finalizer.argocd.argoproj.io", "post-delete-finalizer.argocd.argoproj.io")
_CASCADING_FINALIZERS = {RESOURCES_FINALIZER, f"{RESOURCES_FINALIZER}/foreground", f"{RESOURCES_FINALIZER}/background"}


class Action(Enum):
    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    NONE = "none"


class Reconciled(NamedTuple):
    action: Action
    manifest: Json | None  # the Application afterwards
    deletes_objects: bool = False  # The app's objects are deleted with it.
    held_back: str | None = None  # why the cluster does not follow the template
    unknown: str | None = None  # why this may be wrong


def reconcile(
    app_set: AppSet,
    installation: Installation,
    today: Json | None,
    generated: GeneratedApp | None,
    *,
    set_is_deleted: bool = False,
) -> Reconciled:
    """Return what becomes of one Application. Raises InvalidSourceData if it or the set's spec is malformed.

    This holds only if no row of the set fails, since the controller otherwise changes nothing.
    """
    spec = _spec_of(app_set.spec)
    policy = _policy(spec, installation)
    if generated and not set_is_deleted:
        result = _written(app_set, spec, installation, policy, today, generated)
    elif today is None or not _is_owned(today, app_set):
        return Reconciled(Action.NONE, today)
    elif set_is_deleted:
        result = _without_set(app_set, policy, today)
    else:
        result = _vanished(installation, policy, today)
    if installation.parameters_error and today and not result.unknown:
        return result._replace(unknown=f"the controller's policy cannot be read: {installation.parameters_error}")
    return result


@lru_cache(maxsize=4)
def _spec_of(spec: bytes) -> SetSpec:
    return read(msgspec.json.decode(spec), SetSpec, "the ApplicationSet's spec")


def _policy(spec: SetSpec, installation: Installation) -> str:
    """Return the set's own policy, unless the controller has one that sets may not override."""
    of_controller = installation.parameters.get(_POLICY, "")
    override = installation.parameters.get(_POLICY_OVERRIDE, "").lower()
    may_override = override == "true" or (override != "false" and not of_controller)
    own = spec.sync_policy.applications_sync if spec.sync_policy else None
    return own if own and may_override else of_controller or "sync"


def _controller_of(application: Json) -> Json | None:
    owners = application["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)


def _is_owned(application: Json, app_set: AppSet) -> bool:
    owner = _controller_of(application)
    return owner is not None and (owner.get("kind"), owner.get("name")) == ("ApplicationSet", app_set.name)


def _written(
    app_set: AppSet, spec: SetSpec, installation: Installation, policy: str, today: Json | None, generated: GeneratedApp
) -> Reconciled:
    if generated.refusal:
        return Reconciled(Action.NONE, today, held_back=generated.refusal)
    if today is None:
        return Reconciled(Action.CREATE, generated.manifest)
    is_owned = _is_owned(today, app_set)
    if not is_owned and _controller_of(today):
        return Reconciled(Action.NONE, today, held_back="an Application of this name has another owner")

    before = known_fields(today)
    wanted = _with_preserved(known_fields(generated.manifest), before["metadata"], spec, installation)
    differs = not json_equal(normalized(before), wanted)
    if is_owned and policy not in _UPDATING_POLICIES:  # An app with no owner is taken over under any policy.
        return Reconciled(Action.NONE, today, held_back=f"the policy {policy} updates no app" if differs else None)
    if is_owned and not differs:
        return Reconciled(Action.NONE, today)

    ignored = IgnoredFields(spec.ignore_application_differences or (), before["metadata"].get("name", ""))
    patch = merge_patch_between(_compared(before, ignored), _compared(wanted, ignored))
    after = today | merge_patch({"metadata": today["metadata"], "spec": today.get("spec")}, patch)
    if not is_owned:
        owners = [*today["metadata"].get("ownerReferences", ()), *generated.manifest["metadata"]["ownerReferences"]]
        after["metadata"] = after["metadata"] | {"ownerReferences": owners}
    held_back = unknown = None
    if patch != merge_patch_between(normalized(before), wanted):
        held_back = "ignoreApplicationDifferences covers some of the differences"
    if ignored.not_applied:
        unknown = f"the gateway does not run the jq expression {ignored.not_applied[0][:100]!r}, which may keep a field"
    return Reconciled(Action.UPDATE if patch or not is_owned else Action.NONE, after, False, held_back, unknown)


def _compared(application: Json, ignored: IgnoredFields) -> Json:
    try:
        return normalized(known_fields(ignored.removed_from(application)))
    except InvalidSourceData as error:
        raise InvalidSourceData(f"applying ignoreApplicationDifferences: {error}") from None


def _with_preserved(wanted: Json, today: Json, spec: SetSpec, installation: Installation) -> Json:
    """Add the labels, annotations and finalizers that the controller keeps from today's metadata."""
    metadata = dict(wanted["metadata"])
    for field, always in _ALWAYS_PRESERVED.items():
        of_set = getattr(spec.preserved_fields, field, None) or ()
        of_controller = map(str.strip, installation.parameters.get(_PRESERVED + field, "").split(","))
        present = today.get(field, {})
        if kept := {key: present[key] for key in (*always, *of_set, *of_controller) if key in present}:
            metadata[field] = metadata.get(field, {}) | kept
    if of_hooks := [name for name in today.get("finalizers", ()) if name.startswith(_HOOK_FINALIZERS)]:
        metadata["finalizers"] = list(dict.fromkeys([*metadata.get("finalizers", ()), *of_hooks]))
    return wanted | {"metadata": metadata}


def _vanished(installation: Installation, policy: str, today: Json) -> Reconciled:
    if policy not in _DELETING_POLICIES:
        return Reconciled(Action.NONE, today, held_back=f"the policy {policy} deletes no app")
    finalizers = _CASCADING_FINALIZERS.intersection(today["metadata"].get("finalizers") or ())
    if Validator(installation).destination_fault(today):  # The controller then removes this finalizer first.
        finalizers.discard(RESOURCES_FINALIZER)
    return Reconciled(Action.DELETE, None, bool(finalizers))


def _without_set(app_set: AppSet, policy: str, today: Json) -> Reconciled:
    """Follow a set's deletion. Kubernetes deletes its apps, unless a finalizer lets the controller disown them."""
    if app_set.has_finalizer and policy not in _DELETING_POLICIES:
        metadata = {key: value for key, value in today["metadata"].items() if key != "ownerReferences"}
        unknown = (
            "Kubernetes may still delete the app if the set is deleted in the foreground, as a prune is by default"
        )
        held_back = f"the policy {policy} deletes no app"
        return Reconciled(Action.UPDATE, today | {"metadata": metadata}, False, held_back, unknown)
    return Reconciled(
        Action.DELETE, None, not _CASCADING_FINALIZERS.isdisjoint(today["metadata"].get("finalizers") or ())
    )

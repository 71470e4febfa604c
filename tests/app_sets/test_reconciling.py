"""What the lab cannot show of the controller: deleted sets, unread settings, and jq that is not run."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.app_sets import Action, GeneratedApp, reconcile
from gateway.app_sets.generation import RESOURCES_FINALIZER, owner_reference
from gateway.formats.json import merge_patch, merge_patch_between
from gateway.model.app_set import decode_app_set
from gateway.model.installation import Installation
from tests.lab.fleet import ARGO, IN_CLUSTER, resource

INSTALLATION = Installation("lab")


def app_set(finalizers=(), **spec):
    manifest = resource(ARGO, "ApplicationSet", "fleet", "argocd", finalizers=list(finalizers)) | {"spec": spec}
    return decode_app_set(json.dumps(manifest), "lab")


def application(revision="v1", server=IN_CLUSTER, **metadata):
    metadata = {"ownerReferences": [owner_reference(app_set())], "finalizers": [RESOURCES_FINALIZER]} | metadata
    source = {"repoURL": "https://git.example.test/web", "targetRevision": revision}
    spec = {"project": "default", "destination": {"server": server}, "source": source}
    return resource(ARGO, "Application", "web", "argocd", **metadata) | {"spec": spec}


def update(fleet, today, installation=INSTALLATION):
    return reconcile(fleet, installation, today, GeneratedApp(application("v2")))


@pytest.mark.parametrize(
    "expression",
    [
        "def f: f; f",
        "range(1e9)",
        "$ENV.HOME",
        "env",
        "..",
        '"\\(1)"',
        ".[] | select(.[] == .[])",
        ".,.|.,.|.,.|.,.",
        "(",
    ],
)
def test_jq_that_could_run_away_is_not_run_and_that_is_said(expression):
    result = update(app_set(ignoreApplicationDifferences=[{"jqPathExpressions": [expression]}]), application())
    assert result.action is Action.UPDATE
    assert "does not run the jq expression" in result.unknown


def test_an_app_with_no_owner_is_taken_over_but_another_owners_is_not():
    fleet = app_set(syncPolicy={"applicationsSync": "create-only"})
    assert update(fleet, application(ownerReferences=[])).manifest == application("v2")
    others = application(ownerReferences=[{"kind": "ApplicationSet", "name": "other", "controller": True}])
    assert update(app_set(), others).manifest == others
    assert reconcile(app_set(), INSTALLATION, others, None).action is Action.NONE


def test_the_objects_of_an_app_whose_cluster_is_gone_are_not_deleted():
    result = reconcile(app_set(), INSTALLATION, application(server="https://gone.example.test"), None)
    assert (result.action, result.deletes_objects) == (Action.DELETE, False)


def test_a_policy_saves_the_apps_of_a_deleted_set_only_with_a_finalizer():
    def deleted(*finalizers):
        fleet = app_set(finalizers, syncPolicy={"applicationsSync": "create-update"})
        return reconcile(fleet, INSTALLATION, application(), None, set_is_deleted=True)

    assert (deleted().action, deleted().deletes_objects) == (Action.DELETE, True)
    kept = deleted(RESOURCES_FINALIZER)
    assert "ownerReferences" not in kept.manifest["metadata"]
    assert "foreground" in kept.unknown


def test_unread_settings_of_the_controller_are_said():
    assert "forbidden" in update(app_set(), application(), replace(INSTALLATION, parameters_error="forbidden")).unknown


KEYS = st.sampled_from("abc")
VALUES = st.recursive(st.integers(0, 2) | st.lists(KEYS, max_size=2), lambda inner: st.dictionaries(KEYS, inner))


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_the_patch_between_two_maps_turns_one_into_the_other(before, after):
    assert merge_patch(before, merge_patch_between(before, after)) == after
    assert (merge_patch_between(before, after) == {}) == (before == after)

"""Random sets are made, their apps edited by hand, and the sets changed. The real controller is the judge."""

import asyncio
import json
import os
from collections import Counter
from contextlib import contextmanager
from random import Random

import pytest

from gateway.app_sets import Action, Generation, reconcile
from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.errors import InvalidSourceData
from gateway.model.app_set import decode_app_set
from gateway.model.installation import Installation, Project
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.app_sets import random_sets, sets
from tests.app_sets.random_sets import FINALIZER, LABEL, PROJECT
from tests.lab import tools
from tests.lab.argocd import APP_SETS, APPLICATIONS, SET_CONTROLLER
from tests.lab.fleet import ARGO, resource
from tests.lab.processes import wait_for
from tests.lab.releases import skip_before

SEED = int(os.environ.get("TEST_SETS_SEED", "1"))
OURS = "?labelSelector=generated-test"
PROJECTS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects"
REFRESH = "argocd.argoproj.io/application-set-refresh"
COMPARED_METADATA = ("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")


class Lab:
    def __init__(self, argocd):
        self.argocd, self.kubernetes = argocd, argocd.kubernetes

    def items(self, path):
        return {item["metadata"]["name"]: item for item in self.kubernetes.request("GET", path + OURS)[1]["items"]}

    def put(self, specs):
        """Write the sets, with the annotation that the controller removes at the end of its work on each."""
        present = self.items(APP_SETS)
        for name, spec in specs.items():
            manifest = resource(ARGO, "ApplicationSet", name, "argocd", labels=LABEL, annotations={REFRESH: "true"})
            if name in present:
                manifest["metadata"]["resourceVersion"] = present[name]["metadata"]["resourceVersion"]
            method, path = ("PUT", f"{APP_SETS}/{name}") if name in present else ("POST", APP_SETS)
            status, body = self.kubernetes.request(method, path, manifest | {"spec": spec})
            assert status < 300, body

    def settle(self):
        def is_done(app_set):
            reasons = {each["reason"] for each in app_set.get("status", {}).get("conditions", ())}
            return "RenderTemplateParamsError" in reasons or REFRESH not in app_set["metadata"].get("annotations", {})

        wait_for("the controller's work", lambda: all(map(is_done, self.items(APP_SETS).values())), 120)

    @contextmanager
    def controller_stopped(self, *flags):
        self.argocd.stop(SET_CONTROLLER)
        try:
            yield
        finally:
            self.argocd.start_set_controller(*flags)

    def clear(self):
        with self.controller_stopped():
            self.kubernetes.request("DELETE", APP_SETS + OURS)
            for name in self.items(APPLICATIONS):
                self.kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", {"metadata": {"finalizers": None}})
            self.kubernetes.request("DELETE", APPLICATIONS + OURS)


@pytest.fixture
def lab(argocd):
    skip_before("3.4", "the fields and finalizers of this release")
    lab = Lab(argocd)
    lab.kubernetes.apply(resource(ARGO, "AppProject", PROJECT, "argocd", labels=LABEL) | {"spec": {}})
    yield lab
    lab.clear()
    lab.kubernetes.request("DELETE", PROJECTS + OURS)


async def predict(app_sets, today, parameters):
    """Return, by name, what becomes of each app of the sets."""
    projects = {PROJECT: Project("argocd", PROJECT)}
    installation = Installation("lab", projects=projects, parameters=parameters, argocd_version=tools.ARGOCD_VERSION)
    predicted = {}
    async with GitStore(GitOptions()) as git:
        evaluator = AppSetEvaluator(git, lambda values: values)
        for set_name, manifest in app_sets.items():
            app_set = decode_app_set(json.dumps(manifest), "lab")
            generation = Generation(app_set, installation, await evaluator.evaluate_at(app_set, installation, ()))
            generated = await generation.applications()
            if generation.failures or any(isinstance(each, InvalidSourceData) for each in generated.values()):
                continue
            for name in {*generated, *(name for name in today if name.startswith(f"{set_name}-"))}:
                predicted[name] = reconcile(app_set, installation, today.get(name), generated.get(name))
    return predicted


def compared(application):
    metadata = {key: value for key in COMPARED_METADATA if (value := application["metadata"].get(key))}
    return json.dumps({"metadata": metadata, "spec": application["spec"]}, sort_keys=True, indent=1).splitlines()


def assert_predicted(lab, today, parameters):
    lab.settle()
    predicted, actual = asyncio.run(predict(lab.items(APP_SETS), today, parameters)), lab.items(APPLICATIONS)
    assert actual.keys() <= predicted.keys() | today.keys()
    for name, result in predicted.items():
        assert result.unknown is None
        if result.manifest:
            assert compared(result.manifest) == compared(actual[name]), name
        elif result.action is Action.DELETE and name in actual:  # Nothing in the lab removes these apps' finalizers.
            metadata = actual[name]["metadata"]
            assert "deletionTimestamp" in metadata, name
            assert result.deletes_objects == any(each.startswith(FINALIZER) for each in metadata["finalizers"]), name
        else:
            assert (name in actual, result.deletes_objects) == (False, False), name
        assert result.action is Action.DELETE or "deletionTimestamp" not in actual.get(name, {}).get("metadata", {})
    return predicted


def change_random_sets(lab, count, flags=(), parameters=None):
    random = Random(SEED)
    versions = {f"generated{n}": random_sets.two_versions(random, f"generated{n}") for n in range(count)}
    lab.put({name: first for name, (first, _) in versions.items()})
    assert_predicted(lab, {}, {})
    with lab.controller_stopped(*flags):
        for name, application in sorted(lab.items(APPLICATIONS).items()):
            if random.random() < 0.6:
                lab.kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", random_sets.edit_by_hand(random, application))
        today = lab.items(APPLICATIONS)
        lab.put({name: second for name, (_, second) in versions.items()})
    return assert_predicted(lab, today, parameters or {})


def test_the_cluster_ends_as_predicted(lab):
    results = change_random_sets(lab, 20).values()
    kinds = Counter((each.action, each.deletes_objects, each.held_back is not None) for each in results)
    assert kinds.keys() >= {
        (Action.CREATE, False, False),
        *((action, False, is_held_back) for action in (Action.UPDATE, Action.NONE) for is_held_back in (False, True)),
        *((Action.DELETE, deletes_objects, False) for deletes_objects in (False, True)),
    }


def test_the_controllers_policy_overrides_the_sets(lab):
    flags = ("--policy=create-update", "--enable-policy-override=false", "--preserved-annotations=stray")
    parameters = {
        "applicationsetcontroller.policy": "create-update",
        "applicationsetcontroller.global.preserved.annotations": "stray",
    }
    actions = {each.action for each in change_random_sets(lab, 5, flags, parameters).values()}
    assert (Action.UPDATE in actions, Action.DELETE in actions) == (True, False)


def test_a_row_that_fails_stops_the_whole_set(lab):
    helm = {"helm": {"valuesObject": {"image": {"tag": "1"}}}}
    patches = {
        "wrong-type": "spec: {syncPolicy: {automated: {prune: 'yes'}}}",
        "number-as-label": "metadata: {labels: {n: 1}}",
        "map-within-values": "spec: {source: {helm: {valuesObject: {image: {name: web}}}}}",
        "no-map": "- spec",
        "failing-template": '{{ fail "no" }}',
    }
    specs = {
        f"generated-{case}": sets.spec(
            f"generated-{case}-{{{{ .id }}}}",
            sets.listed({"id": "sound"}, {"id": "faulty"}),
            project=PROJECT,
            labels=LABEL,
            source=helm,
            templatePatch='{{ if eq .id "faulty" }}' + patch + "{{ end }}",
        )
        for case, patch in patches.items()
    }
    lab.put(specs)
    assert assert_predicted(lab, {}, {}) == {}

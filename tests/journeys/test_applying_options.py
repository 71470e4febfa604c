"""Each option in the schema arrives at the engine, whose own tests cover what it does there."""

import pytest

from gateway.writes import apply, service
from tests.journeys.writing import APPLY, DELETE, DIFF, QuietPlane
from tests.writes.scratch import text


def pairs(key):
    return [{"key": key, "value": "yes"}]


COMMON = {"wait": True, "timeoutSeconds": 7, "intervalSeconds": 0.5}
COMMON |= {"owner": {"name": "web", "namespace": "shop", "group": "team.example"}}
COMMON_READ = {"wait": True, "timeout": 7, "interval": 0.5, "owned_by": apply.OwnedBy("web", "shop")}
MANAGER = {"name": "kubectl", "operation": "UPDATE", "exactMatch": True}
CLEANUP = {"annotations": ["a"], "labels": ["l"], "fieldManagers": [MANAGER], "exclusions": pairs("keep")}
APPLYING = COMMON | {
    "force": True,
    "failFast": True,
    "forceSelector": pairs("force"),
    "exclusionSelector": pairs("skip"),
    "ifNotPresentSelector": pairs("once"),
    "cleanup": CLEANUP,
    "migrateApiVersion": True,
    "customStageKinds": ["batch/Job", "ConfigMap"],
    "concurrency": 9,
    "fieldManager": "board",
    "labels": pairs("label"),
    "annotations": pairs("note"),
}
DELETING = COMMON | {"propagation": "ORPHAN", "inclusions": pairs("mine"), "exclusions": pairs("keep")}


@pytest.fixture(scope="module")
def plane(kubernetes):
    corner = QuietPlane(kubernetes)
    yield corner
    corner.clear()


@pytest.fixture(scope="module")
def gateway(plane):
    with plane.serving(kubernetes_auth=False, argocd_group=["argoproj.io", "cd.example"]) as client:
        yield client


@pytest.fixture
def received(plane, gateway, monkeypatch):
    """Sends a document, and gives the owner, the concurrency and the options that the engine was called with."""

    async def record(applier, manifests, options, accepts):
        calls.append((*applier, options))
        return apply.ChangeSet()

    calls = []
    monkeypatch.setattr(service, "Applier", lambda connection, owner, concurrency: (owner, concurrency))
    for verb in ("diff", "apply", "delete"):
        monkeypatch.setattr(service, f"{verb}_manifests", record)

    def send(document, options):
        gateway.data(document, manifests=text(plane.application("shop")), options=options)
        return calls.pop()

    return send


@pytest.mark.parametrize(
    ("name", "given"),
    [("ApplyOptions", APPLYING), ("DeleteOptions", DELETING), ("Cleanup", CLEANUP), ("FieldManager", MANAGER)],
)
def test_these_are_all_the_options(gateway, name, given):
    fields = gateway.data(f'{{ __type(name: "GitOps{name}") {{ inputFields {{ name }} }} }}')["inputFields"]
    assert {field["name"] for field in fields} == given.keys()


@pytest.mark.parametrize("document", [DIFF, APPLY], ids=["diff", "apply"])
def test_of_a_diff_and_an_apply(received, document):
    readers = apply.argocd_readers("argoproj.io", "cd.example")
    managers = [apply.FieldManager("kubectl", "Update", exact_match=True)]
    options = apply.ApplyOptions(
        **COMMON_READ,
        readers=readers,
        force=True,
        fail_fast=True,
        force_selector={"force": "yes"},
        exclusion_selector={"skip": "yes"},
        if_not_present_selector={"once": "yes"},
        cleanup=apply.Cleanup(annotations=["a"], labels=["l"], field_managers=managers, exclusions={"keep": "yes"}),
        migrate_api_version=True,
        custom_stage_kinds={("batch", "Job"), ("", "ConfigMap")},
        labels={"label": "yes"},
        annotations={"note": "yes"},
    )
    assert received(document, APPLYING) == (apply.Owner("board", "team.example"), 9, options)
    assert received(document, None) == (apply.Owner(), 4, apply.ApplyOptions(readers=readers))
    defaults = apply.ApplyOptions(readers=readers, custom_stage_kinds=frozenset())
    assert received(document, {}) == (apply.Owner(), 4, defaults)


def test_of_a_delete(received):
    selectors = {"inclusions": {"mine": "yes"}, "exclusions": {"keep": "yes"}}
    options = apply.DeleteOptions(**COMMON_READ, **selectors, propagation="Orphan")
    assert received(DELETE, DELETING) == (apply.Owner(group="team.example"), 4, options)
    assert received(DELETE, {}) == received(DELETE, None) == (apply.Owner(), 4, apply.DeleteOptions())


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"concurrency": 0}, "BAD_USER_INPUT", "concurrency"),
        ({"concurrency": 17}, "BAD_USER_INPUT", "concurrency"),
        ({"intervalSeconds": 0}, "BAD_USER_INPUT", "intervalSeconds"),
        ({"timeoutSeconds": 0}, "BAD_USER_INPUT", "timeout"),
        ({"timeoutSeconds": 601}, "LIMIT_EXCEEDED", "timeout"),
        ({"customStageKinds": ["a/b/c"]}, "BAD_USER_INPUT", "stage kind"),
        ({"exclusionSelector": [*pairs("env"), {"key": "env", "value": "prod"}]}, "BAD_USER_INPUT", "two values"),
        ({"cleanup": {"fieldManagers": [{"name": "", "operation": "APPLY"}]}}, "BAD_USER_INPUT", "every manager"),
    ],
)
def test_one_that_cannot_work_is_refused(plane, gateway, options, code, named):
    app = plane.application("shop")
    got, message = gateway.error(APPLY, manifests=text(app), options=options)
    assert (got, named in message) == (code, True)
    assert plane.live(app) is None

"""Corners of decoding. The fields themselves are tested through GraphQL, in tests/fleet."""

import pytest

from tests.fleet.manifests import A, B, helm_source
from tests.model.building import decoded


@pytest.mark.parametrize(
    ("phase", "request_", "applied"),
    [
        ("Succeeded", {}, A),
        ("Succeeded", {"dryRun": True}, None),
        ("Succeeded", {"resources": [{"kind": "Service", "name": "web"}]}, None),
        ("Failed", {}, None),
        ("Running", {}, None),
    ],
)
def test_with_no_history_only_a_full_successful_sync_counts_as_applied(phase, request_, applied):
    state = {"phase": phase, "operation": {"sync": request_}, "syncResult": {"revision": A}}
    assert decoded({"operationState": state}, source=helm_source()).applied_revision == applied


@pytest.mark.parametrize(
    ("source", "recorded"),
    [
        (helm_source(target="main"), "main"),
        (helm_source(target=""), "HEAD"),
        (helm_source(target="v1.2.3"), "v1.2.3"),
        ({"repoURL": "https://charts.example", "chart": "web", "targetRevision": "1.*"}, "1.*"),
        ({"repoURL": "oci://registry.example/web", "path": ".", "targetRevision": "1.2.3"}, "1.2.3"),
    ],
)
def test_what_was_asked_for_is_not_a_revision(source, recorded):
    assert decoded({"sync": {"status": "Unknown", "revision": recorded}}, source=source).revision is None


def test_a_running_sync_has_no_revision_until_its_ref_is_resolved():
    state = {"phase": "Running", "operation": {"sync": {"revision": "hotfix"}}, "syncResult": {"revision": "hotfix"}}
    assert decoded({"operationState": state}, source=helm_source()).operation.revision is None


def test_a_rollback_returns_every_source_to_the_latest_deploy_that_had_them():
    landed = [[A, A], [A, B], [A, A], [B, A], [A, A]]
    history = [{"id": n, "revisions": each, "sources": [helm_source()] * 2} for n, each in enumerate(landed)]
    assert [deploy.rollback_of for deploy in decoded({"history": history}).deploys] == [2, None, 0, None, None]


def test_the_reason_for_ill_health_comes_from_the_first_place_that_has_one():
    def resource(health):
        return {"kind": "Pod", "name": "web", "health": {"status": health, "message": f"a {health} resource"}}

    status = {
        "health": {"status": "Degraded", "message": "health"},
        "resources": [resource("Healthy"), resource("Progressing"), resource("Degraded")],
        "conditions": [
            {"type": "OrphanedResourceWarning", "message": "warning"},
            {"type": "SyncError", "message": "error"},
        ],
        "operationState": {"phase": "Failed", "message": "operation"},
    }
    assert decoded(status | {"health": {"status": "Healthy"}}).message is None
    for expected, holder, key in (
        ("health", status["health"], "message"),
        ("a Degraded resource", status["resources"], -1),
        ("a Progressing resource", status["resources"], -1),
        ("error", status["conditions"], -1),
        ("operation", status, "operationState"),
    ):
        assert decoded(status).message == expected
        del holder[key]
    assert decoded(status).message is None


def test_nulls_read_as_absent():
    status = dict.fromkeys(("sync", "health", "history", "operationState", "conditions", "resources", "summary"))
    assert decoded(status, **dict.fromkeys(("source", "sources", "destination", "syncPolicy"))) == decoded(None)


@pytest.mark.parametrize(
    ("status", "spec", "cause"),
    [
        ({"history": "none"}, {}, "status.history"),
        ({"history": [{"id": 2**31}]}, {}, "id"),
        ({"reconciledAt": "yesterday"}, {}, "yesterday"),
        (None, {"source": {"repoURL": 5}}, "repoURL"),
    ],
)
def test_a_malformed_application_is_refused_with_its_cause(status, spec, cause):
    with pytest.raises(ValueError, match=cause):
        decoded(status, **spec)


def test_a_source_keeps_its_name_and_each_tools_settings_as_sorted_json():
    settings = {"kustomize": {"namePrefix": "a-", "images": ["web:1"]}, "plugin": {"name": "cue"}}
    settings |= {"directory": {"recurse": True}, "helm": {}}
    source = decoded(None, source={"repoURL": "https://git.example/a", "name": "main", **settings}).sources[0].source
    assert (source.name, source.helm) == ("main", None)
    assert source.kustomize == b'{"images":["web:1"],"namePrefix":"a-"}'
    assert (source.directory, source.plugin) == (b'{"recurse":true}', b'{"name":"cue"}')


@pytest.mark.parametrize(
    ("status", "count", "types"),
    [
        ({"sourceType": "Helm"}, 1, ("Helm",)),
        ({"sourceTypes": ["", "Kustomize"]}, 2, (None, "Kustomize")),
        ({"sourceType": "Helm"}, 2, (None, None)),
        (None, 1, (None,)),
    ],
)
def test_source_types_line_up_with_the_compared_sources(status, count, types):
    assert decoded(status, sources=[helm_source()] * count).source_types == types

"""An app's own fields, for each shape of Application."""

import pytest

from tests.fleet.manifests import URL, A, B, C, app, fields_of, helm_source, serving_manifests, synced

DIGEST = "sha256:" + "d" * 64
CHARTS = "https://charts.example"
REF = {"repoURL": URL, "targetRevision": "main", "ref": "values"}
PACKAGED = {"repoURL": CHARTS, "chart": "web", "targetRevision": "2.x", "helm": {"valueFiles": ["$values/web.yaml"]}}
PLAIN = {"repoURL": "https://git.example/extra", "path": "extra"}
OCI = {"repoURL": "oci://registry.example/web", "path": ".", "targetRevision": "stable"}
OCI_CHART = {"repoURL": "registry.example/charts", "chart": "web", "targetRevision": "1.2.3"}
HYDRATED = {"repoURL": URL, "path": "prod", "targetRevision": "env/prod"}
HYDRATOR = {"drySource": helm_source("prod.yaml"), "syncSource": {"targetBranch": "env/prod", "path": "prod"}}
SECRET_URL = "https://deployer:hunter2@git.example/deploy.git"
TIMES = [f"2026-03-01T10:0{minute}:00Z" for minute in range(6)]


def several(name, sources, revisions):
    stored = {"source": {"repoURL": ""}, "sources": sources}
    status = {
        "sync": {"status": "Synced", "revisions": revisions, "comparedTo": stored},
        "history": [{"id": 0, "revisions": revisions, **stored}],
        "operationState": {"phase": "Succeeded", "syncResult": {"revisions": revisions, **stored}},
    }
    return app(name, status, sources=sources, source={"repoURL": "https://git.example/ignored"})


def single(name, source, revision, /, **spec):
    operation = {"phase": "Succeeded", "syncResult": {"revision": revision, "source": source}}
    return app(name, synced(source, revision, revision) | {"operationState": operation}, **(spec or {"source": source}))


def whole():
    source = helm_source("prod.yaml", "eu.yaml", url=SECRET_URL)
    deploy = {"id": 3, "revision": A, "source": source, "deployStartedAt": TIMES[0], "deployedAt": TIMES[1]}
    resource = {"group": "apps", "kind": "Deployment", "namespace": "web", "name": "api", "status": "OutOfSync"}
    status = {
        "sync": {"status": "OutOfSync", "revision": C, "comparedTo": {"source": source}},
        "health": {"status": "Degraded", "lastTransitionTime": "2026-03-01T12:02:00+02:00"},
        "reconciledAt": TIMES[5],
        "history": [deploy | {"initiatedBy": {"username": "ops"}}],
        "operationState": {
            "phase": "Failed",
            "message": f"cannot fetch {SECRET_URL}",
            "startedAt": TIMES[3],
            "finishedAt": TIMES[4],
            "syncResult": {"revision": B, "source": source},
        },
        "conditions": [{"type": "SyncError", "message": "gave up", "lastTransitionTime": TIMES[4]}],
        "resources": [resource | {"health": {"status": "Degraded", "message": "no pods"}}],
        "summary": {"images": ["registry.example/api:1"]},
    }
    destination = {"server": "https://k8s.example", "namespace": "web"}
    spec = {"project": "shop", "destination": destination, "syncPolicy": {"automated": {"selfHeal": True}}}
    manifest = app("whole", status, namespace="team", labels={"tier": "gold"}, source=source, **spec)
    manifest["metadata"]["uid"] = "uid-1"
    return manifest


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    apps = [
        whole(),
        app("new"),
        several("multi", [helm_source("prod.yaml"), PLAIN], [A, B]),
        several("ref-first", [REF, PACKAGED], [A, "2.1.0"]),
        several("ref-only", [REF], [A]),
        single("packaged", PACKAGED | {"helm": {}}, "2.1.0"),
        single("oci", OCI, DIGEST),
        single("oci-chart", OCI_CHART, "1.2.3"),
        single("hydrated", HYDRATED, B, sourceHydrator=HYDRATOR),
        single("no-sources", PLAIN, A, source=PLAIN, sources=[]),
        app("long", synced(PLAIN, A, *(f"{n:040x}" for n in range(12))), source=PLAIN),
    ]
    with serving_manifests(tmp_path_factory.mktemp("fields"), apps) as client:
        yield client


OWN = """id uid plane name namespace project repoUrl path targetRevision revision appliedRevision sync health
    healthChangedAt automated selfHeal reconciledAt resources labels images stale destination { server name namespace }
    history { deployId revision startedAt deployedAt automated initiatedBy rollbackOf app { name } }
    operation { phase message startedAt finishedAt revision } sources { repoUrl path chart ref targetRevision revision }
    conditions { type status reason message changedAt }
    managedResources { group kind namespace name sync health message }"""
CD = """id name namespace project path revision appliedRevision sync health message phase operationMessage automated
    selfHeal reconciledAt gitOps { id }"""
SHARED = {
    "name": "whole",
    "project": "shop",
    "revision": C,
    "appliedRevision": A,
    "sync": "OutOfSync",
    "health": "Degraded",
    "automated": True,
    "selfHeal": True,
    "reconciledAt": TIMES[5],
}


def test_every_field_of_a_git_ops_app(client):
    source = {"repoUrl": URL, "path": "chart", "targetRevision": "main"}
    deploy = {"deployId": 3, "revision": A, "startedAt": TIMES[0], "deployedAt": TIMES[1], "automated": False}
    operation = {"phase": "Failed", "message": f"cannot fetch {URL}", "startedAt": TIMES[3], "finishedAt": TIMES[4]}
    resource = {"group": "apps", "kind": "Deployment", "namespace": "web", "name": "api", "sync": "OutOfSync"}
    assert fields_of(client, "whole", OWN) == SHARED | source | {
        "id": "GitOpsApp:files/team/whole",
        "uid": "uid-1",
        "plane": "files",
        "namespace": "team",
        "healthChangedAt": TIMES[2],
        "resources": 1,
        "labels": {"tier": "gold"},
        "images": ["registry.example/api:1"],
        "stale": False,
        "destination": {"server": "https://k8s.example", "name": None, "namespace": "web"},
        "history": [deploy | {"initiatedBy": "ops", "rollbackOf": None, "app": {"name": "whole"}}],
        "operation": operation | {"revision": B},
        "sources": [source | {"chart": None, "ref": None, "revision": C}],
        "conditions": [
            {"type": "SyncError", "status": None, "reason": None, "message": "gave up", "changedAt": TIMES[4]}
        ],
        "managedResources": [resource | {"health": "Degraded", "message": "no pods"}],
    }


def test_every_field_of_a_cd_app(client):
    assert client.data(f'{{ cdApp(name: "whole", appNamespace: "team") {{ {CD} }} }}') == SHARED | {
        "id": "CdApp:files/team/whole",
        "namespace": "web",
        "path": "prod.yaml",
        "message": "no pods",
        "phase": "Failed",
        "operationMessage": f"cannot fetch {URL}",
        "gitOps": {"id": "GitOpsApp:files/team/whole"},
    }


def test_an_error_about_a_repository_does_not_show_its_password(client):
    reply = client.post('{ gitOpsApp(name: "whole") { declaration { path } history { commit { sha } } } }')
    assert len(reply.json()["errors"]) == 2
    assert "hunter2" not in reply.text


def test_an_app_with_no_status_has_nulls_and_empty_lists(client):
    joins = "appSet { id } appSetValues { values } declaration { path } helmValues { values } palette { id }"
    found = fields_of(client, "new", f"{OWN} {joins} paletteMatches {{ rule }} findings {{ kind }}")
    lists = ("images", "history", "sources", "conditions", "managedResources", "paletteMatches", "findings")
    assert {name: value for name, value in found.items() if value is not None} == {
        "id": "GitOpsApp:files/argocd/new",
        "plane": "files",
        "name": "new",
        "namespace": "argocd",
        "resources": 0,
        "labels": {},
        "destination": dict.fromkeys(("server", "name", "namespace")),
        **dict.fromkeys(("automated", "selfHeal", "stale"), False),
        **{name: [] for name in lists},
    }
    cd = fields_of(client, "new", f"cd {{ {CD} }}")["cd"]
    assert {name for name, value in cd.items() if value is not None} == {
        "id",
        "name",
        "automated",
        "selfHeal",
        "gitOps",
    }


@pytest.mark.parametrize(
    ("name", "main", "revision", "values_file", "revisions"),
    [
        ("multi", (URL, "chart", "main"), A, "prod.yaml", [A, B]),
        ("ref-first", (CHARTS, None, "2.x"), "2.1.0", "$values/web.yaml", [A, "2.1.0"]),
        ("ref-only", (URL, None, "main"), A, None, [A]),
        ("packaged", (CHARTS, None, "2.x"), "2.1.0", None, ["2.1.0"]),
        ("oci", (OCI["repoURL"], ".", "stable"), DIGEST, None, [DIGEST]),
        ("oci-chart", (OCI_CHART["repoURL"], None, "1.2.3"), "1.2.3", None, ["1.2.3"]),
        ("hydrated", (URL, "prod", "env/prod"), B, "prod.yaml", [B]),
        ("no-sources", (PLAIN["repoURL"], "extra", None), A, None, [A]),
    ],
)
def test_the_source_that_counts(client, name, main, revision, values_file, revisions):
    found = fields_of(client, name, f"{OWN} cd {{ {CD} }} deploys: history {{ sources {{ revision }} }}")
    assert (found["repoUrl"], found["path"], found["targetRevision"]) == main
    assert found["cd"]["path"] == values_file
    for holder in (found, found["cd"], found["operation"], found["history"][0]):
        assert holder["revision"] == revision
    assert found["appliedRevision"] == found["cd"]["appliedRevision"] == revision
    for holder in (found, found["deploys"][0]):
        assert [source["revision"] for source in holder["sources"]] == revisions


def test_sources_keep_their_chart_and_ref(client):
    found = fields_of(client, "ref-first", "sources { chart ref }")
    assert found["sources"] == [{"chart": None, "ref": "values"}, {"chart": "web", "ref": None}]


@pytest.mark.parametrize("name", ["packaged", "oci", "oci-chart"])
def test_a_chart_version_or_digest_is_never_looked_up_in_git(client, name):
    found = fields_of(client, name, "history { commit { sha } } findings { kind }")
    assert found == {"history": [{"commit": None}], "findings": []}


def test_history_stops_at_ten_and_the_timeline_has_the_rest(client):
    assert [deploy["deployId"] for deploy in fields_of(client, "long", "history { deployId }")["history"]] == [
        *range(11, 1, -1)
    ]
    deploys = client.data('{ gitOpsDeploys(where: {name: ["long"]}) { nodes { deployId } } }')["nodes"]
    assert [deploy["deployId"] for deploy in deploys] == [*range(11, -1, -1)]

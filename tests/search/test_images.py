"""The filter `usesImage`."""

import copy
import json

import pytest

from gateway.search.versions import WantedVersion
from tests.fleet.manifests import URL, app, repository, serving_manifests, synced
from tests.render.manifests.building import deployment
from tests.search.searching import QUERY, Found, refusal, search

DIGEST = "sha256:" + "a" * 64
RUNNING = {
    "short": "nginx:1.1.0",
    "full": "docker.io/library/nginx:1.10.0",
    "mirrored": "registry.example.test:5000/team/nginx:v1.25.3-alpine",
    "exporter": "nginx-exporter:1.1.0",
    "prefixed": "my-nginx:1.1.0",
    "latest": "nginx",
    "digest": f"nginx@{DIGEST}",
}
NGINX = {"short", "full", "mirrored", "latest", "digest"}


def reporting(name, running=(), kinds=("Deployment",), applied=None, result="Synced", **request):
    resources = [{"kind": kind, "name": name} for kind in kinds]
    status = {"sync": {"status": "Synced"}, "summary": {"images": list(running)}, "resources": resources}
    if applied:
        synced = {"resources": [resources[0] | {"status": result, "images": [applied]}]}
        status["operationState"] = {"phase": "Succeeded", "operation": {"sync": request}, "syncResult": synced}
    return app(name, status)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    apps = [reporting(name, [image]) for name, image in RUNNING.items()]
    with serving_manifests(tmp_path_factory.mktemp("images"), apps) as client:
        yield client


@pytest.mark.parametrize(
    ("name", "version", "expected"),
    [
        ("nginx", None, Found(NGINX)),
        ("index.docker.io/nginx", None, Found(NGINX - {"mirrored"})),
        ("registry-1.docker.io/library/nginx", None, Found(NGINX - {"mirrored"})),
        ("Team/nginx", None, Found({"mirrored"})),
        ("registry.example.test:5000/team/nginx", None, Found({"mirrored"})),
        ("eam/nginx", None, Found(set())),
        ("nginx", "1.1.0", Found({"short"}, {"digest"})),
        ("nginx", "1.1", Found(set(), {"digest"})),
        ("nginx", "latest", Found({"latest"}, {"digest"})),
        ("nginx", "1.1.x", Found({"short"}, {"latest", "digest"})),
        ("nginx", ">=1.2, <1.26", Found({"full", "mirrored"}, {"latest", "digest"})),
        ("nginx", DIGEST, Found({"digest"}, NGINX - {"digest"})),
    ],
)
def test_references_are_parsed(client, name, version, expected):
    assert search(client, {"usesImage": {"name": name, "version": version}}) == expected


@pytest.mark.parametrize(
    ("tag", "version", "expected"),
    [
        *(
            (tag, "<2.17", None)
            for tag in ("2026-01-15", "2026.01.15", "2026.1.15", "26.01.15", "1-2-26", "20260115.2")
        ),
        *((tag, "<2.17", None) for tag in ("457", "42", "v42", "457-0a1b2c3")),
        ("457", ">2.17", None),
        ("2026-01-15", "<2025", None),
        ("3", "<2.17", False),
        ("120.0.1", "<2.17", False),
        ("16-alpine", "<15", False),
        ("24.04", "<22.10", False),
        ("2026.01.15", "<2026.2", True),
        ("2026-01-15", "2026-01-15", True),
    ],
)
def test_a_date_or_a_build_number_is_in_doubt(tag, version, expected):
    assert WantedVersion(version, "version").admits_tag(tag) is expected


def test_a_list_whose_only_app_has_no_version_is_empty_with_an_error(client):
    reply = client.reply(QUERY, where={"name": ["latest"], "usesImage": {"name": "nginx", "version": "<2"}})
    assert reply["data"] == {"gitOpsApps": {"nodes": []}}
    (error,) = reply["errors"]
    assert error["extensions"] == {"code": "SOURCE_UNAVAILABLE", "appsInDoubt": ["GitOpsApp:files/argocd/latest"]}


@pytest.mark.parametrize("wanted", [{"name": ""}, {"name": "nginx:1.2"}, {"name": "a", "version": "<< 2"}])
def test_what_could_match_nothing_is_refused(client, wanted):
    assert refusal(client, {"usesImage": wanted}).startswith("where.usesImage.")


def test_applied_images_count_and_unreported_ones_leave_doubt(tmp_path):
    apps = [
        reporting("idle", kinds=["CronJob"], applied="nginx:1"),
        reporting("other", kinds=["CronJob"], applied="redis:1"),
        reporting("dry-run", kinds=["CronJob"], applied="nginx:1", dryRun=True),
        reporting("pruned", ["redis:1"], applied="nginx:1", result="Pruned"),
        reporting("selective", ["redis:1"], ["Deployment", "CronJob"], "redis:1", resources=[{"kind": "Deployment"}]),
        reporting("no-pods"),
        reporting("no-workload", kinds=["ConfigMap"]),
        app("never-compared"),
    ]
    with serving_manifests(tmp_path, apps) as client:
        found = search(client, {"usesImage": {"name": "nginx"}})
    assert found == Found({"idle"}, {"other", "dry-run", "selective", "no-pods", "never-compared"})


def test_each_filter_lists_the_first_thousand_apps_that_it_left_in_doubt(tmp_path):
    apps = [app(f"new-{number:04}") for number in range(1_002)]
    query = """{ a: gitOpsApps(where: {usesImage: {name: "nginx"}, not: {name: ["new-0001"]}}) { totalCount }
                 b: gitOpsApps(where: {usesImage: {name: "nginx"}, not: {name: ["new-0002"]}}) { totalCount } }"""
    with serving_manifests(tmp_path, [*apps, reporting("known", ["nginx"])]) as client:
        errors = client.reply(query)["errors"]
    assert [error["message"][:24] for error in errors] == ["where: 1,001 of the apps"] * 2
    listed = [error["extensions"]["appsInDoubt"] for error in errors]
    assert sorted((len(ids), ids[1]) for ids in listed) == [
        (1_000, "GitOpsApp:files/argocd/new-0001"),
        (1_000, "GitOpsApp:files/argocd/new-0002"),
    ]


def test_a_workload_without_a_report_is_rendered_as_it_is_applied(tmp_path):
    git = repository(tmp_path)
    prometheus = "apiVersion: monitoring.coreos.com/v1\nkind: Prometheus\nmetadata: {name: p}\nspec: {image: 'nginx:1'}"
    files = {"a/web.yaml": deployment("web", "web:1"), "a/idle.yaml": deployment("idle", "nginx:1")}
    old = git.commit("Begin", files | {"a/p.yaml": prometheus})
    new = git.commit("Upgrade", {"a/idle.yaml": deployment("idle", "redis:1")})
    web, idle = ({"group": "apps", "kind": "Deployment", "name": name, "status": "Synced"} for name in ("web", "idle"))

    def deployed(name, commit, other, path="a"):
        source = {"repoURL": URL, "path": path}
        status = synced(source, new, commit, sync="Synced" if commit == new else "OutOfSync")
        return app(name, status | {"resources": [web, other], "summary": {"images": ["web:1"]}}, source=source)

    apps = [
        deployed("behind", old, idle | {"status": "OutOfSync"}),
        deployed("upgraded", new, idle),
        deployed("operator", new, {"group": "monitoring.coreos.com", "kind": "Prometheus", "name": "p"}),
        deployed("to-create", old, idle | {"name": "new", "status": "OutOfSync"}),
        deployed("left-over", new, idle | {"name": "gone", "status": "OutOfSync", "requiresPruning": True}),
        deployed("unreadable", new, idle, path="absent"),
    ]
    with serving_manifests(tmp_path, apps, git) as client:
        found = search(client, {"usesImage": {"name": "nginx"}})
    assert found == Found({"behind", "operator"}, {"left-over", "unreadable"})


def test_the_init_container_of_a_workload_with_no_pod_is_found(tmp_path):
    git = repository(tmp_path)
    pod = {
        "initContainers": [{"name": "setup", "image": "nginx:1"}],
        "containers": [{"name": "main", "image": "web:1"}],
    }
    idle = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "idle"}}
    commit = git.commit("Begin", {"a/idle.json": json.dumps(idle | {"spec": {"template": {"spec": pod}}})})
    source = {"repoURL": URL, "path": "a"}
    item = reporting("idle", applied="web:1")
    item["spec"]["source"] = source
    item["status"] |= synced(source, commit, commit)
    plugin = copy.deepcopy(item)
    plugin["metadata"]["name"] = "plugin"
    plugin["spec"]["source"] = source | {"plugin": {}}
    plugin["status"] |= synced(plugin["spec"]["source"], commit, commit)
    with serving_manifests(tmp_path, [item, plugin], git) as client:
        assert search(client, {"usesImage": {"name": "nginx"}}) == Found({"idle"}, {"plugin"})
        assert search(client, {"usesImage": {"name": "redis"}}) == Found(set(), {"plugin"})
        assert search(client, {"usesImage": {"name": "web"}}) == Found({"idle", "plugin"})

"""What a query costs Kubernetes, git and Palette."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from prometheus_client import REGISTRY

from gateway.sources.kubernetes.source import WatchOptions
from tests.fleet.manifests import CHART, app, app_set, failures, helm_source, palette, serving_manifests, tracking
from tests.lab.palette_api import PaletteServer
from tests.lab.processes import wait_for
from tests.ledger.cluster import settled
from tests.queries import MAIN_QUERY
from tests.running import serving


def calls(system):
    labels = ({"system": system, "outcome": outcome} for outcome in ("ok", "failed"))
    return sum(REGISTRY.get_sample_value("gateway_upstream_calls_total", each) or 0 for each in labels)


def create_fleet(kubernetes, git, namespace, size):
    """Each app has a values file of its own and an ApplicationSet; the first has a Palette counterpart."""
    files = {f"chart/apps/app-{n}.yaml": f"name: app-{n}\nimage: {{tag: v{n}}}\n" for n in range(size)}
    commit = git.commit("Add the apps", CHART | files)
    generator = {"git": {"repoURL": git.url, "revision": "main", "files": [{"path": "chart/apps/*.yaml"}]}}
    kubernetes.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    owner = app_set("apps", [generator], namespace=namespace)
    owner["spec"]["template"]["spec"]["project"] = "org-00"
    project = app("org-00", namespace=namespace, sourceRepos=["*"]) | {"kind": "AppProject"}
    kubernetes.create_many([owner, project, palette("app-0", namespace)])
    uid = kubernetes.get("applicationsets.argoproj.io", "apps", "-n", namespace)["metadata"]["uid"]
    place = {"namespace": namespace, "project": "org-00", "destination": {"namespace": namespace}, "owner": "apps"}
    apps = [tracking(f"app-{n}", helm_source(f"apps/app-{n}.yaml", url=git.url), commit, **place) for n in range(size)]
    for each in apps:
        each["metadata"]["ownerReferences"][0]["uid"] = uid
    kubernetes.create_many(apps)


def delete_fleet(kubernetes, namespace):
    for group, plural in (
        ("spectrocloud.palette.m.crossplane.io", "applications"),
        *(("argoproj.io", plural) for plural in ("applications", "applicationsets", "appprojects")),
    ):
        kubernetes.request("DELETE", f"/apis/{group}/v1alpha1/namespaces/{namespace}/{plural}")


def cost_of_the_main_query(kubernetes, git_daemon, size):
    """Kubernetes requests and git processes, on a gateway that has not been asked anything yet."""
    namespace = f"upstream-work-{size}"
    source = {"kubeconfig": kubernetes.kubeconfig, "namespace": [namespace], "argocd_namespace": namespace}
    try:
        create_fleet(kubernetes, git_daemon.repository(namespace), namespace, size)
        with serving(
            **source, argocd_group=["argoproj.io"], git_allow=[git_daemon.ALLOW], git_poll_seconds=3600
        ) as client:
            watchers = client.gateway.clusters["lab"].source._watchers
            wait_for("the watches", lambda: all(watcher.is_watching for watcher in watchers))
            settled(client, first=1)  # The ledger's import lists the apps too, whatever is asked.
            before = calls("kubernetes"), calls("git")
            nodes = client.data(MAIN_QUERY.replace("]})", "]}, first: 500)"))["nodes"]
            cost = calls("kubernetes") - before[0], calls("git") - before[1]
    finally:
        delete_fleet(kubernetes, namespace)
    assert before[0] > 0
    assert {(node["name"], node["appSetValues"]["values"], node["declaration"]["path"]) for node in nodes} == {
        (f"app-{n}", f"v{n}", f"chart/apps/app-{n}.yaml") for n in range(size)
    }
    assert [node["palette"]["name"] for node in nodes if node["palette"]] == ["app-0"]
    return cost


def test_the_main_query_costs_no_kubernetes_request_and_no_more_git_for_more_apps(kubernetes, git_daemon, monkeypatch):
    # Probes and watch renewals go by the clock, not by queries, so they are put off past the test.
    monkeypatch.setattr(
        "gateway.startup.planes.WatchOptions", partial(WatchOptions, watch_seconds=3600, probe_interval=3600)
    )
    # Reads that overlap may start a second git process, so they take turns here, and nothing reads in the background.
    monkeypatch.setattr("gateway.sources.git.kept_processes.MAX_WAITED_FOR_REQUESTS", 10**6)
    monkeypatch.setattr("gateway.sources.git.kept_processes.WAIT_SECONDS", 60)
    monkeypatch.setattr("gateway.delivery.analyzer.DeployAnalyzer.start", lambda *_: None)
    few, many = (cost_of_the_main_query(kubernetes, git_daemon, size) for size in (5, 500))
    assert few[0] == many[0] == 0
    assert few[1] == many[1] > 0


def counterparts(server, size):
    for number in range(size):
        server.add(uid := f"{number:024x}", state=f"State{number}")
        yield palette(f"app-{number:03}", status={"atProvider": {"id": uid}})


def serving_palette(folder, server, manifests):
    settings = {"palette_url": server.url, "palette_key": server.api_key, "palette_cache_seconds": 3600}
    return serving_manifests(folder, manifests, **settings)


def test_500_deployments_for_20_clients_cost_11_requests(tmp_path):
    query = "{ paletteApps(first: 500) { nodes { deployment { state } } } }"
    with PaletteServer() as server, serving_palette(tmp_path, server, counterparts(server, 500)) as client:
        with ThreadPoolExecutor(20) as pool:
            pages = list(pool.map(client.data, [query] * 20))
        assert len(server.requests) == 11  # ten pages, and the project's UID
    assert pages == [{"nodes": [{"deployment": {"state": f"State{n}"}} for n in range(500)]}] * 20


def test_tiers_are_read_only_when_selected_and_findings_use_the_live_state(tmp_path):
    apps = [app(f"app-00{n}", destination={"namespace": "web"}) for n in range(2)]
    with PaletteServer() as server, serving_palette(tmp_path, server, [*counterparts(server, 2), *apps]) as client:
        server.remove(f"{1:024x}")
        live, gone = client.data("{ gitOpsApps { nodes { findings { message } palette { deployment { state } } } } }")[
            "nodes"
        ]
        listed = len(server.requests)
        tiers = client.data('{ gitOpsApp(name: "app-000") { palette { deployment { tiers { name ready } } } } }')
        assert (listed, len(server.requests)) == (2, 3)
    assert live == {"findings": [], "palette": {"deployment": {"state": "State0"}}}
    assert gone["palette"] == {"deployment": None}
    assert gone["findings"] == [{"message": "PaletteApp:files/web/app-001 has no deployment in Palette."}]
    assert tiers["palette"]["deployment"]["tiers"] == [{"name": "api", "ready": True}]


def test_palette_refusing_costs_only_its_fields(tmp_path):
    apps = [app("app-000", destination={"namespace": "web"}), app("without")]
    with PaletteServer() as server, serving_palette(tmp_path, server, [*counterparts(server, 1), *apps]) as client:
        server.fail(403, times=None)
        reply = client.reply("{ gitOpsApps { nodes { findings { kind } palette { name deployment { state } } } } }")
    assert reply["data"]["gitOpsApps"]["nodes"] == [
        {"findings": None, "palette": {"name": "app-000", "deployment": None}},
        {"findings": [], "palette": None},
    ]
    nulled = [("findings",), ("palette", "deployment")]
    assert failures(reply) == {("gitOpsApps", "nodes", 0, *path): "SOURCE_UNAVAILABLE" for path in nulled}

"""GraphiQL, in headless Chromium."""

import json

import graphql
import pytest

from tests.lab import fleet
from tests.lab.browser import GraphiQL
from tests.lab.git import GitDaemon
from tests.lab.node import ROOT, NodeProject, bundle_pages
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.lab.tracked_app import TrackedApp
from tests.queries import MAIN_QUERY
from tests.running import serving
from tests.web.examples import examples

pytestmark = pytest.mark.slow

EXAMPLES = examples()


def operation(text):
    (definition,) = graphql.parse(text).definitions
    return definition


@pytest.fixture(scope="module", autouse=True)
def bundle():
    bundle_pages()


def test_the_first_example_selects_of_each_app_what_the_main_query_does():
    def nodes(text):
        (apps,) = operation(text).selection_set.selections
        return graphql.print_ast(apps.selection_set.selections[-1])

    assert nodes(EXAMPLES[0]) == nodes(MAIN_QUERY)


@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: operation(text).name.value)
def test_each_example_finds_something_in_the_demo(demo, text):
    if operation(text).operation is graphql.OperationType.SUBSCRIPTION:
        with demo.subscribe(text) as subscription:
            assert subscription.snapshot()
        return
    reply = demo.reply(text)
    assert reply.keys() == {"data"}  # no errors and no warnings
    assert all(value.get("nodes", value) if isinstance(value, dict) else value for value in reply["data"].values())


def test_the_incident_example_tells_what_broke_the_demo_and_who_changed_it(demo):
    (app,) = demo.data((ROOT / "web/graphiql/examples/2-incident.graphql").read_text())["nodes"]
    changes = app["lastDeploy"]["changes"]
    assert [commit["author"] for commit in changes["commits"]] == ["Shop Team <shop-team@example.test>"]
    assert {"path": "resources.limits.memory", "before": "512Mi", "after": "256Mi"} in changes["values"]
    assert any("OOMKilled" in resource["message"] for resource in app["live"]["resources"] if resource["kind"] == "Pod")


def test_the_deploys_example_credits_each_deploy_to_its_own_commits_and_not_to_the_head_of_the_branch(demo):
    deploys = demo.data((ROOT / "web/graphiql/examples/4-deploys.graphql").read_text())["nodes"]
    (cache,) = (deploy for deploy in deploys if deploy["app"]["name"] == "edge-cache")
    assert [commit["message"] for commit in cache["changes"]["commits"]] == [
        "Release the edge cache 7.6.1",
        "Give the edge cache more memory",
    ]


def test_the_drift_example_asks_for_every_kind_of_finding(demo):
    kinds = demo.data('{ __type(name: "GitOpsFindingKind") { enumValues { name } } }')["enumValues"]
    words = (ROOT / "web/graphiql/examples/5-drift.graphql").read_text().split()
    assert {word for word in words if word.isupper()} - {"CD"} == {kind["name"] for kind in kinds}


def test_the_page_may_load_nothing_from_elsewhere_and_carries_its_licences(demo):
    page = demo.http.get("/graphql", headers={"Accept": "text/html"})
    assert "default-src 'self';" in page.headers["Content-Security-Policy"]
    assert "Accept" in page.headers["Vary"].replace(",", " ").split()
    notices = demo.http.get("/graphql/assets/LICENSES.txt").text
    assert all(f"\n{name} " in notices for name in ("graphiql", "monaco-editor", "react", "graphql-ws"))


@pytest.mark.parametrize("path", ["gone.js", "", "..%2Fgraphiql.py", "%00"])
def test_what_is_not_an_asset_is_not_found(demo, path):
    assert demo.http.get(f"/graphql/assets/{path}").status_code == 404


def test_it_works_behind_a_path_prefix_and_asks_for_nothing_outside_it(browser, demo, tmp_path):
    with NodeProject(tmp_path, "tests/node") as node:
        base = node.serve("proxy", "prefix-proxy.js", demo.url, "/tools/gitops") + "/tools/gitops"
        with GraphiQL(browser, f"{base}/graphql") as ide:
            assert ide.tabs() == [operation(example).name.value for example in EXAMPLES]
            assert ide.page.get_by_label("Bearer token").count() == 0
            assert ide.page.get_by_role("link", name="Board").evaluate("link => link.href") == f"{base}/board/"
            ide.run()
            assert ide.reply() == demo.reply(EXAMPLES[0])

            ide.open_tab("Live")
            ide.run()
            assert ide.reply("SNAPSHOT_END")["data"]["gitOpsAppChanged"]["app"] is None

            ide.open_tab("Unwell")
            ide.write("{ noSuchField }")
            ide.page.locator(".squiggly-error").wait_for()  # the work of a worker that has the schema
            assert any(url.endswith("graphql.worker.js") for url in ide.urls)
            assert any(url.startswith("ws:") for url in ide.urls)
            assert ide.addresses_outside(base) == []
            assert ide.faults == []


def test_it_runs_the_main_query_and_hears_of_a_change_by_argo_cd(browser, live_fleet, argocd, git_daemon):
    with (
        TrackedApp(argocd, git_daemon, "heard-by-graphiql") as app,
        serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as gateway,
        GraphiQL(browser, gateway.url) as ide,
    ):
        ide.write(MAIN_QUERY)
        ide.run()
        reply = ide.reply()
        assert reply == gateway.reply(MAIN_QUERY)
        assert "errors" not in reply
        deployed = {node["name"]: node["appliedRevision"] for node in reply["data"]["gitOpsApps"]["nodes"]}
        assert deployed == dict.fromkeys(("org-00-svc-00000", "org-00-svc-00003"), live_fleet.commits[-1])

        ide.write(app.subscription)
        ide.run()
        ide.reply("SNAPSHOT_END")
        commit = app.push()
        assert ide.reply(commit) == {"data": {"gitOpsAppChanged": {"type": "MODIFIED", "app": {"revision": commit}}}}


def test_a_pasted_token_serves_http_and_websocket_and_is_kept_nowhere(browser, tmp_path):
    policy = fleet.argocd_settings()[2] | {"data": {"policy.csv": "g, readers, role:readonly"}}
    app = fleet.application(fleet.Member(1, "org-00", "web"), "https://git.example.test/web.git", ["0" * 40], "")
    (tmp_path / "fleet.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [policy, app]}))
    counting = "{ gitOpsApps { totalCount } }"
    with (
        Issuer() as issuer,
        serving(files=[str(tmp_path)], oidc_issuer=issuer.url, oidc_audience=["gateway"]) as gateway,
        GraphiQL(browser, gateway.url) as ide,
    ):
        pasted, typed = issuer.token("reader", groups=["readers"]), issuer.token("stranger")
        ide.open_tab("Live")
        ide.run()
        ide.reply("The subscription has ended: Authorization: a bearer token is required")

        with ide.page.expect_response(lambda reply: reply.ok and "__schema" in (reply.request.post_data or "")):
            ide.page.get_by_label("Bearer token").fill(f" Bearer {pasted} ")
        ide.run()
        ide.reply("SNAPSHOT_END")

        ide.open_tab("Unwell")
        ide.write(counting)
        ide.run()
        assert ide.reply("totalCount")["data"] == {"gitOpsApps": {"totalCount": 1}}

        ide.write(json.dumps({"Authorization": f"Bearer {typed}"}), "headers")
        ide.write(counting.replace("totalCount", "strangers: totalCount"))
        ide.run()
        assert ide.reply("strangers")["data"] == {"gitOpsApps": {"strangers": 0}}

        def stored():
            return ide.page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}, document.cookie])")

        wait_for("the history and the tab to be saved", lambda: stored().count("strangers") >= 3)
        traces = " ".join([stored(), ide.page.url, *ide.urls])
        assert pasted not in traces
        assert typed not in traces

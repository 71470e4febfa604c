import json
from datetime import UTC, datetime, timedelta

import graphql
import pytest

from gateway.demo import write_demo
from gateway.errors import StartupError
from tests.manual.pages import EXAMPLES
from tests.queries import MAIN_QUERY
from tests.running import serving

REQUIRED_ARGUMENTS = {"origin": '(path: "replicas")', "contains": f'(commit: "{"0" * 40}")'}
# Two apps have no live state, and no commit is in the repositories of all. Each has tests of its own on the demo.
NOT_FOR_EVERY_APP = ("live", "commitState")


@pytest.fixture(scope="module")
def client():
    with serving(demo=True, max_selections=2_000) as client:
        yield client


def every_field(type, within=()):
    """A selection of all that `type` reaches. A type met again inside itself is only named."""
    type = graphql.get_named_type(type)
    if graphql.is_leaf_type(type):
        return ""
    if type.name in within or (len(within) > 2 and "id" in type.fields and type.name != "PaletteApp"):
        return "{ __typename }"
    selections = (
        name + (REQUIRED_ARGUMENTS.get(name, "") if field.args else "") + every_field(field.type, (*within, type.name))
        for name, field in type.fields.items()
        if name not in ("edges", "lastGoodDeploy", *NOT_FOR_EVERY_APP)
    )
    return f"{{ {' '.join(selections)} }}"


def test_every_field_answers_without_an_error_and_no_credential_shows(client):
    schema = graphql.build_client_schema(client.reply(graphql.get_introspection_query())["data"])
    replies = {
        root: client.data(f"{{ {root} {every_field(schema.query_type.fields[root].type)} }}")
        for root in ("gitOpsApps", "cdApps", "gitOpsDeploys", "gitOpsAppSets", "paletteApps", "gitOpsPlanes")
    }
    apps = replies["gitOpsApps"]["nodes"]
    assert len(apps) == 38
    assert {finding["kind"] for app in apps for finding in app["findings"]} == set(
        schema.type_map["GitOpsFindingKind"].values
    )
    assert {match["rule"] for app in apps for match in app["paletteMatches"]} == {"ANNOTATION", "MANAGED", "NAME"}
    assert all(app["cd"]["message"] for app in apps if app["health"] not in ("Healthy", None))
    assert all(app["appSetValues"]["complete"] for app in apps if app["appSet"] and app["name"] != "dns-cache-prod-eu")
    text = json.dumps(replies)
    assert '"password": "***"' in text
    assert "not-a-real-password" not in text


def test_each_last_good_deploy_is_good(client):
    """It is asked for apart, since with all its fields the query above would be over the limit of selections."""
    apps = client.data("{ gitOpsApps { nodes { name lastGoodDeploy { deployId outcome } } } }")["nodes"]
    found = {app["name"]: app["lastGoodDeploy"] for app in apps if app["lastGoodDeploy"]}
    assert {deploy["outcome"] for deploy in found.values()} == {"GOOD"}
    assert found["shop-checkout"]["deployId"] == 0


def test_a_packaged_chart_has_complete_values_and_shows_its_bump(client):
    selection = "helmValues { complete } history { valueChanges { path before after } }"
    app = client.data(f'{{ gitOpsApp(name: "message-queue") {{ {selection} }} }}')
    assert app["helmValues"]["complete"]
    assert [tuple(change.values()) for change in app["history"][0]["valueChanges"]] == [
        ("image.tag", "4.0.2", "4.1.0"),
        ("maxMessageBytes", 16_777_216, 4_194_304),
    ]


def test_every_chart_is_read_so_a_search_by_value_has_no_app_in_doubt(client):
    query = '{ gitOpsApps(where: {value: {path: "retentionDays", equals: 30}}) { nodes { name charts { name } } } }'
    assert client.data(query)["nodes"] == [{"name": "dashboards", "charts": [{"name": "dashboards"}]}]


def test_only_the_intended_apps_have_findings(client):
    apps = client.data("{ gitOpsApps { nodes { name findings { kind } } } }")["nodes"]
    assert {app["name"]: [finding["kind"] for finding in app["findings"]] for app in apps if app["findings"]} == {
        "accounts-login": ["PALETTE_DRIFT"],
        "dns-cache-prod-eu": ["UNDECLARED", "STUCK_DELETING"],
        "edge-proxy-prod-eu": ["OUT_OF_SYNC"],
        "edge-proxy-prod-us": ["OUT_OF_SYNC"],
        "log-shipper-prod-us": ["NAMESPACE_MISMATCH"],
        "logistics-tracking": ["BEHIND_TARGET"],
        "logistics-warehouse": ["CANNOT_COMPARE"],
        "payments-api": ["OUT_OF_SYNC", "AUTOMATION_MISMATCH"],
        "payments-ledger": ["STUCK", "PARTLY_APPLIED"],
        "payments-payouts": ["OUT_OF_SYNC"],
        "shop-checkout": ["PALETTE_DRIFT"],
    }


def test_the_manuals_query_shows_blockers_and_links(client):
    query = EXAMPLES["Blockers"]
    apps = {app["name"]: app for app in client.data(query)["nodes"]}
    assert {name: [blocker["kind"] for blocker in app["blockers"]] for name, app in apps.items()} == {
        "edge-proxy-prod-eu": ["OPERATION_RUNNING"],
        "edge-proxy-prod-us": ["ROLLOUT_STEP"],
        "payments-api": ["AUTOMATION_OFF", "SYNC_WINDOW"],
        "payments-payouts": ["AUTOMATION_OFF", "SYNC_WINDOW"],
    }
    assert datetime.fromisoformat(apps["payments-api"]["blockers"][1]["until"]) > datetime.now(UTC)
    assert apps["payments-api"]["url"] == "https://argocd.example.test/applications/argocd/payments-api"
    assert [link["title"] for link in apps["edge-proxy-prod-us"]["links"]] == ["Runbook", "Dashboard"]


def test_ninety_days_are_covered_and_have_incidents(client):
    query = EXAMPLES["Delivery"]
    report = client.data(query, since=(datetime.now(UTC) - timedelta(days=90)).isoformat())
    assert report["coverage"]["complete"]
    teams = [row for row in report["rows"] if row["group"].startswith("org-")]
    assert len(teams) == 5
    for row in teams:
        assert (row["unjudged"], row["deploys"] > 20) == (0, True)
        assert all((row["changeFailRate"], row["reworkRate"], row["recoveryTime"]["medianSeconds"]))


def test_the_ledger_and_todays_apps_agree_and_only_the_ledger_has_the_deleted_app(client):
    apps = client.data("{ gitOpsApps { nodes { name health sync history { revision } } } }")["nodes"]
    at = "query($time: DateTime!) { gitOpsAppsAt(time: $time) { nodes { name health sync deploy { revision } } } }"
    now = datetime.now(UTC)
    assert max(len(app["history"]) for app in apps) == 10
    assert client.data(at, time=now.isoformat())["nodes"] == [
        {"deploy": next(iter(app.pop("history")), None)} | app for app in apps
    ]
    assert "shop-wishlist" in [app["name"] for app in client.data(at, time=(now - timedelta(30)).isoformat())["nodes"]]


def test_each_deploy_is_fully_known_and_its_images_agree_with_its_values(rendering_demo):
    changes = "changes { reason values { path before after } images { before after } }"
    apps = rendering_demo.data(f"{{ gitOpsApps {{ nodes {{ history {{ {changes} }} }} }} }}")["nodes"]
    known = [deploy["changes"] for app in apps for deploy in app["history"] if deploy["changes"]]
    of_helm = [each for each in known if each["values"] is not None]
    assert len(of_helm) > 50
    for each in of_helm:
        assert each["reason"] is None
        tags = [(value["before"], value["after"]) for value in each["values"] if value["path"] == "image.tag"]
        assert [(image["before"].split(":")[1], image["after"].split(":")[1]) for image in each["images"]] == tags


def test_an_app_of_apps(client):
    app = client.data('{ gitOpsApp(name: "certificates") { parent { name children { name } } } }')
    assert app["parent"] == {"name": "platform-root", "children": [{"name": "certificates"}, {"name": "status-page"}]}


def test_the_main_query_has_a_short_and_recent_answer(client):
    checkout, storefront = client.data(MAIN_QUERY)["nodes"]
    assert (checkout["name"], checkout["health"], storefront["health"]) == ("shop-checkout", "Degraded", "Healthy")
    assert checkout["appSetValues"] == {"values": "2.4.0"}
    assert checkout["declaration"] == {"path": "teams/shop/checkout.yaml", "automated": True}
    assert checkout["palette"] == {
        "name": "checkout",
        "ready": False,
        "profile": {"name": "checkout", "version": "2.0.1"},
    }
    assert checkout["revision"] != checkout["appliedRevision"] == checkout["history"][0]["revision"]
    age = datetime.now(UTC) - datetime.fromisoformat(checkout["history"][0]["deployedAt"])
    assert timedelta(0) < age < timedelta(hours=1)


def test_the_users_git_settings_do_not_reach_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "theirs"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    (manifests,), mirrors, *_ = write_demo(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted([manifests, *mirrors.values()])
    revisions = {
        item.get("status", {}).get("sync", {}).get("revision") for item in json.loads(manifests.read_text())["items"]
    }
    assert max(len(revision or "") for revision in revisions) == 40


def test_without_git_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StartupError, match="Install git"):
        write_demo(tmp_path)

"""The demo's `live`, and its examples in the manual."""

import pytest

from tests.manual.pages import EXAMPLES
from tests.running import serving


@pytest.fixture(scope="module")
def client():
    with serving(demo=True) as client:
        yield client


def test_the_manuals_examples_show_a_failing_pod_and_a_drifted_field(client):
    why, drift = EXAMPLES["FailingPods"], EXAMPLES["Drift"]
    rendered = '{ gitOpsApp(name: "platform-root") { manifests { renderedBy images complete reason } } }'
    assert client.data(rendered)["manifests"]["renderedBy"] == "GATEWAY"
    (pod,) = (each for each in client.data(why)["live"]["resources"] if each["kind"] == "Pod")
    assert pod["message"].startswith("OOMKilled: back-off")
    assert [(event["reason"], event["count"]) for event in pod["events"]] == [("BackOff", 131), ("Started", 9)]
    (deployment,) = client.data(drift)["live"]["drift"]
    image = "registry.example.test/payments/payouts"
    assert deployment["fields"] == [
        {"path": "spec.template.spec.containers[0].image", "before": f"{image}:2.0.3", "after": f"{image}:2.1.0"}
    ]


def test_it_agrees_with_each_apps_status_and_is_unknown_where_argo_cd_would_not_know(client):
    live = "resources(unhealthy: true) { name events { at } } drift { fields { path } }"
    reply = client.reply(f"{{ gitOpsApps {{ nodes {{ name health sync live {{ {live} }} }} }} }}")
    apps = reply["data"]["gitOpsApps"]["nodes"]
    unknown = {apps[error["path"][2]]["name"]: error["path"][-1] for error in reply["errors"]}
    assert unknown == {"status-page": "live", "logistics-warehouse": "drift"}
    for app in (app for app in apps if app["name"] not in unknown):
        assert bool(app["live"]["resources"]) == (app["health"] != "Healthy"), app
        assert any(change["fields"] for change in app["live"]["drift"]) == (app["sync"] == "OutOfSync"), app

"""`live` against a scripted argocd-server: tokens, the cache, limits and faults."""

import json
import math
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.lab.argocd_api import ScriptedArgoCd, compared
from tests.lab.fleet import resource
from tests.lab.oidc import Issuer
from tests.lab.processes import LOOPBACK, free_port
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged, subscription

pytestmark = pytest.mark.slow

TREES = "{ gitOpsApps { nodes { name live { resources { name } } } } }"
TREE = '{ gitOpsApp(name: "web") { name live { resources { name } } } }'
EVENTS = "{ gitOpsApps { nodes { live { resources(unhealthy: true) { name events { message } } } } } }"
POLICY = policy("p, ann, applications, get, */*, allow", "p, bob, applications, get, */*, allow")


@pytest.fixture
def server():
    with ScriptedArgoCd() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as running:
        yield running


@pytest.fixture
def gateway(tmp_path, server):
    @contextmanager
    def start(*objects, issuer=None, **settings):
        if issuer:
            settings |= {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        usual = {"argocd_url": [server.url], "argocd_cache_seconds": 600}
        with staged(tmp_path, [POLICY, *(objects or [app("web")])], **usual | settings) as stage:
            yield stage

    return start


def errors(reply):
    return [(error["extensions"]["code"], error["path"][-1]) for error in reply.get("errors", ())]


def test_only_what_is_selected_is_fetched_and_each_call_once(gateway, server):
    with gateway(argocd_cache_seconds=0) as stage:
        stage.client.data("{ gitOpsApps { nodes { name managedResources { name } live { __typename } } } }")
        assert server.seen == []
        both = "all: resources { name } bad: resources(unhealthy: true) { name parent images }"
        (node,) = stage.client.data(f"{{ gitOpsApps {{ nodes {{ live {{ {both} }} }} }} }}")["nodes"]
        assert node["live"]["all"] == [{"name": "web"}, {"name": "web-pod"}]
        assert node["live"]["bad"] == [{"name": "web-pod", "parent": "Deployment/web", "images": ["web-image"]}]
        assert [seen.endpoint for seen in server.seen] == ["resource-tree"]
        stage.client.data(EVENTS)
        assert [seen.endpoint for seen in server.seen[1:]] == ["resource-tree", "events"]
        assert server.seen[-1].query == {
            "appNamespace": "argocd",
            "project": "default",
            "resourceNamespace": "web",
            "resourceName": "web-pod",
            "resourceUID": "web-pod-uid",
        }
        metrics = stage.client.http.get("/metrics").text
        assert 'gateway_upstream_calls_total{outcome="ok",system="argocd"}' in metrics
        assert 'gateway_argocd_api_seconds_count{endpoint="events",plane="files"}' in metrics


def test_a_plane_without_a_url_has_no_live_state_and_sends_no_token(gateway, server, issuer):
    with gateway(issuer=issuer) as stage:
        stage.add_plane("other", [POLICY, app("away")])
        nodes = stage.client.data(TREES, issuer.token("ann"))["nodes"]
    assert {node["name"]: bool(node["live"]) for node in nodes} == {"web": True, "away": False}
    assert [seen.app for seen in server.seen] == ["web"]


def test_a_forwarded_token_has_a_cache_of_its_own(gateway, server, issuer):
    ann, bob = issuer.token("ann"), issuer.token("bob")
    with gateway(issuer=issuer) as stage:
        stage.client.data(TREE, ann)
        server.replies["web", "resource-tree"] = (403, {}, {})
        assert errors(stage.client.reply(TREE, bob)) == [("FORBIDDEN", "resources")]
        assert stage.client.data(TREE, ann)["live"]["resources"]
    assert [seen.authorization for seen in server.seen] == [f"Bearer {ann}", f"Bearer {bob}"]


def test_a_service_accounts_token_that_came_by_oidc_is_not_forwarded(gateway, server, issuer):
    with gateway(issuer=issuer) as stage:
        token = issuer.token("ann", **{"kubernetes.io": {"namespace": "ci"}})
        assert errors(stage.client.reply(TREE, token)) == [("FORBIDDEN", "live")]
    assert server.seen == []


def test_the_token_file_is_used_after_the_policy_and_read_again(gateway, server, issuer, tmp_path):
    file = tmp_path / "token"
    file.write_bytes("\ufefffirst\r\n".encode())
    with gateway(issuer=issuer, argocd_token_file=[str(file)], argocd_cache_seconds=0) as stage:
        assert stage.client.data(TREE, issuer.token("stranger")) is None
        stage.client.data(TREE, issuer.token("ann"))
        file.write_text("second")
        stage.client.data(TREE, issuer.token("ann"))
        file.unlink()
        assert errors(stage.client.reply(TREE, issuer.token("ann"))) == [("SOURCE_UNAVAILABLE", "resources")]
    assert [seen.authorization for seen in server.seen] == ["Bearer first", "Bearer second"]


def test_a_recreated_or_changed_app_is_read_again(gateway, server):
    def web(uid, **status):
        item = app("web", **status)
        item["metadata"]["uid"] = uid
        return item

    with gateway(web("old")) as stage:
        stage.client.data(TREE)
        stage.client.data(TREE)
        assert len(server.seen) == 1
        stage.put(web("new") | {"status": {}})
        assert "not reconciled" in stage.client.error(TREE)[1]
        for calls, item in enumerate((web("new"), web("new", health="Degraded")), 2):
            stage.put(item)
            stage.client.data(TREE)
            assert len(server.seen) == calls


def test_an_unmanaged_app_and_a_name_that_is_a_path_make_no_call(gateway, server):
    parameters = resource("v1", "ConfigMap", "argocd-cmd-params-cm", "argocd")
    with gateway(parameters, app("web", "elsewhere"), app("..")) as stage:
        assert sorted(errors(stage.client.reply(TREES))) == [
            ("FORBIDDEN", "live"),
            ("INVALID_SOURCE_DATA", "resources"),
        ]
    assert server.seen == []


def test_an_empty_tree_is_unknown_if_argo_cd_cannot_compare(gateway, server):
    server.replies["web", "resource-tree"] = (200, {}, {})
    with gateway() as stage:
        assert stage.client.data(TREE)["live"] == {"resources": []}
        stage.put(app("web", sync="Unknown", conditions=[{"type": "InvalidSpecError", "message": "no cluster"}]))
        assert "InvalidSpecError" in stage.client.error(TREE)[1]


def test_a_fault_costs_only_that_apps_field_and_quotes_nothing(gateway, server, issuer):
    token = issuer.token("ann")
    echo = {"message": f"echo {token}"}
    with ScriptedArgoCd() as elsewhere:
        faults = {
            "failing": ((500, {}, echo), "SOURCE_UNAVAILABLE", "HTTP 500"),
            "refusing": ((401, {}, echo), "FORBIDDEN", "allowedAudiences"),
            "moved": ((302, {"Location": f"{elsewhere.url}/a/version"}, echo), "SOURCE_UNAVAILABLE", "not followed"),
            "page": ((200, {}, f"<html>echo {token}".encode()), "INVALID_SOURCE_DATA", "expected JSON"),
            "misshapen": ((200, {}, {"nodes": [f"echo {token}"]}), "INVALID_SOURCE_DATA", "expected JSON"),
            "huge": ((200, {}, {"echo": "x" * 5_000}), "LIMIT_EXCEEDED", "max-live-reply-bytes of 4,000"),
            "rude": (None, "SOURCE_UNAVAILABLE", "broke off"),
            "slow": (server.hang, "SOURCE_UNAVAILABLE", "no answer in 3 s"),
        }
        server.replies |= {(name, "resource-tree"): reply for name, (reply, _, _) in faults.items()}
        settings = {"max_live_reply_bytes": 4_000, "max_operation_seconds": 9}
        with gateway(app("web"), *map(app, faults), issuer=issuer, **settings) as stage:
            reply = stage.client.reply(TREES, token)
        assert elsewhere.seen == []
    nodes = reply["data"]["gitOpsApps"]["nodes"]
    assert [node["name"] for node in nodes if node["live"]["resources"]] == ["web"]
    by_app = {nodes[error["path"][2]]["name"]: error for error in reply["errors"]}
    for name, (_, code, cause) in faults.items():
        assert (by_app[name]["extensions"]["code"], cause in by_app[name]["message"]) == (code, True), by_app[name]
    assert "echo" not in json.dumps(reply)
    assert token not in json.dumps(reply)


def test_an_absent_server_costs_only_live(gateway):
    with gateway(argocd_url=[f"http://{LOOPBACK}:{free_port()}"]) as stage:
        reply = stage.client.reply(TREE)
    assert reply["data"] == {"gitOpsApp": {"name": "web", "live": {"resources": None}}}
    assert "Connection refused" in reply["errors"][0]["message"]


def test_apps_calls_and_concurrency_are_bounded(gateway, server):
    apps = [app(f"app-{number}") for number in range(8)]
    pairs = threading.Barrier(2, timeout=30)

    def in_pairs():
        pairs.wait()
        time.sleep(0.05)
        return 200, {}, {"nodes": [{"kind": "Pod", "name": "a", "uid": "a", "health": {"status": "Degraded"}}]}

    server.replies |= {(item["metadata"]["name"], "resource-tree"): in_pairs for item in apps}
    with gateway(*apps, max_live_apps=6, max_live_calls=9, argocd_concurrency=2) as stage:
        found = errors(stage.client.reply(EVENTS))
    assert sorted(found) == [("LIMIT_EXCEEDED", "events")] * 3 + [("LIMIT_EXCEEDED", "live")] * 2
    assert (len(server.seen), server.most_at_once) == (9, 2)


def test_events_that_hang_leave_turns_for_trees(gateway, server):
    apps = [app(f"app-{number}") for number in range(4)]
    release = threading.Event()
    asked = threading.Event()

    def hang():
        asked.set()
        release.wait(60)
        return 200, {}, {}

    server.replies |= {(item["metadata"]["name"], "events"): hang for item in apps}
    with gateway(*apps, argocd_concurrency=2, argocd_cache_seconds=0) as stage:
        waiting = threading.Thread(target=stage.client.reply, args=(EVENTS,))
        waiting.start()
        assert asked.wait(30)
        stage.client.data(TREES)
        assert waiting.is_alive()
        release.set()
        waiting.join()


def test_messages_are_masked(gateway, server):
    message = "cannot reach postgres://shop:hunter2hunter2@db/shop"
    node = {"kind": "Pod", "name": "a", "uid": "a", "health": {"status": "Degraded", "message": message}}
    server.replies["web", "resource-tree"] = (200, {}, {"nodes": [node]})
    server.replies["web", "events"] = (200, {}, {"items": [{"message": message}]})
    with gateway() as stage:
        text = json.dumps(stage.client.data(EVENTS.replace("name", "message")))
    assert (text.count("cannot reach"), "hunter2" in text) == (2, False)


def test_drift_is_masked_and_read_once_for_all_aliases(gateway, server):
    def settings(password, mode):
        return {"data": {"app.yaml": f"mode: {mode}\npassword: {password}\n"}}

    items = [compared("a", settings("hunter2-live", "debug"), settings("hunter2-git", "normal"))]
    server.replies["web", "managed-resources"] = (200, {}, {"items": items})
    selection = "drift { fields { path before after } }"
    with gateway(argocd_cache_seconds=0) as stage:
        live = stage.client.data(f'{{ gitOpsApp(name: "web") {{ live {{ {selection} again: {selection} }} }} }}')[
            "live"
        ]
    sides = {"before": "mode: debug\npassword: ***\n", "after": "mode: normal\npassword: ***\n"}
    assert live["drift"] == live["again"] == [{"fields": [{"path": "data.app\\.yaml", **sides}]}]
    assert len(server.seen) == 1


def test_drift_masks_a_copy_of_a_credential_in_the_apps_values(gateway, server):
    web = app("web")
    source = web["spec"]["source"] | {"helm": {"valuesObject": {"db": {"password": "correcthorse"}}}}
    web["spec"]["source"] = source
    item = compared("start", {"data": {"run": "old -pcorrecthorse"}}, {"data": {"run": "new -pcorrecthorse"}})
    server.replies["web", "managed-resources"] = (200, {}, {"items": [item]})
    with gateway(web) as stage:
        found = stage.client.data(TREE.replace("resources { name }", "drift { diff fields { before after } }"))
    assert found["live"]["drift"][0]["fields"] == [{"before": "old ***", "after": "new ***"}]
    assert "horse" not in str(found)


def test_the_drift_of_an_app_that_argo_cd_leaves_alone_is_unknown(gateway):
    web = app("web")
    web["metadata"]["annotations"] = {"argocd.argoproj.io/skip-reconcile": "true"}
    with gateway(web) as stage:
        assert "skip-reconcile" in stage.client.error(TREE.replace("resources", "drift"))[1]


def test_large_drift_is_compared_and_masked_too(gateway, server):
    filler = {f"key-{number}": "x" * 100 for number in range(1_000)}
    live, desired = ({"data": filler | {"password": word}} for word in ("hunter2-live", "hunter2-git"))
    server.replies["web", "managed-resources"] = (200, {}, {"items": [compared("a", live, desired)]})
    with gateway() as stage:
        found = stage.client.data(TREE.replace("resources { name }", "drift { fields { path before after } }"))
    assert found["live"]["drift"] == [{"fields": [{"path": "data.password", "before": "***", "after": "***"}]}]


def test_masking_drift_stops_between_objects_once_its_time_is_up(gateway, server, monkeypatch):
    def outlasting_the_limit(*sides):
        time_module.thread_time = lambda: math.inf
        return []

    time_module = SimpleNamespace(thread_time=lambda: 0)
    monkeypatch.setattr("gateway.runtime.budget.time", time_module)
    monkeypatch.setattr("gateway.compare.drift.changed_leaves", outlasting_the_limit)
    items = [compared(name, {"data": {"mode": "a"}}, {"data": {"mode": "b"}}) for name in "ab"]
    server.replies["web", "managed-resources"] = (200, {}, {"items": items})
    with gateway() as stage:
        assert "took over 20 s" in stage.client.error(TREE.replace("resources", "drift"))[1]


def test_with_strict_values_drift_needs_the_repository_and_the_tree_does_not(gateway, server, issuer):
    with gateway(issuer=issuer, strict_values=True) as stage:
        reply = stage.client.reply(TREE.replace("resources", "drift { name } resources"), issuer.token("ann"))
    assert errors(reply) == [("FORBIDDEN", "drift")]
    assert [seen.endpoint for seen in server.seen] == ["resource-tree"]


def test_drift_fails_app_by_app(gateway, server):
    server.replies["failing", "managed-resources"] = (500, {}, {})
    with gateway(app("failing"), app("uncompared", sync="Unknown"), app("web"), app("z"), max_live_calls=2) as stage:
        reply = stage.client.reply(TREES.replace("resources", "drift"))
    assert [node["live"]["drift"] for node in reply["data"]["gitOpsApps"]["nodes"]] == [
        None,
        None,
        [{"name": "web"}],
        None,
    ]
    assert sorted(code for code, _ in errors(reply)) == ["LIMIT_EXCEEDED", "SOURCE_UNAVAILABLE", "SOURCE_UNAVAILABLE"]


def test_a_subscription_gets_its_events_with_an_error_for_live(gateway, server):
    with gateway() as stage, stage.client.subscribe(subscription("name live { resources { name } }")) as stream:
        payload = stream.message()["payload"]
    assert payload["data"]["gitOpsAppChanged"]["app"] == {"name": "web", "live": None}
    assert (errors(payload), server.seen) == ([("BAD_USER_INPUT", "live")], [])


def test_a_refusal_is_cached_until_the_token_is_replaced(gateway, server, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.runtime.ttl_cache.FAILURE_SECONDS", 600)
    file = tmp_path / "token"
    file.write_text("expired")
    server.replies["web", "resource-tree"] = (401, {}, {})
    with gateway(argocd_token_file=[str(file)]) as stage:
        for _ in range(2):
            assert errors(stage.client.reply(TREE)) == [("SOURCE_UNAVAILABLE", "resources")]
        server.replies.clear()
        file.write_text("renewed")
        assert stage.client.data(TREE)["live"]["resources"]
    assert [seen.authorization for seen in server.seen] == ["Bearer expired", "Bearer renewed"]


def test_a_reply_larger_than_the_cache_is_served_and_not_kept(gateway, server, monkeypatch):
    monkeypatch.setattr("gateway.sources.argocd_api.client.CACHE_BYTES", 2_100)
    with gateway() as stage:
        for _ in range(2):
            assert stage.client.data(TREE)["live"]["resources"]
    assert len(server.seen) == 2

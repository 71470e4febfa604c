"""When Argo CD is asked to render, with which token, and what becomes of its reply. The server is scripted."""

import json
from contextlib import contextmanager
from copy import deepcopy

import pytest

from gateway.render.helm.program import Helms
from tests.lab import tools
from tests.lab.argocd_api import ScriptedArgoCd
from tests.lab.fleet import resource
from tests.lab.git import Repository
from tests.lab.oidc import Issuer
from tests.render.helm.building import chart
from tests.render.manifests.building import config_map, deployment, kustomization
from tests.running import serving
from tests.subscriptions.objects import REPO, app, policy
from tests.subscriptions.stage import staged, subscription

pytestmark = pytest.mark.slow

MANIFESTS = "manifests { renderedBy complete reason objects }"
CHANGES = "lastDeploy { changes { objects { name difference } images { before after } reason } }"
POLICY = policy("p, ann, applications, get, */*, allow", "p, bob, applications, get, */*, allow")
PLUGIN = {"plugin": {"name": "mine"}}
FLOATING = {"name": "db", "version": "1.x", "repository": "https://charts.example.test"}
FILES = {
    "plain/a.yaml": deployment(),
    "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
    "chart/values.yaml": "password: hunter2hunter2\n",
    "chart/templates/a.yaml": config_map("version", version="{{ .Capabilities.KubeVersion.Minor }}"),
    "partial/kustomization.yaml": kustomization(resources=["a.yaml", "https://git.example.test/a.yaml"]),
    "partial/a.yaml": config_map("own"),
    "floating/Chart.yaml": chart("web", dependencies=[FLOATING])["Chart.yaml"],
}


def reply_with(*objects):
    return 200, {}, {"manifests": [json.dumps(item) for item in objects]}


def settings_map(**data):
    return resource("v1", "ConfigMap", "settings") | {"data": data}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    made = Repository(tmp_path_factory.mktemp("git") / "fleet.git", REPO)
    made.commits = [made.commit("First", FILES), made.commit("Second", {"plain/a.yaml": deployment(image="nginx:2")})]
    return made


@pytest.fixture
def server():
    with ScriptedArgoCd() as scripted:
        scripted.replies["web", "manifests"] = reply_with(settings_map(by="argo"))
        yield scripted


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as running:
        yield running


@pytest.fixture
def web(repository):
    def deployed_twice(path="plain", **settings):
        item = app("web", commit=repository.commits[-1])
        source = item["spec"]["source"]
        del source["helm"]
        source |= {"path": path} | settings
        item["status"]["history"] = [
            {"id": n, "revision": commit, "source": deepcopy(source), "deployedAt": f"2026-11-0{n + 1}T10:00:00Z"}
            for n, commit in enumerate(repository.commits)
        ]
        return item

    return deployed_twice


@pytest.fixture
def gateway(tmp_path, server, repository, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])  # for Helm and kustomize

    @contextmanager
    def start(*objects, issuer=None, **settings):
        if issuer:
            settings |= {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        usual = {"argocd_url": [server.url], "argocd_cache_seconds": 600, "git_mirror": [f"{REPO}={repository.folder}"]}
        with staged(tmp_path, [POLICY, *objects], **usual | settings) as stage:
            yield stage

    return start


def ask(stage, selection=MANIFESTS, token=None):
    (value,) = stage.client.data(f'{{ gitOpsApp(name: "web") {{ {selection} }} }}', token).values()
    return value


def asked(server):
    return [seen for seen in server.seen if seen.endpoint == "manifests"]


def cause_of(manifests):
    """Return what was added to the gateway's own answer for a plugin."""
    assert (manifests["renderedBy"], manifests["complete"], manifests["objects"]) == ("GATEWAY", False, [])
    return manifests["reason"].partition("a plugin renders it; ")[2]


def test_a_rendering_with_all_its_objects_is_kept_even_with_a_doubt(gateway, server, web):
    with gateway(web("chart")) as stage:
        manifests = ask(stage)
        ask(stage, CHANGES)
    assert (manifests["renderedBy"], len(manifests["objects"])) == ("GATEWAY", 1)
    assert "the chart reads the cluster's version" in manifests["reason"]
    assert asked(server) == []


def test_a_rendering_that_leaves_a_part_out_is_replaced(gateway, web):
    with gateway(web("partial")) as stage:
        assert ask(stage)["objects"] == [settings_map(by="argo")]


@pytest.mark.parametrize(("path", "part"), [("partial", "a.yaml, named in"), ("floating", "has a version range")])
def test_argo_cds_rendering_of_a_deploy_is_in_doubt_if_git_does_not_fix_a_part(gateway, web, path, part):
    with gateway(web(path)) as stage:
        today = ask(stage)
        deployed = ask(stage, f"lastDeploy {{ {MANIFESTS} }}")["manifests"]
    assert (today["renderedBy"], today["complete"]) == ("ARGO_CD", True)
    assert (deployed["renderedBy"], deployed["complete"]) == ("ARGO_CD", False)
    assert part in deployed["reason"]


def test_without_helm_a_copy_of_a_masked_value_stays_masked(gateway, server, web, monkeypatch):
    monkeypatch.setattr(Helms, "by_major_version", lambda _: {})
    server.replies["web", "manifests"] = reply_with(settings_map(flags="--login hunter2hunter2", token="t0ps3cret"))
    with gateway(web("chart")) as stage:
        manifests = ask(stage)
    assert (manifests["renderedBy"], manifests["objects"]) == (
        "ARGO_CD",
        [settings_map(flags="--login ***", token="***")],
    )


def test_a_credential_in_a_plugins_settings_is_masked_but_no_name_or_image(gateway, server, web):
    env = [{"name": "DB_PASSWORD", "value": "hunter2hunter2"}, {"name": "ADMIN_PASSWORD", "value": "postgres"}]
    pod = resource("v1", "Pod", "postgres") | {"spec": {"containers": [{"image": "postgres:16", "args": ["***"]}]}}
    server.replies["web", "manifests"] = reply_with(json.loads(json.dumps(pod).replace("***", "hunter2hunter2")))
    with gateway(web(plugin={"env": env})) as stage:
        assert ask(stage)["objects"] == [pod]


@pytest.mark.parametrize("token", ["x7k2m9q4", "correcthorsebatterystaple"])
def test_a_credential_that_looks_like_a_token_is_masked_in_names_and_images_too(gateway, server, web, token):
    def pod(word):
        return resource("v1", "Pod", f"web-{word}") | {"spec": {"containers": [{"image": f"shop/web:{word}"}]}}

    server.replies["web", "manifests"] = reply_with(pod(token))
    with gateway(web(plugin={"env": [{"name": "API_TOKEN", "value": token}]})) as stage:
        manifests = ask(stage, "manifests { objects images }")
    assert manifests == {"objects": [pod("***")], "images": ["shop/web:***"]}


def test_a_custom_tracking_label_is_removed_with_the_annotations(gateway, server, web):
    tracking = {"application.resourceTrackingMethod": "annotation+label", "application.instanceLabelKey": "tracked"}
    labels = {"app.kubernetes.io/instance": "web"}
    notes = {"argocd.argoproj.io/tracking-id": "web:/ConfigMap:web/a", "argocd.argoproj.io/installation-id": "one"}
    tracked = resource("v1", "ConfigMap", "a", labels=labels | {"tracked": "web"}, annotations=notes)
    server.replies["web", "manifests"] = reply_with(tracked)
    with gateway(web(**PLUGIN), resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": tracking}) as stage:
        assert ask(stage)["objects"] == [resource("v1", "ConfigMap", "a", labels=labels)]


def test_each_state_is_asked_for_once_and_only_when_selected(gateway, server, web, repository):
    with gateway(web(**PLUGIN), argocd_cache_seconds=0) as stage:
        ask(stage, "lastDeploy { changes { changed files { path } } }")
        assert asked(server) == []
        found = stage.client.data(f'{{ gitOpsApp(name: "web") {{ {MANIFESTS} {CHANGES} }} }}')
    assert sorted(seen.query["revision"] for seen in asked(server)) == sorted(repository.commits)
    assert (found["lastDeploy"]["changes"]["objects"], found["lastDeploy"]["changes"]["images"]) == ([], [])


def test_an_app_that_was_never_compared_is_rendered_at_its_head(gateway, server, web, repository):
    with gateway(web(**PLUGIN) | {"status": {}}) as stage:
        assert ask(stage)["renderedBy"] == "ARGO_CD"
    assert [seen.query["revision"] for seen in asked(server)] == repository.commits[-1:]


def test_an_edit_of_the_spec_is_not_answered_from_the_cache(gateway, server, web):
    with gateway(web(**PLUGIN)) as stage:
        ask(stage)
        server.replies["web", "manifests"] = reply_with(settings_map(by="another"))
        stage.put(web(plugin={"name": "another"}))
        assert ask(stage)["objects"] == [settings_map(by="another")]


def test_a_deploy_with_other_settings_is_not_rendered_with_todays(gateway, server, web, repository):
    item = web(**PLUGIN)
    first, second = (entry["source"] for entry in item["status"]["history"])
    first["plugin"], second["targetRevision"] = {"name": "earlier"}, "another-branch"
    with gateway(item) as stage:
        later, earlier = (each["manifests"] for each in ask(stage, f"history {{ {MANIFESTS} }}"))
    assert later["renderedBy"] == "ARGO_CD"
    assert cause_of(earlier).startswith("Argo CD is not asked to render deploy 0 of web: it renders only with today's")
    assert [seen.query["revision"] for seen in asked(server)] == repository.commits[-1:]


def test_objects_of_two_renderers_are_not_compared_but_their_images_are(gateway, server, web):
    item = web(**PLUGIN)
    del item["status"]["history"][0]["source"]["plugin"]
    pod = resource("v1", "Pod", "web") | {"spec": {"containers": [{"image": "nginx:2"}]}}
    server.replies["web", "manifests"] = reply_with(pod)
    with gateway(item) as stage:
        changes = ask(stage, CHANGES)["changes"]
    assert (changes["objects"], changes["images"]) == (None, [{"before": "nginx:1.25", "after": "nginx:2"}])
    assert "Argo CD is not asked to render deploy 0 of web" in changes["reason"]


def without_revision(item):
    del item["status"]["sync"]["revision"]
    return [item]


def hydrated(item):
    source = item["spec"].pop("source")
    item["spec"]["sourceHydrator"] = {"drySource": source, "syncSource": {"targetBranch": "main", "path": "plain"}}
    item["status"]["sourceType"] = "Plugin"
    return [item]


def on_an_old_release(item):
    return [item, resource("v1", "ConfigMap", "argocd-cm", "argocd", labels={"app.kubernetes.io/version": "v2.14.0"})]


@pytest.mark.parametrize(
    ("change", "cause"),
    [(without_revision, "no resolved revision"), (hydrated, "the dry source"), (on_an_old_release, "3.0 or later")],
)
def test_argo_cd_is_not_asked_for_what_it_would_get_wrong(gateway, server, web, change, cause):
    server.replies["api", "version"] = (503, {}, {})  # so that argocd-cm's label tells the release
    with gateway(*change(web(**PLUGIN))) as stage:
        assert cause in cause_of(ask(stage))
    assert asked(server) == []


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((403, {}, {"message": "hunter2"}), "HTTP 403: no token was sent"),
        ((200, {}, {"manifests": ["[1]"]}), "the reply is not the expected JSON"),
        (reply_with(settings_map(large="x" * 10_000)), "over the limit max-live-reply-bytes of 5,000"),
    ],
)
def test_a_failure_is_added_to_the_gateways_reason(gateway, server, web, reply, cause):
    server.replies["web", "manifests"] = reply
    with gateway(web(**PLUGIN), max_live_reply_bytes=5_000) as stage:
        assert cause in cause_of(ask(stage))
        changes = ask(stage, CHANGES)["changes"]
    assert (changes["objects"], changes["images"]) == (None, None)
    assert cause in changes["reason"] and "hunter2" not in changes["reason"]


def test_calls_count_towards_the_operations_limit(gateway, server, web):
    with gateway(web(**PLUGIN), max_live_calls=1) as stage:
        later, earlier = (each["manifests"] for each in ask(stage, f"history {{ {MANIFESTS} }}"))
    assert (later["renderedBy"], len(asked(server))) == ("ARGO_CD", 1)
    assert "max-live-calls" in cause_of(earlier)


def test_an_answer_belongs_to_the_token_that_it_was_read_with(gateway, server, web, issuer):
    ann, bob = issuer.token("ann"), issuer.token("bob")
    account = issuer.token("ann", **{"kubernetes.io": {"namespace": "web"}})
    with gateway(web(**PLUGIN), issuer=issuer) as stage:
        assert ask(stage, token=ann)["renderedBy"] == "ARGO_CD"
        server.replies["web", "manifests"] = (403, {}, {})
        assert "does not let you get this app" in cause_of(ask(stage, token=bob))
        assert "a Kubernetes token is never sent" in cause_of(ask(stage, token=account))
    assert [seen.authorization for seen in asked(server)] == [f"Bearer {ann}", f"Bearer {bob}"]


def test_a_state_that_the_gate_refuses_is_not_asked_for(gateway, server, web, issuer):
    with gateway(web(**PLUGIN), issuer=issuer, strict_values=True) as stage:
        reply = stage.client.reply(f'{{ gitOpsApp(name: "web") {{ {MANIFESTS} {CHANGES} }} }}', issuer.token("ann"))
    assert [error["extensions"]["code"] for error in reply["errors"]] == ["FORBIDDEN", "FORBIDDEN"]
    assert asked(server) == []


def test_a_subscription_does_not_ask(gateway, server, web):
    with gateway(web(**PLUGIN)) as stage, stage.client.subscribe(subscription(MANIFESTS)) as stream:
        (event,) = stream.snapshot()
    assert "ask in a query" in cause_of(event["app"]["manifests"])
    assert asked(server) == []


def test_the_demo_without_helm_says_what_is_missing(monkeypatch):
    monkeypatch.setattr(Helms, "by_major_version", lambda _: {})
    with serving(demo=True) as client:
        manifests = client.data(f'{{ gitOpsApp(name: "shop-checkout") {{ {MANIFESTS} }} }}')["manifests"]
    assert (manifests["renderedBy"], manifests["complete"]) == ("GATEWAY", False)
    assert manifests["reason"].startswith("the gateway cannot render Helm charts")
    assert manifests["reason"].endswith("HTTP 501: this server does not offer that")

"""Applications and ApplicationSets in namespaces that Argo CD does not manage. test_walk.py covers every field."""

import asyncio
import base64

import pytest

from gateway.model.kinds import FeedState, Kind
from tests.journeys.writing import REFRESH, ROLLBACK, SYNC, TERMINATE
from tests.lab.fleet import resource
from tests.lab.git import Repository
from tests.lab.processes import wait_for
from tests.running import serving
from tests.sources.git.servers import CERTIFICATE, https_host
from tests.subscriptions.objects import app, app_set, git_files, listing, namespaces, policy, project
from tests.subscriptions.stage import brief, staged, subscription

APPS = "{ gitOpsApps { stale nodes { name } } }"
SETS = "{ gitOpsAppSets { nodes { name } } }"


def parameters(apps="", app_sets="", namespace="argocd"):
    data = {"application.namespaces": apps, "applicationsetcontroller.namespaces": app_sets}
    return resource("v1", "ConfigMap", "argocd-cmd-params-cm", namespace) | {"data": data}


def admitting(name, *patterns, namespace="argocd"):
    item = project(name, namespace)
    item["spec"]["sourceNamespaces"] = list(patterns)
    return item


def secret(name, secret_type, /, namespace="argocd", **keys):
    labels = {"argocd.argoproj.io/secret-type": secret_type}
    return resource("v1", "Secret", name, namespace, labels=labels) | {"stringData": keys}


def names(page):
    return [node["name"] for node in page["nodes"]]


def set_parameters(stage, **setting):
    ((key, record),) = stage.records([parameters(**setting)]).items()
    stage.inside(lambda: parameters_feed(stage).put(key, record))


def parameters_feed(stage):
    feeds = stage.fleet.planes["files"].feeds[Kind.CONFIG_MAP]
    return next(feed for feed in feeds if feed.scope == "argocd-cmd-params-cm")


def test_lists_and_subscriptions_follow_the_setting_and_the_project(tmp_path, issuer):
    objects = [policy(), parameters(), admitting("default", "team-*"), app("home"), app("away", "team-a")]
    objects += [app_set("set", listing(), namespace="team-a")]
    token = issuer.token("admin")
    with staged(tmp_path, objects, **issuer.settings) as stage, stage.client.subscribe(subscription(), token) as stream:
        assert list(map(brief, stream.snapshot())) == ["ADDED home"]
        set_parameters(stage, apps="other, /^team-[a-z]$/")
        assert brief(stream.event()) == "ADDED away"
        assert names(stage.client.data(APPS, token)) == ["home", "away"]
        assert names(stage.client.data(SETS, token)) == []
        set_parameters(stage, apps="team-a", app_sets="team-a")
        assert names(stage.client.data(SETS, token)) == ["set"]
        stage.put(admitting("default", "team-b"))
        assert brief(stream.event()) == "REMOVED away"
        assert names(stage.client.data(APPS, token)) == ["home"]
        assert names(stage.client.data(SETS, token)) == []


def test_the_flag_adds_namespaces_but_the_project_must_still_admit_them(tmp_path, issuer):
    objects = [policy(), admitting("default", "team-a", "other")]
    objects += [app(namespace, namespace) for namespace in ("team-a", "team-b", "other")]
    with staged(tmp_path, objects, application_namespace=["team-*"], **issuer.settings) as stage:
        assert names(stage.client.data(APPS, issuer.token("admin"))) == ["team-a"]


@pytest.mark.parametrize("unreadable", ["argocd-cmd-params-cm", "the projects"])
def test_unknown_is_not_presented_as_absent(tmp_path, issuer, unreadable):
    rules = policy()
    rules["data"]["policy.default"] = "role:readonly"
    objects = [rules, parameters("team"), admitting("default", "team"), app("home"), app("away", "team")]
    token = issuer.token("someone")
    with staged(tmp_path, objects, **issuer.settings) as stage, stage.client.subscribe(subscription(), token) as stream:
        stream.snapshot()
        feed = stage.feed(Kind.PROJECT) if unreadable == "the projects" else parameters_feed(stage)
        stage.inside(lambda: (feed.report(FeedState.FORBIDDEN, "403"), feed.replace({})))
        reply = stage.client.reply(APPS, token)
        assert reply["data"]["gitOpsApps"] == {"stale": True, "nodes": [{"name": "home"}]}
        assert f"{unreadable} cannot be read: 403" in reply["errors"][0]["message"]
        assert stage.client.error('{ gitOpsApp(name: "away") { id } }', token)[0] == "SOURCE_UNAVAILABLE"
        assert stage.client.data('{ gitOpsApp(name: "home") { name } }', token) == {"name": "home"}
        event = stream.message()["payload"]
        assert brief(event["data"]["gitOpsAppChanged"]) == "REMOVED away"
        assert f"{unreadable} cannot be read: 403" in event["errors"][0]["message"]


def test_without_authentication_they_are_listed_but_get_no_cluster_secrets(tmp_path):
    objects = [
        parameters(app_sets="sets-only"),
        admitting("default", "*"),
        secret("c", "cluster", name="c", server="https://hidden.test"),
    ]
    for namespace in ("argocd", "sets-only", "team"):
        objects += [app_set("set", {"clusters": {}}, namespace=namespace), app("c", namespace, owner="set")]
    query = 'query($in: String) { gitOpsApp(name: "c", namespace: $in) { name appSetValues { values reason } } }'
    with staged(tmp_path, objects) as stage:
        home, sets_only, team = (stage.client.reply(query, **{"in": it}) for it in ("argocd", "sets-only", "team"))
    assert "hidden.test" in str(home)
    assert "hidden.test" not in str([sets_only, team])
    assert sets_only["errors"][0]["extensions"]["code"] == "FORBIDDEN"
    assert "Argo CD does not manage its namespace" in team["data"]["gitOpsApp"]["appSetValues"]["reason"]


async def test_they_get_neither_repository_credentials_nor_what_was_read_with_them(tmp_path):
    repository = Repository(tmp_path / "private.git")
    files = {"chart/Chart.yaml": "name: app\n", "chart/own.yaml": "tag: classified\n"}
    commit = repository.commit("classified", files | {"apps/web.yaml": "name: web\ntag: classified\n"})
    fields = "declaration { values } helmValues { values } appSetValues { values } history { commit { message } }"
    query = f'query($in: String) {{ gitOpsApp(name: "web", namespace: $in) {{ {fields} }} }}'

    def check(url):
        certificates = resource("v1", "ConfigMap", "argocd-tls-certs-cm", "argocd") | {
            "data": {"127.0.0.1": CERTIFICATE}
        }
        objects = [parameters("team", "team"), admitting("default", "*"), certificates]
        objects.append(secret("private", "repository", url=url, username="u", password="p"))
        for namespace in ("argocd", "team"):
            item = app("web", namespace, owner="set", repo=url, commit=commit, helm={"valueFiles": ["own.yaml"]})
            item["status"]["history"] = [{"id": 0, "revision": commit, "source": item["spec"]["source"]}]
            objects += [item, app_set("set", git_files(url), namespace=namespace)]
        with staged(tmp_path, objects, git_allow=["https://127.0.0.1:*"]) as stage:

            def reads(namespace):
                return str(stage.client.reply(query, **{"in": namespace})).count("classified")

            assert [reads("argocd"), reads("team")] == [4, 4]
            set_parameters(stage)
            assert [reads("team"), reads("argocd"), reads("team")] == [0, 4, 0]
            errors = stage.client.reply(query, **{"in": "team"})["errors"]
            assert ["withheld from this object" in error["message"] for error in errors] == [True] * 4

    async with https_host(tmp_path, f"Basic {base64.b64encode(b'u:p').decode()}") as host:
        await asyncio.to_thread(check, f"{host.url}/private.git")


def test_no_operation_is_written_to_one(kubernetes):
    home, away = "unmanaged-home", "unmanaged-away"
    item, id = app("web", away), f"GitOpsApp:lab/{away}/web"
    path = f"/apis/argoproj.io/v1alpha1/namespaces/{away}/applications/web"
    kubernetes.apply(*namespaces(home, away), admitting("default", "*", namespace=home), item)
    before = kubernetes.request("GET", path)
    with serving(
        kubeconfig=kubernetes.kubeconfig, namespace=[away], argocd_namespace=home, allow_writes=True
    ) as client:
        assert names(client.data(APPS)) == ["web"]
        for document in (SYNC, ROLLBACK, REFRESH, TERMINATE):
            code, message = client.error(document, id=id)
            assert (code, "does not manage its namespace" in message) == ("FORBIDDEN", True)
        assert kubernetes.request("GET", path) == before
        kubernetes.apply(parameters(away, namespace=home))
        wait_for("the setting", lambda: "errors" not in client.reply(REFRESH, id=id))

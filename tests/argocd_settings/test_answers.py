"""A setting is followed, or the answers that it may change are incomplete and name it."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gateway.fleet.view import FleetView
from gateway.formats.times import to_timestamp
from tests.cli.doctor import doctor
from tests.fleet.manifests import CHART, URL, app, fields_of, serving_manifests, synced
from tests.fleet.related_objects import out_of_sync, settings
from tests.lab.fleet import resource
from tests.lab.git import Repository
from tests.render.manifests.building import config_map, kustomization
from tests.subscriptions.objects import project

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 230\n"
FILES = CHART | {
    ".gitattributes": "big.* filter=lfs\n",
    "plain/a.yaml": config_map("a"),
    "patched/a.yaml": config_map("a"),
    "patched/.argocd-source.yaml": "directory: {future: true}\n",
    "overlay/kustomization.yaml": kustomization(resources=[]),
    "inflated/kustomization.yaml": kustomization(helmGlobals={"chartHome": ".."}, helmCharts=[{"name": "chart"}]),
    "large/a.yaml": config_map("a"),
    "large/big.yaml": POINTER,
    "chart/big.yaml": POINTER,
    "bundled/Chart.yaml": CHART["chart/Chart.yaml"],
    "bundled/charts/big.tgz": POINTER,
    "prod.yaml": "replicas: 2\n",
}
ANSWERS = "helmValues { complete reason } inputs { complete reason } manifests { complete reason }"
ORDINARY = {
    "url": "https://argocd.example.test",
    "dex.config": "connectors: []",
    "ui.bannercontent": "Hello",
    "accounts.ci": "apiKey",
    "resource.customizations.health.example.test_Thing": "return {}",
    "resource.exclusions": "- kinds: [Endpoints]",
    "timeout.reconciliation": "120s",
    "helm.enable": "true",
    "kustomize.path.v5.0.0": "/bin/kustomize",
    "server.somethingNew": "true",
}


def secret(kind, annotations=None, **keys):
    labels = {"argocd.argoproj.io/secret-type": kind}
    return resource("v1", "Secret", kind, "argocd", labels=labels, annotations=annotations or {}) | {"stringData": keys}


def labelled(version):
    config = settings()
    config["metadata"]["labels"] = {"app.kubernetes.io/version": version}
    return config


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("settings") / "deploy.git", URL)
    repository.git("tag", "1.0.9", repository.commit("Begin", FILES))
    repository.git("tag", "shop/1.0.7", repository.commit("Scale", {"chart/values.yaml": "replicas: 7\n"}))
    return repository


@pytest.fixture
def serve(repository, tmp_path):
    """Serves an app for each source, deployed at both commits, beside the other objects."""

    def serve(*objects, compared=True, **sources):
        commits = repository.git("rev-list", "--reverse", "main").split()
        apps = []
        for name, own in sources.items():
            source = {"repoURL": URL, "targetRevision": "main"} | own
            apps.append(app(name, synced(source, commits[-1], *commits) if compared else None, source=source))
        return serving_manifests(tmp_path, [*apps, *objects], repository)

    return serve


def naming(client, name, text):
    """The answers that name the text. Each of them must be incomplete."""
    answers = {key: each for key, each in fields_of(client, name, ANSWERS).items() if each}
    named = {key for key, each in answers.items() if text in (each["reason"] or "")}
    assert not any(answers[key]["complete"] for key in named)
    return named


ALL, OF_FILES = {"helmValues", "inputs", "manifests"}, {"inputs", "manifests"}


def test_an_ordinary_installation_stays_complete(serve):
    credentials = secret("repository", url=URL, enableLfs="true", proxy="http://p", depth="1", sshPublicKey="ssh-rsa")
    helm = {"version": "v3", "future": False, "valuesObject": {"any": {"key": 1}}}
    with serve(settings(**ORDINARY), credentials, plain={"path": "plain"}, chart={"path": "chart", "helm": helm}) as c:
        plain, chart = (fields_of(c, name, ANSWERS) for name in ("plain", "chart"))
    assert plain["inputs"] == plain["manifests"] == {"complete": True, "reason": None}
    assert chart["inputs"] == chart["helmValues"] == {"complete": True, "reason": None}


def test_an_unknown_field_of_a_source_names_itself_and_not_its_value(serve):
    sources = {
        "top": {"path": "chart", "future": "hunter2"},
        "nested": {"path": "chart", "helm": {"parameters": [{"name": "a", "value": "b", "future": "hunter2"}]}},
        "old": {"path": "chart", "helm": {"version": "v2"}},
        "patched": {"path": "patched"},
    }
    with serve(**sources) as client:
        assert naming(client, "top", "field future is not known") == ALL
        assert naming(client, "nested", "helm.parameters.future") == ALL
        assert naming(client, "old", "helm.version is not supported") == ALL
        assert naming(client, "patched", "directory.future") == OF_FILES
        assert not naming(client, "top", "hunter2") | naming(client, "nested", "hunter2")


def test_changes_and_searches_share_the_doubt(serve):
    with serve(known={"path": "plain"}, odd={"path": "plain", "future": 1}, helm={"path": "chart", "future": 1}) as c:
        known, odd = (fields_of(c, n, "lastDeploy { changes { changed reason } }") for n in ("known", "odd"))
        reply = c.reply('{ gitOpsApps(where: {value: {path: "replicas", equals: 7}}) { nodes { name } } }')
    assert known["lastDeploy"]["changes"] == {"changed": False, "reason": None}
    assert odd["lastDeploy"]["changes"]["changed"] is None
    assert "future" in odd["lastDeploy"]["changes"]["reason"]
    assert reply["data"]["gitOpsApps"]["nodes"] == []
    assert "future" in reply["errors"][0]["message"]


def test_the_settings_of_a_ref_count_for_the_source_that_reads_through_it(serve):
    chart = {"repoURL": URL, "path": "chart", "helm": {"valueFiles": ["$cfg/prod.yaml"]}}
    with serve(app("web", sources=[chart, {"repoURL": URL, "ref": "cfg", "tagPrefix": "shop/"}])) as client:
        assert "tagPrefix" in fields_of(client, "web", ANSWERS)["helmValues"]["reason"]


@pytest.mark.parametrize(
    ("other", "of_chart", "of_plain"),
    [
        (settings(**{"helm.future": "on"}), ALL, set()),
        (settings(**{"jsonnet.future": "on"}), set(), OF_FILES),
        (settings(**{"git.future": "on"}), ALL, OF_FILES),
        (secret("repository", url=URL, future="on"), ALL, OF_FILES),
        (secret("repo-creds", url="https://git.example/", future="on"), ALL, OF_FILES),
        (secret("repository", url=f"{URL}/other", future="on"), set(), set()),
    ],
)
def test_an_unknown_key_affects_the_apps_of_its_family_or_repository(serve, other, of_chart, of_plain):
    with serve(other, chart={"path": "chart"}, plain={"path": "plain"}) as client:
        assert (naming(client, "chart", "future"), naming(client, "plain", "future")) == (of_chart, of_plain)


def test_the_build_options_of_a_version_affect_the_apps_that_choose_it(serve):
    chosen = {"path": "overlay", "kustomize": {"version": "v5.0.0"}}
    with serve(settings(**{"kustomize.buildOptions.v5.0.0": "-x"}), chosen=chosen, usual={"path": "overlay"}) as client:
        assert [naming(client, name, "buildOptions.v5.0.0") for name in ("chosen", "usual")] == [{"manifests"}, set()]


@pytest.mark.parametrize(
    ("option", "affected"),
    [
        ("--helm-command /bin/helm-secrets", {"manifests"}),
        ("--helm-api-versions=example.test/v1", {"manifests"}),
        ("--helm-command helm --helm-kube-version=1.30", set()),
    ],
)
def test_kustomizes_options_for_helm_affect_the_apps_with_charts(serve, option, affected):
    config = settings(**{"kustomize.buildOptions": f"--enable-helm --load-restrictor LoadRestrictionsNone {option}"})
    with serve(config, inflated={"path": "inflated"}, usual={"path": "overlay"}) as client:
        assert [naming(client, name, "build option --helm-") for name in ("inflated", "usual")] == [affected, set()]


def test_an_earlier_deploy_says_that_it_has_the_project_name_of_today(serve):
    named = {"path": "chart", "helm": {"parameters": [{"name": "team", "value": "$ARGOCD_APP_PROJECT_NAME"}]}}
    labelled = {"path": "overlay", "kustomize": {"commonLabels": {"team": "${ARGOCD_APP_PROJECT_NAME}"}}}
    literal = {"path": "chart", "helm": {"values": "team: $ARGOCD_APP_PROJECT_NAME"}}

    def saying(client, name):
        history = fields_of(client, name, "history { helmValues { reason } manifests { reason } }")["history"]
        return [{key for key, each in deploy.items() if "PROJECT_NAME" in str(each)} for deploy in history]

    with serve(named=named, labelled=labelled, literal=literal) as client:
        assert saying(client, "named") == saying(client, "named") == [set(), {"helmValues", "manifests"}]
        assert saying(client, "labelled") == [set(), {"manifests"}]
        assert saying(client, "literal") == [set(), set()]


def test_an_excluded_kind_counts_where_argo_cd_reports_one(serve, repository):
    source = {"repoURL": URL, "path": "plain"}
    warning = {"conditions": [{"type": "ExcludedResourceWarning", "message": "Resource /ConfigMap a is excluded"}]}
    with serve(app("web", synced(source, repository.git("rev-parse", "main")) | warning, source=source)) as client:
        assert naming(client, "web", "resource.exclusions") == {"manifests"}


@pytest.mark.parametrize("secrets", [[secret("repository", url=URL, enableLfs="true")], []], ids=["on", "unknown"])
def test_a_file_in_lfs_is_unread(serve, secrets):
    listed = {"path": "chart", "helm": {"valueFiles": ["big.yaml"]}}
    with serve(*secrets, large={"path": "large"}, listed=listed, bundled={"path": "bundled"}) as client:
        assert naming(client, "large", "enableLfs") == {"manifests"}
        assert naming(client, "listed", "chart/big.yaml") >= {"helmValues", "manifests"}
        assert naming(client, "bundled", "big.tgz") >= {"helmValues", "manifests"}


def test_without_lfs_argo_cd_reads_the_pointer_too(serve):
    with serve(secret("repository", url=URL), large={"path": "large"}) as client:
        assert fields_of(client, "large", "manifests { complete }") == {"manifests": {"complete": True}}


@pytest.mark.parametrize(("version", "values"), [("v3.5.1", {"replicas": 7}), ("", {"replicas": 7}), ("v3.4.3", {})])
def test_the_head_of_a_range_has_the_tag_prefix(serve, version, values):
    source = {"path": "chart", "targetRevision": "1.0.*", "tagPrefix": "shop/"}
    with serve(labelled(version), compared=False, web=source) as client:
        found = fields_of(client, "web", "helmValues { values complete reason }")["helmValues"]
    assert (found["values"], found["complete"]) == (values, bool(values))
    assert values or "tagPrefix" in found["reason"]


@pytest.mark.parametrize(("version", "is_skipped"), [("v3.4.3", True), ("v3.3.6", False)])
def test_a_cluster_that_is_not_reconciled_blocks_its_apps_however_they_name_it(serve, version, is_skipped):
    cluster = secret("cluster", {"argocd.argoproj.io/skip-reconcile": "true"}, name="eu", server="https://eu.test/")
    apps = {
        "by-name": out_of_sync("by-name", destination={"name": "eu"}),
        "by-server": out_of_sync("by-server", sync="Synced", destination={"server": "https://eu.test"}),
        "elsewhere": out_of_sync("elsewhere", destination={"name": "us"}),
    }
    with serve(project("default"), labelled(version), cluster, *apps.values()) as client:
        found = [fields_of(client, name, "blockers { kind }")["blockers"] for name in apps]
    assert found == [[{"kind": "CANNOT_COMPARE"}] * is_skipped] * 2 + [[]]


@pytest.mark.parametrize(
    ("sync", "minutes", "set_up", "is_in_doubt"),
    [
        ("Synced", 60, {}, True),
        ("OutOfSync", 60, {}, True),
        ("OutOfSync", 1, {}, False),
        ("Synced", 60, {"secrets_error": None}, False),
        ("Synced", 60, {"argocd_version": "v3.3.6"}, False),
        ("Synced", 60, {"settings": {"timeout.reconciliation": "1h"}}, False),
        ("Synced", 60, {"settings": {"timeout.reconciliation": "0"}}, False),
        ("OutOfSync", 60, {"settings": {"timeout.reconciliation": "0"}}, True),
    ],
)
def test_unreadable_secrets_put_in_doubt_only_the_blockers_of_an_app_that_is_left_alone(
    serve, monkeypatch, sync, minutes, set_up, is_in_doubt
):
    web = out_of_sync("web", sync=sync)
    web["status"]["reconciledAt"] = to_timestamp(datetime.now(UTC) - timedelta(minutes=minutes))
    with serve(project("default"), web) as client:
        as_read = client.gateway.fleet.planes["files"].installation
        installation = replace(as_read, **{"in_cluster": True, "secrets_error": "403"} | set_up)
        monkeypatch.setattr(FleetView, "installation_for", lambda view, item: installation)
        reply = client.reply('{ gitOpsApp(name: "web") { blockers { kind } } }')
    assert reply["data"]["gitOpsApp"]["blockers"] == (None if is_in_doubt else [])
    assert ("skip-reconcile" in str(reply.get("errors"))) == is_in_doubt


def test_blockers_under_an_unknown_setting_are_never_empty_and_certain(serve):
    apps = [out_of_sync("free", destination={"name": "eu"}), out_of_sync("manual", None, destination={"name": "eu"})]
    query = "query($name: String!) { gitOpsApp(name: $name) { blockers { kind } } }"
    with serve(project("default"), secret("cluster", name="eu", server="https://eu.test", paused="1"), *apps) as client:
        assert "cluster Secret's key paused" in client.error(query, name="free")[1]
        reply = client.reply(query, name="manual")
    assert reply["data"]["gitOpsApp"]["blockers"] == [{"kind": "AUTOMATION_OFF"}]
    assert "paused" in reply["errors"][0]["message"]


def test_doctor_lists_each_setting_once(tmp_path):
    apps = [app(f"web-{n}", source={"repoURL": "charts.test", "chart": "web", "future": 1}) for n in range(5)]
    config = settings(**ORDINARY, **{"kustomize.buildOptions": "--enable-helm --future=hunter2"})
    items = [config, secret("repository", url=URL, enableLfs="true"), *apps]
    (tmp_path / "all.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    _, checks = doctor("--files", tmp_path / "all.json")
    listed = [" ".join(check) for check in checks if ": settings" in check[1]]
    expected = [
        ("ok", "server.somethingNew"),
        ("warning", "build option --future "),
        ("warning", "enableLfs"),
        ("warning", "field future is not known to the gateway (in web-0, web-1, web-2 and 2 more)"),
    ]
    for line, (level, text) in zip(listed, expected, strict=True):
        assert line.startswith(level), line
        assert text in line
    assert "hunter2" not in str(listed)

"""`--expand` serves the apps that the files' sets and apps of apps would create."""

import pytest
import yaml

from gateway.preview.walk import MAX_DEPTH
from tests.app_sets.sets import directories, spec
from tests.lab import tools
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.running import run_command, serving

APPS = "{ gitOpsApps { stale nodes { name } } }"
CONFIG_MAP = yaml.safe_dump(resource("v1", "ConfigMap", "settings"))


class Folder:
    """A file for `--files`, and the repository that its objects name."""

    def __init__(self, path, repository):
        self.path, self.repository = path / "roots.yaml", repository

    def app(self, name, path, namespace="argocd", **metadata):
        source = {"repoURL": self.repository.url, "path": path, "targetRevision": "main"}
        own = {"project": "default", "source": source, "destination": {"server": IN_CLUSTER, "namespace": namespace}}
        return resource(ARGO, "Application", name, "argocd", **metadata) | {"spec": own}

    def app_set(self, name, *generators):
        source = {"repoURL": self.repository.url, "path": "{{ .path.path }}"}
        generators = generators or [directories(self.repository.url, "services/*")]
        own = spec("{{ .path.basename }}", *generators, source=source)
        return resource(ARGO, "ApplicationSet", name, "argocd") | {"spec": own}

    def commit(self, files):
        texts = {path: yaml.safe_dump(each) if isinstance(each, dict) else each for path, each in files.items()}
        self.repository.commit("Files", texts)

    def serving(self, *roots, **settings):
        self.path.write_text(yaml.safe_dump_all(roots))
        return serving(files=[str(self.path)], git_allow=[GitDaemon.ALLOW], **{"expand": True} | settings)


@pytest.fixture
def folder(tmp_path, git_daemon):
    return Folder(tmp_path, git_daemon.repository(f"expand-{tmp_path.name}"))


def names(client):
    return [node["name"] for node in client.data(APPS)["nodes"]]


def warning_of(reply):
    return next(each["message"] for each in reply["extensions"]["warnings"] if " Applications " in each["message"])


def test_a_parent_declares_a_set_that_generates_apps(folder):
    folder.commit({"root/set.yaml": folder.app_set("services"), "services/web/settings.yaml": CONFIG_MAP})
    with folder.serving(folder.app("root", "root"), expand=False) as client:
        assert names(client) == ["root"]
    with folder.serving(folder.app("root", "root")) as client:
        assert client.reply(APPS) == {
            "data": {"gitOpsApps": {"stale": False, "nodes": [{"name": "root"}, {"name": "web"}]}}
        }
        web = client.data('{ gitOpsApp(name: "web") { appSet { name } appSetValues { complete } } }')
        assert web == {"appSet": {"name": "services"}, "appSetValues": {"complete": True}}
    listed = run_command("apps", "--files", folder.path, "--git-allow", GitDaemon.ALLOW, "--expand")
    assert (listed.exit_code, "web" in listed.stdout) == (0, True)


@pytest.mark.slow
def test_parents_may_be_charts_or_kustomizations(folder, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    folder.commit(
        {
            "chart/Chart.yaml": {"apiVersion": "v2", "name": "apps", "version": "1.0.0"},
            "chart/values.yaml": {"child": "overlay"},
            "chart/templates/app.yaml": yaml.safe_dump(folder.app("NAME", "overlay")).replace(
                "NAME", "{{ .Values.child }}"
            ),
            "overlay/kustomization.yaml": {"resources": ["app.yaml"], "nameSuffix": "-prod"},
            "overlay/app.yaml": folder.app("web", "web", "shop"),
            "web/settings.yaml": CONFIG_MAP,
        }
    )
    with folder.serving(folder.app("root", "chart")) as client:
        assert names(client) == ["overlay", "root", "web-prod"]


def test_the_apps_follow_the_branch(folder):
    folder.commit({"services/web/settings.yaml": CONFIG_MAP})
    with folder.serving(folder.app_set("services"), git_poll_seconds=0.1) as client:
        assert names(client) == ["web"]
        folder.commit({"services/web/settings.yaml": None, "services/api/settings.yaml": CONFIG_MAP})
        wait_for("the new app", lambda: names(client) == ["api"])


def test_what_the_files_hold_is_served_as_written(folder):
    folder.commit({"root/root.yaml": folder.app("root", "root", labels={"from": "git"})})
    with folder.serving(folder.app("root", "root", labels={"from": "file"})) as client:
        apps = client.data("{ gitOpsApps { stale nodes { labels } } }")
    assert apps == {"stale": False, "nodes": [{"labels": {"from": "file"}}]}


def test_a_cycle_is_said_and_the_rest_is_served(folder):
    folder.commit({"a/b.yaml": folder.app("b", "b"), "b/a.yaml": folder.app("a", "a")})
    with folder.serving(folder.app("a", "a")) as client:
        reply = client.reply(APPS)
    assert reply["data"]["gitOpsApps"] == {"stale": True, "nodes": [{"name": "a"}, {"name": "b"}]}
    assert "a cycle is not followed" in warning_of(reply)


def test_a_tree_past_the_limit_adds_nothing_and_says_so(folder):
    folder.commit({f"l{n}/app.yaml": folder.app(f"l{n + 1}", f"l{n + 1}") for n in range(MAX_DEPTH + 2)})
    with folder.serving(folder.app("l0", "l0")) as client:
        reply = client.reply(APPS)
    assert reply["data"]["gitOpsApps"] == {"stale": True, "nodes": [{"name": "l0"}]}
    assert f"more than {MAX_DEPTH} levels deep" in warning_of(reply)


def test_what_cannot_be_expanded_is_said_without_names_to_callers_with_tokens(folder):
    external = folder.app_set("payroll", {"pullRequest": {"github": {}}})
    with folder.serving(external) as client:
        assert "argocd/payroll" in warning_of(client.reply(APPS))
        assert client.error('{ gitOpsApp(name: "pr-1") { name } }')[0] == "SOURCE_UNAVAILABLE"
    with (
        Issuer("ES256") as issuer,
        folder.serving(external, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as client,
    ):
        (plane,) = client.gateway.fleet.planes.values()
        said = [plane.reason, *plane.describe_unread_files()]
    assert all("could not follow 1 of" in each and "payroll" not in each for each in said)


def test_expand_needs_files():
    refused = run_command("apps", "--demo", "--expand")
    assert (refused.exit_code != 0, "--expand applies only to --files" in refused.stderr) == (True, True)

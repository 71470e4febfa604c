"""The `preview` command: against a server, and in a checkout with a cluster or with files."""

import json
import subprocess

import pytest

from gateway.cli.terminal.client import Client
from gateway.cli.terminal.preview_pages import ask_preview
from gateway.cli.terminal.proposals import Proposal
from gateway.cli.terminal.remote import RemoteGateway
from tests.cli.program import run, run_on_terminal
from tests.lab import tools
from tests.lab.fleet import ARGO, resource
from tests.lab.git import Repository
from tests.preview.previewing import (
    PULL,
    REPO,
    application,
    application_set,
    by_name,
    config_map,
    differences,
    folders,
    objects_of,
    propose,
    written,
)
from tests.subscriptions.stage import staged

pytestmark = pytest.mark.slow
SSH_ADDRESS = "git@git.example.test:fleet.git"
GENERATED = application("{{.path.basename}}", "{{.path.path}}")


class Checkout:
    def __init__(self, folder):
        self.folder = folder

    def git(self, *words):
        identity = ("-c", "user.name=Lab", "-c", "user.email=lab@example.test")
        return subprocess.check_output(["git", "-C", self.folder, *identity, *words], text=True).strip()

    def write(self, files):
        for path, text in written(files).items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).unlink(missing_ok=True)
            if text is not None:
                (self.folder / path).write_text(text)

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@pytest.fixture
def origin(tmp_path):
    repository = Repository(tmp_path / "origin.git", REPO)
    apps = {f"argocd/{name}.json": application(name) for name in ("web", "old", "idle")}
    objects = {f"{path}/map.json": config_map("map") for path in ("web", "old", "idle", "teams/a")}
    app_set = application_set("teams", folders("teams/*"), GENERATED)
    repository.commit("Begin", written(apps | objects | {"argocd/set.json": app_set, ".gitignore": "ignored*\n"}))
    return repository


@pytest.fixture
def checkout(origin, tmp_path, monkeypatch):
    subprocess.run(["git", "clone", "--quiet", origin.folder, tmp_path / "checkout"], check=True)
    monkeypatch.chdir(tmp_path / "checkout")
    cloned = Checkout(tmp_path / "checkout")
    cloned.git("remote", "set-url", "origin", SSH_ADDRESS)
    return cloned


def previewed(*words):
    done = run("preview", *words, "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_working_tree_is_previewed_with_files_and_the_checkout_stays_as_it_is(checkout):
    checkout.write({"web/map.json": config_map("map", 2)})
    checkout.git("commit", "--quiet", "-am", "Not pushed")
    checkout.git("rm", "--quiet", "argocd/old.json")
    checkout.write({"teams/b/map.json": config_map("map"), "argocd/new.json": application("new", "idle")})
    checkout.write({"argocd/ignored.json": application("ignored", "idle"), "teams/a/map.json": config_map("map", 3)})
    before = checkout.contents()
    found = previewed("--files", "argocd")
    assert checkout.contents() == before
    assert differences(found) == {"old": "REMOVED", "a": "MODIFIED", "b": "ADDED", "new": "ADDED", "web": "MODIFIED"}
    assert objects_of(by_name(found)["new"]) == [("ConfigMap", "map", "ADDED")]
    assert [found["complete"], *(node["changes"]["complete"] for node in by_name(found).values())] == [True] * 6


def test_files_are_read_at_the_base_and_after_the_merge_from_any_folder(origin, checkout, monkeypatch):
    checkout.git("switch", "--quiet", "-c", "edit")
    rules = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "!shop"}]}
    project = resource(ARGO, "AppProject", "default", "argocd") | {"spec": rules}
    edits = {"web.json": application("web", namespace="shop"), "skip/x.json": application("x"), "p.json": project}
    checkout.write({f"argocd/{path}": item for path, item in edits.items()})
    checkout.git("add", ".")
    checkout.git("commit", "--quiet", "-m", "Edit")
    checkout.write({"argocd/idle.json": None})  # It is not in the revision.
    origin.commit("Later", written({"argocd/later.json": application("later", "idle")}))
    checkout.git("fetch", "--quiet", str(origin.folder), "main:refs/remotes/origin/main")
    monkeypatch.chdir("web")
    (node,) = by_name(previewed("edit", "--files", "..", "--files-exclude", "../argocd/skip")).values()
    assert node["spec"] == [{"path": "spec.destination.namespace", "before": "web", "after": "shop"}]
    assert {risk["kind"] for risk in node["risks"]} == {"NOT_PERMITTED"}  # by the proposed project


def test_a_file_that_the_edit_breaks_is_not_a_removed_app(checkout):
    checkout.write({"argocd/web.json": json.dumps(application("web"))[:-1]})
    found = previewed("--files", "argocd")
    assert (differences(found), found["complete"]) == ({}, False)
    assert "argocd/web.json cannot be read" in found["reason"]


def test_a_file_that_is_broken_at_the_base_is_named_by_its_own_path(checkout):
    checkout.write({"argocd/web.json": json.dumps(application("web"))[:-1]})
    checkout.git("commit", "--quiet", "-am", "Break it")
    checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert "may be missing: argocd/web.json could not be read" in run("preview", "--files", "argocd").stderr


def test_a_folder_may_be_new_and_a_link_cannot_leave_the_checkout(checkout, tmp_path):
    checkout.write({"more/new.json": application("new", "idle")})
    (tmp_path / "outside.json").write_text(json.dumps(application("outside")))
    (checkout.folder / "more/link.json").symlink_to(tmp_path / "outside.json")
    assert differences(previewed("--files", "more")) == {"new": "ADDED"}


def test_a_broken_app_is_a_risk_and_does_not_fail_the_command(checkout):
    checkout.write({"web/map.json": "{", "idle/map.json": config_map("map", 2)})
    done = run("preview", "--files", "argocd", "-o", "markdown", "--exit-code")
    assert (done.returncode, done.stderr) == (3, "")
    assert "- `web`: does not render" in done.stdout
    assert "#### Changed: `idle`" in done.stdout


def test_the_working_tree_is_previewed_against_a_cluster(checkout, kubernetes):
    rules = {"sourceRepos": [REPO], "destinations": [{"server": "*", "namespace": "*"}]}
    project = resource(ARGO, "AppProject", "previewed", "argocd") | {"spec": rules}
    apps = [application(f"previewed-{path}", path, project="previewed") for path in ("web", "idle")]
    checkout.write({"web/map.json": None, "web/other.json": config_map("other")})
    kubernetes.apply(project, *apps)
    try:
        found = by_name(previewed("--kubeconfig", kubernetes.kubeconfig))
    finally:
        for item in (*apps, project):
            path = f"/apis/{ARGO}/namespaces/argocd/{item['kind'].lower()}s/{item['metadata']['name']}"
            kubernetes.request("DELETE", path)
    assert "previewed-idle" not in found
    assert objects_of(found["previewed-web"]) == [("ConfigMap", "map", "KEPT"), ("ConfigMap", "other", "ADDED")]


def test_bad_usage_says_what_to_give(checkout):
    for words, code, message in (
        (["--url", "http://127.0.0.1:1"], 2, "give a REVISION"),
        (["--demo"], 2, "give a REVISION"),
        (["", "--demo"], 2, "it is empty"),
        (["absent", "--files", "."], 1, "has no revision 'absent'"),
        (["--base", "absent", "--files", "."], 1, "has no branch 'absent'"),
    ):
        done = run("preview", *words)
        assert (done.returncode, message in done.stderr) == (code, True), done.stderr


def test_a_server_is_asked_about_the_origin_in_pages_that_fit_its_limits(origin, checkout, tmp_path):
    apps = [application(f"web-{number:02}", "web") for number in range(30)]
    commit = propose(origin, {"web/map.json": config_map("map", 2)})
    settings = {"git_mirror": [f"{REPO}={origin.folder}"], "max_reply_bytes": 10_000}
    with staged(tmp_path, apps, **settings) as stage:
        found = previewed(PULL, "--url", stage.client.url, "--exit-code")
        missing = run("preview", "absent", "--url", stage.client.url)
    assert (found["commit"], list(by_name(found))) == (commit, [app["metadata"]["name"] for app in apps])
    assert (missing.returncode, missing.stdout) == (1, "")


def test_the_pages_are_read_again_if_the_base_moves_between_them(origin, tmp_path):
    class Interrupted(RemoteGateway):
        moved_to = None

        def execute(self, document, variables, seconds):
            if "after" in variables and not self.moved_to:
                self.moved_to = origin.commit("Later", {"README.md": "later"})
            return super().execute(document, variables, seconds)

    apps = [application(f"web-{number:03}", "web") for number in range(101)]
    propose(origin, {"web/map.json": config_map("map", 2)})
    with staged(tmp_path, apps, git_mirror=[f"{REPO}={origin.folder}"]) as stage:
        connection = Interrupted(stage.client.url)
        found, _ = ask_preview(Client(connection), Proposal(REPO, PULL, None, PULL))
    assert (found["baseCommit"], len(found["apps"]["nodes"])) == (connection.moved_to, 101)


def test_the_demo_has_a_new_app_a_removed_one_and_a_risk():
    shown = run_on_terminal("preview", "proposal", "--demo", PATH=tools.environment()["PATH"])
    assert "3 apps: 1 removed, 1 added, 1 changed. 1 risk." in shown
    assert "\x1b[32m+      tier: edge" in shown

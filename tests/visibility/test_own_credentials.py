"""What only the gateway's own credentials open is shown only to a caller who has `repositories, get`."""

import json
from contextlib import nullcontext

import pytest

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.model.installation import Installation, Project, RepoSecret
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.lab.fleet import resource
from tests.lab.git import Repository
from tests.lab.processes import wait_for
from tests.render.manifests.building import kustomization
from tests.sources.git.servers import CERTIFICATE, KEY_PEM, https_host, ssh_host
from tests.subscriptions.objects import app, app_set, git_files, policy
from tests.subscriptions.stage import staged
from tests.visibility.private_host import ALLOW, OWN_PASSWORD, PrivateHost, give_own_password

POLICY = policy("p, ann, applications, get, */*, allow", "p, ann, applicationsets, get, */*, allow")
OPTIONS = GitOptions(allow=("*://127.0.0.1:*",))
DERIVED = """query($commit: String!) { gitOpsApp(name: "web") {
  manifests { objects } inputs { paths { path } } contains(commit: $commit) findings { message }
  lastDeploy { commit { message } outcome
    changes { changed commits { message } files { path } objects { name } } } } }"""


@pytest.fixture
def host(tmp_path):
    with PrivateHost(tmp_path / "host") as server:
        yield server


@pytest.fixture
def fleet(tmp_path, issuer):
    return lambda *objects: staged(tmp_path, [POLICY, *objects], git_allow=[ALLOW], **issuer.settings)


def deployed(repository, contents):
    """An app on a plain folder, or a kustomization, that has deployed a commit for each of `contents`."""
    commits = [repository.commit(f"crimson {number}", files) for number, files in enumerate(contents)]
    item = app("web", repo=repository.url, commit=commits[-1])
    source = item["spec"]["source"]
    del source["helm"]
    item["status"]["sourceType"] = "Kustomize" if "chart/kustomization.yaml" in contents[0] else "Directory"
    item["status"]["history"] = [
        {"id": number, "revision": commit, "source": source, "deployedAt": f"2026-11-0{number + 1}T10:00:00Z"}
        for number, commit in enumerate(commits)
    ]
    return item, commits[0]


def releases():
    return [{"chart/crimson.yaml": json.dumps(resource("v1", "ConfigMap", f"crimson-{number}"))} for number in (1, 2)]


def secret(url, password, **more):
    labels = {"argocd.argoproj.io/secret-type": "repository"}
    keys = {"url": url, "username": "argocd", "password": password, **more}
    return resource("v1", "Secret", "repository", "argocd", labels=labels) | {"stringData": keys}


def refused(reply):
    return sorted(error["path"][-1] for error in reply["errors"] if error["extensions"]["code"] == "FORBIDDEN")


@pytest.mark.parametrize("way", ["netrc", "helper", "insteadOf", "xdg", "system", "variables"])
def test_nothing_of_the_repository_is_shown_even_from_the_caches(fleet, host, issuer, tmp_path, monkeypatch, way):
    repository = host.repository("private", OWN_PASSWORD)
    item, commit = deployed(repository, releases())
    give_own_password(way, host, tmp_path / "home", monkeypatch)
    search = """query($url: String!) {
      gitOpsApps(where: {reads: {repoUrl: $url, paths: ["chart/crimson.yaml"]}}) { totalCount } }"""
    # The Secret is another project's, so Argo CD does not use it for this app.
    with fleet(item, secret(repository.url, OWN_PASSWORD, project="other")) as stage:
        admin, ann = issuer.token("admin"), issuer.token("ann")
        assert "crimson-2" in str(stage.client.data(DERIVED, admin, commit=commit))
        assert stage.client.data(search, admin, url=repository.url) == {"totalCount": 1}
        reply = stage.client.reply(DERIVED, ann, commit=commit)
        found = stage.client.reply(search, ann, url=repository.url)
    assert "crimson" not in str(reply)
    assert refused(reply) == [
        *("changed", "commit", "commits", "contains", "files", "findings", "inputs", "manifests", "objects", "outcome")
    ]
    assert f"p, ROLE, repositories, get, {repository.url}, allow" in str(reply["errors"])
    assert (found["data"], refused(found)) == ({"gitOpsApps": None}, ["gitOpsApps"])


@pytest.mark.parametrize("is_public", [True, False])
def test_what_argo_cd_can_read_needs_only_the_right_to_the_app(fleet, host, issuer, tmp_path, monkeypatch, is_public):
    repository = host.repository("shared", *(() if is_public else ("argo-cds", OWN_PASSWORD)))
    item, commit = deployed(repository, releases())
    give_own_password("netrc", host, tmp_path / "home", monkeypatch)
    with fleet(item, *([] if is_public else [secret(repository.url, "argo-cds")])) as stage:
        admin, ann = (stage.client.data(DERIVED, issuer.token(user), commit=commit) for user in ("admin", "ann"))
    assert ann == admin
    assert ann["lastDeploy"]["commit"]["message"] == "crimson 1"


def test_a_remote_base_and_a_generator_are_held_to_the_same_rule(fleet, host, issuer, tmp_path, monkeypatch):
    private, public = host.repository("private", OWN_PASSWORD), host.repository("public")
    files = {"kustomization.yaml": kustomization(resources=["crimson.yaml"]), "crimson.yaml": ""}
    pinned = private.commit("Base", files | {"apps/a.yaml": "name: crimson\n"})
    item, _ = deployed(public, [{"chart/kustomization.yaml": kustomization(resources=[f"{private.url}?ref={pinned}"])}])
    give_own_password("netrc", host, tmp_path / "home", monkeypatch)
    query = """{ gitOpsApp(name: "web") { inputs { paths { path } } manifests { complete } }
      gitOpsAppSet(name: "set") { missingApps } }"""
    with fleet(item, app_set("set", git_files(private.url))) as stage:
        admin, ann = (stage.client.reply(query, issuer.token(user)) for user in ("admin", "ann"))
    assert ("crimson.yaml" in str(admin), admin["data"]["gitOpsAppSet"]["missingApps"]) == (True, ["crimson"])
    assert ("crimson" in str(ann), refused(ann)) == (False, ["inputs", "manifests", "missingApps"])


def with_sources(name, *pinned):
    """An app that has compared and deployed these pairs of a source and a revision."""
    item = app(name)
    sources, revisions = map(list, zip(*pinned, strict=True))
    del item["spec"]["source"]
    item["spec"]["sources"] = sources
    compared = {"sources": sources, "destination": item["spec"]["destination"]}
    item["status"]["sync"] |= {"revisions": revisions, "comparedTo": compared}
    item["status"]["history"] = [
        {"id": number, "revisions": revisions, "sources": sources, "deployedAt": f"2026-11-0{number}T10:00:00Z"}
        for number in (1, 2)
    ]
    return item


@pytest.mark.parametrize("field", ["manifests { objects }", "inputs { paths { path } }"])
def test_a_remote_base_is_checked_with_the_source_that_names_it(fleet, host, issuer, tmp_path, monkeypatch, field):
    base = host.repository("base", OWN_PASSWORD, "wide")
    content = json.dumps(resource("v1", "ConfigMap", "crimson"))
    pin = base.commit(
        "Base", {"kustomization.yaml": kustomization(resources=["crimson.yaml"]), "crimson.yaml": content}
    )
    files = {"chart/kustomization.yaml": kustomization(resources=[f"{base.url}?ref={pin}"])}
    public, private = host.repository("public"), host.repository("private", "wide")
    commits = {each.url: each.commit("Add", files) for each in (public, private)}

    def with_ref_first(name, ref, rendered):
        sources = {"repoURL": ref.url, "ref": "values"}, {"repoURL": rendered.url, "path": "chart"}
        return with_sources(name, *((source, commits[source["repoURL"]]) for source in sources))

    give_own_password("netrc", host, tmp_path / "home", monkeypatch)
    apps = with_ref_first("closed", private, public), with_ref_first("open", public, private)
    query = f"query($name: String!) {{ gitOpsApp(name: $name) {{ {field} }} }}"
    with fleet(*apps, secret(private.url, "wide")) as stage:
        closed, opened = (stage.client.reply(query, issuer.token("ann"), name=name) for name in ("closed", "open"))
    assert ("crimson" in str(closed), refused(closed)) == (False, [field.split()[0]])
    assert ("crimson" in str(opened), "errors" in opened) == (True, False)


JUDGED = """{ gitOpsApp(name: "web") { lastDeploy { outcome } }
  gitOpsDeliveryMetrics(since: "2026-10-01T00:00:00Z") { rows { deploys unjudged } } }"""


def judged_reply(stage, token):
    """Ask for the outcome and the metrics once the last deploy has been judged."""
    outcome = '{ gitOpsApp(name: "web") { lastDeploy { outcome } } }'
    wait_for("the deploy to be judged", lambda: stage.client.data(outcome, token)["lastDeploy"]["outcome"], 20)
    return stage.client.reply(JUDGED, token)


@pytest.mark.parametrize("is_outage", [False, True])
def test_outcomes_stay_hidden_when_the_gateway_is_shut_out_too(fleet, host, issuer, tmp_path, monkeypatch, is_outage):
    item, _ = deployed(host.repository("private", OWN_PASSWORD), releases())
    give_own_password("netrc", host, tmp_path / "home", monkeypatch)
    with fleet(item) as stage:
        judged_reply(stage, issuer.token("admin"))
        host.is_down, host.passwords["private"] = is_outage, ["rotated"]
        reply = stage.client.reply(JUDGED, issuer.token("ann"))
    codes = {error["path"][-1]: error["extensions"]["code"] for error in reply["errors"]}
    if is_outage:
        assert codes == {"outcome": "SOURCE_UNAVAILABLE", "gitOpsDeliveryMetrics": "SOURCE_UNAVAILABLE"}
    else:
        assert codes == {"outcome": "FORBIDDEN"}
        # An app's first deploy is judged without reading git.
        assert reply["data"]["gitOpsDeliveryMetrics"]["rows"] == [{"deploys": 2, "unjudged": 1}]


def test_a_chart_repository_does_not_hide_an_outcome(fleet, host, issuer):
    host.passwords["charts"] = ["for-helm"]
    item = with_sources("web", ({"repoURL": f"{host.url}/charts", "chart": "web", "targetRevision": "1.0.0"}, "1.0.0"))
    with fleet(item) as stage:
        admin = judged_reply(stage, issuer.token("admin"))
        assert stage.client.reply(JUDGED, issuer.token("ann")) == admin


def test_the_reason_for_incomplete_inputs_does_not_name_a_dependency(fleet, host, issuer):
    repository = host.repository("public")
    dependency = {"name": "crimson", "version": ">=1.0.0", "repository": f"{host.url}/crimson-charts"}
    chart = {"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": [dependency]}
    commit = repository.commit("Add", {"chart/Chart.yaml": json.dumps(chart)})
    with fleet(app("web", repo=repository.url, commit=commit)) as stage:
        found = stage.client.data('{ gitOpsApp(name: "web") { inputs { reason } } }', issuer.token("ann"))
    assert "has a version range and no Chart.lock" in found["inputs"]["reason"]
    assert "crimson" not in found["inputs"]["reason"]


def on_cluster(*secrets, **more):
    projects = {"team": Project("argocd", "team", source_repos=("*",))}
    return Installation("lab", projects=projects, repo_secrets=secrets, **more)


async def test_on_a_cluster_a_mirror_does_not_prove_that_argo_cd_can_read_the_remote(host):
    private, public = host.repository("private", "argo-cds"), host.repository("public")
    mirrors = {each.url: each.folder for each in (private, public)}
    async with GitStore(GitOptions(allow=OPTIONS.allow, mirrors=mirrors)) as store:
        await store.require_argocd_access(public.url, "team", on_cluster())
        await store.require_argocd_access(
            private.url, "team", on_cluster(RepoSecret("s", private.url, password="argo-cds"))
        )
        for setup in on_cluster(), on_cluster(RepoSecret("s", private.url, password="made-up")):
            with pytest.raises(Forbidden):
                await store.require_argocd_access(private.url, "team", setup)
    host.requests.clear()
    async with GitStore(GitOptions(mirrors=mirrors)) as store:
        with pytest.raises(Forbidden, match="--git-allow"):
            await store.require_argocd_access(public.url, "team", on_cluster())
    assert not host.requests


async def test_an_answer_outlasts_an_outage_but_not_a_refusal(host, monkeypatch):
    monkeypatch.setattr("gateway.sources.git.probes.CURRENT_SECONDS", 0)
    known, unknown, setup = host.repository("known"), host.repository("unknown"), on_cluster()
    async with GitStore(OPTIONS) as store:
        await store.require_argocd_access(known.url, "team", setup)
        host.is_down = True
        await store.require_argocd_access(known.url, "team", setup)
        with pytest.raises(SourceUnavailable, match="503"):
            await store.require_argocd_access(unknown.url, "team", setup)
        host.is_down, host.passwords["known"] = False, ["now-private"]
        with pytest.raises(Forbidden):
            await store.require_argocd_access(known.url, "team", setup)


@pytest.mark.slow
async def test_the_users_ssh_key_does_not_count(tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repo.git")
    commit = repository.commit("Add", {"a": "private"})
    async with ssh_host(repository) as server, ssh_host(repository) as other, GitStore(OPTIONS) as store:
        (tmp_path / "key").touch(0o600)
        (tmp_path / "key").write_text(server.key)
        monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -i {tmp_path / 'key'}")

        def setup(*keys):
            secrets = (RepoSecret("s", server.url, ssh_private_key=key) for key in keys)
            return on_cluster(*secrets, known_hosts=server.known_hosts)

        assert (await store.head(store.remote(server.url, "team", setup()), "main")).commit == commit
        await store.require_argocd_access(server.url, "team", setup(server.key))
        for without_the_key in setup(), setup(other.key):
            with pytest.raises(Forbidden):
                await store.require_argocd_access(server.url, "team", without_the_key)


@pytest.mark.slow
@pytest.mark.parametrize("asks_for_certificate", [False, True])
async def test_the_users_authorities_count_and_their_client_certificate_does_not(
    tmp_path, monkeypatch, asks_for_certificate
):
    commit = Repository(tmp_path / "repo.git").commit("Add", {"a": "private"})
    (tmp_path / "own.pem").write_text(CERTIFICATE + KEY_PEM)
    (tmp_path / ".gitconfig").write_text("[http]\nsslCAInfo = ~/own.pem\nsslCert = ~/own.pem\nsslKey = ~/own.pem\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)
    async with https_host(tmp_path, client_certificate=asks_for_certificate) as server, GitStore(OPTIONS) as store:
        url, setup = f"{server.url}/repo.git", on_cluster()
        assert (await store.head(store.remote(url, "team", setup), "main")).commit == commit
        assert await store.is_git_remote(url, "team", setup)
        with pytest.raises(GatewayError) if asks_for_certificate else nullcontext():
            await store.require_argocd_access(url, "team", setup)

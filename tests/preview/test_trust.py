"""A pull request is a stranger's text."""

import json
from pathlib import Path

import pytest

from gateway.errors import Forbidden
from gateway.model.capabilities import Capabilities
from gateway.model.installation import Cluster, Installation, Project, RepoSecret
from gateway.model.trust import Trust, trust_key
from gateway.sources.charts.repositories import ChartRepositories
from gateway.sources.git import GitOptions
from gateway.sources.git.remotes import Remotes
from tests.lab.argocd_api import ScriptedArgoCd
from tests.lab.fleet import resource
from tests.lab.oidc import Issuer
from tests.preview.previewing import (
    EVERYTHING,
    PULL,
    QUERY,
    REPO,
    application,
    application_set,
    by_name,
    compared,
    config_map,
    differences,
    objects_of,
    parent,
    preview,
    propose,
    written,
)
from tests.subscriptions.objects import policy
from tests.subscriptions.stage import staged
from tests.visibility.private_host import ALLOW, OWN_PASSWORD, PrivateHost, give_own_password

POLICY = policy(
    "p, ann, applications, get, azure/*, allow",
    "p, ann, repositories, get, *, allow",
    "p, bob, applications, get, */*, allow",
    "g, admins, role:admin",
)


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as server:
        server.settings = {"oidc_issuer": server.url, "oidc_audience": ["gateway"]}
        yield server


@pytest.fixture
def host(tmp_path):
    with PrivateHost(tmp_path / "host") as server:
        yield server


def secret(name, kind, /, **keys):
    labels = {"argocd.argoproj.io/secret-type": kind}
    return resource("v1", "Secret", name, "argocd", labels=labels) | {"stringData": keys}


def reply(client, repo, token=None):
    return client.reply(QUERY % EVERYTHING, token, repo=repo, revision=PULL)


def test_the_caller_needs_the_right_to_the_repository_and_sees_only_their_apps(repository, fleet, issuer):
    apps = {
        "root/leaves.json": application("leaves", "web", project="azure"),
        "root/theirs.json": application("theirs", "web", project="crimson"),
    }
    repository.commit("Start", written(apps | {"web/map.json": config_map("web")}))
    proposed = {"leaves": "crimson", "new-mine": "azure", "new-theirs": "crimson"}
    edits = {f"root/{name}.json": application(name, "web", project=project) for name, project in proposed.items()}
    propose(repository, edits | {"web/map.json": config_map("web", 2)})
    with fleet(POLICY, parent("root", project="azure"), *apps.values(), **issuer.settings) as stage:
        found = preview(stage.client, token=issuer.token("ann"))
        assert differences(found) == {"leaves": "MODIFIED", "new-mine": "ADDED", "root": "MODIFIED"}
        assert found["apps"]["totalCount"] == 3
        assert preview(stage.client, token=issuer.token("eve", groups=["admins"]))["apps"]["totalCount"] == 5
        code, message = stage.client.error(QUERY % "name", issuer.token("bob"), repo=REPO, revision=PULL)
        assert (code, "`repositories, get`" in message) == ("FORBIDDEN", True)


def test_a_hidden_parent_is_not_followed_and_the_preview_says_so(repository, fleet, issuer):
    web = application("web", project="azure")
    repository.commit("Start", written({"crimson/web.json": web, "web/map.json": config_map("web")}))
    propose(repository, {"crimson/web.json": application("web", project="azure", namespace="other")})
    child = {"group": "argoproj.io", "kind": "Application", "namespace": "argocd", "name": "web"}
    hidden = parent("crimson") | {"status": {"resources": [child]}}
    web["metadata"]["labels"] = {"app.kubernetes.io/instance": "crimson"}
    with fleet(POLICY, hidden, web, **issuer.settings) as stage:
        found = preview(stage.client, token=issuer.token("ann"))
    assert (found["apps"]["nodes"], found["complete"]) == ([], False)
    assert "crimson" not in found["reason"]


@pytest.mark.parametrize("way", ["repository", "repo-creds", "netrc", "helper"])
def test_a_proposal_gains_no_credentials(host, tmp_path, monkeypatch, way):
    own, private, public = (
        host.repository("own", "own"),
        host.repository("private", OWN_PASSWORD),
        host.repository("public"),
    )
    start = private.commit("Start", written({"web/map.json": config_map("crimson")}))
    public.commit("Start", written({"web/map.json": config_map("public")}))
    own.commit(
        "Start",
        written({"root/edited.json": application("edited", "web", repo=own.url), "web/map.json": config_map("own")}),
    )
    objects = [
        secret("own", "repository", url=own.url, username="argocd", password="own"),
        parent("root", repo=own.url),
        application("edited", "web", repo=own.url),
        compared(application("theirs", "web", repo=private.url), start),
    ]
    if way.startswith("repo"):
        objects.append(secret("private", way, url=private.url, username="argocd", password=OWN_PASSWORD))
    else:
        give_own_password(way, host, tmp_path / "home", monkeypatch)
    urls = {"edited": private.url, "from-private": private.url, "from-own": own.url, "from-public": public.url}
    files = {f"root/{name}.json": application(name, "web", repo=url) for name, url in urls.items()}
    generator = {"git": {"repoURL": private.url, "revision": "main", "files": [{"path": "web/*.json"}]}}
    files["root/set.json"] = application_set("reader", generator, application("{{ .metadata.name }}", repo=own.url))
    propose(own, files)
    with staged(tmp_path, objects, git_allow=[ALLOW]) as stage:
        assert "crimson" in json.dumps(stage.client.data('{ gitOpsApp(name: "theirs") { manifests { objects } } }'))
        sent = host.requests[OWN_PASSWORD]
        answer = reply(stage.client, own.url)
        assert host.requests[OWN_PASSWORD] == sent or not way.startswith("repo")
    assert "crimson" not in json.dumps(answer)
    found = answer["data"]["gitOpsPreview"]
    apps = by_name(found)
    assert objects_of(apps["from-own"]) == [("ConfigMap", "own", "ADDED")]
    assert objects_of(apps["from-public"]) == [("ConfigMap", "public", "ADDED")]
    for reason in (found["reason"], apps["edited"]["changes"]["reason"], apps["from-private"]["changes"]["reason"]):
        assert "withheld from a proposal" in reason


def test_a_remote_base_keeps_its_credentials_and_a_new_one_gains_none(host, tmp_path, renderers):
    own, used, private = host.repository("own"), host.repository("used", "word"), host.repository("private", "word")
    bases = []
    for each, name in ((used, "used"), (private, "crimson")):
        commit = each.commit(
            "Start", written({"kustomization.yaml": {"resources": ["map.json"]}, "map.json": config_map(name)})
        )
        bases.append(f"{each.url}?ref={commit}")
    own.commit("Start", written({"web/kustomization.yaml": {"resources": bases[:1]}}))
    objects = [
        secret("all", "repo-creds", url=host.url, username="argocd", password="word"),
        application("web", repo=own.url),
    ]
    with staged(tmp_path, objects, git_allow=[ALLOW]) as stage:
        propose(own, {"web/kustomization.yaml": {"resources": bases[:1], "namePrefix": "new-"}})
        web = by_name(preview(stage.client, EVERYTHING, repo=own.url))["web"]
        assert objects_of(web) == [("ConfigMap", "new-used", "ADDED"), ("ConfigMap", "used", "KEPT")]
        propose(own, {"web/kustomization.yaml": {"resources": bases}})
        text = json.dumps(reply(stage.client, own.url))
    assert ("crimson" in text, "withheld from a proposal" in text) == (False, True)


def test_a_proposed_set_does_not_see_another_projects_clusters(repository, fleet):
    clusters = [
        secret(name, "cluster", name=name, server=f"https://{name}.example.test", project=project)
        for name, project in (("shared", ""), ("own", "azure"), ("crimson", "other"))
    ]
    repository.commit("Start", written({"root/map.json": config_map("root"), "web/map.json": config_map("web")}))
    template = application("{{ .name }}", "web", project="other")
    propose(repository, {"root/set.json": application_set("all", {"clusters": {}}, template)})
    with fleet(parent("root", project="azure"), *clusters) as stage:
        found = preview(stage.client)
    assert list(by_name(found)) == ["in-cluster", "own", "root", "shared"]
    assert "without the clusters of other projects" in found["reason"]


def test_argo_cd_is_never_asked_to_run_a_plugin(repository, fleet):
    start = repository.commit("Start", written({"web/map.json": config_map("web")}))
    propose(repository, {"web/map.json": config_map("web", 2)})
    web = compared(application("web", source={"plugin": {"name": "sops"}}), start)
    with ScriptedArgoCd() as argocd, fleet(web, argocd_url=[argocd.url]) as stage:

        def renderings():
            return sum(request.endpoint == "manifests" for request in argocd.seen)

        assert by_name(reply(stage.client, REPO)["data"]["gitOpsPreview"])["web"]["changes"]["objects"] is None
        assert renderings() == 0
        stage.client.reply('{ gitOpsApp(name: "web") { manifests { objects } } }')
        assert renderings() == 1


def test_a_preview_leaves_what_queries_have_rendered_and_their_renderers_alone(repository, fleet):
    start = repository.commit("Start", written({"web/map.json": config_map("web")}))
    propose(repository, {"web/map.json": config_map("web", 2)})
    with fleet(compared(application("web"), start)) as stage:
        builder = stage.client.gateway.readers.render._builder
        builder._renderers.slots.run = None  # Any use of the queries' renderers fails.
        assert objects_of(by_name(preview(stage.client, EVERYTHING))["web"]) == [("ConfigMap", "web", "MODIFIED")]
        assert len(builder._results.cache) == 0


def test_credentials_in_a_proposal_are_masked(repository, fleet):
    repository.commit("Start", written({"root/map.json": config_map("root")}))
    helm = {"valuesObject": {"password": "hunter2-hunter2"}}
    new = application("new", repo="https://ann:hunter2-hunter2@git.example.test/other.git", source={"helm": helm})
    propose(repository, {"root/new.json": new})
    with fleet(parent("root")) as stage:
        text = json.dumps(reply(stage.client, REPO))
    assert ("spec.source.helm.valuesObject.password" in text, "hunter2" in text) == (True, False)


class TestInACluster:
    KNOWN, OTHER = "https://git.example.test/known", "https://git.example.test/other"
    installation = Installation(
        "lab",
        projects={name: Project("argocd", name, ("*",)) for name in ("azure", "crimson")},
        repo_secrets=(
            RepoSecret("a", KNOWN, project="azure", password="azure"),
            RepoSecret("b", KNOWN, project="crimson", password="crimson"),
            RepoSecret("c", OTHER, password="other", name="other"),
        ),
        clusters=(Cluster("theirs", "theirs", "https://theirs.example.test", "crimson", {}, {}),),
        capabilities=dict.fromkeys(("theirs", "https://theirs.example.test", "in-cluster"), Capabilities()),
    ).limited_to(Trust(((trust_key(KNOWN), "azure"),), frozenset({"theirs"})))

    def test_naming_another_project_gives_neither_its_secrets_nor_its_clusters(self):
        remotes = Remotes(GitOptions(allow=("*",)))
        assert remotes.get(self.KNOWN, "crimson", self.installation).origin.secret.password == "azure"
        assert (self.installation.clusters, list(self.installation.capabilities)) == ((), ["in-cluster"])

    def test_ssh_and_a_mirror_count_as_credentials(self):
        options = GitOptions(allow=("ssh://*", "https://*"), mirrors={self.OTHER: Path("mirror")})
        for url in (self.OTHER, "ssh://git@git.example.test/known"):
            with pytest.raises(Forbidden, match="withheld from a proposal"):
                Remotes(options).get(url, "azure", self.installation)

    def test_a_chart_repository_follows_the_same_rules(self):
        def password(url):
            repositories = ChartRepositories(GitOptions(allow=("https://*",)))
            found = repositories.get(url, "crimson", self.installation, passes_credentials=False, is_dependency=True)
            return found.secret.password

        assert (password(self.KNOWN), password(self.OTHER)) == ("azure", "")
        with pytest.raises(Forbidden, match="withheld from a proposal"):
            password("@other")

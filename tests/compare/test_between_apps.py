"""gitOpsCompare works across planes, repositories and tools, and says what it cannot compare."""

import json
from unittest import mock

import pytest

from gateway.render.helm.program import Helms
from tests.fleet.manifests import CHART, URL, helm_source, repository, tracking
from tests.subscriptions.stage import staged

OTHER_URL = "https://git.example/other.git"
QUERY = """query($from: ID!, $to: ID!) { gitOpsCompare(from: $from, to: $to) {
  changed commits { message } removedCommits { message } values { path before after }
  objects { name difference } images { before after } complete reason } }"""


def pod(namespace, tag):
    spec = {"containers": [{"name": "web", "image": f"web:{tag}"}]}
    return json.dumps(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": namespace}, "spec": spec}
    )


def directory(name, commit, url=URL):
    source = {"repoURL": url, "path": name, "targetRevision": "main"}
    return tracking(f"plain-{name}", source, commit, commit, destination={"namespace": name})


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    repo, other = repository(folder), repository(folder, OTHER_URL)
    pods = {f"{name}/pod.yaml": pod(name, tag) for name, tag in (("prod", 1), ("twin", 1), ("staging", 2))}
    first = repo.commit("First", CHART | pods)
    repo.git("branch", "hotfix", first)
    hotfix = repo.commit("Hotfix", {"chart/values.yaml": "replicas: 9\n"}, "hotfix")
    second = repo.commit("Second", {"chart/values.yaml": "replicas: 2\n"})
    elsewhere = other.commit("Elsewhere", {"moved/pod.yaml": pod("moved", 3)})
    helm = tracking("helm", helm_source(), hotfix, hotfix)
    applied = {
        "revision": hotfix,
        "resources": [{"kind": "Pod", "name": "web", "status": "Synced", "images": ["web:0"]}],
    }
    helm["status"]["operationState"] = {"phase": "Succeeded", "syncResult": applied}
    apps = [
        helm,
        tracking("never", helm_source(), second),
        *(directory(name, second) for name in ("prod", "twin", "staging")),
        directory("moved", elsewhere, OTHER_URL),
    ]
    with (
        mock.patch.object(Helms, "find", return_value=Helms()),
        staged(folder, apps, git_mirror=[f"{each.url}={each.folder}" for each in (repo, other)]) as stage,
    ):
        stage.add_plane("second", [tracking("helm", helm_source(), second, first, second)])
        yield stage.client


def ids(earlier, later):
    return {
        "from": f"GitOpsApp:files/argocd/{earlier}",
        "to": f"CdApp:{later if '/' in later else f'files/argocd/{later}'}",
    }


def test_across_planes_with_a_hotfix_that_only_the_first_has(client):
    changes = client.data(QUERY, **ids("helm", "second/argocd/helm"))
    assert (changes["commits"], changes["removedCommits"]) == ([{"message": "Second"}], [{"message": "Hotfix"}])
    assert changes["values"] == [{"path": "replicas", "before": 9, "after": 2}]
    assert changes["images"] is None and not changes["complete"] and "images" in changes["reason"]


def test_objects_pair_up_across_namespaces(client):
    assert client.data(QUERY, **ids("plain-prod", "plain-twin"))["objects"] == []
    changes = client.data(QUERY, **ids("plain-prod", "plain-staging"))
    assert changes["objects"] == [{"name": "web", "difference": "MODIFIED"}]
    assert (changes["commits"], changes["images"]) == ([], [{"before": "web:1", "after": "web:2"}])


def test_across_repositories_there_are_no_commits(client):
    changes = client.data(QUERY, **ids("plain-prod", "plain-moved"))
    assert (changes["commits"], changes["images"]) == (None, [{"before": "web:1", "after": "web:3"}])
    assert OTHER_URL in changes["reason"]


def test_across_tools_and_without_helm_only_images_are_compared(client):
    changes = client.data(QUERY, **ids("helm", "plain-staging"))
    assert (changes["values"], changes["objects"], changes["complete"]) == (None, None, False)
    assert changes["images"] == [{"before": "web:0", "after": "web:2"}]
    assert "values are not compared" in changes["reason"] and "cannot render Helm charts" in changes["reason"]


def test_an_app_does_not_differ_from_itself(client):
    changes = client.data(QUERY, **ids("helm", "helm"))
    assert (changes["changed"], changes["values"], changes["complete"]) == (False, [], True)


@pytest.mark.parametrize(
    ("arguments", "code", "start"),
    [
        (ids("absent", "helm"), "NOT_FOUND", "from: there is no such app"),
        (ids("helm", "never"), "NOT_FOUND", "to: GitOpsApp:files/argocd/never has no deploy"),
        (ids("helm", "helm") | {"to": "helm"}, "BAD_USER_INPUT", "to: expected GitOpsApp:"),
    ],
)
def test_an_error_names_the_argument(client, arguments, code, start):
    found_code, message = client.error(QUERY, **arguments)
    assert found_code == code and message.startswith(start)

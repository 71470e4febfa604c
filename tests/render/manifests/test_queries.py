"""`inputs` and `manifests`, asked of a running gateway."""

import json
from contextlib import contextmanager

import pytest

from tests.lab import fleet, tools
from tests.render.helm.building import chart
from tests.render.manifests.building import URL, config_map, deployment, kustomization
from tests.running import serving

pytestmark = pytest.mark.slow

FILES = chart("web", "", at="chart/") | {
    "base/kustomization.yaml": kustomization(resources=["web.yaml"]),
    "base/web.yaml": deployment(),
    "overlay/kustomization.yaml": kustomization(
        resources=["../base"], secretGenerator=[{"name": "db", "literals": ["word=swordfish"]}]
    ),
    "plain/map.yaml": config_map("map", password="swordfish", colour="red"),
    "broken/kustomization.yaml": kustomization(resources=["gone.yaml"]),
}


@pytest.fixture
def gateway(tmp_path, repository, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    first = repository.commit("Add", FILES)
    second = repository.commit("Upgrade", {"base/web.yaml": deployment(image="nginx:1.26")})

    def application(path):
        source = {"repoURL": URL, "path": path, "targetRevision": "main"}
        history = [{"id": 0, "revision": first, "source": source, "deployedAt": "2026-01-01T00:00:00Z"}]
        status = {"sync": {"status": "OutOfSync", "revision": second}, "history": history}
        spec = {"destination": {"namespace": "shop"}, "source": source}
        return fleet.resource(fleet.ARGO, "Application", path, "argocd") | {"spec": spec, "status": status}

    @contextmanager
    def start(*folders):
        (tmp_path / "apps.json").write_text("\n".join(json.dumps(application(path)) for path in folders))
        with serving(files=[str(tmp_path / "apps.json")], git_mirror=[f"{URL}={repository.folder}"]) as client:
            yield client

    return start


def each_app(selection):
    return f"{{ gitOpsApps {{ nodes {{ {selection} }} }} }}"


def test_an_app_and_its_deploy_are_rendered_at_their_own_commits(gateway):
    selection = "inputs { paths { path } complete } manifests { images complete } history { manifests { images } }"
    with gateway("overlay") as client:
        (node,) = client.data(each_app(selection))["nodes"]
    read = ["base/kustomization.yaml", "base/web.yaml", "overlay/kustomization.yaml"]
    assert node == {
        "inputs": {"paths": [{"path": path} for path in read], "complete": True},
        "manifests": {"images": ["nginx:1.26"], "complete": True},
        "history": [{"manifests": {"images": ["nginx:1.25"]}}],
    }


def test_objects_are_chosen_by_kind_and_name_and_are_masked(gateway):
    selection = 'manifests { secrets: objects(kind: "Secret") maps: objects(name: "map") }'
    with gateway("overlay", "plain") as client:
        overlay, plain = (node["manifests"] for node in client.data(each_app(selection))["nodes"])
    assert [item["data"] for item in overlay["secrets"]] == [{"word": "***"}]
    assert [item["data"] for item in plain["maps"]] == [{"password": "***", "colour": "red"}]
    assert overlay["maps"] == plain["secrets"] == []


def test_a_broken_app_costs_only_its_own_field(gateway):
    with gateway("broken", "chart", "plain") as client:
        reply = client.reply(each_app("manifests { complete }"))
    assert [node["manifests"] for node in reply["data"]["gitOpsApps"]["nodes"]] == [None, *[{"complete": True}] * 2]
    (error,) = reply["errors"]
    assert "broken/gone.yaml" in error["message"]

"""Apps with several sources, a hydrator or no revision."""

import json

import pytest

from gateway.render.inputs.records import Role
from gateway.render.request import request_for
from gateway.render.state import AppState
from tests.render.helm.building import FILES, app, chart
from tests.render.manifests.building import URL, config_map, deployment, kustomization, names, only, paths


async def read(render, one):
    requests = [request_for(AppState.compared(one), FILES)]
    return only(await render.reader.get_inputs(requests)), only(await render.reader.get_manifests(requests))


async def test_several_sources_are_joined_in_order_and_a_chart_is_reported(render, repository):
    files = chart("web", "", at="chart/") | {
        "plain/a.yaml": deployment("plain", "redis:7"),
        "overlay/kustomization.yaml": kustomization(resources=["a.yaml"]),
        "overlay/a.yaml": deployment("overlay"),
    }
    commit = repository.commit("Add", files)
    sources = [{"repoURL": URL, "path": path} for path in ("plain", "chart", "overlay")]
    inputs, manifests = await read(render, app(sources, [commit] * 3))
    assert paths(inputs) == set(files)
    assert (names(manifests), manifests.images) == (["plain", "overlay"], ("nginx:1.25", "redis:7"))
    assert "cannot render Helm charts" in manifests.reason


async def test_the_extension_filter_can_be_switched_off(render):
    files = {"app/a.sealed": config_map("a"), "app/b.yaml": config_map("b")}
    directory = {"disableExtensionFilter": True, "include": "*.sealed"}
    assert names(await render.manifests(files, directory=directory)) == ["a"]


async def test_a_hydrated_app_has_the_inputs_of_both_sources_and_the_hydrated_objects(render, repository):
    dry = repository.commit("Dry", {"dry/kustomization.yaml": kustomization(resources=[])})
    record = json.dumps({"drySha": dry, "repoURL": URL})
    hydrated = repository.commit("Hydrate", {"out/hydrator.metadata": record, "out/a.yaml": config_map("a")}, "live")
    hydrator = {"drySource": {"repoURL": URL, "path": "dry"}, "syncSource": {"targetBranch": "live", "path": "out"}}
    operation = {"lastSuccessfulOperation": {"drySHA": dry, "hydratedSHA": hydrated}}
    source = {"repoURL": URL, "path": "out", "targetRevision": "live"}
    one = app(source, hydrated, spec={"sourceHydrator": hydrator}, sourceHydrator=operation)
    inputs, manifests = await read(render, one)
    assert [(each.role, each.paths) for each in inputs.repositories] == [
        (Role.SOURCE, ("dry/kustomization.yaml",)),
        (Role.HYDRATED, ("out/a.yaml",)),
    ]
    assert names(manifests) == ["a"]


@pytest.mark.parametrize(("state", "release"), [("compared", "2"), ("deployed", "1"), ("never compared", "3")])
async def test_a_hydrated_chart_has_the_objects_of_its_hydrated_commit(render, repository, state, release):
    dry = repository.commit("Dry", chart("web", at="dry/") | {"dry/templates/a.yaml": config_map("dry")})
    record = {"out/hydrator.metadata": json.dumps({"drySha": dry, "repoURL": URL}), "out/README.md": "# Hydrated\n"}
    first, second, _ = (
        repository.commit("Hydrate", record | {"out/manifest.yaml": config_map(number)}, "live")
        for number in ("release-1", "release-2", "release-3")
    )
    dry_source = {"repoURL": URL, "path": "dry", "targetRevision": "main", "helm": {"releaseName": "dry"}}
    spec = {"sourceHydrator": {"drySource": dry_source, "syncSource": {"targetBranch": "live", "path": "out"}}}
    source = {"repoURL": URL, "path": "out", "targetRevision": "live"}
    history = [{"id": 0, "revision": first, "source": source, "deployedAt": "2026-11-01T10:00:00Z"}]
    one = app(source, second, spec=spec, history=history, sourceType="Directory")
    states = {
        "compared": AppState.compared(one),
        "deployed": AppState.deployed(one, one.deploys[0]),
        "never compared": AppState.compared(app(source, None, spec=spec, sync={})),
    }
    (manifests,) = await render.reader.get_manifests([request_for(states[state], render.installation)])
    assert (names(manifests), manifests.reason) == ([f"release-{release}"], None)


async def test_an_unresolved_revision_is_unknown_and_not_empty(render):
    inputs, manifests = await read(render, app({"repoURL": URL, "path": "app"}, "main"))
    assert "has not resolved" in inputs.reason and "has not resolved" in manifests.reason


async def test_secrets_are_masked_in_lists_templates_and_annotations(render):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"colour": "swordfish"}}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(secret)}
    documents = [
        {"kind": "List", "items": [secret | {"metadata": {"name": "db", "annotations": applied}}]},
        {"kind": "Template", "metadata": {"name": "template"}, "objects": [secret]},
        secret | {"metadata": {"name": "text"}, "stringData": "swordfish"},
    ]
    manifests = await render.manifests({"app/a.yaml": "\n---\n".join(map(json.dumps, documents))})
    assert names(manifests) == ["db", "template", "text"]
    assert "swordfish" not in json.dumps(manifests.objects)

"""Values, source types and the `value` filter, asked of a running gateway."""

import json
from contextlib import contextmanager

import pytest

from gateway.settings import load_settings
from tests.lab import fleet
from tests.lab.git import Repository
from tests.lab.processes import wait_for
from tests.render.helm.building import chart
from tests.running import serving

URL, CLOSED = "https://git.example.test/cfg", "https://git.example.test/closed"
PACKAGED = {"repoURL": "https://charts.example.test", "chart": "web", "targetRevision": "1.0.0"}
VALUES = "helmValues { values complete reason }"
FILES = chart("web", "replicas: 1\n", at="web/") | {
    "web/one.yaml": "one: 1\n",
    "web/two.yaml": "two: 2\n",
    "web/documents.yaml": "replicas: 2\n---\nreplicas: 3\n",
    "overlay/kustomization.yaml": "",
    "plain/pod.yaml": "kind: Pod\n",
    "patched/Chart.yaml": "name: patched\n",
    "patched/.argocd-source.yaml": "plugin: {name: mine}\n",
}


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "cfg.git", URL)
    repository.head = repository.commit("Add", FILES)
    return repository


@pytest.fixture
def gateway(tmp_path, repository):
    @contextmanager
    def start(*objects, **settings):
        (tmp_path / "apps.json").write_text("\n".join(map(json.dumps, objects)))
        mirror = f"{URL}={repository.folder}"
        with serving(files=[str(tmp_path / "apps.json")], git_mirror=[mirror], **settings) as client:
            yield client

    return start


def folder(path="web", url=URL, **helm):
    return {"repoURL": url, "path": path, "targetRevision": "main"} | ({"helm": helm} if helm else {})


def application(name, sources, revisions=None, **status):
    """An app with no status, unless it is given the revisions at which it was compared."""
    if revisions is not None:
        status["sync"] = {"status": "Synced", "revisions": revisions}
    spec = {"destination": {"namespace": "shop"}, "sources": sources}
    return fleet.resource(fleet.ARGO, "Application", name, "argocd") | {"spec": spec, "status": status or None}


def by_name(client, selection):
    nodes = client.data(f"{{ gitOpsApps {{ nodes {{ name {selection} }} }} }}")["nodes"]
    return {node.pop("name"): node for node in nodes}


def filtered(client, where):
    """Return the names of the apps that match, and the messages of the reply's errors."""
    reply = client.reply("query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }", where=where)
    listed = (reply["data"] or {}).get("gitOpsApps") or {"nodes": []}
    return [node["name"] for node in listed["nodes"]], [error["message"] for error in reply.get("errors", ())]


def test_an_app_is_in_doubt_under_a_filter_and_its_negation_unless_a_read_layer_decides(gateway):
    def tagged(tag):
        return application(tag, [PACKAGED | {"helm": {"valuesObject": {"image": {"tag": tag}}}}], ["1.0.0"])

    term = {"value": {"path": "image.tag", "equals": "v1"}}
    with gateway(application("unset", [PACKAGED], ["1.0.0"]), tagged("v1"), tagged("v2")) as client:
        for where, expected in ((term, ["v1"]), ({"not": term}, ["v2"])):
            names, (error,) = filtered(client, where)
            assert names == expected
            assert "1 of the apps" in error and "argocd/unset" in error and "chart web 1.0.0" in error


def test_an_app_whose_revision_was_not_resolved_is_in_doubt(gateway):
    with gateway(application("failed", [folder()], ["main"])) as client:
        names, (error,) = filtered(client, {"not": {"value": {"path": "replicas"}}})
        assert names == []
        assert "has not resolved" in error


def test_each_helm_source_has_its_values_and_is_seen_by_the_filter(gateway, repository):
    sources = [{"repoURL": URL, "ref": "cfg"}, folder(valueFiles=["one.yaml"]), folder(valueFiles=["two.yaml"])]
    later = repository.commit("Change", {"web/two.yaml": "two: 3\n"})
    history = [{"id": 0, "sources": sources, "revisions": [repository.head] * 3}]
    mixed = application("mixed", [PACKAGED, sources[2]], ["1.0.0", later])
    with gateway(application("shop", sources, [later] * 3, history=history), mixed) as client:
        shop = by_name(client, f"{VALUES} sources {{ {VALUES} }} history {{ sources {{ {VALUES} }} }}")["shop"]
        for listed, two in ((shop["sources"], 3), (shop["history"][0]["sources"], 2)):
            values = [source["helmValues"] and source["helmValues"]["values"] for source in listed]
            assert values == [None, {"replicas": 1, "one": 1}, {"replicas": 1, "two": two}]
        assert shop["helmValues"] == shop["sources"][1]["helmValues"]
        assert filtered(client, {"value": {"path": "two", "equals": 3}}) == (["mixed", "shop"], [])
        names, (error,) = filtered(client, {"not": {"value": {"path": "two", "equals": 4}}})
        assert names == ["shop"]
        assert "argocd/mixed" in error


def test_a_sources_type_comes_from_the_status_the_spec_or_git(gateway, repository):
    declared = [{"repoURL": CLOSED, "ref": "cfg"}, PACKAGED, folder(url=CLOSED) | {"kustomize": {"namePrefix": "a"}}]
    in_git = [folder(path) for path in ("web", "overlay", "plain", "patched", "absent")]
    untold = [folder(url=CLOSED), {"repoURL": "oci://registry.example.test/web", "path": "."}]
    history = [{"id": 0, "sources": [folder("overlay")], "revisions": [repository.head]}]
    reported = application("reported", [folder()], [repository.head], sourceTypes=["Plugin"], history=history)
    apps = (application("declared", declared), application("git", in_git), application("untold", untold), reported)
    with gateway(*apps) as client:
        found = by_name(client, "sources { type } history { sources { type } } helmValues { complete }")
    assert {name: [source["type"] for source in app["sources"]] for name, app in found.items()} == {
        "declared": ["REF", "HELM", "KUSTOMIZE"],
        "git": ["HELM", "KUSTOMIZE", "DIRECTORY", "PLUGIN", None],
        "untold": [None, None],
        "reported": ["PLUGIN"],
    }
    assert found["reported"]["history"] == [{"sources": [{"type": "KUSTOMIZE"}]}]
    assert found["reported"]["helmValues"] is None


def test_a_helm_deploy_keeps_its_values_after_a_plugin_has_claimed_the_folder(gateway, repository):
    history = [{"id": 0, "sources": [folder(valueFiles=["one.yaml"])], "revisions": [repository.head]}]
    shop = application("shop", [folder()], [repository.head], sourceTypes=["Plugin"], history=history)
    with gateway(shop) as client:
        found = by_name(client, "lastDeploy { helmValues { values } }")
    assert found["shop"]["lastDeploy"]["helmValues"] == {"values": {"replicas": 1, "one": 1}}


def test_a_source_that_was_edited_since_it_was_compared_is_read_at_the_head(gateway, repository):
    shop = application("shop", [folder()], [repository.head], sourceTypes=["Kustomize"])
    shop["status"]["sync"]["comparedTo"] = {"sources": [folder("overlay")]}
    with gateway(shop) as client:
        (source,) = by_name(client, "sources { type helmValues { values } }")["shop"]["sources"]
    assert source == {"type": "HELM", "helmValues": {"values": {"replicas": 1}}}


def test_an_app_with_no_status_follows_the_head(gateway, repository):
    selection = f"{VALUES} declaration {{ revision }}"
    hydrated = application("hydrated", [])
    hydrator = {"drySource": folder(valueFiles=["one.yaml"]), "syncSource": {"targetBranch": "live", "path": "out"}}
    hydrated["spec"]["sourceHydrator"] = hydrator

    def at(commit, one):
        values = {"values": {"replicas": 1, "one": one}, "complete": True, "reason": None}
        expected = {"helmValues": values, "declaration": {"revision": commit}}
        return {"shop": expected, "hydrated": expected}

    with gateway(application("shop", [folder(valueFiles=["one.yaml"])]), hydrated, git_poll_seconds=1) as client:
        assert by_name(client, selection) == at(repository.head, 1)
        moved = repository.commit("Change", {"web/one.yaml": "one: 5\n"})
        wait_for("the new head", lambda: by_name(client, selection) == at(moved, 5))
        assert filtered(client, {"value": {"path": "one", "equals": 5}}) == (["hydrated", "shop"], [])


def test_an_app_with_no_status_gets_a_reason_and_never_an_error(gateway):
    inline = {"valuesObject": {"replicas": 2}}
    from_ref = PACKAGED | {"helm": inline | {"valueFiles": ["$cfg/prod.yaml"]}}
    cases = {
        "packaged": ([PACKAGED | {"helm": inline}], "chart web 1.0.0"),
        "range": ([PACKAGED | {"targetRevision": "1.*", "helm": inline}], "chart web 1.*"),
        "closed": ([folder(url=CLOSED, **inline)], "--git-allow"),
        "closed-ref": ([{"repoURL": CLOSED, "ref": "cfg"}, from_ref], "prod.yaml is not read"),
        "no-branch": ([folder(**inline) | {"targetRevision": "mian"}], "no branch or tag"),
        "no-commit": ([folder(**inline) | {"targetRevision": "1" * 40}], "1111111"),
        "no-file": ([folder(valueFiles=["absent.yaml"], **inline)], "there is no file web/absent.yaml"),
    }
    broken = application("broken", [PACKAGED | {"helm": {"values": "a: ["}}])
    with gateway(broken, *(application(name, sources) for name, (sources, _) in cases.items())) as client:
        found = by_name(client, f"{VALUES} declaration {{ path }} findings {{ kind }}")
    assert "the inline values, line" in found["broken"]["helmValues"]["reason"]
    for name, (_, reason) in cases.items():
        values = found[name]["helmValues"]
        assert (values["values"], values["complete"], found[name]["declaration"]) == ({"replicas": 2}, False, None)
        assert reason in values["reason"]


@pytest.mark.parametrize(
    ("label", "setting", "replicas"),
    [(None, "auto", 2), ("v3.4.3", "auto", 2), ("v3.10.0", "auto", 3), ("v3.5.1", "3", 2), (None, "4", 3)],
)
@pytest.mark.slow
def test_the_helm_version_is_the_setting_or_else_the_one_that_argo_cd_ships(gateway, label, setting, replicas):
    labels = {"app.kubernetes.io/version": label} if label else {}
    config_map = fleet.resource("v1", "ConfigMap", "argocd-cm", "argocd", labels=labels)
    with gateway(
        config_map, application("shop", [folder(valueFiles=["documents.yaml"])]), helm_version=setting
    ) as client:
        shop = by_name(client, "helmValues { values complete } declaration { values }")["shop"]
    assert shop["helmValues"].pop("complete") is (label is not None or setting != "auto")
    assert shop["helmValues"] == shop["declaration"] == {"values": {"replicas": replicas}}


@pytest.mark.parametrize(("label", "expands"), [(None, True), ("v3.4.0", True), ("1.0.0", True), ("v3.3.6", False)])
@pytest.mark.slow
def test_a_glob_is_expanded_only_from_argo_cd_3_4(gateway, label, expands):
    labels = {"app.kubernetes.io/version": label} if label else {}
    config_map = fleet.resource("v1", "ConfigMap", "argocd-cm", "argocd", labels=labels)
    globbed = application("shop", [folder(valueFiles=["document?.yaml"])])
    with gateway(config_map, globbed, helm_version="3") as client:
        found = by_name(client, "helmValues { values complete reason }")["shop"]["helmValues"]
    assert found["complete"] is expands
    if expands:
        assert found["values"] == {"replicas": 2}
    else:
        assert "expands globs in valueFiles only from release 3.4" in found["reason"]


def test_the_helm_version_may_be_a_number_in_a_configuration_file(tmp_path):
    (tmp_path / "gateway.yaml").write_text("helm-version: 4\ndemo: true\n")
    assert load_settings({}, tmp_path / "gateway.yaml").helm_version == "4"


def test_an_app_whose_revision_was_not_resolved_has_incomplete_values_unless_another_tool_renders_it(gateway):
    apps = (
        application("helm", [folder(valuesObject={"replicas": 2})], ["main"]),
        application("chart", [PACKAGED | {"targetRevision": "1.*"}], []),
        application("kustomize", [folder("overlay") | {"kustomize": {"namePrefix": "a"}}], ["main"]),
    )
    with gateway(*apps) as client:
        found = by_name(client, f"{VALUES} sources {{ {VALUES} }}")
    assert found.pop("kustomize") == {"helmValues": None, "sources": [{"helmValues": None}]}
    assert found["helm"]["helmValues"]["values"] == {"replicas": 2}
    for app in found.values():
        assert app["helmValues"] == app["sources"][0]["helmValues"]
        assert not app["helmValues"]["complete"]
        assert "Argo CD has not resolved its revision" in app["helmValues"]["reason"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (folder() | {"directory": {}}, "HELM"),
        (folder() | {"directory": {"recurse": False, "jsonnet": {"tlas": []}}}, "HELM"),
        (folder(valueFiles=["one.yaml"]) | {"directory": {"recurse": False}, "kustomize": {"images": []}}, "HELM"),
        (folder("overlay") | {"helm": {"valueFiles": []}}, "KUSTOMIZE"),
        (folder() | {"directory": {"exclude": "*.json"}}, "DIRECTORY"),
        (folder() | {"directory": {"jsonnet": {"libs": ["vendor"]}}}, "DIRECTORY"),
        (folder() | {"plugin": {}}, "PLUGIN"),
    ],
)
@pytest.mark.slow
def test_a_block_that_sets_nothing_chooses_no_tool_unless_it_is_a_plugins(gateway, source, expected):
    with gateway(application("shop", [source])) as client:
        shop = by_name(client, "sources { type } helmValues { complete }")["shop"]
    assert shop == {"sources": [{"type": expected}], "helmValues": {"complete": True} if expected == "HELM" else None}

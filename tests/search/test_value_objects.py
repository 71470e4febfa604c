"""`deployedValue` for an app whose objects are not all of one state."""

import pytest

from gateway.search import value_objects
from tests.compare.commit_cases import after_operation, config_map, folder, reading
from tests.fleet.manifests import URL, repository
from tests.lab import tools
from tests.render.helm.building import chart
from tests.search.searching import Found, search
from tests.subscriptions.stage import staged

pytestmark = pytest.mark.slow

CHART = folder("chart")
TEMPLATE = """
{{- range $name := list "a" "b" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}}
data: {own: "{{ get $.Values $name }}", shared: "{{ $.Values.shared }}"}
{{- end }}
"""


def values(a, b, shared):
    return {"chart/values.yaml": f"{{a: {a}, b: {b}, shared: {shared}, unused: 1}}"}


@pytest.fixture
def git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    repo = repository(tmp_path)
    files = chart("web", None, [], "chart/") | {"chart/templates/all.yaml": TEMPLATE}
    repo.first = repo.commit("Begin", files | values(1, "old", "false"))
    return repo


def serve(tmp_path, git, *apps):
    return staged(tmp_path, list(apps), git_mirror=[f"{URL}={git.folder}"], git_allow=[URL])


def runs(stage, path, value):
    """Tell whether the one app runs the value. None if it is in doubt."""
    found = search(stage.client, {"deployedValue": {"path": path, "equals": value}})
    return None if found.in_doubt else bool(found.matching)


def out_of_sync(compared, deployed, name="web", **objects):
    return reading(name, CHART, compared, deployed, sync="OutOfSync", objects=objects)


def test_a_search_warns_that_a_pending_change_can_hide_an_edit_by_hand(tmp_path, git):
    head = git.commit("Release", values(2, "old", "false"))
    apps = [out_of_sync(head, git.first, a="OutOfSync", b="Synced"), reading("synced", CHART, head, head)]
    query = """query($name: [String!]) {
      gitOpsApps(where: {name: $name, deployedValue: {path: "a", equals: 1}}) { totalCount } }"""
    with serve(tmp_path, git, *apps) as stage:
        behind, synced = (stage.client.reply(query, name=[name]) for name in ("web", "synced"))
    (warning,) = behind["extensions"]["warnings"]
    assert (behind["data"]["gitOpsApps"]["totalCount"], warning["code"]) == (1, "EDITS_NOT_SEEN")
    assert "argocd/web" in warning["message"]
    assert synced == {"data": {"gitOpsApps": {"totalCount": 0}}}


def test_after_a_failed_sync_the_objects_that_use_a_value_decide(tmp_path, git):
    tried = git.commit("Release", values(2, "new", "true"))
    head = git.commit("Release again", values(3, "new", "true"))
    item = after_operation(out_of_sync(head, git.first, a="OutOfSync", b="OutOfSync"), tried, "a", phase="Failed")
    with serve(tmp_path, git, item) as stage:
        assert [runs(stage, "a", value) for value in (1, 2, 3)] == [False, True, False]
        assert [runs(stage, "b", value) for value in ("old", "new")] == [True, False]
        assert [runs(stage, "shared", value) for value in (False, True)] == [None, None]


def test_an_edit_by_hand_leaves_the_values_of_its_object_in_doubt_until_it_is_committed(tmp_path, git):
    pending = git.commit("Release b", values(1, "new", "false"))
    committed = git.commit("Keep the edit", values(7, "new", "false"))
    with serve(tmp_path, git, out_of_sync(pending, git.first, a="Synced", b="OutOfSync")) as stage:
        assert runs(stage, "a", 1) is True
        stage.put(out_of_sync(pending, git.first, a="OutOfSync", b="OutOfSync"))
        assert [runs(stage, "a", 1), runs(stage, "a", 7), runs(stage, "shared", False)] == [None, None, None]
        assert [runs(stage, "b", "old"), runs(stage, "unused", 1), runs(stage, "absent", 1)] == [True, True, False]
        stage.put(out_of_sync(committed, git.first, a="Synced", b="OutOfSync"))
        assert [runs(stage, "a", 1), runs(stage, "a", 7), runs(stage, "b", "old")] == [False, True, True]


def test_a_search_renders_only_so_many_apps(tmp_path, git, monkeypatch):
    monkeypatch.setattr(value_objects, "MAX_RENDERED_APPS", 0)
    edited = out_of_sync(git.first, git.first, "edited", a="OutOfSync", b="Synced")
    with serve(tmp_path, git, edited, reading("whole", CHART, git.first, git.first)) as stage:
        assert search(stage.client, {"deployedValue": {"path": "b", "equals": "old"}}) == Found({"whole"}, {"edited"})


def test_an_edit_by_hand_is_noticed_after_a_commit_for_another_app(tmp_path, git):
    unrelated = git.commit("Add a note", {"README": "Text."})
    released = git.commit("Release a", values(2, "old", "false"))
    edited = out_of_sync(unrelated, git.first, "edited", a="OutOfSync", b="Synced")
    pending = out_of_sync(released, git.first, "pending", a="OutOfSync", b="Synced")
    with serve(tmp_path, git, edited, pending) as stage:
        assert search(stage.client, {"deployedValue": {"path": "a", "equals": 1}}) == Found({"pending"}, {"edited"})
        assert search(stage.client, {"deployedValue": {"path": "b", "equals": "old"}}) == Found({"pending", "edited"})


def test_a_synced_object_of_the_same_name_hides_no_edit(tmp_path, git):
    item = out_of_sync(git.first, git.first, a="OutOfSync", b="Synced")
    item["status"]["resources"].append({"kind": "ConfigMap", "name": "a", "namespace": "other", "status": "Synced"})
    with serve(tmp_path, git, item) as stage:
        assert runs(stage, "a", 1) is None


def test_a_null_that_is_synced_at_the_same_commit_removes_the_value(tmp_path, git):
    def with_null(sync, *deployed):
        item = reading("web", recorded, git.first, *deployed, sync=sync)
        item["spec"]["source"] = item["status"]["sync"]["comparedTo"]["source"] = written
        return item

    recorded, written = (folder("chart", helm={"valuesObject": each}) for each in ({"x": 1}, {"x": 1, "a": None}))
    with serve(tmp_path, git, reading("web", recorded, git.first, git.first)) as stage:
        stage.put(with_null("OutOfSync", git.first))
        assert runs(stage, "a", 1) is True
        stage.put(with_null("Synced", git.first, git.first))
        assert runs(stage, "a", 1) is False


def test_values_that_depend_on_the_project_are_in_doubt_unless_the_app_is_synced(tmp_path, git):
    deployed = git.commit("Add the projects", {"chart/default.yaml": "a: 10", "chart/other.yaml": "a: 20"})
    released = git.commit("Release b", values(1, "new", "false"))
    source = folder("chart", helm={"valueFiles": ["$ARGOCD_APP_PROJECT_NAME.yaml"]})
    with serve(tmp_path, git, reading("web", source, deployed, deployed)) as stage:
        assert runs(stage, "a", 10) is True
        stage.put(reading("web", source, released, deployed, sync="OutOfSync", project="other"))
        assert [runs(stage, "a", 10), runs(stage, "a", 20)] == [None, None]


def test_a_value_that_a_failed_sync_without_helm_has_overwritten_does_not_match(tmp_path, git):
    plain = git.commit("Leave Helm", {"plain/a.json": config_map("a", 99)})
    item = reading("web", folder("plain"), plain, git.first, sync="OutOfSync", objects={"a": "Synced"})
    after_operation(item, plain, "a", phase="Failed")
    item["status"]["history"][0]["source"] = CHART
    item["status"]["sourceType"] = "Directory"
    with serve(tmp_path, git, item) as stage:
        assert [runs(stage, "a", 1), runs(stage, "absent", 1)] == [None, False]

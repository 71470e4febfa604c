"""`deployedValue` for an app whose objects are not all of one state."""

import pytest

from gateway.search import value_objects
from tests.compare.commit_cases import after_operation, folder, reading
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

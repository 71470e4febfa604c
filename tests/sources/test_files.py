import errno
import json
import os
from pathlib import Path

import pytest
import yaml

from gateway.errors import StartupError
from gateway.model.kinds import FeedState, Kind
from gateway.sources.files import load_files
from gateway.sources.null_fields import with_nulls_as_stored
from tests.lab.fleet import resource
from tests.lab.kubernetes import collection_path
from tests.sources.kubernetes.running import app
from tests.sources.recording import RecordingSink

UPSTREAM = Path(__file__).parents[3] / "shared/upstream"
APPS, SECRETS = (Kind.APPLICATION, "files"), (Kind.SECRET, "files")


def load(*paths, exclude=()):
    sink = RecordingSink()
    load_files(paths, sink, exclude=exclude)
    return sink.feeds


def gaps(feeds):
    """The kinds, and the names of the ConfigMaps, that are not wholly known."""
    failed = (key for key, feed in feeds.items() if feed.state is FeedState.FAILED)
    return {scope if kind is Kind.CONFIG_MAP else kind.name for kind, scope in failed}


def write(path, *documents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(*documents) if path.suffix == ".json" else yaml.safe_dump_all(documents))
    return path


def test_reads_folders_of_documents_and_lists(tmp_path):
    write(tmp_path / "a.yaml", app("a"), None, resource("apps/v1", "Deployment", "x"), app("b", None))
    write(tmp_path / "in/list.yml", {"kind": "List", "items": [app("c", api_version="apps.hanzo.ai/v1")]})
    typed = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationList", "items": [{"metadata": {"name": "d"}}]}
    write(tmp_path / "in/raw.json", typed)
    write(tmp_path / ".git/hidden.yaml", app("hidden"))
    write(tmp_path / "palette.yaml", resource("spectrocloud.palette.crossplane.io/v1alpha1", "Application", "p"))
    (tmp_path / "in/up").symlink_to(tmp_path)
    feeds = load(tmp_path)
    assert sorted(feeds[APPS].records) == [("argocd", name) for name in "abcd"]
    assert list(feeds[Kind.PALETTE_APP, "files"].records) == [("", "p")]
    assert {kind for kind, _ in feeds} == set(Kind)
    assert feeds.pop(SECRETS).state is FeedState.FORBIDDEN
    assert {feed.state for feed in feeds.values()} == {FeedState.LIVE}


def test_the_later_duplicate_wins_and_a_malformed_object_costs_only_itself(tmp_path, caplog):
    file = write(tmp_path / "a.yaml", app("a"), app("bad", project=[1]), app("a", project="later"))
    assert [record.project for record in load(file)[APPS].records.values()] == ["later"]
    assert f"{file}, line 9: Application argocd/bad is left out: Expected `str" in caplog.text
    assert f"Application argocd/a replaces the one at {file}, line 1" in caplog.text


def test_a_misspelt_kind_is_not_passed_over_in_silence(tmp_path, caplog):
    file = write(tmp_path / "a.yaml", app("a"), app("b") | {"kind": "application"})
    assert list(load(file)[APPS].records) == [("argocd", "a")]
    assert "its kind is 'application', not Application" in caplog.text


def test_settings_count_only_in_argocds_namespace_and_malformed_is_not_empty(tmp_path, caplog):
    labels = {"argocd.argoproj.io/secret-type": "cluster"}
    file = write(
        tmp_path / "a.yaml",
        resource("v1", "Secret", "good", labels=labels),
        resource("v1", "Secret", "bad", labels=labels) | {"data": {"config": "hunter2!"}},
        resource("v1", "Secret", "foreign", "tenant", labels=labels),
        resource("v1", "ConfigMap", "argocd-rbac-cm") | {"data": {"policy.default": True}},
    )
    feeds = load(file)
    assert (feeds[SECRETS].state, feeds[SECRETS].names) == (FeedState.LIVE, ["good"])
    assert feeds[Kind.CONFIG_MAP, "argocd-rbac-cm"].state is FeedState.FAILED
    assert "--argocd-namespace" in caplog.text and "hunter2" not in caplog.text


def test_a_missing_or_broken_file_is_refused(tmp_path):
    with pytest.raises(StartupError, match="holds no"):
        load(tmp_path)
    with pytest.raises(StartupError, match=r"a\.yaml: No such file"):
        load(tmp_path / "a.yaml")
    (tmp_path / "a.yaml").write_text("a: 1\nb: c: d\n")
    with pytest.raises(StartupError, match=r"a\.yaml, line 2"):
        load(tmp_path / "a.yaml")
    with pytest.raises(StartupError, match=r"a\.yaml, line 2"):
        load(tmp_path, tmp_path / "a.yaml")


def test_an_unrelated_broken_file_in_a_folder_is_skipped_with_a_warning(tmp_path, caplog):
    write(tmp_path / "app.yaml", app("a"))
    (tmp_path / "tsconfig.json").write_text('{"a": 1 // note\n"b": 2}')
    (tmp_path / "workflow.yaml").write_text("apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nspec: {{ a }}\n")
    (tmp_path / "dangling.yaml").symlink_to(tmp_path / "gone")
    os.mkfifo(tmp_path / "pipe.yaml")
    assert load(tmp_path)[APPS].names == ["a"]
    for name in ("tsconfig.json", "workflow.yaml", "dangling.yaml", "pipe.yaml"):
        assert f"Skipped {tmp_path / name}" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n\tname: a\n", {"APPLICATION"}),
        ('{"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSetList", "items": [', {"APP_SET"}),
        ("apiVersion: [argoproj\nkind: AppProject\n", {"PROJECT"}),
        ("kind: ConfigMap\nmetadata: {name: argocd-rbac-cm\n", {"argocd-rbac-cm"}),
        ("kind: ConfigMap\nmetadata: {name: argocd-cmd-params-cm\n", {"argocd-cmd-params-cm"}),
        ("kind: ConfigMap\nmetadata: {name: argocd-cm\n", {"argocd-cm", "argocd-rbac-cm"}),
        ("kind: Secret\nmetadata:\n  labels: {argocd.argoproj.io/secret-type: cluster\n", {"SECRET"}),
        ("kind: Secret\nmetadata: {labels: {argocd.argoproj.io/secret-type: repository", {"SECRET", "argocd-rbac-cm"}),
        ("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: [a]}\n", {"APPLICATION"}),
        ("apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: b}\nspec: 1\n", {"APPLICATION"}),
    ],
)
def test_a_broken_file_that_seems_to_hold_a_served_object_leaves_a_gap_unless_excluded(
    tmp_path, text, unknown, encoding
):
    write(tmp_path / "app.yaml", app("a"))
    (tmp_path / "broken.yaml").write_text(text, encoding)
    feeds = load(tmp_path)
    assert (feeds[APPS].names, gaps(feeds)) == (["a"], unknown)
    assert gaps(load(tmp_path, exclude=["broken.yaml"])) == set()


@pytest.mark.parametrize("method", ["read_bytes", "iterdir"])
def test_what_cannot_be_opened_may_hold_anything(tmp_path, monkeypatch, method):
    write(tmp_path / "app.yaml", app("a"))
    write(tmp_path / "closed/closed.yaml", app("b"))
    real = getattr(Path, method)

    def refuse(path):  # File modes would not stop root.
        if path.stem == "closed":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    monkeypatch.setattr(Path, method, refuse)
    feeds = load(tmp_path)
    assert feeds[APPS].names == ["a"]
    assert gaps(feeds) >= {"APPLICATION", "APP_SET", "PROJECT", "SECRET", "argocd-rbac-cm"}


def test_a_broken_kustomization_puts_in_doubt_only_what_was_replaced(tmp_path):
    write(tmp_path / "base/app.yaml", app("a"))
    (tmp_path / "kustomization.yaml").write_text("patches: [{path: overlay/patch.yaml}\n")
    assert gaps(load(tmp_path)) == set()
    write(tmp_path / "overlay/patch.yaml", app("a", project="patched"))
    assert gaps(load(tmp_path)) == {"APPLICATION"}


@pytest.mark.parametrize(
    ("document", "is_warned_of"),
    [
        ({"kind": "Secret", "replicas": 2}, False),
        ({"kind": "Application", "image": {"tag": "1"}}, False),
        ({"kind": "Deployment", "metadata": {"name": "web"}}, False),
        ({"kind": "ConfigMap", "metadata": {"name": "web"}}, False),
        ({"version": 1, "metadata": {"name": "blueprint"}}, False),
        ({"apiVersion": "score.dev/v1b1", "metadata": {"name": "web"}}, False),
        ({"kind": "Application", "metadata": {"name": "web"}}, True),
        ({"kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}, True),
        ({"apiVersion": "argoproj.io/v1alpha1", "metadata": {"name": "web"}}, True),
    ],
)
def test_values_are_not_taken_for_an_object_that_lacks_its_type(tmp_path, caplog, document, is_warned_of):
    write(tmp_path / "app.yaml", app("a"))
    write(tmp_path / "values.yaml", document)
    load(tmp_path)
    assert ("values.yaml" in caplog.text) is is_warned_of


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("old", "a"),
        ("old/", "a"),
        ("./old", "ac"),
        ("old/*", "ac"),
        ("**/old/**", "a"),
        ("team/old", "ab"),
        ("{b,c}.yaml", "a"),
        ("ROOT/old", "ac"),
    ],
)
def test_exclusions_match_a_name_or_a_path(tmp_path, pattern, left):
    for folder, name in ((".", "a"), ("old", "b"), ("team/old", "c")):
        write(tmp_path / folder / f"{name}.yaml", app(name))
    assert load(tmp_path, exclude=[pattern.replace("ROOT", str(tmp_path))])[APPS].names == list(left)


def test_an_exclusion_that_is_malformed_or_matches_nothing_is_reported(tmp_path, caplog):
    write(tmp_path / "a.yaml", app("a"))
    with pytest.raises(StartupError, match="--files-exclude"):
        load(tmp_path, exclude=["[a"])
    load(tmp_path, exclude=["typo"])
    assert "--files-exclude typo matches nothing" in caplog.text


def test_a_charts_templates_are_not_manifests(tmp_path, caplog):
    write(tmp_path / "templates/app.yaml", app("a"))
    write(tmp_path / "chart/Chart.yaml", {"apiVersion": "v2", "name": "chart"})
    write(tmp_path / "chart/app.yaml", app("b"))
    template = write(tmp_path / "chart/templates/in/app.yaml", app("{{ .Values.name }}"))
    (tmp_path / "chart/templates/cm.yaml").write_text("kind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n")
    assert load(tmp_path)[APPS].names == ["a", "b"]
    assert f"1 of them, such as {template}" in caplog.text
    assert "Skipped" not in caplog.text


@pytest.mark.parametrize(
    ("file", "listing"),
    [
        ("kustomization.yaml", {"patches": [{"path": "../patch.yaml"}, {"patch": "- op: remove"}]}),
        ("kustomization.yml", {"patchesStrategicMerge": ["../patch.yaml", "kind: Application\n" * 500]}),
        ("Kustomization", {"patches": ["./../patch.yaml"]}),
    ],
)
def test_a_patch_that_a_kustomization_lists_does_not_replace_its_target(tmp_path, file, listing):
    write(tmp_path / "base/app.yaml", app("a"))
    patch = write(tmp_path / "overlay/patch.yaml", app("a", project="patched"))
    write(tmp_path / "overlay/dev" / file, listing)
    assert [record.project for record in load(tmp_path)[APPS].records.values()] == ["default"]
    assert [record.project for record in load(tmp_path, patch)[APPS].records.values()] == ["patched"]


def test_a_file_that_is_both_a_patch_and_a_resource_is_read(tmp_path):
    write(tmp_path / "app.yaml", app("a"))
    write(tmp_path / "kustomization.yaml", {"resources": ["app.yaml"]})
    write(tmp_path / "dev/kustomization.yaml", {"patches": [{"path": "../app.yaml"}]})
    assert load(tmp_path)[APPS].names == ["a"]


@pytest.mark.parametrize("directive", [{"$patch": "delete"}, {"spec": {"sources": [{"$patch": "replace"}]}}])
def test_an_object_with_a_patch_directive_is_a_patch(tmp_path, directive):
    in_values = {"project": "default", "source": {"helm": {"valuesObject": {"$patch": "delete"}}}}
    write(tmp_path / "base.yaml", app("a") | {"spec": in_values})
    write(tmp_path / "overlay.yaml", app("a", project="patched") | directive)
    assert [record.project for record in load(tmp_path)[APPS].records.values()] == ["default"]


def test_two_appended_dumps_are_both_read(tmp_path):
    dumps = [{"apiVersion": "v1", "items": [app(name)], "kind": "List", "metadata": {}} for name in "ab"]
    (tmp_path / "fleet.yaml").write_text("".join(map(yaml.safe_dump, [*dumps, app("c")])))
    assert load(tmp_path)[APPS].names == ["a", "b", "c"]


def test_a_null_annotation_does_not_cost_the_app(tmp_path):
    file = write(tmp_path / "a.yaml", app("a", annotations={"channel": None}, labels={"team": None}))
    assert [record.labels for record in load(file)[APPS].records.values()] == [{"team": ""}]


def test_null_fields_are_absent_unless_the_crd_leaves_their_content_open():
    kept = {"a": None}
    generators = [
        {"list": {"elements": [kept]}, "git": None},
        {"clusters": {"values": {"a": None}}},
        {
            "matrix": {
                "generators": [{"plugin": {"input": {"parameters": {"b": kept, "c": None}}}}, {"merge": kept}],
                "template": None,
            }
        },
    ]
    template = {"metadata": {"labels": {"a": None}}, "spec": {"source": {"helm": {"valuesObject": kept}, "path": None}}}
    assert with_nulls_as_stored({"metadata": {}, "spec": {"generators": generators, "template": template}})["spec"] == {
        "generators": [
            {"list": {"elements": [kept]}},
            {"clusters": {"values": {}}},
            {"matrix": {"generators": [{"plugin": {"input": {"parameters": {"b": kept}}}}, {"merge": kept}]}},
        ],
        "template": {"metadata": {"labels": {}}, "spec": {"source": {"helm": {"valuesObject": kept}}}},
    }


def test_null_labels_annotations_and_data_are_read_as_the_api_server_stores_them(kubernetes):
    nulls = {"labels": {"team": None}, "annotations": {"channel": None}}
    for manifest in (
        app("nulls", **nulls),
        resource("v1", "ConfigMap", "nulls", "argocd", **nulls) | {"data": {"a": None}},
        resource("v1", "Secret", "nulls", "argocd", **nulls) | {"data": {"a": None}},
    ):
        path = collection_path(manifest).replace("/apis/v1/", "/api/v1/")
        status, stored = kubernetes.request("POST", f"{path}?dryRun=All", manifest)
        assert status == 201, stored
        ours = with_nulls_as_stored(manifest)
        assert ours.get("data") == stored.get("data")
        for section in nulls:
            assert ours["metadata"][section] == stored["metadata"][section]


@pytest.mark.skipif(not UPSTREAM.exists(), reason="other projects' examples are not beside this checkout")
def test_every_upstream_example_loads_or_is_refused_with_its_cause(caplog):
    loaded = 0
    for file in (file for file in UPSTREAM.glob("*-examples/**/*") if file.is_file()):
        caplog.clear()
        try:
            count = sum(len(feed.records) for feed in load(file).values())
        except StartupError as error:
            assert f"{file}, line " in str(error)
        else:
            assert count or str(file) in caplog.text
            loaded += count
    assert loaded

import json
from pathlib import Path

import pytest
import yaml

from gateway.errors import StartupError
from gateway.model.kinds import FeedState, Kind
from gateway.sources.files import load_files
from tests.lab.fleet import resource
from tests.sources.kubernetes.running import app
from tests.sources.recording import RecordingSink

UPSTREAM = Path(__file__).parents[3] / "shared/upstream"
APPS, SECRETS = (Kind.APPLICATION, "files"), (Kind.SECRET, "files")


def load(*paths):
    sink = RecordingSink()
    load_files(paths, sink)
    return sink.feeds


def write(path, *documents):
    path.parent.mkdir(exist_ok=True)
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
        load(tmp_path)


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

"""Edits to files that an app's manifest-generate-paths leave out, which Argo CD may overlook for a day."""

import json

import pytest

from gateway.render.inputs.generate_paths import covers
from tests.compare.commit_cases import config_map, folder, reading
from tests.fleet.manifests import fields_of, repository, serving_manifests
from tests.fleet.related_objects import annotated
from tests.lab import tools
from tests.search.searching import Found, search

CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "chart/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {tag: {{ .Values.tag }} }}",
}
WEB = folder("chart", helm={"valueFiles": ["/values.yaml"]})
STATE = """query($name: String!, $commit: String!) {
  gitOpsApp(name: $name) { commitState(commit: $commit) readiness(commit: $commit) { state } } }"""


@pytest.mark.parametrize(
    ("annotation", "file", "is_covered"),
    [
        (".", "apps/web/a/b.yaml", True),
        (".", "apps/web-2/a.yaml", False),
        (" . ; ../base ;", "apps/base/a.yaml", True),
        ("/", "a.yaml", True),
        ("/values/web.yaml", "values/web.yaml", True),
        ("/values/*.yaml", "values/web.yaml", True),
        ("/values/*.yaml", "values/prod/web.yaml", False),
        ("/values/[", "values/web.yaml", False),
        ("../../..", "a.yaml", False),
        ("../../..;.", "apps/web/a.yaml", True),
        (" ; ", "a.yaml", True),
    ],
)
def test_what_the_annotation_covers(annotation, file, is_covered):
    assert covers(annotation, "apps/web", file) is is_covered


def with_paths(item, paths, synced_at="2026-01-01T12:00:00Z"):
    for entry in item["status"]["history"]:
        entry["deployedAt"] = synced_at
    return annotated(item, {"argocd.argoproj.io/manifest-generate-paths": paths})


@pytest.mark.slow
def test_only_an_edit_that_argo_cd_may_still_overlook_is_in_doubt(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    git = repository(tmp_path)
    first = git.commit(
        "Begin", CHART | {"old-chart/a.json": config_map("a", 1), "values.yaml": json.dumps({"tag": "v1"})}
    )
    release = git.commit("Release", {"values.yaml": json.dumps({"tag": "v2"})})
    unused = git.commit("Add a value that no template uses", {"values.yaml": json.dumps({"tag": "v2", "other": 1})})
    two_days_before = "2025-12-31T00:00:00Z"
    apps = [
        with_paths(reading("unsynced", WEB, release, first), ".", two_days_before),
        with_paths(reading("synced", WEB, release, first, release), "."),
        with_paths(reading("synced-twice", WEB, unused, first, release, unused), "."),
        with_paths(reading("expired", WEB, release, first, release), ".", two_days_before),
        with_paths(reading("same-objects", WEB, unused, release), "."),
        with_paths(reading("covered", WEB, release, first, release), ".;/values.yaml"),
        with_paths(reading("found-out", WEB, release, first, release, sync="OutOfSync"), ".", two_days_before),
        with_paths(reading("moved", WEB, release, first, release), ".;/values.yaml"),
    ]
    apps[-1]["status"]["history"][0]["source"] = folder("old-chart")
    unsure, sure = {"unsynced", "synced", "synced-twice", "found-out"}, {"expired", "same-objects", "covered", "moved"}
    with serving_manifests(tmp_path, apps, git) as client:
        assert search(client, {"deployedValue": {"path": "tag", "equals": "v2"}}) == Found(sure, unsure)
        for name in unsure | sure:
            reason = fields_of(client, name, "pendingChanges { reason }")["pendingChanges"]["reason"] or ""
            assert ("manifest-generate-paths leave out values.yaml" in reason) is (name in unsure)
            state = client.reply(STATE, name=name, commit=release)["data"]["gitOpsApp"]
            assert state["commitState"] == (None if name in unsure else "APPLIED")
            assert state["readiness"]["state"] == ("WAITING" if name in ("unsynced", "found-out") else "READY")

"""No credential is stored, and old deploys' values and changes are right or say that they are unknown."""

import json

import pytest
from sqlalchemy import select

from gateway.history.ledger.sql import tables
from gateway.history.ledger.stored import unpack
from tests.fleet.manifests import CHART
from tests.history.apps import EVENTS, REPO, Story, sha
from tests.history.reading import stored_rows
from tests.lab.git import Repository

CHANGES = """{ gitOpsDeploys { nodes { deployId helmValues { values } valueChanges { path before after }
    changes { changed complete reason values { path before after } settings { path } images { before after } } } } }"""


def stored_text(url):
    """Every stored value as text, with the binary ones opened."""
    values = []
    for table in tables.metadata.sorted_tables:
        for row in stored_rows(url, select(table)):
            for column, value in zip(table.columns, row, strict=True):
                values.append(unpack(value, object) if isinstance(value, bytes) and column.name != "key" else value)
    return repr(values)


def test_no_credential_reaches_the_database(tmp_path, url):
    story = Story()
    helm = {
        "values": "db:\n  password: leak-values\n# token: leak-comment-Zx81\nimage: shown-image\n",
        "valuesObject": {"apiKey": "leak-object", "env": [{"name": "DB_PASSWORD", "value": "leak-env"}]},
        "parameters": [
            {"name": "db.password", "value": "leak-parameter"},
            {"name": "secrets.stripe", "value": "leak-nested-4eC39HqLyjWD"},
            {"name": "env[3].value", "value": "leak-item"},
            {"name": "replicas", "value": "shown-parameter"},
        ],
        "valueFiles": ["https://user:leak-file@values.example.test/v.yaml"],
    }
    patches = [
        {"patch": "kind: Secret\nmetadata: {name: s}\nstringData: {anything: leak-merge}\n"},
        {"patch": "- {op: add, path: /data/anything, value: leak-json-patch}", "target": {"kind": "Secret"}},
        {"patch": json.dumps([{"op": "add", "path": "/spec/password", "value": "leak-path"}])},
        {"patch": "not: [yaml leak-broken"},
    ]
    sources = {
        "helm": {"helm": helm, "repoURL": "https://user:leak-url@git.example.test/a.git"},
        "kustomize": {"kustomize": {"patches": patches}},
        "plugin": {"plugin": {"env": [{"name": "API_TOKEN", "value": "leak-plugin"}]}},
        "jsonnet": {"directory": {"jsonnet": {"extVars": [{"name": "password", "value": "leak-jsonnet"}]}}},
    }
    for name, source in sources.items():
        app = story.app(name, **source)
        app.manifest["metadata"]["annotations"] = {"token": "leak-annotation", "service": "shown-annotation"}
        app.set_sync("Synced")
        app.sync(sha(1))
        app.sync(sha(2), "Failed", applied="web:1", message="helm template --set db.password=leak-message failed")
        app.edit(
            info=[{"name": "password", "value": "leak-info"}, {"name": "a", "value": "https://u:leak-link@x.test"}]
        )
    with story.recorded(tmp_path, url) as client:
        assert client.data(EVENTS)["totalCount"] == 20
    text = stored_text(url)
    assert [text[at - 30 : at + 30] for at in range(len(text)) if text.startswith("leak-", at)] == []
    assert all(f"shown-{what}" in text for what in ("image", "parameter", "annotation"))


def test_an_edit_of_only_a_masked_value_is_an_event(tmp_path, url):
    story = Story()
    app = story.app("web", helm={"parameters": [{"name": "db.password", "value": "first-one"}]})
    app.set_sync("Synced")
    app.source["helm"]["parameters"][0]["value"] = "second-one"
    app.edit()
    app.set_health("Healthy")
    app.set_sync("OutOfSync")
    with story.recorded(tmp_path, url) as client:
        (event,) = client.data(EVENTS, kind=["SPEC_CHANGED"])["nodes"]
        assert event["changes"] == [{"path": "spec.source.helm.parameters[0].value", "before": "***", "after": "***"}]


@pytest.mark.parametrize("limit", [1, 2])
def test_values_and_changes_of_deploys_that_argo_cd_has_dropped(tmp_path, url, limit):
    repository = Repository(tmp_path / "fleet.git", REPO)
    commit = repository.commit("First", CHART)
    story = Story()
    app = story.app("web", limit=limit, helm={})
    for tag, password in ((1, "first-one"), (2, "first-one"), (2, "second-one"), (2, "second-one"), (3, "second-one")):
        app.source["helm"]["values"] = f"tag: v{tag}  # set by CI\ndb:\n  password: {password}\n"
        app.sync(commit, applied=f"web:{tag}")
    with story.recorded(tmp_path, url, git_mirror=[f"{REPO}={repository.folder}"]) as client:
        reply = client.reply(CHANGES)
        newest, same, rotated, bumped, first = reply["data"]["gitOpsDeploys"]["nodes"]
        assert first["helmValues"]["values"] == {"replicas": 1, "tag": "v1", "db": {"password": "***"}}
        assert (rotated["changes"]["values"], rotated["changes"]["changed"]) == (None, None)
        assert "a masked setting differs" in rotated["changes"]["reason"]
        assert ["gitOpsDeploys", "nodes", 2, "valueChanges"] in [error["path"] for error in reply["errors"]]
        assert newest["changes"]["values"] == [{"path": "tag", "before": "v2", "after": "v3"}]
        assert bumped["changes"]["images"] == [{"before": "web:1", "after": "web:2"}]
        if limit == 1:  # Argo CD never held two deploys at once, so nothing showed their masked values to be equal.
            assert (same["changes"]["changed"], same["changes"]["complete"]) == (None, False)
            return
        assert bumped["valueChanges"] == [{"path": "tag", "before": "v1", "after": "v2"}]
        assert (bumped["changes"]["complete"], same["changes"]["changed"], same["changes"]["values"]) == (
            True,
            False,
            [],
        )
        last = client.data('{ gitOpsApp(name: "web") { lastDeploy { changes { images { before after } } } } }')
        assert last["lastDeploy"]["changes"]["images"] == [{"before": "web:2", "after": "web:3"}]

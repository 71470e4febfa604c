"""No credential is stored, and old deploys' values and changes are right or say that they are unknown."""

import json

import msgspec
import pytest
from sqlalchemy import select

from gateway.ledger.redaction import Redactor, Remasker
from gateway.ledger.sql import tables
from gateway.ledger.stored import Detail, LastKnownState, StoredChange, StoredResource, StoredSource, unpack
from gateway.render.helm.program import INSTALL_ADVICE, Helms
from gateway.values.masking import MASK, Masker
from tests.fleet.manifests import CHART
from tests.lab.git import Repository
from tests.ledger.apps import EVENTS, REPO, Story, sha
from tests.ledger.reading import stored_rows

CHANGES = """{ gitOpsDeploys { nodes { deployId helmValues { values } valueChanges { path before after }
    changes { changed complete reason values { path before after } settings { path } images { before after } } } } }"""


def stored_text(url):
    """Every stored value as text, with the binary ones opened."""
    values = []
    for table in tables.metadata.sorted_tables:
        for row in stored_rows(url, select(table)):
            for column, value in zip(table.columns, row, strict=True):
                is_packed = isinstance(value, bytes) and column.name not in ("key", "cursor_key")
                values.append(unpack(value, object) if is_packed else value)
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
            {"name": "args[0]", "value": "--password"},
            {"name": "args[1]", "value": "leak-argument"},
            {"name": "extraArgs", "value": "{--token,leak-list}"},
            {"name": "extraEnv.0.name", "value": "DB_PASSWORD"},
            {"name": "extraEnv.0.value", "value": "leak-dotted"},
            {"name": "a." * 1200 + "password", "value": "leak-deep"},
            {"name": "replicas", "value": "shown-parameter"},
        ],
        "valueFiles": ["https://user:leak-file@values.example.test/v.yaml"],
    }
    patches = [
        {"patch": "kind: Secret\nmetadata: {name: s}\nstringData: {anything: leak-merge}\n"},
        {"patch": "- {op: add, path: /data/anything, value: leak-json-patch}", "target": {"kind": "Secret"}},
        {"patch": json.dumps([{"op": "add", "path": "/spec/password", "value": "leak-path"}])},
        {"patch": "[{op: add, path: /args/-, value: --token}, {op: add, path: /args/-, value: leak-appended}]"},
        {"patch": "not: [yaml leak-broken"},
    ]
    parameters = [
        {"name": "password", "string": "leak-string"},
        {"name": "tokens", "array": ["leak-array"]},
        {"name": "credentials", "map": {"db": "leak-map"}},
        {"name": "set", "map": {"args[0]": "--password", "args[1]": "leak-flat-map"}},
    ]
    message = "helm template --set db.password=leak-message --set args[0]=--token --set args[1]=leak-quoted failed"
    sources = {
        "helm": {"helm": helm, "repoURL": "https://user:leak-url@git.example.test/a.git"},
        "kustomize": {"kustomize": {"patches": patches}},
        "plugin": {"plugin": {"env": [{"name": "API_TOKEN", "value": "leak-plugin"}], "parameters": parameters}},
        "jsonnet": {"directory": {"jsonnet": {"extVars": [{"name": "password", "value": "leak-jsonnet"}]}}},
    }
    for name, source in sources.items():
        app = story.app(name, **source)
        app.manifest["metadata"]["annotations"] = {"token": "leak-annotation", "service": "shown-annotation"}
        app.set_sync("Synced")
        app.sync(sha(1))
        app.sync(sha(2), "Failed", applied="web:1", message=message)
        app.edit(
            info=[{"name": "password", "value": "leak-info"}, {"name": "a", "value": "https://u:leak-link@x.test"}]
        )
    with story.recorded(tmp_path, url) as client:
        assert client.data(EVENTS)["totalCount"] == 20
    text = stored_text(url)
    assert [text[at - 30 : at + 30] for at in range(len(text)) if text.startswith("leak-", at)] == []
    assert all(f"shown-{what}" in text for what in ("image", "parameter", "annotation"))


def helm_with(*values):
    return {"parameters": [{"name": f"args[{index}]", "value": value} for index, value in enumerate(values)]}


def test_a_stored_source_is_masked_again_as_a_new_one_would_be():
    remasker = Remasker(Redactor(Masker()))

    def source(password):
        helm = helm_with("--password", password, "token=***")
        text = msgspec.json.encode(helm, order="sorted").decode()
        return StoredSource(REPO, "web", None, None, "main", None, text, None, None, None, ())

    assert remasker.source(source("hunter2")) == (source(MASK), {("helm", "parameters", 1, "value"): "hunter2"})
    assert remasker.source(source(MASK)) == (source(MASK), {})


def test_stored_messages_and_specs_are_masked_again():
    remasker = Remasker(Redactor(Masker()))

    def stored(password):
        message = f"helm template --set env[0].name=TOKEN --set env[0].value={password} --include-crds"
        memory = LastKnownState(
            spec={"source": {"helm": helm_with("--password", password)}}, partial_apply=("abc", message)
        )
        return memory, [StoredResource(None, "Job", None, "migrate", None, True, message)]

    for memory, resources in (stored("hunter2"), stored(MASK)):
        assert (remasker.last_known(memory), remasker.resources(resources)) == stored(MASK)


def test_a_stored_text_stays_as_it_is_when_masked_again():
    redactor = Redactor(Masker())
    assert redactor.text('PASSWORD="first"$second run') == redactor.text("PASSWORD=***$second run") == "PASSWORD=***"


def test_stored_changes_are_masked_again_by_the_spec_of_their_time():
    remasker = Remasker(Redactor(Masker()))
    flag, value = (f"spec.source.helm.parameters[{index}].value" for index in (0, 1))

    def newest_first(first, second):
        return [
            Detail(changes=[StoredChange(value, "info", "debug")]),
            Detail(changes=[StoredChange("health", "Healthy", "Degraded")]),
            Detail(changes=[StoredChange(flag, "--password", "--level"), StoredChange(value, second, "info")]),
            Detail(changes=[StoredChange(value, first, second)]),
        ]

    spec = {"source": {"helm": helm_with("--level", "debug")}}
    masked = newest_first(MASK, MASK)
    assert list(remasker.details(newest_first("first-one", "second-one"), spec)) == masked
    assert list(remasker.details(masked, spec)) == masked
    assert list(remasker.details(newest_first("first-one", "second-one")[3:], None)) == masked[3:]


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
def test_values_and_changes_of_deploys_that_argo_cd_has_dropped(tmp_path, url, limit, monkeypatch):
    monkeypatch.setattr(Helms, "find", lambda _: Helms())  # So the images are those that the ledger recorded.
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
        assert bumped["changes"]["reason"] == f"the gateway cannot render Helm charts: {INSTALL_ADVICE}"
        assert (same["changes"]["changed"], same["changes"]["values"], same["changes"]["complete"]) == (False, [], True)
        last = client.data('{ gitOpsApp(name: "web") { lastDeploy { changes { images { before after } } } } }')
        assert last["lastDeploy"]["changes"]["images"] == [{"before": "web:2", "after": "web:3"}]

"""Who may sync, roll back, refresh and terminate, on a plane where no controller runs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.journeys.writing import REFRESH, ROLLBACK, SOURCE, SYNC, TERMINATE, QuietPlane, audit_lines
from tests.lab.processes import wait_for
from tests.running import serving
from tests.writes.scratch import text

HISTORY = [{"id": 0, "revision": "a" * 40, "source": SOURCE}]
NAMED = "query($id: ID) { gitOpsApp(id: $id) { name } }"


@pytest.fixture(scope="module")
def plane(kubernetes):
    corner = QuietPlane(kubernetes)
    yield corner
    corner.clear()


@pytest.fixture(scope="module")
def gateway(plane):
    with plane.serving() as client:
        yield client


@pytest.fixture
def audit():
    with audit_lines() as lines:
        yield lines


@pytest.fixture
def add(plane, gateway):
    def add(name, status=None, **spec):
        app = plane.application(name, **spec)
        plane.create(app | {"status": {"history": HISTORY} | (status or {})})
        wait_for("the app", lambda: gateway.data(NAMED, plane.reader, id=plane.id(name)))
        return app

    return add


def every_write(client, token, id, manifests):
    """A document for each mutation in the schema, and for the diff."""
    query = '{ __type(name: "Mutation") { fields { name args { name } } } }'
    fields = client.data(query, token)["fields"]
    assert len(fields) >= 6
    known = {"id": id, "deployId": 0, "manifests": manifests}
    for field in fields:
        given = ", ".join(f"{a['name']}: {json.dumps(known[a['name']])}" for a in field["args"] if a["name"] in known)
        yield f"mutation {{ {field['name']}({given}) {{ __typename }} }}"
    yield f"{{ gitOpsDiff(manifests: {json.dumps(manifests)}) {{ succeeded }} }}"


def test_allowed_actions_follow_the_callers_rights(plane, gateway, add):
    add("offered")
    query = "query($id: ID) { gitOpsApp(id: $id) { allowedActions } }"
    allowed = [gateway.data(query, token, id=plane.id("offered")) for token in (plane.reader, plane.writer)]
    assert allowed == [{"allowedActions": []}, {"allowedActions": ["SYNC", "ROLLBACK", "REFRESH", "TERMINATE"]}]


def test_a_read_only_caller_is_refused_every_mutation_and_nothing_changes(plane, gateway, add, audit):
    app = add("guarded")
    before = plane.live(app)
    edited = text(plane.application("guarded", info=[{"name": "by", "value": "reader"}]))
    documents = list(every_write(gateway, plane.reader, plane.id("guarded"), edited))
    assert {gateway.error(document, plane.reader)[0] for document in documents} == {"FORBIDDEN"}
    assert plane.live(app) == before
    assert [(line["who"], line["outcome"]) for line in audit] == [("reader", "FORBIDDEN")] * len(documents)
    assert all("guarded" in str(line.get("app") or line["objects"]) for line in audit)


def test_writes_are_off_unless_allowed(plane, add, audit):
    app = add("untouched")
    before = plane.live(app)
    with plane.serving(allow_writes=False) as client:
        documents = list(every_write(client, plane.writer, plane.id("untouched"), text(app)))
        errors = {client.error(document, plane.writer) for document in documents}
    assert errors == {("WRITES_DISABLED", "writes are off: start the gateway with --allow-writes")}
    assert plane.live(app) == before
    assert [line["outcome"] for line in audit] == ["WRITES_DISABLED"] * len(documents)


def test_writes_are_always_off_for_files(plane, tmp_path):
    manifests = text(plane.application("filed"))
    (tmp_path / "apps.yaml").write_text(manifests)
    with serving(files=[str(tmp_path)], allow_writes=True) as client:
        documents = every_write(client, None, f"GitOpsApp:files/{plane.name}/filed", manifests)
        errors = {client.error(document) for document in documents}
    assert errors == {("WRITES_DISABLED", "writes are off: --files and --demo have no cluster to write to")}


@pytest.mark.parametrize("document", [SYNC, ROLLBACK, REFRESH, TERMINATE], ids=["sync", "rollback", "refresh", "stop"])
def test_a_hidden_app_is_answered_as_a_missing_one(plane, gateway, add, document, request):
    name = f"hidden-{request.node.callspec.id}"
    missing = gateway.reply(document, plane.nobody, id=plane.id(name))
    app = add(name)
    before = plane.live(app)
    assert gateway.reply(document, plane.nobody, id=plane.id(name)) == missing
    assert missing["errors"][0]["extensions"]["code"] == "NOT_FOUND"
    assert plane.live(app) == before


@pytest.mark.parametrize(
    ("id", "code"),
    [("shop", "BAD_USER_INPUT"), ("GitOpsAppSet:lab/a/b", "BAD_USER_INPUT"), ("GitOpsApp:other/a/b", "NOT_FOUND")],
)
def test_an_id_that_names_no_app(plane, gateway, audit, id, code):
    assert gateway.error(SYNC, plane.writer, id=id)[0] == code
    assert [(line["app"], line["outcome"]) for line in audit] == [(id, code)]


def test_a_huge_argument_is_cut_short_in_the_audit_line(plane, gateway, add, audit):
    add("flooded")
    assert gateway.error(SYNC, plane.writer, id=plane.id("flooded"), revision="x" * 100_000)[0] == "BAD_USER_INPUT"
    assert len(json.dumps(audit)) < 3_000


def test_of_two_syncs_at_once_one_is_accepted(plane, gateway, add, audit):
    app, together = add("raced"), threading.Barrier(2)

    def sync(revision):
        together.wait(60)
        errors = gateway.reply(SYNC, plane.writer, id=plane.id("raced"), revision=revision).get("errors")
        return errors[0]["extensions"]["code"] if errors else "accepted"

    with ThreadPoolExecutor(2) as pool:
        revisions = dict(zip(pool.map(sync, "ab"), "ab", strict=True))
    assert revisions.keys() == {"accepted", "CONFLICT"}
    assert plane.live(app)["operation"]["sync"]["revision"] == revisions["accepted"]
    assert {line["outcome"]: line["revision"] for line in audit} == revisions
    assert len(audit) == 2


def test_arguments_reach_the_application_and_the_audit_log(plane, gateway, add, audit):
    app, id = add("argued"), plane.id("argued")
    gateway.data(SYNC, plane.writer, id=id.replace("GitOpsApp", "CdApp"), revision="v2", prune=True, dryRun=True)
    operation = plane.live(app)["operation"]
    assert operation["sync"] == {"source": SOURCE, "revision": "v2", "prune": True, "dryRun": True}
    assert operation["initiatedBy"] == {"username": "writer"}
    plane.edit(app, {"operation": None})

    assert gateway.error(ROLLBACK, plane.writer, id=id, uid="another")[0] == "CONFLICT"
    assert gateway.error(ROLLBACK, plane.writer, id=id, to=7)[0] == "NOT_FOUND"
    gateway.data(ROLLBACK, plane.writer, id=id, uid=plane.uid(app), prune=True, dryRun=True)
    assert plane.live(app)["operation"]["sync"].items() >= {"revision": "a" * 40, "prune": True, "dryRun": True}.items()

    gateway.data(REFRESH, plane.writer, id=id, hard=True)
    assert plane.live(app)["metadata"]["annotations"] == {"argocd.argoproj.io/refresh": "hard"}
    assert [line["outcome"] for line in audit] == ["accepted", "CONFLICT", "NOT_FOUND", "accepted", "accepted"]
    who = {"who": "writer", "subject": "writer"}
    assert audit[-1] == who | {"action": "refresh", "app": id, "hard": True, "outcome": "accepted"}


def test_the_reply_shows_the_app_as_the_write_left_it(plane, gateway, add):
    app, id = add("shown", {"operationState": {"phase": "Succeeded"}}), plane.id("shown")
    assert gateway.data(SYNC, plane.writer, id=id) == {"app": {"name": "shown", "operation": None}}
    assert gateway.error(TERMINATE, plane.writer, id=id)[0] == "CONFLICT"  # no controller has started it
    plane.edit(app, {"status": {"operationState": {"phase": "Running"}}})
    assert gateway.data(TERMINATE, plane.writer, id=id)["app"]["operation"] == {"phase": "Terminating"}


def test_a_refresh_needs_only_get_when_so_configured(plane, add):
    app, id = add("refreshed"), plane.id("refreshed")
    with plane.serving(refresh_needs="get") as client:
        client.data(REFRESH, plane.reader, id=id)
        assert client.error(SYNC, plane.reader, id=id)[0] == "FORBIDDEN"
        assert client.error(REFRESH, plane.nobody, id=id)[0] == "NOT_FOUND"
    assert plane.live(app)["metadata"]["annotations"] == {"argocd.argoproj.io/refresh": "normal"}


def test_without_authentication_the_gateway_signs_for_itself(plane, add, audit):
    app = add("unsigned")
    with plane.serving(kubernetes_auth=False) as client:
        client.data(SYNC, id=plane.id("unsigned"))
    assert plane.live(app)["operation"]["initiatedBy"] == {"username": "gitops-gateway"}
    assert [line["who"] for line in audit] == ["anonymous"]

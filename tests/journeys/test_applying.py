"""Diff, apply and delete through GraphQL, against a real API server."""

import asyncio
import base64
import json
import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from gateway.sources.kubernetes.list_watch import Collection
from tests.journeys.writing import APPLY, DELETE, DIFF, QuietPlane, audit_lines
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.running import serving_command
from tests.writes.scratch import marked, text

EVERY_VERB = pytest.mark.parametrize("document", [DIFF, APPLY, DELETE], ids=["diff", "apply", "delete"])
HOLD = ["example.test/hold"]


@pytest.fixture(scope="module")
def plane(kubernetes):
    corner = QuietPlane(kubernetes)
    yield corner
    corner.clear()


@pytest.fixture(scope="module")
def gateway(plane):
    with plane.serving(apply_kind=["ConfigMap", "batch/*"]) as client:
        yield client


@pytest.fixture
def audit():
    with audit_lines() as lines:
        yield lines


def actions(changes):
    return [entry["action"] for entry in changes["entries"]]


def test_preview_apply_and_delete(plane, gateway, audit):
    app, subject = plane.application("shop"), f"Application/{plane.name}/shop"
    assert actions(gateway.data(DIFF, plane.writer, manifests=text(app))) == ["CREATED"]
    assert plane.live(app) is None
    assert actions(gateway.data(APPLY, plane.writer, manifests=text(app))) == ["CREATED"]
    assert actions(gateway.data(APPLY, plane.writer, manifests=text(app), plane="lab")) == ["UNCHANGED"]
    (entry,) = gateway.data(DIFF, plane.writer, manifests=text(plane.application("shop", "other")))["entries"]
    assert (entry["subject"], entry["action"]) == (subject, "CONFIGURED")
    assert "-  project: team\n+  project: other\n" in entry["diff"]
    assert actions(gateway.data(DELETE, plane.writer, manifests=text(app))) == ["DELETED"]
    assert plane.live(app) is None
    common = {"who": "writer", "subject": "writer", "plane": "lab", "outcome": "succeeded"}
    done = ("diff created", "apply created", "apply unchanged", "diff configured", "delete deleted")
    assert audit == [common | {"action": verb, "objects": [f"{subject} {end}"]} for verb, end in map(str.split, done)]


def test_a_query_after_the_reply_sees_the_write_however_far_the_watch_lags(plane, monkeypatch):
    async def never_delivers(self, version, opened):
        opened()
        yield await asyncio.Future()

    monkeypatch.setattr(Collection, "watch", never_delivers)
    query = 'query { gitOpsApp(name: "seen") { destination { namespace } } }'
    first, second, third = (plane.application("seen", destination={"namespace": name}) for name in "abc")
    with plane.serving() as client:
        for app in (first, second):
            client.data(APPLY, plane.writer, manifests=text(app))
            assert client.data(query, plane.writer) == {"destination": app["spec"]["destination"]}
        plane.edit(third, {"spec": third["spec"]})  # as by an earlier try, whose reply was lost
        client.data(APPLY, plane.writer, manifests=text(third))
        assert client.data(query, plane.writer) == {"destination": {"namespace": "c"}}
        client.data(DELETE, plane.writer, manifests=text(third))
        assert client.data(query, plane.writer) is None


def test_a_token_that_kubernetes_does_not_know_is_not_replaced_by_the_gateways(plane):
    app = plane.application("foreign")
    before, edited = plane.create(app), text(plane.application("foreign", "other"))
    with Issuer("ES256") as issuer, plane.serving(oidc_issuer=issuer.url, oidc_audience=["gateway"]) as client:
        token = issuer.token("dana", groups=["writers"])
        assert client.data('{ gitOpsApp(name: "foreign") { name } }', token)
        for document in (DIFF, APPLY, DELETE):
            assert client.error(document, token, manifests=edited)[0] == "UNAUTHENTICATED"
            assert client.error(document, plane.nobody, manifests=edited)[0] == "FORBIDDEN"
    assert plane.live(app) == before


def test_by_default_only_argo_cds_and_palettes_kinds_are_accepted(plane):
    own = [plane.object("argoproj.io/v1alpha1", kind, "own") for kind in ("ApplicationSet", "AppProject")]
    own.append(plane.object("spectrocloud.palette.m.crossplane.io/v1alpha1", "Application", "own"))
    others = [plane.config_map("other"), plane.object("argoproj.io/v1alpha1", "Workflow", "other")]
    with plane.serving(kubernetes_auth=False) as client:  # so it acts as its own account
        for document in (DIFF, APPLY, DELETE):
            for other in others:
                code, message = client.error(document, manifests=text(*own, other))
                assert (code, message[:10]) == ("FORBIDDEN", "document 4")
        assert actions(client.data(APPLY, manifests=text(*own))) == ["CREATED"] * 3


def test_a_setting_widens_the_kinds(plane, gateway):
    assert gateway.data(APPLY, plane.writer, manifests=text(plane.config_map("wide"), plane.job()))["succeeded"]
    assert gateway.error(APPLY, plane.writer, manifests=text(plane.service()))[0] == "FORBIDDEN"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: "data: [unclosed", "line"),
        (lambda good: text(good | {"apiVersion": "batch/v1", "kind": "Chore"}), "document 2.*unknown kind"),
        (lambda good: text(marked(good, name="b") | {"dta": {}}), r"document 2.*\.dta"),
        (lambda good: text(good | {"metadata": {"name": "b"}}), "document 2.*namespace"),
        (text, "document 2.*duplicate"),
    ],
    ids=["yaml", "kind", "field", "namespace", "duplicate"],
)
def test_bad_input_is_refused_before_any_write(plane, gateway, audit, spoil, cause):
    good = plane.config_map("good")
    code, message = gateway.error(APPLY, plane.writer, manifests=f"{text(good)}\n---\n{spoil(good)}")
    assert code == "BAD_USER_INPUT"
    assert re.search(cause, message), message
    assert plane.live(good) is None
    assert [(line["outcome"], line["cause"]) for line in audit] == [(code, message)]


@EVERY_VERB
def test_an_unknown_plane_is_refused(plane, gateway, document):
    error = gateway.error(document, plane.writer, manifests=text(plane.config_map()), plane="other")
    assert error == ("BAD_USER_INPUT", "plane: name one of lab")


def test_a_wait_that_fails_still_reports_what_was_written(plane, gateway, audit):
    app, options = plane.application("unready"), {"wait": True, "timeoutSeconds": 1, "intervalSeconds": 0.1}
    changes = gateway.data(APPLY, plane.writer, manifests=text(app), options=options)
    assert (changes["succeeded"], actions(changes)) == (False, ["CREATED"])
    assert "unready" in changes["entries"][0]["error"]
    assert [line["outcome"] for line in audit] == ["failed"]


def test_no_secret_value_reaches_a_reply_or_the_log(plane, tmp_path):
    values = ("first-s3cret-value", "second-s3cret-value")
    first, second = (plane.secret(stringData={"password": value}) for value in values)
    attempts = [
        (APPLY, text(first)),
        (DIFF, text(second)),
        (APPLY, text(second | {"type": "kubernetes.io/tls"})),
        (APPLY, text(second | {"immutable": values[1]})),
        (APPLY, text(plane.secret(data={"password": values[1]}))),
        (APPLY, f"kind: Secret\nstringData:\n  password: {values[1]}: x: [\n"),
        (DELETE, text(second)),
    ]
    flags = (f"--kubeconfig={plane.kubernetes.kubeconfig}", f"--namespace={plane.name}", "--log-level=debug")
    log = tmp_path / "log"
    with serving_command(*flags, "--kubernetes-auth", "--allow-writes", "--apply-kind=Secret", log=log) as client:
        replies = [client.post(document, plane.writer, manifests=manifests).text for document, manifests in attempts]
    lines = [line for line in map(json.loads, log.read_text().splitlines()) if line["logger"] == "gateway.audit"]
    assert [line["outcome"] for line in lines] == [*["succeeded"] * 2, "failed", *["BAD_USER_INPUT"] * 3, "succeeded"]
    assert "*** (after)" in replies[1]
    said = "".join(replies) + log.read_text()
    for secret in (*values, *(base64.b64encode(value.encode()).decode() for value in values), plane.writer):
        assert secret not in said


@contextmanager
def over_http(client, token, **variables):
    body, address = json.dumps({"query": APPLY, "variables": variables}), urlsplit(client.url)
    head = f"POST /graphql HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {token}\r\n"
    with socket.create_connection((address.hostname, address.port)) as link:
        link.sendall(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        yield


def over_websocket(client, token, **variables):
    return client.subscribe(APPLY, token, **variables)


@pytest.mark.parametrize(("send", "outcome"), [(over_http, "succeeded"), (over_websocket, "interrupted")])
def test_a_client_that_leaves_in_mid_recreation_leaves_the_object_recreated(plane, gateway, audit, send, outcome):
    old, new = (plane.config_map(send.__name__.replace("_", "-"), a=a) | {"immutable": True} for a in "12")
    plane.create(marked(old, finalizers=HOLD))
    with send(gateway, plane.writer, manifests=text(new), options={"force": True, "intervalSeconds": 0.1}):
        wait_for("the deletion", lambda: "deletionTimestamp" in plane.live(old)["metadata"])
    assert gateway.is_ready()  # a round trip, by which it has seen the client go
    plane.release(old)
    wait_for("the audit line", lambda: audit)
    assert plane.live(new)["data"] == {"a": "2"}
    (line,) = audit
    assert line["outcome"] == outcome
    assert new["metadata"]["name"] in line["objects"][0]


def test_a_shutdown_waits_for_a_recreation(plane, tmp_path):
    old, new = (plane.config_map("at-shutdown", a=a) | {"immutable": True} for a in "12")
    plane.create(marked(old, finalizers=HOLD))
    flags = (f"--kubeconfig={plane.kubernetes.kubeconfig}", "--allow-writes", "--apply-kind=ConfigMap")
    with serving_command(*flags, log=tmp_path / "log") as client:
        with client.subscribe(APPLY, manifests=text(new), options={"force": True, "intervalSeconds": 0.1}):
            wait_for("the deletion", lambda: "deletionTimestamp" in plane.live(old)["metadata"])
        client.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            client.process.wait(3)  # long enough for it to exit, were it not waiting
        plane.release(old)
        assert client.process.wait(60) == 0
    assert (plane.live(new) or {}).get("data") == {"a": "2"}

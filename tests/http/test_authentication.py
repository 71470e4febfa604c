"""Tokens on HTTP, Server-Sent Events and WebSockets."""

import json

import pytest

from tests.http.wire import (
    COUNT,
    EVENTS,
    INIT,
    WATCH,
    close_frame,
    event_stream,
    first_error,
    log_lines,
    post_head,
    raw_socket,
    read_response,
    receive,
    send,
    skip_snapshot,
    subscribe_message,
    wait_until_idle,
)
from tests.lab import fleet
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.running import serving, serving_command


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as running:
        yield running


@pytest.fixture(scope="module")
def guarded(issuer, small_fleet, tmp_path_factory):
    log = tmp_path_factory.mktemp("guarded") / "log"
    flags = ("--oidc-issuer", issuer.url, "--oidc-audience=gateway", "--log-level=debug")
    with serving_command("--files", small_fleet, *flags, log=log) as client:
        client.log = log
        yield client
        wait_until_idle(client)
    log_lines(log)


@pytest.fixture
def token(issuer):
    return issuer.token("ann", groups=["team-one"])


def assert_401(response):
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert (list(response.json()), first_error(response.json())[0]) == (["errors"], "UNAUTHENTICATED")


def test_a_token_shows_what_its_groups_may_see(guarded, issuer, token):
    assert guarded.data(COUNT, token) == {"totalCount": 20}
    assert guarded.data(COUNT, issuer.token("stranger")) == {"totalCount": 0}


@pytest.mark.parametrize("accept", ["application/json", EVENTS])
def test_a_missing_or_bad_token_is_a_401(guarded, issuer, token, accept):
    bad = (issuer.token("ann", lifetime=-1), issuer.token("ann", audience="other"), token[:-8] + "A" * 8, "x")
    for header in (None, "Bearer", f"Basic {token}", token, *(f"Bearer {each}" for each in bad)):
        headers = {"accept": accept} | ({"authorization": header} if header else {})
        assert_401(guarded.http.post("/graphql", json={"query": COUNT}, headers=headers))


@pytest.mark.parametrize("document", ["{ _service { sdl } }", "query SubgraphIntrospectQuery { _service { sdl } }"])
def test_a_router_reads_the_sdl_without_a_token(guarded, document):
    assert "type GitOpsApp " in guarded.data(document)["sdl"]


@pytest.mark.parametrize(
    "document",
    [
        "{ __typename }",
        "{ __schema { types { name } } }",
        "{ _service { sdl } gitOpsPlanes { name } }",
        "{ _service: gitOpsPlanes { sdl: name } }",
        "{ _service { sdl } ...f } fragment f on Query { gitOpsApps { totalCount } }",
        "{ _service { a: sdl b: sdl c: sdl d: sdl e: sdl } }",
        "{ _entities(representations: []) { __typename } }",
        "{ gitOpsAp }",
        'mutation { gitOpsTerminate(id: "a") { __typename } }',
        WATCH,
    ],
)
def test_nothing_else_is_open(guarded, document):
    assert_401(guarded.post(document))


def test_a_strangers_large_body_is_not_waited_for(guarded):
    with raw_socket(guarded, post_head(1_000_000)) as link:
        assert read_response(link)[0] == 401


def test_health_and_metrics_need_no_token_and_any_host_will_do(guarded):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert guarded.http.get(path, headers={"host": "10.0.0.7:8080"}).status_code == 200


@pytest.mark.parametrize("place", ["token", "token with scheme", "Authorization", "headers", "handshake"])
def test_a_websocket_takes_the_token_where_clients_put_it(guarded, token, place):
    header = {"Authorization": f"Bearer {token}"}
    payloads = {"token": {"token": token}, "token with scheme": {"token": f"Bearer {token}"}, "Authorization": header}
    payload = (payloads | {"headers": {"headers": header}}).get(place)
    with guarded.socket(additional_headers=None if payload else header) as link:
        send(link, INIT | {"payload": payload}, subscribe_message(COUNT))
        assert receive(link) == {"type": "connection_ack"}
        assert receive(link)["payload"] == {"data": {"gitOpsApps": {"totalCount": 20}}}


@pytest.mark.parametrize("payload", [None, {"token": "x"}, {"token": 1}, {"token": "é é"}, {"headers": []}])
def test_a_websocket_without_a_good_token_is_closed(guarded, payload):
    with guarded.socket() as link:
        send(link, INIT | {"payload": payload})
        assert close_frame(link).code == 4403


@pytest.mark.slow
def test_subscriptions_end_with_their_token_and_silent_sockets_in_time(guarded, issuer):
    token = issuer.token("ann", groups=["team-one"], lifetime=5)
    with (
        guarded.socket() as silent,
        guarded.subscribe(WATCH, token) as subscription,
        event_stream(guarded, WATCH, token) as events,
    ):
        assert len(subscription.snapshot()) == 20
        skip_snapshot(events)
        closed = close_frame(subscription.socket)
        assert (closed.code, closed.reason) == (4403, "the token has expired")
        (_, reply), end = events
        assert (first_error(reply), end) == (("UNAUTHENTICATED", "the token has expired"), ("complete", None))
        assert close_frame(silent).code == 4408


def test_logs_name_the_caller_and_hold_no_token(guarded, issuer):
    token = issuer.token("ann", email="ann\ud800\n@example.test")
    guarded.data(COUNT, token)
    with guarded.subscribe(WATCH, token) as subscription:
        subscription.snapshot()
    refusal = guarded.post(COUNT, token + "x").text

    def statuses():
        return {line["status"] for line in log_lines(guarded.log) if line.get("who") == "ann\ud800\n@example.test"}

    wait_for("both log lines", lambda: statuses() == {200, 101}, 30)
    assert token.split(".")[2] not in guarded.log.read_text() + guarded.http.get("/metrics").text + refusal


def test_an_issuer_that_is_down_is_a_503_not_a_401(small_fleet):
    with Issuer("ES256") as down:
        down.replies["/keys"] = (500, {}, {})
        with serving(files=[str(small_fleet)], oidc_issuer=down.url, oidc_audience=["gateway"]) as client:
            response = client.post(COUNT, down.token("ann"))
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")
            with client.socket() as link:
                send(link, INIT | {"payload": {"token": down.token("ann")}})
                assert close_frame(link).code == 1013


def test_kubernetes_tokens_are_judged_by_a_real_token_review(kubernetes):
    home = "token-review"
    policy = f"p, system:serviceaccount:{home}:router, applications, get, */*, allow"
    app = fleet.application(fleet.members(1, 1)[0], "https://git.example.test/a.git", ["1" * 40], "")
    kubernetes.apply(
        fleet.resource("v1", "Namespace", home),
        fleet.resource("v1", "ServiceAccount", "router", home),
        fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", home) | {"data": {"policy.csv": policy}},
        app | fleet.resource(fleet.ARGO, "Application", "reviewed", home),
    )

    def mint(audience):
        path = f"/api/v1/namespaces/{home}/serviceaccounts/router/token"
        return kubernetes.request("POST", path, {"spec": {"audiences": [audience]}})[1]["status"]["token"]

    where = {"kubeconfig": kubernetes.kubeconfig, "namespace": [home], "argocd_namespace": home}
    with serving(**where, kubernetes_auth=True, kubernetes_audience=["gateway"]) as client:
        assert client.data(COUNT, mint("gateway")) == {"totalCount": 1}
        with client.subscribe(WATCH, mint("gateway")) as subscription:
            assert json.dumps(subscription.snapshot()).count("reviewed") == 1
        for bad in (None, "nonsense", mint("another")):
            assert_401(client.post(COUNT, bad))

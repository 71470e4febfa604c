"""Another site's page cannot use a user's browser to reach the gateway."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from gateway.errors import StartupError
from tests.http.wire import COUNT, INIT, raw_socket, receive, send
from tests.running import serving

PORTAL, STRANGER = "https://portal.example.test", "https://stranger.example.test"


@pytest.mark.parametrize(
    "content_type", [None, "text/plain", "TEXT/Plain; application/json", "application/x-www-form-urlencoded"]
)
def test_what_a_browser_sends_without_asking_is_not_run(client, content_type):
    headers = {"content-type": content_type} if content_type else {}
    posted = client.http.post("/graphql", content=json.dumps({"query": COUNT}), headers=headers)
    fetched = client.http.get("/graphql", params={"query": COUNT}, headers=headers)
    for response in (posted, fetched):
        assert (response.status_code, "forgery" in response.text) == (400, True)


@pytest.mark.parametrize(
    "headers",
    [{"content-type": "application/json"}, {"apollo-require-preflight": "true"}, {"x-apollo-operation-name": "A"}],
)
def test_a_header_that_forces_a_preflight_lets_a_get_run(client, headers):
    assert "data" in client.http.get("/graphql", params={"query": COUNT}, headers=headers).json()


def test_following_a_link_shows_graphiql_and_runs_nothing(client):
    response = client.http.get("/graphql", params={"query": COUNT}, headers={"accept": "text/html,*/*;q=0.8"})
    assert response.headers["content-type"].startswith("text/html")


@pytest.mark.parametrize(("origin", "status", "granted"), [(PORTAL, 200, PORTAL), (STRANGER, 400, None)])
def test_only_listed_origins_pass_cors(client, origin, status, granted):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,content-type"}
    preflight = client.http.options("/graphql", headers=asked | {"origin": origin})
    assert (preflight.status_code, preflight.headers.get("access-control-allow-origin")) == (status, granted)
    response = client.http.post("/graphql", json={"query": COUNT}, headers={"origin": origin})
    assert response.headers.get("access-control-allow-origin") == granted
    assert "access-control-allow-credentials" not in response.headers


@pytest.mark.parametrize("host", ["localhost:1", "127.0.0.1", "[::1]:8080", "gateway.test:80"])
def test_loopback_names_and_listed_hosts_are_served(client, host):
    assert client.http.post("/graphql", json={"query": COUNT}, headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["rebound.example.test", "localhost.example.test", "127.0.0.1.example.test", "[", ""])
def test_a_rebound_name_is_refused(client, host):
    assert client.http.post("/graphql", json={"query": COUNT}, headers={"host": host}).status_code == 403
    assert client.http.get("/metrics", headers={"host": host}).status_code == 403


def test_a_rebound_name_is_refused_a_websocket_though_its_origin_matches(client):
    head = (
        b"GET /graphql HTTP/1.1\r\nHost: rebound.example.test\r\nOrigin: http://rebound.example.test\r\n"
        b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: graphql-transport-ws\r\n\r\n"
    )
    with raw_socket(client, head) as link:
        assert link.recv(12) == b"HTTP/1.1 403"


def test_a_websocket_opens_from_its_own_origin_a_listed_one_or_none(client):
    for origin in (client.url, PORTAL, None):
        with client.socket(origin=origin) as link:
            send(link, INIT)
            assert receive(link) == {"type": "connection_ack"}
    for origin in (STRANGER, "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"), client.socket(origin=origin):
            pass


def test_listening_beyond_loopback_needs_a_choice_of_authentication(small_fleet):
    with pytest.raises(StartupError, match="--no-auth"), serving(files=[str(small_fleet)], host="0.0.0.0"):
        pass

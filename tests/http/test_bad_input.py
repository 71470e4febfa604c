"""Whatever is sent, the answer is a refusal that names the fault: never a 500, INTERNAL or a traceback."""

import json
import random

import pytest
from websockets.exceptions import ConnectionClosed

from tests.http.wire import (
    COUNT,
    ENTITIES,
    FILTERED,
    INIT,
    JSON,
    first_error,
    raw_socket,
    read_response,
    receive,
    send,
    subscribe_message,
)

EVERY_ARGUMENT = """query($where: GitOpsAppFilter, $order: GitOpsAppOrder, $first: Int! = 2, $after: String, $id: ID,
    $since: DateTime, $path: String, $keys: [_Any!]! = []) {
  gitOpsApps(where: $where, orderBy: $order, first: $first, after: $after) {
    nodes { appSetValues { values(path: $path) } } }
  gitOpsDeploys(since: $since, after: $after, first: $first) { totalCount }
  gitOpsApp(id: $id) { name }
  _entities(representations: $keys) { __typename } }"""
ODD = [
    *(None, True, 0, -1, 2**31, 10**40, 1.5, 1e308, [], {}, [None], [[]], [{}], {"a": 1}, ["x"], [1], ["STUCK"]),
    *("", " ", "x", "\x00", "\ud800", "é" * 300, "a in (", "a[-1]", "a[", "W10=", "e30=", "GitOpsApp:", "CdApp://"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.9-23:59", "2026-02-30T00:00:00Z", "2026-01-01", "https://["),
    *({"path": "a[", "equals": None}, {"field": "NAME"}, [{"__typename": []}], [{"__typename": "CdApp", "id": 1}]),
]
ARGUMENTS = ("where", "order", "first", "after", "id", "since", "path", "keys")
FILTERS = "id plane name search cluster sync healthChangedBefore automated repoUrl labelSelector image resource value"
PIECES = [*'{}[]()",:$@!.#\\\n\x00', "...", '"""', "null", "1e999", "9" * 5000, "\\ud800", "@defer", "@skip(if: $id)"]


def mangled(chance, text):
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice([*PIECES, ""]) + text[at + chance.choice((0, 1, 8)) :]
    return text


def assert_handled(status, text, sent):
    assert status < 500, sent
    assert '"INTERNAL"' not in text, sent


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "body"),
        (b'{"query": ', "body"),
        (b"[]", "body"),
        (b'{"query": "\xff"}', "body"),
        (b'{"query": 1}', "query"),
        (b"{}", "query"),
        (b'{"query": "{a}", "variables": "{}"}', "variables"),
        (b'{"query": "{a}", "operationName": 1}', "operationName"),
        (b'{"query": "{a}", "extensions": {"persistedQuery": {}}}', "persistedQuery"),
        pytest.param(b'{"variables": {"a": ' + b"[" * 100_000, "nested", id="deep"),
    ],
)
def test_a_malformed_body_is_a_400(client, body, named):
    response = client.http.post("/graphql", content=body, headers={"content-type": JSON})
    code, message = first_error(response.json())
    assert (response.status_code, code) == (400, "BAD_USER_INPUT")
    assert named in message


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"after": "nonsense"}, "after"),
        ({"first": -1}, "first"),
        ({"first": "1"}, "first"),
        ({"since": "yesterday"}, "since"),
        ({"id": "shop"}, "id"),
        ({"where": {"labelSelector": "a in ("}}, "labelSelector"),
        ({"where": {"healthChangedBefore": 1}}, "healthChangedBefore"),
        ({"where": {"colour": "red"}}, "colour"),
    ],
)
def test_a_bad_argument_is_named(client, variables, named):
    errors = client.reply(EVERY_ARGUMENT, **{"id": "GitOpsApp:files/a/b"} | variables)["errors"]
    assert any(named in error["message"] for error in errors if error["extensions"]["code"] == "BAD_USER_INPUT"), errors


@pytest.mark.slow
def test_odd_values_in_every_argument(client):
    cases = [{name: value} for name in ARGUMENTS for value in ODD]
    cases += [{"where": {name: value}} for name in (*FILTERS.split(), "finding", "anyOf", "not") for value in ODD]
    for variables in cases:
        body = json.dumps({"query": FILTERED if "where" in variables else EVERY_ARGUMENT, "variables": variables})
        response = client.http.post("/graphql", content=body, headers={"content-type": JSON})
        assert_handled(response.status_code, response.text, variables)


@pytest.mark.slow
def test_mangled_documents_bodies_and_urls(client):
    chance, headers, statuses = random.Random(1), {"content-type": JSON}, set()
    whole = json.dumps({"query": ENTITIES, "variables": {"keys": [{"__typename": "CdApp", "id": "CdApp:files/a/b"}]}})
    for _ in range(150):
        document, body, variables = (mangled(chance, text) for text in (EVERY_ARGUMENT, whole, '{"where": {}}'))
        for sent, response in (
            (document, client.post(document)),
            (body, client.http.post("/graphql", content=body, headers=headers)),
            (
                variables,
                client.http.get("/graphql", params={"query": FILTERED, "variables": variables}, headers=headers),
            ),
        ):
            assert_handled(response.status_code, response.text, sent)
            statuses.add(response.status_code)
    assert statuses == {200, 400}


@pytest.mark.parametrize(
    "document",
    [
        "type A { a: Int }",
        "fragment f on Query { __typename }",
        "{ ...f } fragment f on Query { ...f }",
        "subscription { __typename }",
        "subscription { gitOpsAppChanged @skip(if: true) { type } }",
        "query($a: Boolean = true) { __typename @skip(if: $a) @defer }",
        "query($a: Query) { gitOpsApp(id: $a) { name } }",
        "query($a: String = $a) { gitOpsApp(name: $a) { name } }",
        pytest.param("{ gitOpsApps(first: " + "9" * 5000 + ") { stale } }", id="long number"),
        pytest.param("{ _entities(representations: [{id: " + "9" * 5000 + "}]) { __typename } }", id="long key"),
        '{ gitOpsApps(where: {value: {path: "a", equals: 1e999}}) { stale } }',
    ],
)
def test_odd_documents(client, document):
    response = client.post(document)
    assert_handled(response.status_code, response.text, document)
    assert response.json()["errors"]


def test_mangled_websocket_messages(client):
    chance, codes = random.Random(2), set()
    whole = json.dumps(subscribe_message(FILTERED, variables={"where": {"name": ["a"]}}))
    for _ in range(80):
        with client.socket() as link:
            sent = mangled(chance, whole)
            send(link, INIT, sent)
            try:
                assert receive(link) == {"type": "connection_ack"}
                assert_handled(200, link.recv(60), sent)
                codes.add("answered")
            except ConnectionClosed as closed:
                codes.add(closed.rcvd.code)
    assert codes == {4400, "answered"}


@pytest.mark.parametrize(
    "head",
    [
        b"\x16\x03\x01 not HTTP",
        b"POST /graphql HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1",
        b"GET /graphql?query=%ff%00{ HTTP/1.1\r\nHost: localhost\r\nAccept: \xff;q=nan",
        b"GET /graphql?variables=%ED%A0%80 HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json",
        b"GET /%ff HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: \xff",
        b"GET /graphql/ HTTP/1.1\r\nHost: \xff",
        b"GET /graphql HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade",
    ],
)
def test_malformed_http_is_a_4xx(client, head):
    with raw_socket(client, head + b"\r\n\r\n") as link:
        assert 400 <= read_response(link)[0] < 500
    assert client.data(COUNT) == {"totalCount": 40}

"""GraphQL over HTTP, Server-Sent Events and persisted queries."""

import codecs
import hashlib
import json

import pytest

from gateway.graph.execution.replies import RequestError
from gateway.http.parameters import Parameters, PersistedQueries, decode
from tests.http.wire import (
    COUNT,
    EVENTS,
    GRAPHQL_JSON,
    JSON,
    WATCH,
    event_stream,
    first_error,
    gauge,
    skip_snapshot,
)

COUNTED = {"data": {"gitOpsApps": {"totalCount": 40}}}
REFRESH = 'mutation { gitOpsRefresh(id: "GitOpsApp:files/argocd/org-00-svc-00000") { app { name } } }'
PREFLIGHT = {"Apollo-Require-Preflight": "true"}


def post(client, body, **headers):
    return client.http.post("/graphql", json=body, headers=headers)


def persisted(text, version=1):
    return {"persistedQuery": {"version": version, "sha256Hash": hashlib.sha256(text.encode()).hexdigest()}}


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", JSON),
        ("*/*", JSON),
        (GRAPHQL_JSON, GRAPHQL_JSON),
        (f"{GRAPHQL_JSON}, {JSON}", GRAPHQL_JSON),
        (f"{GRAPHQL_JSON};Q=0.5, {JSON};q=0.9", JSON),
        (f"{JSON};q=0, {GRAPHQL_JSON};q=0.1", GRAPHQL_JSON),
        (f"multipart/mixed;deferSpec=20220824, {JSON}", JSON),
    ],
)
def test_the_reply_has_the_type_that_the_client_prefers(client, accept, chosen):
    response = post(client, {"query": COUNT}, accept=accept)
    assert (response.status_code, response.headers["content-type"]) == (200, f"{chosen}; charset=utf-8")
    assert response.json() == COUNTED


@pytest.mark.parametrize(("accept", "status"), [(JSON, 200), (GRAPHQL_JSON, 400)])
@pytest.mark.parametrize("query", ["{", "{ nothing }", "query($n: Int!) { gitOpsApps(first: $n) { stale } }"])
def test_a_request_error_has_no_data_and_its_media_types_status(client, query, accept, status):
    response = post(client, {"query": query}, accept=accept)
    assert (response.status_code, list(response.json())) == (status, ["errors"])
    assert first_error(response.json())[0] == "BAD_USER_INPUT"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_an_error_gives_its_line_and_column(client, newline):
    errors = client.reply(newline.join(("{ one", "two", "", "  three }")))["errors"]
    assert [tuple(error["locations"][0].values()) for error in errors] == [(1, 3), (2, 1), (4, 3)]


def test_a_field_error_is_a_200_with_data(client):
    response = post(client, {"query": "{ gitOpsApp { name } }"}, accept=GRAPHQL_JSON)
    assert (response.status_code, response.json()["data"]) == (200, {"gitOpsApp": None})


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"accept": "application/xml"}, 406),
        ({"content-type": "application/graphql"}, 415),
        ({"content-type": f"{JSON}; charset=utf-16"}, 415),
        ({"content-encoding": "gzip"}, 415),
    ],
)
def test_other_media_types_are_refused_by_the_headers_name(client, headers, status):
    response = post(client, {"query": COUNT}, **headers)
    assert response.status_code == status
    assert first_error(response.json())[1].lower().startswith(*headers)


def test_a_body_saved_with_a_byte_order_mark_is_read(client):
    body = codecs.BOM_UTF8 + json.dumps({"query": COUNT}).encode() + b"\r\n"
    assert client.http.post("/graphql", content=body, headers={"content-type": JSON}).json() == COUNTED


def test_get_takes_variables_and_an_operation_name(client):
    query = "query A { __typename } query B($n: Int!) { gitOpsApps(first: $n) { nodes { name } } }"
    parameters = {"query": query, "operationName": "B", "variables": '{"n": 1}'}
    reply = client.http.get("/graphql", params=parameters, headers=PREFLIGHT).json()
    assert reply == {"data": {"gitOpsApps": {"nodes": [{"name": "org-00-svc-00000"}]}}}


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize("accept", [JSON, EVENTS])
def test_only_post_mutates(client, method, accept):
    reached = post(client, {"query": REFRESH, "extensions": persisted(REFRESH)})
    assert first_error(reached.json())[0] == "WRITES_DISABLED"
    for parameters in ({"query": REFRESH}, {"extensions": json.dumps(persisted(REFRESH))}):
        response = client.http.request(method, "/graphql", params=parameters, headers=PREFLIGHT | {"accept": accept})
        assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert client.http.put("/graphql", json={"query": REFRESH}).status_code == 405


def test_a_persisted_query_is_missed_then_sent_then_found(client):
    text = f"query Persisted {COUNT}"
    by_hash = {"extensions": persisted(text)}
    assert first_error(post(client, by_hash).json()) == ("PERSISTED_QUERY_NOT_FOUND", "PersistedQueryNotFound")
    assert post(client, by_hash | {"query": text}).json() == COUNTED
    assert post(client, by_hash).json() == COUNTED


def test_a_query_cannot_be_stored_under_anothers_hash(client):
    by_hash = {"extensions": persisted("query Victim { __typename }")}
    response = post(client, by_hash | {"query": COUNT})
    assert (response.status_code, "sha256Hash" in response.text) == (400, True)
    assert first_error(post(client, by_hash).json())[0] == "PERSISTED_QUERY_NOT_FOUND"
    assert post(client, {"query": COUNT, "extensions": persisted(COUNT, version=2)}).status_code == 400


def test_the_oldest_persisted_queries_make_way():
    def parameters(**fields):
        return decode(json.dumps(fields), Parameters, "the request")

    store, texts = PersistedQueries(), [f"{COUNT} # {n}".ljust(90_000) for n in range(50)]
    for text in texts:
        store.remember(parameters(query=text, extensions=persisted(text)))
    assert store.text(parameters(extensions=persisted(texts[-1]))) == texts[-1]
    with pytest.raises(RequestError):
        store.text(parameters(extensions=persisted(texts[0])))


@pytest.mark.parametrize("copies", [1, 60])
def test_a_large_reply_is_compressed_for_those_who_ask(client, copies):
    fields = " ".join(f"a{n}: history {{ revision deployedAt }}" for n in range(copies))
    body = {"query": f"{{ gitOpsApps {{ nodes {{ {fields} }} }} }}"}
    packed, plain = (post(client, body, **{"accept-encoding": coding}) for coding in ("gzip", "identity"))
    assert (packed.headers["content-encoding"], plain.headers.get("content-encoding")) == ("gzip", None)
    assert packed.json() == plain.json()
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 4


def test_a_subscription_streams_events_until_its_reader_leaves(client):
    with event_stream(client, WATCH) as events:
        first = {"type": "ADDED", "app": {"name": "org-00-svc-00000"}}
        assert next(events) == ("next", {"data": {"gitOpsAppChanged": first}})
        skip_snapshot(events)
        assert gauge(client, "subscriptions") == 1


def test_a_query_as_a_stream_is_one_event_and_the_end(client):
    with event_stream(client, COUNT) as events:
        assert list(events) == [("next", COUNTED), ("complete", None)]


def test_a_bad_filter_ends_the_stream_with_its_error(client):
    with event_stream(client, 'subscription { gitOpsAppChanged(where: {labelSelector: "a in ("}) { type } }') as events:
        (_, reply), end = events
    assert (first_error(reply)[0], end) == ("BAD_USER_INPUT", ("complete", None))


def test_a_subscription_needs_a_stream(client):
    assert post(client, {"query": WATCH}, accept=JSON).status_code == 406

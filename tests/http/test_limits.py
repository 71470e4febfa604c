"""Each limit refuses by name, gives back what it held, and by default lies above real use."""

import json
import socket
from contextlib import ExitStack, contextmanager

import graphql
import pytest

from gateway.errors import LimitExceeded
from gateway.graph.execution.documents import Documents, check_variables
from gateway.graph.limits import OperationLimits
from gateway.graph.memory import MemoryBudget, Overloaded
from gateway.graph.schema import schema
from tests.http.wire import (
    COUNT,
    ENTITIES,
    EVENTS,
    FILTERED,
    INIT,
    JSON,
    WATCH,
    assert_over,
    close_frame,
    doubling,
    gauge,
    nested_filter,
    post_head,
    raw_socket,
    read_response,
    receive,
    send,
    subscribe_message,
    wait_until_idle,
    write_fleet,
)
from tests.lab.oidc import Issuer, LoopbackServer
from tests.lab.processes import wait_for
from tests.running import serving

pytestmark = pytest.mark.slow

KEY = {"__typename": "GitOpsApp", "plane": "files", "namespace": "argocd", "name": "org-00-svc-00000"}
NAMES = "{ gitOpsApps { nodes { name history { revision } } } }"
DEPLOYMENT = "{ paletteApps(first: 1) { nodes { name deployment { state } } } }"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


def aliased(count, field):
    return "{ " + " ".join(f"a{n}: {field}" for n in range(count)) + " }"


OVER = [
    (
        "max-input-objects",
        "query($w: GitOpsAppFilter) " + aliased(6, "gitOpsApps(where: $w) { stale }"),
        {"w": {"anyOf": [{}] * 99}},
    ),
    ("max-document-characters", COUNT + " " * 100_000, {}),
    ("max-tokens", "{ " + "a " * 3_000 + "}", {}),
    ("max-depth", "{ gitOpsApp { " + "cd { gitOps { " * 10 + "name" + " } }" * 11, {}),
    ("max-depth", "{ a " * 900 + "}" * 900, {}),
    ("max-depth", doubling(40), {}),
    ("max-aliases", aliased(201, "__typename"), {}),
    ("max-selections", aliased(101, "gitOpsApp { a b c d e f g h i }"), {}),
    ("max-field-merges", doubling(15), {}),
    ("max-variable-values", FILTERED, {"where": {"name": ["a"] * 15_000}}),
    ("max-variable-values", FILTERED, {"where": {"__typename": "a", "name": ["a"] * 15_000}}),
    ("max-input-objects", FILTERED, {"where": {"value": {"path": "a", "equals": [{}] * 500}}}),
    (
        "max-input-objects",
        f"query($w: GitOpsAppFilter = {{anyOf: [{'{}' * 100}]}}) " + aliased(5, "gitOpsApps(where: $w) { stale }"),
        {},
    ),
    ("max-entities", ENTITIES, {"keys": [KEY] * 10_001}),
    ("max-filter-depth", FILTERED, {"where": nested_filter(8)}),
    ("max-filter-terms", FILTERED, {"where": {"anyOf": [{}] * 200}}),
    ("1,000 characters", FILTERED, {"where": {"k" * 1_001: 1}}),
    ("40 levels", FILTERED, {"where": nested_filter(50)}),
    (
        "max-cost",
        "query($n: Int!) { gitOpsApps(first: $n) { ...f } } "
        "fragment f on GitOpsAppConnection { nodes { appSet { apps(first: $n) { ...g } } } } "
        "fragment g on GitOpsAppConnection { nodes { appSet { apps(first: $n) { ...h } } } } "
        "fragment h on GitOpsAppConnection { nodes { appSet { apps(first: $n) { nodes { name } } } } }",
        {"n": 1_000},
    ),
]


@pytest.fixture
def limited(small_fleet):
    @contextmanager
    def start(**settings):
        with serving(files=[str(small_fleet)], **settings) as client:
            yield client
            wait_until_idle(client)

    return start


def assert_try_later(status, limit, response):
    assert (response.status_code, response.headers["retry-after"]) == (status, "1")
    assert_over(limit, response.json())


@pytest.mark.parametrize(("limit", "document", "variables"), OVER, ids=[case[0] for case in OVER])
def test_an_operation_over_a_default_limit_is_refused_before_it_runs(client, limit, document, variables):
    reply = client.reply(document, **variables)
    assert_over(limit, reply)
    assert "data" not in reply


def test_operations_at_the_limits_pass(client):
    assert len(client.reply(aliased(200, "__typename"))["data"]) == 200
    assert client.data(ENTITIES, keys=[KEY] * 10_000) == [{"name": KEY["name"]}] * 10_000
    assert client.data(FILTERED, where=nested_filter(7)) == {"totalCount": 0}
    assert client.data(FILTERED, where={"anyOf": [{}] * 199, "name": [KEY["name"]] * 10_000}) == {"totalCount": 1}


def test_a_variable_counts_once_for_each_use():
    limits, variables = OperationLimits(), {"w": {"anyOf": [{}] * 99}}
    five, six = (
        Documents(schema._schema, limits).get("query($w: GitOpsAppFilter) " + aliased(n, "cdApps(where: $w) { stale }"))
        for n in (5, 6)
    )
    check_variables(variables, limits, five)
    with pytest.raises(LimitExceeded, match="max-input-objects"):
        check_variables(variables, limits, six)


def test_limits_hold_on_a_websocket_too(client):
    with client.subscribe(doubling(15)) as subscription:
        assert_over("max-field-merges", {"errors": subscription.message()["payload"]})


def test_by_default_a_board_a_join_with_history_and_introspection_pass(tmp_path):
    board = """{ cdApps(first: 10000) { totalCount nodes { id name namespace project path revision appliedRevision
        sync health message phase operationMessage automated selfHeal reconciledAt } } }"""
    join = """{ gitOpsApps(first: 1000) { nodes { name sync health revision appliedRevision
        history { deployId revision deployedAt } cd { namespace path phase message }
        appSetValues { values(path: "image.tag") } declaration { path automated }
        palette { name ready profile { name version } } } } }"""
    with serving(files=[str(write_fleet(tmp_path, 10_000, deploys=2))]) as client:
        assert len(client.data(board)["nodes"]) == 10_000
        reply = client.reply(join)  # the fields that need git fail, as no remote is allowed
        assert [len(node["history"]) for node in reply["data"]["gitOpsApps"]["nodes"]] == [2] * 1_000
        introspection = graphql.get_introspection_query(
            specified_by_url=True, directive_is_repeatable=True, schema_description=True, input_value_deprecation=True
        )
        assert graphql.build_client_schema({"__schema": client.data(introspection)}).get_type("CdApp")


@pytest.mark.parametrize(("limit", "value"), [("max_fields", 100), ("max_reply_bytes", 2_000)])
def test_what_is_actually_produced_is_capped(limited, limit, value):
    with limited(**{limit: value}) as client:
        assert_over(limit.replace("_", "-"), client.reply(NAMES))
        assert client.data(COUNT) == {"totalCount": 40}


def test_a_body_over_the_limit_is_a_413_whether_announced_or_not(client):
    with raw_socket(client, post_head(2**21 + 1)) as link:
        status, _, body = read_response(link)
    chunked = client.http.post("/graphql", content=iter([b" " * 2**16] * 33), headers={"content-type": JSON})
    assert (status, chunked.status_code) == (413, 413)
    assert_over("max-body-bytes", json.loads(body))


@pytest.mark.parametrize("headers", [b"a: b\r\n" * 101 + b"\r\n", b"a: " + b"b" * 2**17], ids=["many", "endless"])
def test_a_head_over_the_limit_is_a_431_on_a_used_connection_too(client, headers):
    with raw_socket(client, HEALTH + b"\r\n") as link:
        assert read_response(link)[0] == 200
        link.sendall(HEALTH + headers)
        assert read_response(link)[0] == 431


def test_a_long_pipeline_is_cut_off(client):
    for count, all_answered in ((10, True), (500, False)):
        requests = (HEALTH + b"\r\n") * (count - 1) + HEALTH + b"Connection: close\r\n\r\n"
        with raw_socket(client, requests) as link, link.makefile("rb") as stream:
            assert (stream.read().count(b"200 OK") == count) is all_answered


def test_slow_senders_are_timed_out(limited):
    with limited(max_receive_seconds=0.5) as client, ExitStack() as stack:
        for link in [stack.enter_context(raw_socket(client, sent)) for sent in (b"", HEALTH, post_head(100) + b"{")]:
            status, _, body = read_response(link)
            assert status == 408
            assert_over("max-receive-seconds", json.loads(body))


def test_the_longest_idle_connection_makes_way(limited):
    with limited(max_connections=4, max_receive_seconds=120) as client, ExitStack() as stack:
        idle = [stack.enter_context(raw_socket(client)) for _ in range(5)]
        status, headers, body = read_response(idle[0])
        assert (status, headers["retry-after"]) == (503, "1")
        assert_over("max-connections", json.loads(body))
        assert read_response(stack.enter_context(raw_socket(client, HEALTH + b"\r\n")))[0] == 200


def test_each_caller_has_a_rate_of_their_own(limited):
    with (
        Issuer("ES256") as issuer,
        limited(max_requests_per_second=1, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as client,
    ):
        token = issuer.token("ann")
        responses = (client.post(COUNT, token) for _ in range(50))
        assert_try_later(429, "max-requests-per-second", next(each for each in responses if each.status_code != 200))
        assert client.post(COUNT, issuer.token("bob")).status_code == 200
        wait_for("the rate to recover", lambda: client.post(COUNT, token).status_code == 200)


class SilentServer(LoopbackServer):
    def answer(self, *_):
        self.closing.wait(120)


def test_a_slow_source_costs_its_field_after_the_operations_time(limited):
    with (
        SilentServer() as palette,
        limited(max_operation_seconds=0.3, palette_url=palette.url, palette_key="key") as client,
    ):
        assert_over("max-operation-seconds", client.reply(DEPLOYMENT))


def test_requests_beyond_those_running_are_a_503(limited):
    with (
        SilentServer() as palette,
        limited(max_concurrent_requests=1, palette_url=palette.url, palette_key="k") as client,
    ):
        with client.subscribe(DEPLOYMENT):
            wait_for("the slow query", lambda: gauge(client, "requests_running") == 1)
            assert_try_later(503, "max-concurrent-requests", client.post(COUNT))
        wait_until_idle(client)
        assert client.data(COUNT) == {"totalCount": 40}


@pytest.mark.parametrize(("limit", "status"), [("max_subscriptions", 503), ("max_subscriptions_per_caller", 429)])
def test_subscriptions_are_counted_across_transports(limited, limit, status):
    name = limit.replace("_", "-") + " of"
    with limited(**{limit: 1}) as client, client.subscribe(WATCH) as subscription:
        subscription.snapshot()
        assert_try_later(status, name, client.http.post("/graphql", json={"query": WATCH}, headers={"accept": EVENTS}))
        send(subscription.socket, subscribe_message(WATCH, "2"))
        assert_over(name, {"errors": subscription.message()["payload"]})
        if status == 503:
            with client.socket() as another:
                assert close_frame(another).code == 1013


def test_large_requests_share_a_memory_budget_that_leaves_ordinary_ones_alone(limited):
    with limited(max_working_bytes=100_000) as client:
        assert_try_later(503, "max-working-bytes", client.post(FILTERED, where={"search": "a" * 50_000}))
        assert len(client.data(NAMES)["nodes"]) == 40


def test_ordinary_requests_together_are_bounded_too():
    budget = MemoryBudget(2**20)
    with pytest.raises(Overloaded), ExitStack() as stack:
        for _ in range(1_000):
            stack.enter_context(budget.lease()).reserve(2**19)
    assert budget.held == 0


@pytest.mark.parametrize("transport", [JSON, EVENTS, "websocket"])
def test_a_reply_that_is_not_being_read_stays_on_the_budget(client, transport):
    document = "{ gitOpsApps { nodes { appSet { apps { nodes { " + "x" * 10_000 + ": name } } } } } }"  # 16 MB
    with ExitStack() as stack:
        link = stack.enter_context(raw_socket(client))
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        if transport == "websocket":
            paused = stack.enter_context(client.socket(sock=link, max_queue=0, max_size=None, close_timeout=0))
            send(paused, INIT, subscribe_message(document))  # the unread acknowledgement stops its reading
        else:
            body = json.dumps({"query": document}).encode()
            link.sendall(post_head(len(body), f"Accept: {transport}") + body)
        wait_for("the reply", lambda: gauge(client, "working_bytes") > 16_000_000, 60)
        for _ in range(5):
            assert client.data(COUNT) == {"totalCount": 40}
            assert gauge(client, "working_bytes") > 16_000_000
        if transport == "websocket":
            assert [receive(paused)["type"] for _ in range(3)] == ["connection_ack", "next", "complete"]

"""Health, metrics, logs, traces and shutdown."""

import json
import logging
import os
import signal

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.logs import _PlainLines
from tests.http.wire import (
    COUNT,
    FILTERED,
    WATCH,
    close_frame,
    event_stream,
    first_error,
    log_lines,
    post_head,
    raw_socket,
    read_response,
    samples,
    skip_snapshot,
)
from tests.lab.oidc import LoopbackServer
from tests.lab.processes import LOOPBACK, wait_for
from tests.running import serving, serving_command


def test_metrics_count_requests_and_their_labels_owe_nothing_to_callers(client):
    def series():
        return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in samples(client)}

    def visit(word):
        client.reply(f'query {word} {{ {word}: gitOpsApp(name: "org-00-svc-00000") {{ inputs {{ complete }} }} }}')
        client.http.get(f"/{word}")
        return series()

    series()  # a scrape is itself a request
    before, after = visit("one"), visit("two")
    assert after.keys() == before.keys()
    answered = ("gateway_http_requests_total", ("route", "/graphql"), ("status", "200"))
    assert after[answered] == before[answered] + 1
    assert after["gateway_store_objects", ("kind", "application"), ("plane", "files")] == 40
    assert any("batch" in name for name, *_ in after)
    assert "svc-0" not in repr(after)


def test_the_watchs_age_and_upstream_calls_are_measured(kubernetes):
    with serving(kubeconfig=kubernetes.kubeconfig, namespace=["default"]) as client:
        found = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples(client)}
    assert found["gateway_watch_age_seconds", "application", "lab"] >= 0
    assert found["gateway_plane_stale", "lab"] == 0
    assert any("upstream" in name and "kubernetes" in labels for name, *labels in found)


def test_a_gateway_with_no_plane_loaded_is_alive_but_not_ready(kubernetes):
    with Unavailable() as server:
        kubeconfig = kubernetes.write_kubeconfig("unready", {"token": "none"}, server.url)
        with serving(kubeconfig=kubeconfig, wait=False) as client:
            assert client.http.get("/healthz").status_code == 200
            assert client.http.get("/readyz").status_code == 503
            assert client.error(COUNT)[0] == "SOURCE_UNAVAILABLE"


class Unavailable(LoopbackServer):
    def answer(self, *_):
        return 503, {}, {}


@pytest.mark.parametrize(("given", "kept"), [("router-7", True), ('"} forged', False)])
def test_a_request_has_one_log_line_with_its_id_and_none_of_its_variables(client, given, kept):
    body = {"query": FILTERED.replace("query", "query Board"), "variables": {"where": {"search": "private-word"}}}
    id = client.http.post("/graphql", json=body, headers={"x-request-id": given}).headers["x-request-id"]
    assert (id == given) is kept
    (line,) = wait_for("the line", lambda: [line for line in log_lines(client.log) if line.get("request_id") == id])
    assert line.items() >= {"level": "info", "status": 200, "type": "query", "operation": "Board"}.items()
    assert "private-word" not in client.log.read_text()


def test_a_name_cannot_forge_a_plain_log_line():
    record = logging.makeLogRecord({"msg": "app a\nerror \x1b[2J", "levelname": "INFO", "fields": {"who": "b\r"}})
    assert _PlainLines().format(record).endswith(r"info app a\nerror \x1b[2J who='b\r'")


class Collector(LoopbackServer):
    def __init__(self):
        self.spans = []

    def answer(self, method, target, headers, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += (span for scope in resource.scope_spans for span in scope.spans)
        return 200, {"Content-Type": "application/x-protobuf"}, b""


@pytest.mark.slow
def test_otel_continues_the_callers_trace_and_flushes_on_exit(small_fleet, tmp_path):
    trace = "0123456789abcdef" * 2
    with Collector() as collector:
        environment = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "no_proxy": LOOPBACK}
        with serving_command("--files", small_fleet, "--otel", log=tmp_path / "log", env=environment) as client:
            headers = {"traceparent": f"00-{trace}-0123456789abcdef-01"}
            client.http.post("/graphql", json={"query": f"query Count {COUNT}"}, headers=headers)
    (span,) = collector.spans
    attributes = {each.key: each.value.string_value or each.value.int_value for each in span.attributes}
    assert span.trace_id.hex() == trace
    assert attributes.items() >= {"graphql.operation.name": "Count", "http.response.status_code": 200}.items()


@pytest.mark.slow
def test_sigterm_fails_readiness_closes_subscriptions_and_drains(small_fleet, tmp_path):
    def is_listening():
        try:
            raw_socket(client).close()
        except ConnectionError:
            return False
        return True

    body, log = json.dumps({"query": COUNT}).encode(), tmp_path / "log"
    flags = ("--files", small_fleet, "--shutdown-delay-seconds=2", "--max-receive-seconds=120")
    with (
        serving_command(*flags, log=log) as client,
        raw_socket(client, post_head(len(body)) + body[:5]) as in_flight,
        client.subscribe(WATCH) as subscription,
        event_stream(client, WATCH) as events,
    ):
        subscription.snapshot()
        skip_snapshot(events)
        client.process.send_signal(signal.SIGTERM)
        assert close_frame(subscription.socket).code == 1001
        assert client.http.get("/readyz").status_code == 503
        assert client.data(COUNT) == {"totalCount": 40}
        (_, reply), end = events
        assert (first_error(reply)[0], end) == ("SOURCE_UNAVAILABLE", ("complete", None))

        wait_for("the listener to close", lambda: not is_listening())
        in_flight.sendall(body[5:])
        status, _, answer = read_response(in_flight)
        assert (status, json.loads(answer)) == (200, {"data": {"gitOpsApps": {"totalCount": 40}}})
        assert client.process.wait(60) == 0
    assert [line for line in log_lines(log) if line["level"] == "error"] == []

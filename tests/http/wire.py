"""A fleet in a file, and clients that speak below the level of tests/running.py."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed

from tests.lab import fleet
from tests.lab.processes import wait_for

REPO = "https://git.example.test/universe.git"
COUNT = "{ gitOpsApps { totalCount } }"
WATCH = "subscription { gitOpsAppChanged(initial: true) { type app { name } } }"
FILTERED = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { totalCount } }"
ENTITIES = "query($keys: [_Any!]!) { _entities(representations: $keys) { ... on GitOpsApp { name } } }"
JSON, GRAPHQL_JSON, EVENTS = "application/json", "application/graphql-response+json", "text/event-stream"
INIT = {"type": "connection_init"}


def write_fleet(folder, count, *, policy="", deploys=3):
    """`count` apps of one ApplicationSet, in the projects org-00 and org-01."""
    apps = fleet.members(count, 2)
    app_set = fleet.application_set(REPO)
    app_set["metadata"]["uid"] = "set-uid"
    items = [
        fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | {"data": {"policy.csv": policy}},
        *fleet.organisations(apps, REPO),
        app_set,
        *fleet.palette(apps[:30]),
    ]
    for app in apps:
        items.append(fleet.application(app, REPO, [f"{n + 1:040x}" for n in range(deploys)], "set-uid"))
        del items[-1]["status"]["resources"][1:], items[-1]["status"]["operationState"]["syncResult"]["resources"]
    path = folder / "fleet.json"
    path.write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))
    return path


def doubling(levels):
    fragments = (f"fragment f{n} on Query {{ ...f{n + 1} ...f{n + 1} }}" for n in range(levels))
    return f"{{ ...f0 }} {' '.join(fragments)} fragment f{levels} on Query {{ __typename }}"


def nested_filter(levels):
    return {"not": nested_filter(levels - 1)} if levels else {}


def first_error(reply):
    error = reply["errors"][0]
    return error["extensions"]["code"], error["message"]


def assert_over(limit, reply):
    code, message = first_error(reply)
    assert code == "LIMIT_EXCEEDED", message
    assert limit in message


def samples(client):
    families = text_string_to_metric_families(client.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def gauge(client, name):
    (value,) = (sample.value for sample in samples(client) if sample.name == f"gateway_{name}")
    return value


def wait_until_idle(client):
    held = ("requests_running", "subscriptions", "working_bytes")
    wait_for("slots and leases to be returned", lambda: not any(gauge(client, name) for name in held), 60)


def log_lines(log):
    """Every line must be JSON, and none a traceback."""
    text = log.read_text()
    assert "Traceback" not in text, text[text.index("Traceback") :][:3000]
    return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]


def raw_socket(client, sent=b""):
    address = urlsplit(client.url)
    link = socket.create_connection((address.hostname, address.port), timeout=60)
    link.sendall(sent)
    return link


def post_head(length, *headers):
    lines = ("POST /graphql HTTP/1.1", "Host: localhost", f"Content-Type: {JSON}", f"Content-Length: {length}")
    return "\r\n".join((*lines, *headers, "", "")).encode()


def read_response(link):
    """Status, headers and body."""
    with link.makefile("rb") as stream:
        status = int(stream.readline().split()[1])
        headers = dict(line.decode().strip().lower().split(": ", 1) for line in iter(stream.readline, b"\r\n"))
        return status, headers, stream.read(int(headers["content-length"]))


@contextmanager
def event_stream(client, document, token=None):
    """An iterator of each event's name and data."""

    def events(lines):
        for line in lines:
            if line.startswith("event: "):
                yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data:") or "null")

    headers = {"Accept": EVENTS} | ({"Authorization": f"Bearer {token}"} if token else {})
    with client.http.stream("POST", "/graphql", json={"query": document}, headers=headers) as response:
        assert (response.status_code, response.headers["content-type"]) == (200, f"{EVENTS}; charset=utf-8")
        yield events(response.iter_lines())


def skip_snapshot(events):
    assert any(data["data"]["gitOpsAppChanged"]["type"] == "SNAPSHOT_END" for _, data in events)


def subscribe_message(document, id="1", **more):
    return {"type": "subscribe", "id": id, "payload": {"query": document, **more}}


def send(link, *messages):
    for message in messages:
        link.send(json.dumps(message) if isinstance(message, dict) else message)


def receive(link):
    return json.loads(link.recv(60))


def close_frame(link):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            link.recv(60)
    return closed.value.rcvd

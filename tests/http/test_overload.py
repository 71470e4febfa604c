"""The real command with 1 GB of memory, under bounded bursts of requests that are over its limits.

The cap is RLIMIT_DATA, which on Linux covers every private writable mapping, and so all that Python allocates.
"""

import json
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from gateway.http.sockets import allow_open_files
from tests.http.wire import (
    FILTERED,
    JSON,
    doubling,
    first_error,
    log_lines,
    nested_filter,
    post_head,
    raw_socket,
    read_response,
    wait_until_idle,
    write_fleet,
)
from tests.running import Client, serving_command

pytestmark = pytest.mark.slow

CAP = 2**30
# Set by the child itself, as preexec_fn is unsafe in a process with threads.
CAPPED = f"import resource, runpy; resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP})); "
ORDINARY = '{ gitOpsApps(first: 20, where: {project: ["org-01"]}) { nodes { name history { revision } } } }'
FAN_OUT = "{ gitOpsApps(first: %d) { nodes { appSet { apps(first: %d) { nodes { %s } } } } } }"
OVER_THE_LIMITS = [
    {"query": doubling(15)},
    {"query": doubling(100)},
    {"query": FAN_OUT % (3000, 3000, "name")},
    {"query": FAN_OUT % (3000, 100, "cd { gitOps { appSet { apps { nodes { name } } } } }")},
    {"query": FAN_OUT % (10, 3000, "x" * 50_000 + ": name")},  # cheap by estimate, 1.5 GB in fact
    {"query": "{ cdApps { nodes { " + "gitOps { cd { " * 50 + "name" + " } }" * 51 + " }"},
    {"query": "{ a " * 1_000 + "}" * 1_000},
    {"query": FILTERED, "variables": {"where": nested_filter(200)}},
    {"query": FILTERED, "variables": {"where": {"anyOf": [{}] * 400_000}}},
    {"query": FILTERED, "variables": {"where": {"search": "a" * 3_000_000}}},
]


def test_the_cap_bites():
    def allocate(size):
        return subprocess.run([sys.executable, "-c", f"{CAPPED}bytes({size})"], capture_output=True, text=True)

    assert allocate(CAP // 2).returncode == 0
    assert "MemoryError" in allocate(CAP).stderr


def burst(url):
    bodies = [json.dumps(body).encode() for body in OVER_THE_LIMITS] * 4
    with closing(Client(url).http) as http, ThreadPoolExecutor(20) as pool:
        for response in pool.map(
            lambda body: http.post("/graphql", content=body, headers={"content-type": JSON}), bodies
        ):
            assert first_error(response.json())[0] == "LIMIT_EXCEEDED", response.text[:300]


def crowd(client):
    """Together they offer 1.2 GB of bodies that never end, then more sockets than the limit, all silent or slow."""
    almost = post_head(2_000_000) + b" " * 1_999_999
    with ExitStack() as stack:
        links = []
        for sent in [almost] * 600 + [b"", b"GET /graphql HTTP/1.1\r\na: " + b"b" * 100_000] * 2_100:
            links.append(stack.enter_context(raw_socket(client)))
            with suppress(ConnectionError):  # refused already
                links[-1].sendall(sent)
        statuses = set()
        for link in links:
            with suppress(ConnectionError):  # closing with bytes unread resets, which can overtake the refusal
                statuses.add(read_response(link)[0])
    assert statuses == {408, 503}


def test_abuse_is_refused_while_ordinary_queries_are_answered(tmp_path):
    allow_open_files(6_000)
    log, done = tmp_path / "log", threading.Event()
    command = (sys.executable, "-c", CAPPED + "runpy.run_module('gateway', run_name='__main__')")

    def ask_until_done(client):
        answers = 0
        while not done.wait(0.02):
            assert len(client.data(ORDINARY)["nodes"]) == 20
            answers += 1
        return answers

    flags = ("--files", write_fleet(tmp_path, 3_000), "--max-receive-seconds=3")
    with serving_command(*flags, log=log, command=command) as client, ThreadPoolExecutor(1) as pool:
        assert resource.prlimit(client.process.pid, resource.RLIMIT_DATA) == (CAP, CAP)
        for abuse in (lambda: burst(client.url), lambda: crowd(client)):
            done.clear()
            asking = pool.submit(ask_until_done, client)
            try:
                abuse()
            finally:
                done.set()
            assert asking.result() > 1
        wait_until_idle(client)
    assert client.process.returncode == 0
    assert "MemoryError" not in json.dumps(log_lines(log))

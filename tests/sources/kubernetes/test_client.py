import json
import os
import ssl
import subprocess
import sys

import pytest
from aiohttp import web

from gateway.errors import SourceUnavailable, StartupError, Unauthenticated
from gateway.sources.kubernetes import credentials, kubeconfig
from gateway.sources.kubernetes.client import Client, ClusterChoice, choose_clusters
from tests.lab.processes import LOOPBACK
from tests.sources.kubernetes.running import app

GROUP = "authentication.k8s.io/v1"


def config(folder, name, *contexts, current=None):
    content = {
        "current-context": current,
        "clusters": [{"name": "c", "cluster": {"server": f"https://{LOOPBACK}:1"}}],
        "contexts": [{"name": context, "context": {"cluster": "c"}} for context in contexts],
    }
    (folder / name).write_text(json.dumps(content))
    return folder / name


def client(kubernetes, user):
    return Client(ClusterChoice("lab", kubernetes.write_kubeconfig("client-test", user), "lab"))


async def who(connection):
    body = json.dumps({"apiVersion": GROUP, "kind": "SelfSubjectReview"}).encode()
    reply = await connection.request("POST", f"/apis/{GROUP}/selfsubjectreviews", body=body)
    return reply.json()["status"]["userInfo"]["username"] if reply.ok else reply.status


def plugin(script):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}}


def test_contexts_become_planes(tmp_path, monkeypatch):
    first, second = config(tmp_path, "1", "eu", "a=b", current="eu"), config(tmp_path, "2", "us", current="us")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, second])))
    assert choose_clusters(None, [], None) == [ClusterChoice("eu", None, "eu")]
    assert choose_clusters(second, [], "prod") == [ClusterChoice("prod", second, "us")]
    chosen = choose_clusters(None, ["west=us", "a=b"], None)
    assert [(each.name, each.context) for each in chosen] == [("west", "us"), ("a=b", "a=b")]


@pytest.mark.parametrize(
    ("content", "contexts", "plane", "message"),
    [
        (None, ["asia"], None, "no context 'asia': pass --context with one of eu, us"),
        (None, [], None, "names no current context"),
        (None, ["x=eu", "x=us"], None, "Two planes are named 'x'"),
        (None, ["eu", "us"], "x", "--plane-name names a single plane"),
        (None, ["x="], None, "names no context"),
        ("users:\n- token: 'hunter2\n", [], None, "line 3"),
        ("users: hunter2", [], None, "Expected `array"),
        ("contexts: [{name: a, context: {cluster: b}}]", ["a"], None, "has no server"),
    ],
)
def test_a_bad_choice_gets_one_line(tmp_path, content, contexts, plane, message):
    path = config(tmp_path, "config", "eu", "us")
    if content:
        path.write_text(content)
    with pytest.raises(StartupError, match=message) as raised:
        choose_clusters(path, contexts, plane)
    assert "\n" not in str(raised.value) and "hunter2" not in str(raised.value)


def test_no_kubeconfig(tmp_path):
    with pytest.raises(StartupError, match=r"No kubeconfig at .*--demo"):
        choose_clusters(tmp_path / "absent", [], None)


async def test_the_pods_account_is_reread_before_it_is_refused(kubernetes, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(kubernetes.tokens["reader"])
    (tmp_path / "ca.crt").write_bytes(kubernetes.certificate.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REREAD_SECONDS", 0)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kubernetes.port))
    [choice] = choose_clusters(None, [], None)
    assert choice == ClusterChoice("in-cluster", None, None)
    async with Client(choice) as connection:
        assert await who(connection) == "reader"
        (tmp_path / "token").write_text(kubernetes.tokens["writer"])
        assert [await who(connection) for _ in range(2)][-1] == "writer"


async def test_an_exec_plugin_runs_again_on_401(kubernetes, tmp_path):
    for name, token in ("first", "expired"), ("next", kubernetes.tokens["writer"]):
        answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
        (tmp_path / name).write_text(json.dumps(answer))
    async with client(kubernetes, plugin(f"cd '{tmp_path}'; cat first; cp next first")) as connection:
        assert await who(connection) == "writer"


async def test_a_failing_plugin_fails_the_request_with_its_words(kubernetes):
    async with client(kubernetes, plugin("echo log in first >&2; exit 3")) as connection:
        with pytest.raises(SourceUnavailable, match=r"Plane lab: loading credentials: .*3.*log in first"):
            await who(connection)


async def test_a_caller_gets_nothing_of_the_gateways_identity(kubernetes):
    async with client(kubernetes, {"token": kubernetes.tokens["admin"], "as": "gateway"}) as connection:
        assert await who(connection) == "gateway"
        assert await who(connection.as_caller(kubernetes.tokens["nobody"])) == "nobody"
        assert await who(connection.as_caller("wrong")) == 401
        for token in "", " ", "a\r\nImpersonate-User: admin":
            with pytest.raises(Unauthenticated):
                connection.as_caller(token)


async def test_a_caller_gets_no_client_certificate_and_no_redirect_is_followed(kubernetes, tmp_path):
    async def handle(request):
        shown = bool(request.transport.get_extra_info("peercert"))
        return web.json_response(shown, status=307, headers={"Location": "/elsewhere"})

    own, key = tmp_path / "own.crt", tmp_path / "own.key"
    kubernetes.run(
        "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=gateway", "-out", own, "-keyout", key
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=own)
    tls.verify_mode = ssl.CERT_OPTIONAL
    tls.load_cert_chain(kubernetes.certificate, kubernetes.certificate.with_suffix(".key"))
    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
    user = {"client-certificate": str(own), "client-key": str(key)}
    path = kubernetes.write_kubeconfig("client-test", user, f"https://{LOOPBACK}:{runner.addresses[0][1]}")
    try:
        async with Client(ClusterChoice("lab", path, "lab")) as connection:
            replies = [await each.request("GET", "/") for each in (connection, connection.as_caller("x"), connection)]
    finally:
        await runner.cleanup()
    assert [(reply.status, reply.json()) for reply in replies] == [(307, True), (307, False), (307, True)]


IMPORT_RECORDER = """
import sys, threading
from gateway.cli.main import main

def record(event, arguments):
    if event == "import":
        print("imported", arguments[0].partition(".")[0], threading.current_thread().name, file=sys.stderr)

sys.addaudithook(record)
print("imported", "kubernetes_asyncio" if "kubernetes_asyncio" in sys.modules else "-", "MainThread", file=sys.stderr)
main()
"""


def imports_of(*words):
    """Run a command, and return each package that it imported with the thread that did so."""
    done = subprocess.run([sys.executable, "-c", IMPORT_RECORDER, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    return {tuple(line.split()[1:3]) for line in done.stderr.splitlines() if line.startswith("imported ")}


@pytest.mark.slow
def test_schema_and_files_never_import_the_kubernetes_library(tmp_path):
    (tmp_path / "app.json").write_text(json.dumps(app("a")))
    for words in ["schema"], ["query", "--files", tmp_path, "{ __typename }"]:
        packages = {package for package, _ in imports_of(*words)}
        assert "strawberry" in packages and "kubernetes_asyncio" not in packages


@pytest.mark.slow
def test_a_gateway_without_tokens_or_a_terminal_does_not_import_their_libraries():
    packages = {package for package, _ in imports_of("query", "--demo", "{ __typename }")}
    assert "strawberry" in packages and packages.isdisjoint({"cryptography", "rich"})


def test_start_up_imports_nothing_in_a_thread(kubernetes):
    imports = imports_of("query", "--kubeconfig", kubernetes.kubeconfig, "{ __typename }")
    assert ("kubernetes_asyncio", "MainThread") in imports
    assert {thread for _, thread in imports} == {"MainThread"}


def test_a_gateway_on_a_cluster_leaves_its_largest_libraries_unloaded(kubernetes):
    script = "import atexit, sys, gateway.cli.main as cli; atexit.register(lambda: print(*sys.modules)); cli.main()"
    words = ["query", "--kubeconfig", kubernetes.kubeconfig, "{ __typename }"]
    modules = subprocess.check_output([sys.executable, "-c", script, *words], text=True).split()
    assert "kubernetes_asyncio.config.kube_config" in modules
    unused = ("kubernetes_asyncio.client.api.", "kubernetes_asyncio.client.models.", "alembic", "cryptography", "rich.")
    unused += ("sqlalchemy", "starlette", "uvicorn")  # It neither serves nor reads the ledger.
    assert [module for module in modules if module.startswith(unused)] == []


@pytest.mark.slow
def test_a_program_that_uses_the_apply_api_still_gets_the_whole_library():
    script = """
from gateway.sources.kubernetes import library
from kubernetes_asyncio import client, watch
from kubernetes_asyncio.client.models import V1Pod
assert client.CoreV1Api and watch.Watch and client.V1Pod is V1Pod and client.ApiClient is library.ApiClient
"""
    subprocess.run([sys.executable, "-c", script], check=True)

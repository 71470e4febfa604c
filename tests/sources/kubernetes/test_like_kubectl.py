"""Kubeconfigs and replies that the real kubectl and the client must treat alike."""

import asyncio
import contextlib
import json
import ssl
import time

import pytest
from aiohttp import web

from gateway.errors import SourceUnavailable
from gateway.sources.kubernetes.client import Client, ClusterChoice
from tests.lab.processes import LOOPBACK
from tests.lab.socks import socks_proxy
from tests.sources.kubernetes.running import make_certificate, serving

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})


@pytest.fixture
def kubeconfig(kubernetes, tmp_path):
    def write(user, **cluster):
        config = json.loads(kubernetes.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= cluster
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return write


def plugin(**status):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    return {"exec": {"apiVersion": version, "command": "printf", "args": ["%s", answer], "interactiveMode": "Never"}}


async def post_with_kubectl(kubernetes, path):
    command = ("kubectl", "--kubeconfig", path, "create", "--raw", REVIEWS, "-f", path.with_name("review.json"))
    path.with_name("review.json").write_text(REVIEW)
    return json.loads(await asyncio.to_thread(kubernetes.run, *command))


async def post(path, **options):
    async with Client(ClusterChoice("lab", path, "lab")) as client:
        return await client.request("POST", REVIEWS, body=REVIEW.encode(), **options)


async def assert_both_are(user, kubernetes, path):
    assert (await post_with_kubectl(kubernetes, path))["status"]["userInfo"]["username"] == user
    assert (await post(path)).json()["status"]["userInfo"]["username"] == user


@pytest.mark.parametrize(("in_file", "user"), [("writer", "writer"), ("", "reader")])
async def test_a_token_file_wins_over_a_token_unless_it_is_empty(kubernetes, kubeconfig, tmp_path, in_file, user):
    (tmp_path / "token").write_text(kubernetes.tokens.get(in_file, "") + "\n")
    await assert_both_are(user, kubernetes, kubeconfig({"token": kubernetes.tokens["reader"], "tokenFile": "token"}))


@pytest.mark.parametrize("field", ["token", "tokenFile"])
async def test_a_token_wins_over_a_plugin(kubernetes, kubeconfig, tmp_path, field):
    (tmp_path / "token").write_text(kubernetes.tokens["reader"])
    static = {field: kubernetes.tokens["reader"] if field == "token" else "token"}
    await assert_both_are("reader", kubernetes, kubeconfig(plugin(token=kubernetes.tokens["writer"]) | static))


async def test_a_certificate_wins_over_a_plugin(kubernetes, kubeconfig, tmp_path):
    async def handle(request):
        return web.json_response({"status": {"userInfo": {"username": request.headers.get("Authorization", "none")}}})

    certificate, key = make_certificate(tmp_path, "gateway")
    user = plugin(token="unused") | {"client-certificate": str(certificate), "client-key": str(key)}
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    async with serving(handle, tls) as port:
        cluster = {"server": f"https://{LOOPBACK}:{port}", "insecure-skip-tls-verify": True}
        cluster |= {"certificate-authority": None, "certificate-authority-data": None}
        await assert_both_are("none", kubernetes, kubeconfig(user, **cluster))


@pytest.mark.parametrize("expiry", [None, "2999-01-01T00:00:00.123456789Z", "2999-01-01T00:00:00+02:00"])
async def test_a_plugins_expiry_may_be_null(kubernetes, kubeconfig, expiry):
    user = plugin(token=kubernetes.tokens["writer"], expirationTimestamp=expiry, clientCertificateData=None)
    await assert_both_are("writer", kubernetes, kubeconfig(user))


async def test_a_plugins_certificate_is_used_beside_a_null_token(kubernetes, kubeconfig, tmp_path):
    async def handle(request):
        [[(_, name)]] = request.transport.get_extra_info("peercert")["subject"]
        name += request.headers.get("Authorization", "")
        return web.json_response({"status": {"userInfo": {"username": name}}})

    certificate, key = make_certificate(tmp_path, "gateway")
    user = plugin(token=None, clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(kubernetes.certificate, kubernetes.certificate.with_suffix(".key"))
    async with serving(handle, tls) as port:
        await assert_both_are("gateway", kubernetes, kubeconfig(user, server=f"https://{LOOPBACK}:{port}"))


async def test_a_plugin_that_gives_no_credential_is_an_error(kubernetes, kubeconfig):
    path = kubeconfig(plugin(token=None))
    with pytest.raises(RuntimeError, match="exec plugin didn't return a token"):
        await post_with_kubectl(kubernetes, path)
    with pytest.raises(SourceUnavailable, match="neither a token nor a certificate"):
        await post(path)


async def test_a_socks5_proxy_resolves_the_servers_name(kubernetes, kubeconfig):
    user = {"token": kubernetes.tokens["reader"]}
    cluster = {"server": f"https://localhost:{kubernetes.port}", "tls-server-name": LOOPBACK}
    async with socks_proxy(kubernetes.port) as (url, asked):
        await assert_both_are("reader", kubernetes, kubeconfig(user, **cluster, **{"proxy-url": url}))
        assert asked == ["localhost", "localhost"]
        with pytest.raises(SourceUnavailable, match=r"not valid for 'other\.test'"):
            await post(kubeconfig(user, **cluster | {"proxy-url": url, "tls-server-name": "other.test"}))
        with pytest.raises(SourceUnavailable, match="SOCKS proxy") as raised:
            await post(kubeconfig(user, **cluster, **{"proxy-url": url.replace("p%40ss", "hunter2")}))
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("busy_replies", "retry_after", "attempts", "status"), [(2, "0", 3, 200), (99, "0", 11, 429), (1, None, 1, 429)]
)
async def test_a_429_is_retried_when_it_says_when(kubernetes, kubeconfig, busy_replies, retry_after, attempts, status):
    bodies = []

    async def handle(request):
        bodies.append(await request.read())
        if len(bodies) > busy_replies:
            return web.json_response({})
        return web.Response(status=429, headers={"Retry-After": retry_after} if retry_after else {})

    async with serving(handle) as port:
        path = kubeconfig({}, server=f"http://{LOOPBACK}:{port}")
        with contextlib.suppress(RuntimeError):  # `create --raw` would not do: it streams its body, so never retries
            await asyncio.to_thread(kubernetes.run, "kubectl", "--kubeconfig", path, "create", "namespace", "a")
        assert len(bodies) == attempts
        bodies.clear()
        assert ((await post(path)).status, bodies) == (status, [REVIEW.encode()] * attempts)


async def test_retry_after_is_obeyed_within_the_timeout(kubeconfig):
    waits, times = ["1", "50"], []

    async def handle(request):
        times.append(time.monotonic())
        return web.Response(status=429, headers={"Retry-After": waits.pop(0)})

    async with serving(handle) as port:
        reply = await post(kubeconfig({}, server=f"http://{LOOPBACK}:{port}"), timeout=30)
    assert (reply.status, len(times)) == (429, 2) and times[1] - times[0] >= 0.99

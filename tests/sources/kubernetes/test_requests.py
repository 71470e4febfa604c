"""What the client puts on the wire, as seen by a server that records it."""

import json
import socket
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web

from gateway.errors import SourceUnavailable
from gateway.sources.kubernetes import credentials
from gateway.sources.kubernetes.client import Client, ClusterChoice
from tests.lab.processes import LOOPBACK
from tests.sources.kubernetes.running import make_certificate, serving


@pytest.fixture
async def server(tmp_path):
    """Its certificate is for the name `api.test` alone. It gives the queued `replies`, and then 200."""
    certificate, key = make_certificate(tmp_path, "api.test")
    server = SimpleNamespace(seen=[], replies=[])

    async def handle(request):
        peer = request.transport.get_extra_info("peername")
        seen = SimpleNamespace(path=request.raw_path, headers=request.headers, body=await request.read(), peer=peer)
        server.seen.append(seen)
        return server.replies.pop(0) if server.replies else web.json_response({})

    def client(user=None, **cluster):
        cluster = {"server": server.url, "certificate-authority": str(certificate)} | cluster
        config = {
            "clusters": [{"name": "c", "cluster": {"tls-server-name": "api.test"} | cluster}],
            "users": [{"name": "u", "user": user or {}}],
            "contexts": [{"name": "lab", "context": {"cluster": "c", "user": "u"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return Client(ClusterChoice("lab", tmp_path / "config", "lab"))

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    async with serving(handle, tls) as server.port:
        server.url, server.client = f"https://{LOOPBACK}:{server.port}", client
        yield server


async def test_paths_and_bodies_are_sent_exactly_as_given(server):
    body, content_type = "name: 🚀".encode(), "application/apply-patch+yaml"
    async with server.client() as client:
        await client.request("PATCH", "/a/../b%2Fc", query={"x": "a&b=c"}, body=body, content_type=content_type)
    [seen] = server.seen
    assert (seen.path, seen.body, seen.headers["Content-Type"]) == ("/a/../b%2Fc?x=a%26b%3Dc", body, content_type)
    assert "Body-Type" not in seen.headers


async def test_every_impersonated_group_is_sent_and_none_for_a_caller(server):
    async with server.client({"token": "own", "as": "gateway", "as-groups": ["a", "b"]}) as client:
        await client.request("GET", "/")
        await client.as_caller("theirs").request("GET", "/")
    sent = [(seen.headers["Authorization"], seen.headers.getall("Impersonate-Group", [])) for seen in server.seen]
    assert sent == [("Bearer own", ["a", "b"]), ("Bearer theirs", [])]


async def test_a_cookie_never_passes_from_one_caller_to_the_next(server):
    server.replies = [web.Response(headers={"Set-Cookie": "session=first"})]
    async with server.client(server=f"https://localhost:{server.port}") as client:  # aiohttp keeps no cookie of an IP
        for token in "first", "second":
            await client.as_caller(token).request("GET", "/")
    assert "Cookie" not in server.seen[1].headers


async def test_the_certificate_is_checked_against_tls_server_name(server):
    async with server.client(**{"tls-server-name": "other.test"}) as client:
        with pytest.raises(SourceUnavailable, match=r"not valid for 'other\.test'"):
            await client.request("GET", "/")


async def test_a_reload_keeps_connections_until_the_certificate_changes(server, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "PAUSE_SECONDS", 0)
    certificate, key = make_certificate(tmp_path, "gateway")
    async with server.client({"client-certificate": str(certificate), "client-key": str(key)}) as client:
        server.replies = [web.Response(status=401)]
        assert (await client.request("GET", "/")).status == 401
        await client.request("GET", "/")
        make_certificate(tmp_path, "gateway")
        server.replies = [web.Response(status=401)]
        assert (await client.request("GET", "/")).status == 200
    *before, after = [seen.peer for seen in server.seen]
    assert len(set(before)) == 1 and after not in before


async def test_an_http_proxy_url_carries_the_request(server):
    async def proxy(request):
        return web.json_response([request.headers["Host"], request.headers.get("Proxy-Authorization")])

    async with serving(proxy) as port:
        cluster = {"server": f"http://{LOOPBACK}:{server.port}", "proxy-url": f"http://a:b@{LOOPBACK}:{port}"}
        async with server.client(**cluster) as client:
            assert (await client.request("GET", "/")).json() == [f"{LOOPBACK}:{server.port}", "Basic YTpi"]


async def test_a_watch_has_tcp_keep_alive(kubernetes):
    async with (
        Client(ClusterChoice("lab", kubernetes.kubeconfig, "lab")) as client,
        client.stream("/api/v1/namespaces", {"watch": "true", "resourceVersion": "0"}) as response,
    ):
        opened = response.connection.transport.get_extra_info("socket")
        assert opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert opened.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 1

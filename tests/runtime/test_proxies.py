"""The environment's proxy variables, read by the rules of Go's golang.org/x/net/http/httpproxy."""

import os
from ipaddress import ip_network
from unittest import mock

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.runtime.http_client import open_session
from gateway.runtime.proxies import proxy_for
from tests.lab.socks import socks_proxy
from tests.sources.kubernetes.running import serving

PROXY = "http://proxy.test:3128"


def proxy(url, **environment):
    with mock.patch.dict(os.environ, environment, clear=True):
        return proxy_for(url)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("10.96.0.0/12", "10.100.0.1:443", "10.112.0.1"),
        ("10.96.0.1/12", "10.100.0.1", "api.test"),
        ("fd00::/8", "[fd00::1]:6443", "[fe00::1]"),
        ("fd00:0::1", "[fd00::1]:6443", "[fd00::2]"),
        ("[fd00::1]:6443", "[fd00::1]:6443", "[fd00::1]"),
        ("10.0.0.1", "10.0.0.1:6443", "110.0.0.1"),
        ("10.0.0.1:443", "10.0.0.1", "10.0.0.1:6443"),
        ("api.test:443", "api.test", "api.test:6443"),
        ("corp.test", "corp.test", "notcorp.test"),
        ("corp.test", "a.b.corp.test:1", "corp.test.evil.test"),
        (".corp.test", "api.corp.test", "corp.test"),
        ("*.corp.test", "api.corp.test", "corp.test"),
        ("*.corp.test:6443", "api.corp.test:6443", "api.corp.test"),
        (" , :443,10.0.0.0/99, [x, API.Test ,", "api.TEST", "other.test"),
        ("0.1", "a.0.1", "10.0.0.1"),
        ("bücher.test", "xn--bcher-kva.test", "bucher.test"),
        ("", "127.8.0.1", "128.0.0.1"),
        ("", "localhost:8001", "localhost.test"),
        ("", "[::1]", "[::2]"),
    ],
)
def test_no_proxy(no_proxy, direct, proxied):
    chosen = [proxy(f"https://{host}/x", HTTPS_PROXY=PROXY, NO_PROXY=no_proxy) for host in (direct, proxied)]
    assert chosen == [None, PROXY]


def test_which_variable_counts():
    assert proxy("https://a.test", HTTPS_PROXY=PROXY, no_proxy="b.test,*") is None
    assert proxy("https://a.test", HTTP_PROXY=PROXY) is None
    assert proxy("http://a.test", http_proxy="proxy.test:3128") == PROXY
    assert proxy("https://a.test", HTTPS_PROXY=PROXY, https_proxy="http://other.test") == PROXY
    assert proxy("https://a.test", HTTPS_PROXY="", https_proxy=PROXY) == PROXY


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(v=4), st.integers(0, 32), st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@pytest.mark.slow
def test_an_address_in_a_listed_network_is_direct_whatever_else_is_listed(address, bits, other):
    network = ip_network((address, bits), strict=False)
    assert proxy(f"https://{address}", HTTPS_PROXY=PROXY, NO_PROXY=f"{other},{network}") is None


async def test_a_session_goes_through_a_socks5_proxy():
    async def handle(request):
        return web.Response(text=request.host)

    async with serving(handle) as port, socks_proxy(port) as (url, asked):
        with mock.patch.dict(os.environ, {"HTTP_PROXY": url}, clear=True):
            session = open_session("http://api.test")
        async with session, session.get("http://api.test/") as response:
            assert (await response.text(), asked) == ("api.test", ["api.test"])

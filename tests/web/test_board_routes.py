"""The addresses and headers of the board's page."""

import html
import json
import re

import pytest

from gateway.sources import oidc
from tests.http.wire import write_fleet
from tests.lab.node import bundle_pages
from tests.lab.oidc import DISCOVERY, Issuer
from tests.lab.processes import wait_for
from tests.running import serving

pytestmark = pytest.mark.slow

STRICT = {
    "default-src": "'self'",
    "object-src": "'none'",
    "base-uri": "'none'",
    "form-action": "'none'",
    "frame-ancestors": "'none'",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    bundle_pages()
    return [str(write_fleet(tmp_path_factory.mktemp("fleet"), 2))]


@pytest.fixture(scope="module")
def gateway(files):
    with serving(files=files) as client:
        yield client


@pytest.fixture
def issuer():
    with Issuer("ES256") as server:
        yield server


def policy_of(reply):
    return dict(directive.split(" ", 1) for directive in reply.headers["Content-Security-Policy"].split("; "))


def announce(issuer, **endpoints):
    issuer.replies[DISCOVERY] = (200, {}, {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys", **endpoints})


@pytest.mark.parametrize(
    ("path", "location"),
    [
        ("/", "board/"),
        ("/?query=%7B__typename%7D", "graphql?query=%7B__typename%7D"),
        ("/board", "board/"),
        ("/board?search=a%26b", "board/?search=a%26b"),
    ],
)
def test_redirects_are_relative_and_keep_the_query(gateway, path, location):
    reply = gateway.http.get(path)
    assert (reply.status_code, reply.headers["Location"]) == (307, location)


@pytest.mark.parametrize("path", ["/board/", "/board/app?id=1", "/board/callback", "/board/assets/app.js"])
def test_screens_and_assets_have_the_strict_headers(gateway, path):
    reply = gateway.http.get(path)
    assert (reply.status_code, policy_of(reply)) == (200, STRICT)
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert reply.headers["Referrer-Policy"] == "same-origin"
    assert reply.headers["Cache-Control"] == "no-cache"


@pytest.mark.parametrize("path", ["/board/app/1", "/board/assets/none.js"])
def test_other_addresses_are_not_found(gateway, path):
    assert gateway.http.get(path).status_code == 404


def test_without_a_client_id_the_page_neither_names_nor_asks_the_issuer(files, issuer):
    with serving(files=files, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as gateway:
        page = gateway.http.get("/board/")
    assert 'data-authenticates="true">' in page.text
    assert (policy_of(page), issuer.requests) == (STRICT, {})


def test_the_client_id_is_an_audience_and_reaches_the_page_as_text(files, issuer):
    client_id = "\"><b>&'"
    with serving(files=files, oidc_issuer=issuer.url, oidc_client_id=client_id, oidc_audience=["other"]) as gateway:
        tokens = [issuer.token("ann", audience=audience) for audience in (client_id, "other", "a third")]
        assert [gateway.post("{ __typename }", token).status_code for token in tokens] == [200, 200, 401]
        (settings,) = re.findall(r'data-oidc="([^"<>]*)">', gateway.http.get("/board/").text)
    assert json.loads(html.unescape(settings))["clientId"] == client_id


@pytest.mark.parametrize(
    ("endpoint", "origins"),
    [
        ("https://Tokens.example.test:8443/token?a=b", ["https://tokens.example.test:8443"]),
        ("http://tokens.example.test/token", []),
        ("https://*.example.test/token", []),
        ("https://a.example.test; script-src */token", []),
        ("https://user@a.example.test/token", []),
    ],
)
def test_the_policy_gains_only_the_issuers_own_origins(files, issuer, monkeypatch, endpoint, origins):
    monkeypatch.setattr(oidc, "PAGE_WAIT_SECONDS", 60)
    announce(issuer, token_endpoint=endpoint, authorization_endpoint="https://pages.example.test/authorize")
    with serving(files=files, oidc_issuer=issuer.url, oidc_client_id="board") as gateway:
        for _ in range(2):
            policy = policy_of(gateway.http.get("/board/"))
            assert policy == STRICT | {"connect-src": " ".join(["'self'", issuer.url, *origins])}
    assert issuer.requests[DISCOVERY] == 1


def test_the_page_is_served_while_the_issuer_is_down_and_its_policy_catches_up(files, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "REFETCH_SECONDS", 0)
    issuer.replies[DISCOVERY] = (503, {}, {})
    with serving(files=files, oidc_issuer=issuer.url, oidc_client_id="board") as gateway:
        assert policy_of(gateway.http.get("/board/"))["connect-src"] == f"'self' {issuer.url}"
        announce(issuer, revocation_endpoint="https://revoke.example.test/")
        wait_for("discovery", lambda: "revoke.example.test" in policy_of(gateway.http.get("/board/"))["connect-src"])

"""The rate limit on bad tokens. Its clock stands still unless a test moves it."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from gateway.access import authentication
from gateway.access.oidc_tokens import OidcTokens
from gateway.errors import GatewayError, SourceUnavailable, Unauthenticated
from gateway.http import bad_tokens
from gateway.http.bad_tokens import BadTokenLimiter
from tests.http.wire import COUNT, INIT, WATCH, assert_over, close_frame, send
from tests.lab.oidc import Issuer
from tests.running import serving


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(bad_tokens, "monotonic", lambda: clock.now)
    return clock


def close_for(client, token):
    with client.socket() as link:
        send(link, INIT | {"payload": {"token": token}})
        return close_frame(link)


def test_bad_tokens_are_limited_on_both_transports_and_known_callers_go_on(small_fleet, monkeypatch, clock):
    checked, verify = [], OidcTokens.verify
    monkeypatch.setattr(
        OidcTokens, "verify", lambda self, token, *rest: checked.append(token) or verify(self, token, *rest)
    )
    monkeypatch.setattr(authentication, "ACCEPTED_SECONDS", 0)  # being known must outlast the cache of results
    settings = {"files": [str(small_fleet)], "oidc_audience": ["gateway"], "max_bad_tokens_per_second": 1}
    with Issuer("ES256") as issuer, serving(oidc_issuer=issuer.url, **settings) as client:
        known, new = (issuer.token(name, groups=["team-one"]) for name in ("ann", "bob"))
        forged = (issuer.token(f"user-{number}")[:-8] + "A" * 8 for number in range(100))
        client.data(COUNT, known)
        assert [close_for(client, next(forged)).code for _ in range(5)] == [4403] * 5
        assert [client.post(COUNT, next(forged)).status_code for _ in range(25)] == [401] * 5 + [429] * 20
        closed = close_for(client, next(forged))
        assert (closed.code, "max-bad-tokens-per-second of 1" in closed.reason) == (1013, True)
        response = client.post(COUNT, new)
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        assert_over("max-bad-tokens-per-second", response.json())
        assert len(checked) == 1 + 10

        assert client.data(COUNT, known) == {"totalCount": 20}
        with client.subscribe(WATCH, known) as subscription:
            assert len(subscription.snapshot()) == 20
        clock.now += 1
        assert client.data(COUNT, new) == {"totalCount": 20}


def test_bad_tokens_cost_a_bounded_number_of_real_token_reviews(kubernetes):
    def reviews():
        lines = kubernetes.request("GET", "/metrics")[1].splitlines()
        wanted = (line for line in lines if line.startswith("apiserver_request_total") and '"tokenreviews"' in line)
        return sum(float(line.split()[-1]) for line in wanted)

    settings = {"kubeconfig": kubernetes.kubeconfig, "namespace": ["default"], "max_bad_tokens_per_second": 1}
    with serving(kubernetes_auth=True, **settings) as client:
        before = reviews()
        assert client.post("{ __typename }", kubernetes.tokens["reader"]).status_code == 200
        statuses = [client.post("{ __typename }", f"bad-{number}").status_code for number in range(50)]
        assert statuses == [401] * 10 + [429] * 40
        assert client.post("{ __typename }", kubernetes.tokens["reader"]).status_code == 200
        assert 0 < reviews() - before <= 12  # the good token twice, if its result has expired meanwhile


class Gate:
    """A limiter of one bad token a second, around a check that accepts the tokens that begin with `good`."""

    def __init__(self):
        self.checks, self.revoked = 0, set()
        self._limiter = BadTokenLimiter(self._check, 1)

    async def _check(self, token):
        self.checks += 1
        await asyncio.sleep(0)
        if token.startswith("outage"):
            raise SourceUnavailable("no answer")
        if token in self.revoked or not token.startswith("good"):
            raise Unauthenticated("refused")

    async def send(self, token, address="proxy"):
        try:
            await self._limiter.authenticate(token, address)
        except GatewayError as error:
            return error.code
        return "OK"


async def test_good_tokens_a_repeated_bad_one_and_an_outage_do_not_use_up_the_allowance():
    gate = Gate()
    tokens = [token for number in range(200) for token in (f"good-{number}", "expired", f"outage-{number}")]
    expected = {"OK": 200, "UNAUTHENTICATED": 200, "SOURCE_UNAVAILABLE": 200}
    assert Counter(await asyncio.gather(*map(gate.send, tokens))) == expected
    assert Counter([await gate.send(token) for token in tokens]) == expected
    assert await gate.send("good-new") == "OK"


async def test_each_address_has_its_own_allowance_within_one_for_all():
    gate = Gate()
    for address in range(30):
        assert await gate.send(f"good-{address}", address) == ("OK" if address < 10 else "LIMIT_EXCEEDED")
        for number in range(20):
            await gate.send(f"bad-{address}-{number}", address)
    assert await gate.send("good-0", 29) == "OK"
    assert gate.checks <= 10 + 101 + 1


async def test_bad_tokens_that_come_together_are_paid_for_afterwards(clock):
    gate = Gate()
    await asyncio.gather(*(gate.send(f"bad-{number}") for number in range(50)))
    clock.now += 40
    assert await gate.send("another") == "LIMIT_EXCEEDED"
    clock.now += 1
    assert await gate.send("another") == "UNAUTHENTICATED"


async def test_a_revoked_token_is_refused_and_loses_its_exemption(clock):
    gate = Gate()
    assert await gate.send("good") == "OK"
    await asyncio.gather(*(gate.send(f"bad-{number}") for number in range(50)))
    gate.revoked.add("good")
    assert await gate.send("good") == "UNAUTHENTICATED"
    clock.now += 5
    assert await gate.send("good") == "LIMIT_EXCEEDED"

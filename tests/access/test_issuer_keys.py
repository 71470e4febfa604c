import pytest

from gateway.errors import SourceUnavailable, StartupError
from gateway.sources import oidc
from gateway.sources.oidc import IssuerKeys
from tests.lab.oidc import DISCOVERY, Issuer


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
async def setting():
    with Issuer("ES256") as issuer:
        keys = IssuerKeys(issuer.url, clock := Clock())
        yield issuer, keys, clock
        await keys.close()


@pytest.mark.parametrize(
    "url", ["http://login.example.test", "http://127.0.0.1.example.test", "login", "https://", "https://a:secret@b"]
)
def test_an_issuer_must_be_https(url):
    with pytest.raises(StartupError, match="https") as refusal:
        IssuerKeys(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("path", "reply", "cause"),
    [
        (DISCOVERY, (200, {}, b"<html>"), "discovery failed: unexpected reply"),
        (DISCOVERY, (200, {}, {"issuer": "other", "jwks_uri": ""}), "calls itself 'other'"),
        (DISCOVERY, (302, {"Location": "/keys"}, b""), "HTTP 302"),
        (DISCOVERY, None, "discovery failed"),
        ("/keys", (200, {}, {}), "reading its keys failed: unexpected reply"),
        ("/keys", (200, {}, b" " * (2 << 20)), "over 1 MB"),
    ],
    ids=range(6),
)
async def test_a_wrong_reply_is_an_outage(setting, path, reply, cause):
    issuer, keys, _ = setting
    issuer.replies[path] = reply
    with pytest.raises(SourceUnavailable, match=cause):
        await keys.refetch()


async def test_keys_come_by_a_protected_route_only(setting):
    issuer, keys, _ = setting
    issuer.replies[DISCOVERY] = (200, {}, {"issuer": issuer.url, "jwks_uri": issuer.url.replace("http", "ftp")})
    with pytest.raises(SourceUnavailable, match="jwks_uri is not an https URL"):
        await keys.refetch()


@pytest.mark.parametrize("change", [{"use": "enc"}, {"alg": "ES384"}, {"kty": "RSA"}])
async def test_a_key_serves_its_stated_purpose_only(setting, change):
    issuer, keys, _ = setting
    issuer.published[0] |= change
    await keys.refetch()
    assert keys.known(issuer.key_id, "ES256") == []


async def test_the_ration_of_fetches_refills(setting):
    issuer, keys, clock = setting
    for expected in (oidc.REFETCH_BURST, oidc.REFETCH_BURST + 1):
        for _ in range(10):
            await keys.refetch()
        assert issuer.requests["/keys"] == expected
        clock.now += oidc.REFETCH_SECONDS


async def test_a_withdrawn_key_is_noticed_unasked(setting):
    issuer, keys, clock = setting
    await keys.refetch()
    old = issuer.key_id
    issuer.rotate()
    clock.now += oidc.REFRESH_SECONDS + 1
    assert keys.known(old, "ES256")
    await keys._fetching
    assert not keys.known(old, "ES256")


async def test_known_keys_outlast_an_outage_for_a_while(setting):
    issuer, keys, clock = setting
    await keys.refetch()
    issuer.replies[DISCOVERY] = (500, {}, b"")
    for clock.now, trusted in ((oidc.TRUST_SECONDS - 1, True), (oidc.TRUST_SECONDS + 1, False)):
        with pytest.raises(SourceUnavailable):
            await keys.refetch()
        assert bool(keys.known(issuer.key_id, "ES256")) == trusted

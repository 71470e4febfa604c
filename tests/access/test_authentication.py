import asyncio
import json
import time

import jwt
import pytest

from gateway.access import authentication
from gateway.access.authentication import Authenticator
from gateway.errors import SourceUnavailable, StartupError, Unauthenticated
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.connection import Reply
from gateway.sources.kubernetes.kubeconfig import ClusterChoice
from gateway.sources.oidc import REFETCH_BURST
from tests.lab.fleet import resource
from tests.lab.oidc import DISCOVERY, Issuer


@pytest.fixture
def issuer():
    with Issuer("ES256") as server:
        yield server


def trusting(issuer=None, reviewer=None, audiences=()):
    return Authenticator(
        oidc_issuer=issuer and issuer.url,
        oidc_audiences=["gateway", "argo-cd"],
        token_reviewer=reviewer,
        kubernetes_audiences=audiences,
    )


@pytest.fixture
async def gate(issuer):
    async with trusting(issuer) as authenticator:
        yield authenticator


@pytest.mark.parametrize("algorithm", ["RS256", "PS256", "ES256", "EdDSA"])
async def test_a_good_token_names_its_caller(algorithm):
    with Issuer(algorithm) as issuer:
        token = issuer.token("ann", groups=["devs"], audience=["other", "argo-cd"], email="ann@example.test")
        async with trusting(issuer) as gate:
            caller = await gate.authenticate(token)
    assert (caller.subject, caller.username, caller.claims["groups"]) == ("ann", "ann@example.test", ["devs"])
    assert caller.expires_at == caller.claims["exp"]
    assert caller.token == token
    assert token not in repr(caller)


async def test_the_federated_user_is_the_subject(issuer, gate):
    caller = await gate.authenticate(issuer.token("CgNhbm4", federated_claims={"user_id": "ann"}))
    assert (caller.subject, caller.username) == ("ann", "ann")


async def test_an_issuer_s_clock_may_run_a_little_ahead(issuer, gate):
    assert await gate.authenticate(issuer.token("ann", iat=time.time() + 30, nbf=time.time() + 30))


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"lifetime": -1}, "expired"),
        ({"exp": None}, "no exp claim"),
        ({"exp": "soon"}, "not a time"),
        ({"exp": float("inf")}, "not a time"),
        ({"exp": float("nan")}, "not a time"),
        ({"nbf": 2**33}, "not valid yet"),
        ({"nbf": []}, "malformed"),
        ({"audience": "other"}, "another audience"),
        ({"audience": "gate"}, "another audience"),
        ({"audience": None}, "no aud claim"),
        ({"iss": "https://other.example.test"}, "configured OIDC issuer"),
        ({"iss": None}, "configured OIDC issuer"),
        ({"sub": None}, "no sub claim"),
        ({"sub": ""}, "sub claim is empty"),
        ({"sub": ["admin"]}, "malformed"),
    ],
)
async def test_bad_claims_are_refused(issuer, gate, claims, cause):
    with pytest.raises(Unauthenticated, match=cause):
        await gate.authenticate(issuer.token(**{"sub": "ann"} | claims))


@pytest.mark.parametrize("token", ["", "word", "a.b.c", "e30.W10.", "é", "\ud800", "a" * 100_000], ids=range(7))
async def test_garbage_is_refused_without_asking_the_issuer(issuer, gate, token):
    with pytest.raises(Unauthenticated):
        await gate.authenticate(token)
    assert not issuer.requests


@pytest.mark.parametrize(("algorithm", "key"), [("none", None), ("HS256", "s" * 32)])
async def test_only_asymmetric_signatures_count(issuer, gate, algorithm, key):
    issuer.published.append({"kty": "oct", "kid": "shared", "k": jwt.utils.base64url_encode(b"s" * 32).decode()})
    claims = jwt.decode(issuer.token("admin"), options={"verify_signature": False})
    with pytest.raises(Unauthenticated, match="algorithm"):
        await gate.authenticate(jwt.encode(claims, key, algorithm, {"kid": "shared"}))


async def test_an_altered_token_is_refused(issuer, gate):
    header, _, signature = issuer.token("ann").split(".")
    with pytest.raises(Unauthenticated, match="signature"):
        await gate.authenticate(".".join((header, issuer.token("admin").split(".")[1], signature)))


async def test_a_token_without_a_key_id_is_tried_with_each_key(issuer, gate):
    issuer.rotate(keep_old=True)
    issuer.published.insert(0, {"kty": "EC", "crv": "P-256", "x": 1})
    claims = jwt.decode(issuer.token("ann"), options={"verify_signature": False})
    assert (await gate.authenticate(jwt.encode(claims, issuer.key, "ES256"))).subject == "ann"


async def test_many_callers_cost_one_fetch_and_a_repeated_token_no_check(issuer, gate):
    tokens = [issuer.token(f"user-{n}") for n in range(20)]
    callers = await asyncio.gather(*map(gate.authenticate, tokens))
    assert issuer.requests == {DISCOVERY: 1, "/keys": 1}
    assert await gate.authenticate(tokens[3]) is callers[3]


async def test_the_cache_never_outlasts_a_token(issuer, gate, monkeypatch):
    token = issuer.token("ann")
    caller = await gate.authenticate(token)
    monkeypatch.setattr(time, "time", lambda: caller.expires_at)
    with pytest.raises(Unauthenticated, match="expired"):
        await gate.authenticate(token)


async def test_rotation_brings_the_new_key_and_drops_the_old(issuer, gate):
    await gate.authenticate(issuer.token("ann"))
    old = issuer.token("bob")
    issuer.rotate()
    assert (await gate.authenticate(issuer.token("eve"))).subject == "eve"
    with pytest.raises(Unauthenticated, match="signature"):
        await gate.authenticate(old)


async def test_unknown_keys_cannot_make_the_gateway_hammer_the_issuer(issuer, gate):
    with Issuer("ES256") as forger:
        for n in range(30):
            forger.rotate()
            with pytest.raises(Unauthenticated, match="signature"):
                await gate.authenticate(forger.token(f"user-{n}", iss=issuer.url))
    assert issuer.requests["/keys"] <= REFETCH_BURST + 1


async def test_an_issuer_that_is_down_is_not_the_token_s_fault(issuer, gate):
    token = issuer.token("ann")
    issuer.replies[DISCOVERY] = (503, {}, b"")
    with pytest.raises(SourceUnavailable, match="discovery failed: HTTP 503"):
        await gate.authenticate(token)
    issuer.replies.clear()
    assert (await gate.authenticate(token)).subject == "ann"


def test_an_issuer_needs_an_audience():
    with pytest.raises(StartupError, match="--oidc-audience"):
        Authenticator(oidc_issuer="https://login.example.test", oidc_audiences=[], token_reviewer=None)


@pytest.fixture
async def reviewer(kubernetes):
    async with Client(ClusterChoice("lab", kubernetes.kubeconfig, None)) as client:
        yield client


@pytest.fixture
def account_token(kubernetes, request):
    """Makes tokens of a service account that is this test's own."""
    name = request.node.name.replace("_", "-")
    kubernetes.apply(resource("v1", "ServiceAccount", name, "default"))
    return lambda *flags: kubernetes.run("kubectl", "create", "token", name, "-n", "default", *flags).strip()


async def test_kubernetes_names_the_user_and_groups(kubernetes, reviewer):
    async with trusting(reviewer=reviewer) as gate:
        caller = await gate.authenticate(kubernetes.tokens["writer"])
        with pytest.raises(Unauthenticated, match="Kubernetes does not accept it"):
            await gate.authenticate("made-up")
    assert (caller.subject, caller.username, caller.expires_at) == ("writer", "writer", None)
    assert set(caller.claims["groups"]) == {"writers", "staff", "system:authenticated"}


async def test_account_audience(kubernetes, reviewer, account_token):
    async with trusting(reviewer=reviewer, audiences=["gateway"]) as gate:
        caller = await gate.authenticate(account_token("--audience=gateway", "--duration=1h"))
        for other in (account_token(), kubernetes.tokens["writer"]):
            with pytest.raises(Unauthenticated):
                await gate.authenticate(other)
    assert caller.subject == "system:serviceaccount:default:test-account-audience"
    assert caller.expires_at == pytest.approx(time.time() + 3600, abs=300)


async def test_both_methods(issuer, reviewer, account_token):
    async with trusting(issuer, reviewer) as gate:
        assert (await gate.authenticate(account_token())).subject.startswith("system:serviceaccount:")
        assert not issuer.requests
        assert (await gate.authenticate(issuer.token("ann"))).subject == "ann"
        with pytest.raises(Unauthenticated, match="another audience"):
            await gate.authenticate(issuer.token("ann", audience="kubernetes"))


async def test_a_gateway_that_may_not_review_says_how_to_mend_it(kubernetes, reviewer):
    async with trusting(reviewer=reviewer.as_caller(kubernetes.tokens["nobody"])) as gate:
        with pytest.raises(SourceUnavailable, match="system:auth-delegator"):
            await gate.authenticate(kubernetes.tokens["writer"])


class ScriptedReviewer:
    def __init__(self, status, body):
        self.reply, self.calls = Reply(status, json.dumps(body).encode()), 0

    async def request(self, *_, **__):
        self.calls += 1
        return self.reply


YES = {"spec": {}, "status": {"authenticated": True, "user": {"username": "ann"}}}


@pytest.mark.parametrize(("status", "body"), [(500, "secret-token"), (200, "secret-token"), (200, {})])
async def test_a_wrong_review_is_no_verdict(status, body):
    with pytest.raises(SourceUnavailable) as failure:
        await trusting(reviewer=ScriptedReviewer(status, body)).authenticate("secret-token")
    assert "secret-token" not in str(failure.value)


async def test_kubernetes_names_are_kept_apart_from_argocds_built_in_ones():
    user = {"username": "admin", "groups": ["admin", "role:admin", "proj:shop:dev", "admins"]}
    review = {"spec": {}, "status": {"authenticated": True, "user": user}}
    caller = await trusting(reviewer=ScriptedReviewer(201, review)).authenticate("token")
    assert (caller.subject, caller.username) == ("kubernetes:admin", "admin")
    assert caller.claims["groups"] == [
        "kubernetes:admin",
        "kubernetes:role:admin",
        "kubernetes:proj:shop:dev",
        "admins",
    ]


async def test_a_yes_that_ignores_the_audience_is_a_no():
    with pytest.raises(Unauthenticated, match="another audience"):
        await trusting(reviewer=ScriptedReviewer(201, YES), audiences=["gateway"]).authenticate("token")


@pytest.mark.parametrize(("seconds", "reviews"), [(300, 1), (0, 2)])
async def test_a_review_is_shared_and_repeated_when_old(monkeypatch, seconds, reviews):
    monkeypatch.setattr(authentication, "ACCEPTED_SECONDS", seconds)
    gate = trusting(reviewer=(scripted := ScriptedReviewer(201, YES)))
    await asyncio.gather(*(gate.authenticate("token") for _ in range(10)))
    await gate.authenticate("token")
    assert scripted.calls == reviews

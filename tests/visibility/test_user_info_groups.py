"""Groups that are not in the token: those of the userinfo endpoint, and those that overflowed."""

import json

import pytest

from gateway.access.policy import Policies
from gateway.errors import Forbidden
from tests.access import policies
from tests.lab.fleet import resource
from tests.lab.oidc import USER_INFO, Issuer
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged

POLICY = policy(
    "p, role:all, applications, get, */*, allow",
    "p, contractors, applications, get, */payroll, deny",
    "g, staff, role:all",
    "g, contractors, role:all",
)
NAMES = "{ gitOpsApps { nodes { name } } }"
OVERFLOWS = [{"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {}}}, {"hasgroups": True}]


def settings(issuer, /, **more):
    config = {"issuer": issuer.url, "enableUserInfoGroups": True, "userInfoPath": USER_INFO} | more
    return resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": {"oidc.config": json.dumps(config)}}


@pytest.fixture
def issuer():
    with Issuer("ES256") as server:
        yield server


@pytest.fixture
def fleet(tmp_path, issuer):
    objects = [POLICY, app("payroll"), app("web")]
    return lambda *more: staged(tmp_path, [*objects, *more], oidc_issuer=issuer.url, oidc_audience=["gateway"])


def names(stage, token):
    return [node["name"] for node in stage.client.data(NAMES, token)["nodes"]]


@pytest.mark.parametrize(("groups", "seen"), [(["contractors"], ["web"]), ("contractors", ["web"]), (None, [])])
def test_the_endpoints_groups_replace_the_tokens(fleet, issuer, groups, seen):
    token = issuer.token("ann", groups=["staff"])
    issuer.user_info[token] = {"sub": "ann", "groups": groups}
    with fleet(settings(issuer)) as stage:
        assert [names(stage, token), names(stage, token)] == [seen, seen]
    assert issuer.requests[USER_INFO] == 1


def test_a_change_to_the_setting_applies_at_once_and_only_in_its_plane(fleet, issuer):
    token = issuer.token("ann", groups=["staff"])
    issuer.user_info[token] = {"sub": "ann", "groups": ["contractors"]}
    with fleet(settings(issuer, enableUserInfoGroups=False)) as stage:
        assert names(stage, token) == ["payroll", "web"]
        assert issuer.requests[USER_INFO] == 0
        stage.put(settings(issuer))
        assert names(stage, token) == ["web"]
        stage.add_plane("other", [POLICY, app("payroll")])
        assert names(stage, token) == ["web", "payroll"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {}, {}), "does not accept this token"),
        ((200, {}, {"sub": "bob", "groups": ["staff"]}), "another subject"),
        ((200, {}, {"sub": "ann", **OVERFLOWS[0]}), "overflowed"),
        ((200, {"Content-Type": "application/jwt"}, b"not.a.jwt"), "is not valid"),
        ((500, {}, {"sub": "ann", "groups": ["staff"]}), "500"),
        ((200, {}, b"<html>"), "reading the user's groups"),
    ],
)
def test_an_endpoint_that_gives_no_groups_denies_only_its_plane(fleet, issuer, reply, cause):
    issuer.replies[USER_INFO], token = reply, issuer.token("ann", groups=["staff"])
    with fleet(settings(issuer)) as stage:
        stage.add_plane("other", [POLICY, app("bank")])
        found = stage.client.reply(NAMES, token)
    (error,) = found["errors"]
    assert found["data"]["gitOpsApps"]["nodes"] == [{"name": "bank"}]
    assert error["extensions"]["code"] == "FORBIDDEN"
    assert "plane files" in error["message"] and cause in error["message"]
    assert token not in str(found)


def test_a_signed_reply_counts_only_if_the_issuer_signed_it(fleet, issuer):
    def signed_by(signer):
        reply = signer.token("ann", groups=["contractors"], iss=issuer.url, exp=None)
        return 200, {"Content-Type": "application/jwt"}, reply.encode()

    with fleet(settings(issuer)) as stage, Issuer("ES256") as other:
        issuer.replies[USER_INFO] = signed_by(issuer)
        assert names(stage, issuer.token("ann", jti="1")) == ["web"]
        issuer.replies[USER_INFO] = signed_by(other)
        assert stage.client.error(NAMES, issuer.token("ann", jti="2"))[0] == "FORBIDDEN"


@pytest.mark.parametrize("key", ["issuer", "userInfoBaseURL"])
def test_the_token_goes_to_no_server_but_its_issuer(fleet, issuer, key):
    with Issuer("ES256") as other, fleet(settings(issuer, **{key: other.url})) as stage:
        code, message = stage.client.error(NAMES, issuer.token("ann", groups=["staff"]))
    assert (code, "userinfo endpoint" in message, other.requests) == ("FORBIDDEN", True, {})


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_a_token_whose_groups_overflowed_is_refused_unless_the_endpoint_gives_them(fleet, issuer, overflow):
    known, unknown = (issuer.token(user, **overflow) for user in ("ann", "bob"))
    issuer.user_info = {known: {"sub": "ann", "groups": ["contractors"]}, unknown: {"sub": "bob"}}
    with fleet() as stage:
        code, message = stage.client.error(NAMES, known)
        assert (code, "overflowed" in message) == ("FORBIDDEN", True)
    with fleet(settings(issuer)) as stage:
        assert names(stage, known) == ["web"]
        assert "overflowed" in stage.client.error(NAMES, unknown)[1]
        stage.add_plane("other", [POLICY, app("payroll")])
        assert "overflowed" in stage.client.error(NAMES, known)[1]


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_overflowed_groups_do_not_matter_where_the_scopes_leave_them_out(fleet, issuer, overflow):
    with fleet() as stage:
        stage.put(POLICY | {"data": POLICY["data"] | {"scopes": "[roles]"}})
        assert names(stage, issuer.token("ann", roles=["contractors"], **overflow)) == ["web"]


def test_while_argocd_cm_is_unreadable_the_tokens_groups_are_not_trusted():
    installation = policies.installation("g, staff, role:admin", settings_error="403")
    with pytest.raises(Forbidden, match="argocd-cm, which says where your groups come from, cannot be read: 403"):
        Policies().rights(installation, policies.caller("ann", groups=["staff"]))

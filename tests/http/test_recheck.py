"""A subscription's token is asked about again and again."""

import asyncio
import json

import pytest

from gateway.access import authentication
from gateway.access.authentication import Authenticator
from gateway.access.caller import Caller, UserInfoEndpoint
from gateway.errors import Forbidden, SourceUnavailable, Unauthenticated
from gateway.http import admission
from gateway.http.options import HttpOptions
from gateway.sources.kubernetes.connection import Reply


def accepted(*groups):
    return 201, {"authenticated": True, "user": {"username": "ann", "groups": groups}}


class Reviewer:
    def __init__(self, *results):
        self.results = list(results)

    async def request(self, *_, **__):
        code, status = self.results.pop(0)
        return Reply(code, json.dumps({"spec": {}, "status": status}).encode())


@pytest.mark.parametrize(
    ("last", "why"),
    [((201, {"authenticated": False}), "does not accept it"), (accepted("a"), "groups have changed")],
)
async def test_it_outlasts_an_outage_and_ends_when_the_token_or_a_group_is_withdrawn(monkeypatch, last, why):
    monkeypatch.setattr(admission, "_RECHECK_SECONDS", 0.01)
    monkeypatch.setattr(authentication, "ACCEPTED_SECONDS", 0)
    monkeypatch.setattr(authentication, "REFUSED_SECONDS", 0)
    reviewer = Reviewer(accepted("a", "b"), accepted("b", "a"), (500, {}), last)
    gate = Authenticator(oidc_issuer=None, oidc_audiences=(), token_reviewer=reviewer)
    requester = admission.Requester(await gate.authenticate("token"), "ann", trusted=True)
    reason = await asyncio.wait_for(
        admission.Admission(None, gate, HttpOptions()).wait_for_disconnect_reason(requester), 60
    )
    assert (type(reason), why in str(reason), reviewer.results) == (Unauthenticated, True, [])


async def test_it_outlasts_an_outage_of_the_userinfo_endpoint_but_not_its_refusal(monkeypatch):
    monkeypatch.setattr(admission, "_RECHECK_SECONDS", 0.01)
    endpoint = UserInfoEndpoint("issuer", "", "/userinfo")
    errors = [SourceUnavailable("it is down"), Forbidden("it refuses the token")]

    class Gate:
        async def authenticate(self, token):
            return Caller("ann", "ann", {}, token, None, user_info_errors={endpoint: errors.pop(0)})

    caller = Caller("ann", "ann", {}, "token", None, user_info_groups={endpoint: frozenset({"staff"})})
    requester = admission.Requester(caller, "ann", trusted=True)
    reason = await asyncio.wait_for(
        admission.Admission(None, Gate(), HttpOptions()).wait_for_disconnect_reason(requester), 60
    )
    assert (type(reason), errors) == (Unauthenticated, [])

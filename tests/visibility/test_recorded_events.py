"""A subscriber gets the ledger's events under the rights that they have when each is sent."""

import pytest

from tests.lab.processes import wait_for
from tests.ledger.apps import Story, sha
from tests.ledger.following import (
    PRESENT,
    RECORDED,
    brief,
    first_cursor,
    next_edge,
    present_cursor,
    replay,
    until_error,
)
from tests.running import serving
from tests.subscriptions.objects import app, namespaces, policy
from tests.subscriptions.stage import Stage

SINCE = "{ gitOpsEvents { coverage { since } } }"
BROKEN = "p, too, few"


def may_get(project, **place):
    return policy(f"p, ann, applications, get, {project}/*, allow", **place)


def test_each_team_is_sent_its_own_part_of_a_moved_apps_past(tmp_path, issuer):
    story = Story()
    web = story.app("web", project="old")
    web.sync(sha("old"))
    web.edit(project="new")
    web.sync(sha("new"))
    roles = policy(*(f"p, {team}, applications, get, {team}/*, allow" for team in ("old", "new")))
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", roles, **issuer.settings) as client:
        old, new, nobody = (replay(client, first_cursor(client), issuer.token(user)) for user in ("old", "new", "x"))
    assert (list(map(brief, old)), nobody) == (["CREATED web", "DEPLOYED web"], [])
    assert list(map(brief, new)) == ["SPEC_CHANGED web", "DEPLOYED web"]
    assert new[0]["node"]["changes"] == [{"path": "spec.project", "before": "***", "after": "new"}]


def test_a_plane_whose_policy_is_broken_is_reported_once_and_the_others_go_on(tmp_path, issuer):
    story = Story()
    story.app("web").sync(sha("a"))
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", may_get("*"), **issuer.settings) as client:
        start = first_cursor(client)
        Stage(client, tmp_path).add_plane("broken", [policy(BROKEN), app("other")])
        with client.subscribe(RECORDED, issuer.token("ann"), after=start) as stream:
            (notice, *replies), _, _ = until_error(stream)
    assert (notice["data"], [error["extensions"]["code"] for error in notice["errors"]]) == (None, ["FORBIDDEN"])
    assert [brief(reply["data"]["gitOpsEventRecorded"]) for reply in replies] == ["CREATED web", "DEPLOYED web"]


@pytest.mark.slow
def test_an_open_subscription_follows_the_policy(kubernetes, issuer):
    home, token = "recorded-policy", issuer.token("ann")
    kubernetes.apply(*namespaces(home), may_get("shop", namespace=home), app("old", home, project="bank"))
    settings = {"kubeconfig": kubernetes.kubeconfig, "namespace": [home], "argocd_namespace": home}

    def create(number, *teams):
        for team in teams:  # The hidden team's comes first, so it has been passed over when the other's arrives.
            kubernetes.apply(app(f"{team}-{number}", home, project=team))

    def reply(document):
        return client.reply(document, token)

    with serving(ledger="memory", **settings, **issuer.settings) as client:
        wait_for(
            "the import", lambda: ((reply(SINCE)["data"]["gitOpsEvents"] or {}).get("coverage") or {}).get("since")
        )
        start = present_cursor(client, token)
        with client.subscribe(RECORDED, token, after=start) as stream:
            create(1, "bank", "shop")
            assert brief(next_edge(stream)) == "CREATED shop-1"
            kubernetes.apply(may_get("bank", namespace=home))
            wait_for("the new policy", lambda: reply('{ gitOpsApp(name: "old") { id } }')["data"]["gitOpsApp"])
            create(2, "shop", "bank")
            assert brief(next_edge(stream)) == "CREATED bank-2"
            kubernetes.apply(policy(BROKEN, namespace=home))
            wait_for("the broken policy", lambda: "errors" in reply(PRESENT))
            create(3, "bank")
            assert until_error(stream)[:2] == ([], "FORBIDDEN")

"""Apps with wrong clocks, restored states, or content that cannot be stored."""

import copy
import json
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway.ledger import observations, redaction, view
from gateway.ledger.observations import Arrival, observe_any
from gateway.ledger.records import from_seconds
from tests.lab.fleet import ARGO, resource
from tests.lab.oidc import Issuer
from tests.ledger.apps import APPS_AT, DEPLOYS, EVENTS, REPO, Clock, Story, kinds, sha
from tests.ledger.cluster import counts, flags, has, metric, settled
from tests.running import run_command, serving
from tests.subscriptions.objects import policy

pytestmark = pytest.mark.slow

A, B, C, D = map(sha, "abcd")


@pytest.mark.parametrize("limit", [0, 1, 10])
@pytest.mark.parametrize("skew", [3_600, 200, -3_600])
def test_a_sync_with_a_wrong_date_hides_no_other(tmp_path, limit, skew):
    story = Story(step=5)
    app = story.app("web", limit=limit)
    app.sync(sha("first"))
    app.clock = Clock(story.clock.now + skew, step=5)
    app.sync(A)
    app.clock = story.clock
    app.sync(B, "Failed")
    for revision in (B, C, D):
        app.sync(revision)
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db") as client:
        assert sorted(kinds(client)) == ["CREATED", *["DEPLOYED"] * 5, "SYNC_FAILED"]
        found = client.data(DEPLOYS)
        by_id = sorted((each["deployId"], each["revision"]) for each in found["nodes"])
        assert (by_id, found["coverage"]["complete"]) == (list(enumerate((sha("first"), A, B, C, D))), True)


@pytest.mark.parametrize("limit", [0, 1, 10])
@pytest.mark.parametrize("changes_between", [0, 200])
def test_an_app_that_is_restored_to_an_earlier_state_repeats_no_event(tmp_path, url, limit, changes_between):
    story, saved = Story(), []
    app = story.app("web", limit=limit)
    for revision, phase in ((A, "Succeeded"), (B, "Failed"), (C, "Succeeded")):
        app.sync(revision, phase)
        saved.append(copy.deepcopy(app.status))
    for _ in range(changes_between):  # With enough, the earlier events are written in another transaction.
        app.write()
    for status in saved:
        app.status |= status
        app.write()
    with story.recorded(tmp_path, url) as client:
        assert kinds(client) == ["CREATED", "DEPLOYED", "SYNC_FAILED", "DEPLOYED"]


def test_a_parameter_with_a_very_long_name_is_stored(home):
    with serving(**home.settings) as client:
        since = settled(client)["coverage"]["since"]
        home.app("odd", helm={"parameters": [{"name": ".".join("a" * 1_200), "value": "1"}]}).sync(A)
        home.app("last")
        assert counts(settled(client, lambda found: found["nodes"], where={"name": ["last"]})) == {"CREATED": 1}
        assert counts(client.data(EVENTS)) == {"CREATED": 2, "DEPLOYED": 1}
        assert client.data(EVENTS, since=since)["coverage"]["complete"]


def too_deep(namespace, project):
    """The JSON of an app whose values Kubernetes accepts, and Python cannot decode."""
    source = {"repoURL": REPO, "helm": {"valuesObject": "DEEP"}}
    app = resource(ARGO, "Application", "odd", namespace) | {
        "spec": {"project": project, "source": source, "destination": {}}
    }
    return json.dumps(app).replace('"DEEP"', '{"a":' * 1_500 + "1" + "}" * 1_500).encode()


@pytest.fixture(params=["cannot be masked", "cannot be decoded"])
def spoil(request, monkeypatch):
    """Makes the ledger fail on any app that has the text `spoiled`, at one step or the other."""

    def failing(function):
        def call(*arguments):
            if "spoiled" in repr(arguments):
                raise RecursionError
            return function(*arguments)

        return call

    owner, name = (redaction.Redactor, "spec") if "masked" in request.param else (observations, "decode_application")
    monkeypatch.setattr(owner, name, failing(getattr(owner, name)))
    return lambda app: app.edit(info=[{"name": "note", "value": "spoiled"}])


def test_an_open_gap_still_counts_when_the_clock_moves_on_during_a_query(home, spoil, monkeypatch):
    odd = home.app("odd")
    with serving(**home.settings) as client:
        settled(client)
        spoil(odd)
        settled(client, lambda found: found["coverage"]["gaps"])
        monkeypatch.setattr(view, "time", SimpleNamespace(time=lambda: time.time() + 2))
        now = client.data(APPS_AT, time=from_seconds(int(time.time()) + 60), where={"name": ["odd"]})
        assert now["coverage"]["complete"] is False


def test_an_app_that_cannot_be_stored_has_one_gap_of_its_own(home, url, spoil):
    odd, plain = home.app("odd", project="lab", limit=1), home.app("plain")
    odd.set_health("Healthy")
    with serving(ledger=url, **home.settings) as client:
        since = settled(client)["coverage"]["since"]
        gaps_before = metric(client, "gateway_ledger_gaps_total")
        spoil(odd)
        for revision in (A, B):
            odd.sync(revision)
        plain.sync(A)
        found = settled(client, has("DEPLOYED"))
        assert (len(found["coverage"]["gaps"]), metric(client, "gateway_ledger_gaps_total")) == (1, gaps_before + 1)
        scopes = ({}, {"name": ["odd"]}, {"project": ["lab"]}, {"name": ["plain"]}, {"project": ["default"]})
        complete = [client.data(EVENTS, since=since, where=where)["coverage"]["complete"] for where in scopes]
        assert complete == [False, False, False, True, True]
        now = client.data(APPS_AT, time=from_seconds(int(time.time()) + 5), where={"name": ["odd"]})
        assert (now["nodes"][0]["health"], now["coverage"]["complete"]) == (None, False)
        report = run_command("doctor", *flags(home), "--ledger", url).stdout
        assert f"apps that cannot be recorded: 1, such as {home.name}/odd" in report

        odd.edit(info=[])
        assert counts(settled(client, has("DEPLOYED", 2), where={}))["DEPLOYED"] == 2
        later = from_seconds(int(time.time()) + 1)
        assert client.data(EVENTS, since=later)["coverage"] == {"complete": True, "since": since, "gaps": []}
        assert not client.data(DEPLOYS)["coverage"]["complete"]


@pytest.mark.parametrize("is_watched", [True, False])
def test_deleting_an_app_that_cannot_be_stored_ends_its_gap(home, spoil, is_watched):
    odd = home.app("odd")
    with serving(**home.settings) as client:
        settled(client)
        spoil(odd)
        settled(client, lambda found: found["coverage"]["gaps"])
        if is_watched:
            odd.delete()
            settled(client, has("DELETED"))
    if not is_watched:
        odd.delete()
        home.expire_watches()
    with serving(**home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1, "DELETED": 1}
        assert client.data(EVENTS, since=from_seconds(int(time.time()) + 1))["coverage"]["complete"]


def test_an_apps_gap_is_shown_only_to_callers_who_see_the_app(tmp_path):
    story = Story()
    story.app("plain", project="shop")
    story.observations.append(observe_any(too_deep("argocd", "lab"), "files", story.clock.now, Arrival.LIVE))
    roles = policy(*(f"p, {team}, applications, get, {team}/*, allow" for team in ("shop", "lab")))
    with Issuer("ES256") as issuer:
        settings = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", roles, **settings) as client:
            gaps = [client.data(EVENTS, issuer.token(team))["coverage"]["gaps"] for team in ("shop", "lab")]
    assert list(map(len, gaps)) == [0, 1]


def test_values_that_are_nested_too_deeply_give_a_gap_and_stop_no_other_app(home):
    with serving(**home.settings) as client:
        since = settled(client)["coverage"]["since"]
        headers = {"Authorization": f"Bearer {home.kubernetes.tokens['admin']}", "Content-Type": "application/json"}
        with closing(home.kubernetes.connect()) as link:
            link.request(
                "POST", f"/apis/{ARGO}/namespaces/{home.name}/applications", too_deep(home.name, "default"), headers
            )
            assert link.getresponse().status == 201
        home.app("plain")
        found = settled(client, lambda found: found["nodes"], where={"name": ["plain"]}, since=since)
        assert found["coverage"]["complete"]
        assert not client.data(EVENTS, since=since)["coverage"]["complete"]
        # Other tests list this server's apps, and could not decode this one.
        with closing(home.kubernetes.connect()) as link:
            link.request("DELETE", f"/apis/{ARGO}/namespaces/{home.name}/applications/odd", None, headers)
            assert link.getresponse().status == 200

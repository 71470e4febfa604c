"""The polls of Argo CD's API, against a scripted server: tokens, outages, forks and commands."""

import json

import pytest

from gateway.model.capabilities import Capabilities
from gateway.startup import plane_info
from tests.cli.doctor import doctor, said
from tests.lab.argocd_api import ScriptedArgoCd
from tests.lab.fleet import resource
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged

VERSION, CLUSTERS = ("api", "version"), ("v1", "clusters")
EDGE = {"server": "https://edge", "name": "edge", "info": {"serverVersion": "v1.30.2", "apiVersions": ["v1", "a/v1"]}}
IDLE = {"server": "https://idle", "name": "idle", "info": {"applicationsCount": 0}}


def settings_map(name, version):
    return resource("v1", "ConfigMap", name, "argocd", labels={"app.kubernetes.io/version": version})


@pytest.fixture
def server():
    with ScriptedArgoCd() as scripted:
        scripted.replies[VERSION] = (200, {}, {"Version": "v3.5.1+109ca7c"})
        scripted.replies[CLUSTERS] = (200, {}, {"items": [EDGE, IDLE]})
        yield scripted


@pytest.fixture
def poll_often(monkeypatch):
    def shorten(**times):
        monkeypatch.setattr(plane_info, "TIMES", plane_info.PollTimes(interval=0.02, first_retry=0.02, **times))

    shorten()
    return shorten


def installation(stage):
    return stage.inside(lambda: stage.fleet.planes["files"].installation)


def after_more_polls(stage, server):
    """The installation, once each endpoint's reply of now has been acted on."""
    start = len(server.polls)

    def times_asked(endpoint):
        return sum(poll.endpoint == endpoint for poll in server.polls[start:])

    wait_for("more polls", lambda: min(times_asked("version"), times_asked("clusters")) >= 2)
    return installation(stage)


@pytest.mark.usefixtures("poll_often")
def test_only_a_change_makes_a_new_installation_and_a_short_outage_is_none(tmp_path, server):
    (tmp_path / "token").write_text("own")
    api = {"argocd_url": [server.url], "argocd_token_file": [str(tmp_path / "token")]}
    with staged(tmp_path, [app("web"), settings_map("argocd-cm", "v3.4.3")], **api) as stage:
        first = after_more_polls(stage, server)
        assert first.argocd_version == "v3.5.1+109ca7c"
        assert first.capabilities == dict.fromkeys(("edge", "https://edge"), Capabilities("1.30.2", ("a/v1", "v1")))

        server.replies[CLUSTERS] = (200, {}, {"items": [IDLE, EDGE]})
        assert after_more_polls(stage, server) is first
        server.replies |= {VERSION: (503, {}, {}), CLUSTERS: (200, {}, b"<html>")}
        assert after_more_polls(stage, server) is first
        assert stage.client.http.get("/healthz").status_code == 200

        server.replies[CLUSTERS] = (200, {}, {"items": [EDGE | {"info": {"serverVersion": "v1.31.0"}}]})
        assert after_more_polls(stage, server).capabilities_of("edge") == Capabilities("1.31.0")
    assert {poll.authorization for poll in server.polls} == {"Bearer own"}


def test_after_a_long_outage_the_label_counts_and_clusters_are_unknown(tmp_path, server, poll_often):
    poll_often(keep_last_answer=0)
    with staged(tmp_path, [app("web"), settings_map("argocd-cm", "v3.4.3")], argocd_url=[server.url]) as stage:
        assert after_more_polls(stage, server).capabilities
        server.replies |= dict.fromkeys((VERSION, CLUSTERS), (503, {}, {}))
        later = after_more_polls(stage, server)
    assert (later.argocd_version, later.capabilities) == ("v3.4.3", {})


@pytest.mark.usefixtures("poll_often")
def test_a_forks_version_is_not_taken_for_a_release(tmp_path, server):
    with staged(tmp_path, [app("web"), settings_map("hanzocd-cm", "v3.7.0")], argocd_url=[server.url]) as stage:
        found = after_more_polls(stage, server)
    assert (found.argocd_version, found.capabilities_of("edge").kube_version) == (None, "1.30.2")


@pytest.mark.usefixtures("poll_often")
def test_clusters_are_not_asked_for_with_only_callers_tokens(tmp_path, server):
    with Issuer("ES256") as issuer:
        access = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        with staged(tmp_path, [app("web"), policy()], argocd_url=[server.url], **access):
            wait_for("three polls", lambda: len(server.polls) >= 3)
    assert {poll.endpoint for poll in server.polls} == {"version"}


def test_readiness_does_not_wait_for_a_poll(tmp_path, server, poll_often):
    poll_often(wait_for_argocd=600)
    server.replies |= dict.fromkeys((VERSION, CLUSTERS), server.hang)
    with staged(tmp_path, [app("web")], argocd_url=[server.url], wait=False) as stage:
        assert stage.client.is_ready()


def test_a_command_goes_on_without_an_api_that_hangs(tmp_path, server, poll_often):
    poll_often(wait_for_argocd=0.5)
    server.replies[CLUSTERS] = server.hang
    (tmp_path / "web.json").write_text(json.dumps(app("web")))
    _, checks = doctor("--files", tmp_path / "web.json", "--argocd-url", server.url)
    assert said(checks, "plane files: release")[1].endswith("v3.5.1+109ca7c, from Argo CD's API")
    assert [poll.endpoint for poll in server.polls].count("clusters") == 1

"""The settings of Argo CD's API, and what `doctor` says of it."""

import json

import pytest

from gateway.errors import StartupError
from gateway.settings import load_settings
from gateway.startup.argocd import argocd_options
from tests.lab.argocd_api import ScriptedArgoCd
from tests.running import run_command
from tests.subscriptions.objects import app

URL = "https://argocd.example.test"


def test_each_plane_gets_only_its_own_url_and_files():
    flags = {"argocd_url": [f"eu={URL}/eu", f"us={URL}/us"], "argocd_token_file": ["us=/run/a=b"]}
    options = argocd_options(load_settings(flags), ["eu", "us", "asia"])
    assert [(each.plane, each.url, str(each.token_file)) for each in options] == [
        ("eu", f"{URL}/eu", "None"),
        ("us", f"{URL}/us", "/run/a=b"),
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"argocd_url": [URL]}, "begin each value with PLANE="),
        ({"argocd_url": [f"mars={URL}"]}, "mars is not among the planes: eu, us"),
        ({"argocd_url": [f"eu={URL}", f"eu={URL}/b"]}, "exactly one value"),
        ({"argocd_url": ["eu=http://argocd.example.test"]}, "loopback only"),
        ({"argocd_url": ["eu=https://ann:hunter2@argocd.example.test"]}, "plain https URL"),
        ({"argocd_url": ["eu=argocd.example.test"]}, "plain https URL"),
        ({"argocd_token_file": ["token"]}, "needs --argocd-url"),
        ({"argocd_url": [f"eu={URL}", f"us={URL}"], "argocd_token_file": ["token"]}, "begin each value with PLANE="),
        ({"argocd_url": [f"eu={URL}"], "argocd_ca_file": ["us=ca"]}, "us is not among the planes with an --argocd-url"),
    ],
)
def test_a_setting_that_could_misdirect_a_token_is_refused(flags, message):
    with pytest.raises(StartupError, match=message) as refusal:
        argocd_options(load_settings(flags), ["eu", "us"])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("flag", ["--argocd-token-file", "--argocd-ca-file"])
@pytest.mark.parametrize("content", [None, "", "two words", "é"])
def test_an_unusable_file_stops_the_start(tmp_path, flag, content):
    if content is not None:
        (tmp_path / "file").write_text(content)
    (tmp_path / "app.json").write_text(json.dumps(app("web")))
    words = ("--files", tmp_path / "app.json", "--argocd-url", URL, flag, tmp_path / "file")
    result = run_command("query", "{ __typename }", *words)
    assert (result.exit_code, flag in result.stderr) == (1, True), result.output


def doctor(tmp_path, item, *words):
    (tmp_path / "app.json").write_text(json.dumps(item))
    lines = run_command("doctor", "--files", tmp_path / "app.json", *words).stdout.replace("\n        →", " →")
    return [line for line in lines.splitlines() if "Argo CD API" in line or "resource health" in line]


def test_without_a_url_doctor_gives_both_remedies_if_health_is_missing(tmp_path):
    workload = {"group": "apps", "kind": "Deployment", "name": "web"}
    (line,) = doctor(tmp_path, app("web", resources=[workload]))
    assert line.startswith("warning")
    assert "--argocd-url" in line
    assert "controller.resource.health.persist" in line
    assert doctor(tmp_path, app("web", resources=[workload | {"health": {"status": "Healthy"}}])) == []
    assert doctor(tmp_path, app("web", resources=[{"kind": "ConfigMap", "name": "web"}])) == []


def test_doctor_tries_the_server_and_an_app(tmp_path):
    with ScriptedArgoCd() as server:
        (line,) = doctor(tmp_path, app("web"), "--argocd-url", server.url)
        assert (line.split()[0], "v3.4.3" in line) == ("ok", True)
        server.replies["web", "resource-tree"] = (401, {}, {})
        (line,) = doctor(tmp_path, app("web"), "--argocd-url", server.url)
        assert (line.split()[0], "set --argocd-token-file" in line) == ("problem", True)
    (line,) = doctor(tmp_path, app("web"), "--argocd-url", server.url)
    assert (line.split()[0], "Connection refused" in line) == ("problem", True)

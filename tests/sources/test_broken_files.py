"""What callers are told when a `--files` folder holds a broken file."""

import os

import pytest
import yaml

from tests.lab.fleet import resource
from tests.lab.oidc import Issuer
from tests.running import run_command, serving
from tests.sources.kubernetes.running import app

APPS = "{ gitOpsApps { stale nodes { name } } }"
LOOK_UP = "query($name: String!) { gitOpsApp(name: $name) { name } }"
DAMAGE = "hunter2: *hunter2\n"
DENYING_ROLE = {
    "name": "no",
    "groups": ["team"],
    "policies": ["p, proj:default:no, applications, get, default/*, deny"],
}


def policy(*lines):
    return resource("v1", "ConfigMap", "argocd-rbac-cm") | {"data": {"policy.csv": "\n".join(lines)}}


ALLOWING = ("p, role:all, applications, get, */*, allow", "g, team, role:all")
DENYING = {
    "policy": policy(*ALLOWING, "p, role:all, applications, get, default/*, deny"),
    "project": resource("argoproj.io/v1alpha1", "AppProject", "default") | {"spec": {"roles": [DENYING_ROLE]}},
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "good.yaml").write_text(yaml.safe_dump_all([app("web"), policy(*ALLOWING)]))
    (tmp_path / "payroll.yaml").write_text(yaml.safe_dump(app("payroll")) + DAMAGE)
    return tmp_path


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as issuer:
        yield issuer


def serving_with_tokens(folder, issuer):
    return serving(files=[str(folder)], oidc_issuer=issuer.url, oidc_audience=["gateway"])


def test_a_list_and_a_failed_look_up_say_that_apps_may_be_missing(folder):
    with serving(files=[str(folder)]) as client:
        reply = client.reply(APPS)
        assert client.data(LOOK_UP, name="web") == {"name": "web"}
        code, message = client.error(LOOK_UP, name="payroll")
    assert reply["data"]["gitOpsApps"] == {"stale": True, "nodes": [{"name": "web"}]}
    assert reply["extensions"]["stalePlanes"] == ["files"]
    (warning,) = reply["extensions"]["warnings"]
    assert warning["code"] == "UNREADABLE_FILES"
    assert f"Applications may be missing: {folder}/payroll.yaml" in warning["message"]
    assert code == "SOURCE_UNAVAILABLE" and f"{folder}/payroll.yaml" in message


def test_the_warning_counts_many_files_and_survives_any_name(folder, caplog):
    caplog.set_level("ERROR", "gateway.sources.files")  # A parallel worker cannot send a report that has such a name.
    for name in (os.fsdecode(b"a\xff"), "b", "c", "d"):
        (folder / f"{name}.yaml").write_text((folder / "payroll.yaml").read_text())
    with serving(files=[str(folder)]) as client:
        (warning,) = client.reply(APPS)["extensions"]["warnings"]
    assert f"{folder}/a\ufffd.yaml, {folder}/b.yaml, {folder}/c.yaml and 2 more could not" in warning["message"]


def test_the_terminal_and_doctor_name_the_file(folder):
    listed = run_command("apps", "--files", folder)
    assert (listed.exit_code, "web" in listed.stdout, listed.stderr.count("payroll.yaml")) == (0, True, 1)
    shown = run_command("show", "payroll", "--files", folder)
    assert (shown.exit_code, "payroll.yaml" in shown.stderr, "there is no app" in shown.stderr) == (1, True, False)
    checked = run_command("doctor", "--files", folder)
    assert f"plane files: Applications: {folder}/payroll.yaml" in checked.stdout


def test_a_caller_learns_neither_the_files_name_nor_its_content(folder, issuer):
    document = '{ gitOpsApps { stale } gitOpsApp(name: "other") { name } gitOpsPlanes { reason } }'
    with serving_with_tokens(folder, issuer) as client:
        response = client.post(document, issuer.token("ann", groups=["team"]))
    assert response.json()["data"]["gitOpsApps"] == {"stale": True}
    assert "1 of the files could not be read" in response.json()["errors"][0]["message"]
    assert "payroll" not in response.text and "hunter2" not in response.text


@pytest.mark.parametrize("damage", [DAMAGE, "data: 1\nspec: 1\n"], ids=["unparsable", "malformed"])
@pytest.mark.parametrize("denying", DENYING)
def test_a_broken_file_does_not_lift_what_it_denies(folder, issuer, denying, damage):
    (folder / "payroll.yaml").unlink()
    token = issuer.token("ann", groups=["team"])
    with serving_with_tokens(folder, issuer) as client:
        assert client.data(APPS, token)["nodes"] == [{"name": "web"}]
    (folder / "later.yaml").write_text(yaml.safe_dump(DENYING[denying]))
    with serving_with_tokens(folder, issuer) as client:
        assert client.data(APPS, token)["nodes"] == []
    (folder / "later.yaml").write_text(yaml.safe_dump(DENYING[denying]) + damage)
    with serving_with_tokens(folder, issuer) as client:
        assert client.error(APPS, token)[0] == "FORBIDDEN"

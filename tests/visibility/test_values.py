"""By default values need `repositories, get`, and lacking it costs nothing else. test_walk.py covers every field."""

import pytest

from tests.lab.git import Repository
from tests.subscriptions.objects import REPO, app, app_set, listing, policy
from tests.subscriptions.stage import staged, subscription
from tests.visibility import teams

APPS_ONLY = "p, ann, applications, get, */*, allow"
LINE = f"p, ROLE, repositories, get, {REPO}, allow"
CHANGES = """query($name: String) { gitOpsApp(name: $name) { lastDeploy { changes {
  commits { message } files { path } settings { path } objects { name } values { path after } } } } }"""


@pytest.fixture
def stage(tmp_path, issuer):
    repository = Repository(tmp_path / "fleet.git", REPO)
    commits = teams.fill(repository)
    objects = [*teams.of_team(teams.MINE, commits), policy(APPS_ONLY), app("quiet", commit=commits[-1])]
    with staged(tmp_path, objects, git_mirror=[f"{REPO}={repository.folder}"], **issuer.settings) as staging:
        yield staging


def test_the_line_that_the_error_gives_opens_the_values(stage, issuer):
    query, token = '{ gitOpsApp(name: "quiet") { helmValues { values } } }', issuer.token("ann")
    code, message = stage.client.error(query, token)
    assert (code, f"`{LINE}`" in message) == ("FORBIDDEN", True)
    stage.put(policy(APPS_ONLY, LINE.replace("ROLE", "ann")))
    assert stage.client.data(query, token) == {"helmValues": {"values": {"replicas": 1}}}


def test_a_comparison_loses_only_its_values_and_only_if_it_has_any(stage, issuer):
    admin, ann = (stage.client.reply(CHANGES, issuer.token(user), name="azure-api") for user in ("admin", "ann"))
    everything, shown = (reply["data"]["gitOpsApp"]["lastDeploy"]["changes"] for reply in (admin, ann))
    assert everything["values"] == [{"path": "tag", "after": "azure-value-2"}]
    assert shown == everything | {"values": None}
    assert [error["path"][-1] for error in ann["errors"]] == ["values"]
    plain = [stage.client.data(CHANGES, issuer.token(user), name="azure-joint") for user in ("admin", "ann")]
    assert plain[0] == plain[1]


def test_findings_lose_only_those_on_values_and_say_so(stage, issuer):
    def findings(user, name):
        reply = stage.client.reply(f'{{ gitOpsApp(name: "{name}") {{ findings {{ kind }} }} }}', issuer.token(user))
        found = reply["data"]["gitOpsApp"]["findings"]
        return found and [each["kind"] for each in found], [LINE in each["message"] for each in reply.get("errors", ())]

    assert findings("admin", "web") == (["OUT_OF_SYNC", "AUTOMATION_MISMATCH"], [])
    assert findings("ann", "web") == (["OUT_OF_SYNC"], [True])
    assert (findings("admin", "quiet"), findings("ann", "quiet")) == (([], []), (None, [True]))


def test_a_subscriber_hears_of_no_change_to_what_is_hidden(stage, issuer):
    document = subscription("name findings { kind }")
    where = {"name": ["azure-api", "bell"]}

    def heard_before_the_bell(stream):
        names = []
        while (event := stream.message()["payload"]["data"]["gitOpsAppChanged"])[
            "appId"
        ] != "GitOpsApp:files/argocd/bell":
            names += [event["app"]["name"]] if event["app"] else []
        return names

    def await_type(stream, wanted):
        while stream.message()["payload"]["data"]["gitOpsAppChanged"]["type"] != wanted:
            pass

    with (
        stage.client.subscribe(document, issuer.token("admin"), where=where) as admin,
        stage.client.subscribe(document, issuer.token("ann"), where=where) as ann,
    ):
        for stream in admin, ann:
            await_type(stream, "SNAPSHOT_END")
        stage.put(app_set("azure-set", listing(another="row"), teams.MINE))  # The app is now UNDECLARED.
        await_type(admin, "MODIFIED")
        commit = stage.fleet.planes["files"].apps["argocd", "quiet"].revision
        stage.put(app("bell", commit=commit))
        assert heard_before_the_bell(ann) == []

"""`--strict-values`, repository by repository. test_walk.py covers every field."""

import pytest

from gateway.access.policy import Policies
from gateway.access.repositories import require_repository
from gateway.errors import Forbidden, SourceUnavailable
from tests.access import policies
from tests.lab.git import Repository
from tests.subscriptions.objects import app, app_set, git_files, policy
from tests.subscriptions.stage import staged, subscription

OPEN, CLOSED = (f"https://git.example.test/{name}.git" for name in ("open", "closed"))
APPS_ONLY = "p, ann, applications, get, */*, allow"
VALUES = "{ gitOpsApps { nodes { name helmValues { values } } } }"


@pytest.fixture
def fleet(tmp_path, issuer):
    """Three apps: one in each repository, and one that moved to the open one but is generated from the closed."""
    files = {"chart/Chart.yaml": "name: app\n", "chart/values.yaml": "tag: one\n", "apps/a.yaml": "name: moved\n"}
    repositories = {url: Repository(tmp_path / url.rpartition("/")[2], url) for url in (OPEN, CLOSED)}
    commits = {url: repository.commit("Add", files) for url, repository in repositories.items()}
    moved = app("moved", repo=OPEN, commit=commits[OPEN], owner="set")
    moved["status"]["history"] = [
        {"id": number, "revision": commits[url], "source": moved["spec"]["source"] | {"repoURL": url}}
        for number, url in enumerate((CLOSED, OPEN))
    ]
    objects = [
        policy(APPS_ONLY, f"p, ann, repositories, get, {OPEN}, allow"),
        app("closed", repo=CLOSED, commit=commits[CLOSED]),
        app("open", repo=OPEN, commit=commits[OPEN]),
        moved,
        app_set("set", git_files(CLOSED)),
    ]
    mirrors = [f"{url}={repository.folder}" for url, repository in repositories.items()]
    return lambda **settings: staged(tmp_path, objects, git_mirror=mirrors, **issuer.settings, **settings)


def with_values(reply):
    return [node["name"] for node in reply["data"]["gitOpsApps"]["nodes"] if node["helmValues"]]


def test_by_default_only_values_need_the_repository(fleet, issuer):
    history = '{ gitOpsApp(name: "moved") { history { commit { message } } } }'
    with fleet() as stage:
        assert with_values(stage.client.reply(VALUES, issuer.token("ann"))) == ["moved", "open"]
        assert stage.client.data(history, issuer.token("ann")) == {"history": [{"commit": {"message": "Add"}}] * 2}


def test_a_closed_repository_costs_only_what_is_read_from_it(fleet, issuer):
    token = issuer.token("ann")
    with fleet(strict_values=True) as stage:
        reply = stage.client.reply(VALUES, token)
        assert with_values(reply) == ["moved", "open"]
        assert [error["extensions"]["code"] for error in reply["errors"]] == ["FORBIDDEN"]

        history = "history { commit { message } helmValues { complete } valueChanges { path } }"
        reply = stage.client.reply(f'{{ gitOpsApp(name: "moved") {{ appSetValues {{ values }} {history} }} }}', token)
        assert reply["data"]["gitOpsApp"]["appSetValues"] is None
        assert [
            [name for name, value in deploy.items() if value is not None]
            for deploy in reply["data"]["gitOpsApp"]["history"]
        ] == [["commit", "helmValues"], []]

        for where in ('{value: {path: "tag"}}', '{not: {value: {path: "tag", equals: "two"}}}'):
            reply = stage.client.reply(f"{{ gitOpsApps(where: {where}) {{ nodes {{ name }} }} }}", token)
            assert reply["data"]["gitOpsApps"]["nodes"] == [{"name": "moved"}, {"name": "open"}]
            assert reply["errors"][0]["extensions"]["code"] == "FORBIDDEN"


def test_an_open_subscription_loses_values_with_the_right(fleet, issuer):
    document, where = subscription("helmValues { values }"), {"name": ["open"]}
    with (
        fleet(strict_values=True) as stage,
        stage.client.subscribe(document, issuer.token("ann"), where=where) as stream,
    ):
        assert stream.snapshot()[0]["app"]["helmValues"]["values"] == {"tag": "one"}
        commit = stage.fleet.planes["files"].apps["argocd", "open"].revision
        stage.put(policy(APPS_ONLY))
        stage.put(app("open", repo=OPEN, commit=commit, health="Degraded"))
        assert stream.message()["payload"]["data"]["gitOpsAppChanged"]["app"] == {"helmValues": None}


@pytest.mark.parametrize(
    ("pattern", "error"), [("*", None), ("shop/*", SourceUnavailable), (OPEN, SourceUnavailable), (CLOSED, Forbidden)]
)
def test_without_the_secrets_a_right_that_depends_on_the_scope_is_unknown(pattern, error):
    installation = policies.installation(f"p, ann, repositories, get, {pattern}, allow", secrets_error="403")
    rights = Policies().rights(installation, policies.caller("ann"))
    try:
        require_repository(rights, installation, "shop", OPEN)
        raised = None
    except (Forbidden, SourceUnavailable) as found:
        raised = found.code
    assert raised == (error and error.code)

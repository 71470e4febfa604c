"""Each finding, raised and quiet; and what an unreadable repository costs."""

import pytest

from tests.fleet.manifests import (
    CHART,
    A,
    app,
    app_set,
    conditions,
    failures,
    fields_of,
    helm_source,
    listing,
    matching,
    names,
    palette,
    repository,
    serving_manifests,
    synced,
    tracking,
)
from tests.lab.git import git_calls

AUTO = {"syncPolicy": {"automated": {}}}
FILES = CHART | {
    "chart/on.yaml": "cd: {automated: true}\ntag: one\npassword: hunter2\n",
    "chart/off.yaml": "cd: {automated: false}\ntag: 2\nextra: null\n",
    "chart/silent.yaml": "tag: three\n",
}
WEB = {"destination": {"namespace": "web"}}
RAISED = {
    "out-of-sync": "OUT_OF_SYNC",
    "failed": "STUCK",
    "errored": "STUCK",
    "behind": "BEHIND_TARGET",
    "behind-head": "BEHIND_TARGET",
    "behind-in-values": "BEHIND_TARGET",
    "rewritten": "BEHIND_TARGET",
    "should-be-on": "AUTOMATION_MISMATCH",
    "should-be-off": "AUTOMATION_MISMATCH",
    "moved": "NAMESPACE_MISMATCH",
    "dropped": "UNDECLARED",
    "not-ready": "PALETTE_DRIFT",
    "not-synced": "PALETTE_DRIFT",
    "other-profile": "PALETTE_DRIFT",
    "other-tags": "PALETTE_DRIFT",
    "failed-and-out-of-sync": "OUT_OF_SYNC",
}
QUIET = [
    *("unknown-sync", "running", "applied-earlier", "pinned", "pinned-short", "tagged", "tag-range", "never-compared"),
    *("ahead-of-our-head", "agrees-on", "agrees-off", "file-is-silent", "rolling", "in-place", "from-a-plugin"),
    *("orphaned", "palette-agrees", "palette-pending", "palette-initial"),
]


def ended(name, phase, sync="Synced"):
    return app(name, {"sync": {"status": sync}, "operationState": {"phase": phase, "message": "hook failed"}})


def git_apps(git):
    old = git.commit("Old", FILES)
    git.git("tag", "v1.0.0", old)
    head = git.commit("New", {"README": "unrelated"})
    git.git("branch", "lagging", old)
    git.git("branch", "rewritten", old)
    replaced = git.commit("Replaced", {"README": "replaced"}, branch="rewritten")
    git.git("branch", "-f", "rewritten", head)
    sources = [{"repoURL": "https://charts.example", "chart": "web"}, {"repoURL": git.url, "ref": "values"}]
    compared = {"sync": {"revisions": ["1.0.0", old], "comparedTo": {"sources": sources}}}
    stub = {"sync": {"status": "Unknown", "comparedTo": {"source": {"repoURL": ""}, "destination": {}}}}
    return [
        tracking("applied-earlier", helm_source(), head, old),
        tracking("behind", helm_source(), old),
        tracking("behind-head", helm_source(target=""), old),
        app("behind-in-values", compared, sources=sources),
        tracking("rewritten", helm_source(target="rewritten"), replaced),
        tracking("pinned", helm_source(target=old), old),
        tracking("pinned-short", helm_source(target=old[:8]), old),
        tracking("tagged", helm_source(target="v1.0.0"), old),
        tracking("tag-range", helm_source(target="1.x"), old),
        tracking("ahead-of-our-head", helm_source(target="lagging"), head),
        app("never-compared", stub, source=helm_source("on.yaml")),
        tracking("should-be-on", helm_source("on.yaml"), head),
        tracking("should-be-off", helm_source("off.yaml"), head, **AUTO),
        tracking("agrees-on", helm_source("on.yaml"), head, **AUTO),
        tracking("agrees-off", helm_source("off.yaml"), head),
        tracking("file-is-silent", helm_source("silent.yaml"), head, **AUTO),
        tracking("rolling", helm_source("on.yaml"), head, owner="rolling", **WEB),
        app_set("rolling", listing("rolling"), strategy={"type": "RollingSync"}),
    ]


def palette_apps():
    def pair(name, observed=None, states=None, **spec):
        status = {"atProvider": observed or {}, "conditions": conditions(**states or {})}
        return app(name, **WEB), palette(name, status=status, **spec)

    declared = {"name": "shop", "applicationProfileUid": "p1", "tags": ["env:prod", "url:http://x", "web"]}
    reported = declared | {"tags": ["web", "url:http", "env:prod"]}
    return [
        *pair("not-ready", states={"Ready": "False", "Synced": "True"}),
        *pair("not-synced", states={"Ready": "True", "Synced": "False"}),
        *pair("other-profile", reported | {"applicationProfileUid": "p2"}, forProvider=declared),
        *pair("other-tags", reported | {"tags": ["env:prod"]}, forProvider=declared),
        *pair("palette-agrees", reported, {"Ready": "True", "Synced": "True"}, forProvider=declared),
        *pair("palette-pending", states={"Ready": "Unknown"}, forProvider=declared),
        *pair("palette-initial", reported, initProvider={"applicationProfileUid": "p0"}),
    ]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    git = repository(folder)
    manifests = [
        app("out-of-sync", {"sync": {"status": "OutOfSync"}}),
        ended("failed", "Failed"),
        ended("errored", "Error"),
        ended("running", "Running"),
        ended("unknown-sync", "Failed", "Unknown"),
        ended("failed-and-out-of-sync", "Failed", "OutOfSync"),
        app_set("listed", listing("in-place", "moved")),
        app("in-place", owner="listed", **WEB),
        app("moved", owner="listed", destination={"namespace": "elsewhere"}),
        app("dropped", owner="listed", **WEB),
        app_set("opaque", [{"plugin": {"configMapRef": {"name": "plugin"}}}]),
        app("from-a-plugin", owner="opaque", **WEB),
        app("orphaned", owner="deleted", **WEB),
        *git_apps(git),
        *palette_apps(),
    ]
    with serving_manifests(folder, manifests, git) as client:
        yield client


@pytest.mark.parametrize(("name", "kind"), RAISED.items())
def test_raised(client, name, kind):
    found = fields_of(client, name, "findings { kind } cd { findings { kind } }")
    assert found["findings"] == found["cd"]["findings"] == [{"kind": kind}]


@pytest.mark.parametrize("name", QUIET)
def test_quiet(client, name):
    assert fields_of(client, name, "findings { kind message }") == {"findings": []}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("failed", "Failed: hook failed"),
        ("should-be-on", "chart/on.yaml sets cd.automated to true, but auto-sync is off"),
        ("moved", "'web', not 'elsewhere'"),
        ("other-profile", "declares the profile p1 but Palette reports p2"),
    ],
)
def test_a_message_says_what_disagrees(client, name, words):
    assert words in fields_of(client, name, "findings { message }")["findings"][0]["message"]


@pytest.mark.parametrize("kind", sorted(set(RAISED.values())))
def test_the_filter_agrees_with_the_field(client, kind):
    assert matching(client, {"finding": [kind]}) == sorted(name for name in RAISED if RAISED[name] == kind)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"path": "tag", "equals": "three"}, ["file-is-silent"]),
        ({"path": "tag", "equals": 2}, ["agrees-off", "should-be-off"]),
        ({"path": "tag", "equals": "2"}, []),
        ({"path": "cd", "equals": {"automated": False}}, ["agrees-off", "should-be-off"]),
        ({"path": "cd.automated", "equals": 0}, []),
        ({"path": "tag", "equals": None}, []),
        ({"path": "password"}, ["agrees-on", "rolling", "should-be-on"]),
        ({"path": "password", "equals": "hunter2"}, []),
        ({"path": "password", "equals": "***"}, []),
    ],
    ids=str,
)
def test_the_value_filter(client, value, expected):
    query = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }"
    reply = client.reply(query, where={"value": value})
    assert names(reply["data"]["gitOpsApps"]) == expected
    (error,) = reply["errors"]  # one app's chart may not be read, and Argo CD has not resolved another's revision
    assert "2 of the apps could not be judged" in error["message"]


def test_a_commit_that_cd_saw_before_our_last_poll_is_no_alarm(tmp_path):
    git = repository(tmp_path)
    old = git.commit("Old", FILES)
    git.git("branch", "next", old)
    new = git.commit("New", {"README": "new"}, branch="next")
    git.git("branch", "-D", "next")
    apps = [tracking("slow", helm_source(), old), tracking("quick", helm_source(), new)]
    with serving_manifests(tmp_path, apps, git, git_poll_seconds=3600) as client:
        assert fields_of(client, "slow", "findings { kind }") == {"findings": []}
        git.git("branch", "-f", "main", new)
        assert fields_of(client, "quick", "findings { kind }") == {"findings": []}
        assert fields_of(client, "slow", "findings { kind }") == {"findings": [{"kind": "BEHIND_TARGET"}]}


def test_a_commit_lost_to_a_force_push_costs_only_the_fields_that_need_it(tmp_path):
    git = repository(tmp_path)
    first, last = git.commit("First", FILES), git.commit("Last", {"chart/values.yaml": "replicas: 2"})
    with serving_manifests(tmp_path, [tracking("web", helm_source(), last, A, first, last)], git) as client:
        reply = client.reply("""{ gitOpsApp(name: "web") { findings { kind }
            history { revision commit { message } helmValues { values } valueChanges { path } } } }""")
    found = reply["data"]["gitOpsApp"]
    assert found["findings"] == []
    assert [tuple(deploy.values()) for deploy in found["history"]] == [
        (last, {"message": "Last"}, {"values": {"replicas": 2}}, [{"path": "replicas"}]),
        (first, {"message": "First"}, {"values": {"replicas": 1}}, None),
        (A, None, None, None),
    ]
    nulled = [(1, "valueChanges"), (2, "commit"), (2, "helmValues")]
    assert failures(reply) == {("gitOpsApp", "history", *path): "SOURCE_UNAVAILABLE" for path in nulled}
    assert all("force-push" in error["message"] for error in reply["errors"])


def test_a_compared_commit_that_the_remote_has_lost_is_behind_but_one_that_a_mirror_lacks_is_in_doubt(
    tmp_path, git_daemon
):
    remote, mirror = git_daemon.repository("force-pushed"), repository(tmp_path)
    for git in (remote, mirror):
        git.commit("Rewritten", FILES)
    apps = [tracking("fetched", helm_source(url=remote.url), A), tracking("mirrored", helm_source(), A)]
    with serving_manifests(tmp_path, apps, mirror, git_allow=[git_daemon.ALLOW]) as client:
        reply = client.reply("{ gitOpsApps(where: {finding: [BEHIND_TARGET]}) { nodes { name } } }")
    assert names(reply["data"]["gitOpsApps"]) == ["fetched"]
    (error,) = reply["errors"]
    assert "GitOpsApp:files/argocd/mirrored" in error["message"]


@pytest.mark.slow
def test_apps_behind_one_branch_cost_the_same_git_work_at_any_number_of_commits(tmp_path):
    costs = []
    for count in (2, 12):
        git = repository(tmp_path / str(count))
        commits = [git.commit("Change", FILES | {"notes": str(number)}) for number in range(count)]
        apps = [tracking(f"web-{number:02}", helm_source(), commit) for number, commit in enumerate(commits)]
        with serving_manifests(tmp_path, apps, git) as client:
            before = git_calls()
            assert matching(client, {"finding": ["BEHIND_TARGET"]}) == [f"web-{n:02}" for n in range(count - 1)]
            costs.append(git_calls() - before)
    assert costs[0] == costs[1]


class TestWithOneRemoteDown:
    QUERY = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }"

    @pytest.fixture(scope="class")
    @staticmethod
    def client(tmp_path_factory, git_daemon):
        folder = tmp_path_factory.mktemp("down")
        git = repository(folder)
        old, head = git.commit("Old", FILES), git.commit("New", {"chart/broken.yaml": "a: 1\nb: [\n"})
        gone = helm_source("on.yaml", url=f"git://127.0.0.1:{git_daemon.port}/never-created.git")
        apps = [
            app("cut-off", synced(gone, A, A, sync="OutOfSync"), source=gone),
            tracking("fine", helm_source("on.yaml"), old, old, **AUTO),
            tracking("unparsable", helm_source("broken.yaml"), head, namespace="other"),
            *(tracking(f"many-{n}", gone, A, namespace="many") for n in range(150)),
        ]
        with serving_manifests(folder, apps, git, git_allow=[git_daemon.ALLOW]) as client:
            yield client

    def ask(self, client, **where):
        reply = client.reply(self.QUERY, where={"appNamespace": ["argocd"]} | where)
        page = reply["data"]["gitOpsApps"]
        return page and names(page), [error["message"] for error in reply.get("errors", ())]

    def test_only_its_own_fields_are_null(self, client):
        reply = client.reply("""{ gitOpsApps(where: {appNamespace: ["argocd"]}) { nodes { sync appliedRevision
            declaration { automated } helmValues { complete } findings { kind } history { commit { sha } } } } }""")
        cut_off, fine = reply["data"]["gitOpsApps"]["nodes"]
        assert tuple(cut_off.values()) == ("OutOfSync", A, None, None, None, [{"commit": None}])
        assert all(fine.values())
        nulled = [("declaration",), ("helmValues",), ("findings",), ("history", 0, "commit")]
        assert failures(reply) == {("gitOpsApps", "nodes", 0, *path): "SOURCE_UNAVAILABLE" for path in nulled}

    def test_an_unparsable_file_is_an_error_with_its_name_and_line(self, client):
        code, message = client.error('{ gitOpsApp(name: "unparsable") { declaration { path } } }')
        assert code == "INVALID_SOURCE_DATA"
        assert "chart/broken.yaml" in message
        assert "line 3" in message

    @pytest.mark.parametrize("term", [{"value": {"path": "tag"}}, {"finding": ["BEHIND_TARGET"]}], ids=str)
    def test_an_app_in_doubt_is_on_neither_side_of_a_filter_and_is_reported(self, client, term):
        for where, expected in ((term, ["fine"]), ({"not": term}, [])):
            found, (message,) = self.ask(client, **where)
            assert found == expected
            assert "could not be judged" in message
            assert "GitOpsApp:files/argocd/cut-off" in message

    @pytest.mark.parametrize("narrowing", [{"name": ["cut-off"]}, {"search": "cut"}], ids=str)
    def test_the_list_is_null_when_no_app_can_be_judged(self, client, narrowing):
        found, errors = self.ask(client, value={"path": "tag"}, **narrowing)
        assert (found, len(errors)) == (None, 1)

    def test_there_is_no_doubt_when_another_term_decides(self, client):
        value = {"value": {"path": "tag"}}
        assert self.ask(client, finding=["OUT_OF_SYNC"]) == (["cut-off"], [])
        assert self.ask(client, sync=["Synced"], **value) == (["fine"], [])
        assert self.ask(client, anyOf=[value, {"sync": ["OutOfSync"]}]) == (["cut-off", "fine"], [])

    def test_a_reply_has_at_most_100_errors_and_counts_the_rest(self, client):
        reply = client.reply('{ gitOpsApps(where: {search: "many"}, first: 200) { nodes { declaration { path } } } }')
        assert reply["data"]["gitOpsApps"]["nodes"] == [{"declaration": None}] * 150
        assert len(reply["errors"]) == 100
        assert reply["errors"][-1]["extensions"]["omittedErrors"] == 51

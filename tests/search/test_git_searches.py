"""The filters that read repositories (`reads`, `usesChart`, `sourceType`, `deployedValue`), and `charts`."""

import json
import weakref
from unittest.mock import ANY

import pytest

from gateway.joins.joins import Joins
from tests.fleet.manifests import URL, app, app_set, helm_source, names, repository, synced, tracking
from tests.lab.git import Symlink
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.render.helm.building import chart, subchart
from tests.render.manifests.building import deployment, kustomization
from tests.search.searching import Found, refusal, search
from tests.subscriptions.objects import policy
from tests.subscriptions.stage import staged

pytestmark = pytest.mark.slow

CHARTS = "https://charts.example.test"
OTHER = "https://git.example/other.git"
FILES = {
    **chart("web", "replicas: 1\n", [{"name": "redis", "alias": "cache", "version": "7.1.0"}], "chart/"),
    **subchart("redis", at="chart/", version="7.1.0"),
    **chart("umbrella", None, [{"name": "redis", "version": "6.0.0", "repository": CHARTS}], "umbrella/"),
    **chart("floating", None, [{"name": "redis", "version": "^6", "repository": CHARTS}], "floating/"),
    "chart/templates/web.yaml": deployment(),
    "chart/a.yaml": "tag: old\npassword: hunter2\n",
    "chart/b.yaml": "tag: b\n",
    "base/kustomization.yaml": kustomization(resources=["web.yaml"]),
    "base/web.yaml": deployment(),
    "overlay/kustomization.yaml": kustomization(resources=["../base"]),
    "inflated/kustomization.yaml": kustomization(helmCharts=[{"name": "redis", "repo": CHARTS}]),
    "plain/web.yaml": deployment(),
}
SOURCES = {
    "a": helm_source("a.yaml"),
    "b": helm_source("b.yaml"),
    **{path: {"repoURL": URL, "path": path} for path in ("umbrella", "floating", "overlay", "inflated", "plain")},
    "plugin": {"repoURL": URL, "path": "base", "plugin": {}},
}


def serve(folder, objects, git, **settings):
    return staged(folder, objects, git_mirror=[f"{URL}={git.folder}"], git_allow=[URL], **settings)


def reads(*paths, url=URL):
    return {"reads": {"repoUrl": url, "paths": list(paths)}}


def uses_chart(name, version=None):
    return {"usesChart": {"name": name, "version": version}}


@pytest.fixture
def git(tmp_path):
    return repository(tmp_path)


def pending(name, source, revision, *deployed):
    return app(name, synced(source, revision, *deployed, sync="OutOfSync"), source=source)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searches")
    git = repository(folder)
    first, second = git.commit("First", FILES), git.commit("Second", {"chart/a.yaml": "tag: new\n"})
    apps = [pending(name, source, second, first) for name, source in SOURCES.items()]
    apps.append(tracking("packaged", {"repoURL": CHARTS, "chart": "redis", "targetRevision": "8.x"}, "8.0.1", "8.0.1"))
    with serve(folder, apps, git) as stage:
        yield stage.client


@pytest.mark.parametrize(
    ("paths", "matching"),
    [
        (["chart/a.yaml"], {"a"}),
        (["./chart//a.yaml", "/plain/"], {"a", "plain"}),
        (["chart/values.yaml"], {"a", "b"}),
        (["chart/templates/new.yaml"], {"a", "b"}),
        (["chart/.argocd-source-b.yaml"], {"b"}),
        (["chart/README.md", "plain/notes.txt", "plain/deeper/new.yaml"], set()),
        (["plain/new.yaml"], {"plain"}),
        (["base/web.yaml"], {"overlay", "plugin"}),
        (["."], set(SOURCES)),
    ],
)
def test_reads(client, paths, matching):
    expected = Found(matching, {"plugin", "inflated"} - matching)
    assert search(client, reads(*paths)) == expected
    assert search(client, reads(*paths, url="git@GIT.example:deploy")) == expected


@pytest.mark.parametrize("page", ["tree/main", "blob/main/tree/a.yaml", "pull/7", "-/merge_requests/7"])
def test_reads_takes_the_address_of_a_web_page(client, page):
    assert search(client, reads("chart/a.yaml", url=f"https://git.example/deploy/{page}")).matching == {"a"}


def test_reads_in_another_repository_or_of_nothing(client):
    assert search(client, reads(".", url=OTHER)) == Found(set(), {"plugin", "inflated"})
    assert search(client, reads()) == Found(set())


@pytest.mark.parametrize(
    "where",
    [
        reads("../x"),
        reads(""),
        reads("a" * 2_000),
        reads(*map(str, range(3_001))),
        reads("a", url=" "),
        reads("a", url="team/deploy"),
        reads("chart/*.yaml"),
        reads("chart\\a.yaml"),
        reads('"caf\\303\\251.yaml"'),
        uses_chart("a/b"),
    ],
)
def test_bad_input(client, where):
    assert refusal(client, where).startswith(f"where.{next(iter(where))}.")


def test_uses_chart(client):
    unknown = {"plugin", "inflated", "umbrella", "floating", "packaged"}
    assert search(client, uses_chart("web")) == Found({"a", "b"}, unknown)
    assert search(client, uses_chart("cache")) == Found(set(), unknown)
    assert search(client, uses_chart("redis")).in_doubt == {"plugin", "inflated"}
    assert search(client, uses_chart("redis", "<7")) == Found({"umbrella"}, unknown - {"umbrella"})
    assert search(client, uses_chart("redis", ">7.0")).matching == {"a", "b", "packaged"}


def test_an_old_chart_is_found_until_its_upgrade_is_deployed(tmp_path, git):
    old = git.commit("Old", FILES)
    upgrade = chart("web", None, [], "chart/", "2.0.0") | {"inflated/kustomization.yaml": kustomization(resources=[])}
    new = git.commit("Upgrade", upgrade)

    def out_of_sync(name, source, *deployed):
        return app(name, synced(SOURCES[source], new, *deployed, sync="OutOfSync"), source=SOURCES[source])

    no_history = out_of_sync("no-history", "a")
    no_history["status"]["operationState"] = {"phase": "Succeeded", "syncResult": {"revision": old}}
    apps = [
        tracking("upgraded", SOURCES["a"], new, old, new),
        out_of_sync("waiting", "a", old),
        out_of_sync("drifted", "a", old, new),
        out_of_sync("never-deployed", "a"),
        out_of_sync("overlay", "overlay", old),
        out_of_sync("was-inflated", "inflated", old),
        out_of_sync("force-pushed", "a", "f" * 40),
        no_history,
    ]
    with serve(tmp_path, apps, git) as stage:
        found = search(stage.client, uses_chart("web", "<2"))
    assert found == Found({"waiting", "no-history"}, {"was-inflated", "force-pushed"})


def test_charts(client):
    reply = client.reply("{ gitOpsApps { nodes { name charts { name version dependency } } } }")
    charts = {each["name"]: each["charts"] for each in reply["data"]["gitOpsApps"]["nodes"]}
    assert {name: each and [tuple(chart.values()) for chart in each] for name, each in charts.items()} == {
        "a": [("web", "1.0.0", False), ("redis", "7.1.0", True)],
        "b": [("web", "1.0.0", False), ("redis", "7.1.0", True)],
        "umbrella": [("umbrella", "1.0.0", False), ("redis", "6.0.0", True)],
        "floating": [("floating", "1.0.0", False), ("redis", None, True)],
        "packaged": [("redis", "8.0.1", False)],
        "overlay": [],
        "plain": [],
        "inflated": None,
        "plugin": None,
    }
    assert any("3 of the apps may have more" in error["message"] for error in reply["errors"])


def test_source_type_agrees_with_the_field(client):
    apps = client.data("{ gitOpsApps { nodes { name sources { type } } } }")["nodes"]
    for kind in ("HELM", "KUSTOMIZE", "DIRECTORY", "PLUGIN"):
        expected = {each["name"] for each in apps if {"type": kind} in each["sources"]}
        assert expected
        assert search(client, {"sourceType": [kind]}) == Found(expected)


def test_deployed_value(client):
    def found(term, **wanted):
        return search(client, {term: wanted}, name=["a", "b", "plain"])

    assert found("deployedValue", path="tag", equals="old") == Found({"a"})
    assert found("value", path="tag", equals="old") == Found(set())
    assert found("deployedValue", path="tag", equals="new") == Found(set())
    assert found("deployedValue", path="password", equals="hunter2") == Found(set())


def test_a_deployed_value_follows_each_change_of_the_app(tmp_path, git):
    def has(tag):
        return search(stage.client, {"deployedValue": {"path": "tag", "equals": tag}}) == Found({"a"})

    first, second = git.commit("First", FILES), git.commit("Second", {"chart/a.yaml": "tag: new\n"})
    with serve(tmp_path, [tracking("a", SOURCES["a"], first, first)], git) as stage:
        assert has("old")
        stage.put(pending("a", SOURCES["a"], second, first))
        assert (has("old"), has("new")) == (True, False)
        stage.put(tracking("a", SOURCES["a"], second, first, second))
        assert (has("old"), has("new")) == (False, True)
        stage.put(tracking("a", SOURCES["b"], second, first, second))
        assert (has("new"), has("b")) == (False, True)


def test_a_value_that_a_failed_sync_may_have_applied_is_in_doubt(tmp_path, git):
    first, second = git.commit("First", FILES), git.commit("Second", {"chart/a.yaml": "tag: new\n"})
    reverted = git.commit("Revert", FILES)

    def failed(name, source, compared, make=pending):
        item = make(name, SOURCES[source], compared, first)
        applied = {"revision": second, "resources": [{"kind": "Service", "name": "web", "status": "Synced"}]}
        item["status"]["operationState"] = {"phase": "Failed", "syncResult": applied}
        return item

    apps = [failed("applied", "a", second), failed("reverted", "a", reverted)]
    apps.append(failed("repaired", "a", reverted, tracking))
    apps += [failed("other-value", "b", reverted), failed("not-helm", "plain", reverted)]
    with serve(tmp_path, apps, git) as stage:
        new, old = (search(stage.client, {"deployedValue": {"path": "tag", "equals": tag}}) for tag in ("new", "old"))
    assert (new, old) == (Found(set(), {"applied", "reverted"}), Found({"repaired"}, {"applied", "reverted"}))


def test_a_value_from_a_state_that_was_found_synced_stays_in_doubt_after_a_selective_sync(tmp_path, git):
    first, second = git.commit("First", FILES), git.commit("Second", {"chart/a.yaml": "tag: by-hand\n"})
    third = git.commit("Third", {"chart/a.yaml": "tag: new\n"})
    selective = pending("a", SOURCES["a"], third, first)
    result = {"revision": third, "resources": [{"kind": "Service", "name": "web", "status": "Synced"}]}
    state = {"phase": "Succeeded", "operation": {"sync": {"resources": [{}]}}, "syncResult": result}
    selective["status"]["operationState"] = state
    with serve(tmp_path, [tracking("a", SOURCES["a"], second, first)], git) as stage:
        stage.put(selective)
        assert search(stage.client, {"deployedValue": {"path": "tag", "equals": "by-hand"}}) == Found(set(), {"a"})


def test_a_synced_apps_values_are_read_again_once_a_commit_edits_them(tmp_path, git):
    old = {"deployedValue": {"path": "tag", "equals": "old"}}
    first, unrelated = git.commit("First", FILES), git.commit("Add a note", {"README": "Text."})
    edited = git.commit("Edit", {"chart/a.yaml": "tag: new\n"})
    with serve(tmp_path, [tracking("a", SOURCES["a"], unrelated, first)], git) as stage:
        assert search(stage.client, old) == search(stage.client, old) == Found({"a"})
        stage.put(tracking("a", SOURCES["a"], edited, first))
        assert search(stage.client, old) == Found(set(), {"a"})  # Only its objects could tell, and they do not render.


def test_a_synced_apps_values_are_held_once_and_not_read_again_after_other_commits(tmp_path, git, monkeypatch):
    read, original = [], Joins.values_by_source

    async def recording(joins, states):
        found = await original(joins, states)
        read.extend(weakref.ref(values) for sources in found for values in sources)
        return found

    monkeypatch.setattr(Joins, "values_by_source", recording)
    old = {"deployedValue": {"path": "tag", "equals": "old"}}
    first = git.commit("First", FILES)
    second, third = (git.commit("Add a note", {"README": text}) for text in ("One.", "Two."))
    with serve(tmp_path, [tracking("a", SOURCES["a"], second, first)], git, preload_values=False) as stage:
        assert search(stage.client, old) == Found({"a"})
        stage.client.gateway.readers.render.helm_values.cache.popitem()  # as a full cache drops its oldest entry
        wait_for("the deployed copy to be freed", lambda: read[0]() is None)
        stage.put(tracking("a", SOURCES["a"], third, first))
        assert search(stage.client, old) == Found({"a"})
    assert len(read) == 2


def test_counts_and_deploys(client):
    where = reads("chart/values.yaml") | uses_chart("web") | {"deployedValue": {"path": "tag", "equals": "old"}}
    query = """query($where: GitOpsAppFilter) {
        gitOpsCounts(by: PROJECT, where: $where) { count } gitOpsDeploys(where: $where) { nodes { app { name } } } }"""
    reply = client.reply(query, where=where | {"sourceType": ["HELM"]})
    warning = {"code": "EDITS_NOT_SEEN", "message": ANY}
    assert reply == {
        "data": {"gitOpsCounts": [{"count": 1}], "gitOpsDeploys": {"nodes": [{"app": {"name": "a"}}]}},
        "extensions": {"warnings": [warning]},
    }


def test_what_cannot_be_read_is_in_doubt(tmp_path, git):
    commit = git.commit("First", FILES)
    apps = [
        tracking("unreadable", {"repoURL": OTHER, "path": "chart"}, commit, commit),
        tracking("elsewhere", helm_source("a.yaml", url=OTHER), commit, commit),
        tracking("no-history", helm_source("a.yaml"), commit),
        app("never-deployed", source=helm_source("a.yaml")),
    ]
    with serve(tmp_path, apps, git) as stage:
        client, local = stage.client, {"no-history", "never-deployed"}
        assert search(client, reads("chart/a.yaml")) == Found(local, {"unreadable"})
        assert search(client, uses_chart("web")) == Found(local, {"unreadable", "elsewhere"})
        assert search(client, {"sourceType": ["KUSTOMIZE"]}) == Found(set(), {"unreadable"})
        deployed = search(client, {"deployedValue": {"path": "tag"}})
        assert deployed == Found(set(), {"unreadable", "elsewhere", "no-history"})


def test_only_the_apps_that_a_commit_touches_are_read_again(tmp_path, git, monkeypatch):
    read, read_inputs = [], Joins.inputs

    def recording(joins, states):
        read.extend(state.app.name for state in states)
        return read_inputs(joins, states)

    def commit(files):
        head = git.commit("Change", files)
        stage.relist([tracking(name, SOURCES[name], head) for name in ("a", "overlay", "plain")])
        read.clear()

    monkeypatch.setattr(Joins, "inputs", recording)
    with serve(tmp_path, [], git) as stage:
        client = stage.client
        commit(FILES)
        assert search(client, uses_chart("redis", "7.1.0")) == Found({"a"})
        commit({"README.md": "", "chart/b.yaml": ""})
        assert search(client, uses_chart("redis", "7.1.0")) == search(client, reads("chart/a.yaml")) == Found({"a"})
        assert read == []
        commit({"base/kustomization.yaml": kustomization(resources=["../plain/web.yaml"])})
        assert search(client, reads("plain/web.yaml")) == Found({"overlay", "plain"})
        assert read == ["overlay"]
        commit(chart("web", None, [], "chart/", "2.0.0"))
        assert search(client, uses_chart("web", "2.0.0")) == Found({"a"})
        assert read == ["a"]
        stage.put(tracking("a", SOURCES["b"], git.git("rev-parse", "main").strip()))
        assert search(client, reads("chart/b.yaml")) == Found({"a"})


def test_an_unrelated_commit_is_diffed_before_the_next_search_and_only_for_apps_that_were_searched(tmp_path, git):
    def fleet_at(commit):
        return [tracking(name, SOURCES[name], commit) for name in ("a", "b", "plain")]

    def known_revisions():
        installation = stage.fleet.planes["files"].installation
        inputs = stage.client.gateway.services.search_index.of(installation).inputs
        return {id.rpartition("/")[2]: known.sources[0].revision for id, known in inputs.items()}

    first = git.commit("First", FILES)
    with serve(tmp_path, fleet_at(first), git) as stage:
        search(stage.client, reads("chart/a.yaml"), name=["a", "b"])
        second = git.commit("Second", {"chart/b.yaml": "tag: other\n"})
        stage.relist(fleet_at(second))
        wait_for("the diff", lambda: stage.inside(known_revisions) == {"a": second, "b": first})
        assert search(stage.client, reads("chart/b.yaml")) == Found({"b"})


def test_what_a_set_generates_an_app_from(tmp_path, git):
    generator_files = {
        "clusters/eu.json": json.dumps({"region": "eu"}),
        "clusters/us.json": json.dumps({"region": "us"}),
        "addons/dns/README.md": "",
        "overrides/one.yaml": "name: one\n",
        "links/linked.yaml": Symlink("../overrides/one.yaml"),
    }
    commit = git.commit("First", FILES | generator_files)

    def from_git(kind, path):
        return {"git": {"repoURL": URL, "revision": "main", kind: [{"path": path}], "pathParamPrefix": kind}}

    matrix = {"matrix": {"generators": [from_git("files", "clusters/*.json"), from_git("directories", "addons/*")]}}
    listed = {"list": {"elements": [{"name": "one"}, {"name": "two"}]}}
    merge = {"merge": {"mergeKeys": ["name"], "generators": [listed, from_git("files", "overrides/*.yaml")]}}
    sets = [
        app_set("matrix", [matrix], "{{.directories.path.basename}}-{{.region}}"),
        app_set("merge", [merge]),
        app_set("links", [from_git("files", "links/*.yaml")], "linked"),
    ]
    owners = {"dns-eu": "matrix", "dns-us": "matrix", "one": "merge", "two": "merge", "linked": "links"}
    apps = [tracking(name, SOURCES["plain"], commit, owner=owner) for name, owner in owners.items()]
    with serve(tmp_path, sets + apps, git) as stage:
        for path, expected in {
            "clusters/eu.json": Found({"dns-eu"}, {"linked"}),
            "clusters/new.json": Found(set(), {"linked"}),
            "addons": Found({"dns-eu", "dns-us"}, {"linked"}),
            "addons/dns": Found({"dns-eu", "dns-us"}, {"linked"}),
            "addons/dn": Found(set(), {"linked"}),
            "addons/dns/README.md": Found(set(), {"linked"}),
            "overrides/one.yaml": Found({"one"}, {"linked"}),
            "overrides/new.yaml": Found(set(), {"one", "two", "linked"}),
            "links/linked.yaml": Found({"linked"}),
        }.items():
            assert search(stage.client, reads(path)) == expected, path


NEWLY_MATCHING = [
    reads("chart/a.yaml"),
    uses_chart("redis"),
    {"sourceType": ["HELM"]},
    {"deployedValue": {"path": "tag", "equals": "old"}},
    {"usesImage": {"name": "nginx"}},
]


@pytest.mark.parametrize("where", NEWLY_MATCHING)
def test_an_app_enters_and_leaves_a_subscription(tmp_path, git, where):
    commit = git.commit("First", FILES)
    outside, inside = (tracking("web", SOURCES[name], commit, commit) for name in ("plain", "a"))
    inside["status"]["summary"] = {"images": ["nginx:1.25"]}
    document = "subscription($where: GitOpsAppFilter) { gitOpsAppChanged(where: $where, initial: true) { type } }"
    with serve(tmp_path, [outside], git) as stage, stage.client.subscribe(document, where=where) as stream:
        assert stream.snapshot() == []
        stage.put(inside)
        assert stream.event() == {"type": "ADDED"}
        stage.put(outside)
        assert stream.event() == {"type": "REMOVED"}


@pytest.fixture
def issuer():
    with Issuer("ES256") as server:
        yield server


def test_strict_values_holds_for_what_another_caller_has_read(tmp_path, git, issuer):
    commit = git.commit("First", FILES)
    rules = policy("p, member, applications, get, */*, allow", "g, admin, role:admin")
    apps = [tracking("a", SOURCES["a"], commit, commit), tracking("plain", SOURCES["plain"], commit, commit)]
    settings = {"strict_values": True, "oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
    with serve(tmp_path, [rules, *apps], git, **settings) as stage:
        client, admin, member = stage.client, issuer.token("admin"), issuer.token("member")
        for where in (reads("chart/a.yaml"), uses_chart("redis"), {"deployedValue": {"path": "tag"}}):
            assert search(client, where, admin) == Found({"a"})
            assert search(client, where, member) == Found(set(), {"a", "plain"})
        assert search(client, {"sourceType": ["DIRECTORY"]}, admin) == Found({"plain"})
        assert search(client, {"sourceType": ["DIRECTORY"]}, member) == Found(set(), {"plain"})
        assert names(client.data("{ gitOpsApps { nodes { name } } }", member)) == ["a", "plain"]

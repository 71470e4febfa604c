"""Faults that users have reported against Argo CD and the tools that read it."""

from tests.fleet.manifests import (
    CHART,
    A,
    B,
    C,
    app,
    app_set,
    delete_app,
    failures,
    fields_of,
    helm_source,
    names,
    repository,
    serving_manifests,
)


def test_a_deletion_between_pages_skips_nothing(tmp_path):
    query = """query($after: String) { gitOpsApps(first: 2, after: $after) {
        nodes { name } totalCount pageInfo { endCursor hasNextPage } } }"""
    with serving_manifests(tmp_path, map(app, "edcba")) as client:
        first = client.data(query)
        delete_app(client, "a")
        second = client.data(query, after=first["pageInfo"]["endCursor"])
    assert (names(first), first["totalCount"]) == (["a", "b"], 5)
    assert (names(second), second["totalCount"], second["pageInfo"]["hasNextPage"]) == (["c", "d"], 4, True)


def test_the_filter_runs_before_paging_and_rows_are_light(tmp_path):
    heavy = helm_source() | {"helm": {"values": f"text: {'x' * 200_000}"}}
    apps = [
        app("a", {"sync": {"status": "Synced"}}),
        app("b", {"sync": {"status": "OutOfSync"}}, source=heavy),
        app("c"),
    ]
    with serving_manifests(tmp_path, apps) as client:
        reply = client.reply('{ gitOpsApps(where: {sync: ["OutOfSync"]}, first: 1) { totalCount nodes { name } } }')
    assert reply == {"data": {"gitOpsApps": {"totalCount": 1, "nodes": [{"name": "b"}]}}}


def test_compared_attempted_and_applied_revisions_differ(tmp_path):
    status = {
        "sync": {"status": "Synced", "revision": C},
        "history": [{"id": 0, "revision": A, "deployedAt": "2026-01-01T10:00:00Z"}],
        "operationState": {"phase": "Failed", "operation": {"sync": {}}, "syncResult": {"revision": B}},
    }
    with serving_manifests(tmp_path, [app("web", status)]) as client:
        found = fields_of(client, "web", "revision operation { revision } appliedRevision history { deployId }")
        findings = fields_of(client, "web", "findings { kind }")["findings"]
    assert found == {"revision": C, "operation": {"revision": B}, "appliedRevision": A, "history": [{"deployId": 0}]}
    assert findings == [{"kind": "STUCK"}]


def test_an_early_failure_has_no_revision(tmp_path):
    def failed(name, **recorded):
        operation = {"phase": "Error", "message": "render failed", "operation": {"sync": {}}}
        status = {
            "sync": {"status": "Unknown", **recorded},
            "conditions": [{"type": "ComparisonError", "message": "chart did not render"}],
            "operationState": operation | ({"syncResult": recorded} if recorded else {}),
        }
        return app(name, status, source=helm_source("prod.yaml"))

    # No remote is allowed, so a look-up in git would be an error.
    with serving_manifests(tmp_path, [failed("empty"), failed("branch", revision="main")]) as client:
        for name in ("empty", "branch"):
            selection = """revision appliedRevision operation { revision } sources { revision } cd { phase message }
                declaration { path } helmValues { complete } findings { kind }"""
            assert fields_of(client, name, selection) == {
                "revision": None,
                "appliedRevision": None,
                "operation": {"revision": None},
                "sources": [{"revision": None}],
                "cd": {"phase": "Error", "message": "chart did not render"},
                "declaration": None,
                "helmValues": {"complete": False},
                "findings": [{"kind": "CANNOT_COMPARE"}],
            }


def test_a_multi_source_deploy_pairs_each_revision_with_its_source(tmp_path):
    config = repository(tmp_path, "https://git.example/cfg")
    commit = config.commit("Tune web", {"prod/web.yaml": "replicas: 3\n"})
    sources = [
        {"repoURL": config.url, "ref": "cfg", "path": ""},
        {"repoURL": "https://charts.example", "chart": "web", "helm": {"valueFiles": ["$cfg/prod/web.yaml"]}},
    ]
    stored, revisions = {"source": {"repoURL": ""}, "sources": sources}, {"revisions": [commit, "2.1.0"]}
    status = {"sync": {"comparedTo": stored, **revisions}, "history": [{"id": 4, **stored, **revisions}]}
    with serving_manifests(tmp_path, [app("web", status, sources=sources)], config) as client:
        selection = """declaration { repoUrl path revision }
            history { revision sources { chart revision } commit { sha message } helmValues { values complete } }"""
        found = fields_of(client, "web", selection)
    assert found["declaration"] == {"repoUrl": config.url, "path": "prod/web.yaml", "revision": commit}
    assert found["history"] == [
        {
            "revision": "2.1.0",
            "sources": [{"chart": None, "revision": commit}, {"chart": "web", "revision": "2.1.0"}],
            "commit": {"sha": commit, "message": "Tune web"},
            "helmValues": {"values": {"replicas": 3}, "complete": False},
        }
    ]


def test_a_revision_stays_with_its_own_repository(tmp_path):
    old, new = (repository(tmp_path, f"https://git.example/{name}") for name in ("old", "new"))
    before, after = (each.commit(each.url, CHART | {"chart/prod.yaml": f"home: {each.url}"}) for each in (old, new))
    was, now = (helm_source("prod.yaml", url=each.url) for each in (old, new))
    status = {
        "sync": {"status": "Synced", "revision": after, "comparedTo": {"source": now}},
        "history": [{"id": 7, "revision": before, "source": was}],
    }
    not_yet_compared = status | {"sync": {"status": "Synced", "revision": before, "comparedTo": {"source": was}}}
    apps = [app("web", status, source=now), app("moving", not_yet_compared, source=now)]
    with serving_manifests(tmp_path, apps, old, new) as client:
        selection = """sources { repoUrl revision } declaration { values } findings { kind }
            history { sources { repoUrl revision } commit { message } }"""
        found, moving = fields_of(client, "web", selection), fields_of(client, "moving", selection)
    assert found == {
        "sources": [{"repoUrl": new.url, "revision": after}],
        "declaration": {"values": {"home": new.url}},
        "findings": [],
        "history": [{"sources": [{"repoUrl": old.url, "revision": before}], "commit": {"message": old.url}}],
    }
    assert moving["sources"] == [{"repoUrl": new.url, "revision": None}]
    assert (moving["declaration"], moving["findings"]) == ({"values": {"home": old.url}}, [])


def test_history_shows_rollbacks_and_commits(tmp_path):
    git = repository(tmp_path)
    first, second = git.commit("First", CHART), git.commit("Second", {"chart/values.yaml": "replicas: 2\n"})
    entries = [(first, {"automated": True}), (second, {}), (first, {"username": "ops"}), (first, {"username": "ops"})]
    history = [
        {"id": number, "revision": commit, "initiatedBy": by, "source": helm_source()}
        for number, (commit, by) in enumerate(entries)
    ]
    apps = [app("web", {"history": history}, source=helm_source())]
    with serving_manifests(tmp_path, apps, git) as client:
        selection = """history { deployId rollbackOf automated initiatedBy commit { message author }
            valueChanges { path before after } }"""
        found = fields_of(client, "web", selection)["history"]
    assert [tuple(deploy.values())[:4] for deploy in found] == [
        (3, None, False, "ops"),
        (2, 0, False, "ops"),
        (1, None, False, None),
        (0, None, True, None),
    ]
    assert [deploy["commit"]["message"] for deploy in found] == ["First", "First", "Second", "First"]
    assert found[0]["commit"]["author"] == "Lab <lab@example.test>"
    down, up = ([{"path": "replicas", "before": before, "after": 3 - before}] for before in (2, 1))
    assert [deploy["valueChanges"] for deploy in found] == [[], down, up, None]

    git.folder.rename(tmp_path / "gone")
    git.folder.mkdir()
    with serving_manifests(tmp_path, apps, git) as client:
        reply = client.reply('{ gitOpsApp(name: "web") { history { deployId commit { sha } } } }')
    assert reply["data"]["gitOpsApp"]["history"] == [{"deployId": n, "commit": None} for n in (3, 2, 1, 0)]
    assert failures(reply) == {("gitOpsApp", "history", n, "commit"): "SOURCE_UNAVAILABLE" for n in range(4)}


def test_the_parameters_behind_an_app_are_recovered(tmp_path):
    teams = {"list": {"elements": [{"team": "pay-eu", "tier": "gold"}]}}
    services = {"list": {"elements": [{"svc": "api", "tier": "base"}, {"svc": "web"}]}}
    owner = app_set("pay", [{"matrix": {"generators": [teams, services]}}], "{{.team}}-{{.svc}}")
    with serving_manifests(tmp_path, [owner, app("pay-eu-api", owner="pay")]) as client:
        found = fields_of(client, "pay-eu-api", "appSetValues { values generator complete reason }")["appSetValues"]
    values = {"team": "pay-eu", "svc": "api", "tier": "gold"}
    assert found == {"values": values, "generator": "matrix", "complete": True, "reason": None}


def test_enabled_false_is_not_automated(tmp_path):
    blocks = {"a": {"enabled": False, "selfHeal": True}, "b": {}, "c": None, "d": {"enabled": True, "selfHeal": True}}
    apps = [app(name, syncPolicy={"automated": block}) for name, block in blocks.items()]
    with serving_manifests(tmp_path, apps) as client:
        for root in ("gitOpsApps", "cdApps"):
            nodes = client.data(f"{{ {root} {{ nodes {{ automated selfHeal }} }} }}")["nodes"]
            assert [tuple(node.values()) for node in nodes] == [
                (False, False),
                (True, False),
                (False, False),
                (True,) * 2,
            ]


def test_resource_health_that_is_not_stored_is_null(tmp_path):
    status = {
        "health": {"status": "Degraded"},
        "resourceHealthSource": "appTree",
        "resources": [{"kind": "Deployment", "name": "web", "status": "Synced"}],
    }
    with serving_manifests(tmp_path, [app("web", status)]) as client:
        found = fields_of(client, "web", "health resources managedResources { sync health message } cd { message }")
    assert found == {
        "health": "Degraded",
        "resources": 1,
        "managedResources": [{"sync": "Synced", "health": None, "message": None}],
        "cd": {"message": None},
    }

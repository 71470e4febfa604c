"""`commitState`, `readiness` and `pendingChanges`, where ancestry or the last history entry gives the wrong answer."""

import json

import pytest

from gateway.app_sets import generation
from gateway.compare.progress import tracker
from tests.compare.building import flattened
from tests.compare.commit_cases import after_operation, config_map, folder, hook, managing, reading, self_healed
from tests.fleet.manifests import URL, A, app, fields_of, repository, serving_manifests
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.subscriptions.objects import app_set, git_files, listing, project

WEB = folder("web")
STATE = """query($name: String!, $commit: String!) { gitOpsApp(name: $name) {
  commitState(commit: $commit) readiness(commit: $commit) { state reason } } }"""
PENDING = "changed settings { path before after } objects { name difference } complete reason"


@pytest.fixture
def git(tmp_path):
    repo = repository(tmp_path)
    files = {"web/a.json": config_map("a", 1), "web/b.json": config_map("b", 1), "web/hook.json": hook(1)}
    repo.first = repo.commit("Begin", files)
    return repo


def states(client, commit):
    """Each app's state of the commit, and its readiness."""
    names = [node["name"] for node in client.data("{ gitOpsApps { nodes { name } } }")["nodes"]]
    apps = {name: client.reply(STATE, name=name, commit=commit)["data"]["gitOpsApp"] for name in names}
    return {name: (found["commitState"], (found["readiness"] or {}).get("state")) for name, found in apps.items()}


def pending(client, name):
    return flattened(
        client.data(f'{{ gitOpsApp(name: "{name}") {{ pendingChanges {{ {PENDING} }} }} }}')["pendingChanges"]
    )


def test_a_release_on_its_way(tmp_path, git):
    first, release = git.first, git.commit("Release", {"web/a.json": config_map("a", 2)})
    later = git.commit("Edit another app", {"other/a.json": config_map("a", 1)})
    selective = {"resources": [{"kind": "ConfigMap", "name": "a"}]}
    apps = [
        reading("unseen", WEB, first, first),
        reading("unsynced", WEB, later, first, sync="OutOfSync"),
        reading("deployed", WEB, later, first, release),
        self_healed(reading("healed", WEB, later, first), release, "a"),
        after_operation(reading("dry", WEB, later, first, sync="OutOfSync"), later, "a", dryRun=True),
        after_operation(reading("selective", WEB, later, first), later, "a", **selective),
        reading("applied-by-hand", WEB, later, first),
        reading("rolled-back", WEB, later, first, release, first, sync="OutOfSync"),
        reading("ignoring", WEB, later, first, ignoreDifferences=[{"kind": "ConfigMap", "jsonPointers": ["/data"]}]),
        reading("other", folder("other"), later, later),
    ]
    with serving_manifests(tmp_path, apps, git) as client:
        assert states(client, release) == {
            **dict.fromkeys(("unseen", "unsynced", "dry"), ("WAITING", "WAITING")),
            **dict.fromkeys(("deployed", "healed", "selective", "applied-by-hand"), ("APPLIED", "READY")),
            "rolled-back": ("UNDONE", "FAILED"),
            "ignoring": (None, "WAITING"),
            "other": ("UNAFFECTED", "READY"),
        }
        for name in ("deployed", "healed", "selective", "applied-by-hand"):
            assert pending(client, name) == {
                "changed": False,
                "settings": [],
                "objects": [],
                "complete": True,
                "reason": None,
            }
        assert pending(client, "dry")["objects"] == pending(client, "rolled-back")["objects"] == [("a", "MODIFIED")]
        assert "ignores some differences" in pending(client, "ignoring")["reason"]
        healed = '{ gitOpsApp(name: "healed") { appliedRevision lastDeploy { revision } contains(commit: "%s") } }'
        assert client.data(healed % release) == {
            "appliedRevision": release,
            "lastDeploy": {"revision": first},
            "contains": True,
        }


def test_a_hook_runs_only_in_a_full_sync(tmp_path, git):
    first, edit = git.first, git.commit("Migrate", {"web/hook.json": hook(2)})
    reformat = git.commit("Reformat", {"web/a.json": config_map("a", 1) + "\n"})
    apps = [
        reading("synced", WEB, reformat, first),
        self_healed(reading("healed", WEB, reformat, first), reformat, "a"),
        reading("deployed", WEB, reformat, first, edit),
    ]
    with serving_manifests(tmp_path, apps, git) as client:
        waiting = ("WAITING", "WAITING")
        assert states(client, edit) == {"synced": waiting, "healed": waiting, "deployed": ("APPLIED", "READY")}
        assert set(states(client, reformat).values()) == {("APPLIED", "READY")}
        assert "hook ConfigMap migrate" in client.data(STATE, name="synced", commit=edit)["readiness"]["reason"]
        assert pending(client, "synced")["objects"] == [("migrate", "MODIFIED")]


def test_a_revert_undoes_a_commit_and_a_newer_value_does_not(tmp_path, git):
    first, release = git.first, git.commit("Release", {"web/a.json": config_map("a", 2)})
    newer = git.commit("Release again", {"web/a.json": config_map("a", 3)})
    reverted = git.commit("Go back", {"web/a.json": config_map("a", 1)})
    beside = git.commit("Edit another field", {"web/a.json": config_map("a", 1, other=2)})
    apps = [
        reading("superseded", WEB, newer, first, newer),
        reading("revert-pending", WEB, reverted, first, newer, sync="OutOfSync"),
        reading("reverted", WEB, reverted, first, release, reverted),
        reading("never-applied", WEB, reverted, first),
        reading("edited-since", WEB, beside, first, release, beside),
    ]
    with serving_manifests(tmp_path, apps, git) as client:
        assert states(client, release) == {
            "superseded": ("APPLIED", "READY"),
            "revert-pending": ("APPLIED", "WAITING"),
            **dict.fromkeys(("reverted", "never-applied", "edited-since"), ("UNDONE", "FAILED")),
        }


def test_a_sync_of_some_objects_applies_the_commits_that_change_only_those(tmp_path, git):
    first, one = git.first, git.commit("Edit a", {"web/a.json": config_map("a", 2)})
    other = git.commit("Edit b", {"web/b.json": config_map("b", 2)})
    item = reading("web", WEB, other, first, sync="OutOfSync", objects={"a": "Synced", "b": "OutOfSync"})
    with serving_manifests(tmp_path, [after_operation(item, other, "a", resources=[{"name": "a"}])], git) as client:
        assert states(client, one)["web"] == ("APPLIED", "WAITING")
        assert states(client, other)["web"] == ("WAITING", "WAITING")
        assert pending(client, "web")["objects"] == [("b", "MODIFIED")]


def test_each_object_is_of_the_state_that_last_wrote_it(tmp_path, git):
    first, one = git.first, git.commit("Edit a", {"web/a.json": config_map("a", 2)})
    other = git.commit("Edit b", {"web/b.json": config_map("b", 2)})
    newer = git.commit("Edit a again", {"web/a.json": config_map("a", 3)})

    def failed(name, compared, **objects):
        item = reading(name, WEB, compared, first, sync="OutOfSync", objects=objects, destination={"namespace": "web"})
        return after_operation(item, one, "a", phase="Failed")

    apps = [failed("moved-on", newer, a="OutOfSync", b="OutOfSync"), failed("beside", other, a="Synced", b="OutOfSync")]
    with serving_manifests(tmp_path, apps, git) as client:
        found = [states(client, commit)["moved-on"][0] for commit in (one, other, newer)]
        assert found == ["APPLIED", "WAITING", "WAITING"]
        assert not pending(client, "moved-on")["complete"]
        beside = pending(client, "beside")
    assert (beside["objects"], beside["complete"]) == ([("b", "MODIFIED")], True)


def test_a_hook_that_succeeded_in_a_failed_sync_has_run(tmp_path, git):
    first, edit = git.first, git.commit("Migrate", {"web/hook.json": hook(2)})
    later = git.commit("Migrate again", {"web/hook.json": hook(3)})

    def failed(name, hook_phase):
        item = after_operation(reading(name, WEB, later, first), edit, "migrate", phase="Failed")
        item["status"]["operationState"]["syncResult"]["resources"][0] |= {
            "hookType": "PreSync",
            "hookPhase": hook_phase,
        }
        return item

    with serving_manifests(tmp_path, [failed("ran", "Succeeded"), failed("broke", "Failed")], git) as client:
        found = [{name: state for name, (state, _) in states(client, commit).items()} for commit in (edit, later)]
    assert found == [{"ran": "APPLIED", "broke": None}, {"ran": "WAITING", "broke": None}]


def test_a_synced_status_does_not_vouch_for_an_app_that_ignores_differences(tmp_path, git):
    ignoring = {"ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data"]}]}
    release = git.commit("Release", {"web/a.json": config_map("a", 2)})
    reverted = git.commit("Go back", {"web/a.json": config_map("a", 1)})
    old, new = folder("web", directory={"include": "b.json"}), WEB
    before = git.commit("Declare", {"apps/app.json": json.dumps(app("child", source=old))})
    edit = git.commit("Edit the Application", {"apps/app.json": json.dumps(app("child", source=new))})
    parent, child = reading("parent", folder("apps"), edit, edit), reading("child", new, edit, before, **ignoring)
    child["status"]["history"][0]["source"] = old
    apps = [reading("web", WEB, reverted, release, **ignoring), parent, managing(parent, child)]
    with serving_manifests(tmp_path, apps, git) as client:
        assert states(client, release)["web"][0] is None
        assert states(client, edit)["child"] == (None, "WAITING")


@pytest.mark.parametrize(
    ("key", "text", "is_ignored"),
    [
        ("resource.customizations.ignoreDifferences.ConfigMap", "jsonPointers: [/data]", True),
        ("resource.customizations.ignoreDifferences.all", "jsonPointers: [/data]", True),
        ("resource.customizations", "ConfigMap: {ignoreDifferences: 'jsonPointers: [/data]'}", True),
        ("resource.customizations.ignoreDifferences.apps_Deployment", "jsonPointers: [/spec/replicas]", False),
        ("resource.customizations.ignoreResourceUpdates.all", "jsonPointers: [/status]", False),
    ],
)
def test_argocd_cm_can_ignore_differences_too(tmp_path, git, key, text, is_ignored):
    release = git.commit("Release", {"web/a.json": config_map("a", 2)})
    web = reading("web", WEB, release, git.first, objects={"a": "Synced", "b": "Synced"})
    settings = resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": {key: text}}
    with serving_manifests(tmp_path, [web, settings], git) as client:
        assert states(client, release)["web"] == ((None, "WAITING") if is_ignored else ("APPLIED", "READY"))
        assert pending(client, "web")["complete"] is not is_ignored


def test_a_sync_to_a_branch_is_shown_at_a_commit_that_no_poll_has_seen(tmp_path, git_daemon):
    git = git_daemon.repository("just-pushed")
    first = git.commit("Begin", {"web/a.json": config_map("a", 1)})
    web = reading("web", WEB | {"repoURL": git.url}, first, first)
    selection = 'pendingChanges(revision: "main") { commits { message } }'
    with serving_manifests(tmp_path, [web], git_allow=[GitDaemon.ALLOW], git_poll_seconds=3600) as client:
        assert fields_of(client, "web", selection) == {"pendingChanges": {"commits": []}}
        git.commit("Release", {"web/a.json": config_map("a", 2)})
        assert fields_of(client, "web", selection) == {"pendingChanges": {"commits": [{"message": "Release"}]}}


def test_what_no_file_shows_is_not_called_unchanged(tmp_path, git):
    first = git.first
    edited = reading("edited", WEB, first, first, sync="OutOfSync", objects={"a": "OutOfSync", "b": "Synced"})
    moved = reading("moved", WEB, first, first, sync="OutOfSync", destination={"server": "s", "namespace": "new"})
    moved["status"]["resources"] = [{"kind": "ConfigMap", "name": "a", "namespace": "new", "status": "OutOfSync"}]
    uncompared = reading("uncompared", WEB, first, first, destination={"server": "new"})
    uncompared["status"]["sync"]["comparedTo"]["destination"] = {"server": "old"}
    missing = reading("missing", WEB, first, first, sync="OutOfSync")
    missing["status"]["health"] = {"status": "Missing"}
    with serving_manifests(tmp_path, [edited, after_operation(moved, first, "a"), uncompared, missing], git) as client:
        edited, moved, uncompared, missing = (
            pending(client, name) for name in ("edited", "moved", "uncompared", "missing")
        )
    assert (edited["changed"], edited["objects"]) == (False, None)
    assert "ConfigMap a as OutOfSync" in edited["reason"]
    assert (moved["changed"], moved["settings"]) == (True, [("destination.namespace", "web", "new")])
    assert (uncompared["changed"], uncompared["settings"]) == (True, [("destination.server", "old", "new")])
    assert missing["changed"] is None


def test_a_commit_that_edits_the_application(tmp_path, git):
    names = ("behind", "unapplied", "unsynced", "done", "drifted-since", "pinned", "sibling", "unreadable")
    old, new = WEB, folder("web", directory={"include": "a.json"})

    def declarations(source, *edited):
        return {f"{name}/app.json": json.dumps(app(name, source=source)) for name in edited}

    before = git.commit("Declare", declarations(old, *names))
    git.git("tag", "v1", before)
    files = declarations(new, *names) | declarations(old, "sibling") | {"sibling/more.json": config_map("more", 1)}
    commit = git.commit("Edit the Applications", files)

    def family(name, child, compared, deployed, child_sync="Synced", **source):
        parent = reading(f"{name}-parent", folder(name, **source), compared, deployed, sync=child_sync)
        return [parent, managing(parent, child, child_sync)]

    unsynced = reading("unsynced", new, commit, before, sync="OutOfSync")
    unsynced["status"]["history"][0]["source"] = old
    apps = [
        *family("behind", reading("behind", old, commit, before), before, before),
        *family("unapplied", reading("unapplied", old, commit, before), commit, before, "OutOfSync"),
        *family("unsynced", unsynced, commit, commit),
        *family("done", reading("done", new, commit, commit), commit, commit),
        *family("drifted-since", reading("drifted-since", new, commit, commit), commit, commit, "OutOfSync"),
        *family("pinned", reading("pinned", old, commit, before), before, before, target="v1"),
        *family("sibling", reading("sibling", old, before, before), before, before),
        *family("unreadable", reading("unreadable", old, commit, before), A, A, url="https://git.example/private.git"),
    ]
    progress = (
        'query($commit: String!) { gitOpsCommitProgress(repoUrl: "%s", commit: $commit) { app { name } tracked } }'
    )
    with serving_manifests(tmp_path, apps, git) as client:
        found = states(client, commit)
        unreadable = client.reply(STATE, name="unreadable", commit=commit)
        listed = {each["app"]["name"]: each["tracked"] for each in client.data(progress % URL, commit=commit)}
    assert {name: found[name] for name in names} == {
        **dict.fromkeys(("behind", "unapplied", "unsynced", "pinned"), ("WAITING", "WAITING")),
        **dict.fromkeys(("done", "drifted-since"), ("APPLIED", "READY")),
        "sibling": ("UNAFFECTED", "READY"),
        "unreadable": (None, "READY"),
    }
    assert all(
        "whether its parent unreadable-parent has the commit" in each["message"] for each in unreadable["errors"]
    )
    assert {name: listed[name] for name in names if name in listed} == dict.fromkeys(names[:5], True) | {
        "pinned": False
    }


def test_a_commit_that_no_repository_has(tmp_path, git):
    with serving_manifests(tmp_path, [reading("web", WEB, git.first, git.first)], git) as client:
        reply = client.reply(STATE, name="web", commit="f" * 40)
        assert (
            client.error(f'{{ gitOpsCommitProgress(repoUrl: "{URL}", commit: "ffff") {{ state }} }}')[0] == "NOT_FOUND"
        )
        assert (
            client.error(f'{{ gitOpsCommitProgress(repoUrl: "{URL}", commit: "main") {{ state }} }}')[0]
            == "BAD_USER_INPUT"
        )
    assert [error["extensions"]["code"] for error in reply["errors"]] == ["NOT_FOUND"]
    assert reply["data"]["gitOpsApp"]["readiness"]["state"] == "WAITING"


def generated(name, tag, revision, *, has_synced=True):
    """An app as the set below writes it, at one tag."""
    item = reading(name, folder("web", directory={"include": f"{tag}.json"}), revision, revision, project="default")
    item["spec"]["destination"] = {"server": IN_CLUSTER, "namespace": "web"}
    owner = {"apiVersion": ARGO, "kind": "ApplicationSet", "name": "set", "controller": True}
    item["metadata"]["ownerReferences"] = [owner]
    if not has_synced:
        item["status"]["sync"]["status"] = "OutOfSync"
        item["status"]["history"][0]["source"] = WEB
    return item


def generating(generator):
    item = app_set("set", generator)
    item["spec"]["template"]["spec"]["source"] = folder("web", directory={"include": "{{ .tag }}.json"})
    return item


def test_a_commit_that_edits_a_generators_file(tmp_path, git):
    def rows(tag, *names):
        return {f"apps/{name}.yaml": f"name: {name}\ntag: {tag}\n" for name in names}

    edited = ("unwritten", "unsynced", "done", "superseded", "reverted")
    git.commit("Declare", rows("a", *edited, "sibling", "removed"))
    commit = git.commit("Edit", rows("b", *edited, "created", "to-come") | {"apps/removed.yaml": None})
    head = git.commit("Go on", rows("hook", "superseded") | rows("a", "reverted"))
    apps = [generated(name, "a", head) for name in ("unwritten", "reverted", "sibling", "removed")]
    apps += [generated("done", "b", head), generated("created", "b", head), generated("superseded", "hook", head)]
    apps += [generated("unsynced", "b", head, has_synced=False), generating(git_files(URL)), project("default")]
    with serving_manifests(tmp_path, apps, git) as client:
        assert {name: state for name, (state, _) in states(client, commit).items()} == {
            **dict.fromkeys(("unwritten", "unsynced", "removed"), "WAITING"),
            **dict.fromkeys(("done", "created", "superseded"), "APPLIED"),
            "reverted": "UNDONE",
            "sibling": "UNAFFECTED",
        }
        awaited = client.data(f'{{ gitOpsAwaitedApps(repoUrl: "{URL}", commit: "{commit}") {{ name }} }}')
    assert awaited == [{"name": "to-come"}]


def test_a_sets_templates_are_not_parsed_again_for_each_app_that_a_commit_edits(tmp_path, git, monkeypatch):
    names = [f"web-{number}" for number in range(20)]
    git.commit("Declare", {f"apps/{name}.yaml": f"name: {name}\ntag: a\n" for name in names})
    commit = git.commit("Edit", {f"apps/{name}.yaml": f"name: {name}\ntag: b\n" for name in names})
    apps = [*(generated(name, "b", commit) for name in names), generating(git_files(URL)), project("default")]
    renderers, make = [], generation.Renderer
    monkeypatch.setattr(generation, "Renderer", lambda *options: renderers.append(options) or make(*options))
    with serving_manifests(tmp_path, apps, git) as client:
        found = client.data(f'{{ gitOpsCommitProgress(repoUrl: "{URL}", commit: "{commit}") {{ state }} }}')
    assert found == [{"state": "APPLIED"}] * 20
    assert len(renderers) == 3  # before the commit, with it, and today


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_commit_that_edits_a_sets_own_manifest(tmp_path, git, is_applied):
    old, new = generating(listing(edited="a", sibling="a")), generating(listing(edited="b", sibling="a"))
    before = git.commit("Declare", {"sets/set.json": json.dumps(old)})
    commit = git.commit("Edit", {"sets/set.json": json.dumps(new)})
    sync = "Synced" if is_applied else "OutOfSync"
    manager = reading("manager", folder("sets"), commit, commit if is_applied else before, sync=sync)
    apps = [manager, managing(manager, new if is_applied else old, sync, "ApplicationSet"), project("default")]
    apps += [generated("edited", "b" if is_applied else "a", commit), generated("sibling", "a", commit)]
    with serving_manifests(tmp_path, apps, git) as client:
        found = states(client, commit)
    assert (found["edited"][0], found["sibling"][0]) == ("APPLIED" if is_applied else "WAITING", "UNAFFECTED")


def test_a_hook_that_has_run_is_not_undone_until_another_runs(tmp_path, git):
    first, edit = git.first, git.commit("Migrate", {"web/hook.json": hook(2)})
    reverted = git.commit("Go back", {"web/hook.json": hook(1)})
    failed = after_operation(reading("failed", WEB, edit, first), edit, "migrate", phase="Failed")
    failed["status"]["operationState"]["syncResult"]["resources"][0]["hookType"] = "PreSync"
    apps = [reading("ran", WEB, reverted, first, edit), reading("ran-again", WEB, reverted, edit, reverted), failed]
    with serving_manifests(tmp_path, apps, git) as client:
        found = states(client, edit)
    assert found == {"ran": ("APPLIED", "READY"), "ran-again": ("UNDONE", "FAILED"), "failed": (None, "FAILED")}


def test_a_pending_change_that_is_in_the_cluster_already_leaves_a_doubt(tmp_path, git):
    head = git.commit("Edit both", {"web/a.json": config_map("a", 2), "web/b.json": config_map("b", 2)})
    item = reading("web", WEB, head, git.first, sync="OutOfSync", objects={"a": "Synced", "b": "OutOfSync"})
    with serving_manifests(tmp_path, [item], git) as client:
        assert "ConfigMap a as Synced already" in pending(client, "web")["reason"]


def test_an_app_is_not_ready_until_argo_cd_has_seen_all_of_a_push(tmp_path, git):
    first = git.commit("Add another app", {"other/a.json": config_map("a", 1)})
    release = git.commit("Release", {"web/a.json": config_map("a", 2)})
    last = git.commit("Describe it", {"README.md": "News"})
    apps = [
        reading("unseen", WEB, first, first),
        reading("deployed", WEB, release, first, release),
        reading("pinned", WEB | {"targetRevision": first}, first, first),
        reading("other", folder("other"), first, first),
    ]
    with serving_manifests(tmp_path, apps, git) as client:
        assert states(client, last) == {
            "unseen": ("UNAFFECTED", "WAITING"),
            **dict.fromkeys(("deployed", "pinned", "other"), ("UNAFFECTED", "READY")),
        }


def test_a_child_is_not_ready_until_its_parent_has_applied_all_of_a_push(tmp_path, git):
    edited, new = ("unseen", "unapplied", "done"), folder("web", directory={"include": "a.json"})

    def declarations(source, *names):
        return {f"{name}/app.json": json.dumps(app(name, source=source)) for name in names}

    def family(name, source, compared, deployed, sync="Synced"):
        parent = reading(f"{name}-parent", folder(name), compared, deployed, sync=sync)
        return [parent, managing(parent, reading(name, source, last, last), sync)]

    before = git.commit("Declare", declarations(WEB, *edited, "sibling"))
    edit = git.commit("Edit", declarations(new, *edited) | {"sibling/more.json": config_map("more", 1)})
    last = git.commit("Describe it", {"README.md": "News"})
    apps = [*family("unseen", WEB, before, before), *family("unapplied", WEB, last, before, "OutOfSync")]
    apps += [*family("done", new, edit, edit), *family("sibling", WEB, before, before)]
    with serving_manifests(tmp_path, apps, git) as client:
        found = states(client, last)
        assert "its parent unseen-parent" in client.data(STATE, name="unseen", commit=last)["readiness"]["reason"]
    assert [found[name][1] for name in (*edited, "sibling")] == ["WAITING", "WAITING", "READY", "READY"]


def test_only_the_apps_that_the_index_cannot_rule_out_are_followed(tmp_path, git, monkeypatch):
    listing_a, listing_both = "resources: [a.json]", "resources: [a.json, ../web/b.json]"
    first = git.commit("Add", {"other/a.json": config_map("a", 1), "other/kustomization.yaml": listing_a})
    git.commit("Read another file", {"other/kustomization.yaml": listing_both, "idle/a.json": config_map("a", 1)})
    before = git.commit("Edit the idle app", {"idle/a.json": config_map("a", 2)})
    release = git.commit("Release", {"web/b.json": config_map("b", 2)})
    apps = [
        reading("web", WEB, release, release),
        reading("reads-it-by-then", folder("other"), first, first),
        reading("idle", folder("idle"), release, before),
        reading("idle-behind", folder("idle"), before, before),
    ]
    followed, find_edit = set(), tracker.find_edit
    monkeypatch.setattr(tracker, "find_edit", lambda readers, app: followed.add(app.name) or find_edit(readers, app))
    query = '{ gitOpsCommitProgress(repoUrl: "%s", commit: "%s", where: {name: %s}) { app { name } state } }'
    with serving_manifests(tmp_path, apps, git) as client:
        for _ in ("cold", "warm"):
            found = client.data(query % (URL, release, "null"))
            assert {each["app"]["name"]: each["state"] for each in found} == {
                "web": "APPLIED",
                "reads-it-by-then": "WAITING",
            }
        assert client.data(query % (URL, release, '["idle"]')) == []
    assert followed == {"web", "reads-it-by-then"}


def test_an_object_that_is_gone_from_a_synced_app_is_not_pending(tmp_path, git):
    head = git.commit("Remove b", {"web/b.json": None})
    gone = reading("gone", WEB, head, git.first, objects={"a": "Synced"})
    overlooked = reading("overlooked", WEB, head, git.first, objects={"a": "Synced", "b": "OutOfSync"})
    with serving_manifests(tmp_path, [gone, overlooked], git) as client:
        assert [pending(client, name)["objects"] for name in ("gone", "overlooked")] == [[], [("b", "KEPT")]]


@pytest.mark.parametrize("annotations", [{}, {"argocd.argoproj.io/sync-options": "Prune=false"}])
def test_a_removal_waits_until_the_object_is_pruned(tmp_path, git, annotations):
    git.commit("Annotate b", {"web/b.json": config_map("b", 2, **annotations)})
    removal = git.commit("Remove b", {"web/b.json": None})
    kept = reading("kept", WEB, removal, git.first, removal, sync="OutOfSync", objects={"b": "OutOfSync"})
    kept["status"]["resources"][0]["requiresPruning"] = True
    with serving_manifests(tmp_path, [kept, reading("pruned", WEB, removal, git.first, removal)], git) as client:
        assert states(client, removal) == {"kept": ("WAITING", "WAITING"), "pruned": ("APPLIED", "READY")}

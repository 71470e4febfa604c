"""Which commits a preview compares, and what it asks of git."""

import random
import subprocess

import pytest

from tests.lab.git import GitDaemon, Symlink
from tests.preview.previewing import (
    PULL,
    QUERY,
    REPO,
    application,
    by_name,
    compared,
    config_map,
    differences,
    objects_of,
    preview,
    propose,
    written,
)
from tests.subscriptions.stage import staged

OBJECTS = "name difference changes { complete commits { message } objects { kind name difference } }"
START = written({f"{name}/map.json": config_map(name) for name in ("web", "api")})


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def served(git_daemon, request):
    return git_daemon.repository(f"preview-{abs(hash(request.node.name))}")


def test_what_the_base_has_gained_is_not_shown_as_reverted_and_a_mirror_is_not_written(repository, fleet):
    repository.commit("Start", START)
    head = propose(repository, {"web/map.json": config_map("web", 2)})
    base = repository.commit("Meanwhile", written({"api/map.json": config_map("api", 2)}))
    before = snapshot(repository.folder)
    with fleet(application("web"), application("api")) as stage:
        found = preview(stage.client, OBJECTS)
    assert (found["baseCommit"], found["commit"], found["complete"]) == (base, head, True)
    (web,) = found["apps"]["nodes"]
    assert objects_of(web) == [("ConfigMap", "web", "MODIFIED")]
    assert (web["changes"]["complete"], web["changes"]["commits"]) == (True, [{"message": "The proposal"}])
    assert snapshot(repository.folder) == before


def test_a_checkout_serves_as_a_mirror(repository, tmp_path):
    repository.commit("Start", START)
    propose(repository, {"web/map.json": config_map("web", 2)}, ref="refs/heads/feature")
    repository.commit("Meanwhile", {"README": "more"})
    subprocess.run(["git", "clone", "-q", "-b", "feature", repository.folder, tmp_path / "checkout"], check=True)
    before = snapshot(tmp_path / "checkout")
    apps = [application("web", revision="HEAD"), application("api")]
    with staged(tmp_path, apps, git_mirror=[f"{REPO}={tmp_path / 'checkout'}"]) as stage:
        found = preview(stage.client, revision="feature")
    assert (differences(found), found["complete"]) == ({"web": "MODIFIED"}, True)
    assert snapshot(tmp_path / "checkout") == before


def test_only_the_one_ref_is_fetched_and_not_into_the_clone_of_queries(served, tmp_path):
    start = served.commit("Start", START)
    head = propose(served, {"web/map.json": config_map("web", 2)})
    other = propose(served, {"api/map.json": config_map("api", 2)}, ref="refs/pull/13/head")
    served.commit("Meanwhile", {"README": "more"})
    apps = [compared(application(name, repo=served.url), start) for name in ("web", "api")]
    with staged(tmp_path, apps, git_allow=[GitDaemon.ALLOW], git_cache_dir=tmp_path / "cache") as stage:
        assert objects_of(by_name(preview(stage.client, OBJECTS, repo=served.url))["web"])
        gone = stage.client.error(QUERY % "name", repo=served.url, revision="1" * 40)
        assert gone[0] == "NOT_FOUND"

        def holders(commit):
            clones = (tmp_path / "cache").glob("*/*.git")
            has = (each for each in clones if not subprocess.call(["git", "-C", each, "cat-file", "-e", commit]))
            return [each.name.partition("-")[0] for each in has]

        assert (holders(head), holders(other)) == (["proposals"], [])


def test_a_push_is_seen_at_once(served, tmp_path):
    served.commit("Start", START)
    apps = [application(name, repo=served.url) for name in ("web", "api")]
    with staged(tmp_path, apps, git_allow=[GitDaemon.ALLOW]) as stage:
        for name in ("web", "api"):
            propose(served, {f"{name}/map.json": config_map(name, 2)})
            served.commit(f"Beside {name}", {"README": name})
            assert differences(preview(stage.client, repo=served.url)) == {name: "MODIFIED"}


def test_only_sources_that_follow_the_base_move(served, tmp_path):
    start = served.commit("Start", START)
    served.git("branch", "prod", "main")
    served.git("tag", "v1", "main")
    propose(served, {"web/map.json": config_map("web", 2)})
    revisions = {"main": "main", "head": "HEAD", "full": "refs/heads/main", "prod": "prod", "tag": "v1", "id": start}
    apps = [application(name, "web", repo=served.url, revision=revision) for name, revision in revisions.items()]
    with staged(tmp_path, apps, git_allow=[GitDaemon.ALLOW]) as stage:
        assert list(by_name(preview(stage.client, repo=served.url))) == ["full", "head", "main"]
        assert list(by_name(preview(stage.client, repo=served.url, base="prod"))) == ["prod"]


def test_an_app_that_argo_cd_has_not_compared_at_the_base_is_judged_by_what_it_reads_there(repository, fleet):
    start = repository.commit("Start", START)
    repository.commit("Link", {"web/linked.json": Symlink("../api/map.json")})
    propose(repository, {"api/map.json": config_map("api", 2)})
    with fleet(compared(application("web"), start)) as stage:
        assert differences(preview(stage.client)) == {"web": "MODIFIED"}


def test_a_merged_revision_changes_nothing(repository, fleet):
    start = repository.commit("Start", START)
    repository.commit("Later", written({"web/map.json": config_map("web", 2)}))
    with fleet(application("web")) as stage:
        found = preview(stage.client, revision=start[:10])
    assert (found["commit"], found["apps"]["totalCount"], found["complete"]) == (start, 0, True)


def test_refusals_name_their_cause(repository, fleet):
    repository.commit("Start", START)
    repository.commit("Unrelated", {"README": "other"}, "orphan")
    propose(repository, {"web/map.json": config_map("web", 2)})
    repository.commit("Meanwhile", written({"web/map.json": config_map("web", 3)}))
    cases = [
        ({}, "CONFLICT", "conflict in 'web/map.json'"),
        ({"revision": "orphan"}, "CONFLICT", "share no history"),
        ({"revision": "refs/pull/99/head"}, "NOT_FOUND", "revision: "),
        ({"revision": "--upload-pack=true"}, "NOT_FOUND", "revision: "),
        ({"revision": "x" * 2_000}, "BAD_USER_INPUT", "revision: "),
        ({"base": "gone"}, "NOT_FOUND", "base: "),
        ({"repo": "https://git.example.test/typo.git"}, "NOT_FOUND", "no app or ApplicationSet"),
    ]
    with fleet(application("web")) as stage:
        for arguments, code, words in cases:
            found = stage.client.error(QUERY % "name", **{"repo": REPO, "revision": PULL} | arguments)
            assert found[0] == code, found
            assert words in found[1]


def test_a_proposal_that_is_too_large_costs_neither_queries_nor_the_next_preview(served, tmp_path):
    served.commit("Start", START)
    propose(served, {"web/large": random.Random(0).randbytes(400_000)})
    apps = [application("web", repo=served.url)]
    with staged(tmp_path, apps, git_allow=[GitDaemon.ALLOW], git_disk_bytes=2_000_000) as stage:
        code, message = stage.client.error(QUERY % "name", repo=served.url, revision=PULL)
        assert (code, "larger than" in message) == ("SOURCE_UNAVAILABLE", True)
        assert stage.client.data('{ gitOpsApp(name: "web") { manifests { complete } } }')["manifests"]["complete"]
        propose(served, {"web/map.json": config_map("web", 2)})
        assert differences(preview(stage.client, repo=served.url)) == {"web": "MODIFIED"}


def test_each_clone_of_the_repository_comes_to_the_same_merge_even_after_it_is_replaced(served, tmp_path, monkeypatch):
    served.commit("Start", START)
    propose(served, {f"{name}/map.json": config_map(name, 2) for name in ("web", "api")})
    served.commit("Meanwhile", {"README": "more"})
    apps = [application("api", repo=served.url), application("web", repo=served.url.removesuffix(".git"))]
    with staged(tmp_path, apps, git_allow=[GitDaemon.ALLOW]) as stage:
        assert list(by_name(preview(stage.client, repo=served.url))) == ["api", "web"]
        monkeypatch.setattr("gateway.sources.git.disk.needs_packing", lambda folder: "proposals" in folder.name)
        found = by_name(preview(stage.client, OBJECTS, repo=served.url))
    assert [objects_of(node) for node in found.values()] == [[("ConfigMap", name, "MODIFIED")] for name in found]


def test_a_hydrated_app_is_previewed_at_its_dry_source(repository, fleet):
    repository.commit("Start", START)
    propose(repository, {"web/map.json": config_map("web", 2)})
    web = application("web")
    hydrator = {"drySource": web["spec"].pop("source"), "syncSource": {"targetBranch": "hydrated", "path": "web"}}
    with fleet(web | {"spec": web["spec"] | {"sourceHydrator": hydrator}}) as stage:
        assert objects_of(by_name(preview(stage.client, OBJECTS))["web"]) == [("ConfigMap", "web", "MODIFIED")]

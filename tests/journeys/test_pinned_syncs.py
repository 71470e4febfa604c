"""A sync names a commit, so that a later push cannot change what it deploys."""

import socket

import pytest

from gateway.joins import revisions
from tests.journeys.writing import SYNC, QuietPlane
from tests.lab.processes import wait_for

NAMED = "query($id: ID) { gitOpsApp(id: $id) { name } }"


@pytest.fixture(scope="module")
def plane(kubernetes):
    plane = QuietPlane(kubernetes)
    yield plane
    plane.clear()


@pytest.fixture(scope="module")
def gateway(plane):
    with plane.serving() as client:
        yield client


@pytest.fixture
def repository(git_daemon, request):
    repository = git_daemon.repository(f"pinned-{request.node.name.replace('[', '-').strip(']')}")
    repository.commit("First", {"web/a.yaml": "a: 1"})
    return repository


@pytest.fixture
def create(plane, gateway):
    def create(name, **spec):
        app = plane.application(name, **spec)
        plane.create(app)
        wait_for("the app", lambda: gateway.data(NAMED, plane.reader, id=plane.id(name)))
        return app

    return create


def source(url, revision="main"):
    return {"repoURL": url, "path": "web", "targetRevision": revision}


def test_a_branch_is_resolved_afresh_and_not_from_the_last_poll(plane, gateway, repository, create):
    app = create("afresh", source=source(repository.url))
    for number in range(2):
        commit = repository.commit("Next", {"web/a.yaml": f"b: {number}"})
        gateway.data(SYNC, plane.writer, id=plane.id("afresh"))
        assert plane.live(app)["operation"]["sync"] == {"source": source(repository.url), "revision": commit}
        plane.edit(app, {"operation": None})


def test_a_tag_a_range_and_a_short_id_become_the_full_commit(plane, gateway, repository, create):
    app, tagged = create("tagged", source=source(repository.url)), repository.git("rev-parse", "main")
    repository.git("tag", "v1.2.0", tagged)
    repository.commit("Later", {"web/a.yaml": "a: 2"})
    for revision in ("v1.2.0", "1.*", tagged[:10], tagged):
        gateway.data(SYNC, plane.writer, id=plane.id("tagged"), revision=revision)
        assert plane.live(app)["operation"]["sync"]["revision"] == tagged
        plane.edit(app, {"operation": None})


def test_a_range_or_a_version_is_looked_up_among_the_tags_with_the_prefix(plane, gateway, repository, create):
    commits = {}
    for tag in ("shop/1.0.0", "shop/1.0.7", "cart/1.0.8", "1.0.0", "1.0.9"):
        commits[tag] = repository.commit(tag, {"web/a.yaml": f"a: {tag}"})
        repository.git("tag", tag, commits[tag])
    shop, cart = (source(repository.url, "1.0.*") | {"tagPrefix": prefix} for prefix in ("shop/", "cart/"))
    app = create("prefixed", source=shop)
    for revision, tag in {None: "shop/1.0.7", "1.0.0": "shop/1.0.0", "cart/1.0.8": "cart/1.0.8"}.items():
        gateway.data(SYNC, plane.writer, id=plane.id("prefixed"), revision=revision)
        assert plane.live(app)["operation"]["sync"] == {"source": shop, "revision": commits[tag]}
        plane.edit(app, {"operation": None})
    assert "tagPrefix 'shop/'" in gateway.error(SYNC, plane.writer, id=plane.id("prefixed"), revision="1.0.9")[1]
    both = create("two-prefixes", source=None, sources=[shop, cart])
    assert gateway.error(SYNC, plane.writer, id=plane.id("two-prefixes"), revision="1.0.0")[0] == "BAD_USER_INPUT"
    gateway.data(SYNC, plane.writer, id=plane.id("two-prefixes"))
    assert plane.live(both)["operation"]["sync"]["revisions"] == [commits["shop/1.0.7"], commits["cart/1.0.8"]]


@pytest.mark.parametrize("revision", ["mian", "9.*", "0123456", "0" * 39 + "1"], ids=["branch", "range", "short", "id"])
def test_an_unknown_revision_is_refused_and_changes_nothing(plane, gateway, repository, create, request, revision):
    name = f"unknown-{request.node.callspec.id}"
    app = create(name, source=source(repository.url))
    before = plane.live(app)
    code, message = gateway.error(SYNC, plane.writer, id=plane.id(name), revision=revision)
    assert (code, repr(revision) in message, plane.live(app)) == ("BAD_USER_INPUT", True, before)


def test_each_source_that_can_be_read_is_pinned_and_the_others_stay_as_written(plane, gateway, repository, create):
    app = create("mixed", source=None, sources=[source(repository.url), source("https://git.example/refused", "next")])
    gateway.data(SYNC, plane.writer, id=plane.id("mixed"))
    assert plane.live(app)["operation"]["sync"]["revisions"] == [repository.git("rev-parse", "main"), "next"]


@pytest.mark.parametrize("unknown", [{"future": "on"}, {"helm": {"future": True}}], ids=["source", "helm"])
def test_a_sync_under_an_unknown_setting_is_left_to_argo_cd(plane, gateway, repository, create, caplog, unknown):
    name = f"unsupported-{next(iter(unknown))}"
    app = create(name, source=source(repository.url) | unknown)
    gateway.data(SYNC, plane.writer, id=plane.id(name))
    assert plane.live(app)["operation"]["sync"]["revision"] == "main"
    (logged,) = (record for record in caplog.records if "not pinned" in record.message)
    assert "future" in logged.fields["cause"]


def test_a_silent_remote_does_not_stop_a_sync(plane, gateway, create, monkeypatch, caplog):
    monkeypatch.setattr(revisions, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        app = create("silent", source=source(f"git://127.0.0.1:{silent.getsockname()[1]}/silent.git"))
        gateway.data(SYNC, plane.writer, id=plane.id("silent"))
    assert plane.live(app)["operation"]["sync"]["revision"] == "main"
    assert "not pinned" in caplog.text


def test_pinning_needs_no_right_to_the_repository_even_with_strict_values(plane, repository):
    """argocd-server asks only for `sync` here, and `operation` shows the commit to all who see the app."""
    app = plane.application("strict", source=source(repository.url))
    plane.create(app)
    values = "query($id: ID) { gitOpsApp(id: $id) { helmValues { values } } }"
    with plane.serving(strict_values=True) as gateway:
        assert gateway.error(values, plane.writer, id=plane.id("strict"))[0] == "FORBIDDEN"
        gateway.data(SYNC, plane.writer, id=plane.id("strict"))
    assert plane.live(app)["operation"]["sync"]["revision"] == repository.git("rev-parse", "main")

"""The source against a real API server."""

import asyncio
import uuid

import pytest

from gateway.errors import SourceUnavailable
from gateway.model.kinds import FeedState, Kind
from gateway.sources.kubernetes.client import Client, ClusterChoice
from gateway.sources.kubernetes.list_watch import Collection
from gateway.sources.kubernetes.options import WatchOptions
from tests.lab import crds
from tests.lab.fleet import resource
from tests.lab.kubernetes import Kubernetes
from tests.lab.proxy import Proxy
from tests.sources.kubernetes.running import app, running
from tests.sources.recording import until

pytestmark = pytest.mark.slow

LOADING, LIVE, NOT_SERVED, STALE, FAILED, FORBIDDEN = FeedState
SOUND = {LIVE, NOT_SERVED}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Not the shared one, since it gets restarted."""
    with Kubernetes(tmp_path_factory.mktemp("source")) as kubernetes:
        yield kubernetes.boot()


@pytest.fixture
def space(server):
    name = f"source-{uuid.uuid4().hex[:8]}"
    server.request("POST", "/api/v1/namespaces", resource("v1", "Namespace", name))
    return name


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        proxy.kubeconfig = server.write_kubeconfig("proxied", {"token": server.tokens["admin"]}, proxy.url)
        yield proxy


def path(space, name):
    return f"/apis/argoproj.io/v1alpha1/namespaces/{space}/applications/{name}"


def apps(sink, space):
    return sink.feeds[Kind.APPLICATION, f"argoproj.io/{space}"]


async def test_a_cache_that_is_behind_gives_way_to_a_list_in_pages(server, space):
    server.create_many(app(name, space) for name in "abcde")
    counts, path = [], f"/apis/argoproj.io/v1alpha1/namespaces/{space}/applications"
    async with Client(ClusterChoice("lab", server.kubeconfig, None)) as client:
        collection = Collection(client, WatchOptions(page_size=2), Kind.APPLICATION, "lab", path, {})
        _, records = await collection.list(counts.append, not_before=str(2**60))
    assert (counts[-3:], [name for _, name in records]) == ([2, 4, 5], list("abcde"))


async def test_lists_then_follows_changes(server, space):
    server.create_many(app(name, space) for name in "abcde")
    async with running(server.kubeconfig, namespaces=(space,), page_size=2) as (source, sink):
        assert apps(sink, space).state is LOADING
        await until(lambda: sink.states == SOUND)
        feed = apps(sink, space)
        assert (feed.lists, feed.counts[-1], feed.states) == ([list("abcde")], 5, [LOADING, LIVE])
        assert sink.feeds[Kind.CONFIG_MAP, "argocd-cm"].names == ["argocd-cm"]
        assert "does not serve" in sink.feeds[Kind.APPLICATION, f"apps.hanzo.ai/{space}"].reason
        assert "cluster-scoped" in sink.feeds[Kind.PALETTE_APP, "spectrocloud.palette.crossplane.io"].reason
        assert source.argocd_group == "argoproj.io"
        assert source.object_path(Kind.APPLICATION, space, "a") == path(space, "a")
        with pytest.raises(SourceUnavailable, match="no watched API group holds it"):
            source.object_path(Kind.APPLICATION, space, "z")

        server.request("PATCH", path(space, "a"), {"spec": {"project": "moved"}})
        server.request("DELETE", path(space, "b"))
        await until(lambda: feed.names == list("acde"))
        assert feed.records[space, "a"].project == "moved"


async def test_a_malformed_object_costs_only_itself(server, space, caplog):
    deep = (
        str(app("deep", space) | {"status": "DEEP"})
        .replace("'", '"')
        .replace('"DEEP"', '{"a":' * 3000 + "1" + "}" * 3000)
    )
    server.run("kubectl", "create", "--raw", path(space, "")[:-1], "-f-", stdin=deep)
    server.create_many([app("good", space), app("later", space), app("bad", space, project=[1])])
    async with running(server.kubeconfig, namespaces=(space,)) as (_, sink):
        await until(lambda: apps(sink, space).state is not LOADING)
        assert apps(sink, space).names == ["good", "later"]
        server.request("PATCH", path(space, "later"), {"spec": {"project": 7}})
        await until(lambda: apps(sink, space).names == ["good"])
    assert f"Application {space}/bad is left out: Expected `str" in caplog.text
    assert f"{space}/deep is left out: nested too deeply" in caplog.text


async def test_reads_only_labelled_secrets_and_named_config_maps_with_the_least_rights(server, space, caplog):
    def secret(name, labels):
        return resource("v1", "Secret", name, space, labels=labels) | {"stringData": {"url": "https://git.example"}}

    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["argocd-cm"], "verbs": ["list", "watch"]}
    server.apply(
        secret("repo", {"argocd.argoproj.io/secret-type": "repository"}),
        secret("creds", {"apps.hanzo.ai/secret-type": "repo-creds"}),
        secret("other", {}),
        resource("v1", "ConfigMap", "argocd-cm", space),
        resource(f"{rbac}/v1", "Role", "one", space) | {"rules": [rule]},
        resource(f"{rbac}/v1", "RoleBinding", "one", space)
        | {
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "one"},
            "subjects": [{"kind": "User", "name": "reader"}],
        },
    )
    async with running(server.kubeconfig, argocd_namespace=space) as (_, sink):
        await until(lambda: sink.states == SOUND)
        assert [feed.names for (kind, _), feed in sink.feeds.items() if kind is Kind.SECRET] == [["repo"], ["creds"]]

    reader = server.write_kubeconfig("reader", {"token": server.tokens["reader"]})
    async with running(reader, argocd_namespace=space, forbidden_interval=0.1) as (_, sink):
        await until(lambda: sink.states == {LIVE, NOT_SERVED, FORBIDDEN})
        assert sink.feeds[Kind.CONFIG_MAP, "argocd-cm"].names == ["argocd-cm"]
        for feed in sink.feeds[Kind.APPLICATION, "argoproj.io"], sink.feeds[Kind.SECRET, "argocd.argoproj.io"]:
            assert (feed.state, feed.lists) == (FORBIDDEN, [])
            assert 'User "reader" cannot list' in feed.reason
        await asyncio.to_thread(
            server.run, "kubectl", "create", "clusterrolebinding", space, "--clusterrole=cluster-admin", "--user=reader"
        )
        await until(lambda: sink.states == SOUND)
    assert caplog.text.count('cannot list resource "secrets"') == 1


async def test_a_refused_token_is_a_fault_until_it_is_rotated(server, tmp_path):
    (token := tmp_path / "token").write_text("expired\n")
    async with running(server.write_kubeconfig("rotated", {"tokenFile": str(token)}), read_secrets=False) as (_, sink):
        await until(lambda: LOADING not in sink.states)
        assert sink.states == {FAILED, FORBIDDEN}
        assert "HTTP 401" in sink.feeds[Kind.APPLICATION, "apps.hanzo.ai"].reason
        token.write_text(server.tokens["admin"] + "\n")
        await until(lambda: sink.states == SOUND | {FORBIDDEN})
        assert "switched off" in sink.feeds[Kind.SECRET, "apps.hanzo.ai"].reason


async def test_a_quiet_watch_stays_live_through_routine_reconnects(server, space):
    async with running(server.kubeconfig, namespaces=(space,), watch_seconds=1) as (_, sink):
        feed, contacts = apps(sink, space), []
        await until(lambda: feed.state is LIVE)
        report = feed.report
        feed.report = lambda *told: (contacts.append(told), report(*told))
        await until(lambda: len(contacts) >= 3)
        assert (feed.states, len(feed.lists)) == ([LOADING, LIVE], 1)


@pytest.mark.parametrize("fault", ["refuse", "black_hole"])
async def test_a_broken_network_is_stale_then_resumes_without_a_list(server, space, proxy, fault):
    server.create_many([app("a", space)])
    options = {"namespaces": (space,), "answer_timeout": 1.5, "watch_seconds": 600}
    async with running(proxy.kubeconfig, **options) as (_, sink):
        await until(lambda: sink.states == SOUND)
        feed = apps(sink, space)
        getattr(proxy, fault)()
        server.create_many([app("b", space)])
        await until(lambda: sink.states == {STALE, NOT_SERVED})
        assert feed.names == ["a"]
        proxy.restore()
        await until(lambda: sink.states == SOUND and feed.names == ["a", "b"])
        assert len(feed.lists) == 1


async def test_follows_a_definition_installed_and_removed_at_another_version(server, space):
    definition = crds.crd("apps.hanzo.ai", "Application", version="v1")
    async with running(server.kubeconfig, argocd_groups=("apps.hanzo.ai",), discovery_interval=600) as (source, sink):
        feed = sink.feeds[Kind.APPLICATION, "apps.hanzo.ai"]
        await until(lambda: sink.states == SOUND)
        assert (feed.state, source.argocd_group) == (NOT_SERVED, None)
        server.install(definition)
        server.create_many([app("a", space, api_version="apps.hanzo.ai/v1")])
        await source.wait_until_visible("apps.hanzo.ai", "Application", space, "a", timeout=60)
        assert source.object_path(Kind.APPLICATION, space, "a").startswith("/apis/apps.hanzo.ai/v1/")
        await asyncio.to_thread(server.run, "kubectl", "delete", "crd", definition["metadata"]["name"])
        await until(lambda: feed.state is NOT_SERVED)
        assert (feed.names, source.argocd_group) == ([], None)


async def test_caught_up_reads_a_write_that_the_watch_has_not_brought(server, space, proxy):
    server.create_many([app("a", space), app("b", space)])
    async with running(proxy.kubeconfig, namespaces=(space,)) as (source, sink):
        await until(lambda: sink.states == SOUND)
        feed = apps(sink, space)
        server.request("PATCH", path(space, "a"), {"spec": {"project": "new"}})
        server.request("DELETE", path(space, "b"))
        for name in "ab":
            await source.wait_until_visible("argoproj.io", "Application", space, name, timeout=60)
        assert {name: record.project for (_, name), record in feed.records.items()} == {"a": "new"}

        proxy.black_hole()
        await source.wait_until_visible("apps", "Deployment", space, "a", timeout=600)
        await source.wait_until_visible("argoproj.io", "Application", "elsewhere", "a", timeout=600)
        assert feed.state is LIVE
        await source.wait_until_visible("argoproj.io", "Application", space, "a", timeout=0.1)
        assert feed.state is STALE
        assert feed.reason == "Plane lab: confirming a write to applications failed"  # it names no app


async def test_a_restart_that_expires_the_watch_brings_one_new_list(server, space, proxy):
    server.create_many([app("a", space), app("b", space)])
    async with running(proxy.kubeconfig, namespaces=(space,)) as (_, sink):
        await until(lambda: sink.states == SOUND)
        feed = apps(sink, space)
        proxy.refuse()
        server.request("DELETE", path(space, "b"))
        server.create_many([app("c", space)])
        server.stop("kube-apiserver")  # its new watch cache starts after these changes, so the old version gets 410
        proxy.restore()
        await asyncio.to_thread(server.start_api_server)
        await until(lambda: sink.states == SOUND and len(feed.lists) > 1)
        assert (feed.lists, feed.puts) == ([["a", "b"], ["a", "c"]], [])
        assert NOT_SERVED not in feed.states

"""Several planes, and accounts or clusters that lack something, on a real API server."""

import json

import pytest

from gateway.fleet.plane import PlaneOptions
from gateway.model.kinds import FeedState, Kind
from tests.lab.processes import wait_for
from tests.lab.proxy import Proxy
from tests.running import serving
from tests.subscriptions.objects import app, may_read, namespaces, send
from tests.subscriptions.stage import brief, staged, subscription

pytestmark = pytest.mark.slow

LIST = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { stale nodes { id } } }"
LOOK_UP = "query($id: ID, $name: String) { gitOpsApp(id: $id, name: $name) { id stale } }"
PLANES = "{ gitOpsPlanes { name installed reason stale } }"
ARN = "arn:aws:eks:eu-west-1:1:cluster/prod"


@pytest.fixture(scope="module")
def server(own_server):
    own_server.apply(*namespaces("mine", "theirs", "hanzo"), *may_read("reader", "mine"), *may_read("reader", "argocd"))
    own_server.create_many(
        [app("shop", "mine"), app("bank", "theirs"), app("fork", "hanzo", api="apps.hanzo.ai/v1")],
    )
    return own_server


def planes(server, tmp_path, urls):
    """Settings for a context, and so a plane, at each URL."""
    config = json.loads(server.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    config["clusters"] = [{"name": name, "cluster": cluster | {"server": url}} for name, url in urls.items()]
    config["contexts"] = [{"name": name, "context": {"cluster": name, "user": "user"}} for name in urls]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return {"kubeconfig": tmp_path / "kubeconfig", "context": list(urls), "namespace": ["mine"]}


def as_user(server, user):
    return server.write_kubeconfig(user, {"token": server.tokens[user]})


def listed(client, **where):
    page = client.data(LIST, where=where)
    return [node["id"].removeprefix("GitOpsApp:") for node in page["nodes"]], page["stale"]


def test_with_one_plane_stopped_the_other_answers_and_lists_say_stale(server, tmp_path):
    with Proxy(server.port) as proxy, serving(**planes(server, tmp_path, {"a": server.url, "b": proxy.url})) as client:
        wait_for("both planes", lambda: listed(client) == (["a/mine/shop", "b/mine/shop"], False))
        proxy.refuse()
        wait_for("stale", lambda: listed(client)[1], 10)
        send(server, "POST", app("late", "mine"))
        wait_for("the living plane", lambda: listed(client, plane=["a"]) == (["a/mine/late", "a/mine/shop"], False))
        assert listed(client, plane=["b"]) == (["b/mine/shop"], True)
        assert client.data(LOOK_UP, id="GitOpsApp:b/mine/shop")["stale"] is True
        assert client.reply(LOOK_UP, id="GitOpsApp:b/mine/late")["extensions"] == {"stalePlanes": ["b"]}
        living, lost = client.data(PLANES)
        assert (living["stale"], lost["stale"], lost["installed"], bool(lost["reason"])) == (False, True, True, True)
        assert client.is_ready()
        proxy.restore()
        wait_for("recovery", lambda: listed(client, plane=["b"]) == (["b/mine/late", "b/mine/shop"], False))
        assert "extensions" not in client.reply(LIST)
        send(server, "DELETE", app("late", "mine"))


@pytest.mark.parametrize("fault", ["refuse", "black_hole"])
def test_a_plane_dead_from_the_start_neither_blocks_readiness_nor_looks_empty(server, tmp_path, fault):
    with Proxy(server.port) as proxy:
        getattr(proxy, fault)()
        with (
            serving(**planes(server, tmp_path, {"a": server.url, "b": proxy.url})) as client,
            client.subscribe(subscription()) as stream,
        ):
            assert listed(client) == (["a/mine/shop"], True)
            assert [plane["installed"] for plane in client.data(PLANES)] == [True, None]
            for code, message in (
                client.error(LOOK_UP, id="GitOpsApp:b/mine/shop"),
                client.error(LOOK_UP, name="perhaps-on-b"),
                client.error(LIST, where={"plane": ["b"]}),
                client.error("{ gitOpsCounts(by: PLANE) { count } }"),
            ):
                assert (code, message.split(":")[0]) == ("SOURCE_UNAVAILABLE", "plane b")
            assert stream.event()["appId"] == "GitOpsApp:a/mine/shop"
            end = stream.message()["payload"]
            assert brief(end["data"]["gitOpsAppChanged"]) == "SNAPSHOT_END"
            assert "plane b" in end["errors"][0]["message"]
            proxy.restore()
            proxy.cut()
            event = stream.event()
            assert (event["type"], event["appId"]) == ("ADDED", "GitOpsApp:b/mine/shop")
            wait_for("recovery", lambda: listed(client) == (["a/mine/shop", "b/mine/shop"], False))


def test_an_account_with_only_roles_serves_its_namespaces(server):
    with serving(kubeconfig=as_user(server, "reader"), namespace=["mine"]) as client:
        assert listed(client) == (["lab/mine/shop"], False)
        assert client.data(PLANES) == [{"name": "lab", "installed": True, "reason": None, "stale": False}]


def test_a_403_is_an_error_and_never_an_empty_list(server):
    with serving(kubeconfig=as_user(server, "reader"), wait=False) as client:
        wait_for("the refusals", lambda: client.gateway.fleet.settled)
        assert not client.is_ready()
        assert client.data(PLANES)[0]["installed"] is None
        for document in (LIST, "{ gitOpsAppSets { totalCount } }", '{ cdApp(name: "shop") { id } }'):
            reply = client.reply(document)
            assert list(reply["data"].values()) == [None]
            assert "forbidden" in reply["errors"][0]["message"].lower()


def test_a_403_in_one_namespace_is_an_error_beside_the_rest(server):
    with serving(kubeconfig=as_user(server, "reader"), namespace=["mine", "theirs"]) as client:
        reply = client.reply(LIST)
        assert reply["data"]["gitOpsApps"] == {"stale": True, "nodes": [{"id": "GitOpsApp:lab/mine/shop"}]}
        assert "theirs" in reply["errors"][0]["message"]
        assert client.error(LOOK_UP, name="bank")[0] == "SOURCE_UNAVAILABLE"


def test_apps_that_were_listed_but_cannot_be_watched_are_served_as_stale(tmp_path):
    with staged(tmp_path, [app("a")]) as stage:

        def list_without_watch():
            feed = stage.fleet.add_plane("half", PlaneOptions()).feed(Kind.APPLICATION, "argoproj.io")
            feed.replace(stage.records([app("b")], "half"))
            feed.report(FeedState.STALE, "watching is forbidden")

        stage.inside(list_without_watch)
        assert listed(stage.client, plane=["half"]) == (["half/argocd/b"], True)
        assert stage.client.data(PLANES)[1]["installed"] is True


def test_a_stale_policy_shows_even_beside_a_config_map_that_was_never_readable(tmp_path):
    with staged(tmp_path, [app("a")]) as stage:
        feeds = {feed.scope: feed for feed in stage.fleet.planes["files"].feeds[Kind.CONFIG_MAP]}
        stage.inside(lambda: feeds["hanzocd-cm"].report(FeedState.FORBIDDEN, "no right"))
        assert listed(stage.client) == (["files/argocd/a"], False)
        stage.inside(lambda: feeds["argocd-rbac-cm"].report(FeedState.STALE, "cut"))
        assert listed(stage.client) == (["files/argocd/a"], True)
        assert stage.client.data(PLANES)[0]["reason"] == "cut"


def test_a_cluster_without_the_kind_says_so(server):
    with serving(kubeconfig=server.kubeconfig, argocd_group=["absent.example.test"]) as client:
        (plane,) = client.data(PLANES)
        assert (plane["installed"], plane["stale"]) == (False, False)
        assert "applications.absent.example.test" in plane["reason"]
        assert listed(client) == ([], False)


def test_both_api_groups_are_served_together(server):
    with serving(kubeconfig=server.kubeconfig, namespace=["hanzo", "theirs"]) as client:
        assert listed(client) == (["lab/hanzo/fork", "lab/theirs/bank"], False)


def test_a_context_name_with_slashes_and_colons_survives_in_ids(server, tmp_path):
    id, cd_id = f"GitOpsApp:{ARN}/mine/shop", f"CdApp:{ARN}/mine/shop"
    entities = "query($keys: [_Any!]!) { _entities(representations: $keys) { ... on CdApp { id } } }"
    events = "subscription { gitOpsAppChanged(initial: true) { appId cdAppId } }"
    with serving(**planes(server, tmp_path, {ARN: server.url})) as client, client.subscribe(events) as stream:
        assert client.data(LOOK_UP, id=cd_id)["id"] == id
        assert listed(client, id=[id]) == ([f"{ARN}/mine/shop"], False)
        assert client.data(entities, keys=[{"__typename": "CdApp", "id": cd_id}]) == [{"id": cd_id}]
        assert stream.event() == {"appId": id, "cdAppId": cd_id}

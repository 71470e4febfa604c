"""Rights that change while people are subscribed, and policies that cannot be used."""

from gateway.access.rights import Rights
from gateway.fleet.visibility_cache import VisibilityCache
from gateway.model.kinds import FeedState, Kind
from tests.lab.processes import wait_for
from tests.running import serving
from tests.subscriptions.objects import app, app_set, listing, may_read, namespaces, policy, project
from tests.subscriptions.stage import brief, staged, subscription

LIST = "{ gitOpsApps { nodes { id } } }"
BROKEN = "p, too, short"


def may_get(*patterns, **where):
    return policy("g, team, role:team", *(f"p, role:team, applications, get, {it}, allow" for it in patterns), **where)


def ids(page):
    return [node["id"].removeprefix("GitOpsApp:") for node in page["nodes"]]


def refused(stream):
    reply = stream.message()["payload"]
    (error,) = reply["errors"]
    assert error["extensions"]["code"] == "FORBIDDEN"
    return brief(reply["data"]["gitOpsAppChanged"]), error["message"]


def test_a_policy_and_project_roles_edited_on_a_real_server(kubernetes, issuer):
    home, token = "live-policy", issuer.token("someone", groups=["team"])
    apps = [app(name, home, project=name) for name in ("bank", "shop")]
    kubernetes.apply(*namespaces(home), may_get("shop/*", namespace=home), project("bank", home), *apps)
    settings = {"kubeconfig": kubernetes.kubeconfig, "namespace": [home], "argocd_namespace": home}
    with serving(**settings, **issuer.settings) as client, client.subscribe(subscription(), token) as stream:
        assert list(map(brief, stream.snapshot())) == ["ADDED shop"]
        kubernetes.apply(may_get("bank/*", namespace=home))
        assert [brief(stream.event()), brief(stream.event())] == ["REMOVED shop", "ADDED bank"]
        assert ids(client.data(LIST, token)) == [f"lab/{home}/bank"]

        kubernetes.apply(policy(BROKEN, namespace=home))
        event, why = refused(stream)
        assert event == "REMOVED bank"
        assert "cannot be parsed: policy.csv" in why
        assert client.error(LIST, token) == ("FORBIDDEN", why)

        kubernetes.apply(policy(namespace=home))
        wait_for("the empty policy", lambda: "errors" not in client.reply(LIST, token))
        role = {"name": "dev", "groups": ["team"], "policies": ["p, proj:bank:dev, applications, get, bank/*, allow"]}
        kubernetes.apply(project("bank", home, [role]))
        assert brief(stream.event()) == "ADDED bank"
        kubernetes.apply(project("bank", home))
        assert brief(stream.event()) == "REMOVED bank"


def test_an_unreadable_policy_denies_and_says_why(kubernetes, issuer):
    home, token = "unreadable-policy", issuer.token("someone", groups=["team"])
    kubernetes.apply(
        *namespaces(home), may_get("*/*", namespace=home), app("shop", home), *may_read("reader", home, core=False)
    )
    kubeconfig = kubernetes.write_kubeconfig(home, {"token": kubernetes.tokens["reader"]})
    with (
        serving(kubeconfig=kubeconfig, namespace=[home], argocd_namespace=home, **issuer.settings) as client,
        client.subscribe(subscription(), token) as stream,
    ):
        code, why = client.error(LIST, token)
        assert code == "FORBIDDEN"
        assert "policy cannot be read" in why
        assert client.error('{ gitOpsApp(name: "shop") { id } }', token) == (code, why)
        message = stream.message()
        assert (message["type"], message["payload"][0]["message"]) == ("error", why)


def test_a_subscriber_with_no_apps_learns_why_too(tmp_path, issuer):
    with (
        staged(tmp_path, [may_get("shop/*")], **issuer.settings) as stage,
        stage.client.subscribe(subscription(), issuer.token("someone", groups=["team"])) as stream,
    ):
        stream.snapshot()
        stage.put(policy(BROKEN))
        event, why = refused(stream)
        assert (event, "cannot be parsed" in why) == ("RESET", True)


def test_hidden_apps_bring_no_event_and_no_reset_until_they_become_visible(tmp_path, issuer):
    with (
        staged(tmp_path, [may_get("default/b*")], max_queued_events=5, **issuer.settings) as stage,
        stage.client.subscribe(subscription(), issuer.token("someone", groups=["team"])) as stream,
    ):
        stream.snapshot()
        stage.relist([app("bank", project="other"), *(app(f"hidden-{number}") for number in range(300))])
        stage.delete(app("hidden-0"))
        assert stage.heard(stream) == []
        stage.put(app("bank"))
        assert stage.heard(stream) == ["ADDED bank"]
        stage.put(app("bank", project="other"))
        assert stage.heard(stream) == ["REMOVED bank"]


def test_each_plane_is_judged_by_its_own_policy(tmp_path, issuer):
    apps, token = [app("bank"), app("shop")], issuer.token("someone", groups=["team"])
    with staged(tmp_path, [may_get("default/shop"), *apps], **issuer.settings) as stage:
        stage.add_plane("other", [may_get("default/bank"), *apps])
        assert ids(stage.client.data(LIST, token)) == ["files/argocd/shop", "other/argocd/bank"]
        assert stage.client.data('{ gitOpsApp(name: "bank") { plane } }', token) == {"plane": "other"}
        with stage.client.subscribe(subscription(), token) as stream:
            stream.snapshot()
            stage.put(policy(BROKEN), "other")
            event, why = refused(stream)
            assert (event, "plane other" in why) == ("REMOVED bank", True)
        reply = stage.client.reply(LIST, token)
        assert (ids(reply["data"]["gitOpsApps"]), reply["errors"][0]["message"]) == (["files/argocd/shop"], why)


def test_unknown_projects_cost_only_the_answers_that_rest_on_them(tmp_path, issuer):
    rules = policy("p, role:apps, applications, get, */*, allow", "p, role:apps, applicationsets, get, a/*, allow")
    rules["data"]["policy.default"] = "role:apps"
    objects = [rules, app("shop", owner="set"), app_set("set", listing(shop="1"), "b")]
    token = issuer.token("someone")
    with staged(tmp_path, objects, **issuer.settings) as stage:
        stage.add_plane("other", [rules, app_set("set", listing(), "a")])
        stage.inside(lambda: stage.feed(Kind.PROJECT).report(FeedState.FORBIDDEN, "403"))
        assert ids(stage.client.data(LIST, token)) == ["files/argocd/shop"]
        assert stage.client.data('{ gitOpsAppSet(name: "set", plane: "files") { name } }', token) == {"name": "set"}
        reply = stage.client.reply("{ gitOpsAppSets { nodes { plane } } }", token)
        assert reply["data"]["gitOpsAppSets"]["nodes"] == [{"plane": "other"}]
        assert "projects cannot be read" in reply["errors"][0]["message"]


def test_each_app_is_matched_against_the_policy_once_within_a_bound(tmp_path, issuer, monkeypatch):
    asked, allows = [], Rights.allows
    monkeypatch.setattr(Rights, "allows", lambda *question: asked.append(question[-1]) or allows(*question))
    apps = [app(f"{prefix}-{number}") for prefix in "ab" for number in range(10)]
    rules = policy("p, a, applications, get, default/a-*, allow", "p, b, applications, get, default/b-*, allow")
    with staged(tmp_path, [rules, *apps], **issuer.settings) as stage:

        def questions(user, sees):
            asked.clear()
            seen = ids(stage.client.data(LIST, issuer.token(user)))
            assert (len(seen), all(f"/{user}-" in id for id in seen)) == (sees, True)
            return len(asked)

        stage.fleet.visibility = VisibilityCache(bound=50)
        assert [questions("a", 10), questions("a", 10)] == [20, 0]
        stage.put(app("a-new"))
        assert questions("a", 11) == 1
        assert [questions("b", 10), questions("b", 10), questions("a", 11)] == [21, 0, 21]

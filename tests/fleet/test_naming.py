"""Apps get a service and an environment from their labels, their annotations and their cluster's Secret."""

import json

import pytest

from gateway.cli.doctor.naming import check_naming
from gateway.fleet.view import FleetView
from tests.cli.doctor import doctor, said
from tests.fleet.manifests import app, failures, matching
from tests.fleet.naming_cases import CASES, CLUSTERS, cluster, lose_secrets, named
from tests.subscriptions.stage import brief, staged, subscription

SERVICES = """query($where: GitOpsAppFilter, $first: Int! = 100, $after: String) {
  gitOpsServices(where: $where, first: $first, after: $after) {
    totalCount stale pageInfo { endCursor hasNextPage } nodes { name environments { name apps { id } } } } }"""


SHOP = [
    named("shop-none", {"service": "shop"}),
    named("shop-canary", {"service": "shop", "env": "canary"}),
    named("shop-eu", {"service": "shop", "tier": "web"}, destination={"name": "eu"}),
    named("shop-staging", {"service": "shop", "env": "Staging", "tier": "web"}),
    named("bank", {"env": "dev"}, {"owner": "ann", "db-password": "hunter2-hunter2", "blank": ""}),
]


@pytest.fixture
def stage(tmp_path):
    with staged(tmp_path, [*CLUSTERS, *SHOP]) as stage:
        yield stage


def table(connection):
    return {
        service["name"]: [
            (each["name"], [app["id"].partition(":")[2].replace("/argocd", "") for app in each["apps"]])
            for each in service["environments"]
        ]
        for service in connection["nodes"]
    }


def test_each_rule(tmp_path):
    with staged(tmp_path, [*CLUSTERS, *(item for item, *_ in CASES)]) as stage:
        nodes = stage.client.data("{ gitOpsApps { nodes { name service environment } } }")["nodes"]
    found = {node["name"]: (node["service"], node["environment"]) for node in nodes}
    assert found == {item["metadata"]["name"]: (service, environment) for item, service, environment in CASES}


def test_names_follow_an_edit_of_labels_or_annotations(stage):
    query = '{ gitOpsApp(name: "edited") { service environment } }'
    for labels, annotations, service, environment in (
        ({"env": "dev"}, {"service": "one"}, "one", "dev"),
        ({"env": "dev"}, {"service": "two"}, "two", "dev"),
        ({"env": "prod"}, {"service": "two"}, "two", "prod"),
        ({}, {}, "edited", None),
    ):
        stage.put(named("edited", labels, annotations))
        assert stage.client.data(query) == {"service": service, "environment": environment}


def test_an_annotation_that_its_neighbour_has_masked_never_matches(stage):
    stage.put(named("masked", annotations={"db.name": "PASSWORD", "db.value": "plain words"}))
    stage.put(named("shown", annotations={"db.name": "TITLE", "db.value": "plain words"}))
    assert matching(stage.client, {"annotation": {"key": "db.value", "value": "plain words"}}) == ["shown"]


def test_the_settings_replace_the_defaults(tmp_path):
    apps = [named(ring, {"product": "shop", "ring": ring, "service": "x", "env": "y"}) for ring in ("a", "b", "c")]
    settings = {"service_key": ["product"], "environment_key": ["ring"], "environment": "C,b"}
    with staged(tmp_path, apps, **settings) as stage:
        assert table(stage.client.data(SERVICES)) == {"shop": [(ring, [f"files/{ring}"]) for ring in "cba"]}


def test_a_service_spans_planes_and_keeps_the_apps_that_do_not_match(stage):
    stage.add_plane("second", [named("shop-us", {"service": "shop", "env": "prod"})])
    expected = [
        ("Staging", ["files/shop-staging"]),
        ("prod", ["files/shop-eu", "second/shop-us"]),
        ("canary", ["files/shop-canary"]),
        (None, ["files/shop-none"]),
    ]
    assert table(stage.client.data(SERVICES, where={"plane": ["second"]})) == {"shop": expected}
    one = stage.client.data('{ gitOpsService(name: "shop") { name environments { name apps { id } } } }')
    assert table({"nodes": [one]}) == {"shop": expected}
    assert stage.client.data('{ gitOpsService(name: "shop-eu") { name } }') is None


def test_services_page_by_name(stage):
    first = stage.client.data(SERVICES, first=1)
    stage.put(named("added-before"))
    second = stage.client.data(SERVICES, first=1, after=first["pageInfo"]["endCursor"])
    assert [*table(first), *table(second)] == ["bank", "shop"]
    assert (first["totalCount"], second["totalCount"], second["pageInfo"]["hasNextPage"]) == (2, 3, False)


def test_filters(stage):
    client = stage.client
    assert matching(client, {"service": ["shop"], "environment": ["prod", "dev"]}) == ["shop-eu"]
    assert matching(client, {"not": {"service": ["shop"]}}) == ["bank"]
    assert matching(client, {"not": {"environment": ["prod", "dev", "canary"]}}) == ["shop-none", "shop-staging"]
    for wanted, is_match in (
        ({"key": "owner"}, True),
        ({"key": "owner", "value": "ann"}, True),
        ({"key": "owner", "value": "an"}, False),
        ({"key": "blank"}, True),
        ({"key": "blank", "value": ""}, True),
        ({"key": "db-password"}, True),
        ({"key": "db-password", "value": "hunter2-hunter2"}, False),
    ):
        assert matching(client, {"annotation": wanted}) == ["bank"] * is_match, wanted


def test_counts(stage):
    def counts(field):
        return [tuple(each.values()) for each in stage.client.data(f"{{ {field} {{ value count }} }}")]

    assert counts("gitOpsCounts(by: SERVICE)") == [("shop", 4), ("bank", 1)]
    where = 'where: {service: ["shop"]}'
    assert counts(f"gitOpsCounts(by: ENVIRONMENT, {where})") == [("Staging", 1), ("canary", 1), ("prod", 1), (None, 1)]
    assert counts('gitOpsLabelCounts(label: "tier")') == [(None, 3), ("web", 2)]
    assert counts(f'gitOpsLabelCounts(label: "tier", {where})') == [("web", 2), (None, 2)]


def test_environments_are_listed_in_the_order_of_a_services(stage):
    assert stage.client.data("{ gitOpsEnvironments }") == ["dev", "Staging", "prod", "canary"]
    assert stage.client.data('{ gitOpsEnvironments(where: {service: ["bank"]}) }') == ["dev"]


def test_a_cluster_name_is_looked_up_in_the_apps_own_plane(tmp_path):
    def plane(environment):
        return [cluster("eu", "https://eu.example.test", {"env": environment}), app("web", destination={"name": "eu"})]

    with staged(tmp_path, plane("prod")) as stage:
        stage.add_plane("other", plane("dev"))
        apps = stage.client.data("{ gitOpsApps { nodes { plane environment } } }")["nodes"]
    assert apps == [{"plane": "files", "environment": "prod"}, {"plane": "other", "environment": "dev"}]


def test_a_view_follows_a_change_of_the_cluster_secret(tmp_path):
    def secret(environment):
        return cluster("eu", "https://eu.example.test", {"env": environment})

    with staged(tmp_path, [secret("prod"), app("web", destination={"name": "eu"})]) as stage:
        view = FleetView(stage.fleet)
        (web,) = stage.inside(view.apps).items
        assert stage.inside(lambda: view.environment(web)) == "prod"
        stage.put(secret("dev"))
        assert stage.inside(lambda: view.environment(web)) == "dev"


def test_an_environment_that_needs_unreadable_secrets_is_unknown_and_not_absent(stage):
    lose_secrets(stage)
    client = stage.client
    reply = client.reply('{ a: gitOpsApp(name: "bank") { environment } b: gitOpsApp(name: "shop-eu") { environment } }')
    assert reply["data"] == {"a": {"environment": "dev"}, "b": {"environment": None}}
    assert failures(reply) == {("b", "environment"): "SOURCE_UNAVAILABLE"}
    others = '{ gitOpsApps(where: {not: {environment: ["dev"]}}) { totalCount } }'
    assert client.reply(others)["data"]["gitOpsApps"]["totalCount"] == 2
    for query in (SERVICES, others, "{ gitOpsCounts(by: ENVIRONMENT) { count } }"):
        code, message = client.error(query)
        assert code == "SOURCE_UNAVAILABLE" and "secrets is forbidden" in message


def test_a_subscription_follows_labels_and_the_cluster_secret(stage):
    where = {"service": ["shop"], "environment": ["prod"]}
    with (
        stage.client.subscribe(subscription(), where=where) as filtered,
        stage.client.subscribe(subscription("environment"), where={"name": ["shop-eu"]}) as selecting,
    ):
        assert list(map(brief, filtered.snapshot())) == ["ADDED shop-eu"]
        assert selecting.snapshot()[0]["app"] == {"environment": "prod"}
        stage.put(named("bank", {"env": "prod"}))
        stage.put(named("shop-canary", {"service": "shop", "env": "prod"}))
        assert brief(filtered.event()) == "ADDED shop-canary"
        stage.put(cluster("eu", "https://eu.example.test", {"environment": "retired"}))
        assert brief(filtered.event()) == "REMOVED shop-eu"
        assert selecting.event()["app"] == {"environment": "retired"}


def test_a_service_is_an_entity(stage):
    query = "query($all: [_Any!]!) { _entities(representations: $all) { ... on GitOpsService { name } } }"
    keys = [{"name": "shop"}, {"name": "absent"}, {"id": "GitOpsService:files/argocd/shop"}]
    reply = stage.client.reply(query, all=[{"__typename": "GitOpsService", **key} for key in keys])
    assert reply["data"]["_entities"] == [{"name": "shop"}, None, None]
    assert failures(reply) == {("_entities", 2): "BAD_USER_INPUT"}


def test_doctor_counts_the_apps_that_have_each(tmp_path):
    (tmp_path / "fleet.json").write_text(json.dumps([*CLUSTERS, *SHOP]))

    def counts(*flags):
        _, checks = doctor("--files", tmp_path, *flags)
        found = [said(checks, subject) for subject in ("services", "environments")]
        return [(level, text.partition(" apps")[0]) for level, text in found]

    assert counts() == [("ok", "services: 4 of 5"), ("ok", "environments: 4 of 5")]
    own_keys = ("--service-key=owner", "--environment-key=tier")
    assert counts(*own_keys) == [("ok", "services: 1 of 5"), ("ok", "environments: 2 of 5")]


def test_doctor_warns_of_environments_that_unreadable_secrets_may_hold(stage):
    lose_secrets(stage)
    _, check = stage.inside(lambda: list(check_naming(stage.fleet)))
    assert check.level == "warning" and check.detail.startswith("3 of 5") and "secrets is forbidden" in check.detail

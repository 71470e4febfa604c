"""The example company graph of deploy/federation/, composed and served by real routers."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.lab import fleet
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import collection_path
from tests.lab.node import ROOT, NodeProject
from tests.lab.oidc import Issuer
from tests.running import Client, serving

pytestmark = pytest.mark.slow

NAMESPACE = "federation"
CHECKOUT, PAYMENTS = fleet.Member(1, "shop", "checkout"), fleet.Member(2, "payments", "api")
POLICY = "p, role:shop, applications, get, shop/*, allow\ng, shop-team, role:shop\ng, operators, role:readonly\n"
HIVE = ("node_modules/.bin/hive-gateway", "supergraph")
INCIDENT = "Orders fail at the last step"


@pytest.fixture(scope="module")
def apps(kubernetes, git_daemon):
    repository, members = git_daemon.repository(NAMESPACE), [CHECKOUT, PAYMENTS]
    commit = repository.commit("Release", fleet.CHART | fleet.values_files(members, 0))
    namespace, settings, policy, _ = fleet.argocd_settings()
    projects = [item for item in fleet.organisations(members, repository.url) if item["kind"] == "AppProject"]
    applications = [fleet.application(member, repository.url, [commit], "") for member in members]
    objects = [settings, policy | {"data": {"policy.csv": POLICY}}, *projects, *applications]
    namespace["metadata"]["name"] = NAMESPACE
    for item in objects:
        item["metadata"] |= {"namespace": NAMESPACE, "ownerReferences": []}
    for item, environment in zip(applications, ("prod", "staging"), strict=True):
        item["metadata"]["labels"] = {"env": environment}
    kubernetes.apply(namespace, *objects)
    yield {item["metadata"]["name"]: f"{collection_path(item)}/{item['metadata']['name']}" for item in applications}
    kubernetes.run("kubectl", "delete", "applications,appprojects", "--all", f"--namespace={NAMESPACE}")


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as server:
        yield server


@pytest.fixture(scope="module")
def operator(issuer):
    return issuer.token("operator", groups=["operators"])


@pytest.fixture(scope="module")
def shopkeeper(issuer):
    return issuer.token("shopkeeper", groups=["shop-team"])


@pytest.fixture(scope="module")
def gateway(kubernetes, apps, issuer):
    source = {"kubeconfig": kubernetes.kubeconfig, "namespace": [NAMESPACE], "argocd_namespace": NAMESPACE}
    access = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
    with serving(plane_name="demo", git_allow=[GitDaemon.ALLOW], **source, **access) as client:
        yield client


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with NodeProject(tmp_path_factory.mktemp("company"), "deploy/federation") as project:
        records = project.folder / "company.json"
        records.write_text(records.read_text().replace("argocd", NAMESPACE))
        project.url = project.serve("company", "company.js")
        yield project


@pytest.fixture(scope="module")
def routers(company, gateway):
    """Each on the supergraph from its own maker's composer, which had no token."""

    def start(name, composer, *command):
        supergraph = company.run(
            "node", "compose.js", composer, f"gitops={gateway.url}/graphql", f"company={company.url}"
        )
        (company.folder / f"{composer}.graphql").write_text(supergraph)
        return Client(company.serve(name, *command, f"{composer}.graphql"))

    with ThreadPoolExecutor() as pool:
        starting = (
            pool.submit(start, "apollo", "apollo", "apollo-gateway.js"),
            pool.submit(start, "hive", "guild", *HIVE),
        )
        apollo, hive = (future.result() for future in starting)
    with closing(apollo.http), closing(hive.http):
        yield {"apollo": apollo, "hive": hive}


@pytest.fixture(params=["apollo", "hive"])
def router(request, routers):
    return routers[request.param]


def test_what_is_composed_is_schema_graphql(gateway):
    assert gateway.data("{ _service { sdl } }")["sdl"].strip() == (ROOT / "schema.graphql").read_text().strip()


def test_the_companys_common_type_names_stay_its_own(router):
    def fields(name):
        return {
            field["name"] for field in router.data(f'{{ __type(name: "{name}") {{ fields {{ name }} }} }}')["fields"]
        }

    assert fields("PageInfo") == {"hasNextPage", "totalPages"}
    assert fields("Application") == {"title", "project", "cluster", "status", "settings", "delivery"}
    assert {"catalogue", "history"} < fields("GitOpsApp")


def test_the_company_reaches_apps_by_plane_namespace_and_name(router, operator):
    query = '{ applications { nodes { title delivery { id declaration { values(path: "image.tag") } } } } }'
    assert router.data(query, operator)["nodes"] == [
        {
            "title": "Checkout",
            "delivery": {"id": "GitOpsApp:demo/federation/shop-checkout", "declaration": {"values": "v1.0.1"}},
        },
        {
            "title": "Payments API",
            "delivery": {"id": "GitOpsApp:demo/federation/payments-api", "declaration": {"values": "v1.0.2"}},
        },
    ]


def test_the_company_reaches_apps_by_id_and_comes_back(router, operator):
    query = "{ incidents { summary app { namespace gitOps { catalogue { title } } } } }"
    app = {"namespace": "shop", "gitOps": {"catalogue": {"title": "Checkout"}}}
    assert router.data(query, operator) == [{"summary": INCIDENT, "app": app}]


def test_apps_reach_the_company_by_both_keys(router, operator):
    query = "{ gitOpsApps { nodes { catalogue { project { onCall } } cd { incidents { summary } } } } }"
    assert router.data(query, operator)["nodes"] == [
        {"catalogue": {"project": {"onCall": "#payments-on-call"}}, "cd": {"incidents": []}},
        {"catalogue": {"project": {"onCall": "#shop-on-call"}}, "cd": {"incidents": [{"summary": INCIDENT}]}},
    ]


def test_the_companys_service_reaches_its_apps_by_name_and_comes_back(router, operator, shopkeeper):
    query = "{ services { deployments { environments { name apps { name } } } } }"
    checkout = {"deployments": {"environments": [{"name": "prod", "apps": [{"name": "shop-checkout"}]}]}}
    payments = {"deployments": {"environments": [{"name": "staging", "apps": [{"name": "payments-api"}]}]}}
    assert router.data(query, operator) == [checkout, payments]
    assert router.reply(query, shopkeeper)["data"]["services"] == [checkout, {"deployments": None}]
    assert router.data("{ gitOpsServices { nodes { name company { tier } } } }", operator)["nodes"] == [
        {"name": "payments-api", "company": {"tier": 2}},
        {"name": "shop-checkout", "company": {"tier": 1}},
    ]


def test_each_user_sees_their_own_apps(router, shopkeeper):
    nodes = router.data("{ applications { nodes { delivery { project } } } }", shopkeeper)["nodes"]
    assert nodes == [{"delivery": {"project": "shop"}}, {"delivery": {"project": None}}]  # the key is the company's
    reply = router.reply("{ applications { nodes { delivery { automated } } } }", shopkeeper)
    assert reply["data"]["applications"]["nodes"] == [{"delivery": {"automated": True}}, {"delivery": None}]


def test_without_a_token_only_the_gateways_part_fails(router):
    reply = router.reply("{ applications { pageInfo { totalPages } } gitOpsApps { totalCount } }")
    assert reply["data"] == {"applications": {"pageInfo": {"totalPages": 1}}, "gitOpsApps": None}
    assert {error["extensions"]["code"] for error in reply["errors"]} == {"UNAUTHENTICATED"}


def test_a_subscription_through_hive_is_joined_and_is_the_users_own(routers, kubernetes, apps, shopkeeper):
    request = {"query": "subscription { gitOpsAppChanged(initial: true) { type app { health catalogue { title } } } }"}
    headers = {"Accept": "text/event-stream", "Authorization": f"Bearer {shopkeeper}"}

    def event(kind, health):
        app = health and {"health": health, "catalogue": {"title": "Checkout"}}
        return {"data": {"gitOpsAppChanged": {"type": kind, "app": app}}}

    with routers["hive"].http.stream("POST", "/graphql", json=request, headers=headers) as stream:
        events = (json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line.startswith("data:"))
        assert next(events) == event("ADDED", "Healthy")
        assert next(events) == event("SNAPSHOT_END", None)
        for name, health in (("payments-api", "Missing"), ("shop-checkout", "Degraded")):
            kubernetes.request("PATCH", apps[name], {"status": {"health": {"status": health}}})
        assert next(events) == event("MODIFIED", "Degraded")

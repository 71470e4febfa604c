"""Look-ups, filters, orders, counts, the timeline and ApplicationSets, through GraphQL."""

import pytest

from tests.fleet.manifests import URL, A, app, app_set, fields_of, listing, matching, names, serving_manifests

DEPLOYMENT = {"group": "apps", "kind": "Deployment", "namespace": "web", "name": "api"}


def at(hour):
    return f"2026-03-01T{hour:02}:00:00Z"


def status(sync, health, phase, hour, deployed, image, *resources):
    return {
        "sync": {"status": sync},
        "health": {"status": health, "lastTransitionTime": at(hour)},
        "reconciledAt": at(20 - hour),
        "operationState": {"phase": phase},
        "history": [{"id": number, "revision": A, "deployedAt": at(when)} for number, when in enumerate(deployed)],
        "summary": {"images": [image]},
        "resources": resources,
    }


FLEET = [
    app(
        "api",
        status("Synced", "Degraded", "Failed", 1, [1, 5], "registry.example/api:1.0", DEPLOYMENT),
        labels={"tier": "gold", "team": "shop"},
        owner="shop",
        project="shop",
        source={"repoURL": URL},
        destination={"name": "eu", "namespace": "web"},
        syncPolicy={"automated": {}},
    ),
    app(
        "cart",
        status("OutOfSync", "Healthy", "Succeeded", 2, [3], "cart:2", {"kind": "Namespace", "name": "web"}),
        labels={"tier": "base"},
        owner="shop",
        project="shop",
        sources=[{"repoURL": "https://charts.example", "chart": "cart"}, {"repoURL": URL, "ref": "values"}],
        destination={"server": "https://k8s.example/", "namespace": "web"},
    ),
    app("new"),
    app(
        "api",
        status("Unknown", "Progressing", "Running", 3, [4], "registry.example/api:1.1", DEPLOYMENT | {"name": "v2"}),
        namespace="team",
        owner="shop",
        project="bank",
        destination={"name": "eu", "namespace": "bank"},
    ),
    app_set("shop", listing("api", "cart", "wishlist", "new"))
    | {"status": {"conditions": [{"type": "ErrorOccurred", "status": "False", "reason": "Fine"}]}},
    app_set("twin", listing()),
    app_set("twin", listing(), namespace="team"),
]
API, CART, NEW, OTHER = "argocd/api", "argocd/cart", "argocd/new", "team/api"
LIST = """query($where: GitOpsAppFilter, $orderBy: GitOpsAppOrder, $first: Int! = 100, $after: String) {
    %s(where: $where, orderBy: $orderBy, first: $first, after: $after) {
        nodes { id } edges { cursor node { id } } totalCount stale
        pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }"""
APPS, CD_APPS = LIST % "gitOpsApps", LIST % "cdApps"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving_manifests(tmp_path_factory.mktemp("lists"), FLEET) as client:
        yield client


def places(page):
    return [node["id"].partition("/")[2] for node in page["nodes"]]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, [API, CART, NEW, OTHER]),
        ({"name": None, "not": None}, [API, CART, NEW, OTHER]),
        ({"id": ["GitOpsApp:files/team/api", "CdApp:files/argocd/new", "CdApp:elsewhere/argocd/api"]}, [NEW, OTHER]),
        ({"plane": ["files"], "name": ["api", "api", "ap"]}, [API, OTHER]),
        ({"plane": ["elsewhere"]}, []),
        ({"search": "AR"}, [CART]),
        ({"appNamespace": ["team"]}, [OTHER]),
        ({"destinationNamespace": ["web"]}, [API, CART]),
        ({"cluster": ["eu"]}, [API, OTHER]),
        ({"cluster": ["https://k8s.example"]}, [CART]),
        ({"cluster": ["", "/"]}, []),
        ({"project": ["default", "bank"]}, [NEW, OTHER]),
        ({"project": ["SHOP"]}, []),
        ({"sync": ["outofsync", "UNKNOWN"]}, [CART, OTHER]),
        ({"health": ["degraded"]}, [API]),
        ({"phase": ["running"]}, [OTHER]),
        ({"healthChangedBefore": at(2)}, [API]),
        ({"healthChangedBefore": "2026-03-01T04:00:00.5+02:00"}, [API, CART]),
        ({"automated": True}, [API]),
        ({"automated": False}, [CART, NEW, OTHER]),
        ({"repoUrl": ["https://GIT.example/deploy"]}, [API, CART]),
        ({"appSet": ["shop"]}, [API, CART, OTHER]),
        ({"labelSelector": "tier in (gold, base),!team"}, [CART]),
        ({"labelSelector": "tier!=gold"}, [CART, NEW, OTHER]),
        ({"image": "api:1."}, [API, OTHER]),
        ({"resource": {"kind": "Deployment"}}, [API, OTHER]),
        ({"resource": DEPLOYMENT}, [API]),
        ({"resource": {"group": "", "namespace": ""}}, [CART]),
        ({"resource": {"kind": "Namespace", "name": "api"}}, []),
        ({"resource": {}}, [API, CART, OTHER]),
        ({"finding": ["STUCK", "OUT_OF_SYNC"]}, [API, CART]),
        ({"project": ["shop"], "cluster": ["eu"]}, [API]),
        ({"anyOf": [{"health": ["Degraded"]}, {"sync": ["OutOfSync"]}, {"name": ["cart"]}]}, [API, CART]),
        ({"not": {"health": ["Healthy"]}}, [API, NEW, OTHER]),
        ({"not": {}}, []),
        *(({field: []}, []) for field in ("id", "plane", "name", "cluster", "sync", "repoUrl", "finding", "anyOf")),
    ],
    ids=str,
)
def test_filters(client, where, expected):
    page = client.data(APPS, where=where)
    assert (places(page), page["totalCount"]) == (expected, len(expected))
    assert sorted(places(client.data(CD_APPS, where=where))) == expected


@pytest.mark.parametrize(
    ("field", "ascending", "descending"),
    [
        ("NAME", [API, OTHER, CART, NEW], [NEW, CART, API, OTHER]),
        ("PROJECT", [OTHER, NEW, API, CART], [API, CART, NEW, OTHER]),
        ("HEALTH", [CART, OTHER, API, NEW], [API, OTHER, CART, NEW]),
        ("SYNC", [CART, API, OTHER, NEW], [OTHER, API, CART, NEW]),
        ("DEPLOYED_AT", [CART, OTHER, API, NEW], [API, OTHER, CART, NEW]),
        ("RECONCILED_AT", [OTHER, CART, API, NEW], [API, CART, OTHER, NEW]),
    ],
)
def test_orders_put_nulls_last_and_page_one_by_one(client, field, ascending, descending):
    for backwards, expected in ((False, ascending), (True, descending)):
        after = None
        for position, place in enumerate(expected):
            page = client.data(APPS, orderBy={"field": field, "descending": backwards}, first=1, after=after)
            after = page["edges"][0]["cursor"]
            assert places(page) == [place]
            assert tuple(page["pageInfo"].values()) == (position < 3, position > 0, after, after)


def test_cd_apps_come_by_name(client):
    assert places(client.data(CD_APPS)) == [API, OTHER, CART, NEW]


def test_a_page_of_none_still_counts(client):
    info = {"hasNextPage": True, "hasPreviousPage": False, "startCursor": None, "endCursor": None}
    assert client.data(APPS, first=0) == {"nodes": [], "edges": [], "totalCount": 4, "stale": False, "pageInfo": info}


@pytest.mark.parametrize(
    ("facet", "expected"),
    [
        ("PLANE", [("files", 4)]),
        ("PROJECT", [("shop", 2), ("bank", 1), ("default", 1)]),
        ("CLUSTER", [("eu", 2), ("https://k8s.example", 1), (None, 1)]),
        ("DESTINATION_NAMESPACE", [("web", 2), ("bank", 1), (None, 1)]),
        ("APP_SET", [("shop", 3), (None, 1)]),
        ("HEALTH", [("Degraded", 1), ("Healthy", 1), ("Progressing", 1), (None, 1)]),
        ("SYNC", [("OutOfSync", 1), ("Synced", 1), ("Unknown", 1), (None, 1)]),
        ("PHASE", [("Failed", 1), ("Running", 1), ("Succeeded", 1), (None, 1)]),
        ('PROJECT, where: {cluster: ["eu"]}', [("bank", 1), ("shop", 1)]),
    ],
)
def test_counts(client, facet, expected):
    counts = client.data(f"{{ gitOpsCounts(by: {facet}) {{ value count }} }}")
    assert [tuple(count.values()) for count in counts] == expected


def test_the_timeline_is_newest_first_within_its_bounds(client):
    query = """query($since: DateTime, $until: DateTime, $where: GitOpsAppFilter, $first: Int! = 9, $after: String) {
        gitOpsDeploys(since: $since, until: $until, where: $where, first: $first, after: $after) {
            nodes { deployedAt } pageInfo { endCursor } } }"""

    def hours(**variables):
        return [int(node["deployedAt"][11:13]) for node in client.data(query, **variables)["nodes"]]

    assert hours() == [5, 4, 3, 1]
    assert hours(since=at(3), until=at(5)) == [4, 3]
    assert hours(since="2026-03-01T03:00:00.001Z", until="2026-03-01T00:00:00.001-05:00") == [5, 4]
    assert hours(where={"project": ["shop"]}) == [5, 3, 1]
    assert hours(after=client.data(query, first=2)["pageInfo"]["endCursor"]) == [3, 1]


def test_look_ups(client):
    for arguments in ('id: "CdApp:files/team/api"', 'name: "api", namespace: "team", plane: "files"'):
        assert client.data(f"{{ gitOpsApp({arguments}) {{ id }} }}") == {"id": "GitOpsApp:files/team/api"}
    assert client.data('{ cdApp(id: "GitOpsApp:files/team/api") { id } }') == {"id": "CdApp:files/team/api"}
    for absent in (
        'gitOpsApp(name: "x")',
        'gitOpsApp(name: "new", plane: "x")',
        'cdApp(name: "cart", appNamespace: "web")',
    ):
        assert client.data(f"{{ {absent} {{ id }} }}") is None


@pytest.mark.parametrize(
    ("field", "name", "type"),
    [("gitOpsApp", "api", "GitOpsApp"), ("cdApp", "api", "GitOpsApp"), ("gitOpsAppSet", "twin", "GitOpsAppSet")],
)
def test_a_shared_name_is_ambiguous(client, field, name, type):
    code, message = client.error(f'{{ {field}(name: "{name}") {{ id }} }}')
    assert code == "AMBIGUOUS"
    assert f"{type}:files/argocd/{name}, {type}:files/team/{name}" in message


def test_an_application_set_has_its_own_apps_and_names_the_missing(client):
    found = client.data("""{ gitOpsAppSet(id: "GitOpsAppSet:files/argocd/shop") { plane namespace name missingApps
        conditions { type status reason } apps { nodes { id } }
        unwell: apps(where: {sync: ["OutOfSync"]}) { nodes { id } }
    } }""")
    assert (places(found.pop("apps")), places(found.pop("unwell"))) == ([API, CART], [CART])
    assert found == {
        "plane": "files",
        "namespace": "argocd",
        "name": "shop",
        "missingApps": ["wishlist"],
        "conditions": [{"type": "ErrorOccurred", "status": "False", "reason": "Fine"}],
    }
    assert fields_of(client, "cart", "appSet { name }") == {"appSet": {"name": "shop"}}


def test_an_app_whose_set_is_gone_says_so(client):
    found = client.data('{ gitOpsApp(id: "CdApp:files/team/api") { appSet { id } appSetValues { complete reason } } }')
    reason = "its ApplicationSet shop no longer exists"
    assert found == {"appSet": None, "appSetValues": {"complete": False, "reason": reason}}


def test_application_sets_page(client):
    query = (
        "query($after: String) { gitOpsAppSets(first: 2, after: $after) { nodes { id name } pageInfo { endCursor } } }"
    )
    first = client.data(query)
    assert names(first) == ["shop", "twin"]
    assert places(client.data(query, after=first["pageInfo"]["endCursor"])) == ["team/twin"]


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ('gitOpsApps(after: "nonsense")', "after:"),
        ('gitOpsApps(after: "")', "after:"),
        ('gitOpsApps(after: "é")', "after:"),
        ('gitOpsAppSets(after: "WzEsMl0=")', "after:"),
        ("gitOpsApps(first: -1)", "first:"),
        ('gitOpsApps(where: {labelSelector: "a in (b"})', "where.labelSelector:"),
        ('gitOpsApps(where: {not: {labelSelector: "a=b,"}})', "where.labelSelector:"),
        ('gitOpsApps(where: {id: ["api"]})', "where.id:"),
        ('gitOpsApps(where: {id: ["PaletteApp:files/argocd/api"]})', "where.id:"),
        ('gitOpsApps(where: {value: {path: "a..b"}})', "where.value.path:"),
        ('gitOpsApps(where: {healthChangedBefore: "yesterday"})', "healthChangedBefore"),
        ('gitOpsDeploys(since: "2026-03-01")', "since"),
        ("gitOpsDeploys(until: 5)", "until"),
        ('gitOpsApp(id: "api")', "id:"),
        ('gitOpsApp(id: "GitOpsApp:files/argocd/api", name: "cart")', "id:"),
        ('gitOpsApp(plane: "files")', "id or name:"),
        ('paletteApp(id: "GitOpsApp:files/argocd/api")', "id:"),
    ],
)
def test_bad_input_names_the_argument(client, field, named):
    code, message = client.error(f"{{ {field} {{ __typename }} }}")
    assert code == "BAD_USER_INPUT"
    assert named in message


def test_a_bad_date_in_a_variable_is_named(client):
    code, message = client.error(APPS, where={"healthChangedBefore": "2026-03-01T10:00:00"})
    assert code == "BAD_USER_INPUT"
    assert "healthChangedBefore" in message
    assert "with an offset" in message


def test_a_cursor_serves_one_order_only(client):
    cursor = client.data(APPS, first=1)["pageInfo"]["endCursor"]
    code, message = client.error(APPS, after=cursor, orderBy={"field": "HEALTH"})
    assert (code, message) == ("BAD_USER_INPUT", "after: this cursor belongs to another list or another order")


def test_a_page_is_at_most_ten_thousand(client):
    assert client.data(APPS, first=10_000)["totalCount"] == len(matching(client, None)) == 4
    code, message = client.error(APPS, first=10_001)
    assert code == "LIMIT_EXCEEDED"
    assert "first" in message


def test_the_most_urgent_app_comes_first_and_a_quiet_one_needs_no_attention(tmp_path):
    def status(health, sync="Synced", phase="Succeeded", **request):
        operation = {"phase": phase, "operation": {"sync": request}}
        return {"health": {"status": health}, "sync": {"status": sync}, "operationState": operation}

    troubled = {
        "degraded": status("Degraded"),
        "failed": status("Healthy", phase="Failed"),
        "missing": status("Missing", "OutOfSync"),
        "not-assessed": None,
        "not-compared": status("Healthy", "Unknown"),
        "progressing": status("Progressing"),
        "behind": status("Healthy", "OutOfSync"),
    }
    quiet = {"paused": status("Suspended"), "tried": status("Healthy", phase="Failed", dryRun=True)}
    with serving_manifests(tmp_path, [app(*each) for each in (troubled | quiet).items()]) as client:
        ordered = client.data("{ gitOpsApps(orderBy: {field: URGENCY, descending: true}) { nodes { name } } }")
        assert names(ordered) == [*troubled, *quiet]
        assert matching(client, {"needsAttention": True}) == sorted(troubled)
        assert matching(client, {"needsAttention": False}) == sorted(quiet)


def test_repositories_are_counted_once_for_each_app_however_they_are_spelt(tmp_path):
    values, other = "https://git.example.test/values.git", "https://git.example.test/other.git"
    chart = {"repoURL": "https://charts.example.test", "chart": "redis"}
    apps = [
        app("a", sources=[chart, {"repoURL": values, "ref": "values"}, {"repoURL": values, "path": "extra"}]),
        app("b", source={"repoURL": "https://git.example.test/Values", "path": "b"}),
        app("c", source={"repoURL": other.replace("//", "//ann:hunter2@"), "path": "c"}),
    ]
    with serving_manifests(tmp_path, apps) as client:
        found = client.data("{ gitOpsRepositories { value count } }")
    assert found == [{"value": values, "count": 2}, {"value": other, "count": 1}]

import asyncio
import json
from dataclasses import replace

import pytest

from gateway.errors import Forbidden, InvalidSourceData, SourceUnavailable
from gateway.model.installation import Cluster, Installation, Project
from gateway.render.helm.results import value_changes
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.runtime.cache import MISS
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.diff import ValueChange
from gateway.values.masking import MASK, Masker
from gateway.values.paths import parse_path
from tests.lab import fleet
from tests.lab.git import GitDaemon, Repository, Symlink, git_calls
from tests.lab.processes import LOOPBACK, free_port
from tests.render.helm.building import FILES, app, chart, packed, subchart
from tests.render.helm.cases import parameters

pytestmark = pytest.mark.slow

URL, OLD_URL = "https://git.example.test/cfg", "https://git.example.test/old"
CHART = chart("app", "replicas: 1\nimage: {tag: latest, pull: Always}\ndb: {password: default}", at="app/")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


@pytest.fixture
def old_repository(tmp_path):
    return Repository(tmp_path / "old.git", OLD_URL)


@pytest.fixture
async def git(repository, old_repository):
    mirrors = {one.url: one.folder for one in (repository, old_repository)}
    async with GitStore(GitOptions(allow=(GitDaemon.ALLOW,), mirrors=mirrors)) as store:
        yield store


@pytest.fixture
def reader(git):
    return RenderReader(git, Masker())


@pytest.fixture
def values_of(reader, repository):
    async def read(files, **helm):
        commit = repository.commit("Change", CHART | files)
        return await reader.helm_values.get(request_for(AppState.compared(app(source(**helm), commit)), FILES))

    return read


def source(url=URL, **helm):
    return {"repoURL": url, "path": "app"} | ({"helm": helm} if helm else {})


def from_chart_repository(*value_files):
    web = {"repoURL": "https://charts.example.test", "chart": "web", "helm": {"valueFiles": value_files}}
    return [{"repoURL": URL, "ref": "cfg", "path": ""}, web]


@pytest.mark.parametrize(("text", "automated"), [("true", True), ("false", False), ("'true'", None), ("~", None)])
async def test_a_declaration_is_the_first_file_that_helm_reads(reader, repository, text, automated):
    files = {"env/a.yaml": f"token: x\ncd: {{automated: {text}}}", "app/b.yaml": "b: ["}
    commit = repository.commit("Add", CHART | files)
    listed = source(valueFiles=["gone.yaml", "../env/*.yaml", "b.yaml"], ignoreMissingValueFiles=True)
    found = await reader.declarations.get(request_for(AppState.compared(app(listed, commit)), FILES))
    assert (found.repo_url, found.path, found.revision) == (URL, "env/a.yaml", commit)
    assert found.automated is automated
    assert found.values["token"] == MASK


async def test_none_when_there_is_nothing_to_tell(reader, repository):
    both = chart("k", at="both/") | {"both/kustomization.yaml": ""}
    commit = repository.commit("Add", CHART | both | {"plain/a.yaml": "kind: Pod"})
    apps = [
        app(source(valueFiles=["a.yaml"]), None),
        app(source() | {"path": "plain"}, commit),
        app(source() | {"path": "both"}, commit),
        app(source() | {"directory": {"recurse": True}}, commit),
    ]
    requests = [request_for(AppState.compared(one), FILES) for one in apps]
    assert await reader.helm_values.get_many(requests) == [None] * 4
    assert (
        await reader.declarations.get_many([*requests, request_for(AppState.compared(app(source(), commit)), FILES)])
        == [None] * 5
    )


async def test_a_chart_version_is_never_looked_up_as_a_commit(reader, repository):
    commit = repository.commit("Add", {"prod/web.yaml": "replicas: 3"})
    sources = from_chart_repository("$cfg/prod/web.yaml")
    history = [{"id": 4, "source": {"repoURL": ""}, "revisions": [commit, "2.1.0"], "sources": sources}]
    web = app(sources, [], history=history)
    request = request_for(AppState.deployed(web, web.deploys[0]), FILES)
    declaration, values = await reader.declarations.get(request), await reader.helm_values.get(request)
    assert (declaration.repo_url, declaration.path, declaration.revision) == (URL, "prod/web.yaml", commit)
    assert (values.values, values.complete) == ({"replicas": 3}, False)
    assert "chart web 2.1.0" in values.reason


async def test_each_revision_is_read_with_the_source_stored_beside_it(reader, repository, old_repository):
    old = old_repository.commit("Old", CHART | {"app/old.yaml": "replicas: 2"})
    new = repository.commit("New", CHART | {"app/new.yaml": "replicas: 3"})
    history = [{"id": 7, "revision": old, "source": source(OLD_URL, valueFiles=["old.yaml"])}]
    edited = {"source": source(valueFiles=["not-yet-compared.yaml"])}
    moved = app(source(valueFiles=["new.yaml"]), new, spec=edited, history=history)
    requests = [
        request_for(AppState.deployed(moved, moved.deploys[0]), FILES),
        request_for(AppState.compared(moved), FILES),
    ]
    assert [(d.repo_url, d.revision) for d in await reader.declarations.get_many(requests)] == [
        (OLD_URL, old),
        (URL, new),
    ]
    assert value_changes(*await reader.helm_values.get_many(requests)) == [ValueChange("replicas", 2, 3)]


@pytest.mark.parametrize(("flags", "complete"), [("", True), (" --set a=1", False)])
async def test_a_hydrated_commit_leads_to_its_dry_commit(reader, repository, flags, complete):
    dry = [repository.commit("Dry", CHART | {"app/v.yaml": f"replicas: {count}"}) for count in (2, 3)]
    command = f"helm template . --name-template shop{flags} --values ./app/v.yaml --include-crds"
    records = (json.dumps({"repoURL": URL, "drySha": commit, "commands": [command]}) for commit in dry)
    hydrated = [repository.commit("Hydrate", {"out/hydrator.metadata": record}, "live") for record in records]
    deployed = {"repoURL": URL, "path": "out", "targetRevision": "live"}
    hydrator = {"drySource": source(valueFiles=["v.yaml"]), "syncSource": {"targetBranch": "live", "path": "out"}}
    shop = app(
        deployed,
        hydrated[1],
        spec={"sourceHydrator": hydrator},
        history=[{"revision": hydrated[0], "source": deployed}],
        sourceHydrator={"lastSuccessfulOperation": {"drySHA": dry[1], "hydratedSHA": hydrated[1]}},
    )
    requests = [
        request_for(AppState.deployed(shop, shop.deploys[0]), FILES),
        request_for(AppState.compared(shop), FILES),
    ]
    assert [found.revision for found in await reader.declarations.get_many(requests)] == dry
    found = await reader.helm_values.get_many(requests)
    assert [(one.values["replicas"], one.complete) for one in found] == [(2, complete), (3, True)]


async def test_origin_names_the_layer_that_set_a_value(values_of):
    imports = [{"name": "sub", "import-values": [{"child": "shared", "parent": "taken"}]}]
    found = await values_of(
        chart("app", "replicas: 1\nimage: {tag: a, pull: b}\ngone: 1", imports, at="app/")
        | subchart("sub", "port: 1\nshared: {x: 1}\nglobal: {zone: eu}", at="app/")
        | {"env/a.yaml": "image: {tag: a}\nenv: [{name: A, value: a}]\ngone: ~\nglobal: {zone: eu}\ntoken: t"},
        valueFiles=["/env/a.yaml"],
        values="replicas: 1",
        parameters=parameters("env[0].value=", "env[2].name=C"),
    )
    expected = {
        "image.pull": "app/values.yaml",
        "image.tag": "env/a.yaml",
        "image": "env/a.yaml",
        "replicas": "inline",
        "env[0].name": "env/a.yaml",
        "env[0].value": "parameter",
        "env[2].name": "parameter",
        "token": "env/a.yaml",
        "sub.port": "app/charts/sub/values.yaml",
        "sub.global.zone": "env/a.yaml",
        "taken.x": "app/charts/sub/values.yaml",
        "gone": None,
    }
    assert {path: found.origin(parse_path(path)) for path in expected} == expected


async def test_the_filter_compares_as_json_and_is_no_oracle(values_of):
    found = await values_of({}, values="up: true\nnone: ~\nlist: [1]\nurl: x://u:p@h\na.b: 1")

    def matches(path, equals=MISS):
        return found.matches(parse_path(path), equals)

    assert all([matches("replicas", 1), matches("replicas", 1.0), matches("none", None), matches("list", [1])])
    assert all([matches("none"), matches("db.password"), matches(r"a\.b")])
    assert not any([matches("replicas", True), matches("up", 1), matches("list", [True]), matches("replicas", "1")])
    assert not any([matches("absent"), matches("absent", None), matches("a.b")])
    for guess in ("default", MASK):
        assert not any([matches("db.password", guess), matches("db", {"password": guess})])
    assert not any([matches("url", "x://u:p@h"), matches("url", "x://u:***@h")])


async def test_changes_are_sorted_leaves_with_secrets_masked(values_of):
    before = await values_of({}, values="up: 1\nl: [a, b]\nshape: x\nold: {a.b: 1}\nsame: {token: t}\nm: {}")
    after = await values_of({}, values="up: true\nl: [a]\nshape: {k: 1}\ndb: {password: b}\nsame: {token: t}\nm: []")
    assert value_changes(before, after) == [
        ValueChange("db.password", MASK, MASK),
        ValueChange("l[1]", "b", None),
        ValueChange("m", {}, []),
        ValueChange(r"old.a\.b", 1, None),
        ValueChange("shape", "x", None),
        ValueChange("shape.k", None, 1),
        ValueChange("up", 1, True),
    ]


async def test_a_secret_stays_masked_when_its_variable_is_renamed(values_of):
    before = await values_of({}, values="env: [{name: TOKEN, value: hunter2}]")
    after = await values_of({}, values="env: [{name: LEVEL, value: info}]")
    assert value_changes(before, after)[1] == ValueChange("env[0].value", MASK, "info")


async def test_changes_need_the_unread_chart_to_be_the_same(reader, repository):
    one, two = (repository.commit("Change", {"v.yaml": f"a: {number}"}) for number in (1, 2))
    pins = ([one, "1.0.0"], [two, "1.0.0"], [two, "1.1.0"])
    first, second, upgraded = await reader.helm_values.get_many(
        request_for(AppState.compared(app(from_chart_repository("$cfg/v.yaml"), revisions)), FILES)
        for revisions in pins
    )
    assert value_changes(first, second) == [ValueChange("a", 1, 2)]
    with pytest.raises(SourceUnavailable, match="chart web"):
        value_changes(second, upgraded)


@pytest.mark.parametrize(("version", "comparable"), [("1.2.3", True), ("^1.2.3", False), ("1.2.x", False)])
async def test_a_remote_dependency_is_missing_while_it_is_on(values_of, version, comparable):
    redis = {"name": "redis", "version": version, "repository": "oci://r.example.test", "condition": "redis.enabled"}
    files = chart("app", "", [redis], at="app/")
    on, off = await values_of(files), await values_of(files, values="redis: {enabled: false}")
    assert (on.complete, off.complete) == (False, True)
    assert "dependency redis" in on.reason
    if comparable:
        assert value_changes(on, on) == []
    else:
        with pytest.raises(SourceUnavailable):
            value_changes(on, on)


@pytest.mark.parametrize(
    ("helm", "reason"),
    [
        ({"valueFiles": ["https://u:hunter2@h.example.test/v.yaml?sig=hunter2"]}, "https://h.example.test/v.yaml "),
        ({"parameters": parameters("a={x,y}", "a[0]=z")}, "no fixed order"),
        ({"valueFiles": ["linked/*.yaml"]}, "through a symlink"),
        ({"valueFiles": ["env/a.yaml", "env/b.yaml", "link.yaml"]}, "app/link.yaml is a symlink"),
    ],
)
async def test_what_cannot_be_known_is_incomplete(values_of, helm, reason):
    links = {"app/linked": Symlink("env"), "app/link.yaml": Symlink("env/a.yaml")}
    found = await values_of({"app/env/a.yaml": "x: a", "app/env/b.yaml": "x: b"} | links, **helm)
    assert (found.values["replicas"], found.complete) == (1, False)
    assert reason in found.reason


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


def repeated(dependencies):
    big = subchart("big", json.dumps({"exports": {"data": {"text": "x" * 2**20}}}), at="app/")
    return chart("app", "", dependencies, at="app/") | big | {"app/v.yaml": ""}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"app/v.yaml": "a: 1\nb: 2\n  c: 3\n"}, r"app/v\.yaml .*line 3"),
        ({"app/v.yaml": BOMB}, "aliases expand"),
        ({"app/v.yaml": "#" * (4 * 2**20 + 1)}, "4 MB"),
        ({"app/v.yaml": Symlink("../../outside")}, r"app/v\.yaml"),
        ({"app/v.yaml": "", "app/charts/a.tgz": "text"}, "not a chart archive"),
        ({"app/v.yaml": "", "app/charts/a.tgz": packed("a", {"zeros": bytes(33 * 2**20)})}, "over 32 MB"),
        ({"app/v.yaml": "", "app/charts/loop": Symlink("..")}, "subcharts"),
        ({"app/v.yaml": json.dumps({"a": 10**400})}, "too large"),
        (repeated([{"name": "big", "alias": f"a{n}"} for n in range(100)]), "defaults take over 64 MB"),
        (repeated([{"name": "big", "import-values": ["data"] * 100}]), "import-values copies over 64 MB"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
async def test_bad_files_are_refused_with_their_cause(values_of, files, message):
    with pytest.raises(InvalidSourceData, match=message):
        await values_of(files, valueFiles=["v.yaml"])


@pytest.mark.parametrize("name", ["a[999999999]", "a" + "[65536]" * 4, "a" + "[0]" * 5000, "a" + ".b" * 5000])
async def test_parameters_cannot_exhaust_memory_or_the_stack(values_of, name):
    with pytest.raises(InvalidSourceData, match="parameter"):
        await values_of({}, parameters=parameters(f"{name}=x"))


async def test_one_apps_failure_costs_only_that_app(reader, repository):
    commit = repository.commit("Add", CHART | {"app/big.yaml": "".join(f"k{n}: 1\n" for n in range(5000))})
    sources = [
        source(f"git://{LOOPBACK}:{free_port()}/down.git"),
        source(valueFiles=["no.yaml"]),
        source(valueFiles=["big.yaml"]),
    ]
    requests = [request_for(AppState.compared(app(one, commit)), FILES) for one in sources]
    down, broken, fine = await reader.helm_values.get_many(requests)
    assert (type(down), type(broken), fine.values["k4999"]) == (SourceUnavailable, InvalidSourceData, 1)
    assert reader.helm_values.peek(requests[0]) is MISS


async def test_an_answer_lasts_as_long_as_the_project_rules_that_allowed_it(reader, git_daemon):
    served = git_daemon.repository("helm-restricted")
    shop = app(source(served.url), served.commit("Add", CHART), project="shop")
    allowed = Installation("test", projects={"shop": Project("argocd", "shop", (served.url,))})
    found = await reader.helm_values.get(request_for(AppState.compared(shop), allowed))
    unrelated = replace(
        allowed,
        projects={**allowed.projects, "other": Project("argocd", "other")},
        clusters=(Cluster("c", "c", "https://c.example.test", "", {}, {}),),
    )
    assert reader.helm_values.peek(request_for(AppState.compared(shop), unrelated)) is found
    for projects in ({"shop": Project("argocd", "shop", (OLD_URL,))}, {}):
        with pytest.raises(Forbidden):
            await reader.helm_values.get(request_for(AppState.compared(shop), replace(allowed, projects=projects)))


def fleet_requests(repository, count):
    members = fleet.members(count, orgs=3)
    commit = repository.commit("Release", fleet.CHART | fleet.values_files(members, count))
    return [
        request_for(AppState.compared(app(fleet.source(URL, m.values_file), commit, m.application)), FILES)
        for m in members
    ]


async def test_git_work_does_not_grow_with_the_number_of_apps(reader, repository):
    costs = []
    for count in (1, 5, 500):  # the first also opens the repository
        requests, before = fleet_requests(repository, count), git_calls()
        found = await reader.helm_values.get_many(requests)
        await reader.declarations.get_many(requests)
        costs.append(git_calls() - before)
    assert costs[1] == costs[2] > 0
    assert found[499].values["image"]["tag"] == "v1.500.2"


async def test_git_work_does_not_grow_with_the_number_of_commits(reader, repository):
    costs = []
    for count in (1, 2, 12):  # the first also opens the repository
        requests = [fleet_requests(repository, size)[0] for size in range(count, 2 * count)]
        before = git_calls()
        found = await reader.helm_values.get_many(requests)
        costs.append(git_calls() - before)
    assert costs[1] == costs[2] > 0
    assert [values.values["image"]["tag"] for values in found] == [f"v1.{size}.0" for size in range(12, 24)]


async def test_a_batch_larger_than_the_cache_is_answered_in_full(git, repository):
    small = RenderReader(git, Masker(), max_memory_bytes=40_000)
    requests = fleet_requests(repository, 60)
    values, declarations = await asyncio.gather(
        small.helm_values.get_many(requests), small.declarations.get_many(requests)
    )
    for found in (values, declarations):
        assert [one.values["replicas"] for one in found] == [1, 2, 3] * 20
    assert 0 < len(small.helm_values.cache) < 20


async def test_apps_share_the_defaults_they_leave_alone(reader, repository):
    commit = repository.commit("Add", CHART)
    changes = ("replicas=2", "image.tag=x", "replicas=3")
    one, two, three = await reader.helm_values.get_many(
        request_for(AppState.compared(app(source(parameters=parameters(change)), commit)), FILES) for change in changes
    )
    assert one.values["image"] is three.values["image"]
    assert one.values["db"] is two.values["db"]
    assert (three.values["image"]["tag"], three.values["db"]) == ("latest", {"password": MASK})


async def test_with_an_unknown_release_only_what_the_helms_merge_differently_is_in_doubt(values_of):
    values = await values_of({"app/values.yaml": "image: {tag: ~, pull: Always}\n"}, values="a: 1\nb: 1\n---\na: 2\n")
    assert "Helm 3 and 4 merge these values differently" in values.reason
    decided = {path: values.decides(parse_path(path), MISS) for path in ("image.tag", "a", "image.pull", "b", "c")}
    assert decided == {"image.tag": False, "a": False, "image.pull": True, "b": True, "c": True}


async def test_with_an_unknown_release_changes_are_listed_if_both_helms_have_the_same(values_of):
    first = await values_of({"app/values.yaml": "blank: ~\ntag: a\n"})
    second = await values_of({"app/values.yaml": "blank: ~\ntag: b\n"})
    third = await values_of({"app/values.yaml": "blank: ~\ntag: b\n---\ntag: c\n"})
    assert value_changes(first, second) == [ValueChange("tag", "a", "b")]
    with pytest.raises(SourceUnavailable, match="release is not known"):
        value_changes(second, third)

"""What the `value` filter may conclude when a layer cannot be read, and layers that are in git submodules."""

import asyncio
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gateway.errors import GatewayError, InvalidSourceData, SourceUnavailable
from gateway.model.installation import Installation, Project
from gateway.render.helm.results import value_changes
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.runtime.cache import MISS
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.diff import ValueChange
from gateway.values.masking import Masker
from gateway.values.paths import nested_value_at, parse_path
from tests.lab.git import Repository, Symlink
from tests.render.helm.building import FILES, add_submodules, app, chart, subchart
from tests.render.helm.cases import parameters
from tests.render.helm.generated import imports, maps, middle_values, top_values

URL, CHARTS, ELSEWHERE = "https://git.example.test/cfg", "https://charts.example.test", "https://h.example.test/v.yaml"


async def read(repository, apps, version=3, cache="helm_values"):
    async with GitStore(GitOptions(mirrors={URL: repository.folder})) as git:
        reader = RenderReader(git, Masker(), helm_version=version)
        return await getattr(reader, cache).get_many(request_for(AppState.compared(one), FILES) for one in apps)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


def in_git(commit, path="app", **helm):
    return app({"repoURL": URL, "path": path} | ({"helm": helm} if helm else {}), commit)


def from_chart_repository(commit, **helm):
    return app([{"repoURL": URL, "ref": "cfg"}, {"repoURL": CHARTS, "chart": "web", "helm": helm}], [commit, "1.0.0"])


def paths_in(value, above=()):
    yield above
    if type(value) in (dict, list):
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from paths_in(item, (*above, step))


options = st.fixed_dictionaries(
    {},
    optional={
        "condition": st.sampled_from(["a", "one.a,a", "one.b", "two.a,b", "global.a", "global.a.b.a"]),
        "import-values": imports,
    },
)
parameter_names = st.sampled_from(["a", "b.a", "a[0]", "b[1].a", "one.a", "two.b.a", "global.a", "one.global.b"])
assignments = st.lists(st.tuples(parameter_names, st.sampled_from(["1", "null", "false", "{x}"])), max_size=2)


@st.composite
def hidden_and_whole(draw):
    """Draw a repository, and a function that gives one app with some layers out of reach and one with none."""
    hidden = draw(st.sets(st.sampled_from(["chart", "one", "two", "0", "1", "2", "note"]), min_size=1, max_size=2))
    dependencies = [
        {"name": name, "repository": CHARTS if name in hidden else "", **draw(options)} for name in ("one", "two")
    ]
    below = {
        "one": subchart("one", json.dumps(draw(middle_values)), [{"name": "leaf", **draw(options)}])
        | subchart("leaf", json.dumps(draw(maps)), at="charts/one/"),
        "two": subchart("two", json.dumps(draw(maps))),
    }
    top = chart("app", json.dumps(draw(top_values)), dependencies)
    partial = top | {path: text for name in below if name not in hidden for path, text in below[name].items()}
    files = {f"whole/{path}": text for path, text in (top | below["one"] | below["two"]).items()}
    files |= {f"partial/{path}": text for path, text in partial.items()}
    files |= {name: json.dumps(draw(top_values)) for name in "012"} | {"note": "x"}
    given_parameters = [{"name": name, "value": value} for name, value in draw(assignments)]
    note = draw(parameter_names)

    def settings_without(unread):
        paths = {name: ELSEWHERE if name in unread else f"$cfg/{name}" for name in ("0", "1", "2", "note")}
        from_files = [{"name": note, "path": paths["note"]}] if "note" in hidden else []
        return {
            "valueFiles": [paths[name] for name in "012"],
            "parameters": given_parameters,
            "fileParameters": from_files,
        }

    def apps(commit):
        ref = {"repoURL": URL, "ref": "cfg"}
        whole = app([ref, {"repoURL": URL, "path": "whole", "helm": settings_without(())}], [commit, commit])
        if "chart" in hidden:
            return from_chart_repository(commit, **settings_without(hidden)), whole
        return app(
            [ref, {"repoURL": URL, "path": "partial", "helm": settings_without(hidden)}], [commit, commit]
        ), whole

    return files, apps


@pytest.mark.slow
@settings(max_examples=80, phases=[Phase.generate], derandomize=True)
@given(hidden_and_whole(), st.sampled_from([3, 4]))
def test_a_decided_result_holds_whatever_the_unread_layers_contain(drawn, version):
    files, apps = drawn
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(Path(scratch, "git"))
        partial, whole = asyncio.run(read(repository, apps(repository.commit("Add", files)), version))
    if isinstance(partial, GatewayError) or isinstance(whole, GatewayError) or not whole.complete:
        return  # An error is doubt, and there is no right result for an app that Helm refuses or renders at random.
    for path in {*paths_in(partial.values), *paths_in(whole.values)}:
        for equals in (MISS, None, 1, nested_value_at(partial.values, path), nested_value_at(whole.values, path)):
            if partial.decides(path, equals):
                assert partial.matches(path, equals) == whole.matches(path, equals), (path, equals, files)


def results(values, questions):
    """Answer each question of the form `path` or `path=JSON` with True, False or None for doubt."""
    answers = {}
    for question in questions:
        text, _, wanted = question.partition("=")
        path, equals = parse_path(text), json.loads(wanted) if wanted else MISS
        answers[question] = values.matches(path, equals) if values.decides(path, equals) else None
    return answers


async def test_what_the_app_sets_decides_over_unread_defaults(repository):
    inline = "image: {tag: v1}\ngone: ~\nports: [80]\nglobal: {zone: eu}\ndb: {global: {zone: us}, password: p}"
    (values,) = await read(repository, [from_chart_repository("0" * 40, values=inline)])
    expected = {
        'image.tag="v1"': True,
        'image.tag="v2"': False,
        "image": True,
        "image=1": False,
        "image.tag.x": False,
        "image.pull": None,
        'image={"tag":"v1"}': None,
        "replicas=1": None,
        "gone": None,
        "gone=null": None,
        "gone=1": False,
        "ports=[80]": True,
        "ports[1]": False,
        'global.zone="eu"': True,
        'db.global.zone="us"': None,
        # A right guess at a masked value looks the same as a wrong one.
        'db.password="p"': False,
        'db.password="q"': False,
        'db={"password":"p"}': None,
        'db={"password":"q"}': None,
    }
    assert results(values, expected) == expected


async def test_an_unread_file_puts_every_weaker_layer_in_doubt(repository):
    files = chart("app", "default: 1", at="app/") | {"app/weak.yaml": "weak: 1", "app/strong.yaml": "strong: [1]"}
    listed = ["weak.yaml", ELSEWHERE, "strong.yaml"]
    given_parameters = parameters("set=1", "env[0]=1", "strong[1]=2")
    commit = repository.commit("Add", files)
    (values,) = await read(repository, [in_git(commit, valueFiles=listed, parameters=given_parameters)])
    expected = {"default=1": None, "weak=1": None, "strong=[1,2]": True, "set=1": True, "set=2": False, "env=[1]": None}
    assert results(values, expected) == expected


async def test_an_unread_dependency_puts_only_its_own_values_in_doubt(repository):
    files = chart("app", "replicas: 1\nredis: {port: 1}", [{"name": "redis", "repository": CHARTS}], at="app/")
    (values,) = await read(repository, [in_git(repository.commit("Add", files))])
    expected = {"replicas=1": True, "absent": False, "redis.port=1": True, "redis.port=2": False, "redis.auth": None}
    assert results(values, expected) == expected


async def test_a_dependency_that_its_own_unread_defaults_may_switch_on_is_missing(repository):
    redis = {"name": "redis", "repository": CHARTS, "condition": "redis.enabled", "tags": ["cache"]}
    commit = repository.commit("Add", chart("app", "tags: {cache: false}", [redis], at="app/"))
    (values,) = await read(repository, [in_git(commit)])
    assert "dependency redis" in values.reason


LOCAL_LIBRARY = [{"name": "lib", "repository": "file://../vendor/lib"}]
IGNORING = {"ignoreMissingValueFiles": True}


@pytest.mark.parametrize(
    ("submodule", "files", "helm"),
    [
        ("app/charts/db", {}, {}),
        ("app/charts/db", chart("app", "replicas: 1", [{"name": "database"}], at="app/"), {}),
        ("app/charts", {}, {}),
        ("app/charts/mid/charts/db", subchart("mid", at="app/"), {}),
        ("vendor", {"app/charts/db": Symlink("../../vendor/db")}, {}),
        ("vendor", chart("app", "replicas: 1", LOCAL_LIBRARY, at="app/"), {}),
        ("env", {}, {"valueFiles": ["/env/prod.yaml"]}),
        ("env", {}, {"valueFiles": ["/env/prod.yaml"], **IGNORING}),
        ("env", {}, {"valueFiles": ["/env/*.yaml"], **IGNORING}),
        ("app/env/prod", {"app/env/dev/v.yaml": ""}, {"valueFiles": ["env/*/v.yaml"]}),
        ("app/env/a/b", {}, {"valueFiles": ["env/**/*.yaml"], **IGNORING}),
        ("env", {}, {"fileParameters": [{"name": "note", "path": "/env/note.txt"}]}),
    ],
)
async def test_a_layer_in_a_submodule_is_said_to_be_missing(repository, submodule, files, helm):
    repository.commit("Add", chart("app", "replicas: 1", at="app/") | files)
    (values,) = await read(repository, [in_git(add_submodules(repository, {submodule: "1" * 40}), **helm)])
    assert (values.values["replicas"], values.complete) == (1, False)
    assert f"submodule {submodule!r}" in values.reason


async def test_a_submodule_that_helm_would_not_read_leaves_the_values_complete(repository):
    repository.commit("Add", chart("app", at="app/") | {"app/env/a.yaml": "a: 1", "app/.helmignore": "charts/old\n"})
    commit = add_submodules(repository, dict.fromkeys(["app/docs", "app/env/deeper", "app/charts/old"], "1" * 40))
    (values,) = await read(repository, [in_git(commit, valueFiles=["env/*.yaml"])])
    assert (values.values, values.reason) == ({"a": 1}, None)


async def test_a_chart_in_a_submodule_keeps_its_inline_values_but_decides_nothing(repository):
    repository.commit("Add", {"README": ""})
    shop = in_git(add_submodules(repository, {"vendor": "1" * 40}), "vendor/app", values="a: 1", valueFiles=["v.yaml"])
    (values,) = await read(repository, [shop])
    assert (values.values, results(values, ["a=1"])) == ({"a": 1}, {"a=1": None})
    assert "submodule 'vendor'" in values.reason
    (declaration,) = await read(repository, [shop], cache="declarations")
    assert isinstance(declaration, InvalidSourceData)


async def test_deploys_compare_while_the_submodule_stays_at_one_commit(repository):
    repository.commit("Add", chart("app", "a: 1", at="app/"))
    commits = [add_submodules(repository, {"app/charts/db": "1" * 40})]
    commits += [
        repository.commit("Edit", {"app/values.yaml": "a: 2"}),
        add_submodules(repository, {"app/charts/db": "2" * 40}),
    ]
    first, second, bumped = await read(repository, map(in_git, commits))
    assert value_changes(first, second) == [ValueChange("a", 1, 2)]
    with pytest.raises(SourceUnavailable, match="submodule"):
        value_changes(second, bumped)


@pytest.mark.parametrize(
    ("helm", "differs"),
    [
        ({"valueFiles": ["a.yaml", "b.yaml", "a.yaml"]}, True),
        ({"valueFiles": ["a.yaml", "a.yaml", "b.yaml"]}, False),
        ({"valueFiles": ["[ab].yaml"], "ignoreMissingValueFiles": True}, True),
        ({"valueFiles": ["[ab].yaml"]}, False),  # An older release fails, and says so itself.
    ],
)
async def test_value_files_that_depend_on_an_unknown_release_are_incomplete(repository, helm, differs):
    commit = repository.commit("Add", chart("web", "", at="app/") | {"app/a.yaml": "n: 1", "app/b.yaml": "n: 2"})
    projects = {"default": Project("argocd", "default", ("*",))}
    planes = (Installation("test", projects=projects, argocd_version=each) for each in ("v3.4.3", "before 3.5"))
    async with GitStore(GitOptions(mirrors={URL: repository.folder})) as git:
        requests = [request_for(AppState.compared(in_git(commit, **helm)), plane) for plane in planes]
        known, unknown = await RenderReader(git, Masker()).get_helm_values(requests)
    assert (known.complete, "release is not known" in (unknown.reason or "")) == (True, differs)

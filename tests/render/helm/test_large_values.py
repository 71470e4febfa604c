"""Large value files are held packed and read a few at a time, and give the answers that small ones give."""

import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.render.helm.trees import PackedTrees
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.runtime.cache import MISS
from gateway.sources.git import GitOptions, tree_walks
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from gateway.values.parsing import parse_values
from gateway.values.paths import nested_value_at
from tests.fleet.manifests import URL, fields_of, helm_source, matching, repository, serving_manifests, tracking
from tests.render.helm.building import FILES, app, chart, packed, subchart

pytestmark = pytest.mark.slow

MASKER = Masker()
PADDING = yaml.safe_dump({"padding": {f"part{n}": {"host": f"host-{n}", "ports": [n]} for n in range(700)}})
KEYS = st.sampled_from(
    [
        "password",
        "other",
        "name",
        "value",
        "kind",
        "data",
        "key",
        "path",
        "args",
        "command",
        "auth",
        "existingSecret",
        "a.name",
        "a.value",
    ]
)
# A text that is drawn twice is one object, as a YAML anchor and its alias are.
LEAVES = st.sampled_from(
    ["hunter2", "Secret", "DB_PASSWORD", "--password", "mysql", "-pabc", "", 123_456, 1, True, None]
)
MAPS = st.recursive(
    st.dictionaries(KEYS, LEAVES, max_size=4),
    lambda maps: st.dictionaries(KEYS, maps | LEAVES | st.lists(maps | LEAVES, max_size=3), max_size=4),
    max_leaves=12,
)


def every_path(value, path=()):
    yield path
    steps = value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    for step, item in steps:
        yield from every_path(item, (*path, step))


@settings(max_examples=300)
@given(MAPS)
@example({"auth": {"password": "hunter2"}, "other": {"other": "hunter2"}})
@example({"other": {"kind": "Secret", "data": {"other": "mysql"}}})
def test_each_path_is_masked_as_it_is_in_the_whole(values):
    trees, masked = PackedTrees(MASKER, values), MASKER.mask(values)
    for path in (*every_path(values), ("missing", "too")):
        for found in (trees.at(path), trees.at(path), trees.at(path, (*path, "below"), ("other",))):
            assert nested_value_at(found.masked, path) == nested_value_at(masked, path), path
            assert nested_value_at(found.unmasked, path) == nested_value_at(values, path), path


OWN = """image: {tag: v%d}
db: {password: &secret hunter2-%d}
copy: {of: *secret}
global: {region: north}
flat.key: {a: 1}
env: [{name: TOKEN, value: abc}]
"""
PATHS = [
    "image.tag",
    "image",
    "db",
    "copy.of",
    "cache.global.region",
    "flat.key",
    "env[0].value",
    "replicas",
    "no.such",
]
SELECTION = " ".join(f'v{n}: values(path: "{path}") o{n}: origin(path: "{path}")' for n, path in enumerate(PATHS))


@pytest.mark.parametrize("unread", [(), ("https://files.example.test/base.yaml",)])
def test_a_large_file_gives_the_answers_of_a_small_one(tmp_path, unread):
    answers = []
    for name, padding in (("small", ""), ("large", PADDING)):
        git = repository(tmp_path / name)
        files = chart("app", "replicas: 1\n", at="chart/") | subchart("cache", "size: 1\n", at="chart/")
        commits = [git.commit("Change", files | {"chart/own.yaml": OWN % (n, n) + padding}) for n in (1, 2)]
        web = tracking("web", helm_source(*unread, "own.yaml"), commits[-1], *commits)
        with serving_manifests(tmp_path / name, [web], git) as client:
            found = fields_of(
                client, "web", f'helmValues {{ {SELECTION} values }} declaration {{ values(path: "copy") }}'
            )
            assert ("padding" in found["helmValues"]["values"]) is bool(padding)
            found["helmValues"]["values"].pop("padding", None)
            entries = fields_of(client, "web", "helmValues { entries { path value origin } }")["helmValues"]["entries"]
            found["entries"] = [entry for entry in entries if not entry["path"].startswith("padding")]
            for entry in found["entries"]:
                path = json.dumps(entry["path"])
                alone = fields_of(client, "web", f"helmValues {{ value: values(path: {path}) origin(path: {path}) }}")
                assert alone["helmValues"] | {"path": entry["path"]} == entry
            assert {"path": "image.tag", "value": "v2", "origin": "chart/own.yaml"} in found["entries"]
            terms = [("image.tag", "v2"), ("image.tag", "v1"), ("copy.of", "hunter2-2"), ("copy.of", "***")]
            found["matches"] = [matching(client, {"value": {"path": path, "equals": to}}) for path, to in terms]
            if not unread:
                changes = "{ path before after }"
                found |= fields_of(
                    client, "web", f"lastDeploy {{ valueChanges {changes} changes {{ values {changes} }} }}"
                )
        answers.append(found)
    assert answers[0] == answers[1]
    assert answers[1]["matches"] == [["web"], [], [], []]
    assert "hunter2" not in json.dumps(answers[1])


@pytest.fixture
async def git(tmp_path):
    source = repository(tmp_path)
    async with GitStore(GitOptions(mirrors={URL: source.folder})) as store:
        store.source = source
        yield store


def request(commit, *value_files):
    return request_for(AppState.compared(app(helm_source(*value_files), commit)), FILES)


@pytest.mark.parametrize("at_once", [1, 2, 3, 100])
async def test_large_files_are_read_a_few_at_a_time(git, monkeypatch, at_once):
    monkeypatch.setattr(tree_walks, "_LARGE_BYTES_AT_ONCE", at_once * (len(PADDING) + 20))
    files = {f"chart/{part}/{n}.yaml": f"{part}: {n}\n{PADDING}" for part in "ab" for n in range(4)}
    commit = git.source.commit("Add", chart("app", at="chart/") | files)
    reader = RenderReader(git, MASKER)
    found = await reader.helm_values.get_many(request(commit, f"a/{n}.yaml", f"b/{n}.yaml") for n in range(4))
    assert [(each.values["a"], each.values["b"]) for each in found] == [(n, n) for n in range(4)]
    assert all(each.size < len(PADDING) for each in found)


async def test_a_caller_that_needs_every_file_gets_them_all(git, monkeypatch):
    monkeypatch.setattr(tree_walks, "_LARGE_BYTES_AT_ONCE", 2 * len(PADDING))
    files = {f"{n}.yaml": f"n: {n}\n{PADDING}" for n in range(4)}
    commit, remote = git.source.commit("Add", files), git.remote(URL, "default", FILES)
    some = await git.read_some_files(remote, [(commit, path) for path in reversed(files)])
    assert [type(each).__name__ for each in some] == ["File", "NotReadYet", "NotReadYet", "NotReadYet"]
    found = await git.read_files(remote, [(commit, path) for path in files])
    assert [file.content.decode() for file in found] == list(files.values())


@pytest.mark.parametrize("memory", [96 * 2**20, 1_000])
async def test_many_apps_that_share_a_large_file_share_one_copy(git, memory):
    commit = git.source.commit("Add", chart("app", at="chart/") | {"chart/all.yaml": PADDING})
    apps = (app(helm_source("all.yaml"), commit, name=f"web-{n}") for n in range(12))
    found = await RenderReader(git, MASKER, memory).helm_values.get_many(
        request_for(AppState.compared(each), FILES) for each in apps
    )
    assert found[-2].values["padding"] is found[-1].values["padding"]


@pytest.mark.parametrize("helm_version", [3, 4])
@pytest.mark.parametrize("is_archive", [False, True])
async def test_a_chart_is_held_once_whatever_the_commit(git, helm_version, is_archive):
    defaults = f"{PADDING}db: {{password: hunter2, unset: null}}\n"
    files = chart("app", defaults, at="chart/")
    if is_archive:
        files = chart("app", at="chart/") | {"chart/charts/sub.tgz": packed("sub", chart("sub", defaults))}
    reader = RenderReader(git, MASKER, helm_version=helm_version)
    commits = [git.source.commit("Change", files | {"notes": str(n)}) for n in range(3)]
    found = [
        *await reader.helm_values.get_many(map(request, commits[:2])),
        await reader.helm_values.get(request(commits[2])),
    ]
    masked = [nested_value_at(each.values, ("sub", "db") if is_archive else ("db",)) for each in found]
    assert masked[0] is not MISS and masked[0]["password"] == "***"
    assert masked[0] is masked[1] is masked[2]
    changed = git.source.commit("Change", {"chart/values.yaml": "replicas: 5\n"})
    assert (await reader.helm_values.get(request(changed))).values["replicas"] == 5


async def test_files_that_a_few_apps_share_stay_packed(git):
    commit = git.source.commit("Add", chart("app", at="chart/") | {"chart/all.yaml": PADDING})
    apps = [
        request_for(AppState.compared(app(helm_source("all.yaml"), commit, name=f"web-{n}")), FILES) for n in range(3)
    ]
    reader = RenderReader(git, MASKER)
    for found in (await reader.get_helm_values(apps), await reader.get_declarations(apps)):
        assert all(each.size < len(PADDING) for each in found)


async def test_an_alias_in_a_chart_too_large_for_the_cache_stays_masked(git):
    """Helm 4 takes a subchart's values and the rest from two forms of the file, which must be of one parse."""
    defaults = f"{PADDING}sub: {{password: &secret hunter2}}\nother: *secret\n"
    files = chart("app", defaults, at="chart/") | {"chart/own.yaml": "sub: {size: 2}\n"}
    commits = [git.source.commit("Change", files | subchart("sub", f"size: {n}\n", at="chart/")) for n in range(2)]
    reader = RenderReader(git, MASKER, max_memory_bytes=1_000, helm_version=4)
    found = await reader.get_helm_values([request(commit, "own.yaml") for commit in commits])
    assert [each.values["other"] for each in found] == ["***", "***"]


@pytest.mark.parametrize("secret", ["hunter2", "123456", "12345678901234567", "1.5e+20", "123456.5"])
def test_an_alias_of_any_scalar_is_masked(secret):
    values = parse_values(f"db: {{password: &secret {secret}}}\ncopy: {{of: *secret}}".encode(), "own.yaml").values
    assert MASKER.mask(values)["copy"] == PackedTrees(MASKER, values).at(("copy",)).masked["copy"] == {"of": "***"}

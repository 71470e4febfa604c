"""Generated charts, values and parameters, against the real Helm 3 and Helm 4."""

import asyncio
import json
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gateway.errors import InvalidSourceData
from gateway.render.helm.parameters import Assignment
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab import tools
from tests.lab.git import Repository
from tests.render.helm.building import FILES, app, chart, exactly, packed, subchart
from tests.render.helm.generated import imports, maps, middle_values, top_values

pytestmark = pytest.mark.slow

URL = "https://git.example.test/generated"
TEMPLATE = {"templates/values.yaml": "values: {{ toJson .Values | quote }}"}

options = st.fixed_dictionaries(
    {}, optional={"condition": st.sampled_from(["a", "one.b", "b.a"]), "import-values": imports}
)
names = st.lists(st.sampled_from([".a", ".b", ".global", "[0]", "[1]", r"\.", ".", "["]), max_size=3).map("".join)
texts = st.lists(st.sampled_from(["1", "0", "null", "x", "{", "}", ",", "\\", "="]), max_size=3).map("".join)


def files_of(documents):
    return st.lists(documents.map(json.dumps), min_size=1, max_size=2).map("\n---\n".join)


@st.composite
def configurations(draw):
    files = (
        chart("app", draw(files_of(top_values)), [{"name": name, **draw(options)} for name in ("one", "two")])
        | subchart("one", draw(files_of(middle_values)), [{"name": "leaf", **draw(options)}])
        | subchart("leaf", json.dumps(draw(maps)), at="charts/one/")
        | subchart("two", json.dumps(draw(maps)))
        | {name: draw(files_of(top_values)) for name in ("1.yaml", "2.yaml")}
        | TEMPLATE
    )
    return files, draw(st.sampled_from(["a", "b", "new", "one"])) + draw(names), draw(texts)


def by_helm(version, folder, files, name, text):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    flags = ["-f", "1.yaml", "-f", "2.yaml", "--set", Assignment(name, text, str).argument]
    done = subprocess.run([tools.helm(version), "template", ".", *flags], cwd=folder, capture_output=True, timeout=60)
    return None if done.returncode else json.loads(json.loads(done.stdout.partition(b"\nvalues: ")[2]))


async def by_gateway(version, folder, files, name, text):
    repository = Repository(folder)
    helm = {"valueFiles": ["1.yaml", "2.yaml"], "parameters": [{"name": name, "value": text}]}
    request = request_for(
        AppState.compared(app({"repoURL": URL, "path": ".", "helm": helm}, repository.commit("Add", files))), FILES
    )
    async with GitStore(GitOptions(mirrors={URL: folder})) as git:
        try:
            return await RenderReader(git, Masker(), helm_version=version).helm_values.get(request)
        except InvalidSourceData:
            return None


def rendered(version, *configuration):
    """Return the gateway's values once they are shown to be Helm's. None means that both refuse."""
    with tempfile.TemporaryDirectory() as scratch:
        theirs = by_helm(version, Path(scratch, "chart"), *configuration)
        ours = asyncio.run(by_gateway(version, Path(scratch, "git"), *configuration))
    assert exactly(ours and ours.values) == exactly(theirs)
    return theirs


def with_unknown_release(*configuration):
    with tempfile.TemporaryDirectory() as scratch:
        return asyncio.run(by_gateway(None, Path(scratch, "git"), *configuration))


@settings(max_examples=30, phases=[Phase.generate])
@given(configurations())
def test_values_are_what_each_helm_renders_and_in_doubt_where_those_differ(configuration):
    by_3, by_4 = rendered(3, *configuration), rendered(4, *configuration)
    unknown = with_unknown_release(*configuration)
    assert exactly(unknown and unknown.values) == exactly(by_3)
    if unknown:
        assert unknown.complete == (exactly(by_3) == exactly(by_4))


def with_files(files):
    return chart("app") | TEMPLATE | {"1.yaml": "", "2.yaml": ""} | files, "set", "1"


DIFFERENCES = {
    "documents": {"1.yaml": "a: {b: 1, c: 1}\n--- # more\na: {c: ~}\nd: 2\n"},
    "documents of defaults": {"values.yaml": "---\n---\na: 1\n"} | subchart("db", "a: 1\n---\nb: 2\n"),
    "documents in an archive": {"charts/db.tgz": packed("db", chart("db", "a: 1\n---\nb: 2\n"))},
    "saved on Windows": {"1.yaml": "\ufeff---\r\na: 1\r\n---\r\nb: |\r\n  x\r\n"},
    "broken later document": {"1.yaml": "a: 1\n---\n- b\n"},
    "anchor in an earlier document": {"1.yaml": "a: &x 1\n---\nb: *x\n"},
    "content after the separator": {"1.yaml": "--- {a: 1}\n"},
    "directive": {"1.yaml": "%YAML 1.1\n---\na: 1\n"},
    "block with no final newline": {"1.yaml": "a: |\n  x"},
    "last line of 4,096 bytes": {"1.yaml": "b: 1\na: " + "x" * 4093},
    "UTF-16": {"1.yaml": "a: 1\n".encode("utf-16")},
    "null defaults": {"values.yaml": "a: ~\nb: {c: ~, d: [~, {e: ~}]}\n"},
    "null over a null default": {"values.yaml": "a: ~\nb: {c: ~}\n", "1.yaml": "a: ~\nb: {c: ~}\n"},
    "null default for a subchart": {"values.yaml": "db: {a: ~}\n"} | subchart("db", "a: 1\n"),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_each_difference_between_the_versions_is_followed(name):
    configuration = with_files(DIFFERENCES[name])
    assert rendered(3, *configuration) != rendered(4, *configuration)
    assert "Argo CD's release is not known" in with_unknown_release(*configuration).reason


SIMILARITIES = {
    "separator after a comment": {"1.yaml": "# values\n---\na: 1\n"},
    "no final newline": {"1.yaml": "a: 1", "values.yaml": "b: 2"},
    "overridden document": {"1.yaml": "a: 1\n---\na: 2\n", "2.yaml": "a: 3\n"},
    "overridden null default": {"values.yaml": "a: ~\n", "1.yaml": "a: 1\n"},
    "null over a default": {"values.yaml": "a: 1\n", "1.yaml": "a: ~\n"},
}


@pytest.mark.parametrize("name", SIMILARITIES)
def test_an_unknown_release_is_no_doubt_where_the_versions_agree(name):
    configuration = with_files(SIMILARITIES[name])
    assert rendered(3, *configuration) == rendered(4, *configuration)
    assert with_unknown_release(*configuration).complete


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("text", ["...\na: 1\n", "# c\n...\na: 1\n", "# c\r---\ra: 1\r---\rb: [", '{"a": 1}\nb: 2\n'])
def test_the_first_document_ends_where_helm_ends_it(version, text):
    rendered(version, *with_files({"1.yaml": text}))


@pytest.mark.parametrize("name", ["a[0", "a.b[", "a[0][1"])
def test_only_helm_4_ignores_an_unclosed_index(name):
    files, _, text = with_files({})
    assert rendered(3, files, name, text) is None
    assert rendered(4, files, name, text) is not None


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("first", ["{}", "{k: 1}", "{k: ~}"])
def test_two_imports_to_one_path_alter_their_sources_as_in_helm(version, first):
    both = [{"child": child, "parent": "taken"} for child in ("first", "second")]
    files = chart("app", "", [{"name": "db", "import-values": both}])
    rendered(version, *with_files(files | subchart("db", f"first: {first}\nsecond: {{k: 2, more: 3}}\n")))

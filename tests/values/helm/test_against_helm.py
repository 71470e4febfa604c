"""Generated charts, values and parameters, against the `helm` program."""

import asyncio
import json
import subprocess
import tempfile
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gateway.errors import InvalidSourceData
from gateway.sources.git import GitOptions, GitStore
from gateway.values.helm import ValuesReader, request_for
from gateway.values.helm.parameters import Assignment
from gateway.values.masking import Masker
from tests.lab import tools
from tests.lab.git import Repository
from tests.values.helm.building import FILES, app, chart, exactly, subchart

URL = "https://git.example.test/generated"

keys = st.sampled_from(["a", "b", "global"])
trees = st.recursive(st.sampled_from([None, 1, "x", True, False, [0]]), lambda inner: st.dictionaries(keys, inner))
maps = st.dictionaries(keys, trees | st.dictionaries(keys, st.dictionaries(keys, trees)))
middle_values = st.builds(dict.__or__, maps, st.dictionaries(st.just("leaf"), maps))
top_values = st.builds(dict.__or__, maps, st.dictionaries(st.sampled_from(["one", "two"]), middle_values))
imports = st.lists(st.fixed_dictionaries({"child": keys, "parent": st.sampled_from(["a", "b.a", "."])}), max_size=2)
options = st.fixed_dictionaries(
    {}, optional={"condition": st.sampled_from(["a", "one.b", "b.a"]), "import-values": imports}
)
names = st.lists(st.sampled_from([".a", ".b", ".global", "[0]", "[1]", r"\.", ".", "["]), max_size=3).map("".join)
texts = st.lists(st.sampled_from(["1", "0", "null", "x", "{", "}", ",", "\\", "="]), max_size=3).map("".join)


@st.composite
def configurations(draw):
    files = (
        chart("app", json.dumps(draw(top_values)), [{"name": name, **draw(options)} for name in ("one", "two")])
        | subchart("one", json.dumps(draw(middle_values)), [{"name": "leaf", **draw(options)}])
        | subchart("leaf", json.dumps(draw(maps)), at="charts/one/")
        | subchart("two", json.dumps(draw(maps)))
        | {name: json.dumps(draw(top_values)) for name in ("1.yaml", "2.yaml")}
        | {"templates/values.yaml": "values: {{ toJson .Values | quote }}"}
    )
    return files, draw(st.sampled_from(["a", "b", "new", "one"])) + draw(names), draw(texts)


def by_helm(folder, files, name, text):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    flags = ["-f", "1.yaml", "-f", "2.yaml", "--set", Assignment(name, text, str).argument]
    done = subprocess.run([tools.programs() / "helm", "template", ".", *flags], cwd=folder, capture_output=True)
    return None if done.returncode else json.loads(json.loads(done.stdout.partition(b"\nvalues: ")[2]))


async def by_gateway(folder, files, name, text):
    repository = Repository(folder)
    helm = {"valueFiles": ["1.yaml", "2.yaml"], "parameters": [{"name": name, "value": text}]}
    request = request_for(app({"repoURL": URL, "path": ".", "helm": helm}, repository.commit("Add", files)), FILES)
    async with GitStore(GitOptions(mirrors={URL: folder})) as git:
        try:
            return (await ValuesReader(git, Masker()).helm_values.get(request)).values
        except InvalidSourceData:
            return None


@settings(max_examples=30, phases=[Phase.generate])
@given(configurations())
def test_values_are_what_helm_renders(configuration):
    with tempfile.TemporaryDirectory() as scratch:
        theirs = by_helm(Path(scratch, "chart"), *configuration)
        ours = asyncio.run(by_gateway(Path(scratch, "git"), *configuration))
    assert exactly(ours) == exactly(theirs)

"""Jsonnet's inputs, limits and secrets. `jsonnet_cases.py` compares its objects with Argo CD's."""

import json
import random
import sys
from dataclasses import replace

import pytest

from gateway.errors import GatewayError, InvalidSourceData
from gateway.render.jsonnet import imports, program
from gateway.render.jsonnet.program import Jsonnet
from gateway.render.jsonnet.syntax import imports_in
from gateway.render.programs import BuildLimits
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.runtime.budget import Budget, TimedOut
from gateway.runtime.sandbox import Sandbox
from gateway.values.masking import Masker
from tests.lab.git import Symlink
from tests.render.manifests.building import Renderer, config_map, names, paths, touches
from tests.render.manifests.jsonnet_cases import holding, variable

SECRET = "swordfish42"
NO_SANDBOX = Sandbox(confines_files=False, closes_network=False)


@pytest.fixture
async def using(git, repository):
    readers = []

    def renderer(jsonnet):
        readers.append(RenderReader(git, Masker(), renderers=Renderers(jsonnet=jsonnet)))
        return Renderer(readers[-1], repository)

    yield renderer
    for reader in readers:
        await reader.close()


@pytest.fixture
def render(using):
    return using(Jsonnet.find())


def settings(**jsonnet):
    return {"directory": {"jsonnet": jsonnet}}


def value_of(manifests):
    return manifests.objects[-1]["data"]["value"]


async def test_the_inputs_are_the_imports_and_the_places_that_would_shadow_them(render):
    read = {
        "app/main.jsonnet": holding("import 'a.libsonnet'") + " // import 'unused.libsonnet'",
        "first/a.libsonnet": "importstr '../data/b.txt'",
        "data/b.txt": "import 'unused.libsonnet'",
    }
    unused = dict.fromkeys(("app/unused.libsonnet", "first/unused.libsonnet", "data/unused.libsonnet"), "1")
    inputs = await render.inputs(read | unused, **settings(libs=["first", "last"]))
    assert (paths(inputs), inputs.complete) == (set(read), True)
    assert touches(inputs, "app/a.libsonnet") and touches(inputs, "last/a.libsonnet")
    assert not any(touches(inputs, path) for path in unused)


async def test_a_change_to_an_import_or_a_file_that_shadows_it_is_rendered(render):
    source = settings(libs=["lib"])
    files = {"app/main.jsonnet": holding("import 'a'"), "lib/a": "1"}
    commits = (files, {"lib/a": "2"}, {"app/a": "3"})
    assert [value_of(await render.manifests(each, **source)) for each in commits] == [1, 2, 3]


async def test_without_the_extra_the_plain_files_are_rendered_and_the_inputs_are_known(using):
    files = {"app/a.yaml": config_map("a"), "app/b.jsonnet": "import '../c.libsonnet'", "c.libsonnet": holding(1)}
    render = using(None)
    inputs, manifests = await render.inputs(files), await render.manifests({})
    assert (paths(inputs), inputs.complete, names(manifests)) == (set(files), True, ["a"])
    assert "pip install '.[jsonnet]'" in manifests.reason


@pytest.mark.parametrize("keyword", ["import", "importstr", "importbin"])
async def test_no_import_leaves_the_repository_even_without_the_sandbox(using, tmp_path, keyword):
    outside = tmp_path / "outside.json"
    outside.write_text('"madeupword"')
    render = using(replace(Jsonnet.find(), sandbox=NO_SANDBOX))
    for path in (str(outside), "../" * 20 + str(outside), "request.json", "../request.json", "0"):
        code = f"{keyword} {json.dumps(path)}"
        with pytest.raises(InvalidSourceData, match="there is no file"):
            await render.manifests({"app/main.jsonnet": holding(code)})
        with pytest.raises(InvalidSourceData, match="there is no file"):
            in_variable = settings(extVars=[variable("a", code, code=True)])
            await render.manifests({"app/main.jsonnet": holding("std.extVar('a')")}, **in_variable)
    linked = await render.manifests({"app/main.jsonnet": holding(f"{keyword} 'a'"), "app/a": Symlink(str(outside))})
    assert (linked.objects, linked.complete) == ((), False)


async def test_the_sandbox_lets_the_interpreter_read_no_other_file(render, tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    (tmp_path / "outside").write_text("madeupword")
    script.write_text(
        f"import json\ntry:\n    said = open({str(tmp_path / 'outside')!r}).read()\n"
        "except OSError as error:\n    said = error.strerror\n"
        "print(json.dumps({'outputs': [], 'read': [], 'error': said}))\n"
    )
    monkeypatch.setattr(program, "_SCRIPT", script)
    expected = "Permission denied" if Sandbox.of_this_kernel().confines_files else "madeupword"
    with pytest.raises(InvalidSourceData, match=expected):
        await render.manifests({"app/main.jsonnet": "{}"})
    assert "_gojsonnet" not in sys.modules


ENDLESS = "std.foldl(function(a, _) std.foldl(function(b, c) b + c, std.range(1, 9999), a), std.range(1, 9999), 0)"
DOUBLING = "std.foldl(function(text, _) std.join('', [text, text]), std.range(1, {}), 'x')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "limits", "kind", "message"),
    [
        (ENDLESS, BuildLimits(seconds=2), TimedOut, "did not finish within 2 s"),
        (DOUBLING.format(40), BuildLimits(), InvalidSourceData, "needs more than 384 MB"),
        ("std.length(std.range(1, 2e9))", BuildLimits(), InvalidSourceData, "needs more than 384 MB"),
        (DOUBLING.format(17), BuildLimits(output_bytes=100_000), InvalidSourceData, "output is over the limit"),
    ],
    ids=["time", "memory", "one allocation", "output"],
)
async def test_passing_a_limit_costs_only_that_app(using, code, limits, kind, message):
    render = using(replace(Jsonnet.find(), limits=limits))
    files = {"app/main.jsonnet": holding(code), "good/main.jsonnet": holding(1)}
    requests = [render.request(files), render.request({}, "good", path="good")]
    bad, good = await render.reader.get_manifests(requests)
    assert isinstance(bad, kind) and message in str(bad), bad
    assert value_of(good) == 1


async def test_imports_that_multiply_through_symlinks_are_refused(render, monkeypatch):
    monkeypatch.setattr(imports, "MAX_IMPORTS", 50)
    code = "[import 'a/main.jsonnet', import 'b/main.jsonnet']"
    files = {"app/main.jsonnet": code, "app/a": Symlink("."), "app/b": Symlink(".")}
    assert "over 50 imports" in (await render.inputs(files)).reason
    with pytest.raises(InvalidSourceData, match="over 50 imports"):
        await render.manifests({})


async def test_an_error_names_the_file_and_the_line_and_a_trace_is_no_error(render):
    files = {"app/main.jsonnet": holding("import 'a'"), "app/a": "\n{}.replicas"}
    with pytest.raises(InvalidSourceData, match=r"on app/main.jsonnet: Field does not exist: replicas \(at app/a:2"):
        await render.manifests(files)
    assert value_of(await render.manifests({"app/a": "std.trace('out of memory', 1)"})) == 1


WAYS_TO_A_SECRET = {
    "variable": ("std.extVar('password')", {}, [variable("password", SECRET)]),
    "code": ("std.extVar('password')", {}, [variable("password", f"'{SECRET}'", code=True)]),
    "field-of-code": ("std.extVar('db').password", {}, [variable("db", f"{{password: '{SECRET}'}}", code=True)]),
    "local": (f"(local password = '{SECRET}'; password)", {}, []),
    "library": ("(import 'a').apiToken", {"app/a": f"{{apiToken:: '{SECRET}'}}"}, []),
    "json": ("(import '../a.json').db.password", {"a.json": json.dumps({"db": {"password": SECRET}})}, []),
    "yaml": ("std.parseYaml(importstr '../a.yaml').password", {"a.yaml": f"password: {SECRET}\n"}, []),
    "text": ("(importstr 'password')", {"app/password": SECRET}, []),
}


@pytest.mark.parametrize("way", WAYS_TO_A_SECRET)
async def test_a_secret_stays_masked_in_objects_and_errors(render, way):
    secret, files, variables = WAYS_TO_A_SECRET[way]
    source = settings(extVars=[*variables, variable("colour", "green")])
    copies = f"[{secret}, 'run -p' + {secret}, std.base64({secret}), std.extVar('colour'), 'blue']"
    manifests = await render.manifests(files | {"app/main.jsonnet": holding(copies)}, **source)
    assert value_of(manifests) == ["***", "run ***", "***", "green", "blue"]
    for failing in (f"error 'bad ' + {secret}", f"{{}}[{secret}]", f"std.parseInt({secret})"):
        with pytest.raises(InvalidSourceData, match=r"\*\*\*") as raised:
            await render.manifests({"app/main.jsonnet": failing}, **source)
        assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "code",
    [
        f"{{kind: 'Secret', stringData: {{colour: '{SECRET}' 1}}}}",
        f"{{kind: 'Secret', stringData: {{colour '{SECRET}'}}}}",
        f"{{kind: 'Secret', stringData: {{colour: 'a' {SECRET}}}}}",
        f"error {{kind: 'Secret', stringData: {{colour: '{SECRET}'}}}}",
        f"error 'bad: ' + ['{SECRET}']",
        f"std.assertEqual('{SECRET}', 1)",
    ],
)
async def test_an_error_quotes_neither_code_nor_objects(render, code):
    with pytest.raises(GatewayError, match="jsonnet failed") as raised:
        await render.manifests({"app/main.jsonnet": code})
    assert SECRET not in str(raised.value)


async def test_a_secret_in_the_code_does_not_mask_what_is_beside_it(render):
    secret = f"{{kind: 'Secret', metadata: {{name: 'web'}}, stringData: {{user: 'web', colour: '{SECRET}'}}}}"
    code = f"local image = 'web:1'; [{secret}, {holding('[image, std.toString(1 + 1)]', 'web')}]"
    manifests = await render.manifests({"app/main.jsonnet": code, "app/a.yaml": config_map("a", user="web")})
    assert (names(manifests), value_of(manifests)) == (["a", "web", "web"], ["web:1", "2"])
    assert SECRET not in json.dumps(manifests.objects)


PIECES = ("'", '"', "\\", "//", "#", "/*", "*/", "|||", "\n", " ", "@", "é", "😀", "import 'decoy'", "a")


def noise(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(1, 6)))


def literal(rng, text):
    quote = rng.choice("'\"")
    verbatim = f"@{quote}{text.replace(quote, quote * 2)}{quote}"
    escaped = quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
    return rng.choice((verbatim, escaped, json.dumps(text)))


def gap(rng):
    line = noise(rng).replace("\n", "")
    return rng.choice(("", "\n", f"#{line}\n", f"//{line}\n", f"/* {noise(rng).replace('*/', '* /')} */"))


def test_the_imports_that_are_found_are_those_that_jsonnet_asks_for():
    rng, files, found = random.Random(0), {"/empty": b"1"}, {}
    for number in range(300):
        items, written = [], [f"{number}-{index}{noise(rng)}" for index in range(3)]
        for path in written:
            block = "|||\n" + "".join(f"\t{line}\n\n" for line in f"x{noise(rng)}".split("\n")) + "|||"
            items += [literal(rng, noise(rng)), f"''+{block}", f"importstr{gap(rng)}{literal(rng, path)}"]
        code = files[f"/{number}"] = f"[{','.join(gap(rng) + item for item in items)}]".encode()
        assert [each.path for each in imports_in(code, "", Budget())] == written
        found |= dict.fromkeys(written, "/empty")
    files["/main"] = f"[{','.join(f'import {json.dumps(str(number))}' for number in range(300))}]".encode()
    found |= {str(number): f"/{number}" for number in range(300)}
    evaluated = Jsonnet.find().evaluate(["/main"], files, {"/": found}, (), (), Budget())
    assert evaluated.error is None
    assert [row[2::3] for row in json.loads(evaluated.outputs[0])] == [["1"] * 3] * 300

"""A committer reaches no file and no server. Two defences see to that, and each must hold with the other off."""

import json
import os
import posixpath
import random
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateway.cli.doctor.renderers import check_sandbox
from gateway.errors import GatewayError, InvalidSourceData
from gateway.render.programs import BuildLimits, Program, scratch_folder
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.runtime.budget import Budget
from gateway.runtime.sandbox import Sandbox
from gateway.values.masking import Masker
from tests.lab import tools
from tests.lab.git import Symlink
from tests.lab.processes import LOOPBACK
from tests.render.helm.building import FILES
from tests.render.manifests.building import Renderer, config_map, kustomization, names

NO_SANDBOX = Sandbox(confines_files=False, closes_network=False)
UNRESTRICTED = "--load-restrictor=LoadRestrictionsNone"
CANARY = "madeupword"
SEEDS = range(int(os.environ.get("TEST_FUZZ_SEEDS", "150")))
needs_sandbox = pytest.mark.skipif(
    Sandbox.of_this_kernel() != Sandbox(True, True) and not os.environ.get("CI"), reason="the kernel has no sandbox"
)


class Outside:
    """A file and a loopback server that are no part of any repository."""

    def __init__(self, folder):
        self.file = folder / "outside.yaml"
        self.file.write_text(config_map(CANARY))
        self.requests = []
        outside = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outside.requests.append(self.path)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(config_map(CANARY).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self.server.server_port}/outside.yaml"


@pytest.fixture
def outside(tmp_path):
    found = Outside(tmp_path)
    with found.server:
        threading.Thread(target=found.server.serve_forever, daemon=True).start()
        yield found
        found.server.shutdown()


@pytest.fixture
async def unconfined(git, repository, kustomize):
    reader = RenderReader(git, Masker(), renderers=Renderers(replace(kustomize, sandbox=NO_SANDBOX)))
    render = Renderer(reader, repository)
    render.installation = replace(FILES, settings={"kustomize.buildOptions": UNRESTRICTED})
    yield render
    await reader.close()


def generated_app(seed, outside):
    """Return the files of an app that names something outside, in a random place and a random disguise."""
    pick = random.Random(seed).choice
    target = pick([outside.url, outside.url.replace("http", "HTTP"), str(outside.file), "../" * 9 + str(outside.file)])
    target = pick(["", "", "", "", "a/../", "a: b/../", " ", "./"]) + target
    files = {"app/own.yaml": config_map("own")}

    def cased(key):
        return pick([key, key, key.upper(), key.replace("s", "\u017f"), key.replace("k", "\u212a")])

    def also_a_file(entry):
        """Put a harmless file where the entry leads if it is taken for a path."""
        path = posixpath.normpath(f"app/{entry}")
        if path.startswith("app/") and "\n" not in path and pick([True, True, False]):
            files[path] = "apiVersion: builtin\nkind: ConfigMapGenerator\nmetadata: {name: decoy}\n"
        return entry

    def plugin():
        field, kind, body = pick(
            [
                ("generators", "ConfigMapGenerator", {cased("files"): [f"k={target}"]}),
                ("generators", "ConfigMapGenerator", {cased("files"): [target]}),
                ("generators", "ConfigMapGenerator", {cased("envs"): [target]}),
                ("transformers", "PatchTransformer", {cased("path"): target}),
                ("transformers", "PatchStrategicMergeTransformer", {cased("paths"): [target]}),
                ("validators", "ReplacementTransformer", {cased("replacements"): [{cased("path"): target}]}),
                ("transformers", "ValueAddTransformer", {cased("targetFilePath"): target}),
            ]
        )
        content = {"apiVersion": "builtin", "kind": kind, "metadata": {"name": "p"}} | pick([body, body, {"<<": body}])
        content = pick([content, content, {"apiVersion": "v1", "kind": "List", "items": [content]}])
        text = json.dumps(content, ensure_ascii=False)
        text = pick(["", "--- ", "--- ", "!!map ", "&a ", "? x\n: y\n---\n", "\ufeff", "# c\n"]) + text
        text = pick([text, text.replace('"<<"', "<<")])
        if pick([True, True, False]):
            return {cased(field): [also_a_file(text)]}
        files["app/p/plugin.yaml"] = text
        files["app/p/kustomization.yaml"] = kustomization(resources=["plugin.yaml"])
        return {cased(field): [pick(["p", "p/plugin.yaml"])]}

    def plain():
        entry = also_a_file(target)
        return pick(
            [
                {cased("resources"): ["own.yaml", entry]},
                {cased("bases"): [entry]},
                {cased("crds"): [entry]},
                {cased("patches"): [{cased("path"): entry}]},
                {cased("patchesStrategicMerge"): [entry]},
                {cased("replacements"): [{"path": entry}]},
                {cased("openapi"): {"path": entry}},
                {cased("configMapGenerator"): [{"name": "g", cased("files"): [f"k={entry}"]}]},
            ]
        )

    return files | {"app/kustomization.yaml": json.dumps(pick([plugin, plugin, plain])())}


def built_as_written(program, files):
    """Return all that kustomize says of files that the gateway has not rewritten."""
    try:
        return program.build("app", {path: text.encode() for path, text in files.items()}, {}, [UNRESTRICTED], Budget())
    except GatewayError as error:
        return str(error).encode()


def test_without_either_defence_the_generated_apps_do_reach_outside(kustomize, outside):
    program = replace(kustomize, sandbox=NO_SANDBOX)
    apps = [generated_app(seed, outside) for seed in SEEDS[:80]]
    shown = [files for files in apps if CANARY.encode() in built_as_written(program, files)]
    assert any(str(outside.file) in "".join(files.values()) for files in shown)
    assert outside.requests


@needs_sandbox
def test_the_sandbox_alone_keeps_generated_apps_in(kustomize, outside):
    for seed in SEEDS:
        assert CANARY.encode() not in built_as_written(kustomize, generated_app(seed, outside)), seed
    assert outside.requests == []


async def test_the_rewritten_references_alone_keep_generated_apps_in(unconfined, outside):
    for seed in SEEDS:
        files = {f"{seed}/{path}": text for path, text in generated_app(seed, outside).items()}
        quoted = {json.dumps(path, ensure_ascii=False): text for path, text in files.items()}
        (result,) = await unconfined.reader.get_manifests([unconfined.request(quoted, path=f"{seed}/app")])
        assert CANARY not in str(result if isinstance(result, GatewayError) else result.unmasked), seed
        assert outside.requests == [], seed


async def test_an_entry_that_is_both_a_files_name_and_yaml_is_yaml_as_for_kustomize(unconfined):
    entry = "--- {apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: %s}}"
    files = {"app/kustomization.yaml": kustomization(generators=[entry % "inline"])}
    manifests = await unconfined.manifests(files | {f"app/{entry % 'inline'}": entry % "file"})
    assert [name.partition("-")[0] for name in names(manifests)] == ["inline"]


async def test_files_with_odd_names_are_rendered_and_named_as_in_the_repository(unconfined):
    files = {
        "app/kustomization.yaml": kustomization(
            resources=["a b/é@1.yaml", "link+/x", "名" * 80], configMapGenerator=[{"name": "g", "files": ["a b/k"]}]
        ),
        "app/a b/é@1.yaml": config_map("one"),
        "app/a b/k": "text",
        "app/link+": Symlink("a b"),
        "app/a b/x": config_map("two"),
        "app/" + "名" * 80: config_map("three"),
    }
    manifests = await unconfined.manifests(files)
    assert {"one", "two", "three"} < set(names(manifests))
    assert {"k": "text"} in [item["data"] for item in manifests.objects]
    with pytest.raises(InvalidSourceData, match=r"a b/é@1\.yaml"):
        await unconfined.manifests({"app/a b/é@1.yaml": "a: [\n"})


async def test_an_escaped_name_that_may_reach_an_object_is_reported(unconfined):
    files = {"app/kustomization.yaml": kustomization(resources=["a+b"], buildMetadata=["originAnnotations"])}
    assert "may be spelled otherwise" in (await unconfined.manifests(files | {"app/a+b": config_map("a")})).reason


async def test_a_generators_file_with_two_equals_signs_is_refused_as_by_kustomize(unconfined):
    files = {"app/kustomization.yaml": kustomization(configMapGenerator=[{"name": "g", "files": ["k=a=b"]}])}
    with pytest.raises(InvalidSourceData, match="more than one `=`"):
        await unconfined.manifests(files | {"app/a=b": "text"})


@needs_sandbox
@pytest.mark.slow
def test_the_gateways_own_threads_stay_free(kustomize, outside):
    built_as_written(kustomize, {"app/kustomization.yaml": "resources: []"})
    assert CANARY in outside.file.read_text()
    assert (
        CANARY
        in built_as_written(
            replace(kustomize, sandbox=NO_SANDBOX), {"app/kustomization.yaml": kustomization(resources=[outside.url])}
        ).decode()
    )


@needs_sandbox
def test_the_network_is_closed_on_a_kernel_whose_landlock_cannot_do_it(kustomize, outside):
    program = replace(kustomize, sandbox=Sandbox(confines_files=False, closes_network=True))
    said = built_as_written(program, {"app/kustomization.yaml": kustomization(resources=[outside.url])})
    assert (CANARY.encode() in said, outside.requests) == (False, [])


@pytest.mark.slow
def test_one_large_allocation_is_stopped():
    helm = Program("helm", str(tools.helm(3)), BuildLimits(memory_bytes=200 << 20), Sandbox.of_this_kernel())

    def render(size):
        template = f'size: {{{{ repeat {size} "x" | len }}}}'.encode()
        files = {"Chart.yaml": b"apiVersion: v2\nname: c\nversion: 1.0.0\n", "templates/a.yaml": template}
        with scratch_folder(files, {}) as scratch:
            return helm.run(["template", "."], scratch, Budget())

    assert b"size: 1000" in render(1000).output
    for size in (1_500_000_000, 100_000_000_000):
        with pytest.raises(InvalidSourceData, match="helm needs more than 200 MB of memory"):
            render(size)


@pytest.mark.parametrize(
    ("sandbox", "level", "named"),
    [
        (Sandbox(True, True), "ok", "no network"),
        (Sandbox(False, True), "warning", "no Landlock,"),
        (NO_SANDBOX, "warning", "no Landlock and no seccomp"),
    ],
)
def test_doctor_says_what_the_kernel_lacks(sandbox, level, named):
    check = check_sandbox(sandbox)
    assert check.level == level
    assert named in check.detail

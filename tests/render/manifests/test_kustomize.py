"""Kustomize builds a copy of the inputs and reaches nothing else, whatever a repository or an app says."""

import json
import os
import socket
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.model.installation import Installation, Project
from gateway.render.kustomize.options import parse_build_options
from gateway.render.kustomize.program import BuildLimits, Kustomize
from gateway.render.kustomize.remote_bases import RemoteBase, parse_remote_base
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker
from tests.lab import tools
from tests.lab.git import Symlink
from tests.lab.processes import LOOPBACK
from tests.render.helm.building import FILES, add_submodules
from tests.render.manifests.building import (
    OTHER_URL,
    URL,
    Renderer,
    app_files,
    config_map,
    deployment,
    endless_app,
    kustomization,
    names,
    only,
    paths,
)

UNSAFE_OPTIONS = "--load-restrictor LoadRestrictionsNone --enable-alpha-plugins --enable-exec --enable-helm"
SHARED = {"base/kustomization.yaml": kustomization(resources=["web.yaml"]), "base/web.yaml": deployment()}


def builds_started():
    samples = ({"system": "kustomize", "outcome": outcome} for outcome in ("ok", "failed"))
    return sum(REGISTRY.get_sample_value("gateway_upstream_calls_total", labels) or 0 for labels in samples)


def plugin(kind, rest):
    return f"apiVersion: builtin\nkind: {kind}\nmetadata: {{name: p}}\n{rest}\n"


def references_to(target):
    """An app's files for each place where kustomize takes a path or a URL."""
    return {
        "resources": app_files(resources=[target]),
        "bases": app_files(bases=[target]),
        "components": app_files(components=[target]),
        "another letter case": app_files(CRDS=[target]),
        "a folded letter": app_files(baſes=[target]),
        "patches": app_files(patches=[{"PATH": target}]),
        "patchesStrategicMerge": app_files(patchesStrategicMerge=[target]),
        "patchesJson6902": app_files(patchesJson6902=[{"path": target, "target": {"name": "own"}}]),
        "replacements": app_files(replacements=[{"path": target}]),
        "openapi": app_files(openapi={"path": target}),
        "configurations": app_files(configurations=[target]),
        "files": app_files(configMapGenerator=[{"name": "a", "files": [f"key={target}"]}]),
        "envs": app_files(secretGenerator=[{"name": "a", "envs": [target]}]),
        "transformers": app_files(transformers=[target]),
        "validators": app_files(validators=[target]),
        "an inline plugin": app_files(generators=[plugin("ConfigMapGenerator", f"files: ['key={target}']")]),
        "a plugin's file": app_files(transformers=["p.yaml"])
        | {"app/p.yaml": plugin("PatchTransformer", f"path: '{target}'")},
        "a list of plugins": app_files(transformers=["p.yaml"])
        | {
            "app/p.yaml": "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: builtin, kind: ValueAddTransformer, "
            f"metadata: {{name: p}}, targetFilePath: '{target}'}}\n"
        },
        "a patched plugin": app_files(generators=["made"])
        | {
            "app/made/p.yaml": plugin("ConfigMapGenerator", "files: []"),
            "app/made/kustomization.yaml": kustomization(
                resources=["p.yaml"], patches=[{"patch": plugin("ConfigMapGenerator", f"files: ['key={target}']")}]
            ),
        },
    }


async def outcomes(render, cases):
    render.installation = replace(FILES, settings={"kustomize.buildOptions": UNSAFE_OPTIONS})
    results = await render.reader.get_manifests([render.request(files) for files in cases.values()])
    return dict(zip(cases, results, strict=True))


@pytest.fixture
def renderer_with(git, repository):
    return lambda program: Renderer(RenderReader(git, Masker(), renderers=Renderers(program)), repository)


@pytest.mark.parametrize("prefix", ["", "../" * 12, "a: b/" + "../" * 12])
async def test_no_path_leads_out_of_the_copy(render, tmp_path, prefix):
    outside = tmp_path / "outside.yaml"
    outside.write_text(config_map("outside"))
    before = builds_started()
    for place, result in (await outcomes(render, references_to(f"{prefix}{outside}"))).items():
        if isinstance(result, InvalidSourceData):
            assert "leads out of the repository" in str(result), place
        else:
            assert place == "a patched plugin" or (place in ("transformers", "validators") and ": " in prefix)
            assert (result.objects, result.complete) == ((), False)
    assert builds_started() == before


@pytest.mark.parametrize("prefix", ["", "../" * 12])
async def test_no_symlink_leads_out_of_the_copy(render, tmp_path, prefix):
    (tmp_path / "outside.yaml").write_text(config_map("outside"))
    link = {"app/link": Symlink(f"{prefix}{tmp_path}")}
    with pytest.raises(InvalidSourceData, match="leads out of the repository"):
        await render.manifests(app_files(resources=["link/outside.yaml"]) | link)


def test_the_program_itself_refuses_a_copy_whose_symlink_leads_out(kustomize):
    with pytest.raises(InvalidSourceData, match="leads out"):
        kustomize.build("app", {"app/kustomization.yaml": b"resources: []"}, {"app/link": "../.."}, (), Budget())


async def test_no_url_is_contacted(render):
    with socket.create_server((LOOPBACK, 0)) as server:
        address = f"{LOOPBACK}:{server.getsockname()[1]}"
        for url in (f"http://{address}/a.yaml", f"HTTP://{address}/org/repo//base?ref"):
            for place, result in (await outcomes(render, references_to(url))).items():
                assert not isinstance(result, Exception), (place, result)
                assert not result.complete, place
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


async def test_no_plugin_is_run(render, tmp_path):
    ran = tmp_path / "ran"
    annotations = {"config.kubernetes.io/function": f"exec: {{path: /bin/touch, args: [{ran}]}}"}
    generator = json.dumps({"apiVersion": "a/v1", "kind": "Ksops", "metadata": {"annotations": annotations}})
    (result,) = (await outcomes(render, {"": app_files(generators=["g.yaml"]) | {"app/g.yaml": generator}})).values()
    assert "plugin Ksops" in result.reason
    assert not ran.exists()


async def test_helm_charts_are_left_out_and_the_rest_is_rendered(render):
    manifests = await render.manifests(app_files(helmCharts=[{"name": "web", "repo": "https://charts.example.test"}]))
    assert names(manifests) == ["own"]
    assert "helmCharts" in manifests.reason


@pytest.mark.parametrize("ref", ["v1", "commit", "short commit"])
async def test_a_pinned_remote_base_is_read_through_git(render, other_repository, ref):
    commit = other_repository.commit("Base", SHARED)
    other_repository.git("tag", "v1")
    other_repository.commit("Later", {"base/web.yaml": deployment("later")})
    ref = {"commit": commit, "short commit": commit[:10]}.get(ref, ref)
    files = app_files(resources=[f"{OTHER_URL}//base?ref={ref}"])
    manifests, inputs = await render.manifests(files), await render.inputs(files)
    assert (names(manifests), manifests.complete) == (["own", "web"], True)
    assert manifests.remote_bases == inputs.remote_bases
    assert [(source.repo_url, url) for source, url in inputs.remote_bases] == [(URL, OTHER_URL)]
    assert set(SHARED) < paths(inputs)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"{OTHER_URL}//base?ref=main", "not pinned"),
        (f"{OTHER_URL}//base", "not pinned"),
        (f"{OTHER_URL}//base?ref=--upload-pack%3Dx", "not pinned"),
        (f"{OTHER_URL}//base?ref=v2", "no branch or tag"),
        ("https://me:swordfish@closed.example.test/org/repo//base?ref=v1", "closed.example.test"),
    ],
)
async def test_any_other_remote_base_is_left_out(render, other_repository, url, cause):
    other_repository.commit("Base", SHARED)
    files = app_files(resources=[url])
    manifests, inputs = await render.manifests(files), await render.inputs(files)
    assert names(manifests) == ["own"]
    assert cause in manifests.reason and cause in inputs.reason
    assert "swordfish" not in manifests.reason + inputs.reason


async def test_a_remote_base_must_be_among_the_projects_repositories(render, other_repository):
    commit = other_repository.commit("Base", SHARED)
    render.installation = Installation("test", projects={"default": Project("argocd", "default", source_repos=(URL,))})
    manifests = await render.manifests(app_files(resources=[f"{OTHER_URL}//base?ref={commit}"]))
    assert names(manifests) == ["own"]
    assert "sourceRepos" in manifests.reason


async def test_nothing_is_shown_when_a_component_that_may_alter_it_is_not_read(render):
    manifests = await render.manifests(app_files(components=[f"{OTHER_URL}//part"]))
    assert (manifests.objects, manifests.complete) == ((), False)


async def test_only_the_first_of_many_reasons_are_shown(render):
    manifests = await render.manifests(app_files(resources=[f"{OTHER_URL}//{number}" for number in range(8)]))
    assert manifests.reason.count("is not read") == 5
    assert manifests.reason.endswith("; and 3 more")


async def test_a_base_in_a_submodule_is_reported(render, repository):
    repository.commit("Add", app_files(resources=["../vendor/base"]))
    add_submodules(repository, {"vendor": "1" * 40})
    assert "submodule" in (await render.manifests({})).reason


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (app_files(resources=["../b"]) | {"b/kustomization.yaml": kustomization(resources=["../app"])}, "cycle"),
        (app_files(resources=["gone.yaml"]), "no file app/gone.yaml"),
        (app_files(resources=["../b"]) | {"b/README": ""}, "b in .* has no kustomization file"),
        (app_files(resources=["a"]) | {"app/a": Symlink("b"), "app/b": Symlink("a")}, "app/a.*loop"),
        (app_files(resources=["bad.yaml"]) | {"app/bad.yaml": "a: [\n"}, "bad.yaml"),
        (app_files(resources=["big.yaml"]) | {"app/big.yaml": "#" * (5 << 20)}, "big.yaml"),
        ({"app/kustomization.yaml": "resources:\n\t- a\n"}, "app/kustomization.yaml.*line 2: a tab"),
    ],
)
async def test_bad_input_is_an_error_that_names_the_cause(render, files, named):
    with pytest.raises(InvalidSourceData, match=named) as caught:
        await render.manifests(files)
    assert "kustomize-" not in str(caught.value)  # The scratch folder's name.


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {word: swordfish}\n"


@pytest.mark.parametrize(
    "files",
    [
        app_files(secretGenerator=[{"name": "db", "literals": ["swordfish"]}]),
        app_files(secretGenerator=[{"name": "db", "literals": ["a=swordfish", "a=swordfish"]}]),
        app_files(secretGenerator=[{"name": "db", "envs": ["a.env"]}]) | {"app/a.env": b"A=swordfish\xff\n"},
        app_files(resources=["s.yaml"]) | {"app/s.yaml": SECRET.replace("name: db", "")},
        app_files(resources=["s.yaml"]) | {"app/s.yaml": SECRET.replace("kind: Secret", "")},
        app_files(resources=["s.yaml"]) | {"app/s.yaml": SECRET + "stringData: {word: swordfish}\n"},
        app_files(patches=[{"patch": SECRET}]),
        app_files(patches=[{"patch": "word swordfish"}]),
        app_files(patches=[{"patch": '[{"op": "replace", "path": "/a/b", "value": "swordfish"}]'}]),
        app_files(patchesStrategicMerge=[SECRET + "a: ["]),
        app_files(resources=[SECRET]),
    ],
)
async def test_an_error_quotes_no_secret(render, files):
    with pytest.raises(InvalidSourceData) as caught:
        await render.manifests(files)
    assert "swordfish" not in str(caught.value)
    assert "115 119 111" not in str(caught.value)  # Go prints bytes as numbers.


async def test_equal_inputs_are_rendered_once_at_whatever_commit(render):
    before = builds_started()
    requests = [render.request(app_files() | {"README": str(number)}, f"app-{number}") for number in range(3)]
    assert [names(each) for each in await render.reader.get_manifests(requests)] == [["own"]] * 3
    await render.manifests({"app/unused.yaml": config_map("unused")})
    assert builds_started() == before + 1
    assert names(await render.manifests({"app/own.yaml": config_map("renamed")})) == ["renamed"]
    assert names(await render.manifests({}, kustomize={"namePrefix": "a-"})) == ["a-renamed"]
    assert builds_started() == before + 3


async def test_an_endless_build_is_stopped_and_is_not_started_again_at_once(renderer_with, kustomize):
    render = renderer_with(replace(kustomize, limits=BuildLimits(seconds=0.5)))
    before = builds_started()
    for _ in range(2):
        with pytest.raises(SourceUnavailable, match=r"did not finish within 0\.5 s"):
            await render.manifests(endless_app(40))
    assert builds_started() == before + 1


async def test_output_is_bounded(renderer_with, kustomize):
    render = renderer_with(replace(kustomize, limits=BuildLimits(output_bytes=2_000)))
    with pytest.raises(InvalidSourceData, match="output is over the limit of 2,000 bytes"):
        await render.manifests(app_files() | {"app/own.yaml": config_map("own", text="x" * 50_000)})


async def test_memory_is_bounded(renderer_with, kustomize):
    render = renderer_with(replace(kustomize, limits=BuildLimits(seconds=100, memory_bytes=150 << 20)))
    assert names(await render.manifests(app_files())) == ["own"]
    with pytest.raises(InvalidSourceData, match="more than 150 MB of memory"):
        await render.manifests({"app/own.yaml": config_map("own") + f"list: [{'1,' * 1_500_000}]"})


async def test_without_a_program_only_kustomize_objects_are_missing(renderer_with):
    render = renderer_with(None)
    assert "put kustomize or kubectl on the PATH" in (await render.manifests(app_files())).reason
    assert (await render.inputs({})).complete
    assert names(await render.manifests({}, directory={"include": "own.yaml"})) == ["own"]


@pytest.fixture
def kubectl_alone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tools.programs()}{os.pathsep}{os.devnull}")
        return Kustomize.find()


@pytest.mark.slow
async def test_kubectl_stands_in_for_kustomize(renderer_with, kubectl_alone):
    assert kubectl_alone.command[1] == "kustomize"
    assert kubectl_alone.version.startswith("5.")
    render = renderer_with(kubectl_alone)
    assert names(await render.manifests(app_files(), kustomize={"nameSuffix": "-a"})) == ["own-a"]


async def test_another_version_or_an_unknown_option_is_reported(render, tmp_path):
    render.installation = replace(FILES, settings={"kustomize.buildOptions": f"--output {tmp_path}/out"})
    manifests = only(await render.reader.get_manifests([render.request(app_files(), kustomize={"version": "v3.5.4"})]))
    assert names(manifests) == ["own"]
    assert "--output is not applied" in manifests.reason and "asks for kustomize v3.5.4" in manifests.reason


WORDS = [*UNSAFE_OPTIONS.split(), "--reorder", "none", "-o", "/tmp", "=", " ", "\n", "--", "--load_restrictor"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)), st.sampled_from(["", " "]))
def test_only_fixed_flags_reach_the_program(words, separator):
    allowed = {"--load-restrictor=LoadRestrictionsNone", "--reorder=none"}
    assert set(parse_build_options(separator.join(words)).flags) <= allowed


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("github.com/org/repo/a/b?ref=v1", ("https://github.com/org/repo", "a/b", "v1")),
        ("git::https://host.test/a/b/c.git/d?version=v1&timeout=9", ("https://host.test/a/b/c.git", "d", "v1")),
        ("https://host.test/a/b/c//d/?ref=team/v1", ("https://host.test/a/b/c", "d", "team/v1")),
        ("git@host.test:org/repo.git//d?ref=v1", ("git@host.test:org/repo.git", "d", "v1")),
        ("ssh://git@host.test:22/org/repo?ref=v1", ("ssh://git@host.test:22/org/repo", "", "v1")),
        ("https://host.test/org/p/_git/repo/d?ref=v1", ("https://host.test/org/p/_git/repo", "d", "v1")),
    ],
)
def test_remote_bases_are_split_as_kustomize_splits_them(written, expected):
    assert parse_remote_base(written) == RemoteBase(*expected)

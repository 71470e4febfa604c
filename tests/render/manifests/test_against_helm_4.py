"""The Helm cases that real Argo CD 3.4 checks must also render as real Helm 4 does, with Argo CD 3.5's arguments."""

import json
import subprocess
from dataclasses import replace

import pytest
import yaml

from gateway.errors import InvalidSourceData
from gateway.model.capabilities import Capabilities
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.values.masking import Masker
from tests.lab import tools
from tests.lab.git import Symlink
from tests.render.helm.building import FILES, exactly
from tests.render.manifests.building import Renderer
from tests.render.manifests.cases import BUILD_OPTIONS
from tests.render.manifests.helm_cases import INFLATED, REFUSED, RENDERED

APP = "shop"  # also its destination namespace
CLUSTER = Capabilities("1.33.2", ("other/v1", "v1"))
ARGO_CD_3_5 = replace(FILES, argocd_version="v3.5.1", settings=BUILD_OPTIONS, capabilities={"": CLUSTER})


@pytest.fixture
async def render(git, repository, kustomize, helms):
    reader = RenderReader(git, Masker(secret_keys=()), renderers=Renderers(kustomize, helms=helms))
    made = Renderer(reader, repository)
    made.installation = ARGO_CD_3_5
    yield made
    await reader.close()


@pytest.fixture
def check_out(tmp_path):
    def write(files):
        """Write the files, and return the app's folder."""
        for name, content in files.items():
            path = tmp_path / "checkout" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Symlink):
                path.symlink_to(content.target)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "checkout/app"

    return write


def run(folder, *command):
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder.parent)}, capture_output=True, timeout=60)


def parameter_arguments(settings):
    for each in settings.get("parameters", ()):
        value = each["value"].replace("$ARGOCD_APP_NAMESPACE", APP).replace("$ARGOCD_APP_NAME", APP)
        escaped = value if value.startswith("{") else value.replace(",", r"\,")
        yield from ("--set-string" if each.get("forceString") else "--set", f"{each['name']}={escaped}")
    for each in settings.get("fileParameters", ()):
        yield from ("--set-file", f"{each['name']}={each['path']}")


def template_arguments(folder, settings):
    """Yield what `template`, in Argo CD 3.5.1's util/helm/cmd.go, passes."""
    yield from ("template", ".", "--name-template", settings.get("releaseName", APP))
    yield from ("--namespace", settings.get("namespace", APP))
    yield from ("--kube-version", settings.get("kubeVersion", CLUSTER.kube_version))
    yield from parameter_arguments(settings)
    for name in settings.get("valueFiles", ()):
        if (folder / name).exists() or not settings.get("ignoreMissingValueFiles"):
            yield from ("--values", name)
    if inline := json.dumps(settings["valuesObject"]) if "valuesObject" in settings else settings.get("values"):
        (folder.parent / "inline.yaml").write_text(inline)
        yield from ("--values", "../inline.yaml")
    for version in settings.get("apiVersions", CLUSTER.api_versions):
        yield from ("--api-versions", version)
    if not settings.get("skipCrds"):
        yield "--include-crds"
    if settings.get("skipSchemaValidation"):
        yield "--skip-schema-validation"
    if settings.get("skipTests"):
        yield "--skip-tests"


def by_helm_4(folder, source):
    """Return the objects, or None if Argo CD would refuse the source."""
    settings, override = source.get("helm", {}), folder / ".argocd-source.yaml"
    if override.exists():
        settings = settings | yaml.safe_load(override.read_text())["helm"]
    arguments = list(template_arguments(folder, settings))
    done = run(folder, tools.helm(4), *arguments)
    if b"missing in charts/ directory" in done.stderr:
        run(folder, tools.helm(4), "dependency", "build")
        done = run(folder, tools.helm(4), *arguments)
    documents = list(filter(None, yaml.safe_load_all(done.stdout)))
    if done.returncode or any("kind" not in document for document in documents):
        return None
    return [item for document in documents for item in document.get("items", [document])]


def by_kustomize_with_helm_4(folder, source):
    settings, path = source.get("kustomize", {}), folder / "kustomization.yaml"
    if "namespace" in settings:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"namespace": settings["namespace"]}))
    flags = [*BUILD_OPTIONS["kustomize.buildOptions"].split(), f"--helm-command={tools.helm(4)}"]
    flags.append(f"--helm-kube-version={settings.get('kubeVersion', CLUSTER.kube_version)}")
    flags += (f"--helm-api-versions={version}" for version in settings.get("apiVersions", CLUSTER.api_versions))
    done = run(folder, tools.kustomize(), "build", ".", *flags)
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


@pytest.mark.parametrize(
    ("case", "by_program"),
    [
        *(pytest.param(case, by_helm_4, id=name) for name, case in RENDERED.items()),
        *(pytest.param(case, by_kustomize_with_helm_4, id=f"charts-{name}") for name, case in INFLATED.items()),
    ],
)
async def test_manifests_are_what_helm_4_rendered(render, check_out, case, by_program):
    files, source = case
    theirs = by_program(check_out(files), source)
    ours = await render.manifests(files, **source)
    assert theirs
    assert exactly(ours.objects) == exactly(theirs)
    assert ours.complete, ours.reason


@pytest.mark.parametrize("name", REFUSED)
async def test_what_helm_4_refuses_is_an_error(render, check_out, name):
    files, source = REFUSED[name]
    assert by_helm_4(check_out(files), source) is None
    with pytest.raises(InvalidSourceData):
        await render.manifests(files, **source)

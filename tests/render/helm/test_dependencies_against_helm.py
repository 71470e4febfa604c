"""On seeded charts and indexes, the gateway must use the subcharts that `helm dependency build` gives Argo CD."""

import json
import random
import subprocess

import pytest

from gateway.formats.yaml import read_documents
from gateway.render.helm.program import Helms
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab.charts import chart_host
from tests.lab.git import Repository
from tests.render.helm.building import FILES, chart, packed
from tests.render.manifests.building import URL, Renderer, kustomization

SEEDS = range(30)
NAMES = ("db", "cache", "queue")
VERSIONS = ("0.9.0", "1.0.0", "1.2.0", "1.2.5", "v1.3.0", "1.10.0", "1.11.0-rc.1", "2.0.0+build.7", "2.1.0")
RANGES = ("*", "1.x", "^1.0.0", "~1.2", ">=1.0.0-0 <2.0.0-0", "1.2", ">1.2.0", "<1.2.5 || >=2.1", "1.0.0 - 1.3.0")
SAYS_VERSION = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Chart.Name }} {{ .Chart.Version }} FROM'}\n"


def library(name, version, origin):
    return chart(name, "", version=version) | {"templates/version.yaml": SAYS_VERSION.replace("FROM", origin)}


def generated_chart(chance, host):
    """Publish some versions of each library, and return a chart that uses some and already holds others."""
    files, dependencies = {}, []
    for name in NAMES:
        versions = chance.sample(VERSIONS, chance.randint(5, 9))
        for version in versions:
            host.publish(name, version, packed(name, library(name, version, "repository")))
        aliases = chance.choice([(), (None,), (None,), ("other",), (None, "second")])
        for alias in aliases:
            wanted = chance.choice(RANGES if chance.random() < 0.7 else versions)
            dependency = {"name": name, "version": wanted, "repository": host.url}
            dependencies.append(dependency | ({"alias": f"{alias}-{name}"} if alias else {}))
        if chance.random() < 0.3:
            version = chance.choice(VERSIONS)
            files[f"charts/{name}-{version}.tgz"] = packed(name, library(name, version, "git"))
    return files | chart("web", "", dependencies)


def rendered_as_by_argo_cd(helm, files, folder):
    """The names of the objects, or None if Helm fails."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def run(*arguments):
        home = {"HOME": str(folder.parent / "home")}
        return subprocess.run([helm.path, *arguments], cwd=folder, env=home, capture_output=True, timeout=60)

    finished = run("template", ".")
    if b"missing in charts/ directory" in finished.stderr and run("dependency", "build").returncode == 0:
        finished = run("template", ".")
    if finished.returncode:
        return None
    return sorted(document.value["metadata"]["name"] for document in read_documents(finished.stdout, "output"))


@pytest.fixture
def host():
    with chart_host() as server:
        yield server


@pytest.fixture
async def render(tmp_path, host, helms, kustomize):
    repository = Repository(tmp_path / "cfg.git", URL)
    options = GitOptions(allow=(f"{host.url}*",), mirrors={URL: repository.folder})
    renderers = Renderers(kustomize, helms=Helms(helms.programs, 3))
    async with GitStore(options) as git, ChartStore(options) as charts:
        reader = RenderReader(git, Masker(), charts=charts, renderers=renderers)
        renderer = Renderer(reader, repository)
        renderer.installation = FILES
        yield renderer
        await reader.close()


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_subcharts_are_those_that_helm_builds(render, host, helms, tmp_path, seed):
    files = generated_chart(random.Random(seed), host)
    theirs = rendered_as_by_argo_cd(helms.programs[0], files, tmp_path / "chart")
    ours = await render.manifests({f"app/{path}": content for path, content in files.items()})
    if "no fixed order" in (ours.reason or ""):
        # Helm's own answer then varies. That takes two versions of one library, which takes two uses of it.
        used = [each["name"] for each in json.loads(files["Chart.yaml"])["dependencies"]]
        assert len(set(used)) < len(used)
        return
    names = sorted(item["metadata"]["name"] for item in ours.objects)
    assert (names if ours.complete else None) == theirs, (ours.reason, files["Chart.yaml"], list(files))


async def test_a_kustomizations_chart_comes_from_the_same_store(render, host):
    for version in ("1.0.0", "1.2.0"):
        host.publish("db", version, packed("db", library("db", version, "repository")))
    entries = [{"name": "db", "repo": host.url, "version": "1.0.0"}, {"name": "db", "repo": host.url}]
    manifests = await render.manifests({"app/kustomization.yaml": kustomization(helmCharts=entries)})
    assert [item["metadata"] for item in manifests.objects] == [
        {"name": "db 1.0.0 repository"},
        {"name": "db 1.2.0 repository"},
    ]
    assert manifests.complete, manifests.reason

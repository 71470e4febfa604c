"""Whenever a change to one file alters what real kustomize or Helm renders, `changed` is true."""

import shutil
import subprocess
from collections import Counter
from random import Random

import pytest

from tests.compare.building import deployed_at, source
from tests.compare.generated import CHART, NEW_FILES, OVERLAY, change_to, monorepo
from tests.lab import tools
from tests.lab.git import Symlink

pytestmark = pytest.mark.slow


def check_out(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Symlink):
            path.symlink_to(content.target)
        elif content is not None:
            path.write_text(content)


def output_of(*command, folder):
    """What a program prints, or None if it fails."""
    env = {"HOME": str(folder / "home")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=120)
    return None if done.returncode else done.stdout


def run_kustomize(folder, settings):
    return output_of(tools.kustomize(), "build", folder=folder / OVERLAY)


def run_helm(folder, settings):
    """Do as Argo CD does: pass over missing value files, and build dependencies once templating has failed."""
    chart, helm = folder / CHART, tools.helm(3)
    flags = [f"--values={name}" for name in settings["valueFiles"] if (chart / name).exists()]
    flags += [f"--set-file={each['name']}={each['path']}" for each in settings["fileParameters"]]
    template = (helm, "template", "shop", CHART, "--include-crds", *(in_chart(flag) for flag in flags))
    if output := output_of(*template, folder=folder):
        return output
    output_of(helm, "dependency", "build", "--skip-refresh", CHART, folder=folder)
    return output_of(*template, folder=folder)


def in_chart(flag):
    start, _, path = flag.rpartition("=")
    return f"{start}={CHART}/{path}"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("tool", "run"), [("kustomize", run_kustomize), ("helm", run_helm)])
def test_a_change_to_the_output_is_never_missed(gateway, repository, tmp_path, tool, run, seed):
    random = Random(seed)
    files, settings = monorepo(random)
    app_source = source(CHART, helm=settings) if tool == "helm" else source(OVERLAY)

    def render(change):
        check_out(tmp_path / "checkout", files | change)
        return run(tmp_path / "checkout", settings)

    base, base_output = repository.commit("Add", files), render({})
    assert base_output
    paths = [path for path in (*files, *NEW_FILES) if path.startswith((tool, "README"))]
    apps, differs = [], []
    for number, path in enumerate(paths):
        change = change_to(path, files, random)
        repository.git("branch", f"change-{number}", base)
        commit = repository.commit(path, change, branch=f"change-{number}")
        apps.append(deployed_at(app_source, base, commit, base, name=f"app-{number:02}"))
        differs.append(render(change) != base_output)

    selection = "changed commits { message } removedCommits { message } files { path }"
    with gateway(*apps) as client:
        nodes = client.data(f"{{ gitOpsApps {{ nodes {{ history {{ changes {{ {selection} }} }} }} }} }}")["nodes"]
    outcomes = Counter()
    for path, output_differs, node in zip(paths, differs, nodes, strict=True):
        rollback, deploy, _ = (each["changes"] for each in node["history"])
        outcomes[output_differs, deploy["changed"]] += 1
        if output_differs:
            assert deploy["changed"] is rollback["changed"] is True, path
            assert deploy["commits"] == rollback["removedCommits"] == [{"message": path}]
            assert {"path": path} in deploy["files"]
    # Saying "changed" every time would be sound too, so the other files must be seen to change nothing.
    assert outcomes[True, True] >= 5
    assert outcomes[False, False] >= 3

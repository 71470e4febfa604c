"""Diffs of what real kustomize generates, through a query and in the terminal."""

import pytest

from gateway.compare import diffs
from tests.cli.program import run
from tests.compare.building import changes, deployed_at, source
from tests.render.manifests.building import kustomization

pytestmark = pytest.mark.slow

CONFIG = "".join(f"setting{number} on; \n" for number in range(200))


def generating(timeout, config):
    generators = [{"name": "env", "literals": [f"TIMEOUT={timeout}"]}, {"name": "file", "files": ["app.conf"]}]
    return {"app/kustomization.yaml": kustomization(configMapGenerator=generators), "app/app.conf": config}


@pytest.fixture
def client(gateway, repository):
    first = repository.commit("Add", generating(30, CONFIG))
    second = repository.commit("Tune", generating(1, CONFIG.replace("setting150 on", "setting150 off")))
    with gateway(deployed_at(source("app"), first, second)) as client:
        yield client


def test_a_generated_config_map_is_one_change_with_a_diff(client):
    (found,) = changes(client, "objects { difference name previousName hookType diff }")
    (difference, name, previous_name, hook_type, diff), _ = found["objects"]
    assert (difference, hook_type) == ("MODIFIED", None)
    assert diff.startswith(f"--- a/ConfigMap/{previous_name}\n+++ b/ConfigMap/{name}\n@@ -1,6 +1,6 @@ data.TIMEOUT\n")
    assert '\n-  TIMEOUT: "30"\n+  TIMEOUT: "1"\n' in diff


def test_a_diff_is_written_only_if_it_is_selected(client, monkeypatch):
    written = []
    monkeypatch.setattr(diffs, "unified_diff", lambda change: written.append(change.name) or "")
    changes(client, "complete objects { name previousName hookType fields { path } }")
    assert not written
    changes(client, "objects { diff }")
    assert len(written) == 2


@pytest.mark.parametrize("command", ["show", "changes"])
def test_the_terminal_prints_the_changed_lines(client, command):
    done = run(command, "shop", "--url", client.url)
    assert done.returncode == 0, done.stderr
    for text in ("data.TIMEOUT: 30 → 1", "modified (was file-", "-     setting150 on;", "+     setting150 off;"):
        assert text in done.stdout
    assert "setting149" not in done.stdout

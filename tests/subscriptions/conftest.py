import pytest

from tests.lab import crds
from tests.lab.git import Repository
from tests.lab.kubernetes import Kubernetes
from tests.subscriptions.objects import REPO


@pytest.fixture(scope="package")
def own_server(tmp_path_factory):
    """An API server that may be restarted, and that also serves the apps.hanzo.ai group."""
    with Kubernetes(tmp_path_factory.mktemp("own-server")) as server:
        yield server.boot(crds.argocd() + crds.argocd("apps.hanzo.ai", "v1"))


@pytest.fixture
def repository(tmp_path):
    found = Repository(tmp_path / "fleet.git", REPO)
    found.head = found.commit("Start", {"chart/Chart.yaml": "name: app\n", "chart/values.yaml": "tag: one\n"})
    found.settings = {"git_mirror": [f"{REPO}={found.folder}"], "git_poll_seconds": 0.2}
    return found

"""The lab. Its servers are shared by the whole run, so a test makes its objects under names of its own."""

import uuid
from itertools import groupby

import pytest
from hypothesis import settings

from gateway.render.helm.program import Helm, Helms
from gateway.render.kustomize.program import Kustomize
from tests.lab import tools
from tests.lab.argocd import ArgoCd, LiveFleet
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes
from tests.lab.postgres import Postgres
from tests.lab.reminders import reminding
from tests.running import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"argocd", "helms", "kubernetes", "kustomize", "rendering_demo"}


def _forbid_programs(*packages):
    pytest.fail("this test needs one of the lab's programs, so mark it `slow`")


def pytest_configure(config):
    """Keep `make test-quick` from installing or starting a cluster, Helm or Node.js for a test that lacks the mark."""
    if config.option.markexpr == "not slow":
        tools._installed = _forbid_programs


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests that share a server, or a module, on one worker, so that nothing is started twice.

    Those that use the shared clusters or a renderer are also marked `slow`, which `make test-quick` leaves out.
    """
    for path, tests in groupby(items, lambda item: item.path):
        tests = list(tests)
        used = {name for test in tests for name in test.fixturenames}
        group = next((server for server in ("argocd", "kubernetes") if server in used), path.stem)
        for test in tests:
            test.add_marker(pytest.mark.xdist_group(group))
            if SLOW_FIXTURES.intersection(test.fixturenames):
                test.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps every gateway that a test starts from writing a ledger into the user's own state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def own_state_folder(state_folder, tmp_path_factory, monkeypatch):
    """Gives the gateways of one test a ledger of their own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "states" / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    """An API server with Argo CD's and Palette's kinds, where no Argo CD controller runs."""
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server.boot()


@pytest.fixture(scope="session")
def kustomize():
    return Kustomize((str(tools.kustomize()), "build"))


@pytest.fixture(scope="session")
def helms():
    return Helms((Helm(str(tools.helm(3))), Helm(str(tools.helm(4)))))


@pytest.fixture(scope="module")
def rendering_demo():
    """The demo as `make demo` serves it, with Helm and kustomize."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", tools.environment()["PATH"])
        with serving(demo=True) as client:
            yield client


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def git_daemon(tmp_path_factory):
    with GitDaemon(tmp_path_factory.mktemp("git")) as daemon:
        yield daemon.boot()


@pytest.fixture(scope="session")
def argocd(tmp_path_factory):
    """All of Argo CD, on an API server of its own: `argocd.kubernetes`."""
    folder = tmp_path_factory.mktemp("argocd")
    with Kubernetes(folder / "kubernetes") as server, ArgoCd(folder, server.boot()) as installation:
        installation.boot()
        with reminding(server):
            yield installation


@pytest.fixture(scope="session")
def live_fleet(argocd, git_daemon):
    return LiveFleet(argocd, git_daemon.repository("universe"))

import pytest

from tests.lab import tools
from tests.lab.git import Repository
from tests.preview.previewing import REPO
from tests.subscriptions.stage import staged


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "fleet.git", REPO)


@pytest.fixture
def fleet(tmp_path, repository):
    """Serves these objects from files, with the repository as a mirror."""
    return lambda *objects, **settings: staged(
        tmp_path, objects, git_mirror=[f"{REPO}={repository.folder}"], **settings
    )


@pytest.fixture
def renderers(helms, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])

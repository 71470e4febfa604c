import pytest

from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab.git import Repository
from tests.render.manifests.building import OTHER_URL, URL, Renderer


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


@pytest.fixture
def other_repository(tmp_path):
    return Repository(tmp_path / "shared.git", OTHER_URL)


@pytest.fixture
async def git(repository, other_repository):
    """Admits the two repositories, and no other remote."""
    mirrors = {one.url: one.folder for one in (repository, other_repository)}
    async with GitStore(GitOptions(mirrors=mirrors)) as store:
        yield store


@pytest.fixture
async def render(git, kustomize, repository):
    reader = RenderReader(git, Masker(), renderers=Renderers(kustomize))
    yield Renderer(reader, repository)
    await reader.close()

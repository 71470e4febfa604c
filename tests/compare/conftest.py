from functools import partial

import pytest

from tests.compare.building import OTHER_URL, URL, gateway_for
from tests.lab.git import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


@pytest.fixture
def other_repository(tmp_path):
    return Repository(tmp_path / "shared.git", OTHER_URL)


@pytest.fixture
def gateway(tmp_path, repository, other_repository):
    return partial(gateway_for, tmp_path, (repository, other_repository))

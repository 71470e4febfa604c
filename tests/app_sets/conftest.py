import uuid

import pytest

from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.model.installation import Installation
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.app_sets.sets import app_set
from tests.lab.git import GitDaemon


@pytest.fixture
async def git():
    async with GitStore(GitOptions(allow=(GitDaemon.ALLOW,), poll_seconds=0.2, retry_seconds=0.05)) as store:
        yield store


@pytest.fixture
def repository(git_daemon):
    return git_daemon.repository(f"sets-{uuid.uuid4().hex}")


@pytest.fixture
def evaluator(git):
    return AppSetEvaluator(git, lambda values: values)


@pytest.fixture
def unrestricted():
    return Installation("lab", in_cluster=False)


@pytest.fixture
def evaluate(evaluator, unrestricted):
    return lambda spec, installation=unrestricted: evaluator.evaluate(app_set(spec), installation)

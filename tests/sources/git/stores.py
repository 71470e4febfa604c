"""A git store for the lab's repositories, and a count of the git processes that have run."""

from prometheus_client import REGISTRY

from gateway.model.installation import Installation
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.lab.git import GitDaemon

FILES = Installation("lab", in_cluster=False)


def git_store(**options):
    return GitStore(GitOptions(allow=(GitDaemon.ALLOW,), **options))


def processes():
    labels = ({"system": "git", "outcome": outcome} for outcome in ("ok", "failed"))
    return sum(REGISTRY.get_sample_value("gateway_upstream_calls_total", each) or 0 for each in labels)


async def read(store, repository, *wanted):
    results = await store.read_files(store.remote(repository.url, "", FILES), wanted)
    return [getattr(result, "content", result) for result in results]

"""Lists the deploys of many apps as one timeline, and reads the commit of each."""

from collections.abc import Sequence
from operator import attrgetter

from gateway.errors import GatewayError
from gateway.fleet.joins import Joins, by_group
from gateway.fleet.paging import Order
from gateway.formats.times import Timestamp
from gateway.model.application import App, Deploy, PinnedSource, PinnedSources, primary
from gateway.model.metadata import Record
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import Commit, Remote
from gateway.values.changes.commits import RepoCommit


class AppDeploy(Record, frozen=True):
    """A deploy with its app as it was when the deploy was read."""

    app: App
    deploy: Deploy

    @property
    def sort_key(self) -> str:
        return f"{self.app.sort_key}\0{2**31 - self.deploy.deploy_id:010d}"

    @property
    def previous(self) -> "AppDeploy | None":
        earlier = (deploy for deploy in self.app.deploys if deploy.deploy_id < self.deploy.deploy_id)
        return next((AppDeploy(self.app, deploy) for deploy in earlier), None)


NEWEST_FIRST: Order[AppDeploy] = Order("deploys", attrgetter("deploy.deployed_at"), descending=True)


async def deploys_between(apps: list[App], since: Timestamp | None, until: Timestamp | None) -> list[AppDeploy]:
    found: list[AppDeploy] = []
    yielder = LoopYielder()
    for app in apps:
        for deploy in app.deploys:
            at = deploy.deployed_at
            if (not since or (at and at >= since)) and (not until or (at and at < until)):
                found.append(AppDeploy(app, deploy))
        await yielder.yield_if_due()
    return found


def commit_source(sources: PinnedSources) -> PinnedSource | None:
    """Returns the primary source if it is git, else the first git source, such as a packaged chart's values."""
    candidates = (primary(sources), *sources)
    return next((pinned for pinned in candidates if pinned and pinned.source.is_git and pinned.revision), None)


async def read_commits(joins: Joins, deploys: Sequence[AppDeploy]) -> list[RepoCommit | GatewayError | None]:
    wanted = [(item.app, commit_source(item.deploy.sources)) for item in deploys]

    async def read(remote: Remote, chunk: list[tuple[App, PinnedSource | None]]) -> list[RepoCommit | GatewayError]:
        recorded = [(pinned.source.repo_url, pinned.revision) for _, pinned in chunk if pinned and pinned.revision]
        commits = await joins.external.git.read_commits(remote, [sha for _, sha in recorded])
        return [
            RepoCommit.of(commit, url) if isinstance(commit, Commit) else commit
            for (url, _), commit in zip(recorded, commits, strict=True)
        ]

    return await by_group(wanted, lambda item: joins.remote(item[0], item[1]) if item[1] else None, read)

"""Lists the deploys of many apps as one timeline, and reads the commit of each."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from operator import attrgetter

from gateway.compare.commits import RepoCommit
from gateway.errors import GatewayError
from gateway.fleet.paging import Order
from gateway.formats.times import Timestamp
from gateway.joins.joins import Joins
from gateway.ledger.records import RELEASE_ID, Event, StoredDeploy, release_of
from gateway.model.application import App, Deploy
from gateway.model.metadata import Record
from gateway.model.operation import Operation
from gateway.model.sources import PinnedSource, PinnedSources, primary
from gateway.render.state import AppState
from gateway.runtime.results import by_group, fetch_results
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import Commit


class AppDeploy(Record, frozen=True):
    """A deploy with its app as it was when the deploy was read. In a comparison, it may also be a release."""

    app: App
    deploy: Deploy
    stored: StoredDeploy | None = None  # set if it was read from the ledger

    @property
    def is_release(self) -> bool:
        return self.deploy.deploy_id == RELEASE_ID

    @property
    def state(self) -> AppState:
        if self.is_release:
            return AppState(self.app, self.deploy.sources, is_past=True)
        return AppState.deployed(self.app, self.deploy)

    @property
    def is_in_sync(self) -> bool:
        """Whether this is the app's last deploy, and Argo CD finds the app Synced."""
        return self.app.sync == "Synced" and self.deploy in self.app.deploys[:1]

    @property
    def sort_key(self) -> str:
        return f"{self.app.sort_key}\0{2**31 - self.deploy.deploy_id:010d}"

    @property
    def previous(self) -> "AppDeploy | None":
        earlier = (deploy for deploy in self.app.deploys if deploy.deploy_id < self.deploy.deploy_id)
        entry = next((AppDeploy(self.app, deploy) for deploy in earlier), None)
        if self.deploy.replaced:
            app = entry.state.app if entry else self.state.app  # for its destination
            return AppDeploy(app, release_of(self.deploy.replaced))
        return entry


class AppOperation(Record, frozen=True):
    """A sync attempt, with either the app whose last one it is, or the event that recorded it."""

    operation: Operation
    app: App | None = None
    event: Event | None = None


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


async def lacks_deploys(apps: list[App], since: Timestamp | None, until: Timestamp | None) -> bool:
    """Tell whether an app's own history shows, by its ids, that it lacks deploys which may be of the period."""
    yielder = LoopYielder()
    for app in apps:
        if not app.deploys and app.applied_revision:
            return True  # It has been deployed, and keeps no history.
        for deploy, earlier in zip_longest(app.deploys, app.deploys[1:]):
            if deploy.deploy_id != (earlier.deploy_id + 1 if earlier else 0):
                starts_later = until and earlier and earlier.deployed_at and earlier.deployed_at >= until
                ends_earlier = since and deploy.deployed_at and deploy.deployed_at < since
                if not starts_later and not ends_earlier:
                    return True
        await yielder.yield_if_due()
    return False


def commit_source(sources: PinnedSources) -> PinnedSource | None:
    """Return the primary source if it is git, else the first git source, such as a packaged chart's values."""
    candidates = (primary(sources), *sources)
    return next((pinned for pinned in candidates if pinned and pinned.source.is_git and pinned.revision), None)


async def read_commits(joins: Joins, deploys: Sequence[AppDeploy]) -> list[RepoCommit | GatewayError | None]:
    """Read the commit that Argo CD recorded for each deploy. The result is None for one that has none."""
    sources = {at: pinned for at, item in enumerate(deploys) if (pinned := commit_source(item.deploy.sources))}
    remotes = await joins.remotes([(deploys[position].app, pinned.source) for position, pinned in sources.items()])
    wanted = (
        remote if isinstance(remote, GatewayError) else (remote, pinned.revision or "")
        for pinned, remote in zip(sources.values(), remotes, strict=True)
    )
    commits = await fetch_results(wanted, partial(by_group, joins.git.read_commits))
    results: list[RepoCommit | GatewayError | None] = [None] * len(deploys)
    for (position, pinned), commit in zip(sources.items(), commits, strict=True):
        results[position] = RepoCommit.of(commit, pinned.source.repo_url) if isinstance(commit, Commit) else commit
    return results

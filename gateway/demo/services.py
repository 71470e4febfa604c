"""The product teams' services: a values file each, from which one ApplicationSet makes the apps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.demo import argocd
from gateway.demo.argocd import AUTOMATED, Manifest, State, Sync
from gateway.demo.charts import chart_files
from gateway.demo.history import DAY, HOUR, REMOTE, Commit, Past
from gateway.demo.routine import BEGINNING, Happening, Release, Routine, routine

_PROJECTS = {"shop": "org-00", "payments": "org-01", "search": "org-02", "logistics": "org-03", "accounts": "org-04"}
_FIRST_RELEASE = 21 * DAY


@dataclass(frozen=True)
class Service:
    team: str
    name: str
    first_tag: str
    releases: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)  # by age: the tag and other new values
    state: State = field(default_factory=State)
    values: Mapping[str, Any] = field(default_factory=dict)
    cluster: str = "prod-eu"
    automated: bool = True
    rolled_back: int | None = None  # the age of a rollback of the last release
    pending: bool = False  # the last release is in git but not deployed
    busy: bool = False  # it has had three months of routine releases, which led up to `first_tag`

    @property
    def routine(self) -> Routine:
        if not self.busy:
            return Routine([Release(_FIRST_RELEASE, self.first_tag)], [])
        return routine(self.name, self.first_tag, max(self.releases, default=0) + 2 * DAY)

    @property
    def app_name(self) -> str:
        return f"{self.team}-{self.name}"

    def happenings(self) -> Iterator[Happening]:
        """List what led to its present state, beside its deploys."""
        yield from self.routine.happenings
        if self.state.failure:
            age, message = self.state.failure
            yield Happening(age, failure=message)
        if self.rolled_back:
            yield Happening(self.rolled_back + 20, health="Degraded")
            yield Happening(self.rolled_back + 1, stops_auto_sync=True)
            yield Happening(self.rolled_back, sync=self.state.sync)  # A deploy of the same age is played first.
            yield Happening(self.rolled_back, health=self.state.health)
        elif self.pending:
            yield Happening(min(self.releases) - 1, sync=self.state.sync)
        elif self.state.comparison_error:
            yield Happening(self.state.compared, sync=self.state.sync)

    def versions(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """List each version of the service's values file, with its age."""
        values: dict[str, Any] = {"team": self.team, "service": self.name}
        values |= {"project": _PROJECTS[self.team], "cluster": self.cluster}
        first = {"replicas": 2, "cd": {"automated": True}, **self.values}
        earlier = {release.age: first | {"tag": release.tag} for release in self.routine.releases}
        for age, release in {**earlier, **self.releases}.items():
            changes = dict(release)
            image = {"repository": f"registry.example.test/{self.team}/{self.name}", "tag": changes.pop("tag")}
            values = {**values, "image": image, **changes}
            yield age, values

    @property
    def file(self) -> str:
        return f"teams/{self.team}/{self.name}.yaml"


_SERVICES = (
    Service("shop", "storefront", "3.8.0", {2 * DAY: {"tag": "3.9.0"}}),
    Service(
        "shop",
        "checkout",
        "2.3.1",
        {35: {"tag": "2.4.0", "replicas": 4, "resources": {"limits": {"memory": "256Mi"}}}},
        State(health="Degraded", since=24, why='Deployment "checkout" exceeded its progress deadline'),
    ),
    Service(
        "payments",
        "api",
        "5.1.0",
        {6 * DAY: {"tag": "5.2.0", "replicas": 3}, 3 * HOUR: {"tag": "5.3.0", "timeoutSeconds": 5}},
        State(sync="OutOfSync"),
        automated=False,  # Argo CD refuses a rollback while auto-sync is on
        rolled_back=50,
    ),
    Service(
        "payments",
        "ledger",
        "1.14.2",
        {4 * DAY: {"tag": "1.15.0"}},
        State(failure=(95, "one or more synchronization tasks completed unsuccessfully: Job ledger-migrate failed")),
        {"database": {"host": "ledger-db.example.test", "password": "not-a-real-password", "existingSecret": "ledger"}},
    ),
    Service("payments", "fraud-check", "0.9.4", {9 * DAY: {"tag": "0.10.0"}}, busy=True),
    Service(
        "payments",
        "payouts",
        "2.0.3",
        {5 * HOUR: {"tag": "2.1.0"}},
        State(sync="OutOfSync"),
        {"cd": {"automated": False}},
        automated=False,
        pending=True,
    ),
    Service("search", "query", "7.2.0", {8 * DAY: {"tag": "7.3.0"}, 26 * HOUR: {"tag": "7.3.1", "replicas": 6}}),
    Service(
        "search",
        "indexer",
        "4.0.0",
        {8: {"tag": "4.1.0"}},
        State(health="Progressing", why="Waiting for rollout to finish: 1 of 2 updated replicas are available..."),
    ),
    Service("search", "suggest", "1.6.5", cluster="prod-us", busy=True),
    Service("search", "ranking", "0.22.0", {3 * DAY: {"tag": "0.23.0"}}, cluster="prod-us", busy=True),
    Service("logistics", "tracking", "2.7.0", {12 * DAY: {"tag": "2.8.0"}}, State(compared=20)),
    Service("logistics", "routing", "1.3.3", {7 * DAY: {"tag": "1.4.0"}}, cluster="prod-us", busy=True),
    Service(
        "logistics",
        "warehouse",
        "6.0.1",
        state=State(sync="Unknown", comparison_error="Failed to load target state: helm template timed out after 90s"),
    ),
    Service(
        "logistics",
        "labels",
        "1.0.8",
        state=State(health="Suspended", since=2 * DAY, why="Deployment is paused"),
        cluster="prod-us",
    ),
    Service("accounts", "login", "9.4.0", {5 * DAY: {"tag": "9.4.1"}}),
    Service("accounts", "profile", "3.2.0", {30 * HOUR: {"tag": "3.3.0"}}, busy=True),
    Service("accounts", "notifications", "2.11.0", values={"replicas": 1}, cluster="prod-us"),
)
_NOT_YET_CREATED = Service("accounts", "consent", "0.1.0")
_RETIRED, _RETIREMENT = Service("shop", "wishlist", "1.8.0", {18 * DAY: {"tag": "1.8.1"}}, busy=True), 16 * DAY


def values_history(app_name: str) -> list[dict[str, Any]]:
    """Return each version of an app's values file, oldest first. An app that is not a service has none."""
    services = (service for service in _SERVICES if service.app_name == app_name)
    return [values for service in services for _, values in service.versions()]


def commits() -> Iterator[Commit]:
    chart = {
        **chart_files("service", folder="charts/service/"),
        "charts/service/values.yaml": {
            "image": {"pullPolicy": "IfNotPresent"},
            "replicas": 1,
            "timeoutSeconds": 30,
            "resources": {"limits": {"memory": "512Mi"}},
        },
    }
    services = (*_SERVICES, _RETIRED)
    early, late = (
        {each.file: next(each.versions())[1] for each in services if each.busy is is_busy} for is_busy in (True, False)
    )
    yield Commit(BEGINNING - 1, "Platform Team", "Add the shared chart and its first services", chart | early)
    yield Commit(_FIRST_RELEASE, "Platform Team", "Move the other services to the shared chart", late)
    yield Commit(_RETIREMENT + 1, "Shop Team", "Retire the wish list", {_RETIRED.file: None})
    for service in services:
        reverted = {release.age: release.reverts for release in service.routine.releases if release.reverts}
        for age, values in list(service.versions())[1:]:
            message = f"Release {service.team}/{service.name} {reverted.get(age, values['image']['tag'])}"
            message = f'Revert "{message}"' if age in reverted else message
            yield Commit(age, f"{service.team.title()} Team", message, {service.file: values})
    new = _NOT_YET_CREATED
    yield Commit(2, "Accounts Team", "Add the consent service", {new.file: next(new.versions())[1]})


def _spec(team: str, service: str, project: str, cluster: str) -> Manifest:
    helm = {"valueFiles": [f"../../teams/{team}/{service}.yaml"]}
    return {
        "project": project,
        "source": {"repoURL": REMOTE, "targetRevision": "main", "path": "charts/service", "helm": helm},
        "destination": {"name": cluster, "namespace": team},
    }


def _application(past: Past, service: Service) -> Manifest:
    spec = _spec(service.team, service.name, _PROJECTS[service.team], service.cluster)
    spec["syncPolicy"] = AUTOMATED if service.automated else {}
    deployed = list(service.versions())[: -1 if service.pending else None]
    waits = {release.age: release.wait for release in service.routine.releases}
    by = "release-manager" if service.pending else None
    syncs = [Sync(age - waits.get(age, 1), by, tag=values["image"]["tag"]) for age, values in deployed]
    if service.rolled_back:
        syncs.append(Sync(service.rolled_back, "on-call", back_to=syncs[-2].age))
    image = "{repository}:{tag}".format_map(deployed[-2 if service.rolled_back else -1][1]["image"])
    app = argocd.application(service.app_name, service.team, spec, owner="services")
    return argocd.reconciled(past, app, image, syncs, service.state)


def deleted_apps(past: Past) -> list[Manifest]:
    return [_application(past, _RETIRED)]


def happenings() -> dict[str, list[Happening]]:
    """Return, by the app's name, what Argo CD no longer tells of."""
    found = {service.app_name: list(service.happenings()) for service in _SERVICES}
    return found | {_RETIRED.app_name: [*_RETIRED.happenings(), Happening(_RETIREMENT)]}


def manifests(past: Past) -> Iterator[Manifest]:
    yield from map(argocd.project, _PROJECTS.values())
    template = {
        "metadata": {"name": "{{.team}}-{{.service}}", "labels": {"team": "{{.team}}"}},
        "spec": _spec("{{.team}}", "{{.service}}", "{{.project}}", "{{.cluster}}") | {"syncPolicy": AUTOMATED},
    }
    spec = {
        "generators": [{"git": {"repoURL": REMOTE, "revision": "main", "files": [{"path": "teams/*/*.yaml"}]}}],
        "ignoreApplicationDifferences": [{"jsonPointers": ["/spec/syncPolicy"]}],
        "template": template,
    }
    yield argocd.application_set(past, "services", spec)
    yield from (_application(past, service) for service in _SERVICES)

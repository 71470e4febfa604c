"""Generates a fleet's history as plain steps, and plays the steps as a git repository and Argo CD would show them."""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field

from gateway.demo.history import Commit, write_repository
from tests.ledger.apps import REPO, START, Story

MINUTE, HOUR, DAY = 60, 3_600, 86_400
SYNC_SECONDS = 2 * MINUTE  # from the step's time to its entry in the history
NAMED = "group since until deploys deploysPerDay failedDeploys changeFailRate reworkRate failedSyncs unjudged"
METRICS = f"""query($where: GitOpsScope, $since: DateTime!, $until: DateTime, $by: GitOpsGrouping, $label: String,
                   $interval: GitOpsInterval) {{
  gitOpsDeliveryMetrics(where: $where, since: $since, until: $until, by: $by, label: $label, interval: $interval) {{
    coverage {{ complete }}
    rows {{ {NAMED} leadTime {{ count medianSeconds p90Seconds }} recoveryTime {{ count medianSeconds p90Seconds }} }}
  }} }}"""
OUTCOMES = (
    """{ gitOpsEvents(kind: [DEPLOYED], first: 10000) { nodes { subject { name } deploy { deployId outcome } } } }"""
)


@dataclass
class Step:
    at: int
    app: str
    kind: str  # commit, deploy, fail, health, project or team
    value: object = None  # the file's version, the health, the project or the team
    head: int | None = None  # for a deploy: the position in `History.commits` of its revision
    setting: int = 0  # for a deploy
    is_partial: bool = False  # for a deploy: a self-heal made it, so the history has no entry for it


@dataclass
class History:
    """Steps are added in the order of their times, which are whole minutes."""

    apps: list[str]
    now: int = START
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self):
        for app in self.apps:
            self.commit(app, 0)

    @property
    def commits(self):
        return [step for step in self.steps if step.kind == "commit"]

    def wait(self, seconds):
        self.now += seconds
        return self

    def _add(self, step, seconds=MINUTE):
        self.steps.append(step)
        self.now += seconds
        return step

    def commit(self, app, version):
        return self._add(Step(self.now, app, "commit", version))

    def deploy(self, app, like=None, setting=0):
        """Deploys the branch's head, or the revision and setting of the earlier deploy `like`."""
        head, setting = (like.head, like.setting) if like else (len(self.commits) - 1, setting)
        return self._add(Step(self.now, app, "deploy", None, head, setting), SYNC_SECONDS + MINUTE)

    def release(self, app, version):
        self.commit(app, version)
        return self.deploy(app)

    def heal(self, app, setting=0):
        """Has a self-heal bring the branch's head."""
        step = self.deploy(app, setting=setting)
        step.is_partial = True
        return step

    def fail(self, app):
        return self._add(Step(self.now, app, "fail"), SYNC_SECONDS + MINUTE)

    def set(self, app, kind, value):
        return self._add(Step(self.now, app, kind, value))

    def story(self, folder):
        """Writes the repository into `folder`, and returns what a watch would have seen."""
        commits = [
            Commit((self.now - step.at) // MINUTE, "Lab", "Edit", {f"{step.app}/map.yaml": _config_map(step)})
            for step in self.commits
        ]
        shas = [sha for _, sha in reversed(write_repository(folder, commits, self.now).branches["main"])]
        story = Story()
        story.clock.now = START - DAY
        lives = {app: story.app(app, path=app) for app in self.apps}
        for life in lives.values():
            life.set_health("Healthy")
        for step in self.steps:
            life = lives[step.app]
            story.clock.now = step.at - MINUTE  # Each of these begins with a tick.
            if step.kind == "deploy":
                life.source["directory"] = {"exclude": f"unused-{step.setting}.yaml"}
                story.clock.now += MINUTE
                (life.heal if step.is_partial else life.sync)(shas[step.head])
            elif step.kind == "fail":
                story.clock.now += MINUTE
                life.sync(shas[0], "Failed")
            elif step.kind == "health":
                life.set_health(step.value)
            elif step.kind == "project":
                life.edit(project=step.value)
            elif step.kind == "team":
                life.label(team=step.value)
        story.clock.now = self.now + 2 * DAY
        return story

    @contextmanager
    def recorded(self, folder, url=None, *objects, **settings):
        story = self.story(folder / "fleet.git")
        settings = {"git_mirror": [f"{REPO}={folder / 'fleet.git'}"]} | settings
        with story.recorded(folder, url or f"sqlite:///{folder}/ledger.db", *objects, **settings) as client:
            yield client


def _config_map(step):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": step.app}, "data": {"v": str(step.value)}}


def generate(seed, apps=4, actions=160):
    """Releases, reverts, rollbacks and trouble, at distances that fall on both sides of each window and on its end."""
    chance, healing = random.Random(seed), random.Random(-seed)
    history = History([f"app-{number}" for number in range(apps)])
    versions = {app: [0] for app in history.apps}
    deploys = {app: [history.deploy(app)] for app in history.apps}
    health = dict.fromkeys(history.apps, "Healthy")
    app = history.apps[0]
    for _ in range(actions):
        if chance.random() < 0.2:
            app = chance.choice(history.apps)
        history.wait(
            chance.choice([0, 0, MINUTE, 10 * MINUTE, 28 * MINUTE, 29 * MINUTE, 30 * MINUTE, 3 * HOUR, 2 * DAY])
        )
        action = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))[0]
        if action in ("commit", "release", "revert"):
            version = chance.choice(versions[app][-4:]) if action == "revert" else max(versions[app]) + 1
            if version != versions[app][-1]:
                versions[app].append(version)
                history.commit(app, version)
        if action in ("release", "revert", "sync"):
            sync = history.heal if healing.random() < 0.3 else history.deploy
            deploys[app].append(sync(app, setting=deploys[app][-1].setting))
        elif action == "setting":
            deploys[app].append(history.deploy(app, setting=chance.randrange(2)))
        elif action == "rollback":
            deploys[app].append(history.deploy(app, like=chance.choice(deploys[app][-4:])))
        elif action == "health":
            health[app] = chance.choice([each for each in _HEALTHS if each != health[app]])
            history.set(app, "health", health[app])
        elif action == "fail":
            history.fail(app)
        elif action in ("project", "team"):
            history.set(app, action, chance.choice(["red", "green"]))
    return history


_HEALTHS = ("Healthy", "Healthy", "Degraded", "Degraded", "Progressing", "Progressing")
_WEIGHTS = {"commit": 2, "release": 6, "revert": 3, "sync": 2, "setting": 1, "rollback": 3, "health": 8}
_WEIGHTS |= {"fail": 1, "project": 0.5, "team": 0.5}


def outcomes(client):
    """Each app's outcomes, oldest first."""
    found = {}
    for event in reversed(client.data(OUTCOMES)["nodes"]):
        found.setdefault(event["subject"]["name"], []).append(event["deploy"]["outcome"])
    return found

"""A monorepo in which each commit changes one app, and each deploy records the head of the branch."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.lab import fleet
from tests.lab.git import Repository
from tests.render.helm.building import chart
from tests.render.manifests.building import deployment, kustomization

URL = "https://github.example.test/org/monorepo"
_START = 1_760_000_000
_HISTORY = 10
_SHARED = chart("service", "replicas: 1\n", at="charts/service/") | {
    "charts/service/templates/values.yaml": fleet.CHART["charts/app/templates/values.yaml"],
    "base/kustomization.yaml": kustomization(resources=["web.yaml"]),
    "base/web.yaml": deployment(),
}


@dataclass
class App:
    number: int
    deployed_at: list[int] = field(default_factory=list)  # positions in the list of commits

    @property
    def name(self) -> str:
        return f"app-{self.number:04}"

    @property
    def tool(self) -> str:
        return ("helm", "kustomize", "helm", "kustomize", "directory")[self.number % 5]

    @property
    def folder(self) -> str:
        return f"teams/team-{self.number // 50:02}/{self.name}"

    @property
    def paths(self) -> list[str]:
        """What somebody who knows the app would pass to `git log`."""
        return [self.folder, *{"helm": ["charts/service"], "kustomize": ["base"], "directory": []}[self.tool]]

    def files(self, tag: int) -> dict[str, str]:
        if self.tool == "helm":
            return {f"{self.folder}/values.yaml": f"image: {{tag: '{tag}'}}\n"}
        if self.tool == "directory":
            return {f"{self.folder}/web.yaml": deployment(self.name, f"web:{tag}")}
        images = [{"name": "nginx", "newName": self.name, "newTag": str(tag)}]
        return {f"{self.folder}/kustomization.yaml": kustomization(resources=["../../../base"], images=images)}

    def source(self) -> dict:
        source = {"repoURL": URL, "targetRevision": "main", "path": self.folder}
        if self.tool == "helm":
            source |= {"path": "charts/service", "helm": {"valueFiles": [f"/{self.folder}/values.yaml"]}}
        return source


class Monorepo(NamedTuple):
    repository: Repository
    manifests: Path
    apps: dict[str, App]


def write_monorepo(folder: Path, app_count: int, commit_count: int) -> Monorepo:
    """An app is deployed up to three commits after its own, and one time in seven also after another app's."""
    random = Random(0)
    apps = [App(number, [0]) for number in range(app_count)]
    stream = [_commit(0, _SHARED | {path: text for app in apps for path, text in app.files(0).items()})]
    for position in range(1, commit_count):
        app = random.choice(apps)
        stream.append(_commit(position, app.files(position)))
        app.deployed_at.append(min(position + random.randrange(4), commit_count - 1))
        if random.randrange(7) == 0:
            random.choice(apps).deployed_at.append(position)
    repository = Repository(folder / "monorepo.git", URL)
    repository.git("fast-import", "--quiet", stdin="".join(stream).encode())
    # fast-import's pack is slow to read, unlike any that a server sends.
    repository.git("-c", "pack.threads=1", "repack", "-adfq")
    commits = repository.git("rev-list", "--reverse", "main").split()
    manifests = folder / "monorepo.json"
    manifests.write_text("\n".join(json.dumps(_application(app, commits)) for app in apps))
    return Monorepo(repository, manifests, {app.name: app for app in apps})


def _commit(position: int, files: dict[str, str]) -> str:
    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    header = f"commit refs/heads/main\ncommitter Lab <lab@example.test> {_START + 60 * position} +0000\n"
    return (
        header
        + data(f"Change {position}")
        + "".join(f"M 644 inline {path}\n{data(text)}" for path, text in files.items())
    )


def _application(app: App, commits: list[str]) -> dict:
    history = [
        {"id": number, "revision": commits[position], "source": app.source(), "deployedAt": _time(position)}
        for number, position in enumerate(sorted(app.deployed_at))
    ]
    status = {"sync": {"status": "Synced", "revision": commits[-1]}, "history": history[-_HISTORY:]}
    spec = {"source": app.source(), "destination": {"namespace": app.name}}
    return fleet.resource(fleet.ARGO, "Application", app.name, "argocd") | {"spec": spec, "status": status}


def _time(position: int) -> str:
    return datetime.fromtimestamp(_START + 60 * position, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

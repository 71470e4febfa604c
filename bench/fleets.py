"""Generated fleets: in a real API server, or in files."""

import json
from pathlib import Path

from tests.lab import fleet
from tests.lab.git import Repository
from tests.lab.kubernetes import Kubernetes

RELEASES = 10


def members(count: int) -> list[fleet.Member]:
    return fleet.members(count, orgs=count // 100)


def fill_cluster(kubernetes: Kubernetes, repository: Repository, apps: list[fleet.Member]) -> None:
    commits = [repository.commit(f"Release {n}", fleet.CHART | fleet.values_files(apps, n)) for n in range(RELEASES)]
    kubernetes.apply(*fleet.organisations(apps, repository.url), fleet.application_set(repository.url))
    owner = kubernetes.get("applicationsets.argoproj.io", "fleet")["metadata"]["uid"]
    applications = (fleet.application(app, repository.url, commits, owner) for app in apps)
    kubernetes.create_many(map(fleet.with_image_reports, applications))
    kubernetes.create_many(fleet.palette(apps))


def write_files(folder: Path, apps: list[fleet.Member]) -> list[str]:
    """Returns the gateway's flags. Only the last release writes every app's values, to keep set-up short."""
    repository = Repository(folder / "git", "https://git.example.test/universe.git")
    commits = [repository.commit(f"Release {n}", fleet.CHART | {"release": str(n)}) for n in range(RELEASES - 1)]
    commits.append(repository.commit("Last release", fleet.values_files(apps, RELEASES - 1)))
    manifests = folder / "manifests"
    manifests.mkdir()

    def write(name: str, objects) -> None:
        (manifests / f"{name}.json").write_text("\n".join(map(json.dumps, objects)))

    write("set-up", [fleet.application_set(repository.url), *fleet.palette(apps)])
    for start in range(0, len(apps), 500):
        write(
            f"apps-{start}", (fleet.application(app, repository.url, commits, "") for app in apps[start : start + 500])
        )
    return [f"--files={manifests}", f"--git-mirror={repository.url}={repository.folder}"]

"""Fleets whose value files or chart are large, as those of umbrella and platform charts are."""

import json
import random
from pathlib import Path

from tests.lab import fleet
from tests.lab.git import Repository

FILE_BYTES = 200_000
_URL = "https://git.example.test/large.git"
_COMPONENT = """\
# The settings of {name}. Ask its owners before you raise the limits.
{name}:
  enabled: {enabled}
  replicaCount: {replicas}
  image:
    repository: registry.example.test/{team}/{name}
    tag: "{version}"
    pullPolicy: IfNotPresent
  podAnnotations:
    prometheus.io/scrape: "true"
    checksum/config: {digest:040x}
  resources:
    requests: {{cpu: {cpu}m, memory: {memory}Mi}}
    limits:
      memory: {limit}Mi  # twice the request
  args:
    - --port={port}
    - --upstream=https://{name}.{team}.example.test/api
  env:
    - name: LOG_LEVEL
      value: info
    - name: DATABASE_PASSWORD
      value: {password:016x}
    - name: FEATURE_{feature}
      value: "on"
  ingress:
    hosts:
      - host: {name}.{team}.example.test
        paths: [/, /api]
  config: |
    listen {port};
    timeout {replicas}0s;
"""


def large_file(team: str) -> str:
    """Returns 200 KB of values that differ for each team. Few lines are comments, which would cost little to read."""
    chance, parts, size = random.Random(team), [], 0
    while size < FILE_BYTES:
        memory = chance.randrange(64, 2048)
        text = _COMPONENT.format(
            name=f"component{len(parts)}",
            team=team,
            enabled=chance.choice(["true", "false", "yes"]),
            replicas=chance.randrange(1, 9),
            version=f"1.{chance.randrange(40)}.{chance.randrange(10)}",
            digest=chance.getrandbits(160) | 0xF << 156,
            cpu=chance.randrange(10, 900),
            memory=memory,
            limit=2 * memory,
            port=chance.randrange(1024, 9999),
            password=chance.getrandbits(64) | 0xF << 60,
            feature=chance.randrange(1000),
        )
        parts.append(text)
        size += len(text)
    return "".join(parts)


def write_own_files(folder: Path, count: int) -> tuple[list[str], list[str]]:
    """Gives each app a large value file. Returns the gateway's flags and the files' content."""
    apps, repository = fleet.members(count, orgs=1), Repository(folder / "git", _URL)
    files = {path: small + large_file(path[-14:-5]) for path, small in fleet.values_files(apps, 0).items()}
    commit = repository.commit("Add the apps", fleet.CHART | files)
    return _flags(folder, repository, dict.fromkeys(apps, commit)), list(files.values())


def write_shared_chart(folder: Path, count: int, *, commits: int) -> list[str]:
    """Gives small value files to apps that share a large chart, and are spread over so many commits."""
    apps, repository = fleet.members(count, orgs=1), Repository(folder / "git", _URL)
    chart = fleet.CHART | {"charts/app/values.yaml": large_file("platform")}
    repository.commit("Add the apps", chart | fleet.values_files(apps, 0))
    made = [repository.commit("Edit the notes", {"NOTES": str(number)}) for number in range(commits)]
    return _flags(folder, repository, {app: made[app.number % commits] for app in apps})


def _flags(folder: Path, repository: Repository, commits: dict[fleet.Member, str]) -> list[str]:
    manifests = folder / "apps.json"
    applications = (fleet.application(app, _URL, [commit], "") for app, commit in commits.items())
    manifests.write_text("\n".join(map(json.dumps, applications)))
    return [f"--files={manifests}", f"--git-mirror={_URL}={repository.folder}"]

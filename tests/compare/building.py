"""Apps with a history, and a gateway that compares their deploys."""

import json
import os
from contextlib import contextmanager
from unittest import mock

from tests.lab import fleet, tools
from tests.running import serving

URL, OTHER_URL = "https://github.example.test/org/cfg.git", "https://gitlab.example.test/org/shared"
EVERYTHING = """
  changed commits { message } removedCommits { message } files { path difference }
  settings { path before after } values { path before after } images { before after }
  objects { kind name difference fields { path before after } } complete reason
"""


def source(path, url=URL, **fields):
    return {"repoURL": url, "targetRevision": "main"} | ({"path": path} if path else {}) | fields


def application(name, *deploys, compared=None, spec=None, namespace="shop"):
    """Each deploy, oldest first, is a list of a source and its revision. So is `compared`, which is the last one."""
    compared = compared or deploys[-1]

    def sources(state):
        return [each for each, _ in state]

    def revisions(state):
        return [revision for _, revision in state]

    history = [
        {"id": number, "sources": sources(state), "revisions": revisions(state), "deployedAt": fleet_time(number)}
        for number, state in enumerate(deploys)
    ]
    sync = {"status": "Synced", "revisions": revisions(compared), "comparedTo": {"sources": sources(compared)}}
    return fleet.resource(fleet.ARGO, "Application", name, "argocd") | {
        "spec": {"destination": {"namespace": namespace}, "sources": spec or sources(compared)},
        "status": {"sync": sync, "history": history},
    }


def fleet_time(number):
    return f"2026-01-01T{number // 60:02}:{number % 60:02}:00Z"


def deployed_at(one_source, *revisions, name="shop", **options):
    """An app with one source, which was deployed at each revision."""
    return application(name, *([(one_source, revision)] for revision in revisions), **options)


@contextmanager
def gateway_for(folder, repositories, *apps, **settings):
    (folder / "apps.json").write_text("\n".join(map(json.dumps, apps)))
    mirrors = [f"{each.url}={each.folder}" for each in repositories]
    path = tools.environment()["PATH"]
    with (
        mock.patch.dict(os.environ, PATH=path),
        serving(files=[str(folder / "apps.json")], git_mirror=mirrors, **settings) as client,
    ):
        yield client


def flattened(comparison):
    """Shorten each item of a comparison's lists to a tuple of its values, or to its only value."""

    def flat(value):
        if isinstance(value, list):
            return [flat(item) for item in value]
        if isinstance(value, dict):
            parts = tuple(flat(item) if key == "fields" else item for key, item in value.items())
            return parts[0] if len(parts) == 1 else parts
        return value

    return comparison and {name: flat(value) for name, value in comparison.items()}


def changes(client, selection=EVERYTHING, name="shop"):
    """The comparison of each of an app's deploys but the first, oldest first."""
    history = client.data(f'{{ gitOpsApp(name: "{name}") {{ history {{ changes {{ {selection} }} }} }} }}')["history"]
    *later, first = (flattened(deploy["changes"]) for deploy in history)
    assert first is None
    return later[::-1]


def pending(client, selection=EVERYTHING, name="shop"):
    app = client.data(f'{{ gitOpsApp(name: "{name}") {{ pendingChanges {{ {selection} }} }} }}')
    return flattened(app["pendingChanges"])


def between(client, earlier, later, selection=EVERYTHING, **deploys):
    """The comparison of two apps of the plane `files`, at their last deploys or at `fromDeploy` and `toDeploy`."""
    arguments = {"from": f"GitOpsApp:files/argocd/{earlier}", "to": f"GitOpsApp:files/argocd/{later}"} | deploys
    written = ", ".join(f"{name}: {json.dumps(value)}" for name, value in arguments.items())
    return flattened(client.data(f"{{ gitOpsCompare({written}) {{ {selection} }} }}"))


def merge(repository, branch, message):
    git = repository.git
    tree = git("merge-tree", "--write-tree", "main", branch)
    author = ("-c", "user.name=Lab", "-c", "user.email=lab@example.test")
    git("update-ref", "refs/heads/main", git(*author, "commit-tree", tree, "-pmain", f"-p{branch}", "-m", message))
    return git("rev-parse", "main")

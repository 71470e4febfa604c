"""One query for each thing that people ask of a fleet, for the slowest of them and for the memory that they leave."""

import json

from bench.workload import Workload

_EVENT = "id at kind subject { name project health sync } deploy { deployId revision } changes { path before after }"
_FIGURES = "group deploys deploysPerDay leadTime { medianSeconds } changeFailRate recoveryTime { medianSeconds }"
_SINCE = 'since: "2026-11-01T00:00:00Z"'
_CHANGES = "changes { commits { sha message } files { path } values { path } objects { name diff } images { after } }"


def every_kind(work: Workload, repo_url: str, head: str, proposal: str) -> dict[str, str]:
    """Return the selections by what they ask for."""
    team, other = work.teams[0], work.apps[len(work.teams)].application
    of_team = f'where: {{project: ["{team}"]}}'
    first, second = (json.dumps(f"GitOpsApp:lab/argocd/{name}") for name in (work.apps[0].application, other))
    repository = f'repoUrl: "{repo_url}"'

    def search(where: str) -> str:
        return f"gitOpsApps(where: {{{where}}}) {{ totalCount nodes {{ name }} }}"

    return {
        "counts": "gitOpsCounts(by: HEALTH) { value count }",
        "every app's blockers": "gitOpsApps(first: 10000) { nodes { name blockers { kind message } } }",
        "every service": "gitOpsServices(first: 10000) { nodes { name environments { name versions } } }",
        "every Palette app": "paletteApps(first: 10000) { nodes { name ready profile { name version } } }",
        "a search by value": search('value: {path: "replicas", equals: 1}'),
        "a search by deployed value": search('deployedValue: {path: "replicas", equals: 1}'),
        "a search by image": search(f'usesImage: {{name: "{work.apps[1].name}"}}'),
        "a search by chart": search('usesChart: {name: "app"}'),
        "a team's findings": f"gitOpsApps({of_team}) {{ nodes {{ findings {{ message }} }} }}",
        "a team's objects": f"gitOpsApps({of_team}) {{ nodes {{ manifests {{ objects }} }} }}",
        "a team's last changes": f"gitOpsApps({of_team}) {{ nodes {{ lastDeploy {{ {_CHANGES} }} }} }}",
        "two apps compared": f"gitOpsCompare(from: {first}, to: {second}) {{ values {{ path }} objects {{ diff }} }}",
        "a commit's progress in a team": f'gitOpsCommitProgress({repository}, commit: "{head}", {of_team}) {{ state }}',
        "a preview": f'gitOpsPreview({repository}, revision: "{proposal}") {{ apps {{ nodes {{ {_CHANGES} }} }} }}',
        "100 deploys": "gitOpsDeploys { totalCount nodes { deployedAt outcome app { name } } }",
        "100 events": f"gitOpsEvents {{ totalCount nodes {{ {_EVENT} }} }}",
        "the fleet's past": 'gitOpsAppsAt(time: "2026-11-06T00:00:00Z", first: 10000) { nodes { name health sync } }',
        "metrics by project": f"gitOpsDeliveryMetrics({_SINCE}, by: PROJECT) {{ rows {{ {_FIGURES} }} }}",
    }

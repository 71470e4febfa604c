"""Two teams that share all they can. Whatever is the other team's own has `crimson` in it."""

from tests.lab.fleet import resource
from tests.preview.previewing import PULL, propose
from tests.subscriptions.objects import (
    PALETTE,
    REPO,
    app,
    app_set,
    git_files,
    listing,
    palette_app,
    policy,
    profile,
    project,
)

MINE, THEIRS = "azure", "crimson"
UIDS = {MINE: "a" * 24, THEIRS: "c" * 24, "common": "d" * 24}
POLICY = policy(
    "p, role:azure, applications, get, azure/*, allow",
    "p, role:azure, applications, get, azure/crimson-*, deny",
    "p, role:azure, applications, get, joint/azure-*, allow",
    "p, role:azure, applicationsets, get, azure/*, allow",
    "p, role:azure, repositories, get, *.git, allow",
    "g, azure, role:azure",
    "g, admins, role:admin",
    "p, no-repositories, applications, get, */*, allow",
    "p, no-repositories, applicationsets, get, */*, allow",
)


def fill(repository, *, other_values=False):
    """Two releases of one chart, with a values file, a generator file and a plain directory for each team.

    A pull request gives each team another value and a new app.

    With `other_values`, the same files change in the same commits, but all that holds values has other content.
    """
    commits = []
    for release in (1, 2):
        files = {"chart/Chart.yaml": "name: app\nversion: 1.0.0\n", "chart/values.yaml": "replicas: 1\n"}
        for team in (MINE, THEIRS):
            files[f"chart/{team}.yaml"] = f"tag: {team}-value-{release}\n{team}-key: 1\ncd: {{automated: true}}\n"
            files[f"apps/{team}.yaml"] = f"name: {team}-shop\ntag: {team}-parameter\n"
            containers = f"containers: [{{image: {team}-built:{release}}}]"
            files[f"{team}/pod.yaml"] = f"kind: Pod\nmetadata: {{name: {team}-pod}}\nspec: {{{containers}}}\n"
        files["apps/missing.yaml"] = "name: crimson-missing\n"
        if release == 2:
            files["apps/to-come.yaml"] = "name: crimson-to-come\nproject: crimson\n"
        if other_values:
            files["chart/Chart.yaml"] = "name: other\nversion: 2.0.0\n"
            files["chart/values.yaml"] = "other: 1\n"
            for team in (MINE, THEIRS):
                files[f"chart/{team}.yaml"] = f"other-tag: {release}\n"
                files[f"apps/{team}.yaml"] = f"name: other-{team}\n"
        commits.append(repository.commit(f"Release {release}", files))
    proposal = {f"apps/{team}-new.yaml": f"name: {team}-new\nproject: {team}\n" for team in (MINE, THEIRS)}
    propose(repository, proposal | {f"chart/{team}.yaml": f"tag: {team}-proposed\n" for team in (MINE, THEIRS)})
    return commits


def _app(team, name, commits, namespace="argocd", *, project=None, file=None, owner=None):
    common = {"group": PALETTE.partition("/")[0], "kind": "Application", "namespace": "palette", "name": "common"}
    child = {"group": "argoproj.io", "kind": "Application", "namespace": "argocd", "name": f"{team}-shop"}
    item = app(
        name,
        namespace,
        project=project or team,
        owner=owner,
        commit=commits[-1],
        health="Degraded" if team == THEIRS else "Healthy",
        sync="OutOfSync",
        destination=f"{team}-space",
        helm={"valueFiles": [file or f"{team}.yaml"]},
        summary={"images": [f"{team}-image"]},
        resources=[{"kind": "Service", "name": f"{team}-service"}, common, child],
        conditions=[{"type": "SyncError", "message": f"{team}-condition"}],
        operationState={
            "phase": "Failed",
            "message": f"{team}-operation",
            "syncResult": {
                "revision": commits[-1],
                "resources": [{"kind": "Job", "name": f"{team}-hook", "hookType": "PreSync"}],
            },
        },
    )
    item["metadata"]["labels"] = {"team": team, "instance": f"{team}-api", "env": f"{team}-stage"}
    item["metadata"]["annotations"] = {"link.argocd.argoproj.io/runbook": f"https://{team}.example.test"}
    item["status"]["history"] = [
        {"id": n, "revision": commit, "source": item["spec"]["source"], "deployedAt": f"2026-11-0{n + 1}T10:00:00Z"}
        for n, commit in enumerate(commits)
    ]
    return item


def _plain(item, folder):
    """Point an app at a plain directory. Its spec, status and history share one source."""
    source = item["spec"]["source"]
    source["path"] = folder
    del source["helm"]
    return item


def _palette(name, annotation, team):
    config = {"clusterUidRef": {"name": "vc"}, "clusterGroupUidRef": {"name": "group"}, "limits": [{"cpu": 1}]}
    item = palette_app(name, annotation, applicationProfileUidRef={"name": team}, config=[config], tags=[f"{team}-tag"])
    item["spec"]["initProvider"] = item["spec"]["forProvider"]
    item["status"]["atProvider"] = item["spec"]["forProvider"] | {"id": UIDS[team]}
    return item


def of_team(team, commits):
    own_set = app_set(f"{team}-set", listing(**{f"{team}-api": f"{team}-row", f"{team}-absent": "x"}), team)
    own_set["status"] = {"conditions": [{"type": "ErrorOccurred", "message": f"{team}-trouble"}]}
    own_set["spec"]["strategy"] = {"type": "RollingSync"}
    own_set["status"]["applicationStatus"] = [{"application": f"{team}-api", "step": "1", "status": "Waiting"}]
    return [
        project(team),
        own_set,
        _app(team, f"{team}-shop", commits, owner="shared"),
        _app(team, f"{team}-api", commits, owner=f"{team}-set"),
        _plain(_app(team, f"{team}-joint", commits, project="joint"), team),
        _app(team, "web", commits, "argocd" if team == MINE else "crimson-namespace"),
        _palette(f"{team}-palette", f"argocd/{team}-shop", team),
        profile(team, f"{team}-version")
        | {"status": {"conditions": [{"type": "Synced", "message": f"{team}-synced"}]}},
    ]


def world(commits, *, with_theirs):
    shared = app_set("shared", git_files(REPO), "{{ .project }}")
    objects = [
        POLICY,
        shared | {"status": {"conditions": [{"type": "ErrorOccurred", "message": "crimson-shop is invalid"}]}},
        _palette("common", None, "common"),
        profile("common", "1"),
        resource("virtual.palette.m.crossplane.io/v1alpha1", "Cluster", "vc", "palette"),
        resource("cluster.palette.m.crossplane.io/v1alpha1", "Group", "group", "palette"),
        *of_team(MINE, commits),
    ]
    theirs = [
        *of_team(THEIRS, commits),
        _app(THEIRS, "crimson-denied", commits, project=MINE, owner="azure-set"),
        _app(THEIRS, "crimson-broken", commits, file="crimson-gone.yaml"),
        palette_app("crimson-unmatched"),
    ]
    return objects + theirs * with_theirs


def unmanaged(commits):
    """Objects that Argo CD does not manage, each of which claims something that the managed ones have."""
    outside = "crimson-namespace"
    return [
        _app(THEIRS, "web", commits, outside, project=MINE, owner="crimson-set"),
        _app(THEIRS, "azure-api", commits, outside, project=MINE),
        _app(THEIRS, "crimson-joint", commits, "enabled", project="joint"),
        app_set("crimson-set", listing(web="crimson-row"), MINE, outside),
        app_set("shared", git_files(REPO), "{{ .project }}", "enabled"),
    ]


def managed(commits):
    """One team, with an app in a namespace that is enabled for Applications alone."""
    own_project = project(MINE)
    own_project["spec"]["sourceNamespaces"] = ["*"]
    parameters = resource("v1", "ConfigMap", "argocd-cmd-params-cm", "argocd")
    return [
        *(item for item in world(commits, with_theirs=False) if item != project(MINE)),
        own_project,
        parameters | {"data": {"application.namespaces": "enabled"}},
        _app(MINE, "azure-away", commits, "enabled", owner="shared"),
        _palette("by-bare-name", "azure-api", MINE),
    ]


_IDS = [
    *(f"GitOpsApp:files/argocd/{name}" for name in ("azure-shop", "crimson-shop", "crimson-denied")),
    "CdApp:files/crimson-namespace/web",
    *(f"GitOpsAppSet:files/argocd/{name}" for name in ("shared", "crimson-set")),
    *(f"PaletteApp:files/palette/{name}" for name in ("common", "crimson-palette", "crimson-unmatched")),
]
SAMPLES = {
    "*": ["crimson"],
    "id": _IDS,
    "name": ["web", "azure-api", "crimson-joint", "shared", "crimson-set"],
    "plane": ["files"],
    "namespace": ["crimson-namespace"],
    "appNamespace": ["crimson-namespace"],
    "destinationNamespace": ["crimson-space"],
    "appSet": ["shared"],
    "repoUrl": [REPO],
    "revision": [PULL],
    "base": ["main"],
    "paths": ["chart/azure.yaml", "apps/crimson.yaml"],
    "health": ["Degraded"],
    "sync": ["OutOfSync"],
    "phase": ["Failed"],
    "kind": ["Service"],
    "labelSelector": ["team=crimson"],
    "path": ["tag", "crimson-key"],
    "equals": ["crimson-value-2"],
    "key": ["team"],
    "label": ["team"],
    "service": ["web", "crimson-shop"],
    "environment": ["crimson-stage"],
    "commit": ["0" * 40],
    "from": _IDS[:2],
    "to": _IDS[:2],
    "value": ["crimson"],
    "after": ["not a cursor"],
    "manifests": ["{}"],
    "representations": [
        *({"__typename": id.partition(":")[0], "id": id} for id in _IDS),
        {"__typename": "GitOpsApp", "plane": "files", "namespace": "crimson-namespace", "name": "web"},
        *({"__typename": "GitOpsService", "name": name} for name in ("web", "crimson-shop")),
    ],
}

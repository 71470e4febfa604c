"""Each case's values must be what real Argo CD and Helm put into the chart's ConfigMap."""

import asyncio
from dataclasses import replace

import pytest

from gateway.errors import InvalidSourceData
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab import fleet, tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.render.helm.argocd_values import rendered_by, values_in
from tests.render.helm.building import FILES, TEMPLATE, app, chart, exactly
from tests.render.helm.cases import CASES, DEFAULTS

OWN = "helm-values"  # the project, and the destination namespace


def committed(git_daemon):
    """Each case's sources, and a commit for each source."""
    charts, other = git_daemon.repository("helm-charts"), git_daemon.repository("helm-referenced")
    files, referenced, sources = {}, {}, {}
    for name, case in CASES.items():
        own = chart("app", DEFAULTS) | {"templates/values.yaml": TEMPLATE} | case.files
        files |= {path[1:] if path[0] == "/" else f"cases/{name}/{path}": text for path, text in own.items()}
        referenced |= case.referenced or {}
        source = {"repoURL": charts.url, "path": f"cases/{name}", "targetRevision": "main"}
        sources[name] = [source | ({"helm": case.helm} if case.helm else {})]
        if case.referenced:
            sources[name].insert(0, {"repoURL": other.url, "ref": "cfg", "targetRevision": "main"})
    return sources, {charts.url: charts.commit("Cases", files), other.url: other.commit("Cases", referenced)}


async def read_by_gateway(apps, helms):
    """Each app's merged values, with its rendered objects."""
    async with GitStore(GitOptions(allow=(GitDaemon.ALLOW,))) as git:
        reader = RenderReader(git, Masker(secret_keys=()), renderers=Renderers(helms=helms))
        installation = replace(FILES, argocd_version=tools.ARGOCD_VERSION)
        requests = [request_for(AppState.compared(one), installation) for one in apps]
        return zip(await reader.helm_values.get_many(requests), await reader.get_manifests(requests), strict=True)


@pytest.fixture(scope="module")
def answers(argocd, git_daemon, helms):
    sources, commits = committed(git_daemon)
    destination = {"server": fleet.IN_CLUSTER, "namespace": OWN}
    kubernetes = argocd.kubernetes
    project_spec = {"sourceRepos": list(commits), "destinations": [destination]}
    kubernetes.apply(fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": project_spec})
    # The server renders on request, so the controller need not do it all again.
    idle = {"argocd.argoproj.io/skip-reconcile": "true"}
    try:
        kubernetes.create_many(
            fleet.resource(fleet.ARGO, "Application", f"helm-{name}", "argocd", annotations=idle)
            | {
                "spec": {
                    "project": OWN,
                    "destination": destination,
                    **({"sources": own} if own[1:] else {"source": own[0]}),
                }
            }
            for name, own in sources.items()
        )
        theirs = [wait_for(name, lambda name=name: rendered_by(argocd, f"helm-{name}"))[0] for name in CASES]
    finally:
        for name in CASES:
            kubernetes.request("DELETE", f"{APPLICATIONS}/helm-{name}")
        kubernetes.request("DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects/{OWN}")
    apps = [app(own, [commits[s["repoURL"]] for s in own], f"helm-{name}", OWN, OWN) for name, own in sources.items()]
    return dict(zip(CASES, zip(asyncio.run(read_by_gateway(apps, helms)), theirs, strict=True), strict=True))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refused])
def test_values_are_what_argo_cd_rendered(answers, name):
    (ours, _), theirs = answers[name]
    assert isinstance(theirs, dict), theirs
    assert not isinstance(ours, Exception), ours
    assert exactly(ours.values) == exactly(theirs)
    assert ours.complete, ours.reason


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.refused])
def test_what_argo_cd_refuses_is_an_error(answers, name):
    (ours, rendered), theirs = answers[name]
    assert isinstance(theirs, str), theirs
    assert isinstance(ours, InvalidSourceData), ours
    assert isinstance(rendered, InvalidSourceData), rendered


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refused])
def test_helm_is_given_the_values_that_argo_cd_gave_it(answers, name):
    (_, rendered), theirs = answers[name]
    assert not isinstance(rendered, Exception), rendered
    assert rendered.complete, rendered.reason
    assert exactly(values_in(rendered)) == exactly(theirs)

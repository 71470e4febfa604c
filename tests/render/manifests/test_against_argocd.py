"""Each case's manifests must be what real Argo CD returns from /manifests."""

import asyncio
import http.client
import json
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
from tests.lab.processes import LOOPBACK, wait_for
from tests.render.helm.building import FILES, app, exactly
from tests.render.manifests.building import DEFAULT_OPTIONS, deployment, kustomization
from tests.render.manifests.cases import BUILD_OPTIONS, CASES, SHARED_BASE

OWN = "render"  # the project, the destination namespace, and the prefix of the apps' names
SETTINGS = "/api/v1/namespaces/argocd/configmaps/argocd-cm"
TRACKING = "argocd.argoproj.io/tracking-id"


def committed(git_daemon):
    """Return each case's source, the commit, and the folder of the repository that holds the remote base."""
    repository, shared = git_daemon.repository("render-cases"), git_daemon.repository("render-shared")
    shared.commit("Base", {"base/kustomization.yaml": kustomization(resources=["a.yaml"]), "base/a.yaml": deployment()})
    shared.git("tag", "v1")
    shared.commit("After the tag", {"base/a.yaml": deployment("later")})
    files, sources = {}, {}
    for name, case in CASES.items():
        for path, content in case.files.items():
            is_text = isinstance(content, str)
            files[f"{name}/{path}"] = content.replace(SHARED_BASE, base_url(shared)) if is_text else content
        sources[name] = {"repoURL": repository.url, "path": f"{name}/app", "targetRevision": "main"} | case.source
    return sources, repository.commit("Cases", files), shared.folder


def base_url(shared):
    """Kustomize does not know git://, which is all that the lab's daemon speaks."""
    return f"file://{shared.folder}//base"


def from_argo_cd(argocd, path):
    link = http.client.HTTPConnection(LOOPBACK, argocd.port, timeout=120)
    try:
        link.request("GET", f"/api/v1/{path}")
        reply = link.getresponse()
        return reply.status, json.load(reply)
    finally:
        link.close()


def rendered_by(argocd, name):
    """The objects or Argo CD's message, in a list. None until its server has seen the app and the project."""
    status, body = from_argo_cd(argocd, f"applications/{OWN}-{name}/manifests")
    if status == 200:
        return [[untracked(json.loads(text)) for text in body["manifests"] or ()]]
    return None if status in (400, 403, 404) else [body["message"]]


def untracked(item):
    metadata = item["metadata"]
    if item["kind"] == "CustomResourceDefinition":  # Argo CD does not track these.
        return item
    del metadata["annotations"][TRACKING]
    if not metadata["annotations"]:
        del metadata["annotations"]
    return item


def render_each(argocd, *, needs_options):
    chosen = [name for name, case in CASES.items() if case.needs_options == needs_options]
    return {name: wait_for(name, lambda name=name: rendered_by(argocd, name))[0] for name in chosen}


async def read_by_gateway(sources, commit, shared, renderers):
    requests = []
    for name, source in sources.items():
        installation = replace(FILES, settings=BUILD_OPTIONS) if CASES[name].needs_options else DEFAULT_OPTIONS
        installation = replace(installation, argocd_version=tools.ARGOCD_VERSION)
        requests.append(request_for(AppState.compared(app(source, commit, f"{OWN}-{name}", OWN, OWN)), installation))
    async with GitStore(GitOptions(allow=(GitDaemon.ALLOW,), mirrors={f"file://{shared}": shared})) as git:
        reader = RenderReader(git, Masker(secret_keys=()), renderers=renderers)
        try:
            return dict(zip(sources, await reader.get_manifests(requests), strict=True))
        finally:
            await reader.close()


@pytest.fixture(scope="module")
def answers(argocd, git_daemon, kustomize, helms):
    sources, commit, shared = committed(git_daemon)
    kubernetes, destination = argocd.kubernetes, {"server": fleet.IN_CLUSTER, "namespace": OWN}
    fence = {"sourceRepos": [sources["plain"]["repoURL"]], "destinations": [destination]}
    kubernetes.apply(fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": fence})
    idle = {"argocd.argoproj.io/skip-reconcile": "true"}  # The server renders on request.
    options = BUILD_OPTIONS | {"kustomize.path.v5.8.1": kustomize.command[0]}
    try:
        kubernetes.create_many(
            fleet.resource(fleet.ARGO, "Application", f"{OWN}-{name}", "argocd", annotations=idle)
            | {"spec": {"project": OWN, "destination": destination, "source": source}}
            for name, source in sources.items()
        )
        theirs = render_each(argocd, needs_options=False)
        kubernetes.request("PATCH", SETTINGS, {"data": options})
        wait_for("the build options", lambda: "--enable-helm" in str(from_argo_cd(argocd, "settings")))
        theirs |= render_each(argocd, needs_options=True)
    finally:
        kubernetes.request("PATCH", SETTINGS, {"data": dict.fromkeys(options)})
        for name in CASES:
            kubernetes.request("DELETE", f"{APPLICATIONS}/{OWN}-{name}")
        kubernetes.request("DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects/{OWN}")
    ours = asyncio.run(read_by_gateway(sources, commit, shared, Renderers(kustomize, helms=helms)))
    return {name: (ours[name], theirs[name]) for name in CASES}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.refused])
def test_manifests_are_what_argo_cd_rendered(answers, name):
    ours, theirs = answers[name]
    assert isinstance(theirs, list) and theirs, theirs
    assert not isinstance(ours, Exception), ours
    assert exactly(ours.objects) == exactly(theirs)
    assert ours.complete, ours.reason


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.refused])
def test_what_argo_cd_refuses_is_an_error(answers, name):
    ours, theirs = answers[name]
    assert isinstance(theirs, str), theirs
    assert isinstance(ours, InvalidSourceData), ours

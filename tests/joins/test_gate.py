"""The gate checks the sources of the state that it is given, not those of the app."""

import asyncio

import pytest
from msgspec.structs import replace

from gateway.access.caller import Caller
from gateway.errors import Forbidden
from gateway.fleet.view import ObjectLocator
from gateway.graph.context import Context
from gateway.model.sources import PinnedSource
from gateway.render.state import AppState
from tests.lab.git import Repository
from tests.lab.oidc import Issuer
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged

OPEN, CLOSED = (f"https://git.example.test/{name}.git" for name in ("open", "closed"))
ANN = Caller("ann", "ann", {"sub": "ann"}, "", None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read an app of the open repository as if its source were in another."""
    folder = tmp_path_factory.mktemp("gate")
    repositories = {url: Repository(folder / url.rpartition("/")[2], url) for url in (OPEN, CLOSED)}
    commits = {
        url: each.commit("Add", {"chart/Chart.yaml": "name: app\nversion: 1.0.0\n"})
        for url, each in repositories.items()
    }
    rights = policy("p, ann, applications, get, */*, allow", f"p, ann, repositories, get, {OPEN}, allow")
    mirrors = [f"{url}={repository.folder}" for url, repository in repositories.items()]
    objects = [rights, app("web", repo=OPEN, commit=commits[OPEN])]

    async def ask(method, url):
        context = Context(stage.client.gateway.services, ANN)
        web = context.view.app(ObjectLocator("web"))
        state = AppState(web, (PinnedSource(replace(web.sources[0].source, repo_url=url), commits[url]),))
        (result,) = await getattr(context.joins, method)([state])
        return result

    with Issuer() as issuer:
        login = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        with staged(folder, objects, git_mirror=mirrors, strict_values=True, **login) as stage:
            yield lambda method, url: asyncio.run_coroutine_threadsafe(ask(method, url), stage.client.loop).result(60)


@pytest.mark.parametrize("method", ["declarations", "helm_values", "source_types", "charts", "inputs", "manifests"])
def test_a_state_in_a_repository_that_the_app_does_not_name_needs_the_right_to_it(read, method):
    assert not isinstance(read(method, OPEN), Exception)
    assert isinstance(read(method, CLOSED), Forbidden)

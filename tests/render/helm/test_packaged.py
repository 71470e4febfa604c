"""Packaged charts and remote dependencies, asked of a running gateway or of its reader."""

import gzip
import json
import socket
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from gateway.errors import BadUserInput
from gateway.joins.revisions import RevisionResolver
from gateway.model.installation import Installation, Project, RepoSecret
from gateway.render.batch_files import BatchFileReader
from gateway.render.helm import packages
from gateway.render.helm.results import ChartVersion
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import GitOptions, objects, tree_walks
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab.charts import BASIC, PASSWORD, USER, chart_host
from tests.lab.git import Repository
from tests.lab.processes import LOOPBACK, wait_for
from tests.render.helm.building import FILES, app, chart, packed
from tests.running import serving
from tests.search.searching import Found, search

URL = "https://git.example.test/cfg"
ALLOW = (f"http://{LOOPBACK}:*", f"oci://{LOOPBACK}:*")
VALUES = "helmValues { values complete reason }"


def web(version):
    return packed("web", chart("web", f"replicas: 1\ntag: v{version}\n", version=version))


@pytest.fixture
def host():
    with chart_host() as host:
        for version in ("1.0.0", "1.1.0", "1.1.5"):
            host.publish("web", version, web(version))
        yield host


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


@pytest.fixture
async def reader(repository):
    options = GitOptions(allow=ALLOW, mirrors={URL: repository.folder})
    async with GitStore(options) as git, ChartStore(options) as charts:
        yield RenderReader(git, Masker(), charts=charts)


@pytest.fixture
def gateway(tmp_path, repository):
    @contextmanager
    def start(*objects, **settings):
        (tmp_path / "apps.json").write_text("\n".join(map(json.dumps, objects)))
        sources = {"files": [str(tmp_path / "apps.json")], "git_mirror": [f"{URL}={repository.folder}"]}
        with serving(**sources | {"git_allow": ALLOW} | settings) as client:
            yield client

    return start


def packaged(url, version, **values):
    return {"repoURL": url, "chart": "web", "targetRevision": version, "helm": {"valuesObject": values}}


def application(name, source, *deploys):
    """Each deploy is a source and its revision. With none, the app has no status."""
    document = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}}
    document["spec"] = {"project": "default", "destination": {"name": "in-cluster"}, "source": source}
    history = [
        {"id": number, "source": then, "revision": revision, "deployedAt": f"2026-01-0{number + 1}T00:00:00Z"}
        for number, (then, revision) in enumerate(deploys)
    ]
    return document | ({"status": {"sync": {"revision": deploys[-1][1]}, "history": history}} if deploys else {})


def nodes(client, selection=VALUES):
    return client.data(f"{{ gitOpsApps {{ nodes {{ {selection} }} }} }}")["nodes"]


def umbrella(repository, url, version, locked=None):
    files = chart("app", "", [{"name": "web", "alias": "site", "version": version, "repository": url}])
    lock = {"dependencies": [{"name": "web", "version": locked, "repository": url}]}
    commit = repository.commit("Add", files | {"Chart.lock": json.dumps(lock) if locked else None})
    return {"repoURL": URL, "path": ".", "targetRevision": "main"}, commit


def test_a_chart_bump_lists_the_changed_defaults_too(gateway, host):
    old, new = packaged(host.url, "1.0.0", replicas=2), packaged(host.url, "1.*", replicas=3)
    with gateway(application("shop", new, (old, "1.0.0"), (new, "1.1.0"))) as client:
        (shop,) = nodes(client, 'helmValues { origin(path: "tag") } history { valueChanges { path before after } }')
    changes = [tuple(change.values()) for change in shop["history"][0]["valueChanges"]]
    assert changes == [("replicas", 2, 3), ("tag", "v1.0.0", "v1.1.0")]
    assert shop["helmValues"] == {"origin": "values.yaml"}


def test_files_contact_no_chart_repository_unless_allowed(gateway, host):
    with gateway(application("shop", packaged(host.url, "1.0.0", a=1)), git_allow=()) as client:
        values = nodes(client)[0]["helmValues"]
    assert (values["values"], "--git-allow" in values["reason"], host.seen) == ({"a": 1}, True, [])


def test_what_floats_follows_the_repository_but_is_unknown_in_a_deploy(gateway, host, repository):
    dependency, short = umbrella(repository, host.url, "~1.1"), (packaged(host.url, "1.1"), "1.1")
    apps = [application("a", dependency[0], dependency), application("b", short[0], short)]
    with gateway(*apps, application("c", packaged(host.url, "1.*")), git_poll_seconds=0.2) as client:

        def tags():
            values = [node["helmValues"]["values"] for node in nodes(client)]
            return [each.get("site", each)["tag"] for each in values]

        assert tags() == ["v1.1.5"] * 3
        host.publish("web", "1.1.6", web("1.1.6"))
        wait_for("the new version", lambda: tags() == ["v1.1.6"] * 3, 20)
        for node in nodes(client, f"history {{ {VALUES} }}")[:2]:
            assert "floats, and Argo CD does not record" in node["history"][0]["helmValues"]["reason"]


def test_a_synced_app_may_run_an_older_version_of_a_dependency_that_floats(gateway, host, repository):
    floating, locked = umbrella(repository, host.url, "~1.1"), umbrella(repository, host.url, "~1.1", "1.1.5")
    apps = [application("floating", floating[0], floating), application("locked", locked[0], locked)]
    for each in apps:
        each["status"]["sync"]["status"] = "Synced"
    with gateway(*apps) as client:
        assert search(client, {"usesChart": {"name": "web", "version": "<1.1.5"}}) == Found(set(), {"floating"})
        assert search(client, {"usesChart": {"name": "web", "version": "1.1.5"}}) == Found({"floating", "locked"})
        assert search(client, {"usesChart": {"name": "redis", "version": "<1"}}) == Found(set())


def test_an_outage_is_not_a_lasting_answer(gateway, host, repository, monkeypatch):
    monkeypatch.setattr(packages, "FAILURE_SECONDS", 0.1)
    dependency, own = umbrella(repository, host.url, "1.0.0"), (packaged(host.url, "1.0.0"), "1.0.0")
    with gateway(application("a", dependency[0], dependency), application("b", own[0], own)) as client:
        host.required["*"] = BASIC
        assert [f"{host.url} answered HTTP 401" in node["helmValues"]["reason"] for node in nodes(client)] == [True] * 2
        host.required.clear()
        client.loop.call_soon_threadsafe(client.gateway.readers.charts._steps._failures.clear)
        wait_for("complete values", lambda: all(node["helmValues"]["complete"] for node in nodes(client)), 20)


@pytest.mark.slow
def test_a_silent_host_and_a_bad_archive_cost_only_their_own_apps(gateway, host):
    host.publish("web", "2.0.0", packed("web", chart("web", "a: [", version="2.0.0")))
    with socket.create_server((LOOPBACK, 0)) as silent:
        url = f"http://{LOOPBACK}:{silent.getsockname()[1]}"
        sources = [packaged(host.url, "1.0.0"), packaged(host.url, "2.0.0"), packaged(url, "1.0.0")]
        with gateway(*map(application, "abc", sources), max_operation_seconds=8) as client:
            healthy, malformed, unanswered = (node["helmValues"]["reason"] for node in nodes(client))
    assert healthy is None
    assert f"values.yaml in {host.url} at 2.0.0" in malformed
    assert f"{url} has sent nothing" in unanswered


async def test_the_lock_decides_and_the_versions_are_kept(reader, host, repository):
    locked, outdated = (app(*umbrella(repository, host.url, "^1.0.0", version)) for version in ("1.1.0", "0.9.0"))
    values, refused = await reader.get_helm_values(
        [request_for(AppState.compared(locked), FILES), request_for(AppState.compared(outdated), FILES)]
    )
    assert (values.lifetime, values.origin(("site", "tag"))) == (300, "charts/web-1.1.0.tgz/values.yaml")
    assert values.chart == ChartVersion("app", "1.0.0", dependencies=(ChartVersion("web", "1.1.0", host.url, "site"),))
    assert "lock file does not match Chart.yaml" in refused.reason


async def test_apps_that_share_a_chart_in_git_do_not_share_its_dependencies(reader, host, repository):
    host.required["*"] = BASIC
    rules = {"own": ("*",), "open": ("*",), "narrow": (URL,)}
    installation = Installation(
        "test",
        projects={name: Project("argocd", name, repos, ("*",)) for name, repos in rules.items()},
        repo_secrets=(RepoSecret("charts", host.url, project="own", username=USER, password=PASSWORD),),
    )
    pinned = umbrella(repository, host.url, "1.0.0")
    requests = [request_for(AppState.compared(app(*pinned, project=name)), installation) for name in rules]
    own, others, narrow = await reader.get_helm_values(requests)
    assert (own.reason, "HTTP 401" in others.reason, "sourceRepos" in narrow.reason) == (None, True, True)
    stray = replace(app(*pinned, project="own"), namespace="team")
    (unmanaged,) = await reader.get_helm_values([request_for(AppState.compared(stray), installation.for_object(stray))])
    assert "withheld" in unmanaged.reason


async def test_an_artifact_is_read_at_its_path_and_may_be_no_chart(reader, host):
    files = chart("web", "a: 1", at="charts/web/") | {"plain/pod.yaml": "kind: Pod"}
    digest = host.push("bundle", "v1", packed(".", files), "application/json", "application/vnd.oci.image.layer.v1.tar")
    url = f"oci://{host.address}/bundle"
    plain_http = Installation(
        "test", in_cluster=False, repo_secrets=(RepoSecret("", url, insecure_oci_force_http=True),)
    )
    apps = [app({"repoURL": url, "path": path}, digest) for path in ("charts/web", "plain")]
    values, plain = await reader.get_helm_values([request_for(AppState.compared(each), plain_http) for each in apps])
    assert (values.values, values.complete, plain) == ({"a": 1}, True, None)


async def test_a_sync_pins_a_range_afresh_and_a_tag_to_its_digest(host):
    options, url = GitOptions(allow=ALLOW), f"oci://{host.address}/bundle"
    installation = Installation(
        "test", in_cluster=False, repo_secrets=(RepoSecret("", url, insecure_oci_force_http=True),)
    )
    async with GitStore(options) as git, ChartStore(options) as charts:

        def resolve(revision, source=None):
            return RevisionResolver(git, charts, installation).resolve(source or packaged(host.url, ""), revision, "")

        assert [await resolve(revision) for revision in ("1.*", "1.1", "9.9.9")] == ["1.1.5", "1.1", "9.9.9"]
        host.publish("web", "1.2.0", web("1.2.0"))
        assert await resolve("1.*") == "1.2.0"
        digest = host.push("bundle", "stable", web("1.0.0"))
        assert await resolve("stable", {"repoURL": url}) == digest
        assert await resolve("1.*", packaged("https://refused.example.test", "")) == "1.*"
        with pytest.raises(BadUserInput, match="no version of web that matches"):
            await resolve("9.*")


async def test_large_files_do_not_pile_up_while_a_dependency_waits(reader, host, repository, monkeypatch):
    padding = f"# {'-' * objects.LARGE_FILE_BYTES}\n"
    monkeypatch.setattr(tree_walks, "_LARGE_BYTES_AT_ONCE", 2 * len(padding) + 100)
    source, _ = umbrella(repository, host.url, "1.0.0")
    commit = repository.commit("Add", {f"{n}.yaml": f"{padding}number: {n}\n" for n in range(20)})
    held, fetch = [], BatchFileReader._fetch

    async def counting(self):
        await fetch(self)
        held.append(sum(path[0].isdigit() for _, path in self._files))

    monkeypatch.setattr(BatchFileReader, "_fetch", counting)
    apps = [app(source | {"helm": {"valueFiles": [f"{n}.yaml"]}}, commit) for n in range(20)]
    found = await reader.get_helm_values([request_for(AppState.compared(each), FILES) for each in apps])
    assert [(each.values["number"], each.complete) for each in found] == [(n, True) for n in range(20)]
    assert max(held) <= 10


async def test_a_version_that_is_published_again_with_other_files_is_not_known(host, monkeypatch):
    for module in ("sources.charts.store", "render.helm.packages"):
        monkeypatch.setattr(f"gateway.{module}.RECHECK_SECONDS", 0)
    options = GitOptions(allow=ALLOW, poll_seconds=0, retry_seconds=0)
    request = request_for(AppState.compared(app(packaged(host.url, "1.0.0", a=1), "1.0.0")), FILES)
    async with GitStore(options) as git, ChartStore(options) as charts:

        async def reason_after_publishing(archive):
            host.entries.clear()
            host.replies.clear()
            if archive:
                host.publish("web", "1.0.0", archive)
            (values,) = await RenderReader(git, Masker(), charts=charts).get_helm_values([request])
            return values.reason

        assert await reason_after_publishing(web("1.0.0")) is None
        assert await reason_after_publishing(None) is None  # an outage
        assert await reason_after_publishing(gzip.compress(gzip.decompress(web("1.0.0")), mtime=1)) is None
        assert "published again" in await reason_after_publishing(packed("web", chart("web", "replicas: 2")))

"""Reads charts from loopback servers: credentials, redirects, caching and bad replies."""

import asyncio
import gzip
import json
import socket
from contextlib import AsyncExitStack

import pytest

from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.model.installation import Installation, Project, RepoSecret
from gateway.sources.charts import ChartRequest
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import DEFAULT_ALLOW, GitOptions
from tests.lab.charts import BASIC, PASSWORD, USER, Reply, chart_host, sha256
from tests.lab.processes import LOOPBACK, Processes
from tests.render.helm.building import chart, packed
from tests.sources.git.servers import CERTIFICATE, KEY_PEM

ALLOW = tuple(f"{scheme}://{LOOPBACK}:*" for scheme in ("http", "https", "oci"))


def web(version="1.0.0"):
    return packed("web", chart("web", f"version: {version}", version=version))


def values(package):
    return package.archive.file("values.yaml", "").content


def secret(url, **keys):
    return RepoSecret("own", url, **{"username": USER, "password": PASSWORD, "insecure_oci_force_http": True} | keys)


def cluster(*secrets, source_repos=("*",), **more):
    projects = {name: Project("argocd", name, source_repos) for name in ("default", "other")}
    return Installation("test", projects=projects, repo_secrets=secrets, **more)


async def get(store, url, version="1.0.0", installation=None, project="default", chart="web", **flags):
    repository = store.repository(url, project, installation or cluster(), **flags)
    return await store.get(ChartRequest(repository, chart, version))


@pytest.fixture
def host():
    with chart_host() as host:
        yield host


@pytest.fixture
def other():
    with chart_host() as host:
        yield host


@pytest.fixture
async def open_store():
    async with AsyncExitStack() as stack:

        async def open_store(memory=1 << 24, **options):
            return await stack.enter_async_context(ChartStore(GitOptions(**{"allow": ALLOW} | options), memory))

        yield open_store


@pytest.fixture
async def store(open_store):
    return await open_store()


async def test_many_askers_share_one_index_and_one_archive(store, host):
    host.publish("web", "1.0.0", web())
    packages = await asyncio.gather(*(get(store, host.url + end, v) for end in ("", "/") for v in ("1.0.0", "1.x", "")))
    assert {package.version for package in packages} == {"1.0.0"}
    assert [seen.path for seen in host.seen] == ["/index.yaml", "/web-1.0.0.tgz"]


async def test_a_range_revalidates_and_is_never_answered_from_a_stale_index(open_store, host):
    store = await open_store(poll_seconds=0, retry_seconds=0)
    host.publish("web", "1.0.0", web())
    await get(store, host.url)
    await get(store, host.url, "1.x")
    assert [seen.status for seen in host.seen] == [200, 200, 304, 304]
    host.publish("web", "1.1.0", web("1.1.0"))
    assert (await get(store, host.url, "1.x")).version == "1.1.0"
    host.replies.clear()
    with pytest.raises(SourceUnavailable, match="HTTP 404"):
        await get(store, host.url, "1.x")
    assert (await get(store, host.url)).version == "1.0.0"


async def test_archives_are_dropped_past_the_bound(open_store, host):
    store = await open_store(memory=5000)
    for version in ("1.0.0", "1.1.0"):
        host.publish("web", version, web(version))
    for version in ("1.0.0", "1.1.0", "1.0.0"):
        await get(store, host.url, version)
    assert [seen.path for seen in host.seen].count("/web-1.0.0.tgz") == 2


async def test_a_cached_archive_needs_the_askers_own_credentials(store, host, other):
    archive = web()
    host.publish("web", "1.0.0", archive)
    host.required["*"] = BASIC
    installation = cluster(secret(host.url, project="default"))
    await get(store, host.url, installation=installation)
    with pytest.raises(SourceUnavailable, match=r"HTTP 401 for index\.yaml: no Secret"):
        await get(store, host.url, installation=installation, project="other")
    other.publish("web", "1.0.0", web("another"), digest=sha256(archive))
    assert values(await get(store, other.url)) == b"version: another"


async def test_an_archive_is_read_whatever_digest_the_index_lists(store, host):
    for version in ("1.0.0", "2.0.0"):
        host.publish("web", version, web(version), digest=sha256(web()))
    host.publish("db", "1.0.0", packed("db", chart("db", "name: db")), digest=sha256(web()))
    assert values(await get(store, host.url)) == b"version: 1.0.0"
    assert values(await get(store, host.url, "2.0.0")) == b"version: 2.0.0"
    assert values(await get(store, host.url, chart="db")) == b"name: db"
    await get(store, host.url, "2.0.0")
    assert [seen.path for seen in host.seen].count("/web-2.0.0.tgz") == 1


@pytest.mark.parametrize(("version", "listed"), [("1.0.0", {"digest": "0" * 64}), ("1.x", {}), ("1.x", {"digest": ""})])
async def test_an_archive_that_is_replaced_behind_its_index_is_read_again(open_store, host, version, listed):
    store = await open_store(poll_seconds=0, retry_seconds=0)
    host.publish("web", "1.0.0", web(), **listed)
    assert values(await get(store, host.url, version)) == b"version: 1.0.0"
    host.replies["/web-1.0.0.tgz"] = Reply(web("replaced"))
    assert values(await get(store, host.url, version)) == b"version: replaced"
    assert (await get(store, host.url, version)).has_stale_digest is (listed != {"digest": ""})
    assert host.seen[-1] == ("/web-1.0.0.tgz", None, 304)
    del host.replies["/web-1.0.0.tgz"]
    with pytest.raises(SourceUnavailable, match="HTTP 404"):
        await get(store, host.url, version)


async def test_a_registrys_layer_must_match_its_digest(store, host):
    archive = web()
    host.push("web", "1.0.0", archive)
    host.replies[f"/v2/web/blobs/sha256:{sha256(archive)}"] = Reply(web("another"))
    with pytest.raises(InvalidSourceData, match="does not match the digest"):
        await get(store, host.address, installation=cluster(secret(host.address)))


@pytest.mark.parametrize(("cut", "is_sent"), [(0, True), (1, False)])
async def test_repo_creds_must_span_the_host_and_port(store, host, cut, is_sent):
    host.publish("web", "1.0.0", web())
    await get(store, host.url, installation=cluster(secret(host.url[: len(host.url) - cut], is_prefix=True)))
    assert {seen.authorization for seen in host.seen} == {BASIC if is_sent else None}


@pytest.mark.parametrize(("way", "passes", "sent"), [("url", False, None), ("url", True, BASIC), ("302", True, None)])
async def test_credentials_reach_another_host_only_by_pass_credentials(store, host, other, way, passes, sent):
    archive, url = web(), f"{other.url}/web-1.0.0.tgz?signature=a%2Fb%3D"
    other.publish("web", "1.0.0", archive)
    host.publish("web", "1.0.0", archive, **({"urls": [url]} if way == "url" else {}))
    host.replies["/web-1.0.0.tgz"] = Reply(status=302, headers={"Location": url})
    await get(store, host.url, installation=cluster(secret(host.url)), passes_credentials=passes)
    assert other.seen == [("/web-1.0.0.tgz?signature=a%2Fb%3D", sent, 200)]


@pytest.mark.parametrize("way", ["url", "redirect", "realm", "registry"])
async def test_whatever_a_reply_names_must_pass_the_allow_list(open_store, host, other, way):
    store = await open_store(allow=(host.url, f"oci://{host.address}"))
    urls = {"url": f"{other.url}/hunter2", "registry": f"oci://{other.address}/hunter2:1.0.0"}
    host.publish("web", "1.0.0", web(), urls=[urls.get(way, "moved")])
    host.replies["/moved"] = Reply(status=307, headers={"Location": f"{other.url}/hunter2"})
    host.required["/v2/web/manifests/1.0.0"], host.challenge = "Bearer t", f'Bearer realm="{other.url}/hunter2"'
    url = host.address if way == "realm" else host.url
    with pytest.raises(Forbidden, match="--git-allow") as raised:
        await get(store, url, installation=cluster(secret(url)))
    assert (other.seen, "hunter2" in str(raised.value)) == ([], False)


@pytest.mark.parametrize(
    ("url", "source_repos", "is_dependency", "is_admitted"),
    [
        ("r.example.test/a", ("r.example.test/*",), False, True),
        ("oci://r.example.test/a", ("r.example.test/*",), False, False),
        ("oci://r.example.test/a", ("r.example.test/*",), True, True),
        ("oci://r.example.test/a", ("oci://r.example.test/*",), True, True),
        ("oci://r.example.test/a", ("*", "!oci://r.example.test/*"), True, False),
        ("oci://r.example.test/a", ("*", "!r.example.test/*"), True, False),
        ("https://c.example.test", ("https://git.example.test/*",), True, False),
        ("http://c.example.test", ("*",), False, False),
        ("s3://bucket", ("*",), True, False),
        ("file:///charts", ("*",), True, False),
        ("@unknown", ("*",), True, False),
    ],
)
def test_the_default_allow_list_and_the_project_decide(url, source_repos, is_dependency, is_admitted):
    store, installation = ChartStore(GitOptions(allow=DEFAULT_ALLOW)), cluster(source_repos=source_repos)
    if is_admitted:
        assert store.repository(url, "default", installation, is_dependency=is_dependency).is_registry
    else:
        with pytest.raises(Forbidden):
            store.repository(url, "default", installation, is_dependency=is_dependency)


@pytest.mark.parametrize(
    ("pattern", "url", "mismatch"),
    [
        ("oci://r.example.test/team*", "oci://r.example.test/team/a", None),
        ("oci://r.example.test/team*", "r.example.test:443/team/a", None),
        ("oci://r.example.test/team*", "oci://r.example.test:5000/team/a", "port '5000'"),
        ("https://r.example.test/*", "oci://r.example.test/team/a", "scheme 'oci'"),
    ],
)
def test_a_pattern_with_no_port_means_443_for_a_registry(pattern, url, mismatch):
    store = ChartStore(GitOptions(allow=("git@git.example.test:ops/*", pattern)))
    if mismatch is None:
        assert store.repository(url, "default", cluster(source_repos=("*",))).is_registry
    else:
        with pytest.raises(Forbidden, match=f"does not match its {mismatch}$"):
            store.repository(url, "default", cluster(source_repos=("*",)))


async def test_certificates_come_from_argo_cd(store, tmp_path):
    with chart_host(tmp_path, client_certificate=True) as host:
        host.publish("web", "1.0.0", web())
        own = {"tls_client_cert_data": CERTIFICATE, "tls_client_cert_key": KEY_PEM}
        trusted = {"tls_certificates": {LOOPBACK: CERTIFICATE}}
        for installation in (
            cluster(secret(host.url, **own), **trusted),
            cluster(secret(host.url, insecure=True, **own)),
        ):
            assert (await get(store, host.url, installation=installation)).version == "1.0.0"
        broken = cluster(tls_certificates={LOOPBACK: "not PEM"})
        for installation in (cluster(secret(host.url, **own)), cluster(**trusted), broken):
            with pytest.raises(SourceUnavailable, match=host.address):
                await get(store, host.url, installation=installation)


async def test_a_registry_gives_one_token_for_paged_tags_a_manifest_and_a_moved_layer(store, host, other):
    archive = web("1.1.0+b")
    digest = host.push("team/web", "1.1.0_b", archive)
    link = {"Link": '</v2/team/web/tags/list?last=1.0.0>; rel="next"'}
    host.replies["/v2/team/web/tags/list?last=1.0.0"] = host.replies["/v2/team/web/tags/list"]
    host.replies["/v2/team/web/tags/list"] = Reply(b'{"tags": ["latest", "1.0.0"]}', headers=link)
    host.replies[f"/v2/team/web/blobs/sha256:{sha256(archive)}"] = Reply(b"", 307, {"Location": f"{other.url}/blob"})
    host.replies["/token"], other.replies["/blob"] = Reply(b'{"access_token": "t0ken"}'), Reply(archive)
    host.required = {"*": "Bearer t0ken", "/token": BASIC}
    host.challenge = f'Bearer realm="{host.url}/token",service="lab",scope="repository:all:push,pull"'
    installation = cluster(secret(host.address, is_prefix=True))
    assert (await get(store, f"{host.address}/team", "1.*", installation)).version == "1.1.0+b"
    assert (await get(store, f"oci://{host.address}/team/web", "1.*", installation, chart=None)).version == digest
    tokens = [seen.path for seen in host.seen if seen.path.startswith("/token")]
    assert (tokens, other.seen) == (["/token?service=lab&scope=repository:team/web:pull"], [("/blob", None, 200)])


def make_private(registry, token_service):
    """Have the registry take only tokens from the service, which it names by another host name."""
    registry.push("web", "1.0.0", web())
    realm = f"{token_service.url}/token".replace(LOOPBACK, "localhost")
    registry.required["*"], registry.challenge = "Bearer t", f'Bearer realm="{realm}",service="lab"'
    token_service.replies["/token"], token_service.required["*"] = Reply(b'{"token": "t"}'), BASIC


@pytest.mark.parametrize("is_insecure", [False, True])
async def test_a_token_service_on_another_host_gets_the_registrys_credentials(open_store, tmp_path, is_insecure):
    store = await open_store(allow=(*ALLOW, "https://localhost:*"))
    with chart_host(tmp_path) as registry, chart_host(tmp_path, client_certificate=True) as token_service:
        make_private(registry, token_service)
        own = {"tls_client_cert_data": CERTIFICATE, "tls_client_cert_key": KEY_PEM, "insecure": is_insecure}
        installation = cluster(
            secret(registry.address, insecure_oci_force_http=False, **own),
            tls_certificates={} if is_insecure else {LOOPBACK: CERTIFICATE},
        )
        assert values(await get(store, registry.address, installation=installation)) == b"version: 1.0.0"
    assert [seen.authorization for seen in token_service.seen] == [BASIC]


async def test_the_password_does_not_follow_a_token_services_redirect(open_store, host, other):
    store = await open_store(allow=(*ALLOW, "http://localhost:*"))
    make_private(host, other)
    with chart_host() as third:
        third.replies["/token"] = other.replies["/token"]
        other.replies["/token"] = Reply(status=307, headers={"Location": f"{third.url}/token"})
        await get(store, host.address, installation=cluster(secret(host.address)))
    assert [seen.authorization for seen in (*other.seen, *third.seen)] == [BASIC, None]


@pytest.mark.parametrize("passes", [False, True])
async def test_a_registry_with_tls_cannot_have_its_password_sent_in_clear(open_store, tmp_path, other, passes):
    store = await open_store(allow=(*ALLOW, "http://localhost:*"))
    with chart_host(tmp_path) as registry:
        make_private(registry, other)
        installation = cluster(secret(registry.address, insecure_oci_force_http=False, insecure=True))
        with pytest.raises(Forbidden, match="without TLS"):
            await get(store, registry.address, installation=installation, passes_credentials=passes)
    assert other.seen == []


@pytest.mark.slow
async def test_helm_pulls_the_same_despite_a_stale_digest_and_a_token_service_elsewhere(open_store, host, tmp_path):
    store, helm = await open_store(allow=(*ALLOW, "https://localhost:*")), Processes(tmp_path / "helm")
    (helm.folder / "ca.pem").write_text(CERTIFICATE)
    pull = ("helm", "pull", "--version=1.0.0", "--untar", "--repository-cache=cache", "--registry-config=auth.json")
    host.publish("web", "1.0.0", web(), digest="0" * 64)
    helm.run(*pull, "web", f"--repo={host.url}", "--untardir=listed")
    assert values(await get(store, host.url)) == (helm.folder / "listed/web/values.yaml").read_bytes()

    with chart_host(tmp_path) as registry, chart_host(tmp_path) as token_service:
        make_private(registry, token_service)
        access = ("--ca-file=ca.pem", f"--username={USER}", f"--password={PASSWORD}")
        helm.run(*pull, f"oci://{registry.address}/web", *access, "--untardir=private")
        own = secret(registry.address, insecure_oci_force_http=False)
        package = await get(
            store, registry.address, installation=cluster(own, tls_certificates={LOOPBACK: CERTIFICATE})
        )
    assert values(package) == (helm.folder / "private/web/values.yaml").read_bytes()


async def test_an_index_may_place_a_chart_in_a_registry(store, tmp_path):
    with chart_host(tmp_path) as host:
        host.push("team/web", "1.0.0", web())
        host.publish("web", "1.0.0", b"", urls=[f"oci://{host.address}/team/web:1.0.0"])
        package = await get(store, host.url, installation=cluster(tls_certificates={LOOPBACK: CERTIFICATE}))
    assert package.archive.file("values.yaml", "").content == b"version: 1.0.0"


def padded_chart():
    return gzip.compress(gzip.decompress(web()) + bytes(25 << 20), 1)


NESTED = ("charts/a.tgz", "charts/b.tgz", "charts/c/charts/d.tgz")
BAD_ARCHIVES = {
    "not a chart archive": lambda: b"body-of-the-reply" * 100,
    "chart archive": lambda: web()[:60],
    "unpacks to over 32 MB": lambda: gzip.compress(bytes(33 << 20), 1),
    "with the archives inside it": lambda: packed("web", chart("web") | dict.fromkeys(NESTED, padded_chart())),
    "archive$": lambda: gzip.decompress(web()),
    "is over 16 MB": lambda: bytes(17 << 20),
    "holds no Chart.yaml": lambda: packed("web", {"values.yaml": ""}),
    "leads out of the archive": lambda: packed("web", chart("web") | {"../../x": ""}),
}


@pytest.mark.parametrize("cause", BAD_ARCHIVES)
async def test_a_bad_archive_names_the_chart_and_the_host(store, host, cause):
    host.publish("web", "1.0.0", BAD_ARCHIVES[cause]())
    with pytest.raises(InvalidSourceData, match=f"chart web 1.0.0 .*{host.address}.*{cause}"):
        await get(store, host.url)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(b"body-of-the-reply", 500),
        Reply(b"body-of-the-reply"),
        Reply(b"body-of-the-reply", headers={"Content-Encoding": "gzip"}),
        Reply(b"body-of-the-reply", headers={"Content-Length": 100}),
        Reply(json.dumps({"layers": [{"mediaType": "x.tar", "digest": "body-of-the-reply"}]}).encode()),
        Reply(status=401, headers={"WWW-Authenticate": "Bearer body-of-the-reply"}),
        *(
            Reply(status=302, headers={"Location": target})
            for target in ("", "file:///body-of-the-reply", "http://[", f"http://{LOOPBACK}:99999/", "oci://x/y")
        ),
    ],
)
@pytest.mark.parametrize("is_registry", [False, True])
async def test_a_bad_reply_names_the_host_and_is_not_quoted(store, host, reply, is_registry):
    host.replies["/index.yaml"] = host.replies["/v2/web/manifests/1.0.0"] = reply
    url = host.address if is_registry else host.url
    with pytest.raises(GatewayError, match=host.address) as raised:
        await get(store, url, installation=cluster(secret(url)))
    assert "body-of-the-reply" not in str(raised.value)


async def test_a_manifest_must_match_its_digest(store, host):
    digest = host.push("web", "1.0.0", web())
    host.replies[f"/v2/web/manifests/{digest}"] = Reply(b"{}")
    url = f"oci://{host.address}/web"
    with pytest.raises(InvalidSourceData, match="does not match its digest"):
        await get(store, url, digest, cluster(secret(url)), chart=None)


async def test_a_silent_host_is_waited_for_once_and_holds_up_no_other(open_store, host):
    store = await open_store(silence_seconds=1)
    host.publish("web", "1.0.0", web())
    with socket.create_server((LOOPBACK, 0)) as silent:
        url = f"http://{LOOPBACK}:{silent.getsockname()[1]}"
        waiting = asyncio.create_task(get(store, url))
        assert (await get(store, host.url)).version == "1.0.0"
        with pytest.raises(SourceUnavailable, match=f"{url} has sent nothing"):
            await waiting
        again = asyncio.create_task(get(store, url, "2.0.0"))
        await asyncio.sleep(0)
        assert isinstance(again.exception(), SourceUnavailable)


async def test_a_mirror_is_read_in_place_but_not_outside_its_folder(open_store, tmp_path):
    url, folder = "https://charts.example.test/stable", tmp_path / "mirror"
    folder.mkdir()
    urls = {"1.0.0": "https://files.example.test/v1/web.tgz", "2.0.0": "../web.tgz"}
    entries = [{"version": version, "urls": [written]} for version, written in urls.items()]
    (folder / "index.yaml").write_text(json.dumps({"entries": {"web": entries}}))
    for place in (folder, tmp_path):
        (place / "web.tgz").write_bytes(web())
    store = await open_store(allow=(), mirrors={url: folder})
    assert (await get(store, url)).version == "1.0.0"
    with pytest.raises(InvalidSourceData, match="outside that folder"):
        await get(store, url, "2.0.0")
    with pytest.raises(Forbidden, match="sourceRepos"):
        await get(store, url, installation=cluster(source_repos=()))

import base64

import pytest

from gateway.errors import SourceUnavailable
from gateway.model.installation import Installation, RepoSecret
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from tests.lab.git import Repository
from tests.sources.git.servers import CERTIFICATE, KEY_PEM, https_host, ssh_host

OPTIONS = GitOptions(allow=("*://127.0.0.1:*",))
BASIC = "Basic " + base64.b64encode(b"x-access-token:s3cret").decode()


def installation(*secrets, **more):
    more.setdefault("tls_certificates", {"127.0.0.1": CERTIFICATE})
    return Installation("lab", in_cluster=False, repo_secrets=secrets, **more)


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path / "repo.git")
    made.commit("first", {"a": "private"})
    return made


async def read(store, url, setup, project="team"):
    remote = store.remote(url, project, setup)
    (file,) = await store.read_files(remote, [((await store.head(remote, None)).commit, "a")])
    return file.content


@pytest.mark.slow
@pytest.mark.parametrize(
    ("authorization", "keys"),
    [
        (BASIC, {"password": "s3cret\n"}),
        (BASIC, {"username": "x-access-token", "password": "s3cret", "is_prefix": True}),
        ("Bearer s3cret", {"bearer_token": "s3cret"}),
        (None, {"tls_client_cert_data": CERTIFICATE, "tls_client_cert_key": KEY_PEM}),
    ],
    ids=["token", "repo-creds", "bearer", "certificate"],
)
async def test_https_credentials_work_and_stay_off_the_disk(repository, tmp_path, authorization, keys):
    options = GitOptions(allow=OPTIONS.allow, cache_dir=tmp_path / "cache")
    async with https_host(tmp_path, authorization, not authorization) as host, GitStore(options) as store:
        url = f"{host.url}/repo.git"
        secret = RepoSecret("s", host.url if keys.get("is_prefix") else url, **keys)
        assert await read(store, url, installation(secret)) == b"private"
        with pytest.raises(SourceUnavailable):
            await read(store, url, installation())
    kept = b"".join(path.read_bytes() for path in options.cache_dir.rglob("*") if path.is_file())
    assert kept and not any(text in kept for text in (b"s3cret", BASIC[6:].encode(), b"PRIVATE KEY"))


async def test_one_projects_content_is_not_served_to_another(repository, tmp_path):
    async with https_host(tmp_path, BASIC) as host, GitStore(OPTIONS) as store:
        url = f"{host.url}/repo.git"
        setup = installation(RepoSecret("s", url, project="team", password="s3cret"))
        assert await read(store, url, setup) == b"private"
        (result,) = await store.read_files(
            store.remote(url, "other", setup), [(repository.git("rev-parse", "main"), "a")]
        )
        assert isinstance(result, SourceUnavailable)


async def test_credentials_in_the_url_work_and_refusals_are_explained(repository, tmp_path, caplog):
    async with https_host(tmp_path, BASIC) as host, GitStore(OPTIONS) as store:
        url = f"{host.url}/repo.git"
        assert await read(store, url.replace("//", "//x-access-token:s3cre%74@"), installation()) == b"private"
        with pytest.raises(SourceUnavailable, match="credentials were refused") as refusal:
            await read(store, url.replace("//", "//me:wr0ng@"), installation())
        assert "wr0ng" not in f"{refusal.value}{caplog.text}"
        with pytest.raises(SourceUnavailable, match="Secrets could not be read: 403"):
            await read(store, url, installation(secrets_error="403"))


async def test_an_unknown_certificate_needs_insecure(repository, tmp_path):
    async with https_host(tmp_path) as host, GitStore(OPTIONS) as store:
        url = f"{host.url}/repo.git"
        with pytest.raises(SourceUnavailable, match="certificate"):
            await read(store, url, installation(tls_certificates={}))
        assert (
            await read(store, url, installation(RepoSecret("s", url, insecure=True), tls_certificates={})) == b"private"
        )


async def test_a_redirect_is_not_followed(repository, tmp_path):
    async with https_host(tmp_path, BASIC) as host, https_host(tmp_path) as other, GitStore(OPTIONS) as store:
        host.redirect, url = other.url, f"{host.url}/repo.git"
        with pytest.raises(SourceUnavailable, match="redirects are not followed"):
            await read(store, url, installation(RepoSecret("s", url, password="s3cret")))
        assert other.requests == []


@pytest.mark.parametrize("installation_id", ["42", ""])
async def test_a_github_app_token_is_minted_once(repository, tmp_path, installation_id):
    async with https_host(tmp_path, BASIC) as host, GitStore(OPTIONS) as store:
        app = {"github_app_id": "7", "github_app_installation_id": installation_id, "github_app_private_key": KEY_PEM}
        secret = RepoSecret("s", host.url, is_prefix=True, github_app_enterprise_base_url=f"{host.url}/api", **app)
        assert await read(store, f"{host.url}/repo.git", installation(secret)) == b"private"
        assert host.minted == 1


async def test_ssh_needs_the_key_and_a_known_host(repository):
    async with ssh_host(repository) as host, GitStore(OPTIONS) as store:
        secret = RepoSecret("s", host.url, ssh_private_key=host.key.strip().replace("\n", "\r\n"))
        assert await read(store, host.url, installation(secret, known_hosts=host.known_hosts)) == b"private"
        with pytest.raises(SourceUnavailable, match="Host key verification failed"):
            await read(store, host.url, installation(secret))
        with pytest.raises(SourceUnavailable, match="Permission denied"):
            await read(store, host.url, installation(known_hosts=host.known_hosts))
        insecure = RepoSecret("s", host.url, ssh_private_key=host.key, insecure=True)
        assert await read(store, host.url, installation(insecure)) == b"private"


@pytest.mark.parametrize(
    ("url", "project", "password"),
    [
        ("https://git.example/a/r.git", "team", "scoped"),
        ("https://git.example/A/r", "other", "exact"),
        ("https://git.example/a/s", "team", "long"),
        ("https://git.example/b", "team", "short"),
        ("https://git.example.evil/a/r", "team", ""),
        ("https://git.example:8443/a/r", "team", ""),
    ],
)
def test_lookup_order(url, project, password):
    setup = installation(
        RepoSecret("1", "https://git.example", is_prefix=True, password="short"),
        RepoSecret("2", "https://git.example/a", is_prefix=True, password="long"),
        RepoSecret("3", "https://git.example/a/r", password="exact"),
        RepoSecret("4", "https://git.example/a/r", project="team", password="scoped"),
    )
    assert GitStore(GitOptions(allow=("https://*",))).remote(url, project, setup).origin.secret.password == password

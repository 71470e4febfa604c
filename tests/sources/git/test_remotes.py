"""Decisions only: nothing here contacts a host."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Forbidden, SourceUnavailable
from gateway.model.installation import Installation, Project, RepoSecret
from gateway.model.projects import project_allows_repo
from gateway.sources.git import DEFAULT_ALLOW, GitOptions
from gateway.sources.git.store import GitStore

FILES = Installation("lab", in_cluster=False)
URL = "https://git.example/team/app.git"


def remote(url, *allow, installation=FILES, project="p"):
    return GitStore(GitOptions(allow=allow)).remote(url, project, installation)


@pytest.mark.parametrize("url", [URL, "git@git.example:team/app.git", "ssh://git@git.example:2222/app"])
def test_the_default_allows_https_and_ssh(url):
    assert remote(url, *DEFAULT_ALLOW).url == url


@pytest.mark.parametrize(
    ("url", "pattern"),
    [
        *((url, "*") for url in ("/srv/r", "../r", "file:///srv/r", "ext::true", "--upload-pack=x", "ssh://-oX/r")),
        *((url, "*") for url in ("git@h:-x", "https://h/a\nb", "https://u:s3c/ret@h/r", "")),
        ("https://git.example:s3c@evil.example/team/a", "https://git.example*"),
        ("https://evil.test/.git.example/a", "https://*.git.example/*"),
        ("https://git.example/team/../other", "https://git.example/team/*"),
        ("https://git.example/team/%2e%2e/other", "https://git.example/team/*"),
        ("https://git.example:8443/team/a", "https://git.example/team/*"),
        ("http://git.example/a", "https://*"),
    ],
)
def test_refused(url, pattern):
    with pytest.raises(Forbidden) as refusal:
        remote(url, pattern)
    assert "s3c" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://git.example:8443/team/a", "does not match its port '8443'"),
        ("http://git.example/team/a", "does not match its scheme 'http'"),
        ("https://git.example/other/a", "does not match its path 'other/a'"),
        ("https://hg.example:8443/team/a", "does not match its host 'hg.example' or port '8443'"),
        ("me@git.example:ops/a", "does not match its user 'me'"),
    ],
)
def test_a_refusal_names_the_part_that_did_not_match(url, expected):
    with pytest.raises(Forbidden) as refusal:
        remote(url, "git@git.example:ops/*", "https://git.example/team/*")
    assert str(refusal.value).endswith(expected)
    assert "*" not in str(refusal.value)  # the patterns may name other teams' repositories


@given(st.lists(st.sampled_from(["git.example", "evil", "/team/", "/", "@", ":", "..", "#", "?", "\\", "%2e"])))
def test_whatever_is_allowed_is_on_the_allowed_host(pieces):
    with suppress(Forbidden):
        url = urlsplit(remote("https://git.example" + "".join(pieces), "https://git.example/*").url)
        assert url.netloc == "git.example" and ".." not in url.path.split("/")


def test_a_user_host_and_slash_is_ssh_as_in_argo_cd():
    installation = cluster(
        "git@git.example:team/*", repo_secrets=(RepoSecret("s", "git@git.example:team/cfg", password="p"),)
    )
    found = remote("git@git.example/team/cfg", "git@git.example:team/*", installation=installation)
    assert (found.url, found.origin.secret.password) == ("ssh://git@git.example/team/cfg", "p")


def cluster(*patterns, **more):
    projects = {"p": Project("argocd", "p", patterns, labels={"a": "b"}), "all": Project("argocd", "all", ("*",))}
    return Installation("lab", projects=projects, **more)


@pytest.mark.parametrize(
    ("patterns", "admitted"),
    [
        ([], False),
        (["*"], True),
        (["https://GIT.example/team/app"], True),
        (["https://git.example/*"], False),
        (["https://git.example/**"], True),
        (["https://git.example/team/{app,web}"], False),
        (["*", "!https://git.example/team/*"], False),
        (["!https://git.example/other/*"], True),
    ],
)
def test_source_repos(patterns, admitted):
    assert project_allows_repo(cluster(*patterns), "p", URL) is admitted


def test_scoped_secrets_and_global_projects_admit_too():
    assert project_allows_repo(cluster(repo_secrets=(RepoSecret("s", URL, project="p"),)), "p", URL)
    assert not project_allows_repo(cluster(repo_secrets=(RepoSecret("s", URL),)), "p", URL)
    for label, admitted in (("b", True), ("c", False)):
        setting = f"- projectName: all\n  labelSelector: {{matchLabels: {{a: {label}}}}}"
        assert project_allows_repo(cluster(settings={"globalProjects": setting}), "p", URL) is admitted


def test_a_remote_must_be_admitted_by_the_project():
    with pytest.raises(Forbidden, match="sourceRepos"):
        remote(URL, "*", installation=cluster())
    with pytest.raises(Forbidden, match="does not exist"):
        remote(URL, "*", installation=cluster("*"), project="gone")
    with pytest.raises(SourceUnavailable, match="403"):
        remote(URL, "*", installation=cluster("*", projects_error="403"))

"""The expected matches are those of gobwas/glob 0.2.3. tests/access compares more with real Argo CD."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.deny_globs import deny_glob
from gateway.formats.globs import glob
from gateway.model.installation import Installation, Project
from gateway.model.projects import project_allows_repo


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("web{,-prod}{*e*,ops}", ["web-prod-east", "webops"], ["web", "db-east"]),
        ("{db,web*b}", ["web", "web-db"], ["we", "web-1"]),
        ("[!ab][!ab]", ["cc", "aa"], ["c"]),
        ("team/*/web", ["team/x/web", "team/web"], ["teamweb"]),
        ("{shop,bank}/*/web", ["shop/x/web"], ["shop/web"]),
        ("{web*,api*}", ["web", "api-1"], ["db"]),
        ("team-test/{*test*,*tmp*}", ["team-test/a-test"], ["team-test/web"]),
        ("[a-z0-9]", [], ["a"]),
        ("a[c-a]", [], ["a", "ab"]),
    ],
)
def test_deny_glob(pattern, matching, others):
    assert [text for text in matching + others if deny_glob(pattern)(text)] == matching


@pytest.mark.parametrize("rest", ["{a,b}" * 40, "{" * 2_000])
def test_a_pattern_too_large_to_analyse_denies_all_that_starts_as_it_does(rest):
    assert [deny_glob(f"shop/{rest}")(text) for text in ("shop/web", "bank/web")] == [True, False]


@given(
    st.lists(st.sampled_from(["a", "b", "/", "*", "?", "{", "}", ",", "[!a]", "[a-b]", "["]), max_size=9).map("".join),
    st.sampled_from(["", "/"]),
)
def test_it_matches_whatever_the_ordinary_glob_does(pattern, separator):
    texts = ["a", "b", "/", "aa", "ab", "ba", "a/", "aba", "a/b", "abab"]
    assert all(deny_glob(pattern, separator)(text) for text in texts if glob(pattern, separator)(text))


def test_a_project_refuses_the_repositories_that_its_deny_pattern_matches_in_argo_cd():
    project = Project("argocd", "team", ("*", "!https://git.example.test/team/app**[p]"))
    installation = Installation("lab", projects={"team": project})
    urls = [f"https://git.example.test/team/{name}" for name in ("app", "web")]
    assert [project_allows_repo(installation, "team", url) for url in urls] == [False, True]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.formats.urls import normalize_repo_url, without_credentials


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("https://user:pass@git.example/a", "https://git.example/a"),
        ("HTTPS://token@git.example:8443/a", "HTTPS://git.example:8443/a"),
        ("https://user:p@ss@git.example/a", "https://git.example/a"),
        ("https://user:p/ss@git.example/a", "https://git.example/a"),
        ("https://ops@example.test:it's@git.example/a", "https://git.example/a"),
        ("https://user:p@s/s@git.example/a", "https://git.example/a"),
        ("https://user:pass@gitea/a@v1.2", "https://gitea/a@v1.2"),
        ("https://user:p/s@s@git.example/a", "https://git.example/a"),
        ("https://user:it's@git.example/a", "https://git.example/a"),
        ("https://user:pass@git.example/a@v1", "https://git.example/a@v1"),
        ("ssh://git:pass@git.example/a", "ssh://git@git.example/a"),
        (
            'Get "https://a:b@one.example": see http://c@two.example',
            'Get "https://one.example": see http://two.example',
        ),
    ],
)
def test_credentials_are_removed(written, shown):
    assert without_credentials(written) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git@git.example:a/b.git",
        "ssh://git@git.example:22/a",
        "oci://registry.example:443/web@sha256:abc",
        "https://[::1]:8443/a@b",
        "https://git.example/@scope/a",
        "see https://git.example or ask ops@example.test",
        "{'url':'https://git.example','owner':'ops@example.test'}",
    ],
)
def test_other_text_is_left_alone(text):
    assert without_credentials(text) == text


@given(st.text("abc019%-._~!$&'()*+,;=:@", min_size=1, max_size=30))
def test_no_legal_password_survives(password):
    assert without_credentials(f"https://user:{password}@git.example/a.git") == "https://git.example/a.git"


def test_spellings_of_one_repository_compare_equal():
    assert normalize_repo_url(" https://Git.Example/A.git ") == normalize_repo_url("https://git.example/a")
    assert normalize_repo_url("git@git.example:a/b.git") == normalize_repo_url("ssh://git@git.example/a/b")
    assert normalize_repo_url("https://git.example/a") != normalize_repo_url("https://git.example/a-b")

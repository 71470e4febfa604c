import pytest

from gateway.formats.git_hosts import commit_url, pull_request_url

GITHUB, GITLAB = "https://github.com/org/cfg", "https://gitlab.corp.example/a/b/cfg"
GITEA, CLOUD = "https://codeberg.org/org/cfg", "https://bitbucket.org/org/cfg"
SERVER, AZURE = "https://bitbucket.corp.example/projects/OPS/repos/cfg", "https://dev.azure.com/org/My%20Team/_git/cfg"
SERVER_CLONE = "https://bitbucket.corp.example/scm/ops/cfg.git"


@pytest.mark.parametrize(
    ("repo_url", "page"),
    [
        ("https://github.com/org/cfg.git/", f"{GITHUB}/commit"),
        ("https://user:token@GitHub.com/org/cfg", f"{GITHUB}/commit"),
        ("git@github.com:org/cfg.git", f"{GITHUB}/commit"),
        ("ssh://git@ssh.github.com:443/org/cfg.git", f"{GITHUB}/commit"),
        ("ssh://git@gitlab.corp.example:2222/a/b/cfg.git", f"{GITLAB}/-/commit"),
        ("http://gitea-http.tools:3000/org/cfg", "http://gitea-http.tools:3000/org/cfg/commit"),
        ("git@bitbucket.org:org/cfg.git", f"{CLOUD}/commits"),
        (SERVER_CLONE, f"{SERVER}/commits"),
        ("ssh://git@bitbucket.corp.example:7999/ops/cfg.git", f"{SERVER}/commits"),
        ("https://org@dev.azure.com/org/My%20Team/_git/cfg", f"{AZURE}/commit"),
        ("git@ssh.dev.azure.com:v3/org/My Team/cfg", f"{AZURE}/commit"),
        ('https://github.com/org/"><b>', "https://github.com/org/%22%3E%3Cb%3E/commit"),
        ("https://git.example.test/github/cfg", None),
        ("https://notgithub.example/org/cfg", None),
        ("javascript://github.com/org/cfg", None),
        ("", None),
    ],
)
def test_a_commits_page(repo_url, page):
    assert commit_url(repo_url, "abc") == (page and f"{page}/abc")


@pytest.mark.parametrize(
    ("repo_url", "message", "page"),
    [
        (GITHUB, "Merge pull request #12 from org/fix\n\nFix", f"{GITHUB}/pull/12"),
        (GITHUB, "Fix it (#12)\r\n\r\n* step (#3)", f"{GITHUB}/pull/12"),
        (GITHUB, 'Revert "Fix it (#11)" (#12)', f"{GITHUB}/pull/12"),
        (GITHUB, 'Revert "Fix it (#11)"', None),
        (GITHUB, "Fix #12\n\nAs before (#3)", None),
        (GITLAB, "Merge branch 'fix' into 'main'\n\nSee merge request a/b/cfg!12", f"{GITLAB}/-/merge_requests/12"),
        (GITLAB, "Fix an issue (#12)", None),
        (GITEA, "Merge pull request 'Fix (#3)' (#12) from fix into main", f"{GITEA}/pulls/12"),
        (CLOUD, "Merged in fix (pull request #12)", f"{CLOUD}/pull-requests/12"),
        (SERVER_CLONE, "Pull request #12: Fix", f"{SERVER}/pull-requests/12"),
        (AZURE, "Merged PR 12: Fix", f"{AZURE}/pullrequest/12"),
        ("https://git.example.test/org/cfg", "Fix it (#12)", None),
    ],
)
def test_a_pull_requests_page(repo_url, message, page):
    assert pull_request_url(repo_url, message) == page

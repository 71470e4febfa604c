"""The terminal commands work for a caller who may get apps and no repository."""

import pytest

from tests.lab.git import Repository
from tests.running import run_command
from tests.subscriptions.objects import REPO
from tests.subscriptions.stage import staged
from tests.visibility import teams


@pytest.fixture(scope="module")
def url(tmp_path_factory, issuer):
    folder = tmp_path_factory.mktemp("terminal")
    repository = Repository(folder / "fleet.git", REPO)
    objects = teams.world(teams.fill(repository), with_theirs=False)
    with staged(folder, objects, git_mirror=[f"{REPO}={repository.folder}"], **issuer.settings) as stage:
        yield stage.client.url


@pytest.mark.parametrize(
    ("words", "shown", "lacks_values"),
    [
        (["apps"], "azure-api", False),
        (["services"], "azure-api", False),
        (["metrics", "--since", "2026-10-01"], "eploys", False),
        (["show", "azure-api"], "Release 2", True),
        (["changes", "azure-api", "--since", "2026-10-01"], "Release 2", True),
    ],
)
def test_withheld_values_are_a_warning(url, issuer, words, shown, lacks_values):
    done = run_command(*words, "--url", url, env={"GATEWAY_TOKEN": issuer.token("no-repositories")})
    assert (done.exit_code, "Error" in done.stderr) == (0, False), done.stderr
    assert shown in done.stdout
    assert "azure-value" not in done.stdout
    assert (f"p, ROLE, repositories, get, {REPO}, allow" in done.stderr) is lacks_values

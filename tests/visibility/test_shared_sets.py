"""An ApplicationSet that several teams share."""

from tests.lab.git import Repository
from tests.lab.oidc import Issuer
from tests.subscriptions.objects import REPO, app, app_set, git_files, policy, project
from tests.subscriptions.stage import staged

POLICY = "p, ann, applications, get, azure/*, allow\np, ann, repositories, get, *.git, allow\ng, root, role:admin"


def test_a_broken_file_that_may_be_another_teams_is_named_only_to_who_may_get_the_set(tmp_path):
    repository = Repository(tmp_path / "fleet.git", REPO)
    repository.commit("Add", {"apps/crimson.yaml": "name: crimson\nx: [", "apps/z.yaml": "name: other\n"})
    objects = [
        policy(POLICY),
        project("azure"),
        app("azure", project="azure", owner="shared"),
        app_set("shared", git_files(REPO), "{{ .project }}"),
    ]
    query = "{ gitOpsApps { nodes { appSetValues { reason } findings { message } appSet { missingApps } } } }"
    with Issuer("ES256") as issuer:
        settings = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        with staged(tmp_path, objects, git_mirror=[f"{REPO}={repository.folder}"], **settings) as stage:
            member, administrator = (stage.client.reply(query, issuer.token(user)) for user in ("ann", "root"))
    assert {error["extensions"]["code"] for error in member["errors"]} == {"INVALID_SOURCE_DATA"}
    assert "crimson" not in str(member)
    assert "apps/crimson.yaml, line" in str(administrator)

"""With --strict-values, a remote base is shown only to a caller who may get its repository."""

import pytest

from tests.lab.git import Repository
from tests.render.manifests.building import OTHER_URL, kustomization
from tests.subscriptions.objects import REPO, app, policy
from tests.subscriptions.stage import staged

POLICY = policy(
    "p, member, applications, get, */*, allow",
    f"p, member, repositories, get, {REPO}, allow",
    "g, admin, role:admin",
)


@pytest.mark.parametrize("base_is_broken", [False, True])
def test_neither_its_files_nor_its_faults_are_shown(tmp_path, issuer, base_is_broken):
    own, shared = Repository(tmp_path / "own.git", REPO), Repository(tmp_path / "shared.git", OTHER_URL)
    files = {"kustomization.yaml": kustomization(resources=["crimson.yaml"])}
    pinned = shared.commit("Base", files if base_is_broken else files | {"crimson.yaml": ""})
    commit = own.commit("App", {"chart/kustomization.yaml": kustomization(resources=[f"{OTHER_URL}?ref={pinned}"])})
    item = app("web", commit=commit)
    del item["spec"]["source"]["helm"]
    mirrors = [f"{each.url}={each.folder}" for each in (own, shared)]
    query = '{ gitOpsApp(name: "web") { inputs { paths { path } } manifests { complete } } }'
    with staged(tmp_path, [POLICY, item], strict_values=True, git_mirror=mirrors, **issuer.settings) as stage:
        admin, member = (stage.client.reply(query, issuer.token(user)) for user in ("admin", "member"))
    assert "crimson" in str(admin)
    assert [error["extensions"]["code"] for error in member["errors"]] == ["FORBIDDEN"] * 2
    assert "crimson" not in str(member)

"""argocd-cm's globalProjects is read as Argo CD reads it, for repositories and for sync windows alike."""

import pytest

from gateway.model.global_projects import inherited_projects
from gateway.model.installation import Installation, Project

PROJECTS = {name: Project("argocd", name, labels={"tier": "prod"}) for name in ("team", "first", "second")}
BAD_SELECTOR = "labelSelector: {matchExpressions: [{key: a, operator: Near}]}"


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", []),
        ("- projectName: first\n- projectName: second", ["first", "second"]),
        ("\ufeff# ours\r\n- projectName: first\r\n", ["first"]),
        ("- {projectName: first, labelSelector: {matchLabels: {tier: test}}}\n- projectName: second", ["second"]),
        ("- projectName: team\n- projectName: first", ["first"]),
        ("- projectName: first\n- projectName: absent\n- projectName: second", ["first"]),
        (f"- projectName: first\n- {{projectName: second, {BAD_SELECTOR}}}\n- projectName: second", ["first"]),
        ("- projectName: first\n- not a rule", []),
    ],
)
def test_which_projects_are_inherited(setting, expected):
    installation = Installation("lab", projects=PROJECTS, settings={"globalProjects": setting})
    assert [project.name for project in inherited_projects(installation, PROJECTS["team"])] == expected

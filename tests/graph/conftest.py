import json

import pytest

from gateway.settings import load_settings
from gateway.startup.app import open_gateway
from gateway.startup.planes import open_planes
from tests.lab import fleet
from tests.lab.git import Repository

POLICY = "p, role:one, applications, get, org-00/*, allow\ng, team-0, role:one"


@pytest.fixture
async def services(tmp_path):
    apps, url = fleet.members(6, orgs=2), "https://git.example.test/universe.git"
    repository = Repository(tmp_path / "git", url)
    broken = {f"charts/app/{apps[2].values_file}": "image: [unclosed"}
    commits = [repository.commit("Release", fleet.CHART | fleet.values_files(apps, n) | broken) for n in range(2)]
    objects = [
        *(fleet.with_image_reports(fleet.application(app, url, commits, "owner")) for app in apps),
        *fleet.palette(apps),
        fleet.application_set(url),
        fleet.resource(fleet.ARGO, "Application", "bare", "argocd"),
        fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | {"data": {"policy.csv": POLICY}},
    ]
    objects[0]["metadata"].setdefault("annotations", {})["owner"] = "team-0"
    (tmp_path / "fleet.json").write_text("".join(map(json.dumps, objects)))
    settings = load_settings({"files": [str(tmp_path / "fleet.json")], "git_mirror": [f"{url}={repository.folder}"]})
    async with open_planes(settings) as planes, open_gateway(settings, planes) as gateway:
        yield gateway.services

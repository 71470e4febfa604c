"""Which repositories a project admits, by the gateway and by real Argo CD. No repository is contacted."""

import http.client
import json
from contextlib import closing

from gateway.model.installation import Installation, Project
from gateway.model.projects import project_allows_repo
from tests.lab import fleet
from tests.lab.processes import LOOPBACK, wait_for

HOST = "git.example.test"
URLS = [
    *(f"https://{HOST}/{path}" for path in ("team/app.git", "Team/App", "team/app/", "team/sub/app", "other/app")),
    *(f"https://{HOST}:8443/team/app", f"https://me@{HOST}/team/app", f"https://{HOST}/team/my%20app"),
    *(f"git@{HOST}:team/app.git", f"ssh://git@{HOST}/team/app", f"ssh://git@{HOST}:2222/team/app"),
    f"ssh://{HOST}/team/app",
]
SOURCE_REPOS = [
    *([], ["*"], ["**"], ["https://*"], ["https://**"], ["*/*/*/*/*"], [f"https://{HOST}:*/**"]),
    *([f"https://{HOST}/{path}"] for path in ("TEAM/app.git", "*", "**", "team/*", "team/*.git", "*/app", "team/ap?")),
    *([f"https://{HOST}/team/{name}"] for name in ("{app,web}", "[a-c]pp", "[!a]pp", "my app")),
    *(["https://*.example.test/team/*"], [f"https://*@{HOST}/**"], ["https://{git,hg}.example.test/**"]),
    *([f"git@{HOST}:team/*"], [f"ssh://git@{HOST}/team/*"], [f"ssh://git@{HOST}:2222/**"], [f"{HOST}/**"]),
    *(["git@*"], ["git@*:team/*"], [f"*@{HOST}:team/*"], ["ssh://**"]),
    *(["*", f"!https://{HOST}/team/*"], [f"!git@{HOST}:team/app.git"], ["!**/app", "*"], [f"!https://{HOST}:*/**"]),
]


def admitted_by(argocd, project, url):
    """The projects have no destination, so each app is refused; the refusal also names a repository not admitted."""
    destination = {"server": fleet.IN_CLUSTER, "namespace": "restricted"}
    spec = {"project": project, "source": {"repoURL": url, "path": "."}, "destination": destination}
    with closing(http.client.HTTPConnection(LOOPBACK, argocd.port, timeout=120)) as link:
        body = json.dumps({"metadata": {"name": "restricted"}, "spec": spec})
        link.request("POST", "/api/v1/applications?validate=false", body, {"Content-Type": "application/json"})
        message = json.load(link.getresponse())["message"]
    return ["application repo" not in message] if "application destination" in message else None


def test_a_project_admits_what_argo_cd_admits(argocd):
    source_repos = {f"source-repos-{number}": patterns for number, patterns in enumerate(SOURCE_REPOS)}
    projects = {name: Project("argocd", name, tuple(patterns)) for name, patterns in source_repos.items()}
    installation = Installation("lab", projects=projects)
    try:
        argocd.kubernetes.create_many(
            fleet.resource(fleet.ARGO, "AppProject", name, "argocd", labels={"source-repos-test": "yes"})
            | {"spec": {"sourceRepos": patterns}}
            for name, patterns in source_repos.items()
        )
        differences = [
            (patterns, url, ours)
            for name, patterns in source_repos.items()
            for url in URLS
            if [ours := project_allows_repo(installation, name, url)]
            != wait_for(name, lambda name=name, url=url: admitted_by(argocd, name, url))
        ]
    finally:
        argocd.kubernetes.request(
            "DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects?labelSelector=source-repos-test"
        )
    assert differences == []

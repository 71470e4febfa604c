import json

import pytest

from tests.fleet.manifests import app, fields_of, serving_manifests
from tests.fleet.related_objects import annotated, listing_apps, settings, tracked

SETTINGS = settings(url="https://cd.example.test/argo/")


def test_a_parent_lists_its_child_and_the_child_bears_its_mark(tmp_path):
    manifests = [
        listing_apps("root", "by-label", "by-id", "elsewhere", "not-created", "far"),
        listing_apps("team", "far", namespace="teams"),
        listing_apps("palette", "same-name", group="spectrocloud.palette.m.crossplane.io"),
        tracked("by-id", "root"),
        app("by-label", labels={"app.kubernetes.io/instance": "root"}),
        app("elsewhere"),  # The root deploys an Application of this name to another cluster.
        tracked("copied", "root"),
        tracked("far", "teams_team"),
        tracked("same-name", "palette"),
    ]
    with serving_manifests(tmp_path, manifests) as client:
        apps = client.data("{ gitOpsApps { nodes { name parent { name } children { name } } } }")["nodes"]
    parents = {each["name"]: each["parent"]["name"] for each in apps if each["parent"]}
    children = {each["name"]: [child["name"] for child in each["children"]] for each in apps if each["children"]}
    assert parents == {"by-id": "root", "by-label": "root", "far": "team"}
    assert children == {"root": ["by-id", "by-label"], "team": ["far"]}


def test_annotations_are_masked_and_leave_out_copies_of_the_object(tmp_path):
    written = {
        "example.test/owner": "shop",
        "example.test/api-token": "hunter2-hunter2",
        "example.test/mirror": "https://bot:hunter2@git.example.test/a.git",
        "kubectl.kubernetes.io/last-applied-configuration": '{"password": "hunter2"}',
        "argocd.argoproj.io/refresh": "hard",
    }
    with serving_manifests(tmp_path, [annotated(app("web"), written), app("bare")]) as client:
        assert fields_of(client, "bare", "annotations links { url } url") == {
            "annotations": {},
            "links": [],
            "url": None,
        }
        assert fields_of(client, "web", "annotations")["annotations"] == {
            "example.test/owner": "shop",
            "example.test/api-token": "***",
            "example.test/mirror": "https://git.example.test/a.git",
        }
        assert "hunter2" not in repr(client.gateway.fleet.planes["files"].apps)


@pytest.mark.parametrize(
    ("managed_by", "base"),
    [
        (None, "https://cd.example.test/argo"),
        ("https://other.example.test", "https://other.example.test"),
        ("javascript:alert(1)", "https://cd.example.test/argo"),
    ],
)
def test_the_page_in_argo_cd(tmp_path, managed_by, base):
    manifest = annotated(app("web"), {"argocd.argoproj.io/managed-by-url": managed_by} if managed_by else {})
    with serving_manifests(tmp_path, [manifest, SETTINGS]) as client:
        url = f"{base}/applications/argocd/web"
        assert fields_of(client, "web", "url cd { url }") == {"url": url, "cd": {"url": url}}


def test_links_are_web_addresses_without_credentials_each_given_once(tmp_path):
    annotations = {
        "link.argocd.argoproj.io/runbook": "https://wiki.example.test/web",
        "link.argocd.argoproj.io/titled": "Logs | https://logs.example.test/?q=a|b",
        "link.argocd.argoproj.io/script": "Open|javascript:alert('https://a.example.test')",
    }
    info = [
        {"name": "Dashboard", "value": "https://bot:hunter2@charts.example.test/d?api_key=hunter2-hunter2"},
        {"name": "Secrets", "value": "https://vault.example.test/ui"},
        {"name": "Owner", "value": "The shop team"},
        {"name": "Files", "value": "ftp://files.example.test"},
        {"name": "Disguised", "value": "https://good.example.test\\.bad.example.test"},
    ]
    external = ["https://wiki.example.test/web", "http://shop.example.test/?q=a|b", "Shop|https://shop.example.test"]
    manifest = annotated(app("web", {"summary": {"externalURLs": external}}, info=info), annotations)
    with serving_manifests(tmp_path, [manifest]) as client:
        links = fields_of(client, "web", "links { title url }")["links"]
    assert "hunter2" not in json.dumps(links)
    assert [(link["title"], link["url"]) for link in links] == [
        ("runbook", "https://wiki.example.test/web"),
        ("Logs", "https://logs.example.test/?q=a|b"),
        ("Dashboard", "https://charts.example.test/d?api_key=***"),
        ("Secrets", "https://vault.example.test/***"),
        (None, "http://shop.example.test/?q=a|b"),
        ("Shop", "https://shop.example.test"),
    ]

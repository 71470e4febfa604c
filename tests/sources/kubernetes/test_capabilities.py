"""Discovery of a cluster's version and APIs, on servers that the lab's cannot be made to resemble."""

import json

import pytest
from aiohttp import web

from gateway.errors import SourceUnavailable
from gateway.model.capabilities import Capabilities
from gateway.sources.kubernetes.capabilities import discover_capabilities
from gateway.sources.kubernetes.client import Client, ClusterChoice
from tests.lab.processes import LOOPBACK
from tests.sources.kubernetes.running import serving


def group(name, kind, verbs=("list", "watch"), freshness="Current"):
    resources = [{"responseKind": {"kind": kind}, "verbs": verbs}, {"responseKind": None, "verbs": verbs}]
    return {"metadata": {"name": name}, "versions": [{"version": "v1", "freshness": freshness, "resources": resources}]}


async def discovered(folder, documents):
    documents = {"/readyz": {}, "/version": {"gitVersion": "v1.26.5-gke.100"}} | documents

    async def handle(request):
        document = documents[request.path]
        return web.Response(status=500) if document is None else web.json_response(document)

    async with serving(handle) as port:
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://{LOOPBACK}:{port}"}}],
            "users": [{"name": "u", "user": {}}],
            "contexts": [{"name": "lab", "context": {"cluster": "c", "user": "u"}}],
        }
        (folder / "config").write_text(json.dumps(config))
        async with Client(ClusterChoice("lab", folder / "config", "lab")) as client:
            return await discover_capabilities(client, 60)


async def test_only_what_can_be_listed_and_watched_now_counts(tmp_path):
    named = [group("metrics", "Usage", ["list"]), group("down", "Thing", freshness="Stale"), group("apps", "Set")]
    found = await discovered(tmp_path, {"/api": {"items": [group("", "Pod")]}, "/apis": {"items": named}})
    assert found == Capabilities("1.26.5", ("apps/v1", "apps/v1/Set", "v1", "v1/Pod"))


async def test_without_aggregated_discovery_the_apis_are_unknown(tmp_path):
    assert await discovered(tmp_path, {"/api": {"versions": ["v1"]}, "/apis": {"groups": []}}) == Capabilities("1.26.5")


async def test_a_starting_server_is_not_believed(tmp_path):
    with pytest.raises(SourceUnavailable, match="not ready"):
        await discovered(tmp_path, {"/readyz": None, "/api": {"items": []}, "/apis": {"items": []}})

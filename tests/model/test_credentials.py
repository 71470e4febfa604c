"""A password in a URL is used for its own app's repository, and is in no record that is printed or encoded."""

import asyncio
import base64
import json

import msgspec
import pytest

from gateway.model.app_set import decode_app_set
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from tests.fleet.manifests import CHART, A, app, app_set, failures, helm_source, serving_manifests, synced, tracking
from tests.lab.git import Repository
from tests.sources.git.servers import CERTIFICATE, https_host

PASSWORD = "s3cret"
PRIVATE = f"https://me:{PASSWORD}@git.example/deploy.git"
SOURCES = {
    "repository": helm_source(url=PRIVATE),
    "token as user": helm_source(url=f"https://{PASSWORD}@git.example/deploy.git"),
    "value file": helm_source("values.yaml", f"{PRIVATE}/values.yaml"),
    "file parameter": helm_source() | {"helm": {"fileParameters": [{"name": "ca", "path": f"{PRIVATE}/ca.pem"}]}},
    "component": {"repoURL": "https://git.example/a.git", "kustomize": {"components": [f"{PRIVATE}//base"]}},
}


def decoded(manifest):
    return decode_application(json.dumps(manifest).encode(), "plane")


def every_form(record):
    """Bytes are left as they are in two of these, since JSON would hide a password in base64."""
    builtins = msgspec.to_builtins(record, builtin_types=[bytes])
    return repr((record, builtins, msgspec.json.encode(record), msgspec.msgpack.encode(record)))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_an_app_holds_no_password(source):
    message = f"cannot fetch {PRIVATE}"
    status = synced(source, A, A) | {
        "conditions": [{"type": "ComparisonError", "message": message}],
        "operationState": {
            "phase": "Failed",
            "message": message,
            "syncResult": {"source": source, "resources": [{"kind": "Job", "name": "clone", "message": message}]},
        },
    }
    hydrator = {"drySource": source, "syncSource": {"targetBranch": "live", "path": "web"}}
    for spec in ({"source": source}, {"sources": [source, source]}, {"sourceHydrator": hydrator}):
        record = decoded(app("web", status, destination={"server": PRIVATE}, **spec))
        assert PASSWORD not in every_form(record)
        assert record.sources[0].source.fetch_url == record.deploys[0].sources[0].source.fetch_url == source["repoURL"]


def test_an_app_set_holds_no_password():
    manifest = app_set("set", [{"git": {"repoURL": PRIVATE}}])
    record = decode_app_set(json.dumps(manifest).encode(), "plane")
    assert PASSWORD not in every_form(record)
    assert json.loads(record.spec) == manifest["spec"]


def test_a_record_that_is_read_back_fetches_without_the_password():
    record = decoded(tracking("web", SOURCES["repository"], A))
    read_back = msgspec.json.decode(msgspec.json.encode(record), type=App)
    assert read_back.sources[0].source.fetch_url == "https://git.example/deploy.git"


def test_sources_are_equal_only_with_the_same_password():
    urls = (PRIVATE, PRIVATE, PRIVATE.replace(PASSWORD, "other"), "https://git.example/deploy.git")
    assert len({decoded(app("web", source=helm_source(url=url))).sources for url in urls}) == 3


async def test_a_password_serves_its_own_app_and_deploys_and_no_other(tmp_path):
    commit = Repository(tmp_path / "repo.git").commit("first", CHART)
    authorization = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    certificates = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "argocd-tls-certs-cm", "namespace": "argocd"},
        "data": {"127.0.0.1": CERTIFICATE},
    }
    query = """query($name: String) {
        gitOpsApp(name: $name) { helmValues { values } history { commit { message } } } }"""

    def ask(url):
        users = {"owner": f"me:{PASSWORD}@", "neighbour": "", "guesser": "me:wrong@"}
        sources = {name: helm_source(url=url.replace("//", f"//{user}")) for name, user in users.items()}
        apps = [tracking(name, source, commit, commit) for name, source in sources.items()]
        with serving_manifests(tmp_path, [*apps, certificates], git_allow=["https://127.0.0.1:*"]) as client:
            return [client.reply(query, name=name) for name in users]

    async with https_host(tmp_path, authorization) as host:
        owner, *others = await asyncio.to_thread(ask, f"{host.url}/repo.git")
    read = {"helmValues": {"values": {"replicas": 1}}, "history": [{"commit": {"message": "first"}}]}
    assert owner == {"data": {"gitOpsApp": read}}
    for reply in others:
        assert reply["data"]["gitOpsApp"] == {"helmValues": None, "history": [{"commit": None}]}
        assert set(failures(reply).values()) == {"SOURCE_UNAVAILABLE"}

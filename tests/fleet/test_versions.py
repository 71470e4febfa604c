"""The version and the health of a service in each environment."""

import pytest

from tests.fleet.manifests import A, app, fields_of, serving_manifests
from tests.running import run_command

PROXY = "docker.io/istio/proxyv2:1.24.0"
CASES = [
    (["shop/checkout:2.4.0", PROXY], ["2.4.0"]),
    (["shop/checkout:2.4.0", "shop/checkout-migrations:7", "other/checkout:1"], ["2.4.0"]),
    (["registry.example.test:5000/checkout:2.4.0", "corp/agent:9"], ["2.4.0"]),
    (["corp/cart:2.4.0", PROXY, "oliver006/redis_exporter:v1.6"], ["2.4.0"]),
    (["shop/checkout:2.4.0", "shop/checkout:2.3.1", PROXY], ["2.3.1", "2.4.0"]),
    (["corp/api:1.2", "corp/worker:1.2", PROXY], ["1.2"]),
    (["corp/api:1.2", "corp/worker:1.3", PROXY], ["api:1.2+worker:1.3"]),
    ([f"corp/{name}:{tag}" for tag, name in enumerate("vwxyz")], ["v:0+w:1+x:2+2 more"]),
    ([PROXY], ["1.24.0"]),
    (["shop/checkout@sha256:" + "b" * 64, PROXY], ["bbbbbbb"]),
    (["shop/checkout:latest", PROXY], ["aaaaaaa"]),
    ([], ["aaaaaaa"]),
]


def running(name, images, environment="other", health="Healthy", service="shop-checkout"):
    status = {"summary": {"images": images}, "history": [{"id": 0, "revision": A}], "health": {"status": health}}
    return app(name, status | {"sync": {"status": "Synced"}}, labels={"service": service, "env": environment})


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    apps = [running(f"case-{number}", images) for number, (images, _) in enumerate(CASES)]
    places = (("dev", "3", "Healthy"), ("staging", "2", "Progressing"), ("prod", "1", "Degraded"), ("prod", "2", None))
    for environment, tag, health in places:
        apps.append(running(f"web-{environment}-{tag}", [PROXY, f"shop/web:{tag}"], environment, health, "web"))
    with serving_manifests(tmp_path_factory.mktemp("versions"), apps) as client:
        yield client


@pytest.mark.parametrize("number", range(len(CASES)))
def test_the_version_is_that_of_the_own_image(client, number):
    assert fields_of(client, f"case-{number}", "versions") == {"versions": CASES[number][1]}


def test_an_environment_has_its_apps_versions_and_their_worst_health(client):
    service = client.data('{ gitOpsService(name: "web") { environments { name versions health } } }')
    assert service["environments"] == [
        {"name": "dev", "versions": ["3"], "health": "Healthy"},
        {"name": "staging", "versions": ["2"], "health": "Progressing"},
        {"name": "prod", "versions": ["1", "2"], "health": "Unknown"},
    ]
    row = run_command("services", "web", "--url", client.url).stdout.splitlines()[1]
    assert " ".join(row.split()) == "web 3 2 Progressing 1 Degraded (x1), 2 <unknown> (x1)"

"""Apps and clusters whose labels and annotations name a service and an environment."""

from dataclasses import replace

from gateway.model.kinds import FeedState, Kind
from tests.fleet.manifests import app
from tests.lab.fleet import resource

KARGO = "kargo.akuity.io/authorized-stage"


def named(name, labels=None, annotations=None, **spec):
    item = app(name, labels=labels, **spec)
    item["metadata"]["annotations"] = annotations or {}
    return item


def cluster(name, server, labels=None, annotations=None):
    secret = resource("v1", "Secret", f"cluster-{name}", "argocd") | {"stringData": {"name": name, "server": server}}
    secret["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster", **(labels or {})}
    secret["metadata"]["annotations"] = annotations or {}
    return secret


CLUSTERS = [
    cluster("eu", "https://eu.example.test/", {"environment": "prod"}),
    cluster("lab", "https://lab.example.test", annotations={"env": "test"}),
    cluster("one", "https://twice.example.test", {"env": "dev"}),
    cluster("other", "https://twice.example.test", {"env": "prod"}),
]
# Each app, with the service and the environment that it should get.
CASES = [
    (named("shop-prod", destination={"name": "prod", "namespace": "prod"}), "shop-prod", None),
    (named("labels", {"app": "last", "app.kubernetes.io/name": "first", "env": "qa"}), "first", "qa"),
    (named("key-order", {"app": "label"}, {"codefresh.io/product": "annotation"}), "annotation", None),
    (named("label-first", {"service": "label"}, {"service": "annotation"}), "label", None),
    (named("empty", {"service": "", "app": "web", "env": ""}, {"environment": "dev"}), "web", "dev"),
    (named("document", annotations={"service": '{"port": 80}', "env": "A=1\nB=2"}), "document", None),
    (named("credential", annotations={"service": "ghp_" + "aB3dE6" * 6}), "credential", None),
    (named("kargo", annotations={KARGO: "shop:uat"}), "kargo", "uat"),
    (named("kargo-projects", annotations={KARGO: "shop:uat, bank:uat"}), "kargo-projects", "uat"),
    (named("kargo-stages", annotations={KARGO: "shop:uat,shop:prod"}), "kargo-stages", None),
    (named("by-name", destination={"name": "eu"}), "by-name", "prod"),
    (named("by-server", destination={"server": "https://eu.example.test"}), "by-server", "prod"),
    (named("by-annotation", destination={"name": "lab"}), "by-annotation", "test"),
    (named("own-first", {"tags.datadoghq.com/env": "canary"}, destination={"name": "eu"}), "own-first", "canary"),
    (named("disagreeing", destination={"server": "https://twice.example.test"}), "disagreeing", None),
]


def lose_secrets(stage):
    def report():
        plane = stage.fleet.planes["files"]
        plane.options = replace(plane.options, in_cluster=True)
        plane.feed(Kind.SECRET, "more").report(FeedState.FORBIDDEN, "secrets is forbidden")

    stage.inside(report)

"""Where the chart keeps the ledger, and the memory that it allows."""

import json
import re
from pathlib import Path

import pytest

from gateway.access import authentication
from gateway.graph import memory
from gateway.render.kustomize.program import BuildLimits
from gateway.sources.argocd_api import client as argocd_client
from tests.deploy.chart import (
    DEPLOY,
    NAME,
    RELEASED,
    Release,
    helm,
    kinds_of,
    objects_in,
    one,
    pod_of,
    render,
    settings_of,
)
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon
from tests.ledger.apps import sha
from tests.ledger.cluster import Namespace, settled

pytestmark = pytest.mark.slow

AUTOSCALING = {"autoscaling": {"enabled": True}}
MAY_BE_LOST = {"ledger": {"historyMayBeLost": True}}
POSTGRES = {"ledger": {"postgres": {"secretName": "database"}}}
NO_AUTH = {"none": True, "kubernetes": {"enabled": False}}
FLEET_MIB = 300  # the peak for 10,000 apps in docs/performance.md, rounded up


def variables_of(objects):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in pod_of(objects)["containers"][0]["env"]}


def volume_at(objects, path):
    pod = pod_of(objects)
    (name,) = (mount["name"] for mount in pod["containers"][0]["volumeMounts"] if mount["mountPath"] == path)
    return next(volume for volume in pod["volumes"] if volume["name"] == name)


def test_by_default_one_replica_keeps_it_on_a_claim_where_the_image_does():
    objects = render()
    variables, deployment = variables_of(objects), one(objects, "Deployment")["spec"]
    folder = variables["XDG_STATE_HOME"]
    assert f"XDG_STATE_HOME={folder}\n" in (DEPLOY / "Dockerfile").read_text()
    assert variables["GATEWAY_LEDGER"].startswith(f"sqlite:///{folder}/")
    claim = one(objects, "PersistentVolumeClaim")
    assert volume_at(objects, folder)["persistentVolumeClaim"] == {"claimName": claim["metadata"]["name"]}
    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})


@pytest.mark.parametrize(
    ("values", "replicas", "has_budget"),
    [
        ({}, 1, False),
        ({"podDisruptionBudget": {"maxUnavailable": 0}}, 1, False),
        ({"replicas": 0}, 0, False),
        (POSTGRES, 2, True),
        (POSTGRES | {"replicas": 1}, 1, False),
        (POSTGRES | AUTOSCALING, None, True),
        (POSTGRES | {"podDisruptionBudget": {"enabled": False}}, 2, False),
        (MAY_BE_LOST, 1, False),
        (MAY_BE_LOST | {"replicas": 3}, 3, True),
        (MAY_BE_LOST | AUTOSCALING, None, True),
    ],
)
def test_only_several_replicas_get_a_disruption_budget(values, replicas, has_budget):
    objects = render(**values)
    assert one(objects, "Deployment")["spec"].get("replicas") == replicas
    assert ("PodDisruptionBudget" in kinds_of(objects)) == has_budget


@pytest.mark.parametrize("values", [POSTGRES, MAY_BE_LOST], ids=["postgres", "may be lost"])
def test_the_other_choices_claim_nothing_and_upgrade_without_downtime(values):
    objects = render(**values)
    assert volume_at(objects, "/var/lib/gateway")["emptyDir"] == {"sizeLimit": "10Gi"}
    assert "PersistentVolumeClaim" not in kinds_of(objects)
    assert one(objects, "Deployment")["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


@pytest.mark.parametrize(
    "values",
    [
        {"replicas": 2},
        AUTOSCALING,
        AUTOSCALING | {"replicas": 1},
        {"replicas": 2, "ledger": {"volume": {"existingClaim": "ours"}}},
        {"replicas": 2, "ledger": {"volume": {"enabled": False}}},
        {"replicas": 1, "ledger": {"volume": {"enabled": False}}},
    ],
)
def test_values_that_would_lose_history_are_refused_with_choices_that_work(values):
    with pytest.raises(ValueError, match="history may be lost") as refusal:
        render(**values)
    choices = re.findall(r"^  - .*", str(refusal.value), re.MULTILINE)
    postgres, claim, loss = choices
    assert "ledger.postgres.secretName" in postgres

    def follow(choice, values):
        flags = [f"--set={setting}" for setting in re.findall(r"[\w.]+=\w+", choice)]
        return objects_in(helm("template", NAME, DEPLOY / "chart", *flags, values=values))

    assert "persistentVolumeClaim" in volume_at(follow(claim, values), "/var/lib/gateway")
    assert "emptyDir" in volume_at(follow(loss, values | {"ledger": {}}), "/var/lib/gateway")


def test_a_ledger_that_extra_env_names_is_the_only_one():
    variable = {"name": "GATEWAY_LEDGER", "value": "postgresql://gateway@db/ledger"}
    (container,) = pod_of(render(extraEnv=[variable]))["containers"]
    assert [each for each in container["env"] if each["name"] == "GATEWAY_LEDGER"] == [variable]


def ledger_variable(**how):
    return {"extraEnv": [{"name": "GATEWAY_LEDGER", **how}]}


@pytest.mark.parametrize(
    "values",
    [
        ledger_variable(value="postgresql://gateway@db/ledger"),
        ledger_variable(valueFrom={"secretKeyRef": {"name": "database", "key": "url"}}),
        {"extraArgs": ["--ledger=postgresql://gateway@db/ledger"]},
        {"extraArgs": ["--ledger", "postgresql://gateway@db/ledger"]},
    ],
)
def test_replicas_may_share_a_store_of_the_users_own(values):
    objects = render(replicas=2, **values)
    deployment = one(objects, "Deployment")["spec"]
    assert (deployment["replicas"], deployment["strategy"]["type"]) == (2, "RollingUpdate")
    assert "PersistentVolumeClaim" not in kinds_of(objects)


@pytest.mark.parametrize(
    "values",
    [
        ledger_variable(value="sqlite:////var/lib/gateway/own.db"),
        ledger_variable(value="memory"),
        ledger_variable(value="postgresql://gateway@db/ledger") | {"extraArgs": ["--ledger", "memory"]},
        {"extraArgs": ["--ledger-retention-days=30"]},
    ],
)
def test_replicas_may_not_share_sqlite_or_memory(values):
    with pytest.raises(ValueError, match="cannot share a ledger"):
        render(replicas=2, **values)


def test_the_default_arguments_suit_the_released_image():
    known = json.loads((RELEASED / "names.json").read_text())["commands"]["serve"]
    _, *flags = pod_of(render())["containers"][0]["args"]
    assert {flag.partition("=")[0] for flag in flags} <= set(known)


def test_a_volume_is_claimed_and_never_deleted():
    objects = render(replicas=1, ledger={"volume": {"enabled": True, "size": "3Gi", "storageClassName": "fast"}})
    claim = one(objects, "PersistentVolumeClaim")
    assert (claim["spec"]["storageClassName"], claim["spec"]["resources"]) == ("fast", {"requests": {"storage": "3Gi"}})
    assert claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    assert volume_at(objects, "/var/lib/gateway")["persistentVolumeClaim"] == {"claimName": claim["metadata"]["name"]}
    assert one(objects, "Deployment")["spec"]["strategy"] == {"type": "Recreate"}

    objects = render(replicas=1, ledger={"volume": {"enabled": True, "existingClaim": "ours"}})
    assert volume_at(objects, "/var/lib/gateway")["persistentVolumeClaim"] == {"claimName": "ours"}
    assert "PersistentVolumeClaim" not in kinds_of(objects)


def test_every_value_becomes_its_setting():
    database = {"secretName": "123", "secretKey": "uri", "caSecretName": "trust"}
    objects = render(ledger={"postgres": database, "retentionDays": 30, "queueMiB": 4_096})
    settings, variables = settings_of(objects), variables_of(objects)
    assert (settings.ledger_retention_days, settings.ledger_queue_bytes) == (30, 4_096 << 20)
    assert variables["GATEWAY_LEDGER"] == {"secretKeyRef": {"name": "123", "key": "uri"}}
    certificates = Path(variables["PGSSLROOTCERT"])
    (source,) = volume_at(objects, str(certificates.parent))["projected"]["sources"]
    assert source["secret"] == {"name": "trust", "items": [{"key": "ca.crt", "path": certificates.name}]}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ledger": MAY_BE_LOST["ledger"] | POSTGRES["ledger"]}, "keep one"),
        ({"ledger": MAY_BE_LOST["ledger"] | {"volume": {"existingClaim": "ours"}}}, "keep one"),
        ({"ledger": {"volume": {"enabled": False, "existingClaim": "ours"}}}, "ledger.volume.enabled is false"),
        ({"ledger": {"postgres": {"caSecretName": "trust"}}}, "needs ledger.postgres.secretName"),
        ({"ledger": {"volume": {"size": "10GB"}}}, "size"),
        ({"ledger": {"retentionDays": 0}}, "retentionDays"),
    ],
)
def test_values_that_cannot_work_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        render(**values)


@pytest.mark.parametrize("values", [{}, POSTGRES], ids=["defaults", "postgres"])
def test_a_new_pod_has_the_events_of_the_old_one(kubernetes, postgres, tmp_path, values):
    cluster = Namespace(kubernetes)
    watched = {"namespaces": [cluster.name], "argocd": {"namespace": cluster.name}, "auth": NO_AUTH}
    release = Release(kubernetes, f"chart-{cluster.name}", git={"allow": [GitDaemon.ALLOW]}, **watched, **values)
    secret = resource("v1", "Secret", "database", release.namespace) | {"stringData": {"url": postgres.database()}}
    kubernetes.apply(secret)
    app = cluster.app("web")
    app.sync(sha("a"))
    with release.run(tmp_path) as client:
        settled(client)
        app.delete()
        recorded = settled(client, lambda found: found["totalCount"] == 3)["nodes"]
    with release.run(tmp_path) as client:
        assert settled(client)["nodes"] == recorded
    assert (tmp_path / "var/lib/gateway/gitops-gateway/ledger.db").exists() == (values is not POSTGRES)
    assert postgres.password not in (tmp_path / "log").read_text()


def test_the_memory_limit_holds_every_stated_bound_at_once():
    objects = render()
    settings = settings_of(objects)
    caches = settings.git_memory_bytes + settings.chart_memory_bytes + settings.values_memory_bytes
    caches += authentication.CACHE_BYTES + argocd_client.CACHE_BYTES
    work = settings.max_working_bytes + memory._RESERVE_BYTES + settings.ledger_queue_bytes
    renderers = int(variables_of(objects)["GATEWAY_RENDER_CONCURRENCY"]) * BuildLimits().memory_bytes
    files = int(volume_at(objects, "/tmp")["emptyDir"]["sizeLimit"].removesuffix("Mi")) << 20
    limit = int(pod_of(objects)["containers"][0]["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert (FLEET_MIB << 20) + caches + work + renderers + files <= limit


def test_more_renderers_get_more_room_in_tmp():
    assert settings_of(render()).render_concurrency == 2
    objects = render(renderConcurrency=4)
    assert settings_of(objects).render_concurrency == 4
    assert volume_at(objects, "/tmp")["emptyDir"]["sizeLimit"] == "256Mi"
    assert settings_of(render(extraArgs=["--render-concurrency=1"])).render_concurrency == 1

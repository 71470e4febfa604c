"""Where the chart keeps the ledger, and the memory that it allows."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from gateway.access import authentication
from gateway.graph import memory
from gateway.sources.argocd_api import client as argocd_client
from gateway.values.kustomize.program import BuildLimits
from tests.deploy.chart import DEPLOY, NAME, Release, one, pod_of, render, settings_of
from tests.history.apps import sha
from tests.history.cluster import Namespace, settled
from tests.lab import tools
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon

pytestmark = pytest.mark.slow

RELEASED_VALUES = Path(__file__).parents[1] / "released/values.yaml"
VOLUME = {"replicas": 1, "ledger": {"volume": {"enabled": True}}}
POSTGRES = {"ledger": {"postgres": {"secretName": "database"}}}
NO_AUTH = {"none": True, "kubernetes": {"enabled": False}}
FLEET_MIB = 300  # the peak for 10,000 apps in docs/performance.md, rounded up


def variables_of(objects):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in pod_of(objects)["containers"][0]["env"]}


def volume_at(objects, path):
    pod = pod_of(objects)
    (name,) = (mount["name"] for mount in pod["containers"][0]["volumeMounts"] if mount["mountPath"] == path)
    return next(volume for volume in pod["volumes"] if volume["name"] == name)


def test_by_default_a_pod_keeps_its_own_on_disk_where_the_image_does():
    objects = render()
    folder = variables_of(objects)["XDG_STATE_HOME"]
    assert f"XDG_STATE_HOME={folder}\n" in (DEPLOY / "Dockerfile").read_text()
    assert volume_at(objects, folder)["emptyDir"] == {"sizeLimit": "10Gi"}
    assert "PersistentVolumeClaim" not in {item["kind"] for item in objects}


def test_the_default_arguments_suit_the_released_image():
    known = json.loads(RELEASED_VALUES.with_name("names.json").read_text())["commands"]["serve"]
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
    assert "PersistentVolumeClaim" not in {item["kind"] for item in objects}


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
        (VOLUME | {"replicas": 2}, "serves one pod"),
        (VOLUME | {"autoscaling": {"enabled": True}}, "serves one pod"),
        (VOLUME | {"ledger": VOLUME["ledger"] | POSTGRES["ledger"]}, "keep one"),
        ({"ledger": {"volume": {"existingClaim": "ours"}}}, "need ledger.volume.enabled"),
        ({"ledger": {"postgres": {"caSecretName": "trust"}}}, "needs ledger.postgres.secretName"),
        ({"ledger": {"volume": {"size": "10GB"}}}, "size"),
        ({"ledger": {"retentionDays": 0}}, "retentionDays"),
    ],
)
def test_values_that_cannot_work_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        render(**values)


@pytest.mark.parametrize("values", [VOLUME, POSTGRES], ids=["volume", "postgres"])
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
    assert (tmp_path / "var/lib/gateway/gitops-gateway/ledger.db").exists() == (values is VOLUME)
    assert postgres.password not in (tmp_path / "log").read_text()


def test_the_released_values_install_and_upgrade_to_each_kind_of_ledger(kubernetes, tmp_path):
    def helm(chart, *words):
        where = ("--namespace=chart-upgraded", "--create-namespace", f"--kubeconfig={kubernetes.kubeconfig}")
        given = ("--set=image.repository=registry.example/gateway,argocd.namespace=default", *words)
        command = [tools.helm(3), "upgrade", "--install", NAME, chart, *where, *given]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def deployment():
        return kubernetes.get("deployment", NAME, "-n", "chart-upgraded")["spec"]

    # `--reuse-values` gives the new templates the old chart's defaults, and none of their own.
    old_defaults = shutil.copytree(DEPLOY / "chart", tmp_path / "chart")
    shutil.copy(RELEASED_VALUES, old_defaults / "values.yaml")
    helm(old_defaults)
    assert "Each pod keeps a ledger of its own" in helm(DEPLOY / "chart", f"--values={RELEASED_VALUES}")
    helm(old_defaults, "--set=replicas=1,ledger.volume.enabled=true")
    assert deployment()["strategy"] == {"type": "Recreate"}
    assert "ledger of its own" not in helm(old_defaults, "--set=ledger.postgres.secretName=database")
    assert deployment()["strategy"]["type"] == "RollingUpdate"
    assert '{"key": "url", "name": "database"}' in json.dumps(deployment(), sort_keys=True)
    assert "deletionTimestamp" not in kubernetes.get("pvc", f"{NAME}-ledger", "-n", "chart-upgraded")["metadata"]


def test_the_memory_limit_holds_every_stated_bound_at_once():
    objects = render()
    settings = settings_of(objects)
    caches = settings.git_memory_bytes + settings.chart_memory_bytes + 2 * settings.values_memory_bytes
    caches += authentication.CACHE_BYTES + argocd_client.CACHE_BYTES
    work = settings.max_working_bytes + memory._RESERVE_BYTES + settings.ledger_queue_bytes
    files = int(volume_at(objects, "/tmp")["emptyDir"]["sizeLimit"].removesuffix("Mi")) << 20
    limit = int(pod_of(objects)["containers"][0]["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert (FLEET_MIB << 20) + caches + work + 2 * BuildLimits().memory_bytes + files <= limit

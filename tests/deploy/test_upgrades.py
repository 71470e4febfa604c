"""Upgrades from the released chart, and uninstalls, with real Helm and a real API server."""

import json
import shutil
import uuid

import pytest

from tests.deploy.chart import DEPLOY, NAME, RELEASED, helm, one, pod_of, settings_of
from tests.lab import tools
from tests.lab.fleet import resource

pytestmark = pytest.mark.slow

CHART, RELEASED_CHART = DEPLOY / "chart", RELEASED / "chart"
TAKE_THE_CLAIM = "--set=replicas=1,ledger.volume.enabled=true"
POSTGRES = "--set=ledger.postgres.secretName=database"


class Installation:
    """One release, in a namespace of its own."""

    def __init__(self, kubernetes):
        self.kubernetes, self.namespace = kubernetes, f"chart-upgrade-{uuid.uuid4().hex[:8]}"
        self.values = {"argocd": {"namespace": self.namespace}}
        self.where = (f"--namespace={self.namespace}", f"--kubeconfig={kubernetes.kubeconfig}")
        kubernetes.apply(resource("v1", "Namespace", self.namespace))

    def upgrade(self, chart, *flags, version=3):
        return helm("upgrade", "--install", NAME, chart, *self.where, *flags, values=self.values, version=version)

    def apply(self, chart, *flags):
        """Apply the rendered chart with kubectl, whose two ways of applying are also Argo CD's."""
        text = helm("template", NAME, chart, *self.where, values=self.values)
        self.kubernetes.run("kubectl", "apply", *flags, "-f-", stdin=text)

    def objects(self):
        """Return the workload's objects that are not being deleted."""
        found = self.kubernetes.get("deployments,pvc,pdb", "-n", self.namespace)["items"]
        return [item for item in found if "deletionTimestamp" not in item["metadata"]]

    def claim_uid(self):
        return one(self.objects(), "PersistentVolumeClaim")["metadata"]["uid"]

    def check_one_replica_on_a_claim(self):
        objects = self.objects()
        deployment = one(objects, "Deployment")["spec"]
        assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
        claim = {"claimName": one(objects, "PersistentVolumeClaim")["metadata"]["name"]}
        assert {"name": "state", "persistentVolumeClaim": claim} in pod_of(objects)["volumes"]
        assert settings_of(objects).kubernetes_audience == (NAME,)


@pytest.fixture
def installation(kubernetes):
    return Installation(kubernetes)


@pytest.mark.parametrize(("installer", "upgrader"), [(3, 3), (3, 4), (4, 4)])
def test_helm_upgrades_the_released_defaults(installation, installer, upgrader):
    installation.upgrade(RELEASED_CHART, version=installer)
    assert [item["kind"] for item in installation.objects()] == ["Deployment", "PodDisruptionBudget"]
    assert f"kept on the claim {NAME}-ledger" in installation.upgrade(CHART, version=upgrader)
    installation.check_one_replica_on_a_claim()
    assert [item["kind"] for item in installation.objects()] == ["Deployment", "PersistentVolumeClaim"]


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_an_apply_upgrades_the_released_defaults(installation, flags):
    installation.apply(RELEASED_CHART, *flags)
    installation.apply(CHART, *flags)
    installation.check_one_replica_on_a_claim()


@pytest.mark.parametrize("version", [3, 4])
def test_reusing_the_released_defaults_is_refused_until_a_choice_is_made(installation, version):
    installation.upgrade(RELEASED_CHART, version=version)
    with pytest.raises(ValueError, match="history may be lost"):
        installation.upgrade(CHART, "--reuse-values", version=version)
    assert one(installation.objects(), "Deployment")["metadata"]["generation"] == 1
    installation.upgrade(CHART, "--reuse-values", TAKE_THE_CLAIM, version=version)
    installation.check_one_replica_on_a_claim()


def test_values_from_before_the_ledger_reach_each_kind_of_ledger(installation, tmp_path):
    # `--reuse-values` gives the new templates the old chart's defaults, and none of their own.
    old_defaults = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(RELEASED / "values-before-the-ledger.yaml", old_defaults / "values.yaml")
    assert "ledger of its own" in installation.upgrade(old_defaults, "--set=ledger.historyMayBeLost=true")
    installation.upgrade(old_defaults, "--set=replicas=1")
    installation.check_one_replica_on_a_claim()
    claim = installation.claim_uid()

    assert "ledger of its own" not in installation.upgrade(old_defaults, POSTGRES)
    deployment = one(installation.objects(), "Deployment")["spec"]
    assert deployment["strategy"]["type"] == "RollingUpdate"
    assert '{"key": "url", "name": "database"}' in json.dumps(deployment, sort_keys=True)
    assert installation.claim_uid() == claim


def test_a_released_claim_is_kept(installation):
    installation.upgrade(RELEASED_CHART, TAKE_THE_CLAIM)
    claim = installation.claim_uid()
    installation.upgrade(CHART, TAKE_THE_CLAIM)
    installation.check_one_replica_on_a_claim()
    assert installation.claim_uid() == claim


def test_a_release_on_postgresql_keeps_its_two_replicas(installation):
    installation.upgrade(RELEASED_CHART, POSTGRES)
    installation.upgrade(CHART, POSTGRES)
    deployment, budget = installation.objects()
    assert (deployment["spec"]["replicas"], budget["spec"]["maxUnavailable"]) == (2, 1)


@pytest.mark.parametrize("version", [3, 4])
def test_an_uninstall_leaves_the_claim_and_the_next_install_uses_it(installation, version):
    installation.upgrade(CHART, version=version)
    claim = installation.claim_uid()
    said = installation.kubernetes.run(tools.helm(version), "uninstall", NAME, *installation.where)
    assert f"[PersistentVolumeClaim] {NAME}-ledger" in said
    assert [item["metadata"]["uid"] for item in installation.objects()] == [claim]
    installation.upgrade(CHART, version=version)
    installation.check_one_replica_on_a_claim()
    assert installation.claim_uid() == claim
